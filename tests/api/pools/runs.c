// What each run has of its own, and how runs reach the GPUs. These also run in in-process mode.
#include "pools.h"

TEST(each_run_has_its_own_data_sizes_scalars_and_grids, ANY) {
  static const uint32_t sizes[] = {1, 0, 63, 64, 65, 20000, 3, 1024, 40000, 2};
  farm f = open_farm(NULL, POOL(.in_flight = 3));
  task tasks[2 * COUNT(sizes)];
  for (size_t i = 0; i < COUNT(tasks); i++) tasks[i] = submit(&f, (task){.seed = i, .words = sizes[i % COUNT(sizes)]});
  for (size_t i = COUNT(tasks); i-- > 0;) check_result(tasks[i]);
  cuhold_pool_info info = info_of(f.pool);
  EQUAL(info.succeeded, COUNT(tasks));
  EQUAL(info.failed + info.retried + info.waiting + info.running + info.left_out, 0);

  cuhold_job count = one_step(f.pool, "count_blocks", ARGS(cuhold_arg_output(0)));
  EQUAL(word_from(count, RUN(OUTPUT(4), .grids = (uint32_t[]){2, 3, 4}, .grid_count = 1)), 24);
  EQUAL(word_from(count, RUN(OUTPUT(4))), 1);
  close_farm(&f);
}

TEST(a_run_that_differs_from_the_one_before_only_in_its_job_or_a_size_gets_its_own_result, ANY) {
  farm f = open_farm(NULL, POOL(.in_flight = 1));
  const uint64_t ends[2] = {0};
  const uint32_t x[100] = {5}, lines[2][2] = {{2, 1}, {3, 1}};
  const cuhold_field fields[] = {{0, cuhold_arg_input(0)}, {8, cuhold_arg_output(0)}};
  for (int i = 0; i < 2; i++) {
    cuhold_arg line = cuhold_arg_struct(lines[i], 8, NULL, 0);
    cuhold_job job = one_step(f.pool, "apply", ARGS(cuhold_arg_struct(ends, 16, fields, 2), line));
    // The larger input moves the output.
    const uint64_t sizes[] = {4, 4, sizeof x, 4};
    for (size_t j = 0; j < COUNT(sizes); j++) EQUAL(word_from(job, RUN(INPUT(x, sizes[j]), OUTPUT(4))), 11 + 5 * i);
  }
  close_farm(&f);
}

TEST(structs_hold_a_runs_buffers_and_are_its_scalars, ANY) {
  farm f = open_farm(NULL, POOL());
  const uint64_t ends[2] = {0};
  const cuhold_field fields[] = {{0, cuhold_arg_input(0)}, {8, cuhold_arg_output(0)}};
  cuhold_job job = one_step(f.pool, "apply", ARGS(cuhold_arg_struct(ends, 16, fields, 2), cuhold_arg_scalar(0)));
  for (uint32_t x = 1; x < 4; x++) {
    const uint32_t line[] = {10 * x, 7};
    EQUAL(word_from(job, RUN(INPUT(&x, 4), OUTPUT(4), SCALAR(cuhold_arg_struct(line, 8, NULL, 0)))), 10 * x * x + 7);
  }
  close_farm(&f);
}

TEST(several_inputs_and_outputs_stay_apart, ANY) {
  farm f = open_farm(NULL, POOL());
  const uint32_t a[] = {1, 2, 3}, b[] = {50};
  uint32_t out[3];
  const cuhold_step steps[] = {
      {"multiply", &ONE_THREAD, ARGS(cuhold_arg_input(0), cuhold_arg_output(1), cuhold_arg_u32(3), cuhold_arg_u32(2))},
      {"multiply", &ONE_THREAD, ARGS(cuhold_arg_input(1), cuhold_arg_output(0), cuhold_arg_u32(1), cuhold_arg_u32(3))},
  };
  cuhold_job job;
  cuhold_ticket ticket;
  OK(cuhold_job_create(f.pool, steps, 2, &job));
  const cuhold_run *run = RUN(.inputs = (cuhold_input[]){{a, sizeof a}, {b, sizeof b}}, .input_count = 2,
                              .output_bytes = (uint64_t[]){8, 12}, .output_count = 2);
  OK(cuhold_job_submit(job, run, PATIENCE_MS, &ticket));
  OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
  OK(cuhold_ticket_read(ticket, 1, 0, out, 12));
  SAME_BYTES(out, ((uint32_t[]){2, 4, 6}), 12);
  OK(cuhold_ticket_read(ticket, 0, 0, out, 8));
  SAME_BYTES(out, ((uint32_t[]){150, 0, 6}), 12);
  close_farm(&f);
}

TEST(a_cooperative_step_and_a_clustered_one_run, ANY) {
  farm f = open_farm(NULL, POOL());
  cuhold_launch_config cooperative = cuhold_launch_1d(3, 1), clustered = cuhold_launch_1d(4, 1);
  cuhold_device_info gpu = CUHOLD_DEVICE_INFO_INIT;
  OK(cuhold_device_describe(0, &gpu));
  if (gpu.compute_major < 9) skip("needs compute capability 9.0");
  cooperative.flags = CUHOLD_LAUNCH_COOPERATIVE;
  clustered.cluster[0] = 2, clustered.cluster[1] = clustered.cluster[2] = 1;
  const cuhold_step steps[] = {{"count_blocks", &cooperative, ARGS(cuhold_arg_output(0))},
                               {"count_blocks", &clustered, ARGS(cuhold_arg_output(0))}};
  cuhold_job job;
  cuhold_ticket refused;
  OK(cuhold_job_create(f.pool, steps, 2, &job));
  EQUAL(word_from(job, RUN(OUTPUT(4))), 7);

  const uint32_t too_many[] = {100000, 1, 1, 2, 1, 1};
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT,
        cuhold_job_submit(job, RUN(OUTPUT(4), .grids = too_many, .grid_count = 2), PATIENCE_MS, &refused), "at most");
  EQUAL(word_from(job, RUN(OUTPUT(4))), 7);
  EQUAL(member_health(f.pool, 0).restarts, 0);
  EQUAL(info_of(f.pool).failed, 0);
  close_farm(&f);
}

