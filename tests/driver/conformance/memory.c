/* Allocation, pools, copies and fills. */
#include "conformance.h"

#include <sys/mman.h>

CASE(copies_and_fills_move_the_right_bytes) {
    open_gpu();
    CUdeviceptr a = allocate(64), b = allocate(64);
    uint64_t *pinned = aligned_alloc(4096, 4096), pageable = 0x1122334455667788;
    OK(cuMemHostRegister_v2(pinned, 4096, 0));
    EXPECT(cuMemHostRegister_v2(pinned, 4096, 0), ALREADY_REGISTERED);

    /* A pageable source is read during the call, and a pinned one when the stream gets there. */
    hold(gpu.stream, 2000);
    pinned[0] = 1;
    OK(cuMemcpyHtoDAsync_v2(a, &pageable, 8, gpu.stream));
    OK(cuMemcpyHtoDAsync_v2(a + 8, pinned, 8, gpu.stream));
    pageable = pinned[0] = 2;
    OK(cuMemsetD32Async(a + 16, 0xaabbccdd, 2, gpu.stream));
    OK(cuMemsetD16Async(a + 18, 0x0102, 1, gpu.stream));
    OK(cuMemsetD8Async(a + 21, 0x03, 3, gpu.stream));
    EXPECT(cuMemsetD32Async(a + 2, 0, 1, gpu.stream), INVALID_VALUE);
    OK(cuMemcpyDtoDAsync_v2(b, a, 24, gpu.stream));
    OK(cuMemcpyDtoHAsync_v2(pinned + 1, b, 24, gpu.stream));
    let_go();
    EXPECT(pinned[1], 0x1122334455667788);
    EXPECT(pinned[2], 2);
    EXPECT(pinned[3], 0x030303dd0102ccdd);

    OK(cuMemcpyHtoD_v2(b + 1, "\x99", 1));
    EXPECT(read_word(b), 0x1122334455669988);
    OK(cuMemHostUnregister(pinned));
    MISUSE(cuMemHostUnregister(pinned), NOT_REGISTERED);
}

CASE(kernels_and_streams_write_to_a_registered_memfd) {
    open_gpu();
    int file = memfd_create("conformance", 0);
    OK(ftruncate(file, 4096));
    /* The second mapping is what another process would see. */
    uint64_t *registered = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    volatile uint64_t *view = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CUdeviceptr mapped, word = allocate(8), copy = allocate(8);
    EXPECT(cuMemHostGetDevicePointer_v2(&mapped, registered, 0), INVALID_VALUE);
    OK(cuMemHostRegister_v2(registered, 4096, REGISTER_PORTABLE | REGISTER_DEVICEMAP));
    OK(cuMemHostGetDevicePointer_v2(&mapped, registered + 1, 0));

    view[1] = 40;
    hold(gpu.stream, 2000);
    OK(launch("add", gpu.stream, mapped, 2));
    OK(cuStreamWriteValue64_v2(gpu.stream, word, 0x100000007, 0));
    OK(cuMemcpyPeerAsync(copy, gpu.context, word, gpu.context, 8, gpu.stream));
    OK(cuMemcpyDtoHAsync_v2(registered + 2, copy, 8, gpu.stream));
    OK(cuStreamWriteValue32_v2(gpu.stream, mapped - 8, 9, 0));
    CHECK(view[0] == 0 || gpu.signals->finished);
    gpu.signals->go = 1;
    EVENTUALLY(view[0] == 9);
    EXPECT(view[1], 42);
    EXPECT(view[2], 0x100000007);
    let_go();
    OK(cuMemHostUnregister(registered));
}

