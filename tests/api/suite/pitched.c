// Pitched copies.
#include "../../harness/support.h"

#define PITCHED(...) (&(cuhold_pitched){.struct_size = sizeof(cuhold_pitched), __VA_ARGS__})
enum { TO = 5, FROM = 9 };

// What a copy from the offset FROM to the offset TO makes of zeros. No field of the rows may be 0.
static uint8_t *expected_of(const cuhold_pitched *it, const uint8_t *from, size_t bytes) {
  uint8_t *to = calloc(bytes, 1);
  for (uint64_t layer = 0; layer < it->layers; layer++) {
    for (uint64_t row = 0; row < it->rows; row++) {
      memcpy(to + TO + (layer * it->to_layer_rows + row) * it->to_pitch,
             from + FROM + (layer * it->from_layer_rows + row) * it->from_pitch, it->row_bytes);
    }
  }
  return to;
}

static void check_every_way(const rig *gpu, const cuhold_pitched *rows, bool is_durable) {
  const cuhold_stream stream = gpu->stream;
  uint64_t to_extent, from_extent;
  OK(cuhold_pitched_extents(rows, &to_extent, &from_extent));
  const size_t to_bytes = TO + to_extent, from_bytes = FROM + from_extent;
  uint8_t *source = noise(from_bytes, 1), *expected = expected_of(rows, source, to_bytes), *got = calloc(to_bytes, 1);
  cuhold_buffer from = new_buffer(gpu->device, from_bytes), to;
  cuhold_pinned up = new_pinned(gpu->device, from_bytes), down = new_pinned(gpu->device, to_bytes);
  OK((is_durable ? cuhold_buffer_alloc_durable : cuhold_buffer_alloc)(gpu->device, to_bytes, &to));
  OK(cuhold_upload(stream, from, 0, source, from_bytes, PATIENCE_MS));
  memcpy(pinned_data(up), source, from_bytes);

  for (int way = 0; way < 3; way++) {
    OK(cuhold_fill(stream, to, 0, to_bytes, "", 1));
    if (way == 0) OK(cuhold_upload_pitched(stream, to, TO, source + FROM, rows, PATIENCE_MS));
    if (way == 1) OK(cuhold_upload_pinned_pitched(stream, to, TO, up, FROM, rows));
    if (way == 2) OK(cuhold_copy_pitched(stream, to, TO, from, FROM, rows));
    check_contents(stream, to, 0, expected, to_bytes);
  }
  OK(cuhold_download_pinned_pitched(stream, from, FROM, down, TO, rows));
  OK(cuhold_download_pitched(stream, from, FROM, got + TO, rows, PATIENCE_MS));
  CHECK(memcmp(got, expected, to_bytes) == 0 && memcmp(pinned_data(down), expected, to_bytes) == 0);

  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_copy_pitched(stream, to, TO + 1, from, FROM, rows), "do not fit");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_copy_pitched(stream, to, TO, from, FROM + 1, rows), "do not fit");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_upload_pitched(stream, to, TO + 1, source, rows, 0), "do not fit");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_upload_pinned_pitched(stream, to, TO, up, FROM + 1, rows), "pinned");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_download_pinned_pitched(stream, from, FROM, down, TO + 1, rows), "pinned");
  free(source), free(expected), free(got);
}

// In staging, their pieces are whole layers, rows of one layer, and parts of one row.
static const cuhold_pitched SHAPES[] = {
    {sizeof *SHAPES, 100, 30, 103, 128, 200, 31, 32},
    {sizeof *SHAPES, 1000, 300, 1001, 1000, 2, 300, 301},
    {sizeof *SHAPES, 400001, 2, 400001, 500000, 1, 2, 2},
};

TEST(pitched_copies_move_their_rows_and_leave_the_gaps, ANY) {
  rig gpu = open_rig();
  for (size_t i = 0; i < COUNT(SHAPES); i++) check_every_way(&gpu, &SHAPES[i], false);
  check_every_way(&gpu, &SHAPES[1], true);
  finish(gpu.instance);
}

TEST(pitched_copies_work_in_slices_where_the_driver_will_not_pin, SIM) {
  cuhold_instance instance = new_instance();
  sim_inject("cuMemHostRegister_v2", 1, 801, CUHOLD_SIM_ALWAYS);
  rig gpu = {.instance = instance, .device = new_device(instance, 0)};
  equip(&gpu);
  check_every_way(&gpu, &(cuhold_pitched){sizeof(cuhold_pitched), 10000, 300, 10001, 10000, 2, 300, 301}, false);
  finish(instance);
}

