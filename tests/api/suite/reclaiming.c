// A closed buffer waits for all the work that could use it, and for no other.
#include "../../harness/support.h"

enum { BYTES = MiB };

static cuhold_kernel kernel_named(const rig *gpu, const char *name) {
  return new_kernel(new_module(gpu->device, "tests/harness/kernels/addresses.ptx"), name);
}

// Not counting those of a few bytes.
static uint64_t buffers_held(const rig *gpu) { return memory_of(gpu->device).buffer_bytes / BYTES; }

static void check_held_until(const rig *gpu, cuhold_buffer buffer, hold held) {
  OK(cuhold_close(buffer.id));
  sleep_ms(MOMENT_MS);
  EQUAL(buffers_held(gpu), 1);
  release(held);
  EVENTUALLY(buffers_held(gpu) == 0);
}

TEST(buffers_that_are_used_and_closed_beside_an_earlier_kernel_go_back, ALONE) {
  rig gpu = open_rig();
  hold held = hold_stream(&gpu, new_stream(gpu.device));
  for (int i = 0; i < 50; i++) {
    cuhold_buffer buffer = new_buffer(gpu.device, BYTES);
    OK(add_to(&gpu, gpu.stream, buffer, i));
    EQUAL(first_int(gpu.stream, buffer), i);
    OK(cuhold_close(buffer.id));
  }
  EVENTUALLY(buffers_held(&gpu) == 0);
  release(held);
  finish(gpu.instance);
}

TEST(a_buffer_whose_address_no_kernel_could_keep_does_not_wait_for_a_later_one, ALONE) {
  rig gpu = open_rig();
  cuhold_kernel plain = kernel_named(&gpu, "_Z5plainPi");
  cuhold_buffer copied = new_buffer(gpu.device, BYTES), computed = new_buffer(gpu.device, BYTES);
  OK(launch(gpu.stream, plain, 1, ARGS(cuhold_arg_buffer(computed))));
  OK(cuhold_copy(gpu.stream, copied, 0, computed, 0, BYTES));
  hold held = hold_stream(&gpu, gpu.stream);
  OK(cuhold_close(copied.id));
  OK(cuhold_close(computed.id));
  EVENTUALLY(buffers_held(&gpu) == 0);
  release(held);
  finish(gpu.instance);
}

TEST(a_buffer_waits_for_each_kind_of_command_that_names_it_on_any_stream, ANY) {
  enum { LAUNCH, LAUNCH_BEHIND_A_COPY, FILL, COPY_FROM, DOWNLOAD, WAYS };
  rig gpu = open_rig();
  cuhold_kernel plain = kernel_named(&gpu, "_Z5plainPi");
  cuhold_stream other = new_stream(gpu.device), third = new_stream(gpu.device);
  cuhold_buffer small = new_buffer(gpu.device, 4);
  cuhold_pinned pinned = new_pinned(gpu.device, 4);
  for (int way = 0; way < WAYS; way++) {
    cuhold_buffer buffer = new_buffer(gpu.device, BYTES);
    OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
    hold held = hold_stream(&gpu, gpu.stream);
    if (way == LAUNCH_BEHIND_A_COPY) OK(cuhold_fill(third, buffer, 0, BYTES, "", 1));
    if (way <= LAUNCH_BEHIND_A_COPY) OK(launch(gpu.stream, plain, 1, ARGS(cuhold_arg_buffer(buffer))));
    if (way == COPY_FROM) OK(cuhold_copy(gpu.stream, small, 0, buffer, 0, 4));
    if (way == DOWNLOAD) OK(cuhold_download_pinned(gpu.stream, buffer, 0, pinned, 0, 4));
    // Its latest use is on a stream that is not held.
    if (way != FILL) first_int(other, buffer);
    if (way == FILL) OK(cuhold_fill(gpu.stream, buffer, 0, 4, "", 1));
    check_held_until(&gpu, buffer, held);
  }
  finish(gpu.instance);
}

TEST(a_buffer_waits_for_a_later_kernel_that_finds_its_address_in_memory, ANY) {
  rig gpu = open_rig();
  cuhold_kernel keep = kernel_named(&gpu, "_Z4keepPPiS_"), bump = kernel_named(&gpu, "_Z4bumpPKPi");
  cuhold_buffer buffer = new_buffer(gpu.device, BYTES), table = new_buffer(gpu.device, 8);
  cuhold_stream other = new_stream(gpu.device);
  OK(launch(gpu.stream, keep, 1, ARGS(cuhold_arg_buffer(table), cuhold_arg_buffer(buffer))));
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  hold held = hold_stream(&gpu, other);
  OK(launch(other, bump, 1, ARGS(cuhold_arg_buffer(table))));
  check_held_until(&gpu, buffer, held);
  finish(gpu.instance);
}

TEST(a_buffer_whose_address_the_host_has_waits_even_for_an_earlier_kernel, IN_PROCESS) {
  rig gpu = open_rig();
  hold held = hold_stream(&gpu, gpu.stream);
  cuhold_buffer buffer = new_buffer(gpu.device, BYTES);
  pointer_of(buffer);
  check_held_until(&gpu, buffer, held);
  finish(gpu.instance);
}
