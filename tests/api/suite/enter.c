// Making a device's context current on one of the host's threads.
#include "../../harness/support.h"

TEST(enter_makes_the_context_current_and_leave_puts_the_earlier_one_back, IN_PROCESS) {
  enum { DEEPEST = 32 };
  cuhold_instance instance = new_instance();
  cuhold_device device = new_device(instance, 0), twin = new_device(instance, 0);
  void *primary = retain_context(0), *own;
  EQUAL(DRIVER(cuDevicePrimaryCtxRelease_v2, 0), 0);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_leave(device), "enter");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_leave((cuhold_device){0}));
  OK(cuhold_enter(device));
  CHECK(current_context() == primary);
  OK(cuhold_leave(device));
  CHECK(current_context() == NULL);

  EQUAL(DRIVER(cuCtxCreate_v2, &own, 0, 0), 0);
  for (int depth = 0; depth < DEEPEST; depth++) OK(cuhold_enter(depth % 2 ? twin : device));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_enter(device), "32");
  for (int depth = DEEPEST - 1; depth >= 0; depth--) {
    FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_leave(depth % 2 ? device : twin), "enter");
    CHECK(current_context() == primary);
    OK(cuhold_leave(depth % 2 ? twin : device));
  }
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_leave(device), "enter");
  CHECK(current_context() == own);
  EQUAL(DRIVER(cuCtxDestroy_v2, own), 0);
  finish(instance);
}

static int current_gpu(void) {
  int ordinal;
  EQUAL(DRIVER(cuCtxGetDevice, &ordinal), 0);
  return ordinal;
}

TEST(entering_nests_across_gpus, TWO_GPUS | IN_PROCESS) {
  cuhold_instance instance = new_instance();
  cuhold_device first = new_device(instance, 0), second = new_device(instance, 1);
  OK(cuhold_enter(first));
  OK(cuhold_enter(second));
  EQUAL(current_gpu(), 1);
  OK(cuhold_leave(second));
  EQUAL(current_gpu(), 0);
  OK(cuhold_leave(first));
  finish(instance);
}

typedef struct {
  cuhold_device device;
  uint64_t address;
  atomic_bool entered, go;
} scene;

static void *stay_entered(void *context) {
  scene *s = context;
  OK(cuhold_enter(s->device));
  s->entered = true;
  await_true(&s->go);
  // Neither the buffer nor the context has gone.
  EQUAL(word_at(s->address), 0);
  EQUAL(DRIVER(cuMemFree_v2, new_foreign_word(1)), 0);
  OK(cuhold_leave(s->device));
  CHECK(current_context() == NULL);
  return NULL;
}

TEST(shutdown_waits_for_an_entered_thread, IN_PROCESS) {
  cuhold_instance instance = new_instance();
  scene s = {.device = new_device(instance, 0)};
  s.address = pointer_of(new_buffer(s.device, 8));
  pthread_t thread = start_thread(stay_entered, &s);
  await_true(&s.entered);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_leave(s.device), "enter");
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_shutdown(instance, 2 * MOMENT_MS), "entered");
  FAILS(CUHOLD_ERR_CLOSED, cuhold_enter(s.device));
  s.go = true;
  finish(instance);
  join_thread(thread);
}

TEST(an_entered_thread_may_work_and_close_but_not_shut_its_instance_down, IN_PROCESS) {
  rig gpu = open_rig();
  cuhold_instance other = new_instance();
  new_device(other, 0);
  OK(cuhold_enter(gpu.device));
  FAILS(CUHOLD_ERR_WOULD_DEADLOCK, cuhold_shutdown(gpu.instance, PATIENCE_MS), "cuhold_leave");
  OK(cuhold_shutdown(other, PATIENCE_MS));
  check_usable(&gpu);
  OK(cuhold_close(gpu.device.id));
  EQUAL(DRIVER(cuMemFree_v2, new_foreign_word(1)), 0);
  OK(cuhold_leave(gpu.device));
  CHECK(current_context() == NULL);
  finish(gpu.instance);
}

static void *enter_twice_and_end(void *context) {
  scene *s = context;
  OK(cuhold_enter(s->device));
  OK(cuhold_enter(s->device));
  s->entered = true;
  await_true(&s->go);
  return NULL;
}

TEST(a_thread_that_ends_without_leaving_lets_go, IN_PROCESS) {
  cuhold_instance instance = new_instance();
  scene early = {.device = new_device(instance, 0), .go = true}, late = {.device = early.device};
  join_thread(start_thread(enter_twice_and_end, &early));
  pthread_t thread = start_thread(enter_twice_and_end, &late);
  await_true(&late.entered);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_shutdown(instance, MOMENT_MS));
  late.go = true;
  finish(instance);
  join_thread(thread);
}

TEST(leave_puts_the_earlier_context_back_after_a_fault, IN_PROCESS) {
  rig gpu = open_rig();
  OK(cuhold_enter(gpu.device));
  fault(&gpu);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_enter(gpu.device), FAULT_CAUSE);
  OK(cuhold_leave(gpu.device));
  // The real driver may answer this with the fault.
  void *context = NULL;
  DRIVER(cuCtxGetCurrent, &context);
  CHECK(context == NULL);
  finish(gpu.instance);
}

TEST(enter_notices_a_destroyed_context_and_leave_outlasts_a_restart, IN_PROCESS) {
  cuhold_instance instance = new_instance();
  cuhold_device device = new_device(instance, 0);
  OK(cuhold_enter(device));
  destroy_context(device);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_enter(device), "another library");
  OK(cuhold_device_restart(device, PATIENCE_MS));
  OK(cuhold_enter(device));
  EQUAL(DRIVER(cuMemFree_v2, new_foreign_word(1)), 0);
  OK(cuhold_leave(device));
  OK(cuhold_leave(device));
  CHECK(current_context() == NULL);
  OK(cuhold_shutdown(instance, PATIENCE_MS));
}

TEST(an_enter_that_the_driver_refuses_holds_nothing, SIM | IN_PROCESS) {
  enum { CUDA_ERROR_INVALID_VALUE = 1 };
  rig gpu = open_rig();
  sim_inject("cuCtxPushCurrent", 1, CUDA_ERROR_INVALID_VALUE, CUHOLD_SIM_ONCE);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_enter(gpu.device), "CUDA_ERROR_INVALID_VALUE");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_leave(gpu.device));
  CHECK(current_context() == NULL);
  finish(gpu.instance);
}

static void enter_and_leave(void *device) {
  OK(cuhold_enter(*(cuhold_device *)device));
  CHECK(current_context());
  OK(cuhold_leave(*(cuhold_device *)device));
}

TEST(a_stream_call_may_enter_and_leave, IN_PROCESS) {
  rig gpu = open_rig();
  visit call = {.then = enter_and_leave, .context = &gpu.device}, next = {0};
  queue_visit(gpu.stream, &call);
  queue_visit(gpu.stream, &next);
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  finish(gpu.instance);
  CHECK(call.runs == 1 && next.current == call.current);
}
