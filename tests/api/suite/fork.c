// Forked children.
#include "../../harness/support.h"

enum { CUDA_ERROR_NOT_INITIALIZED = 3 };

static void compute(void *instance) {
  cuhold_device device = new_device(*(cuhold_instance *)instance, 0);
  check_mean(device, new_stream(device), new_kernel(new_module(device, MEAN), "mean"));
  finish(*(cuhold_instance *)instance);
}

TEST(a_child_forked_after_listing_computes, ANY) {
  cuhold_instance instance = new_instance();
  cuhold_device_info info = CUHOLD_DEVICE_INFO_INIT;
  uint32_t count;
  OK(cuhold_device_count(&count));
  OK(cuhold_device_describe(count - 1, &info));
  EQUAL(DRIVER(cuDeviceGetCount, &count), CUDA_ERROR_NOT_INITIALIZED);
  EQUAL(run_child(compute, &instance), 0);
  compute(&instance);
}

static void fail_to_open(void *context) {
  cuhold_options options = CUHOLD_OPTIONS_INIT;
  cuhold_instance instance;
  cuhold_device device;
  uint32_t count;
  options.mode = CUHOLD_MODE_IN_PROCESS;
  OK(cuhold_init(&options, &instance));
  FAILS(CUHOLD_ERR_FORKED, cuhold_device_open(instance, 0, &device), "forked after CUDA was initialised", "exec");
  OK(cuhold_shutdown(instance, PATIENCE_MS));
  OK(cuhold_device_count(&count));
  EQUAL(count, *(uint32_t *)context);
}

TEST(a_child_is_told_when_another_library_spoiled_the_fork, IN_PROCESS) {
  uint32_t count;
  EQUAL(DRIVER(cuInit, 0), 0);
  EQUAL(DRIVER(cuDeviceGetCount, &count), 0);
  EQUAL(run_child(fail_to_open, &count), 0);
}

TEST(a_child_is_told_when_its_parent_has_opened_a_gpu, IN_PROCESS) {
  uint32_t count;
  OK(cuhold_device_count(&count));
  rig gpu = open_rig();
  EQUAL(run_child(fail_to_open, &count), 0);
  check_usable(&gpu);
  finish(gpu.instance);
  // Releasing the context does not undo the driver's initialisation.
  EQUAL(run_child(fail_to_open, &count), 0);
}

typedef struct {
  rig gpu;
  handles inherited;
  uint8_t *pinned;
  atomic_bool stop;
  atomic_uint jobs;
} parent;

static void close_what_was_inherited(void *context) {
  parent *p = context;
  int64_t calls = simulated ? sim_count("own:calls") : 0;
  check_calls_fail(&p->inherited, EVERY_CALL, CUHOLD_ERR_FORKED, "fork");
  OK(cuhold_check(p->gpu.instance.id));
  CHECK(all_bytes_are(p->pinned, 0, 64));
  memset(p->pinned, 0xcc, 64);
  for (int kind = 0; kind < KINDS; kind++) OK(cuhold_close(p->inherited.id[kind]));
  OK(cuhold_shutdown(p->gpu.instance, PATIENCE_MS));
  if (simulated) EQUAL(sim_count("own:calls"), calls);
}

static void *stay_busy(void *context) {
  for (parent *p = context; !p->stop; p->jobs++) {
    OK(cuhold_close(new_stream(p->gpu.device).id));
    check_usable(&p->gpu);
  }
  return NULL;
}

TEST(a_child_forked_amid_work_gets_forked_and_harms_nothing, ANY) {
  parent p = {.gpu = open_rig()};
  p.inherited = new_handles(&p.gpu);
  p.pinned = memset(pinned_data((cuhold_pinned){p.inherited.id[PINNED]}), 0x5a, 64);
  pthread_t busy[] = {start_thread(stay_busy, &p), start_thread(stay_busy, &p)};
  for (int i = 0; i < (simulated ? 50 : 10); i++) {
    unsigned jobs = p.jobs;
    EVENTUALLY(p.jobs > jobs);
    EQUAL(run_child(close_what_was_inherited, &p), 0);
  }
  p.stop = true;
  for (size_t i = 0; i < COUNT(busy); i++) join_thread(busy[i]);

  cuhold_buffer buffer = {p.inherited.id[BUFFER]};
  OK(cuhold_upload_pinned(p.gpu.stream, buffer, 0, (cuhold_pinned){p.inherited.id[PINNED]}, 0, 64));
  EQUAL(first_int(p.gpu.stream, buffer), 0x5a5a5a5a);
  for (int kind = 0; kind < KINDS; kind++) OK(cuhold_close(p.inherited.id[kind]));
  finish(p.gpu.instance);
}

