// Faults, hangs and dead workers. Each result that is checked depends on the module, a constant and a variable.
#include "pools.h"

enum { CUDA_ERROR_UNKNOWN = 999 };

static void check_guilty_run_fails_alone(const cuhold_options *options, uint32_t tries, uint32_t mishap,
                                         const char *cause) {
  farm f = open_farm(options, POOL(.tries = tries));
  task tasks[40];
  set_bias(&f, 7);
  for (size_t i = 0; i < COUNT(tasks); i++)
    tasks[i] = submit(&f, (task){.seed = i, .words = 50, .mishap = i == 10 ? mishap : NONE});
  const char *count = text("%u tries", tries ? tries : 3);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(tasks[10].ticket, PATIENCE_MS), count, cause);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_read(tasks[10].ticket, 0, 0, NULL, 0), count, cause);
  for (size_t i = 0; i < COUNT(tasks); i++)
    if (i != 10) check_result(tasks[i]);
  check_runs(&f, 20);
  cuhold_pool_info info = info_of(f.pool);
  EQUAL(info.succeeded, 59);
  EQUAL(info.failed, 1);
  EQUAL(info.left_out, 0);
  close_farm(&f);
}

TEST(a_run_that_faults_fails_alone_after_three_tries, ANY) {
  check_guilty_run_fails_alone(NULL, 0, FAULT, FAULT_CAUSE);
}

TEST(with_one_try_the_runs_beside_a_fault_still_succeed, SIM) {
  check_guilty_run_fails_alone(NULL, 1, FAULT, FAULT_CAUSE);
}

TEST(a_run_that_hangs_fails_alone, ANY) {
  check_guilty_run_fails_alone(OPTIONS(.hang_timeout_ms = HANG_MS), 2, HANG, "hang_timeout_ms");
}

TEST(guilty_runs_do_not_get_a_gpu_left_out, SIM) {
  simulate_gpus(2);
  farm f = open_farm(NULL, POOL());
  for (int i = 0; i < 5; i++)
    FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(submit(&f, (task){.mishap = FAULT}).ticket, PATIENCE_MS),
          "3 tries");
  check_runs(&f, 20);
  EQUAL(info_of(f.pool).left_out, 0);
  EQUAL(info_of(f.pool).retried, 5 * 2);
  close_farm(&f);
}

TEST(a_fault_that_does_not_repeat_fails_no_run, ANY) {
  farm f = open_farm(OPTIONS(.flags = CUHOLD_STANDBY), POOL());
  pid_t standby;
  EVENTUALLY((standby = member_health(f.pool, 0).standby_pid) > 1);
  check_result(submit(&f, (task){.mishap = FAULT, .delay = 30}));
  check_runs(&f, 100);
  cuhold_health health = member_health(f.pool, 0);
  EQUAL(health.state, CUHOLD_STATE_HEALTHY);
  EQUAL(health.restarts, 1);
  EQUAL(health.worker_pid, standby);
  SAYS(health.cause, FAULT_CAUSE);
  BETWEEN(info_of(f.pool).retried, 1, 16);
  EQUAL(info_of(f.pool).succeeded, 101);
  close_farm(&f);
}

static void check_runs_survive(int signal, uint32_t hang_timeout_ms, const char *cause) {
  farm f = open_farm(OPTIONS(.hang_timeout_ms = hang_timeout_ms), POOL());
  task tasks[30];
  pid_t worker = member_worker(f.pool, 0);
  check_runs(&f, 30);
  stop_process(worker);
  for (size_t i = 0; i < COUNT(tasks); i++) tasks[i] = submit_plain(&f, i);
  EVENTUALLY(info_of(f.pool).running > 0 || info_of(f.pool).retried > 0);
  if (signal) EQUAL(kill(worker, signal), 0);
  for (size_t i = 0; i < COUNT(tasks); i++) check_result(tasks[i]);
  cuhold_health health = member_health(f.pool, 0);
  SAYS(health.cause, cause);
  CHECK(info_of(f.pool).retried > 0);
  EQUAL(info_of(f.pool).succeeded, 60);
  EVENTUALLY(!is_alive(worker));
  close_farm(&f);
}

TEST(the_runs_of_a_killed_worker_run_again, ANY) { check_runs_survive(SIGKILL, 0, "killed"); }

TEST(the_runs_of_a_stopped_worker_run_again, ANY) { check_runs_survive(0, HANG_MS, "hang_timeout_ms"); }

