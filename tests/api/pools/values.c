// Variables keep their values through losses and long waits, and no longer. These cases need workers.
#include "gain.h"

enum { CUDA_ERROR_UNKNOWN = 999 };

TEST(after_a_loss_runs_keep_their_values_on_a_restarted_member_or_a_standby, ANY) {
  for (uint32_t flags = 0; flags <= CUHOLD_STANDBY; flags += CUHOLD_STANDBY) {
    farm f = open_farm(OPTIONS(.flags = flags), POOL());
    if (flags) EVENTUALLY(member_health(f.pool, 0).standby_pid > 1);
    check_changing_bias(&f, 20, 110);
    CHECK(info_of(f.pool).retried > 0);
    close_farm(&f);
  }
}

// The first run is held in a stopped worker, while the other member moves on to a later value.
static void check_first_run_keeps(uint32_t early_gain) {
  farm f = open_farm(NULL, POOL(.workers_per_gpu = 2, .in_flight = 1));
  cuhold_job reader = new_reader(&f, "a", 1);
  OK(early_gain == INITIAL ? cuhold_pool_prepare_global(f.pool, "gain", 4) : set_gain(&f, early_gain));
  check_gain(reader, early_gain);
  pid_t worker = member_worker(f.pool, 0);
  stop_process(worker);
  cuhold_ticket early = start_reading(reader);
  EVENTUALLY(member_health(f.pool, 0).busy_streams == 1);
  OK(set_gain(&f, 9));
  check_gain(reader, 9);
  // The first member must not be back in time to take the run itself.
  if (simulated) sim_inject("cuInit", 1, 0, CUHOLD_SIM_HANG);
  EQUAL(kill(worker, SIGKILL), 0);
  EQUAL(word_of(early), early_gain);
  check_gain(reader, 9);
  if (simulated) sim_release();
  EVENTUALLY(member_health(f.pool, 0).state == CUHOLD_STATE_HEALTHY);
  check_gain(reader, 9);
  EQUAL(member_health(f.pool, 1).restarts, 0);
  close_farm(&f);
}

TEST(after_a_loss_a_run_keeps_its_value_on_a_member_that_has_a_later_one, ANY) { check_first_run_keeps(5); }

TEST(after_a_loss_a_run_from_before_the_first_set_gets_the_modules_own_value, ANY) { check_first_run_keeps(INITIAL); }

TEST(a_set_that_fails_on_one_member_is_seen_on_none, SIM) {
  farm f = open_farm(NULL, POOL(.workers_per_gpu = 2));
  cuhold_job reader = new_reader(&f, "a", 1);
  // Each member looks in two modules, so this is the last look of the slower one.
  sim_inject("cuModuleGetGlobal_v2", 4, CUDA_ERROR_UNKNOWN, CUHOLD_SIM_ONCE);
  FAILS(CUHOLD_ERR_DRIVER, cuhold_pool_set_global(f.pool, "gain", &(uint32_t){5}, 4), "CUDA_ERROR_UNKNOWN");
  check_gain(reader, INITIAL);
  OK(set_gain(&f, 6));
  check_gain(reader, 6);
  close_farm(&f);
}

TEST(a_set_outlasts_the_loss_of_a_member_that_is_looking_for_the_variable, SIM) {
  farm f = open_farm(NULL, POOL());
  cuhold_job reader = new_reader(&f, "a", 1);
  sim_inject("cuModuleGetGlobal_v2", 1, 0, CUHOLD_SIM_KILL);
  OK(set_gain(&f, 5));
  check_gain(reader, 5);
  EQUAL(member_health(f.pool, 0).restarts, 1);
  close_farm(&f);
}

TEST(a_set_that_times_out_on_one_member_is_seen_on_none, SIM) {
  farm f = open_farm(OPTIONS(.call_timeout_ms = 5000), POOL(.workers_per_gpu = 2));
  cuhold_job reader = new_reader(&f, "a", 1);
  pid_t worker = member_worker(f.pool, 1);
  stop_process(worker);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_pool_set_global(f.pool, "gain", &(uint32_t){5}, 4));
  EQUAL(kill(worker, SIGCONT), 0);
  check_gain(reader, INITIAL);
  OK(set_gain(&f, 6));
  check_gain(reader, 6);
  close_farm(&f);
}

