// Hosts that end with objects open. cases.js checks their exit codes.
#include "example.h"

// Gives an example whose functions are being called, beside a kernel for which Thrust's frees must wait.
static example get_busy(void) {
  example on = open_example(NULL);
  check_example(&on);
  cuhold_value session = call(on.stream, on.library, "open_session", ARGS(cuhold_arg_object(on.model)));
  cuhold_arg x = cuhold_arg_buffer(new_buffer(on.device, FEATURES * sizeof(float))), n = cuhold_arg_i32(FEATURES);
  cuhold_event begun = new_event(on.device);
  queue(new_stream(on.device), on.library, "keep_busy", ARGS(cuhold_arg_u32(400)));
  for (int i = 0; i < 100; i++) {
    queue(on.stream, on.library, "scale", ARGS(x, cuhold_arg_f32(2), n));
    if (i == 0) OK(cuhold_event_record(begun, on.stream));
    queue(on.stream, on.library, "rectify", ARGS(x, n));
    queue(on.stream, on.library, "feed", ARGS(cuhold_arg_object(session.object), x));
    queue(on.stream, on.library, "median", ARGS(x, n));
  }
  OK(cuhold_event_wait(begun, PATIENCE_MS));
  return on;
}

static void announce(void) {
  EQUAL(verdict(), 0);
  dprintf(STDOUT_FILENO, "ending\n");
}

static void *leave(void *unused) {
  (void)unused;
  announce();
  exit(7);
}

TEST(returning_from_main, REAL | HOST) {
  get_busy();
  announce();
}

TEST(exit_with_work_in_flight, REAL | HOST) {
  get_busy();
  leave(NULL);
}

TEST(exit_on_another_thread, REAL | HOST) {
  get_busy();
  join_thread(start_thread(leave, NULL));
}

TEST(exit_while_cuda_compiles_a_kernel, REAL | HOST) {
  enum { VALUES = 10000 };
  setenv("CUDA_CACHE_DISABLE", "1", 1);
  setenv("CUDA_MODULE_LOADING", "LAZY", 1);
  rig gpu = open_rig();
  cuhold_arg values = cuhold_arg_buffer(new_buffer(gpu.device, VALUES * sizeof(int32_t)));
  queue(gpu.stream, new_library(gpu.device, LIBRARY("ptx_only")), "sort_values", ARGS(values, cuhold_arg_i32(VALUES)));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(gpu.stream, 2 * MOMENT_MS));
  leave(NULL);
}

TEST(exit_after_a_fault, REAL | HOST) {
  example on = open_example(NULL);
  check_example(&on);
  check_mishap(&on, "fault_in_a_kernel", CUHOLD_ERR_DEVICE_LOST, FAULT_CAUSE);
  leave(NULL);
}
