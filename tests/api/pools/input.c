// Bad input. These also run in in-process mode.
#include "pools.h"

#define INVALID(...) FAILS(CUHOLD_ERR_INVALID_ARGUMENT, __VA_ARGS__)
#define STEP(name, ...) (&(cuhold_step){name, &ONE_THREAD, ARGS(__VA_ARGS__)})

TEST(bad_options_make_no_pool, ANY) {
  cuhold_instance cuda = new_instance();
  cuhold_pool pool = {1};
  const uint32_t twice[] = {0, 0}, absent[] = {99};
  INVALID(cuhold_pool_create(cuda, POOL(.workers_per_gpu = 65), &pool), "workers_per_gpu", "64");
  EQUAL(pool.id, 0);
  INVALID(cuhold_pool_create(cuda, POOL(.ordinals = twice, .ordinal_count = 2, .workers_per_gpu = 33), &pool), "66");
  INVALID(cuhold_pool_create(cuda, POOL(.in_flight = 257), &pool), "in_flight", "256");
  INVALID(cuhold_pool_create(cuda, POOL(.queue_limit = MiB + 1), &pool), "queue_limit");
  INVALID(cuhold_pool_create(cuda, POOL(.ordinal_count = 1), &pool), "ordinals");
  INVALID(cuhold_pool_create(cuda, &(cuhold_pool_options){0}, &pool), "struct_size");
  INVALID(cuhold_pool_create(cuda, NULL, NULL), "out");
  FAILS(CUHOLD_ERR_NO_DEVICE, cuhold_pool_create(cuda, POOL(.ordinals = absent, .ordinal_count = 1), &pool), "99");
  finish(cuda);
}

TEST(a_missing_driver_is_named, ANY) {
  cuhold_instance cuda = new_instance();
  cuhold_pool pool;
  setenv("CUHOLD_DRIVER", "/absent/libcuda.so", 1);
  FAILS(CUHOLD_ERR_NO_DRIVER, cuhold_pool_create(cuda, NULL, &pool), "/absent/libcuda.so");
  FAILS(CUHOLD_ERR_NO_DRIVER, cuhold_pool_create(cuda, POOL(.ordinals = &(uint32_t){0}, .ordinal_count = 1), &pool));
  OK(cuhold_shutdown(cuda, PATIENCE_MS));
}

TEST(bad_steps_make_no_job, ANY) {
  farm f = open_farm(NULL, POOL());
  cuhold_arg out = cuhold_arg_output(0), scalar = cuhold_arg_scalar(0);
  cuhold_launch_config wide = cuhold_launch_1d(2048, 2048);
  cuhold_step steps[257];
  cuhold_job job;
  for (size_t i = 0; i < COUNT(steps); i++) steps[i] = (cuhold_step){"count_blocks", &ONE_THREAD, &out, 1};
  INVALID(cuhold_job_create(f.pool, steps, 0, &job), "needs a step");
  INVALID(cuhold_job_create(f.pool, steps, 257, &job), "256");
  OK(cuhold_job_create(f.pool, steps, 256, &job));
  EQUAL(word_from(job, RUN(OUTPUT(4))), 256);

  INVALID(cuhold_job_create(f.pool, NULL, 1, &job), "steps");
  steps[1].config = &wide;
  INVALID(cuhold_job_create(f.pool, steps, 2, &job), "index 1", "2048");
  steps[1].config = NULL;
  INVALID(cuhold_job_create(f.pool, steps, 2, &job), "index 1", "config");
  INVALID(cuhold_job_create(f.pool, STEP(NULL, out), 1, &job), "kernel");
  INVALID(cuhold_job_create(f.pool, STEP("absent", out), 1, &job), "\"absent\"", "count_blocks");
  INVALID(cuhold_job_create(f.pool, STEP("count_blocks", out, out), 1, &job), "takes 1", "got 2");
  INVALID(cuhold_job_create(f.pool, STEP("multiply", out, out, out, out), 1, &job), "index 2", "a buffer");
  INVALID(cuhold_job_create(f.pool, STEP("multiply", scalar, out, scalar, scalar), 1, &job), "scalar 0", "earlier");
  INVALID(cuhold_job_create(f.pool, STEP("count_blocks", cuhold_arg_output(256)), 1, &job), "256");
  INVALID(cuhold_job_create(f.pool, STEP("count_blocks", cuhold_arg_constant(99)), 1, &job), "no constant", "99");
  INVALID(cuhold_job_create(f.pool, STEP("count_blocks", cuhold_arg_buffer((cuhold_buffer){1})), 1, &job), "restart");
  EQUAL(job.id, 0);
  close_farm(&f);
}

