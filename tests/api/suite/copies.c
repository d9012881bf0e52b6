// Copies and fills.
#include "../../harness/support.h"

// Where the way of copying may change: small copies, one piece of staging, and all of it.
static const uint64_t EDGES[] = {1, 64 * KiB, 4 * MiB, 32 * MiB};

TEST(copies_of_awkward_sizes_and_offsets_move_just_their_bytes, ANY) {
  enum { MARGIN = 64, MARK = 0xa5 };
  const uint64_t largest = 70 * MiB + 3, room = largest + 4 * MARGIN;
  const uint8_t mark = MARK, *source = noise(room, 1);
  uint8_t *target = noise(room, 2);
  uint64_t sizes[3 * COUNT(EDGES) + 1] = {largest};
  for (size_t i = 0; i < 3 * COUNT(EDGES); i++) sizes[i + 1] = EDGES[i / 3] + i % 3 - 1;
  rig gpu = open_rig();
  cuhold_buffer buffer = new_buffer(gpu.device, room);

  for (size_t i = 0; i < COUNT(sizes); i++) {
    uint64_t bytes = sizes[i], offset = i * 7 % MARGIN, span = offset + bytes + MARGIN;
    const uint8_t *from = source + i;
    uint8_t *to = target + 1 + i * 5 % 32;
    OK(cuhold_fill(gpu.stream, buffer, 0, span, &mark, 1));
    OK(cuhold_upload(gpu.stream, buffer, offset, from, bytes, PATIENCE_MS));
    OK(cuhold_download(gpu.stream, buffer, 0, to, span, PATIENCE_MS));
    SAME_BYTES(to + offset, from, bytes);
    CHECK(all_bytes_are(to, MARK, offset) && all_bytes_are(to + offset + bytes, MARK, MARGIN));

    memset(target, 0, span + MARGIN);
    OK(cuhold_download(gpu.stream, buffer, offset, to, bytes, PATIENCE_MS));
    SAME_BYTES(to, from, bytes);
    CHECK(all_bytes_are(target, 0, to - target) && all_bytes_are(to + bytes, 0, MARGIN));
  }
  OK(cuhold_upload(gpu.stream, buffer, room, NULL, 0, PATIENCE_MS));
  OK(cuhold_download(gpu.stream, buffer, room, NULL, 0, PATIENCE_MS));
  BETWEEN(memory_of(gpu.device).staging_bytes, 1, 64 * MiB);
  finish(gpu.instance);
}

static void copy_back_and_forth(void *context, unsigned index) {
  const rig *gpu = context;
  const uint64_t sizes[] = {13, 64 * KiB + 1, 300 * KiB, 4 * MiB + 1, 64 * KiB - 1, 13 * MiB + 5};
  // Half of the threads share one stream.
  cuhold_stream stream = index % 2 ? gpu->stream : new_stream(gpu->device);
  for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
    uint64_t bytes = sizes[(i + index) % COUNT(sizes)], seed = i << 8 | index;
    cuhold_buffer buffer = new_buffer(gpu->device, bytes + index);
    uint8_t *data = noise(bytes, seed), *expected = noise(bytes, seed);
    OK(cuhold_upload(stream, buffer, index, data, bytes, PATIENCE_MS));
    memset(data, 0, bytes);
    check_contents(stream, buffer, index, expected, bytes);
    OK(cuhold_close(buffer.id));
    free(data);
    free(expected);
  }
}

TEST(copies_from_many_threads_do_not_mix, ANY) {
  rig gpu = open_rig();
  run_threads(12, copy_back_and_forth, &gpu);
  BETWEEN(memory_of(gpu.device).staging_bytes, 1, 64 * MiB);
  finish(gpu.instance);
}

enum { LARGE = 40 * MiB };

typedef struct {
  cuhold_stream stream;
  cuhold_buffer buffer;
  uint8_t *memory;
} job;

static void *upload_large(void *context) {
  job *j = context;
  OK(cuhold_upload(j->stream, j->buffer, 0, j->memory, LARGE, PATIENCE_MS));
  return NULL;
}

