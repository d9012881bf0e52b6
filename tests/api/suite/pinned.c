// Pinned buffers as kernels' arguments and in transfers, and keeping their memory.
#include "../../harness/support.h"

#define FAILING "tests/harness/kernels/failing.ptx"

static int32_t *ints_of(cuhold_pinned pinned) { return (int32_t *)pinned_data(pinned); }

static cuhold_status add_in_host(const rig *gpu, cuhold_stream stream, cuhold_pinned pinned, uint64_t offset) {
  return launch(stream, gpu->add, 1, ARGS(cuhold_arg_pinned(pinned, offset), cuhold_arg_i32(2), cuhold_arg_i32(1)));
}

static cuhold_buffer new_forty(const rig *gpu) {
  cuhold_buffer buffer = new_buffer(gpu->device, 4);
  OK(cuhold_upload(gpu->stream, buffer, 0, &(int32_t){40}, 4, PATIENCE_MS));
  OK(cuhold_stream_wait(gpu->stream, PATIENCE_MS));
  return buffer;
}

static bool is_done(cuhold_transfer transfer) {
  uint32_t flags;
  OK(cuhold_transfer_step(transfer, NULL, 0, &flags));
  CHECK(flags & CUHOLD_TRANSFER_QUEUED);
  return flags & CUHOLD_TRANSFER_DONE;
}

TEST(a_kernel_reads_and_writes_a_pinned_buffer_within_its_size, ANY) {
  rig gpu = open_rig();
  cuhold_pinned pinned = new_pinned(gpu.device, 8);
  ints_of(pinned)[1] = 40;
  OK(add_in_host(&gpu, gpu.stream, pinned, 4));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, add_in_host(&gpu, gpu.stream, pinned, 9), "pinned buffer", "8 bytes");
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  EQUAL(ints_of(pinned)[0], 0);
  EQUAL(ints_of(pinned)[1], 42);

  cuhold_kernel next = new_kernel(new_module(gpu.device, FAILING), "_Z4nextPKiPi");
  cuhold_arg floats = cuhold_arg_pinned_part(pinned, 0, 8, CUHOLD_ELEMENT_F32);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, launch(gpu.stream, next, 1, ARGS(floats, floats)), "f32");
  const cuhold_arg too_long[] = {cuhold_arg_pinned_part(pinned, 4, 5, CUHOLD_ELEMENT_ANY),
                                 cuhold_arg_pinned_part(pinned, 1ull << 46, 0, CUHOLD_ELEMENT_ANY),
                                 cuhold_arg_buffer_part(new_buffer(gpu.device, 8), 0, 1ull << 46)};
  for (size_t i = 0; i < COUNT(too_long); i++)
    FAILS(CUHOLD_ERR_INVALID_ARGUMENT, launch(gpu.stream, next, 1, ARGS(too_long[i], too_long[i])), "do not fit");
  finish(gpu.instance);
}

TEST(work_follows_the_copies_into_the_pinned_memory_that_it_uses_and_no_others, ANY) {
  rig gpu = open_rig();
  cuhold_stream computing = new_stream(gpu.device), copying = new_stream(gpu.device);
  cuhold_pinned pinned = new_pinned(gpu.device, 8);
  cuhold_buffer forty = new_forty(&gpu), copy = new_buffer(gpu.device, 4);
  hold held = hold_stream(&gpu, gpu.stream);
  OK(cuhold_download_pinned(gpu.stream, forty, 0, pinned, 0, 4));
  OK(cuhold_upload_pinned(copying, copy, 0, pinned, 4, 4));
  OK(cuhold_stream_wait(copying, PATIENCE_MS));

  OK(cuhold_upload_pinned(copying, copy, 0, pinned, 0, 4));
  OK(add_in_host(&gpu, computing, pinned, 4));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(computing, MOMENT_MS));
  release(held);
  EQUAL(first_int(copying, copy), 40);
  finish(gpu.instance);
}

