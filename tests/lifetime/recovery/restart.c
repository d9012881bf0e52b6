// Replacing a worker: with and without a standby, and when that keeps failing.
#include "recovery.h"

#include <dirent.h>
#include <sys/ptrace.h>

static void restart(void *device, unsigned index) {
  (void)index;
  OK(cuhold_device_restart(*(cuhold_device *)device, PATIENCE_MS));
}

TEST(concurrent_restarts_share_one_worker_and_only_device_handles_survive, ANY) {
  rig gpu = OPEN_ISOLATED();
  handles old = new_handles(&gpu);
  uint8_t *pinned = memset(pinned_data((cuhold_pinned){old.id[PINNED]}), 0x3c, 64);
  pid_t worker = worker_of(gpu.device);
  get_stuck(&gpu);
  OK(cuhold_device_abort(gpu.device));
  check_calls_fail(&old, WAITS | QUEUES | STARTS | WATCHES, CUHOLD_ERR_DEVICE_LOST, "cuhold_device_abort");
  run_threads(4, restart, &gpu.device);
  CHECK(!is_alive(worker));
  EQUAL(health_of(gpu.device).restarts, 1);
  if (simulated) EQUAL(sim_count("contexts_created"), 2);

  equip(&gpu);
  check_usable(&gpu);
  OK(cuhold_check(old.id[DEVICE]));
  for (int kind = DEVICE + 1; kind < KINDS; kind++) FAILS(CUHOLD_ERR_STALE, cuhold_check(old.id[kind]), "restart");
  CHECK(all_bytes_are(pinned, 0x3c, 64));
  for (int kind = 0; kind < KINDS; kind++) OK(cuhold_close(old.id[kind]));
  finish(gpu.instance);
}

TEST(a_standby_takes_over_and_is_replaced_and_a_dead_one_is_passed_over, ANY) {
  rig gpu = OPEN_ISOLATED(.flags = CUHOLD_STANDBY);
  pid_t first = standby_of(gpu.device);
  if (simulated) EQUAL(sim_count("contexts"), 2);
  fault(&gpu);
  recover(&gpu);
  EQUAL(worker_of(gpu.device), first);

  pid_t second = standby_of(gpu.device);
  EQUAL(kill(second, SIGKILL), 0);
  EVENTUALLY((pid_t)health_of(gpu.device).standby_pid != second);
  check_usable(&gpu);
  fault(&gpu);
  recover(&gpu);
  pid_t worker = worker_of(gpu.device), third = standby_of(gpu.device);
  CHECK(worker != first && worker != second);
  finish(gpu.instance);
  CHECK(!is_alive(first) && !is_alive(worker) && !is_alive(third));
}

// Traces a thread other than the first. Until that is waited for, the process cannot finish ending.
static pid_t trace_a_thread_of(pid_t process) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/task", process);
  DIR *threads = opendir(path);
  pid_t thread = 0;
  for (struct dirent *entry; (thread == 0 || thread == process) && (entry = readdir(threads));)
    thread = atoi(entry->d_name);
  closedir(threads);
  if (ptrace(PTRACE_SEIZE, thread, NULL, NULL) != 0) skip("needs ptrace");
  return thread;
}

static void check_standby_waits_for_a_writer(bool is_closed) {
  become_subreaper();
  rig gpu = OPEN_ISOLATED(.flags = CUHOLD_STANDBY);
  cuhold_buffer buffer = new_buffer(gpu.device, 4);
  cuhold_pinned pinned = new_pinned(gpu.device, 4);
  standby_of(gpu.device);
  get_stuck(&gpu);
  OK(cuhold_download_pinned(gpu.stream, buffer, 0, pinned, 0, 4));
  if (is_closed) OK(cuhold_close(pinned.id));
  pid_t thread = trace_a_thread_of(worker_of(gpu.device));
  OK(cuhold_device_abort(gpu.device));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_device_restart(gpu.device, 5 * MOMENT_MS));
  EQUAL(waitpid(thread, NULL, __WALL), thread);
  recover(&gpu);
  finish(gpu.instance);
}

TEST(a_standby_waits_for_the_death_of_a_worker_that_may_still_write_to_pinned_memory, SIM) {
  check_standby_waits_for_a_writer(false);
}

TEST(it_does_so_for_pinned_memory_that_is_closed_too, SIM) { check_standby_waits_for_a_writer(true); }

