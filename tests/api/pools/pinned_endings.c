// Nothing writes to a run's pinned outputs once its ticket has a status: after a cancel, a failure or a loss.
#include "bulk.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

enum { REUSED = 0xAB };

typedef struct {
  farm f;
  cuhold_job adder;
  cuhold_pinned pinned;
  uint8_t *output;
} bench;

// Its memory has an input, and then an output.
static bench open_bench(const cuhold_options *options, cuhold_pool_options *pool) {
  bench b = {.f = open_farm(options, pool)};
  b.adder = new_adder(b.f.pool);
  b.pinned = new_pool_pinned(b.f.pool, 2 * LARGE, LARGE);
  b.output = pinned_data(b.pinned) + LARGE;
  return b;
}

static cuhold_status try_start(const bench *b, uint64_t bytes, uint32_t mishap, uint32_t ms, cuhold_ticket *ticket) {
  const cuhold_run *run =
      RUN(PINNED_INPUT(b->pinned, 0, bytes), PINNED_OUTPUT(b->pinned, LARGE, bytes), WORDS(bytes, mishap));
  return cuhold_job_submit(b->adder, run, ms, ticket);
}

static cuhold_ticket start(const bench *b, uint64_t bytes, uint32_t mishap) {
  cuhold_ticket ticket;
  OK(try_start(b, bytes, mishap, PATIENCE_MS, &ticket));
  return ticket;
}

static void check_run(const bench *b, cuhold_ticket ticket) {
  OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
  check_added(b->output, LARGE, 1);
  memset(b->output, REUSED, LARGE);
}

// Makes the next call of the driver's function hang, starts a run, and waits until that has made the call.
static cuhold_ticket start_until(const bench *b, uint64_t bytes, const char *function) {
  const int64_t before = sim_count("injected");
  sim_inject(function, 1, 0, CUHOLD_SIM_HANG);
  cuhold_ticket ticket = start(b, bytes, NONE);
  EVENTUALLY(sim_count("injected") > before);
  return ticket;
}

TEST(a_run_that_is_cancelled_on_the_gpu_never_writes, SIM) {
  bench b = open_bench(NULL, POOL());
  for (int i = 0; i < 2; i++) {
    cuhold_ticket ticket = start_until(&b, i ? LARGE : SMALL, "cuEventRecord");
    OK(cuhold_ticket_cancel(ticket));
    FAILS(CUHOLD_ERR_CANCELLED, cuhold_ticket_wait(ticket, 0));
    memset(b.output, REUSED, LARGE);
    sim_release();
    EVENTUALLY(info_of(b.f.pool).running == 0);
    sleep_ms(MOMENT_MS);
    CHECK(all_bytes_are(b.output, REUSED, LARGE));
  }
  check_run(&b, start(&b, LARGE, NONE));
  close_farm(&b.f);
}

TEST(one_that_is_writing_gets_its_status_when_it_has_finished, SIM) {
  bench b = open_bench(NULL, POOL());
  cuhold_ticket ticket = start_until(&b, LARGE, "cuMemcpyDtoHAsync_v2"), next;
  OK(cuhold_ticket_cancel(ticket));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_wait(ticket, MOMENT_MS));
  EQUAL(try_start(&b, LARGE, NONE, MOMENT_MS, &next), CUHOLD_ERR_TIMEOUT);
  SAYS(cuhold_last_error(), "a cancelled run to finish writing");
  sim_release();
  next = start(&b, LARGE, NONE);
  FAILS(CUHOLD_ERR_CANCELLED, cuhold_ticket_wait(ticket, PATIENCE_MS));
  check_run(&b, next);
  EQUAL(info_of(b.f.pool).succeeded, 1);
  close_farm(&b.f);
}

TEST(a_cancel_flag_does_not_pass_for_the_status_of_a_run_that_will_write, SIM) {
  bench b = open_bench(NULL, POOL());
  cuhold_ticket ticket = start_until(&b, LARGE, "cuEventRecord");
  const uint32_t is_cancelled = 1;
  OK(cuhold_set_cancel_flag(&is_cancelled));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_wait(ticket, UINT32_MAX), "still has its pinned memory");
  OK(cuhold_ticket_cancel(ticket));
  FAILS(CUHOLD_ERR_CANCELLED, cuhold_ticket_wait(ticket, UINT32_MAX), "cuhold_ticket_cancel");
  OK(cuhold_set_cancel_flag(NULL));
  sim_release();
  close_farm(&b.f);
}

TEST(a_run_that_faults_writes_nothing_and_those_beside_it_succeed, ANY) {
  bench b = open_bench(NULL, POOL(.tries = 1));
  check_run(&b, start(&b, LARGE, NONE));
  cuhold_ticket guilty = start(&b, LARGE, FAULT), beside = queue_noise(b.adder, LARGE, 7, NONE);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(guilty, PATIENCE_MS), "ILLEGAL_ADDRESS");
  check_kept(beside, 0, LARGE, 7);
  CHECK(all_bytes_are(b.output, REUSED, LARGE));
  check_run(&b, start(&b, LARGE, NONE));
  close_farm(&b.f);
}