TEST(an_idle_worker_is_replaced_each_time_that_it_is_killed, SIM) {
  farm f = open_farm(NULL, POOL());
  for (uint64_t kills = 1; kills <= 5; kills++) {
    EQUAL(kill(member_worker(f.pool, 0), SIGKILL), 0);
    EVENTUALLY(member_health(f.pool, 0).restarts == kills);
    await_set_up(&f);
  }
  check_runs(&f, 5);
  close_farm(&f);
}

TEST(a_second_worker_on_the_gpu_carries_on_while_the_first_is_stuck, ANY) {
  farm f = open_farm(NULL, POOL(.workers_per_gpu = 2, .in_flight = 1));
  pid_t second = member_worker(f.pool, 1);
  CHECK(member_worker(f.pool, 0) != second);
  task stuck = block(&f);
  check_runs(&f, 10);
  unblock(&f, stuck);
  check_runs(&f, 10);
  EQUAL(member_worker(f.pool, 1), second);
  EQUAL(info_of(f.pool).retried, 0);
  close_farm(&f);
}

TEST(a_pools_loss_leaves_the_instances_own_device_alone, ANY) {
  farm f = open_farm(NULL, POOL(.tries = 1));
  rig gpu = {.instance = f.instance, .device = new_device(f.instance, 0)};
  equip(&gpu);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(submit(&f, (task){.mishap = FAULT}).ticket, PATIENCE_MS));
  check_usable(&gpu);
  close_farm(&f);
}

TEST(a_gpu_that_fails_under_good_runs_is_left_out, SIM) {
  simulate_gpus(2);
  farm f = open_farm(NULL, POOL());
  // A lone run goes to the first member while that is ready, and after its loss to the other GPU.
  for (int i = 0; i < 50 && info_of(f.pool).left_out == 0; i++) {
    sim_inject("cuGraphLaunch", 1, 0, CUHOLD_SIM_FAULT);
    check_runs(&f, 1);
    EVENTUALLY(member_health(f.pool, 0).state != CUHOLD_STATE_RESTARTING);
    await_set_up(&f);
  }
  cuhold_health health = member_health(f.pool, 0);
  EQUAL(health.state, CUHOLD_STATE_FAILED);
  SAYS(health.cause, "GPU 0 is left out");
  check_runs(&f, 50);
  EQUAL(info_of(f.pool).left_out, 1);
  EQUAL(info_of(f.pool).failed, 0);
  EVENTUALLY(sim_count_on("contexts", 0) == 0);
  close_farm(&f);
}

TEST(a_gpu_that_keeps_failing_under_many_runs_at_once_is_left_out, SIM) {
  simulate_gpus(2);
  farm f = open_farm(NULL, POOL(.in_flight = 4));
  for (uint64_t losses = 0; losses < 3; losses++) {
    task tasks[40];
    EVENTUALLY(member_health(f.pool, 0).state == CUHOLD_STATE_HEALTHY);
    await_set_up(&f);
    // The good worker is stopped for a while, so that it is the bad one whose launch hangs.
    pid_t bad = member_worker(f.pool, 0), good = member_worker(f.pool, 1);
    stop_process(good);
    sim_inject("cuGraphLaunch", 1, 0, CUHOLD_SIM_HANG);
    int64_t injected = sim_count("injected");
    for (size_t i = 0; i < COUNT(tasks); i++) tasks[i] = submit_plain(&f, i);
    EVENTUALLY(member_health(f.pool, 0).busy_streams > 0 && sim_count("injected") > injected);
    sleep_ms(MOMENT_MS);
    // As on hardware, the restart takes longer than running them again.
    sim_inject("cuInit", 1, 0, CUHOLD_SIM_HANG);
    EQUAL(kill(bad, SIGKILL), 0);
    EQUAL(kill(good, SIGCONT), 0);
    for (size_t i = 0; i < COUNT(tasks); i++) check_result(tasks[i]);
    sim_release();
  }
  EQUAL(info_of(f.pool).left_out, 1);
  check_runs(&f, 10);
  close_farm(&f);
}

TEST(a_job_whose_runs_all_fault_gets_no_gpu_left_out, SIM) {
  simulate_gpus(2);
  farm f = open_farm(NULL, POOL(.in_flight = 2, .tries = 1));
  task tasks[24];
  for (size_t i = 0; i < COUNT(tasks); i++) tasks[i] = submit(&f, (task){.mishap = FAULT});
  for (size_t i = 0; i < COUNT(tasks); i++)
    FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(tasks[i].ticket, PATIENCE_MS), "alone");
  check_runs(&f, 10);
  EQUAL(info_of(f.pool).left_out, 0);
  close_farm(&f);
}

