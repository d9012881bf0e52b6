// Jobs whose grids, sizes and scalars follow from each run.
#include "pools.h"

#define FORMULAS(...) (cuhold_formula[]){__VA_ARGS__}, COUNT(((cuhold_formula[]){__VA_ARGS__}))

// Multiplies its input by scalar 0 and then by 3, with a thread for each word. It takes the count from the input's size.
static cuhold_job multiplier(cuhold_pool pool) {
  cuhold_job job;
  cuhold_launch_config config = cuhold_launch_1d(1, 8);
  cuhold_arg words = cuhold_arg_scalar(1), between = cuhold_arg_scratch(0);
  const cuhold_step steps[] = {
      {"multiply", &config, ARGS(cuhold_arg_input(0), between, words, cuhold_arg_scalar(0))},
      {"multiply", &config, ARGS(between, cuhold_arg_output(0), words, cuhold_arg_u32(3))},
  };
  OK(cuhold_job_create_with_formulas(pool, steps, COUNT(steps),
                                     FORMULAS({CUHOLD_OF_GRID_X, 0, "ceil(scalar(1) / 8)"},
                                              {CUHOLD_OF_SCALAR, 1, "floor(input(0) / 4)"},
                                              {CUHOLD_OF_INPUT, 0, "4 * scalar(1)"}, {CUHOLD_OF_OUTPUT, 0, "input(0)"},
                                              {CUHOLD_OF_SCRATCH, 0, "input(0)"}),
                                     &job));
  return job;
}

static void check_multiplier(cuhold_job job, uint32_t count) {
  cuhold_ticket ticket;
  uint32_t in[count], out[count];
  for (uint32_t i = 0; i < count; i++) in[i] = i + 1;
  OK(cuhold_job_submit(job, RUN(INPUT(in, sizeof in), OUTPUT(sizeof out), SCALAR(cuhold_arg_u32(5))), 0, &ticket));
  OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
  OK(cuhold_ticket_read(ticket, 0, 0, out, sizeof out));
  for (uint32_t i = 0; i < count; i++) EQUAL(out[i], 15 * (i + 1));
  OK(cuhold_close(ticket.id));
}

// Counts the blocks of its grid.
static cuhold_status create_counter(cuhold_pool pool, const cuhold_formula *formulas, size_t count, cuhold_job *job) {
  const cuhold_step step = {"count_blocks", &ONE_THREAD, ARGS(cuhold_arg_output(0))};
  return cuhold_job_create_with_formulas(pool, &step, 1, formulas, count, job);
}

TEST(scalars_and_scratch_follow_from_an_inputs_size, ANY) {
  farm f = open_farm(NULL, POOL());
  cuhold_job job = multiplier(f.pool);
  for (uint32_t count = 1; count < 2000; count = 3 * count + 1) check_multiplier(job, count);
  close_farm(&f);
}

TEST(each_axis_of_a_grid_follows_from_scalars_that_no_kernel_takes, ANY) {
  farm f = open_farm(NULL, POOL());
  cuhold_job job;
  OK(create_counter(f.pool,
                    FORMULAS({CUHOLD_OF_GRID_X, 0, "ceil(scalar(0) / 4)"}, {CUHOLD_OF_GRID_Y, 0, "scalar(0) - 7"},
                             {CUHOLD_OF_GRID_Z, 0, "5"}),
                    &job));
  EQUAL(word_from(job, RUN(OUTPUT(4), SCALAR(cuhold_arg_i32(8)))), 2 * 1 * 5);
  EQUAL(word_from(job, RUN(OUTPUT(4), SCALAR(cuhold_arg_number(9)))), 3 * 2 * 5);

  cuhold_ticket ticket;
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_job_submit(job, RUN(OUTPUT(4), SCALAR(cuhold_arg_i32(7))), 0, &ticket),
        "in the step at index 0", "the grid [2, 0, 5]");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_job_submit(job, RUN(OUTPUT(4), SCALAR(cuhold_arg_i32(6))), 0, &ticket),
        "gives -1 for the grid's y");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT,
        cuhold_job_submit(job, RUN(OUTPUT(4), SCALAR(cuhold_arg_i64((1ll << 34) + 4))), 0, &ticket),
        "gives 4294967297 for the grid's x");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_job_submit(job, RUN(OUTPUT(4), SCALAR(cuhold_arg_number(8.5))), 0, &ticket),
        "scalar 0 must be an integer");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_job_submit(job, RUN(OUTPUT(4)), 0, &ticket), "the job has 1 scalars");
  close_farm(&f);
}

TEST(a_steps_own_grid_is_not_checked_where_a_formula_replaces_it, ANY) {
  farm f = open_farm(NULL, POOL());
  cuhold_job job;
  cuhold_launch_config config = ONE_THREAD;
  config.grid[0] = 0;
  const cuhold_step step = {"count_blocks", &config, ARGS(cuhold_arg_output(0))};
  OK(cuhold_job_create_with_formulas(f.pool, &step, 1, FORMULAS({CUHOLD_OF_GRID_X, 0, "3"}), &job));
  EQUAL(word_from(job, RUN(OUTPUT(4))), 3);
  close_farm(&f);
}

