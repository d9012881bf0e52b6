// Automatic restarts, and the restore hook.
#include "recovery.h"

typedef struct {
  rig gpu;
  atomic_uint runs, releases;
  atomic_bool is_held;       // The hook does not return while this is set.
  unsigned failures, faults; // How many of the first runs return a failure, and how many fault.
} server;

static int32_t restore(void *context, cuhold_device device) {
  server *s = context;
  rig mine = {.instance = s->gpu.instance, .device = device};
  unsigned run = s->runs;
  equip(&mine);
  check_usable(&mine);
  EQUAL(health_of(device).state, CUHOLD_STATE_RESTARTING);
  FAILS(CUHOLD_ERR_WOULD_DEADLOCK, cuhold_device_restart(device, PATIENCE_MS), "hook");
  FAILS(CUHOLD_ERR_WOULD_DEADLOCK, cuhold_shutdown(mine.instance, PATIENCE_MS), "hook");
  if (run < s->faults) fault(&mine);
  s->gpu.stream = mine.stream, s->gpu.add = mine.add, s->gpu.poke = mine.poke;
  s->runs++;
  EVENTUALLY(!s->is_held);
  cuhold_set_last_error("the weights are missing");
  return run < s->failures ? 42 : 0;
}

static void count_release(void *context) {
  server *s = context;
  cuhold_check(s->gpu.device.id); // This would never return under the instance's lock.
  s->releases++;
}

static void await_restarts(const server *s, unsigned count) {
  EVENTUALLY(health_of(s->gpu.device).restarts == count);
  check_usable(&s->gpu);
}

static void make_it_fault(const server *s) { OK(launch(s->gpu.stream, s->gpu.poke, 1, ARGS(cuhold_arg_u64(8)))); }

TEST(the_hook_finishes_before_the_device_takes_other_work, ANY) {
  server s = {.gpu = OPEN(.mode = CUHOLD_MODE_AUTO), .is_held = true};
  outcome restarted = {0};
  cuhold_buffer buffer;
  OK(cuhold_device_auto_restart(s.gpu.device, restore, NULL, &s));
  watch(s.gpu.device, CUHOLD_WHEN_RESTARTED, &restarted);
  make_it_fault(&s);
  EVENTUALLY(s.runs == 1);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_buffer_alloc(s.gpu.device, 4, &buffer), "restored");
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_stream_wait(s.gpu.stream, 0), "restored");
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_device_restart(s.gpu.device, MOMENT_MS), "hook");
  CHECK(!restarted.fired);
  s.is_held = false;
  EVENTUALLY(restarted.fired);
  EQUAL(restarted.status, CUHOLD_OK);
  await_restarts(&s, 1);

  EQUAL(kill(worker_of(s.gpu.device), SIGKILL), 0);
  await_restarts(&s, 2);
  OK(cuhold_device_auto_restart(s.gpu.device, NULL, NULL, NULL));
  OK(cuhold_device_abort(s.gpu.device));
  EVENTUALLY(health_of(s.gpu.device).restarts == 3);
  EQUAL(s.runs, 2);
  finish(s.gpu.instance);
}

TEST(a_device_that_is_already_lost_is_restarted_and_a_fault_in_the_hook_costs_one_try, ANY) {
  server s = {.gpu = OPEN_ISOLATED(), .faults = 1};
  fault(&s.gpu);
  EVENTUALLY(health_of(s.gpu.device).worker_pid == 0);
  OK(cuhold_device_auto_restart(s.gpu.device, restore, NULL, &s));
  await_restarts(&s, 1);
  EQUAL(s.runs, 2);
  finish(s.gpu.instance);
}

TEST(a_hook_that_keeps_failing_ends_automatic_restarts_until_the_host_asks, SIM) {
  server s = {.gpu = OPEN_ISOLATED(), .failures = 5};
  outcome restarted = {0};
  watch(s.gpu.device, CUHOLD_WHEN_RESTARTED, &restarted);
  OK(cuhold_device_auto_restart(s.gpu.device, restore, NULL, &s));
  make_it_fault(&s);
  EVENTUALLY(restarted.fired);
  EQUAL(restarted.status, CUHOLD_ERR_DEVICE_LOST);
  SAYS(restarted.message, "returned 42, with the last error: the weights are missing");
  sleep_ms(4 * MOMENT_MS);
  cuhold_health health = health_of(s.gpu.device);
  CHECK(s.runs == 5 && health.state == CUHOLD_STATE_FAILED);
  SAYS(health.cause, FAULT_CAUSE);

  OK(cuhold_device_restart(s.gpu.device, PATIENCE_MS));
  await_restarts(&s, 1);
  make_it_fault(&s);
  await_restarts(&s, 2);
  finish(s.gpu.instance);
}

