// Closing, shutdown, fork and exit.
#include "pools.h"

TEST(a_pool_lives_until_its_jobs_and_tickets_are_closed, ANY) {
  farm f = open_farm(NULL, POOL());
  pid_t worker = member_worker(f.pool, 0);
  cuhold_pool_info info = CUHOLD_POOL_INFO_INIT;
  OK(cuhold_close(f.pool.id));
  FAILS(CUHOLD_ERR_CLOSED, cuhold_pool_describe(f.pool, &info));
  task last = submit_plain(&f, 1), refused = {0};
  OK(cuhold_close(f.job.id));
  FAILS(CUHOLD_ERR_CLOSED, try_submit(&f, &refused, 0));
  OK(cuhold_check(last.ticket.id));
  check_result(last);
  EVENTUALLY(!is_alive(worker));
  close_farm(&f);
}

TEST(shutdown_cancels_the_runs_and_fires_their_watches, ANY) {
  farm f = open_farm(NULL, POOL(.in_flight = 2));
  static outcome told[200];
  task last;
  pid_t worker = member_worker(f.pool, 0);
  for (size_t i = 0; i < COUNT(told); i++) {
    last = submit_plain(&f, i);
    OK(cuhold_watch_callback(last.ticket.id, CUHOLD_WHEN_DONE, keep_outcome, &told[i], &(cuhold_watch){0}));
  }
  close_farm(&f);
  for (size_t i = 0; i < COUNT(told); i++)
    CHECK(told[i].fired && (told[i].status == CUHOLD_OK || told[i].status == CUHOLD_ERR_CANCELLED));
  FAILS(CUHOLD_ERR_CLOSED, cuhold_ticket_wait(last.ticket, 0));
  EVENTUALLY(!is_alive(worker));
}

static void *wait_for_result(void *ticket) {
  cuhold_status status = cuhold_ticket_wait(*(cuhold_ticket *)ticket, PATIENCE_MS);
  CHECK(status == CUHOLD_ERR_CANCELLED || status == CUHOLD_ERR_CLOSED);
  return NULL;
}

static void *wait_for_room(void *f) {
  FAILS(CUHOLD_ERR_CLOSED, try_submit(f, &(task){0}, PATIENCE_MS));
  return NULL;
}

static void *wait_to_set(void *f) {
  FAILS(CUHOLD_ERR_CLOSED, cuhold_pool_set_global(((farm *)f)->pool, "pending", "four", 4));
  return NULL;
}

TEST(shutdown_wakes_waiters_and_kills_a_stuck_worker_at_its_deadline, ANY) {
  farm f = open_farm(NULL, POOL(.queue_limit = 1));
  pid_t worker = member_worker(f.pool, 0);
  task stuck = block(&f);
  pthread_t waiters[] = {start_thread(wait_for_result, &stuck.ticket), start_thread(wait_for_room, &f),
                         start_thread(wait_to_set, &f)};
  sleep_ms(MOMENT_MS);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_shutdown(f.instance, MOMENT_MS));
  for (size_t i = 0; i < COUNT(waiters); i++) join_thread(waiters[i]);
  EVENTUALLY(!is_alive(worker));
  close_farm(&f);
}

static void use_in_child(void *context) {
  farm *inherited = context;
  cuhold_pool_info info = CUHOLD_POOL_INFO_INIT;
  FAILS(CUHOLD_ERR_FORKED, cuhold_pool_describe(inherited->pool, &info));
  FAILS(CUHOLD_ERR_FORKED, try_submit(inherited, &(task){0}, 0));
  OK(cuhold_close(inherited->job.id));
  OK(cuhold_close(inherited->pool.id));
  OK(cuhold_shutdown(inherited->instance, PATIENCE_MS));
  farm own = open_farm(NULL, POOL());
  check_runs(&own, 10);
  OK(cuhold_shutdown(own.instance, PATIENCE_MS));
}

TEST(a_forked_child_makes_its_own_pool_and_leaves_its_parents_alone, ANY) {
  farm f = open_farm(NULL, POOL());
  task tasks[100];
  for (size_t i = 0; i < COUNT(tasks); i++) tasks[i] = submit_plain(&f, i);
  EQUAL(run_child(use_in_child, &f), 0);
  for (size_t i = 0; i < COUNT(tasks); i++) check_result(tasks[i]);
  EQUAL(member_health(f.pool, 0).restarts, 0);
  close_farm(&f);
}

static void *submit_until_exit(void *f) {
  task t = {.words = 10};
  cuhold_status status;
  while (!(status = try_submit(f, &t, CUHOLD_FOREVER)) && !(status = cuhold_ticket_wait(t.ticket, CUHOLD_FOREVER)))
    cuhold_close(t.ticket.id);
  FAILS(CUHOLD_ERR_EXITING, status);
  if (verdict()) _exit(EXIT_FAILURE);
  return NULL;
}

static int worker_pipe[2];

static void exit_while_busy(void *mode) {
  static farm f;
  f = open_farm(OPTIONS(.mode = *(uint32_t *)mode), POOL());
  pid_t worker = member_health(f.pool, 0).worker_pid;
  EQUAL(write(worker_pipe[1], &worker, sizeof worker), sizeof worker);
  for (int i = 0; i < 4; i++) start_thread(submit_until_exit, &f);
  EVENTUALLY(info_of(f.pool).succeeded > 50);
  submit(&f, (task){.mishap = HANG});
  exit(7);
}

TEST(a_host_exits_with_runs_in_flight_and_its_workers_end, ANY) {
  EQUAL(pipe(worker_pipe), 0);
  for (int i = 0; i < (simulated ? 10 : 2); i++) {
    uint32_t mode = i % 2 ? CUHOLD_MODE_IN_PROCESS : CUHOLD_MODE_AUTO;
    pid_t worker;
    EQUAL(run_child(exit_while_busy, &mode), 7);
    EQUAL(read(worker_pipe[0], &worker, sizeof worker), sizeof worker);
    EQUAL(worker == 0, mode == CUHOLD_MODE_IN_PROCESS);
    EVENTUALLY(!is_alive(worker));
  }
}

TEST(pools_come_and_go_and_leave_no_thread_descriptor_or_worker, SIM) {
  int threads = 0, descriptors = 0;
  become_subreaper();
  for (int round = 0; round < 10; round++) {
    farm f = open_farm(OPTIONS(.flags = round % 2 ? CUHOLD_STANDBY : 0), POOL(.workers_per_gpu = 2));
    check_runs(&f, 10);
    submit_plain(&f, 1);
    close_farm(&f);
    if (round == 0) threads = thread_count(), descriptors = descriptor_count();
  }
  EVENTUALLY(thread_count() <= threads);
  EQUAL(descriptor_count(), descriptors);
  EQUAL(child_count(), 0);
}