static void compute_in_process(void *instance) {
  cuhold_device device = new_device(*(cuhold_instance *)instance, 0);
  OK(cuhold_enter(device));
  CHECK(current_context());
  OK(cuhold_leave(device));
  compute(instance);
}

TEST(a_child_of_a_parent_that_only_listed_drives_the_gpu_itself, IN_PROCESS) {
  cuhold_options options = CUHOLD_OPTIONS_INIT;
  cuhold_instance instance;
  uint32_t count;
  options.mode = CUHOLD_MODE_AUTO;
  OK(cuhold_init(&options, &instance));
  OK(cuhold_device_count(&count));
  EQUAL(run_child(compute_in_process, &instance), 0);
}

typedef struct {
  rig gpu;
  cuhold_adopted adopted;
  pid_t pid;
} family;

static void only_in_the_parent(void *context) { EQUAL(getpid(), ((family *)context)->pid); }

static void leave_close_and_shut_down(void *context) {
  family *f = context;
  cuhold_device device;
  cuhold_report report = CUHOLD_REPORT_INIT;
  int64_t calls = simulated ? sim_count("own:calls") : 0;
  FAILS(CUHOLD_ERR_FORKED, cuhold_check(f->adopted.id));
  FAILS(CUHOLD_ERR_FORKED, cuhold_device_open(f->gpu.instance, 0, &device), "fork");
  OK(cuhold_leave(f->gpu.device));
  OK(cuhold_close(f->adopted.id));
  OK(cuhold_shutdown_report(f->gpu.instance, PATIENCE_MS, &report));
  EQUAL(report.adopted + report.contexts + report.streams, 0);
  sleep_ms(MOMENT_MS);
  if (simulated) EQUAL(sim_count("own:calls"), calls);
}

TEST(a_child_runs_none_of_the_code_that_its_parent_handed_over, IN_PROCESS) {
  family f = {.gpu = open_rig(), .pid = getpid()};
  atomic_bool go = false;
  visit first = {.then = await_true, .context = &go};
  visit second = {.then = only_in_the_parent, .context = &f}, object = {.then = only_in_the_parent, .context = &f};
  f.adopted = new_adopted(f.gpu.device, &object, NULL, 0);
  queue_visit(f.gpu.stream, &first);
  queue_visit(f.gpu.stream, &second);
  EVENTUALLY(first.starts);
  OK(cuhold_enter(f.gpu.device));
  EQUAL(run_child(leave_close_and_shut_down, &f), 0);
  OK(cuhold_leave(f.gpu.device));
  go = true;
  check_usable(&f.gpu);
  finish(f.gpu.instance);
  CHECK(second.runs == 1 && object.runs == 1);
}

static void check_inherited(void *gpu) {
  FAILS(CUHOLD_ERR_FORKED, cuhold_check(((rig *)gpu)->stream.id));
  OK(cuhold_close(((rig *)gpu)->stream.id));
}

static void fork_from_here(void *gpu) { EQUAL(run_child(check_inherited, gpu), 0); }

TEST(a_stream_call_and_a_destructor_may_fork, IN_PROCESS) {
  rig gpu = open_rig();
  visit call = {.then = fork_from_here, .context = &gpu}, object = {.then = fork_from_here, .context = &gpu};
  queue_visit(gpu.stream, &call);
  OK(cuhold_close(new_adopted(gpu.device, &object, NULL, 0).id));
  EVENTUALLY(call.runs && object.runs);
  check_usable(&gpu);
  finish(gpu.instance);
}