TEST(bad_runs_are_not_queued_and_bad_reads_copy_nothing, ANY) {
  farm f = open_farm(NULL, POOL());
  cuhold_job job = one_step(f.pool, "multiply",
                            ARGS(cuhold_arg_input(0), cuhold_arg_output(0), cuhold_arg_u32(1), cuhold_arg_scalar(0)));
  cuhold_arg two = cuhold_arg_u32(2);
  uint32_t x = 21, out[2] = {0}, grids[6] = {0};
  cuhold_ticket ticket;
#define SUBMIT(...) cuhold_job_submit(job, RUN(__VA_ARGS__), 0, &ticket)
  INVALID(cuhold_job_submit(job, NULL, 0, &ticket), "run");
  INVALID(SUBMIT(OUTPUT(4), SCALAR(two)), "1 inputs", "has 0");
  INVALID(SUBMIT(INPUT(&x, 4), SCALAR(two)), "1 outputs", "has 0");
  INVALID(SUBMIT(INPUT(&x, 4), OUTPUT(4)), "1 scalars", "has 0");
  INVALID(SUBMIT(INPUT(NULL, 4), OUTPUT(4), SCALAR(two)), "data");
  INVALID(SUBMIT(INPUT(&x, 4), OUTPUT(4), SCALAR(cuhold_arg_f32(2))), "scalar 0", "f32");
  INVALID(SUBMIT(INPUT(&x, 4), OUTPUT(4), SCALAR(two), .grids = grids, .grid_count = 2), "2 grids");
  INVALID(SUBMIT(INPUT(&x, 4), OUTPUT(4), SCALAR(two), .grids = grids, .grid_count = 1), "[0, 0, 0]");
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, SUBMIT(INPUT(&x, 4), OUTPUT(UINT64_MAX), SCALAR(two)), "more than the GPU");
  cuhold_job pointer = one_step(f.pool, "count_blocks", ARGS(cuhold_arg_scalar(0)));
  INVALID(cuhold_job_submit(pointer, RUN(SCALAR(cuhold_arg_output(0))), 0, &ticket), "cannot be or hold a buffer");
  EQUAL(ticket.id, 0);

  OK(SUBMIT(INPUT(&x, 4), OUTPUT(4), SCALAR(two)));
  OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
  INVALID(cuhold_ticket_read(ticket, 1, 0, out, 4), "index 1");
  INVALID(cuhold_ticket_read(ticket, 0, 0, out, 5), "5 bytes");
  INVALID(cuhold_ticket_read(ticket, 0, 2, out, 3), "offset 2");
  INVALID(cuhold_ticket_read(ticket, 0, UINT64_MAX, out, 2), "offset");
  INVALID(cuhold_ticket_read(ticket, 0, 0, NULL, 4), "to");
  EQUAL(out[0], 0);
  OK(cuhold_ticket_read(ticket, 0, 0, out, 4));
  EQUAL(out[0], 42);
  EQUAL(info_of(f.pool).succeeded + info_of(f.pool).failed, 1);

  cuhold_health health = CUHOLD_HEALTH_INIT;
  INVALID(cuhold_pool_health(f.pool, 1, &health), "1 members");
  INVALID(cuhold_ticket_wait((cuhold_ticket){job.id}, 0), "ticket");
  INVALID(cuhold_pool_health((cuhold_pool){ticket.id}, 0, &health), "pool");
  INVALID(cuhold_watch_callback(job.id, CUHOLD_WHEN_DONE, keep_outcome, NULL, &(cuhold_watch){0}));
  INVALID(cuhold_watch_callback(ticket.id, CUHOLD_WHEN_ROOM, keep_outcome, NULL, &(cuhold_watch){0}));
  INVALID(cuhold_watch_callback(f.pool.id, CUHOLD_WHEN_DONE, keep_outcome, NULL, &(cuhold_watch){0}));
  close_farm(&f);
}

TEST(finding_the_gpus_keeps_the_instances_deadline, SIM) {
  cuhold_instance cuda;
  cuhold_pool pool;
  setenv("CUHOLD_SIM_INJECT", "cuInit:1:0:hang", 1);
  OK(cuhold_init(OPTIONS(.call_timeout_ms = 200), &cuda));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_pool_create(cuda, NULL, &pool), "0.2 s");
  OK(cuhold_shutdown(cuda, PATIENCE_MS));
}

TEST(finding_the_gpus_uses_the_instances_program, SIM) {
  setenv("CUHOLD_PROGRAM", "/absent/cuhold", 1);
  farm f = open_farm(OPTIONS(.program = "dist/bin/cuhold"), POOL());
  check_runs(&f, 1);
  close_farm(&f);
}
