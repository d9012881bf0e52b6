// Runs with large inputs and outputs in ordinary memory, and inputs that are written in pieces.
#include "bulk.h"

#include <sys/resource.h>

TEST(inputs_are_copied_at_once_and_tickets_keep_their_outputs, ANY) {
  const uint64_t sizes[] = {LARGE - 256, LARGE, HUGE, LARGE + 4, SMALL, 3 * LARGE};
  farm f = open_farm(NULL, POOL(.workers_per_gpu = 2));
  cuhold_job adder = new_adder(f.pool);
  cuhold_ticket tickets[2][COUNT(sizes)];
  for (unsigned round = 0; round < 2; round++) {
    for (unsigned i = 0; i < COUNT(sizes); i++) tickets[round][i] = queue_noise(adder, sizes[i], 10 * round + i, NONE);
    for (unsigned i = 0; i < COUNT(sizes); i++) OK(cuhold_ticket_wait(tickets[round][i], PATIENCE_MS));
    OK(cuhold_pool_trim(f.pool));
  }
  for (unsigned round = 0; round < 2; round++)
    for (unsigned i = 0; i < COUNT(sizes); i++) check_kept(tickets[round][i], 0, sizes[i], 10 * round + i);
  close_farm(&f);
}

TEST(their_memory_is_pinned_once_and_given_back_when_idle, SIM) {
  farm f = open_farm(NULL, POOL());
  cuhold_job adder = new_adder(f.pool);
  const int64_t before = sim_count("registered_bytes");
  int64_t calls = 0;
  for (int i = 0; i < 12; i++) {
    cuhold_ticket ticket = queue_noise(adder, 2 * LARGE, i, NONE);
    check_kept(ticket, 0, 2 * LARGE, i);
    OK(cuhold_close(ticket.id));
    if (i == 0) calls = sim_count("calls:cuMemHostRegister_v2");
  }
  EQUAL(sim_count("calls:cuMemHostRegister_v2"), calls);
  CHECK(sim_count("calls:cuMemcpyHtoDAsync_v2") >= 12);
  CHECK(sim_count("registered_bytes") > before);
  EVENTUALLY(sim_count("registered_bytes") == before);
  close_farm(&f);
}

TEST(they_work_under_a_limit_on_files_that_each_of_them_fits, ANY) {
  farm f = open_farm(NULL, POOL());
  cuhold_job adder = new_adder(f.pool);
  struct rlimit before;
  EQUAL(getrlimit(RLIMIT_FSIZE, &before), 0);
  EQUAL(setrlimit(RLIMIT_FSIZE, &(struct rlimit){MiB, before.rlim_max}), 0);
  for (int i = 0; i < 6; i++) check_kept(queue_noise(adder, LARGE, i, NONE), 0, LARGE, i);
  EQUAL(setrlimit(RLIMIT_FSIZE, &before), 0);
  close_farm(&f);
}

TEST(they_work_where_host_memory_cannot_be_registered, SIM) {
  sim_inject("cuMemHostRegister_v2", 1, 801, CUHOLD_SIM_ALWAYS);
  farm f = open_farm(NULL, POOL());
  cuhold_job adder = new_adder(f.pool);
  check_kept(queue_noise(adder, LARGE, 1, NONE), 0, LARGE, 1);
  cuhold_pinned pinned = new_pool_pinned(f.pool, 2 * LARGE, LARGE);
  const cuhold_run *run = RUN(PINNED_INPUT(pinned, 0, LARGE), PINNED_OUTPUT(pinned, LARGE, LARGE), WORDS(LARGE, NONE));
  OK(cuhold_ticket_wait(queue_run(adder, run), PATIENCE_MS));
  check_added(pinned_data(pinned) + LARGE, LARGE, 1);
  close_farm(&f);
}

TEST(and_where_it_cannot_be_registered_as_read_only, SIM) {
  farm f = open_farm(NULL, POOL());
  cuhold_job adder = new_adder(f.pool);
  const int64_t before = sim_count("registrations");
  sim_inject("cuMemHostRegister_v2", 1, 801, CUHOLD_SIM_ONCE);
  check_kept(queue_noise(adder, LARGE, 1, NONE), 0, LARGE, 1);
  EQUAL(sim_count("registrations"), before + 2);
  close_farm(&f);
}

TEST(a_shortage_of_pinned_memory_fails_only_the_run, SIM) {
  farm f = open_farm(NULL, POOL());
  cuhold_job adder = new_adder(f.pool);
  check_runs(&f, 1);
  sim_inject("cuMemHostRegister_v2", 1, CUDA_ERROR_OUT_OF_MEMORY, CUHOLD_SIM_ONCE);
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_ticket_wait(queue_noise(adder, LARGE, 1, NONE), PATIENCE_MS), "could not pin");
  check_kept(queue_noise(adder, LARGE, 2, NONE), 0, LARGE, 2);
  EQUAL(info_of(f.pool).losses, 0);
  close_farm(&f);
}