CASE(host_memory_that_is_registered_as_read_only_is_uploaded_and_a_store_to_it_faults) {
    open_gpu();
    int file = memfd_create("conformance", 0);
    OK(ftruncate(file, 4096));
    uint64_t *registered = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    uint64_t *view = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CUdeviceptr mapped, word = allocate(8);
    int result = cuMemHostRegister_v2(registered, 4096, REGISTER_PORTABLE | REGISTER_DEVICEMAP | REGISTER_READ_ONLY);
    if (result == NOT_SUPPORTED) skip("this GPU cannot pin memory as read-only");
    OK(result);
    OK(mprotect(registered, 4096, PROT_READ));
    OK(cuMemHostGetDevicePointer_v2(&mapped, registered, 0));
    view[0] = 40;
    OK(cuMemcpyHtoDAsync_v2(word, registered, 8, gpu.stream));
    OK(cuStreamSynchronize(gpu.stream));
    EXPECT(read_word(word), 40);
    OK(launch("store", gpu.stream, mapped, 7));
    EXPECT(cuStreamSynchronize(gpu.stream), ILLEGAL_ADDRESS);
    EXPECT(view[0], 40);
}

CASE(a_refused_allocation_leaves_the_context_usable) {
    open_gpu();
    size_t total, available, reported;
    CUdeviceptr address;
    OK(cuDeviceTotalMem_v2(&total, 0));
    OK(cuMemGetInfo_v2(&available, &reported));
    CHECK(available <= reported && reported <= total);
    EXPECT(cuMemAlloc_v2(&address, 0), INVALID_VALUE);
    EXPECT(cuMemAlloc_v2(&address, 4 * total), OUT_OF_MEMORY);
    EXPECT(cuMemAllocFromPoolAsync(&address, 4 * total, create_pool(), gpu.stream), OUT_OF_MEMORY);
    address = allocate(1);
    EXPECT(address % 256, 0);
    OK(cuMemFree_v2(address));
    MISUSE(cuMemFree_v2(address), INVALID_VALUE);
}

static uint64_t pool_bytes(CUmemoryPool pool, int attribute) {
    uint64_t bytes;
    OK(cuMemPoolGetAttribute(pool, attribute, &bytes));
    return bytes;
}

static void allocate_and_free(CUmemoryPool pool) {
    CUdeviceptr address;
    OK(cuMemAllocFromPoolAsync(&address, 64 * MIB, pool, gpu.stream));
    EXPECT(pool_bytes(pool, POOL_USED), 64 * MIB);
    OK(cuMemFreeAsync(address, gpu.stream));
}

CASE(a_pool_keeps_freed_memory_up_to_its_threshold) {
    open_gpu();
    CUmemoryPool pool = create_pool();
    allocate_and_free(pool);
    OK(cuStreamSynchronize(gpu.stream));
    EXPECT(pool_bytes(pool, POOL_RESERVED), 0);

    OK(cuMemPoolSetAttribute(pool, POOL_RELEASE_THRESHOLD, &(uint64_t){UINT64_MAX}));
    hold(gpu.stream, 2000);
    allocate_and_free(pool);
    allocate_and_free(pool); /* Reuses memory whose free is still queued. */
    let_go();
    EXPECT(pool_bytes(pool, POOL_RESERVED), 64 * MIB);
    OK(cuMemPoolTrimTo(pool, 0));
    EXPECT(pool_bytes(pool, POOL_RESERVED), 0);
}

CASE(pool_memory_outlives_its_pool_and_its_context) {
    open_gpu();
    CUmemoryPool destroyed = create_pool(), kept = create_pool();
    CUdeviceptr orphan, survivor;
    OK(cuMemAllocFromPoolAsync(&orphan, MIB, destroyed, gpu.stream));
    OK(cuMemAllocFromPoolAsync(&survivor, MIB, kept, gpu.stream));
    OK(cuMemPoolDestroy(destroyed));
    OK(launch("store", gpu.stream, orphan, 5));
    OK(cuStreamSynchronize(gpu.stream));
    EXPECT(read_word(orphan), 5);
    OK(cuMemFreeAsync(orphan, gpu.stream));

    OK(cuDevicePrimaryCtxRelease_v2(0));
    open_context();
    EXPECT(pool_bytes(kept, POOL_USED), MIB);
    EXPECT(cuMemFree_v2(survivor), 0);
    EXPECT(cuMemPoolDestroy(kept), 0);
}
