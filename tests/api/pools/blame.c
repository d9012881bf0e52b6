// What must not be held against a member.
#include "pools.h"

#include <signal.h>

TEST(a_run_that_cannot_be_given_memory_fails_alone, SIM) {
  enum { CUDA_ERROR_INVALID_VALUE = 1 };
  simulate_gpus(1);
  farm f = open_farm(NULL, POOL(.in_flight = 1));
  sim_inject("cuMemHostGetDevicePointer_v2", 1, CUDA_ERROR_INVALID_VALUE, CUHOLD_SIM_ALWAYS);
  task refused = submit_plain(&f, 1);
  FAILS(CUHOLD_ERR_DRIVER, cuhold_ticket_wait(refused.ticket, PATIENCE_MS), "cuMemHostGetDevicePointer");
  sim_release();
  check_runs(&f, 3);
  EQUAL(info_of(f.pool).left_out, 0);
  EQUAL(member_health(f.pool, 0).restarts, 0);
  close_farm(&f);
}

TEST(losses_with_successes_between_them_do_not_leave_a_member_out, SIM) {
  simulate_gpus(2);
  farm f = open_farm(NULL, POOL(.in_flight = 1));
  task blocker = submit(&f, (task){.seed = 1, .words = 8, .mishap = HANG}), interrupted[3];
  EVENTUALLY(member_health(f.pool, 0).busy_streams == 1);
  check_runs(&f, 1);
  for (uint32_t i = 0; i < COUNT(interrupted); i++) {
    pid_t worker = member_worker(f.pool, 1);
    stop_process(worker);
    interrupted[i] = submit_plain(&f, 2 + i);
    EVENTUALLY(member_health(f.pool, 1).busy_streams == 1);
    kill(worker, SIGKILL);
    EVENTUALLY(info_of(f.pool).retried == i + 1);
    check_runs(&f, 2);
  }
  OK(cuhold_ticket_cancel(blocker.ticket));
  kill(member_worker(f.pool, 0), SIGKILL);
  for (uint32_t i = 0; i < COUNT(interrupted); i++) check_result(interrupted[i]);
  EQUAL(info_of(f.pool).left_out, 0);
  close_farm(&f);
}