TEST(a_run_that_disagrees_with_a_formula_is_refused, ANY) {
  farm f = open_farm(NULL, POOL());
  cuhold_job job = multiplier(f.pool);
  cuhold_ticket ticket;
  uint32_t in[4] = {0};
#define SUBMIT(...) cuhold_job_submit(job, RUN(SCALAR(cuhold_arg_u32(5)), __VA_ARGS__), 0, &ticket)
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, SUBMIT(INPUT(in, 16), OUTPUT(12)), "output 0 has 12 bytes, but must have 16");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, SUBMIT(INPUT(in, 15), OUTPUT(15)), "input 0 has 15 bytes, but must have 12");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT,
        SUBMIT(INPUT(in, 16), OUTPUT(16), .scratch_bytes = &(uint64_t){4}, .scratch_count = 1), "scratch 0 has 4");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT,
        SUBMIT(INPUT(in, 16), OUTPUT(16), .grids = (uint32_t[]){1, 1, 1, 1, 1, 1}, .grid_count = 2),
        "cannot choose its grids");
  OK(SUBMIT(INPUT(in, 16), OUTPUT(16), .scratch_bytes = &(uint64_t){16}, .scratch_count = 1));
  close_farm(&f);
}

TEST(formulas_that_do_not_fit_their_job_are_refused, ANY) {
  farm f = open_farm(NULL, POOL());
  cuhold_job job;
#define REFUSED(message, ...) \
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, create_counter(f.pool, FORMULAS(__VA_ARGS__), &job), message)
  REFUSED("write a division as ceil(a / b)", {CUHOLD_OF_GRID_X, 0, "scalar(0) / 256"});
  REFUSED("`text` is NULL", {CUHOLD_OF_GRID_X, 0, NULL});
  REFUSED("not one of CUHOLD_OF_*", {0, 0, "1"});
  REFUSED("two formulas for output 0", {CUHOLD_OF_OUTPUT, 0, "4"}, {CUHOLD_OF_OUTPUT, 0, "8"});
  REFUSED("for output 1, but the job has no such thing", {CUHOLD_OF_OUTPUT, 1, "4"});
  REFUSED("at index 1, but the job has no such thing", {CUHOLD_OF_GRID_X, 1, "4"});
  REFUSED("only the scalars before it", {CUHOLD_OF_SCALAR, 1, "scalar(1)"});
  REFUSED("scalar 1 needs a formula", {CUHOLD_OF_SCALAR, 0, "1"}, {CUHOLD_OF_GRID_X, 0, "scalar(1)"});
  REFUSED("names scalar 256", {CUHOLD_OF_GRID_X, 0, "scalar(256)"});
  REFUSED("names input 256", {CUHOLD_OF_GRID_X, 0, "input(256)"});
  close_farm(&f);
}

TEST(a_clients_runs_keep_within_its_share_when_the_owner_works_out_their_scratch, ANY) {
  farm f = open_farm(NULL, POOL());
  uint32_t table;
  OK(cuhold_pool_constant_alloc(f.pool, 4, &table));
  one_step(f.pool, "count_blocks", ARGS(cuhold_arg_constant(table)));
  cuhold_listen_options options = CUHOLD_LISTEN_OPTIONS_INIT;
  options.client_bytes = 4 * 1024;
  OK(cuhold_pool_listen(f.pool, NULL, &(cuhold_named_job){"multiply", multiplier(f.pool)}, 1, &options));
  cuhold_remote remote;
  cuhold_job job;
  OK(cuhold_pool_connect(f.instance, f.pool, PATIENCE_MS, &remote));
  OK(cuhold_remote_job(remote, "multiply", &job));
  check_multiplier(job, 256);

  // The client counts 2 KiB for each, and the owner 3. Both wait behind the write, which waits for the blocker.
  task blocker = block(&f);
  cuhold_ticket written, tickets[3];
  uint32_t in[384] = {7};
  OK(cuhold_pool_constant_write(f.pool, table, 0, in, 4, 0, &written));
  const cuhold_run *run = RUN(INPUT(in, 1024), OUTPUT(1024), SCALAR(cuhold_arg_u32(5)));
  for (int i = 0; i < 2; i++) OK(cuhold_job_submit(job, run, 0, &tickets[i]));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_wait(tickets[1], MOMENT_MS));
  EVENTUALLY(info_of(f.pool).waiting == 1);
  unblock(&f, blocker);
  for (int i = 0; i < 2; i++) EQUAL(word_of(tickets[i]), 7 * 15);

  OK(cuhold_job_submit(job, RUN(INPUT(in, 1536), OUTPUT(1536), SCALAR(cuhold_arg_u32(5))), 0, &tickets[2]));
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_ticket_wait(tickets[2], PATIENCE_MS), "client_bytes");
  close_farm(&f);
}
