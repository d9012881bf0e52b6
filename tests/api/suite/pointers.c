// A buffer's raw pointer.
#include "../../harness/support.h"

TEST(the_hosts_own_calls_reach_a_buffer_through_its_pointer, IN_PROCESS) {
  rig gpu = open_rig();
  cuhold_buffer buffer = new_buffer(gpu.device, 8);
  uint64_t pointer = pointer_of(buffer);
  EQUAL(pointer_of(new_buffer(gpu.device, 0)), 0);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_buffer_pointer(buffer, NULL), "NULL");

  OK(cuhold_enter(gpu.device));
  EQUAL(word_at(pointer), 0);
  EQUAL(DRIVER(cuMemcpyHtoD_v2, pointer, &(uint64_t){40}, sizeof(uint64_t)), 0);
  EQUAL(DRIVER(cuStreamSynchronize, NULL), 0);
  OK(add_to(&gpu, gpu.stream, buffer, 2));
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  EQUAL(word_at(pointer), 42);
  OK(cuhold_leave(gpu.device));

  // A copy that is stuck behind a kernel is not waited for.
  hold held = hold_stream(&gpu, gpu.stream);
  OK(cuhold_upload(gpu.stream, buffer, 0, &pointer, sizeof pointer, PATIENCE_MS));
  EQUAL(pointer_of(buffer), pointer);
  release(held);
  finish(gpu.instance);
}

static void hang_the_zeroing(void) {
  sim_inject("cuMemsetD8Async", 1, 0, CUHOLD_SIM_HANG);
  sim_inject("cuMemsetD32Async", 1, 0, CUHOLD_SIM_HANG);
}

TEST(a_pointer_is_given_only_once_the_buffer_is_zeroed, SIM | IN_PROCESS) {
  cuhold_instance instance;
  cuhold_device device = new_impatient_device(&instance);
  cuhold_stream stream;
  cuhold_buffer buffer;
  uint64_t pointer;
  EVENTUALLY(cuhold_stream_create(device, &stream) == CUHOLD_OK);
  hang_the_zeroing();
  EVENTUALLY(cuhold_buffer_alloc(device, 16, &buffer) == CUHOLD_OK);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_buffer_pointer(buffer, &pointer), "zeroed");
  // A later copy into the buffer must not hide that.
  OK(cuhold_copy(stream, buffer, 0, buffer, 8, 8));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_buffer_pointer(buffer, &pointer), "zeroed");
  sim_release();
  EVENTUALLY(cuhold_buffer_pointer(buffer, &pointer) == CUHOLD_OK);
  OK(cuhold_enter(device));
  EQUAL(word_at(pointer + 8), 0);
  OK(cuhold_leave(device));
  finish(instance);
}
