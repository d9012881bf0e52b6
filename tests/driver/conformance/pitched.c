/* Copies of rows. cuhold gives them any pitch and any address, and not only those of cuMemAllocPitch. */
#include "conformance.h"

static struct copy_end on_device(CUdeviceptr address, size_t pitch, size_t height) {
    return (struct copy_end){.memory_type = MEMORY_DEVICE, .device = address, .pitch = pitch, .height = height};
}

static struct copy_end on_host(void *address, size_t pitch, size_t height) {
    return (struct copy_end){.memory_type = MEMORY_HOST, .host = address, .pitch = pitch, .height = height};
}

static CUresult copy(struct copy_end to, struct copy_end from, size_t width, size_t height, size_t depth) {
    return cuMemcpy3DAsync_v2(&(copy_node){from, to, width, height, depth}, gpu.stream);
}

/* Up with no gaps, across the device between two odd pitches, and down with no gaps. */
static void round_trip(size_t width, size_t height, size_t depth) {
    size_t bytes = width * height * depth, rounded = (2 * bytes + 4095) / 4096 * 4096;
    unsigned char *from = aligned_alloc(4096, rounded), *to = from + bytes;
    for (size_t i = 0; i < bytes; i++) from[i] = i % 251 + 1, to[i] = 0;
    OK(cuMemHostRegister_v2(from, rounded, 0));
    struct copy_end first = on_device(allocate(1 + (width + 2) * (height + 1) * depth) + 1, width + 2, height + 1);
    struct copy_end second = on_device(allocate(3 + (width + 4) * (height + 2) * depth) + 3, width + 4, height + 2);
    OK(copy(first, on_host(from, width, height), width, height, depth));
    OK(copy(second, first, width, height, depth));
    OK(copy(on_host(to, width, height), second, width, height, depth));
    OK(cuStreamSynchronize(gpu.stream));
    EXPECT(memcmp(from, to, bytes), 0);
}

CASE(rows_may_have_odd_sizes_pitches_and_addresses_and_be_very_many) {
    open_gpu();
    round_trip(3, 5, 2);
    round_trip(1, 70001, 1);
    round_trip(1, 1, 70001);
}

CASE(a_pitched_copy_does_not_wait_and_needs_no_room_after_its_last_row) {
    open_gpu();
    CUdeviceptr matrix = allocate(2 * MIB), last = matrix + 2 * MIB - 8;
    OK(cuMemcpyHtoD_v2(last, "abcdefgh", 8));
    unsigned char *pinned = aligned_alloc(4096, 4096);
    memset(pinned, 'x', 4096);
    OK(cuMemHostRegister_v2(pinned, 4096, 0));
    hold(gpu.stream, 2000);
    OK(copy(on_device(last + 3, 4, 2), on_host(pinned + 4095 - 64, 64, 2), 1, 2, 1));
    /* Its rows lie between those that it reads. */
    OK(copy(on_device(last + 1, 4, 2), on_device(last, 4, 2), 1, 2, 1));
    EXPECT(gpu.signals->finished, 0);
    let_go();
    uint64_t word = read_word(last);
    EXPECT(memcmp(&word, "aacxeegx", 8), 0);
    EXPECT(copy(on_device(matrix, 1, 2), on_device(last, 4, 2), 2, 2, 1), INVALID_VALUE);
}

CASE(a_pitched_copy_takes_pageable_memory_and_the_largest_pitch) {
    open_gpu();
    CUdeviceptr matrix = allocate(8);
    char pageable[] = "........";
    OK(cuMemcpyHtoD_v2(matrix, pageable, 8));
    OK(copy(on_device(matrix, 4, 2), on_host("abcd", 2, 2), 2, 2, 1));
    OK(copy(on_host(pageable, 3, 2), on_device(matrix + 1, 4, 2), 1, 2, 1));
    EXPECT(strcmp(pageable, "b..d...."), 0);
    OK(copy(on_host(pageable, 1, 1), on_device(matrix, INT32_MAX, 1), 1, 1, 1));
}
