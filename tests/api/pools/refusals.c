// A launch or a graph that the driver refuses fails no run but its own, and never leaves that one a result.
#include "pools.h"

enum { RUNS = 300, CUDA_ERROR_INVALID_VALUE = 1 };

typedef struct {
  int64_t refusals, failed, retried;
} tally;

// Has the driver refuse the nth call of `function`, and checks each run's result or its error. A run that failed has
// no output to read.
static tally refuse(const farm *f, const char *function, uint64_t nth, uint32_t how) {
  static uint32_t seed;
  task tasks[RUNS];
  tally counts = {-sim_count("injected"), 0, -info_of(f->pool).retried};
  sim_inject(function, nth, CUDA_ERROR_INVALID_VALUE, how);
  for (unsigned i = 0; i < RUNS; i++) tasks[i] = submit(f, (task){.seed = seed++, .words = 5});
  for (unsigned i = 0; i < RUNS; i++) {
    if (cuhold_ticket_wait(tasks[i].ticket, PATIENCE_MS) == CUHOLD_OK) {
      check_result(tasks[i]);
      continue;
    }
    counts.failed++;
    FAILS(CUHOLD_ERR_DRIVER, cuhold_ticket_read(tasks[i].ticket, 0, 0, &(uint32_t){0}, 4), function);
    OK(cuhold_close(tasks[i].ticket.id));
  }
  sim_release();
  counts.refusals += sim_count("injected"), counts.retried += info_of(f->pool).retried;
  EQUAL(member_health(f->pool, 0).restarts, 0);
  return counts;
}

// With one run in flight at a time, the order of the driver's calls says which runs must fail.
static void check_each_third_run_fails(const char *function, uint32_t flags) {
  farm f = open_farm(NULL, POOL(.in_flight = 1));
  cuhold_launch_config config = ONE_THREAD;
  config.flags = flags;
  const cuhold_step step = {"multiply", &config,
                            ARGS(cuhold_arg_input(0), cuhold_arg_output(0), cuhold_arg_u32(1), cuhold_arg_u32(2))};
  cuhold_job job;
  cuhold_ticket tickets[RUNS];
  OK(cuhold_job_create(f.pool, &step, 1, &job));
  sim_inject(function, 3, CUDA_ERROR_INVALID_VALUE, CUHOLD_SIM_EVERY);
  for (uint32_t i = 0; i < RUNS; i++) OK(cuhold_job_submit(job, RUN(INPUT(&i, 4), OUTPUT(4)), 0, &tickets[i]));
  for (uint32_t i = 0; i < RUNS; i++) {
    if (i % 3 == 2) FAILS(CUHOLD_ERR_DRIVER, cuhold_ticket_wait(tickets[i], PATIENCE_MS), function);
    else EQUAL(word_of(tickets[i]), 2 * i);
  }
  close_farm(&f);
}

TEST(one_graph_in_three_fails_those_runs, SIM) { check_each_third_run_fails("cuGraphLaunch", 0); }

TEST(one_launch_in_three_without_a_graph_fails_those_runs, SIM) {
  check_each_third_run_fails("cuLaunchKernelEx", CUHOLD_LAUNCH_COOPERATIVE);
}

TEST(with_many_in_flight_each_refusal_fails_one_run, SIM) {
  farm f = open_farm(NULL, POOL(.in_flight = 16, .workers_per_gpu = 2));
  tally counts = refuse(&f, "cuGraphLaunch", 3, CUHOLD_SIM_EVERY);
  // In-process the two members share a context, and may be short of places. Some runs then go without a graph.
  BETWEEN(counts.refusals, member_health(f.pool, 0).mode == CUHOLD_MODE_IN_PROCESS ? 1 : RUNS / 3, RUNS / 3);
  EQUAL(counts.failed, counts.refusals);
  close_farm(&f);
}

TEST(a_refusal_of_any_launch_of_a_run_fails_it, SIM) {
  // The job's three, and the two that move its data.
  enum { LAUNCHES = 5 };
  farm f = open_farm(NULL, POOL(.in_flight = 1));
  for (uint64_t nth = 1; nth <= LAUNCHES; nth++) {
    // The stream's graph is dropped, and it gets no other.
    sim_inject("cuGraphExecKernelNodeSetParams_v2", 1, CUDA_ERROR_INVALID_VALUE, CUHOLD_SIM_ALWAYS);
    sim_inject("cuGraphCreate", 1, CUDA_ERROR_INVALID_VALUE, CUHOLD_SIM_ALWAYS);
    EQUAL(refuse(&f, "cuLaunchKernel", LAUNCHES + nth, CUHOLD_SIM_EVERY).failed, RUNS / 2);
  }
  close_farm(&f);
}

// Says whether a batch was refused.
static bool refuse_graphs_among_batches(const farm *f) {
  tally counts = refuse(f, "cuGraphLaunch", 3, CUHOLD_SIM_EVERY);
  int64_t batches = counts.refusals - counts.failed;
  BETWEEN(counts.retried, 2 * batches, 4 * batches);
  return batches > 0;
}

TEST(the_runs_of_a_refused_batch_are_tried_one_by_one, SIM) {
  farm f = open_farm(NULL, POOL());
  EVENTUALLY(refuse_graphs_among_batches(&f));
  close_farm(&f);
}

// Says whether the launch was in a batch.
static bool refuse_one_launch_among_batches(const farm *f) {
  sim_inject("cuGraphCreate", 1, CUDA_ERROR_INVALID_VALUE, CUHOLD_SIM_ALWAYS);
  tally counts = refuse(f, "cuLaunchKernel", 2 * RUNS, CUHOLD_SIM_ONCE);
  EQUAL(counts.failed, counts.retried == 0);
  return counts.retried > 0;
}

TEST(a_launch_in_a_batch_without_a_graph_does_not_fail_the_runs_beside_it, SIM) {
  farm f = open_farm(NULL, POOL());
  EVENTUALLY(refuse_one_launch_among_batches(&f));
  close_farm(&f);
}