TEST(a_gpu_that_cannot_open_is_left_out_unless_all_are, SIM) {
  simulate_gpus(2);
  sim_inject("cuDevicePrimaryCtxRetain", 1, CUDA_ERROR_UNKNOWN, CUHOLD_SIM_ONCE);
  farm f = open_farm(NULL, POOL());
  cuhold_pool none;
  EQUAL(info_of(f.pool).left_out, 1);
  EQUAL(member_health(f.pool, 0).state + member_health(f.pool, 1).state, CUHOLD_STATE_FAILED + CUHOLD_STATE_HEALTHY);
  check_runs(&f, 20);
  sim_inject("cuDevicePrimaryCtxRetain", 1, CUDA_ERROR_UNKNOWN, CUHOLD_SIM_ALWAYS);
  FAILS(CUHOLD_ERR_DRIVER, cuhold_pool_create(f.instance, NULL, &none), "CUDA_ERROR_UNKNOWN");
  close_farm(&f);
}

// Makes `function` fail from now on, and kills the only worker.
static void check_all_runs_fail_without(const char *function) {
  farm f = open_farm(NULL, POOL(.in_flight = 1, .queue_limit = 3));
  task stuck = block(&f), first = submit_plain(&f, 1), second = submit_plain(&f, 2), late = {0};
  outcome room = {0};
  OK(cuhold_watch_callback(f.pool.id, CUHOLD_WHEN_ROOM, keep_outcome, &room, &(cuhold_watch){0}));
  sim_inject(function, 1, CUDA_ERROR_UNKNOWN, CUHOLD_SIM_ALWAYS);
  unblock(&f, stuck);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(first.ticket, PATIENCE_MS), "no member left", "CUDA_ERROR_UNKNOWN");
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(second.ticket, PATIENCE_MS), "no member left");
  FAILS(CUHOLD_ERR_DEVICE_LOST, try_submit(&f, &late, PATIENCE_MS), "no member left");
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_pool_set_global(f.pool, "bias", &f.bias, 4), "no member left");
  EVENTUALLY(room.fired);
  EQUAL(info_of(f.pool).failed, 2);
  EQUAL(info_of(f.pool).left_out, 1);
  close_farm(&f);
}

TEST(all_runs_fail_when_no_member_can_restart, SIM) { check_all_runs_fail_without("cuDevicePrimaryCtxRetain"); }

TEST(all_runs_fail_when_no_member_can_be_set_up_again, SIM) { check_all_runs_fail_without("cuModuleGetGlobal_v2"); }

TEST(in_process_a_fault_fails_every_run_and_none_waits_for_ever, IN_PROCESS) {
  farm f = open_farm(NULL, POOL(.in_flight = 1));
  check_runs(&f, 5);
  EQUAL(member_health(f.pool, 0).mode, CUHOLD_MODE_IN_PROCESS);
  EQUAL(member_health(f.pool, 0).worker_pid, 0);
  task guilty = submit(&f, (task){.mishap = FAULT}), next = {.words = 1};
  cuhold_status status = try_submit(&f, &next, PATIENCE_MS);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(guilty.ticket, PATIENCE_MS), FAULT_CAUSE);
  FAILS(CUHOLD_ERR_DEVICE_LOST, status ? status : cuhold_ticket_wait(next.ticket, PATIENCE_MS), "no member left");
  OK(cuhold_shutdown(f.instance, PATIENCE_MS));
}

TEST(in_process_a_hang_fails_the_run_and_shutdown_abandons_the_context, IN_PROCESS | SIM) {
  farm f = open_farm(OPTIONS(.hang_timeout_ms = HANG_MS), POOL());
  task guilty = submit(&f, (task){.mishap = HANG});
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(guilty.ticket, PATIENCE_MS), "hang_timeout_ms");
  OK(cuhold_shutdown(f.instance, PATIENCE_MS));
  EQUAL(sim_count("releases"), 0);
}

TEST(a_death_at_any_driver_call_of_a_run_loses_nothing, SIM) {
  for (uint64_t nth = 1; nth < 60; nth += 3) {
    farm f = open_farm(NULL, POOL(.in_flight = 2));
    sim_inject(NULL, nth, 0, nth % 2 ? CUHOLD_SIM_KILL : CUHOLD_SIM_FAULT);
    check_runs(&f, 8);
    sim_release();
    EQUAL(info_of(f.pool).succeeded, 8);
    close_farm(&f);
  }
}