TEST(in_auto_mode_a_standby_takes_over_from_the_host_process, ANY) {
  rig gpu = OPEN(.mode = CUHOLD_MODE_AUTO, .flags = CUHOLD_STANDBY);
  pid_t standby = standby_of(gpu.device);
  EQUAL(health_of(gpu.device).mode, CUHOLD_MODE_IN_PROCESS);
  fault(&gpu);
  recover(&gpu);
  EQUAL(worker_of(gpu.device), standby);
  finish(gpu.instance);
}

TEST(a_standby_may_have_all_the_memory_that_its_predecessor_had, SIM) {
  rig gpu = OPEN_ISOLATED(.flags = CUHOLD_STANDBY);
  uint64_t most = memory_of(gpu.device).free_bytes / 4 * 3;
  cuhold_buffer buffer;
  standby_of(gpu.device);
  for (int round = 0; round < 3; round++) {
    OK(cuhold_buffer_alloc_uninit(gpu.device, most, &buffer));
    OK(cuhold_device_abort(gpu.device));
    OK(cuhold_device_restart(gpu.device, PATIENCE_MS));
  }
  finish(gpu.instance);
}

TEST(a_replacement_that_cannot_initialise_is_tried_five_times_with_pauses, SIM) {
  rig gpu = OPEN_ISOLATED();
  outcome restarted = {0};
  fault(&gpu);
  watch(gpu.device, CUHOLD_WHEN_RESTARTED, &restarted);
  sim_inject("cuDevicePrimaryCtxRetain", 1, CUDA_ERROR_OUT_OF_MEMORY, CUHOLD_SIM_ALWAYS);
  double start = now_ms();
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_device_restart(gpu.device, PATIENCE_MS), "5 tries", "replacement",
        "CUDA_ERROR_OUT_OF_MEMORY");
  CHECK(now_ms() - start >= 50 + 100 + 200 + 400);
  EQUAL(sim_count("injected"), 5);
  EVENTUALLY(restarted.fired && sim_count("processes") == 0);
  EQUAL(restarted.status, CUHOLD_ERR_DEVICE_LOST);
  cuhold_health health = health_of(gpu.device);
  CHECK(health.state == CUHOLD_STATE_FAILED && health.restarts == 0);
  SAYS(health.cause, FAULT_CAUSE);

  sim_release();
  sim_inject("cuInit", 1, CUDA_ERROR_NO_DEVICE, CUHOLD_SIM_ONCE);
  sim_inject("cuDevicePrimaryCtxRetain", 1, 0, CUHOLD_SIM_KILL);
  recover(&gpu);
  EQUAL(sim_count("injected"), 7);
  EQUAL(health_of(gpu.device).restarts, 1);
  finish(gpu.instance);
}

// A program whose workers after the first are shown these GPUs.
static const char *later_showing(const char *gpus) {
  const char *body = "[ -e \"$0.ran\" ] && export CUDA_VISIBLE_DEVICES='%s'; : >\"$0.ran\"; exec dist/bin/cuhold \"$@\"";
  return new_script("cuhold", text(body, gpus));
}

TEST(a_replacement_that_sees_no_gpu_fails_with_the_reason, ANY) {
  rig gpu = OPEN_ISOLATED(.program = later_showing(""));
  OK(cuhold_device_abort(gpu.device));
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_device_restart(gpu.device, PATIENCE_MS), "5 tries", "no longer shows");
  finish(gpu.instance);
}

TEST(a_replacement_that_sees_another_gpu_is_refused, SIM | TWO_GPUS) {
  rig gpu = OPEN_ISOLATED(.program = later_showing("1,0"));
  OK(cuhold_device_abort(gpu.device));
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_device_restart(gpu.device, PATIENCE_MS), "another GPU");
  finish(gpu.instance);
}

TEST(a_replacement_that_hangs_is_named_and_killed_by_shutdown, SIM) {
  rig gpu = OPEN_ISOLATED();
  OK(cuhold_device_abort(gpu.device));
  sim_inject("cuDevicePrimaryCtxRetain", 1, 0, CUHOLD_SIM_HANG);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_device_restart(gpu.device, 0));
  EVENTUALLY(sim_count("injected") == 1);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_device_restart(gpu.device, MOMENT_MS), "replacement");
  EQUAL(health_of(gpu.device).state, CUHOLD_STATE_RESTARTING);
  cuhold_shutdown(gpu.instance, MOMENT_MS);
  EVENTUALLY(sim_count("processes") == 0);
  finish(gpu.instance);
}

