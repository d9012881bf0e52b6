// Short runs that would wait for a stream share one, and one graph. It shows as more than 16 runs in flight.
#include "pools.h"

enum { STREAMS = 16, RUNS = 300 };

// Gives the most that were seen in flight. The runs' sizes change after each `alike` of them.
static uint64_t most_in_flight(const farm *f, uint32_t words, unsigned alike) {
  task tasks[RUNS];
  uint64_t most = 0;
  for (unsigned i = 0; i < RUNS; i++) tasks[i] = submit(f, (task){.seed = i, .words = words + i / alike % 2});
  for (unsigned i = 0; i < RUNS; i++) {
    uint64_t running = info_of(f->pool).running;
    if (running > most) most = running;
    check_result(tasks[i]);
  }
  return most;
}

// The same for a job of one step, which takes `ms` and has this much scratch.
static uint64_t most_of_one_step(const farm *f, unsigned count, uint64_t ms, uint64_t scratch_bytes) {
  cuhold_job job = one_step(f->pool, "gamble",
                            ARGS(cuhold_arg_scratch(0), cuhold_arg_output(0), cuhold_arg_u32(1), cuhold_arg_u32(HANG),
                                 cuhold_arg_i32(0), cuhold_arg_u64(ms * 1000000)));
  const cuhold_run *run = RUN(OUTPUT(4), .scratch_bytes = &scratch_bytes, .scratch_count = 1);
  cuhold_ticket tickets[count];
  uint64_t most = 0;
  for (unsigned i = 0; i < count; i++) OK(cuhold_job_submit(job, run, PATIENCE_MS, &tickets[i]));
  for (unsigned i = 0; i < count; i++) {
    uint64_t running = info_of(f->pool).running;
    if (running > most) most = running;
    OK(cuhold_ticket_wait(tickets[i], PATIENCE_MS));
    OK(cuhold_close(tickets[i].id));
  }
  return most;
}

TEST(short_runs_go_in_batches_and_each_has_its_own_result, ANY) {
  farm f = open_farm(NULL, POOL());
  EVENTUALLY(most_in_flight(&f, 5, RUNS) > 3 * STREAMS);
  EVENTUALLY(most_in_flight(&f, 64, 7) > STREAMS);
  BETWEEN(most_in_flight(&f, 0, RUNS), 0, 4 * STREAMS);
  EQUAL(info_of(f.pool).retried, 0);
  close_farm(&f);
}

TEST(there_are_no_batches_if_in_flight_or_a_hang_timeout_is_set, ANY) {
  farm farms[] = {open_farm(NULL, POOL(.in_flight = STREAMS)),
                  open_farm(OPTIONS(.hang_timeout_ms = PATIENCE_MS), POOL())};
  for (size_t i = 0; i < COUNT(farms); i++) BETWEEN(most_in_flight(&farms[i], 5, RUNS), 0, STREAMS);
  OK(cuhold_shutdown(farms[0].instance, PATIENCE_MS));
  close_farm(&farms[1]);
}

TEST(slow_runs_and_large_ones_are_not_batched, ANY) {
  farm f = open_farm(NULL, POOL());
  EVENTUALLY(most_of_one_step(&f, RUNS, 0, 4) > STREAMS);
  BETWEEN(most_of_one_step(&f, 4 * STREAMS, 15, 4), 0, STREAMS);
  BETWEEN(most_of_one_step(&f, RUNS, 0, 32 << 10), 0, STREAMS);
  close_farm(&f);
}

TEST(a_fault_among_batches_fails_only_the_guilty_run, ANY) {
  farm f = open_farm(NULL, POOL(.tries = 1));
  task tasks[RUNS];
  EVENTUALLY(most_in_flight(&f, 5, RUNS) > STREAMS);
  for (unsigned i = 0; i < RUNS; i++)
    tasks[i] = submit(&f, (task){.seed = i, .words = 5, .mishap = i == RUNS / 2 ? FAULT : NONE});
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(tasks[RUNS / 2].ticket, PATIENCE_MS), FAULT_CAUSE);
  for (unsigned i = 0; i < RUNS; i++)
    if (i != RUNS / 2) check_result(tasks[i]);
  cuhold_pool_info info = info_of(f.pool);
  EQUAL(info.failed, 1);
  EQUAL(info.waiting + info.running, 0);
  EVENTUALLY(most_in_flight(&f, 5, RUNS) > 3 * STREAMS);
  close_farm(&f);
}