static void *download_large(void *context) {
  job *j = context;
  OK(cuhold_download(j->stream, j->buffer, 0, j->memory, LARGE, PATIENCE_MS));
  return NULL;
}

TEST(copies_stuck_behind_a_kernel_do_not_starve_another_stream, ANY) {
  rig gpu = open_rig();
  job up = {gpu.stream, new_buffer(gpu.device, LARGE), noise(LARGE, 1)};
  job down = {gpu.stream, new_buffer(gpu.device, LARGE), noise(LARGE, 2)};
  job out = {new_stream(gpu.device), new_buffer(gpu.device, LARGE), noise(LARGE, 3)};
  job back = {out.stream, out.buffer, noise(LARGE, 4)};
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));

  hold held = hold_stream(&gpu, gpu.stream);
  pthread_t stuck[] = {start_thread(upload_large, &up), start_thread(download_large, &down)};
  sleep_ms(4 * MOMENT_MS);
  upload_large(&out);
  download_large(&back);
  release(held);

  for (size_t i = 0; i < COUNT(stuck); i++) join_thread(stuck[i]);
  SAME_BYTES(back.memory, out.memory, LARGE);
  CHECK(all_bytes_are(down.memory, 0, LARGE));
  check_contents(out.stream, up.buffer, 0, up.memory, LARGE);
  finish(gpu.instance);
}

TEST(a_copy_that_times_out_never_touches_the_callers_memory_again, ANY) {
  enum { BYTES = 80 * MiB, MARK = 0x77 };
  rig gpu = open_rig();
  cuhold_buffer source = new_buffer(gpu.device, BYTES), target = new_buffer(gpu.device, BYTES);
  uint8_t *memory = noise(BYTES, 1);
  memset(memory, 0, BYTES);

  hold held = hold_stream(&gpu, gpu.stream);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_download(gpu.stream, source, 0, memory, 4, 0));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_download(gpu.stream, source, 0, memory, BYTES, MOMENT_MS));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_upload(gpu.stream, target, 0, memory, BYTES, MOMENT_MS));
  memset(memory, MARK, BYTES);
  release(held);

  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  CHECK(all_bytes_are(memory, MARK, BYTES));
  OK(cuhold_buffer_accept(gpu.stream, target));
  // This needs the staging that the abandoned copies had.
  OK(cuhold_download(gpu.stream, target, 0, memory, BYTES, PATIENCE_MS));
  CHECK(!memchr(memory, MARK, BYTES));
  finish(gpu.instance);
}

TEST(pinned_copies_device_copies_and_fills_match_a_model, ANY) {
  enum { BYTES = 100000 };
  rig gpu = open_rig();
  cuhold_pinned in = new_pinned(gpu.device, BYTES), out = new_pinned(gpu.device, BYTES);
  cuhold_buffer a = new_buffer(gpu.device, BYTES), b = new_buffer(gpu.device, BYTES);
  uint8_t *source = memcpy(pinned_data(in), noise(BYTES, 1), BYTES);
  static uint8_t model[BYTES];

  OK(cuhold_upload_pinned(gpu.stream, a, 3, in, 5, 70001));
  OK(cuhold_copy(gpu.stream, b, 11, a, 3, 70001));
  memcpy(model + 11, source + 5, 70001);
  OK(cuhold_copy(gpu.stream, b, 70012, b, 50012, 20000));
  memcpy(model + 70012, model + 50012, 20000);
  for (size_t width = 1; width <= 8; width *= 2) {
    uint8_t value[8];
    uint64_t offset = 1001 * width, bytes = 333 * width;
    memcpy(value, source + width, width);
    for (uint64_t at = 0; at < bytes; at += width) memcpy(model + offset + at, value, width);
    OK(cuhold_fill(gpu.stream, b, offset, bytes, value, width));
    OK(cuhold_fill(gpu.stream, b, BYTES, 0, value, width));
    memset(value, 0, sizeof value);
  }
  OK(cuhold_copy(gpu.stream, b, BYTES, a, 0, 0));
  OK(cuhold_upload_pinned(gpu.stream, b, 0, in, BYTES, 0));
  OK(cuhold_download_pinned(gpu.stream, b, 1, out, 2, BYTES - 3));
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));

  uint8_t *result = pinned_data(out);
  SAME_BYTES(result + 2, model + 1, BYTES - 3);
  CHECK(all_bytes_are(result, 0, 2) && result[BYTES - 1] == 0);
  finish(gpu.instance);
}