// A tracer can hold a process at its exit even after SIGKILL, much as a stuck driver does.
TEST(a_killed_worker_that_does_not_die_is_named_and_the_restart_gives_up, SIM) {
  become_subreaper();
  rig gpu = OPEN_ISOLATED();
  pid_t worker = worker_of(gpu.device);
  const char *named = text("killed worker, process %d", worker);
  int status;
  if (ptrace(PTRACE_SEIZE, worker, 0, PTRACE_O_TRACEEXIT) != 0) skip("needs ptrace");
  OK(cuhold_device_abort(gpu.device));
  if (waitpid(worker, &status, 0) != worker || !WIFSTOPPED(status)) skip("needs ptrace to stop a killed process");
  EVENTUALLY(cuhold_device_restart(gpu.device, 0) == CUHOLD_ERR_TIMEOUT && strstr(cuhold_last_error(), named));
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_device_restart(gpu.device, PATIENCE_MS), named, "stuck in the driver");
  EQUAL(health_of(gpu.device).state, CUHOLD_STATE_FAILED);
  EVENTUALLY(child_count() == 1);

  if (ptrace(PTRACE_DETACH, worker, 0, 0) != 0) waitpid(worker, NULL, 0);
  recover(&gpu);
  finish(gpu.instance);
}

static void die_at_call(void *nth) {
  cuhold_instance instance;
  cuhold_device device;
  cuhold_stream stream;
  cuhold_buffer buffer;
  cuhold_pinned pinned;
  cuhold_module module;
  blob ptx = read_file(MEAN);
  uint64_t sent = 0x0123456789abcdef, received = 0;
  cuhold_status status;
  sim_inject(NULL, *(unsigned *)nth, 0, CUHOLD_SIM_KILL);
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_ISOLATED), &instance));
  if ((status = cuhold_device_open(instance, 0, &device)) || (status = cuhold_stream_create(device, &stream)) ||
      (status = cuhold_buffer_alloc(device, 8, &buffer)) || (status = cuhold_pinned_alloc(device, 8, &pinned)) ||
      (status = cuhold_module_load(device, ptx.data, ptx.bytes, &module)) ||
      (status = cuhold_upload(stream, buffer, 0, &sent, 8, PATIENCE_MS)) ||
      (status = cuhold_download(stream, buffer, 0, &received, 8, PATIENCE_MS))) {
    SAYS(cuhold_last_error(), "killed or crashed");
    EQUAL(status, CUHOLD_ERR_DEVICE_LOST);
    OK(cuhold_close(device.id));
    OK(cuhold_stream_wait(new_stream(new_device(instance, 0)), PATIENCE_MS));
  } else {
    EQUAL(received, sent);
  }
  finish(instance);
  _exit(sim_count("injected") ? 0 : 3);
}

TEST(whichever_driver_call_a_worker_dies_in_the_device_is_lost_and_opens_again, SIM) {
  unsigned nth = 1;
  int code;
  while ((code = run_child(die_at_call, &nth)) == 0) nth++;
  if (code != 3 || nth < 20) fail_at(__FILE__, __LINE__, "exit code %d when driver call %u kills", code, nth);
}

static atomic_bool is_held, may_go_on;

static void hold_this_thread(int signal) {
  (void)signal;
  for (is_held = true; !may_go_on;) sleep_ms(1);
}

static void *restart_until_shutdown(void *gpu) {
  FAILS(CUHOLD_ERR_CLOSED, cuhold_device_restart(((rig *)gpu)->device, PATIENCE_MS), "shut down");
  return NULL;
}

TEST(a_restart_call_that_wakes_late_leaves_the_next_instance_alone, SIM) {
  rig first = OPEN_ISOLATED();
  sim_inject("cuInit", 1, 0, CUHOLD_SIM_HANG);
  OK(cuhold_device_abort(first.device));
  pthread_t late = start_thread(restart_until_shutdown, &first);
  EVENTUALLY(sim_count("injected") == 1);
  signal(SIGUSR1, hold_this_thread);
  EQUAL(pthread_kill(late, SIGUSR1), 0);
  EVENTUALLY(is_held);
  OK(cuhold_shutdown(first.instance, PATIENCE_MS));

  rig next = OPEN_ISOLATED();
  OK(cuhold_device_abort(next.device));
  may_go_on = true;
  join_thread(late);
  EQUAL(health_of(next.device).restarts, 0);
  finish(next.instance);
}