TEST(rows_that_cannot_be_are_refused, ANY) {
  rig gpu = open_rig();
  cuhold_buffer matrix = new_buffer(gpu.device, 64);
#define REFUSED(offset, fact, ...)   \
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, \
        cuhold_copy_pitched(gpu.stream, matrix, offset, matrix, 0, PITCHED(__VA_ARGS__)), fact)
  REFUSED(32, "destination's pitch is 3", .row_bytes = 4, .rows = 2, .to_pitch = 3);
  REFUSED(32, "source's pitch is 2147483648", .row_bytes = 4, .rows = 1, .from_pitch = 1u << 31);
  REFUSED(32, "layers have 1 rows", .row_bytes = 4, .rows = 2, .from_layer_rows = 1);
  REFUSED(32, "fit no memory", .row_bytes = 2, .rows = 1ull << 63, .layers = 2);
  REFUSED(3, "overlap", .row_bytes = 4, .rows = 2, .to_pitch = 8, .from_pitch = 8);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_copy_pitched(gpu.stream, matrix, 0, matrix, 0, NULL), "NULL");
  const cuhold_pitched *halves = PITCHED(.row_bytes = 4, .rows = 8, .to_pitch = 8, .from_pitch = 8);
  OK(cuhold_copy_pitched(gpu.stream, matrix, 4, matrix, 0, halves));
  OK(cuhold_copy_pitched(gpu.stream, matrix, 64, matrix, 64, PITCHED(.row_bytes = 4, .to_pitch = 8)));

  cuhold_transfer transfer;
  uint32_t flags;
  OK(cuhold_upload_begin(gpu.stream, matrix, 0, 4, &transfer));
  OK(cuhold_transfer_step(transfer, &(int32_t){0}, 0, &flags));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_transfer_set_pitched(transfer, halves), "stepped");
  finish(gpu.instance);
}

TEST(a_pitched_copy_passes_a_failure_on_and_clears_none, ANY) {
  rig gpu = open_rig();
  cuhold_buffer spoilt = new_buffer(gpu.device, 8), sound = new_buffer(gpu.device, 8);
  cuhold_pinned pinned = new_pinned(gpu.device, 8);
  const cuhold_pitched *ends = PITCHED(.row_bytes = 1, .rows = 2, .to_pitch = 7, .from_pitch = 7);
  uint8_t bytes[8] = {0};
  OK(cuhold_buffer_spoil(gpu.stream, spoilt, 3, 1, CUHOLD_ERR_DRIVER, "a test"));
  OK(cuhold_upload_pitched(gpu.stream, spoilt, 0, bytes, ends, PATIENCE_MS));
  FAILS(CUHOLD_ERR_DRIVER, cuhold_download_pitched(gpu.stream, spoilt, 0, bytes, ends, PATIENCE_MS), "a test");
  OK(cuhold_download_pitched(gpu.stream, sound, 0, bytes, ends, PATIENCE_MS));
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));

  OK(cuhold_download_pinned_pitched(gpu.stream, spoilt, 0, pinned, 0, ends));
  FAILS(CUHOLD_ERR_DRIVER, cuhold_stream_wait(gpu.stream, PATIENCE_MS), "a test");
  OK(cuhold_copy_pitched(gpu.stream, sound, 0, spoilt, 0, ends));
  FAILS(CUHOLD_ERR_DRIVER, cuhold_download(gpu.stream, sound, 0, bytes, 8, PATIENCE_MS), "a test");
  finish(gpu.instance);
}

TEST(a_finished_pitched_upload_outlives_a_loss_and_an_unfinished_one_leaves_its_buffer_stale, ANY) {
  rig gpu = open_rig_with(OPTIONS(.mode = CUHOLD_MODE_ISOLATED), 0);
  const cuhold_pitched *rows = &SHAPES[1];
  enum { BYTES = 1 << 20 };
  uint8_t *source = noise(BYTES, 2), *expected = expected_of(rows, source, BYTES);
  cuhold_buffer whole, partial;
  cuhold_transfer transfer;
  uint32_t flags;
  OK(cuhold_buffer_alloc_durable(gpu.device, BYTES, &whole));
  OK(cuhold_buffer_alloc_durable(gpu.device, 64 * BYTES, &partial));
  OK(cuhold_upload_pitched(gpu.stream, whole, TO, source + FROM, rows, PATIENCE_MS));

  uint8_t *large = calloc(32, BYTES);
  OK(cuhold_upload_begin(gpu.stream, partial, 0, 0, &transfer));
  OK(cuhold_transfer_set_pitched(transfer, PITCHED(.row_bytes = BYTES, .rows = 32, .to_pitch = 2 * BYTES)));
  OK(cuhold_transfer_step(transfer, large, 0, &flags));
  CHECK(!(flags & CUHOLD_TRANSFER_QUEUED));
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  OK(cuhold_device_abort(gpu.device));
  OK(cuhold_device_restart(gpu.device, PATIENCE_MS));
  FAILS(CUHOLD_ERR_STALE, cuhold_check(partial.id));
  check_contents(new_stream(gpu.device), whole, 0, expected, BYTES);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  free(source), free(expected), free(large);
}