TEST(small_runs_go_on_while_memory_is_being_pinned, SIM) {
  farm f = open_farm(NULL, POOL());
  cuhold_job adder = new_adder(f.pool);
  check_runs(&f, 1);
  sim_inject("cuMemHostRegister_v2", 1, 0, CUHOLD_SIM_HANG);
  cuhold_ticket large = queue_noise(adder, LARGE, 1, NONE);
  EVENTUALLY(sim_count("injected") == 1);
  check_runs(&f, 1);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_wait(large, 0));
  sim_release();
  check_kept(large, 0, LARGE, 1);
  close_farm(&f);
}

// The start of the worker's oldest shared mapping of this size.
static uint64_t oldest_mapping(pid_t worker, uint64_t bytes) {
  FILE *maps = fopen(text("/proc/%d/maps", worker), "r");
  unsigned long start, end, inode, found = 0, oldest = -1;
  for (char line[512]; fgets(line, sizeof line, maps);)
    if (sscanf(line, "%lx-%lx %*s %*s %*s %lu", &start, &end, &inode) == 3 && strstr(line, "memfd:cuhold") &&
        end - start == bytes && inode < oldest)
      found = start, oldest = inode;
  fclose(maps);
  CHECK(found != 0);
  return found;
}

TEST(a_wild_kernel_cannot_change_the_inputs_that_wait, ANY) {
  const uint64_t bytes = 3 * MiB + 4096;
  const uint8_t *input = noise(bytes, 4);
  farm f = open_farm(OPTIONS(.mode = CUHOLD_MODE_ISOLATED), POOL(.tries = 1));
  blob kernels = read_file(KERNELS);
  OK(cuhold_pool_load(f.pool, kernels.data, kernels.bytes));
  cuhold_job adder = new_adder(f.pool), poke = one_step(f.pool, "poke", ARGS(cuhold_arg_scalar(0)));
  // The first has the member pin the memory that the second then waits in.
  check_kept(queue_run(adder, RUN(INPUT(input, bytes), OUTPUT(SMALL), WORDS(SMALL, NONE))), 0, SMALL, 4);
  cuhold_ticket waiting;
  OK(cuhold_job_begin(adder, RUN(INPUT(NULL, bytes), OUTPUT(SMALL), WORDS(SMALL, NONE)), PATIENCE_MS, &waiting));
  OK(cuhold_ticket_write(waiting, 0, input, bytes - 1));
  cuhold_ticket wild = queue_run(poke, RUN(SCALAR(cuhold_arg_u64(oldest_mapping(member_worker(f.pool, 0), bytes)))));
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(wild, PATIENCE_MS), "ILLEGAL_ADDRESS");
  OK(cuhold_ticket_write(waiting, 0, input + bytes - 1, 1));
  check_kept(waiting, 0, SMALL, 4);
  close_farm(&f);
}

TEST(a_run_that_is_begun_waits_for_its_last_piece, ANY) {
  farm f = open_farm(NULL, POOL());
  cuhold_job adder = new_adder(f.pool);
  cuhold_ticket ticket;
  for (int i = 0; i < 2; i++) {
    const uint64_t bytes = i ? LARGE : SMALL;
    const uint8_t *input = noise(bytes, i);
    const cuhold_run *run = RUN(INPUT(NULL, bytes), OUTPUT(bytes), WORDS(bytes, NONE));
    FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_job_submit(adder, run, 0, &ticket), "NULL");
    OK(cuhold_job_begin(adder, run, PATIENCE_MS, &ticket));
    OK(cuhold_ticket_write(ticket, 0, input, 101));
    FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_ticket_write(ticket, 1, input, 1), "none at index 1");
    FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_ticket_write(ticket, 0, input, bytes - 100), "lacks only");
    check_runs(&f, 2);
    FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_wait(ticket, 0));
    OK(cuhold_ticket_write(ticket, 0, input + 101, bytes - 101));
    FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_ticket_write(ticket, 0, input, 1), "has all its inputs");
    check_kept(ticket, 0, bytes, i);

    OK(cuhold_job_begin(adder, run, PATIENCE_MS, &ticket));
    OK(cuhold_ticket_cancel(ticket));
    FAILS(CUHOLD_ERR_CANCELLED, cuhold_ticket_write(ticket, 0, input, bytes));
    // The shutdown finds this one unfinished.
    OK(cuhold_job_begin(adder, run, PATIENCE_MS, &ticket));
  }
  EQUAL(info_of(f.pool).succeeded, 6);
  close_farm(&f);
}