TEST(ranges_that_overflow_overlap_or_are_misaligned_are_refused, ANY) {
  enum { BYTES = 1000 };
  static const struct {
    uint64_t offset, bytes;
  } ranges[] = {{0, BYTES + 1}, {BYTES, 1}, {BYTES + 1, 0}, {996, 8}, {UINT64_MAX, 2}, {UINT64_MAX - 7, 16}};
  static uint8_t memory[4 * BYTES], zeros[BYTES];
  rig gpu = open_rig();
  cuhold_stream stream = gpu.stream;
  cuhold_buffer small = new_buffer(gpu.device, BYTES), large = new_buffer(gpu.device, 4 * BYTES);
  cuhold_pinned narrow = new_pinned(gpu.device, BYTES), wide = new_pinned(gpu.device, 4 * BYTES);
  cuhold_transfer transfer;
  memset(memory, 1, sizeof memory);
#define REFUSED(...) FAILS(CUHOLD_ERR_INVALID_ARGUMENT, __VA_ARGS__)
  for (size_t i = 0; i < COUNT(ranges); i++) {
    uint64_t offset = ranges[i].offset, bytes = ranges[i].bytes;
    const char *at = text("%lu", offset), *asked = text("%lu", bytes), *size = text("%d", BYTES);
    REFUSED(cuhold_upload(stream, small, offset, memory, bytes, PATIENCE_MS), at, asked, size);
    REFUSED(cuhold_download(stream, small, offset, memory, bytes, PATIENCE_MS), at, asked, size);
    REFUSED(cuhold_upload_begin(stream, small, offset, bytes, &transfer), at, asked, size);
    REFUSED(cuhold_download_begin(stream, small, offset, bytes, &transfer), at, asked, size);
    REFUSED(cuhold_upload_pinned(stream, small, offset, wide, 0, bytes), at, asked, size);
    REFUSED(cuhold_upload_pinned(stream, large, 0, narrow, offset, bytes), at, asked, size);
    REFUSED(cuhold_download_pinned(stream, small, offset, wide, 0, bytes), at, asked, size);
    REFUSED(cuhold_download_pinned(stream, large, 0, narrow, offset, bytes), at, asked, size);
    REFUSED(cuhold_copy(stream, small, offset, large, 0, bytes), at, asked, size);
    REFUSED(cuhold_copy(stream, large, 0, small, offset, bytes), at, asked, size);
    REFUSED(cuhold_fill(stream, small, offset, bytes, memory, 1), at, asked, size);
  }
  REFUSED(cuhold_upload(stream, small, 8, memory, UINT64_MAX, PATIENCE_MS));
  REFUSED(cuhold_copy(stream, large, 8, small, 8, UINT64_MAX - 3));
  REFUSED(cuhold_copy(stream, small, 0, small, 99, 100), "overlap");
  REFUSED(cuhold_copy(stream, small, 99, small, 0, 100), "overlap");
  REFUSED(cuhold_fill(stream, small, 2, 8, memory, 4), "multiple");
  REFUSED(cuhold_fill(stream, small, 0, 12, memory, 8), "multiple");
  REFUSED(cuhold_fill(stream, small, 0, 48, memory, 0));
  REFUSED(cuhold_fill(stream, small, 0, 48, memory, 3), "3");
  REFUSED(cuhold_fill(stream, small, 0, 48, memory, 16), "16");
  check_contents(stream, small, 0, zeros, BYTES);
  check_usable(&gpu);
  finish(gpu.instance);
}