TEST(runs_replay_one_graph_for_each_place_in_flight, SIM) {
  farm f = open_farm(NULL, POOL(.in_flight = 4));
  check_runs(&f, 200);
  EQUAL(sim_count("calls:cuGraphLaunch"), 200);
  EQUAL(sim_count("calls:cuLaunchKernel"), 0);
  BETWEEN(sim_count("calls:cuGraphInstantiateWithFlags"), 1, 4);
  int64_t allocations = sim_count("calls:cuMemHostRegister_v2");
  BETWEEN(allocations, 1, 8);
  close_farm(&f);
}

TEST(runs_go_on_without_graphs_if_the_driver_refuses_them, SIM) {
  farm f = open_farm(NULL, POOL(.in_flight = 1));
  check_runs(&f, 1);
  sim_inject("cuGraphExecKernelNodeSetParams_v2", 2, CUDA_ERROR_OUT_OF_MEMORY, CUHOLD_SIM_ONCE);
  sim_inject("cuGraphInstantiateWithFlags", 1, CUDA_ERROR_OUT_OF_MEMORY, CUHOLD_SIM_ONCE);
  check_runs(&f, 10);
  EQUAL(sim_count("injected"), 2);
  // A graph that cannot be updated is made again at once, and only that second refusal leaves a run without one.
  EQUAL(sim_count("calls:cuGraphLaunch"), 10);
  close_farm(&f);
}

TEST(runs_spread_over_every_gpu, SIM) {
  simulate_gpus(3);
  farm f = open_farm(NULL, POOL(.in_flight = 2));
  EQUAL(info_of(f.pool).members, 3);
  check_runs(&f, 300);
  for (int gpu = 0; gpu < 3; gpu++) CHECK(sim_count_on("launches", gpu) > 0);
  close_farm(&f);
}

TEST(only_the_named_gpus_are_opened, SIM) {
  simulate_gpus(3);
  farm f = open_farm(NULL, POOL(.ordinals = (uint32_t[]){2}, .ordinal_count = 1));
  check_runs(&f, 10);
  EQUAL(sim_count_on("retains", 0) + sim_count_on("retains", 1), 0);
  close_farm(&f);
}

TEST(a_run_over_the_memory_limit_fails_alone, ANY) {
  farm f = open_farm(OPTIONS(.memory_limit = 4 * MiB), POOL());
  cuhold_job count = one_step(f.pool, "count_blocks", ARGS(cuhold_arg_output(0)));
  cuhold_ticket large, fitting[6];
  task before = submit_plain(&f, 1);
  OK(cuhold_job_submit(count, RUN(OUTPUT(8 * MiB)), PATIENCE_MS, &large));
  // Each of these fits only by itself.
  for (size_t i = 0; i < COUNT(fitting); i++) OK(cuhold_job_submit(count, RUN(OUTPUT(2 * MiB)), 0, &fitting[i]));
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_ticket_wait(large, PATIENCE_MS), "memory_limit");
  for (size_t i = 0; i < COUNT(fitting); i++) OK(cuhold_ticket_wait(fitting[i], PATIENCE_MS));
  check_result(before);
  EQUAL(member_health(f.pool, 0).restarts, 0);
  close_farm(&f);
}

TEST(any_range_of_an_output_can_be_read, ANY) {
  enum { BYTES = 1000 };
  static const uint64_t ranges[][2] = {{1, 2}, {255, 300}, {BYTES - 1, 1}, {BYTES, 0}, {0, BYTES}};
  farm f = open_farm(NULL, POOL());
  // A factor of 1 copies the input, here to an output that does not come first.
  cuhold_job job =
      one_step(f.pool, "multiply",
               ARGS(cuhold_arg_input(0), cuhold_arg_output(1), cuhold_arg_u32(BYTES / 4), cuhold_arg_u32(1)));
  uint8_t *in = noise(BYTES, 1), out[BYTES + 1];
  cuhold_ticket ticket;
  OK(cuhold_job_submit(job, RUN(INPUT(in, BYTES), .output_bytes = (uint64_t[]){12, BYTES}, .output_count = 2),
                       PATIENCE_MS, &ticket));
  OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
  for (size_t i = 0; i < COUNT(ranges); i++) {
    uint64_t offset = ranges[i][0], bytes = ranges[i][1];
    memset(out, 0xAA, sizeof out);
    OK(cuhold_ticket_read(ticket, 1, offset, out, bytes));
    SAME_BYTES(out, in + offset, bytes);
    EQUAL(out[bytes], 0xAA);
  }
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_ticket_read(ticket, 0, 12, out, 1), "offset 12");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_ticket_read(ticket, 1, BYTES + 1, out, 0), "offset 1001");
  free(in);
  close_farm(&f);
}
