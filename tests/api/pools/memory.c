// The memory that members keep for runs.
#include "pools.h"

typedef struct {
  farm f;
  cuhold_job job;
  uint64_t total;
} barn;

static barn open_barn(cuhold_pool_options *options) {
  cuhold_device_info info = CUHOLD_DEVICE_INFO_INIT;
  setenv("CUHOLD_SIM_MEMORY", text("%d", 32 << 20), 1);
  OK(cuhold_device_describe(0, &info));
  barn b = {open_farm(NULL, options), .total = info.memory_bytes};
  b.job = one_step(b.f.pool, "multiply",
                   ARGS(cuhold_arg_scratch(0), cuhold_arg_output(0), cuhold_arg_u32(1), cuhold_arg_u32(1)));
  return b;
}

static cuhold_ticket submit_sized(const barn *b, uint64_t bytes) {
  cuhold_ticket ticket;
  OK(cuhold_job_submit(b->job, RUN(OUTPUT(4), .scratch_bytes = &bytes, .scratch_count = 1), PATIENCE_MS, &ticket));
  return ticket;
}

static bool holds_much(const barn *b) {
  if (simulated && sim_count("used_bytes") > (int64_t)b->total / 5) return true;
  return member_health(b->f.pool, 0).buffer_bytes > b->total / 10;
}

TEST(goes_back_when_asked_when_idle_and_beside_small_runs, ALONE) {
  barn b = open_barn(POOL());
  for (int way = 0; way < 3; way++) {
    EQUAL(word_of(submit_sized(&b, b.total / 4)), 0);
    CHECK(holds_much(&b));
    if (way == 0) OK(cuhold_pool_trim(b.f.pool));
    if (way == 1) EVENTUALLY(!holds_much(&b));
    if (way == 2) EVENTUALLY(word_of(submit_sized(&b, 4)) == 0 && !holds_much(&b));
    CHECK(!holds_much(&b));
  }
  check_runs(&b.f, 4);
  close_farm(&b.f);
}

TEST(runs_that_fit_only_one_at_a_time_take_turns, ALONE) {
  enum { RUNS = 6 };
  barn b = open_barn(POOL(.workers_per_gpu = 2));
  cuhold_ticket tickets[RUNS];
  for (int i = 0; i < RUNS; i++) tickets[i] = submit_sized(&b, b.total / 20 * 11);
  for (int i = 0; i < RUNS; i++) EQUAL(word_of(tickets[i]), 0);
  // One that can never fit fails after its turn.
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_ticket_wait(submit_sized(&b, b.total - 4096), PATIENCE_MS));
  check_runs(&b.f, 8);
  EQUAL(info_of(b.f.pool).failed, 1);
  close_farm(&b.f);
}

TEST(runs_work_where_host_memory_cannot_be_registered, SIM) {
  sim_inject("cuMemHostRegister_v2", 1, 801, CUHOLD_SIM_ALWAYS);
  farm f = open_farm(NULL, POOL());
  check_runs(&f, 100);
  close_farm(&f);
}