TEST(a_member_that_cannot_take_a_value_runs_nothing_with_the_old_one, SIM) {
  farm f = open_farm(NULL, POOL(.workers_per_gpu = 2));
  check_runs(&f, 40);
  sim_inject("cuMemcpyHtoDAsync_v2", 1, CUDA_ERROR_UNKNOWN, CUHOLD_SIM_ONCE);
  set_bias(&f, 5);
  check_runs(&f, 40);
  CHECK(info_of(f.pool).retried > 0);
  close_farm(&f);
}

TEST(a_death_at_any_driver_call_among_sets_gives_no_run_another_value, SIM) {
  for (uint64_t nth = 1; nth < 90; nth += 3) {
    farm f = open_farm(NULL, POOL(.workers_per_gpu = 2, .in_flight = 2));
    cuhold_job reader = new_reader(&f, "a", 1);
    cuhold_ticket tickets[12];
    sim_inject(NULL, nth, 0, nth % 2 ? CUHOLD_SIM_KILL : CUHOLD_SIM_FAULT);
    for (uint32_t i = 0; i < COUNT(tickets); i++) {
      if (i > 0 && i % 3 == 0) OK(set_gain(&f, INITIAL + i / 3));
      tickets[i] = start_reading(reader);
    }
    for (uint32_t i = 0; i < COUNT(tickets); i++) EQUAL(word_of(tickets[i]), INITIAL + i / 3);
    sim_release();
    close_farm(&f);
  }
}

typedef struct {
  cuhold_job reader;
  atomic_int thread;
  cuhold_ticket ticket;
} submitter;

static void *submit_reading(void *context) {
  submitter *s = context;
  s->thread = gettid();
  s->ticket = start_reading(s->reader);
  return NULL;
}

TEST(a_submit_that_waits_for_room_keeps_the_value_from_when_it_began, SIM) {
  farm f = open_farm(NULL, POOL(.queue_limit = 1));
  submitter s = {.reader = new_reader(&f, "a", 1)};
  OK(set_gain(&f, 5));
  task blocker = block(&f);
  pthread_t thread = start_thread(submit_reading, &s);
  EVENTUALLY(s.thread && state_of(s.thread) == 'S');
  sleep_ms(MOMENT_MS);
  OK(set_gain(&f, 6));
  unblock(&f, blocker);
  join_thread(thread);
  EQUAL(word_of(s.ticket), 5);
  close_farm(&f);
}

TEST(a_million_sets_keep_only_the_values_that_runs_need, SIM) {
  farm f = open_farm(NULL, POOL());
  task blocker = block(&f), tasks[100];
  int64_t before = resident_bytes();
  for (uint32_t i = 0; i < 1000000; i++) {
    set_bias(&f, i);
    if (i % 10000 == 0) tasks[i / 10000] = submit_plain(&f, i);
  }
  BETWEEN(resident_bytes() - before, INT64_MIN, 8 * MiB);
  unblock(&f, blocker);
  for (size_t i = 0; i < COUNT(tasks); i++) check_result(tasks[i]);
  close_farm(&f);
}

TEST(the_values_that_waiting_runs_keep_fill_the_queue, SIM) {
  enum { BYTES = 64 << 20 };
  farm f = open_farm(NULL, POOL());
  cuhold_job reader = new_reader(&f, "a", BYTES / 4);
  void *value = calloc(1, BYTES);
  OK(cuhold_pool_prepare_global(f.pool, "gain", BYTES));
  task blocker = block(&f);
  cuhold_ticket tickets[16], late;
  for (size_t i = 0; i < COUNT(tickets); i++) {
    OK(cuhold_pool_set_global(f.pool, "gain", value, BYTES));
    OK(cuhold_job_submit(reader, RUN(OUTPUT(4)), 0, &tickets[i]));
  }
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_job_submit(reader, RUN(OUTPUT(4)), 0, &late), "full queue");
  for (size_t i = 0; i < COUNT(tickets); i++) OK(cuhold_close(tickets[i].id));
  late = start_reading(reader);
  unblock(&f, blocker);
  EQUAL(word_of(late), 0);
  free(value);
  close_farm(&f);
}