static int32_t leave_a_fault_queued(void *runs, cuhold_device device) {
  rig mine = {.device = device};
  equip(&mine);
  OK(spin_for(&mine, mine.stream, MOMENT_MS));
  OK(launch(mine.stream, mine.poke, 1, ARGS(cuhold_arg_u64(8))));
  ++*(atomic_uint *)runs;
  return 0;
}

TEST(a_fault_in_work_that_the_hook_left_queued_costs_a_try, SIM) {
  rig gpu = OPEN_ISOLATED();
  atomic_uint runs = 0;
  OK(cuhold_device_auto_restart(gpu.device, leave_a_fault_queued, NULL, &runs));
  OK(cuhold_device_abort(gpu.device));
  EVENTUALLY(health_of(gpu.device).state == CUHOLD_STATE_FAILED || runs > 5);
  EQUAL(runs, 5);
  finish(gpu.instance);
}

static void close_slowly(void *event) {
  sleep_ms(MOMENT_MS);
  cuhold_close((uintptr_t)event);
}

static int32_t keep_a_thread_local(void *key, cuhold_device device) {
  return pthread_setspecific(*(pthread_key_t *)key, (void *)new_event(device).id);
}

TEST(a_hooks_thread_locals_may_close_handles_during_the_next_restart, SIM) {
  rig gpu = OPEN_ISOLATED();
  pthread_key_t key;
  EQUAL(pthread_key_create(&key, close_slowly), 0);
  OK(cuhold_device_auto_restart(gpu.device, keep_a_thread_local, NULL, &key));
  for (int round = 0; round < 3; round++) {
    OK(cuhold_device_abort(gpu.device));
    OK(cuhold_device_restart(gpu.device, PATIENCE_MS));
  }
  EQUAL(health_of(gpu.device).restarts, 3);
  finish(gpu.instance);
}

TEST(a_hook_is_released_once_when_it_is_replaced_or_shut_down_but_not_while_it_runs, SIM) {
  server s = {.gpu = OPEN_ISOLATED(), .is_held = true};
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_device_auto_restart((cuhold_device){0}, restore, count_release, &s));
  OK(cuhold_device_auto_restart(s.gpu.device, restore, count_release, &s));
  EQUAL(s.releases, 0);
  OK(cuhold_device_auto_restart(s.gpu.device, restore, count_release, &s));
  EQUAL(s.releases, 1);
  make_it_fault(&s);
  EVENTUALLY(s.runs == 1);
  OK(cuhold_device_auto_restart(s.gpu.device, restore, count_release, &s));
  EQUAL(s.releases, 1);
  s.is_held = false;
  await_restarts(&s, 1);
  EQUAL(s.releases, 2);
  finish(s.gpu.instance);
  EQUAL(s.releases, 3);
}

// In the next three cases the hook withdraws itself, so its release falls to the restart's thread.
static void withdraw(cuhold_device device) { OK(cuhold_device_auto_restart(device, NULL, NULL, NULL)); }

static void restart_with(server *s, cuhold_restore hook, cuhold_release release_hook) {
  OK(cuhold_device_auto_restart(s->gpu.device, hook, release_hook, s));
  OK(cuhold_device_abort(s->gpu.device));
}

static int32_t only_withdraw(void *context, cuhold_device device) {
  (void)context;
  withdraw(device);
  return 0;
}

static void wait_for_the_restart(void *context) {
  server *s = context;
  FAILS(CUHOLD_ERR_WOULD_DEADLOCK, cuhold_device_restart(s->gpu.device, MOMENT_MS), "hook");
  FAILS(CUHOLD_ERR_WOULD_DEADLOCK, cuhold_shutdown(s->gpu.instance, MOMENT_MS), "hook");
  s->releases++;
}

TEST(a_release_during_a_restart_may_not_wait_for_it, SIM) {
  server s = {.gpu = OPEN_ISOLATED()};
  restart_with(&s, only_withdraw, wait_for_the_restart);
  OK(cuhold_device_restart(s.gpu.device, PATIENCE_MS));
  EQUAL(s.releases, 1);
  finish(s.gpu.instance);
}

static void end_with_the_count(void *context) { _exit(((server *)context)->releases); }

static void count_only(void *context) { ((server *)context)->releases++; }

// Ends the process when the calling thread ends, with the number of releases as its code.
static void report_at_thread_end(server *s) {
  pthread_key_t key;
  EQUAL(pthread_key_create(&key, end_with_the_count), 0);
  EQUAL(pthread_setspecific(key, s), 0);
}

static int32_t withdraw_and_fork(void *context, cuhold_device device) {
  int status;
  withdraw(device);
  pid_t child = fork();
  if (child == 0) {
    report_at_thread_end(context);
  } else {
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, 0);
  }
  return 0;
}