TEST(nor_does_one_that_the_driver_refuses, SIM) {
  bench b = open_bench(NULL, POOL());
  memset(b.output, REUSED, LARGE);
  sim_inject("cuGraphLaunch", 1, CUDA_ERROR_OUT_OF_MEMORY, CUHOLD_SIM_ALWAYS);
  sim_inject("cuLaunchKernel", 1, CUDA_ERROR_OUT_OF_MEMORY, CUHOLD_SIM_ALWAYS);
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_ticket_wait(start(&b, LARGE, NONE), PATIENCE_MS));
  sim_release();
  CHECK(all_bytes_are(b.output, REUSED, LARGE));
  check_run(&b, start(&b, LARGE, NONE));
  EQUAL(info_of(b.f.pool).losses, 0);
  close_farm(&b.f);
}

TEST(a_worker_that_dies_at_any_copy_costs_only_a_retry, SIM) {
  const char *const calls[] = {"cuMemHostRegister_v2", "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2"};
  for (int is_pinned = 0; is_pinned < 2; is_pinned++) {
    bench b = open_bench(NULL, POOL());
    for (unsigned i = 0; i < COUNT(calls); i++) {
      sim_inject(calls[i], 1, 0, CUHOLD_SIM_KILL);
      if (is_pinned) check_run(&b, start(&b, LARGE, NONE));
      else check_kept(queue_noise(b.adder, LARGE, i, NONE), 0, LARGE, i);
      EQUAL(info_of(b.f.pool).losses, i + 1);
    }
    close_farm(&b.f);
  }
}

TEST(a_loss_while_its_memory_is_pinned_counts_as_one_of_its_tries, SIM) {
  bench b = open_bench(NULL, POOL(.tries = 1));
  sim_inject("cuMemHostRegister_v2", 1, 0, CUHOLD_SIM_KILL);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(start(&b, LARGE, NONE), PATIENCE_MS), "tries alone");
  check_run(&b, start(&b, LARGE, NONE));
  close_farm(&b.f);
}

TEST(a_run_is_not_tried_again_until_the_worker_that_was_writing_has_ended, SIM) {
  simulate_gpus(2);
  bench b = open_bench(OPTIONS(.hang_timeout_ms = 4 * HANG_MS), POOL());
  cuhold_ticket ticket = start_until(&b, LARGE, "cuMemcpyDtoHAsync_v2");
  const pid_t worker = member_worker(b.f.pool, member_health(b.f.pool, 0).unfinished_commands ? 0 : 1);
  int status;
  // The watchdog kills it, and this keeps it from ending.
  if (ptrace(PTRACE_SEIZE, worker, 0, PTRACE_O_TRACEEXIT) != 0) skip("needs ptrace");
  if (waitpid(worker, &status, 0) != worker || !WIFSTOPPED(status)) skip("needs ptrace to stop a killed process");
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_wait(ticket, 10 * MOMENT_MS));
  EQUAL(info_of(b.f.pool).retried, 0);
  if (ptrace(PTRACE_DETACH, worker, 0, 0) != 0) waitpid(worker, NULL, 0);
  check_run(&b, ticket);
  sim_release();
  close_farm(&b.f);
}

enum { LANES = 4, KILLS = 3 };

typedef struct {
  bench b;
  atomic_uint whole, cancelled;
  atomic_bool is_over;
} race;

static void kill_workers(race *r) {
  for (unsigned kills = 0; kills < KILLS; kills++) {
    const unsigned before = r->whole;
    EVENTUALLY(r->whole >= before + LANES && r->cancelled > 0 && info_of(r->b.f.pool).restarts == kills);
    EQUAL(kill(member_worker(r->b.f.pool, kills % 2), SIGKILL), 0);
  }
  EVENTUALLY(info_of(r->b.f.pool).restarts == KILLS);
  r->is_over = true;
}

// Cancels two runs in three, at any moment, and uses the output at once.
static void take_part(void *context, unsigned lane) {
  race *r = context;
  if (lane == LANES) {
    kill_workers(r);
    return;
  }
  cuhold_pinned own = new_pool_pinned(r->b.f.pool, LARGE, 0);
  const cuhold_run *run = RUN(PINNED_INPUT(r->b.pinned, 0, LARGE), PINNED_OUTPUT(own, 0, LARGE), WORDS(LARGE, NONE));
  double taken_ms = 0;
  for (unsigned turn = 0; !r->is_over; turn++) {
    const double start = now_ms();
    cuhold_ticket ticket = queue_run(r->b.adder, run);
    if (turn % 3 != 0) {
      usleep(taken_ms * (turn * 37 % 100) * 10);
      OK(cuhold_ticket_cancel(ticket));
    }
    const cuhold_status status = cuhold_ticket_wait(ticket, PATIENCE_MS);
    if (turn % 3 == 0) taken_ms = now_ms() - start;
    if (status == CUHOLD_OK) check_added(pinned_data(own), LARGE, 1), r->whole++;
    else EQUAL(status, CUHOLD_ERR_CANCELLED), r->cancelled++;
    memset(pinned_data(own), REUSED, LARGE);
    sleep_ms(1);
    CHECK(all_bytes_are(pinned_data(own), REUSED, LARGE));
    OK(cuhold_close(ticket.id));
  }
}

TEST(outputs_are_whole_or_left_alone_through_cancels_and_kills, ANY) {
  race r = {.b = open_bench(NULL, POOL(.workers_per_gpu = 2))};
  run_threads(LANES + 1, take_part, &r);
  close_farm(&r.b.f);
}
