// Copies between GPUs, and between instances.
#include "arguments.h"

// Several pieces, and part of one.
static void check_copy(const rig *to, const rig *from) {
  const uint64_t bytes = 17 * MiB + 3;
  uint8_t *data = noise(bytes, 1);
  cuhold_buffer source = new_buffer(from->device, bytes + 5), target = new_buffer(to->device, bytes + 8);
  OK(cuhold_upload(from->stream, source, 5, data, bytes, PATIENCE_MS));
  OK(cuhold_copy_across(to->stream, target, 7, from->stream, source, 5, bytes, PATIENCE_MS));
  OK(cuhold_close(source.id));
  check_contents(to->stream, target, 7, data, bytes);
  check_contents(to->stream, target, 0, (uint8_t[7]){0}, 7);
  check_contents(to->stream, target, 7 + bytes, "", 1);
  free(data);
}

TEST(bytes_cross_between_two_gpus_of_an_instance, TWO_GPUS) {
  rig first = open_rig(), second = {.instance = first.instance, .device = new_device(first.instance, 1)};
  equip(&second);
  check_copy(&second, &first);
  finish(first.instance);
}

TEST(bytes_cross_between_an_instance_and_one_with_a_worker, ANY) {
  rig first = open_rig(), second = open_rig_with(OPTIONS(.mode = CUHOLD_MODE_ISOLATED), 0);
  check_copy(&second, &first);
  check_copy(&first, &second);
  OK(cuhold_shutdown(second.instance, PATIENCE_MS));
  finish(first.instance);
}

TEST(a_copy_follows_its_source_stream_and_bad_ends_are_refused, ANY) {
  rig from = open_rig(), to = open_rig();
  cuhold_buffer source = new_buffer(from.device, 8), target = new_buffer(to.device, 4);
#define COPY(to_offset, from_offset, bytes, ms) \
  cuhold_copy_across(to.stream, target, to_offset, from.stream, source, from_offset, bytes, ms)
  OK(COPY(0, 0, 4, PATIENCE_MS));
  hold held = hold_stream(&from, from.stream);
  OK(add_to(&from, from.stream, source, 6));
  FAILS(CUHOLD_ERR_TIMEOUT, COPY(0, 0, 4, MOMENT_MS));
  release(held);
  OK(COPY(0, 0, 4, PATIENCE_MS));
  OK(COPY(4, 8, 0, PATIENCE_MS));

  INVALID(COPY(0, 0, 5, PATIENCE_MS), "5", "4");
  INVALID(COPY(0, 5, 4, PATIENCE_MS), "5", "8");
  INVALID(COPY(UINT64_MAX, 0, 2, PATIENCE_MS));
  INVALID(cuhold_copy_across(from.stream, target, 0, to.stream, source, 0, 4, PATIENCE_MS), "instance");
  INVALID(cuhold_copy_across(from.stream, source, 0, from.stream, source, 4, 4, PATIENCE_MS), "cuhold_copy");
  OK(cuhold_shutdown(from.instance, PATIENCE_MS));
  FAILS(CUHOLD_ERR_CLOSED, COPY(0, 0, 4, PATIENCE_MS));
  EQUAL(first_int(to.stream, target), 6);
  finish(to.instance);
}
