// A driver that refuses a call which had passed cuhold's checks.
#include "../../harness/support.h"

enum { CUDA_ERROR_INVALID_VALUE = 1, CUDA_ERROR_OUT_OF_MEMORY = 2, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES = 701 };

// Queues three additions, and has the driver refuse the second.
static cuhold_buffer refuse_a_launch(const rig *gpu) {
  cuhold_buffer counter = new_buffer(gpu->device, 4);
  sim_inject("cuLaunchKernel", 2, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, CUHOLD_SIM_ONCE);
  for (int amount = 1; amount <= 100; amount *= 10) OK(add_to(gpu, gpu->stream, counter, amount));
  return counter;
}

TEST(a_launch_that_the_driver_refuses_is_reported_by_one_wait, SIM) {
  enum { STREAM_WAIT, DEVICE_WAIT, WATCH, WAYS };
  const char *name = "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES";
  rig gpu = open_rig();
  cuhold_stream other = new_stream(gpu.device);
  for (int way = 0; way < WAYS; way++) {
    cuhold_buffer counter = refuse_a_launch(&gpu);
    cuhold_watch watch;
    outcome watched = {0};
    int32_t value;
    EVENTUALLY(sim_count("injected") == way + 1);
    OK(cuhold_stream_wait(other, PATIENCE_MS));
    // A read gives the cause too, but leaves it for a wait.
    FAILS(CUHOLD_ERR_DRIVER, cuhold_download(gpu.stream, counter, 0, &value, 4, PATIENCE_MS), name, "701");
    if (way == STREAM_WAIT) FAILS(CUHOLD_ERR_DRIVER, cuhold_stream_wait(gpu.stream, PATIENCE_MS), name, "701");
    if (way == DEVICE_WAIT) FAILS(CUHOLD_ERR_DRIVER, cuhold_device_wait(gpu.device, PATIENCE_MS), name, "701");
    if (way == WATCH) {
      OK(cuhold_watch_callback(gpu.stream.id, CUHOLD_WHEN_DONE, keep_outcome, &watched, &watch));
      EVENTUALLY(watched.fired);
      EQUAL(watched.status, CUHOLD_ERR_DRIVER);
      CHECK(strstr(watched.message, name));
    }
    OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
    OK(cuhold_buffer_accept(gpu.stream, counter));
    EQUAL(first_int(gpu.stream, counter), 101);
  }
  finish(gpu.instance);
}

TEST(a_refused_launch_on_a_closed_stream_is_reported_by_the_device, SIM) {
  rig gpu = open_rig();
  // The stream is closed before the refusal, after it, and long enough after it to have been destroyed.
  for (int round = 0; round < 3; round++) {
    rig doomed = gpu;
    doomed.stream = new_stream(gpu.device);
    cuhold_buffer counter = refuse_a_launch(&doomed);
    if (round > 0) EVENTUALLY(sim_count("injected") == round + 1);
    OK(cuhold_close(doomed.stream.id));
    if (round > 1) sleep_ms(4 * MOMENT_MS);
    FAILS(CUHOLD_ERR_DRIVER, cuhold_device_wait(gpu.device, PATIENCE_MS), "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES");
    OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
    OK(cuhold_buffer_accept(gpu.stream, counter));
    EQUAL(first_int(gpu.stream, counter), 101);
  }
  finish(gpu.instance);
}

// Queues one of each kind of command that is not a launch. The device may be lost at any point.
static void queue_all_but_launches(const rig *gpu, const handles *h) {
  cuhold_stream stream = {h->id[STREAM]};
  cuhold_event event = {h->id[EVENT]};
  cuhold_buffer buffer = {h->id[BUFFER]};
  cuhold_pinned pinned = {h->id[PINNED]};
  uint64_t value = 0x1122334455667788;
#define UNLESS_LOST(call)                               \
  do {                                                  \
    cuhold_status status_ = call;                       \
    if (status_ != CUHOLD_ERR_DEVICE_LOST) OK(status_); \
  } while (0)
  UNLESS_LOST(cuhold_event_record(event, gpu->stream));
  UNLESS_LOST(cuhold_upload(stream, buffer, 0, &value, 8, PATIENCE_MS));
  for (size_t bytes = 1; bytes <= 8; bytes *= 2) UNLESS_LOST(cuhold_fill(stream, buffer, 8, 8, &value, bytes));
  UNLESS_LOST(cuhold_copy(stream, buffer, 16, buffer, 0, 16));
  UNLESS_LOST(cuhold_download_pinned(stream, buffer, 0, pinned, 0, 32));
  UNLESS_LOST(cuhold_stream_wait_event(stream, event));
}