TEST(a_hook_is_not_released_in_a_child_that_it_forks, SIM) {
  server s = {.gpu = OPEN_ISOLATED()};
  restart_with(&s, withdraw_and_fork, count_only);
  OK(cuhold_device_restart(s.gpu.device, PATIENCE_MS));
  EQUAL(s.releases, 1);
  finish(s.gpu.instance);
}

static int32_t withdraw_and_await_exit(void *context, cuhold_device device) {
  server *s = context;
  withdraw(device);
  report_at_thread_end(s);
  s->runs++;
  EVENTUALLY(cuhold_check(device.id) == CUHOLD_ERR_EXITING);
  return 0;
}

static void hold_up_exit(void) { sleep_ms(PATIENCE_MS); }

static void exit_during_the_hook(void *context) {
  server *s = context;
  atexit(hold_up_exit);
  s->gpu = OPEN_ISOLATED();
  restart_with(s, withdraw_and_await_exit, count_only);
  EVENTUALLY(s->runs == 1);
  exit(7);
}

TEST(a_hook_that_returns_at_exit_is_not_released, SIM) {
  server s = {0};
  EQUAL(run_child(exit_during_the_hook, &s), 0);
}

TEST(shutdown_succeeds_only_once_the_hook_has_returned, SIM) {
  server s = {.gpu = OPEN_ISOLATED(), .is_held = true};
  OK(cuhold_device_auto_restart(s.gpu.device, restore, count_release, &s));
  make_it_fault(&s);
  EVENTUALLY(s.runs == 1);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_shutdown(s.gpu.instance, MOMENT_MS));
  EQUAL(s.releases, 0);
  s.is_held = false;
  finish(s.gpu.instance);
  CHECK(s.runs == 1 && s.releases == 1);
}

static int32_t before_shutdown(void *has_returned, cuhold_device device) {
  (void)device;
  CHECK(!*(atomic_bool *)has_returned);
  return 0;
}

TEST(a_shutdown_at_any_moment_of_a_restart_leaves_nothing, SIM) {
  static atomic_bool has_returned[40];
  int threads = thread_count(), descriptors = descriptor_count();
  become_subreaper();
  for (unsigned round = 0; round < COUNT(has_returned); round++) {
    rig gpu = OPEN_ISOLATED(.flags = round % 2 ? CUHOLD_STANDBY : 0);
    OK(cuhold_device_auto_restart(gpu.device, before_shutdown, NULL, &has_returned[round]));
    OK(cuhold_device_abort(gpu.device));
    usleep(round * round * 10);
    OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
    has_returned[round] = true;
    EQUAL(child_count(), 0);
    EQUAL(descriptor_count(), descriptors);
  }
  EVENTUALLY(thread_count() <= threads);
}

enum { CLIENTS = 4, JOBS = 150 };

// Gives false if a loss came in the way.
static bool try_job(cuhold_device device, uint64_t number) {
  cuhold_stream stream = {0};
  cuhold_buffer buffer = {0};
  uint64_t result = 0;
  cuhold_status status;
  if (!(status = cuhold_stream_create(device, &stream)) && !(status = cuhold_buffer_alloc(device, 16, &buffer)) &&
      !(status = cuhold_upload(stream, buffer, 0, &number, 8, PATIENCE_MS)) &&
      !(status = cuhold_copy(stream, buffer, 8, buffer, 0, 8)) &&
      !(status = cuhold_download(stream, buffer, 8, &result, 8, PATIENCE_MS)))
    EQUAL(result, number);
  if (status != CUHOLD_ERR_DEVICE_LOST && status != CUHOLD_ERR_STALE) OK(status);
  OK(cuhold_close(stream.id));
  OK(cuhold_close(buffer.id));
  return status == CUHOLD_OK;
}

static void serve(void *context, unsigned index) {
  cuhold_device device = *(cuhold_device *)context;
  for (uint64_t job = 1; job <= JOBS; job++) {
    if (index == 0 && job % (simulated ? 5 : 50) == 0) OK(cuhold_device_abort(device));
    while (!try_job(device, job * CLIENTS + index)) OK(cuhold_device_restart(device, PATIENCE_MS));
  }
}

TEST(busy_threads_get_a_right_result_or_a_loss_through_many_restarts, ANY) {
  rig gpu = OPEN_ISOLATED(.flags = CUHOLD_STANDBY);
  OK(cuhold_device_auto_restart(gpu.device, NULL, NULL, NULL));
  run_threads(CLIENTS, serve, &gpu.device);
  EVENTUALLY(health_of(gpu.device).restarts == JOBS / (simulated ? 5 : 50));
  finish(gpu.instance);
}