TEST(kept_memory_outlives_its_handle_and_its_instance_and_gets_the_work_before_the_close, ANY) {
  rig gpu = open_rig();
  cuhold_pinned pinned = new_pinned(gpu.device, 4);
  void *data, *again;
  OK(cuhold_pinned_keep(pinned, &data));
  OK(cuhold_pinned_keep(pinned, &again));
  CHECK(data == pinned_data(pinned) && data == again);
  hold held = hold_stream(&gpu, gpu.stream);
  OK(add_in_host(&gpu, gpu.stream, pinned, 0));
  OK(cuhold_close(pinned.id));
  release(held);
  finish(gpu.instance);
  OK(cuhold_pinned_release(data));
  EQUAL(*(int32_t *)data, 2);
  OK(cuhold_pinned_release(data));
  CHECK(!is_mapped(data));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pinned_release(data), "released already");
}

TEST(a_launch_from_a_spoilt_buffer_into_pinned_memory_fails_and_spoils_what_reads_that, ANY) {
  rig gpu = open_rig();
  cuhold_kernel next = new_kernel(new_module(gpu.device, FAILING), "_Z4nextPKiPi");
  cuhold_pinned pinned = new_pinned(gpu.device, 4);
  cuhold_arg in_host = cuhold_arg_pinned(pinned, 0);
  cuhold_buffer spoilt = new_forty(&gpu), before = new_forty(&gpu), after = new_forty(&gpu);
  int32_t value;
  OK(cuhold_buffer_spoil(gpu.stream, spoilt, 0, 4, CUHOLD_ERR_DRIVER, "a test"));
  // Reading pinned memory does it no harm.
  OK(launch(gpu.stream, next, 1, ARGS(in_host, cuhold_arg_buffer(spoilt))));
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));

  OK(launch(gpu.stream, next, 1, ARGS(cuhold_arg_buffer(spoilt), in_host)));
  OK(launch(gpu.stream, next, 1, ARGS(in_host, cuhold_arg_buffer(before))));
  FAILS(CUHOLD_ERR_DRIVER, cuhold_stream_wait(gpu.stream, PATIENCE_MS), "pinned memory", "a test");
  FAILS(CUHOLD_ERR_DRIVER, cuhold_download(gpu.stream, before, 0, &value, 4, PATIENCE_MS), "a test");
  *ints_of(pinned) = 8;
  OK(launch(gpu.stream, next, 1, ARGS(in_host, cuhold_arg_buffer(after))));
  EQUAL(first_int(gpu.stream, after), 9);
  finish(gpu.instance);
}

TEST(a_pinned_transfer_is_done_only_when_the_gpu_has_finished_with_the_memory, ANY) {
  rig gpu = open_rig();
  cuhold_pinned pinned = new_pinned(gpu.device, 8);
  cuhold_buffer buffer = new_buffer(gpu.device, 4);
  cuhold_transfer up, down;
  ints_of(pinned)[0] = 7;
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_upload_pinned_begin(gpu.stream, buffer, 0, pinned, 5, 4, &up), "pinned");
  hold held = hold_stream(&gpu, gpu.stream);
  OK(cuhold_upload_pinned_begin(gpu.stream, buffer, 0, pinned, 0, 4, &up));
  OK(cuhold_download_pinned_begin(gpu.stream, buffer, 0, pinned, 4, 4, &down));
  CHECK(!is_done(up) && !is_done(down));
  release(held);
  EVENTUALLY(is_done(up) && is_done(down));
  EQUAL(ints_of(pinned)[1], 7);
  finish(gpu.instance);
}

TEST(where_the_driver_will_not_pin_a_kernel_is_refused_the_memory, SIM) {
  cuhold_instance instance = new_instance();
  sim_inject("cuMemHostRegister_v2", 1, 801, CUHOLD_SIM_ALWAYS);
  rig gpu = {.instance = instance, .device = new_device(instance, 0)};
  equip(&gpu);
  FAILS(CUHOLD_ERR_UNSUPPORTED, add_in_host(&gpu, gpu.stream, new_pinned(gpu.device, 4), 0), "upload it");
  finish(instance);
}