static void refuse_and_lose(void *function) {
  rig gpu = open_rig();
  handles h = new_handles(&gpu);
  cuhold_stream third = new_stream(gpu.device);
  int32_t value;
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  // The driver is asked to wait only for an event that is not yet reached.
  OK(spin_for(&gpu, gpu.stream, strcmp(function, "cuStreamWaitEvent") == 0 ? 1000 : 0));
  sim_inject(function, 1, CUDA_ERROR_INVALID_VALUE, CUHOLD_SIM_ONCE);
  queue_all_but_launches(&gpu, &h);
  // Another stream would otherwise read what the buffer held before.
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_stream_wait((cuhold_stream){h.id[STREAM]}, PATIENCE_MS), function,
        "CUDA_ERROR_INVALID_VALUE");
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_download(third, (cuhold_buffer){h.id[BUFFER]}, 0, &value, 4, PATIENCE_MS));
  finish(gpu.instance);
}

TEST(any_other_refused_command_loses_the_device, SIM) {
  char *functions[] = {"cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync", "cuMemcpyDtoDAsync", "cuMemsetD8Async",
                       "cuMemsetD16Async",  "cuMemsetD32Async",  "cuEventRecord",     "cuStreamWaitEvent"};
  for (size_t i = 0; i < COUNT(functions); i++)
    check_equal(__FILE__, __LINE__, functions[i], run_child(refuse_and_lose, functions[i]), 0);
}

TEST(a_refused_zeroing_loses_the_device, SIM) {
  rig gpu = open_rig();
  cuhold_buffer buffer;
  int32_t value;
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  sim_inject("cuMemsetD8Async", 1, CUDA_ERROR_INVALID_VALUE, CUHOLD_SIM_ALWAYS);
  sim_inject("cuMemsetD32Async", 1, CUDA_ERROR_INVALID_VALUE, CUHOLD_SIM_ALWAYS);
  cuhold_status status = cuhold_buffer_alloc(gpu.device, sizeof value, &buffer);
  if (status == CUHOLD_OK) status = cuhold_download(gpu.stream, buffer, 0, &value, sizeof value, PATIENCE_MS);
  FAILS(CUHOLD_ERR_DEVICE_LOST, status, "cuMemset");
  finish(gpu.instance);
}

// Uses one of everything, closes nothing, and stops at the first error.
static cuhold_status try_a_job(cuhold_instance instance) {
  blob ptx = read_file(KERNELS);
  rig gpu;
  cuhold_buffer buffer;
  cuhold_pinned pinned;
  cuhold_event event;
  cuhold_status status;
  int32_t values[] = {5, 6}, results[2];
#define TRY(call) \
  if ((status = call) != CUHOLD_OK) return status
  TRY(cuhold_device_open(instance, 0, &gpu.device));
  TRY(cuhold_stream_create(gpu.device, &gpu.stream));
  TRY(cuhold_module_load(gpu.device, ptx.data, ptx.bytes, &gpu.module));
  TRY(cuhold_module_kernel(gpu.module, "add", &gpu.add));
  TRY(cuhold_buffer_alloc(gpu.device, sizeof values, &buffer));
  TRY(cuhold_pinned_alloc(gpu.device, sizeof values, &pinned));
  TRY(cuhold_event_create(gpu.device, &event));
  TRY(cuhold_upload(gpu.stream, buffer, 0, values, sizeof values, PATIENCE_MS));
  TRY(add_to(&gpu, gpu.stream, buffer, 10));
  TRY(cuhold_event_record(event, gpu.stream));
  TRY(cuhold_upload_pinned(gpu.stream, buffer, 4, pinned, 0, 4));
  TRY(cuhold_download(gpu.stream, buffer, 0, results, sizeof results, PATIENCE_MS));
  EQUAL(results[0], 15);
  EQUAL(results[1], 0);
  return CUHOLD_OK;
}

enum { FAULT_NOT_REACHED = 42 };

static void fail_nth_call(void *context) {
  cuhold_instance instance = new_instance();
  int64_t before = sim_count("injected");
  sim_inject(NULL, *(uint64_t *)context, CUDA_ERROR_OUT_OF_MEMORY, CUHOLD_SIM_ONCE);
  cuhold_status status = try_a_job(instance);
  sim_release();
  bool reached = sim_count("injected") > before;
  if (!reached || status == CUHOLD_ERR_TIMEOUT || status == CUHOLD_ERR_INTERNAL) OK(status);
  finish(instance);
  if (!reached) exit(FAULT_NOT_REACHED);
}

TEST(whichever_driver_call_fails_no_result_is_wrong_and_nothing_leaks, SIM) {
  uint64_t nth = 1;
  for (int code; (code = run_child(fail_nth_call, &nth)) != FAULT_NOT_REACHED; nth++)
    if (code != 0) fail_at(__FILE__, __LINE__, "exit code %d when driver call %lu fails", code, nth);
  CHECK(nth > 20);
}
