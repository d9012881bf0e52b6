// Products as the steps of a pool's jobs.
#include "products.h"

static cuhold_pool open_pool(cuhold_instance instance) {
  // Few streams, so that each meets the same sizes again, and captures the products.
  const cuhold_pool_options one_gpu = {
      .struct_size = sizeof one_gpu, .ordinals = (uint32_t[]){0}, .ordinal_count = 1, .in_flight = 2};
  cuhold_pool pool;
  OK(cuhold_pool_create(instance, &one_gpu, &pool));
  OK(cuhold_pool_load_library(pool, library_name()));
  return pool;
}

// Two layers, for as many rows as the run's scalar says: relu(x weights + bias) weights.
static cuhold_job new_layers(cuhold_pool pool) {
  const float weights[] = {1, -2, 3, 4}, bias[] = {10, -20};
  uint32_t weights_index, bias_index;
  OK(cuhold_pool_constant(pool, weights, sizeof weights, &weights_index));
  OK(cuhold_pool_constant(pool, bias, sizeof bias, &bias_index));
  const cuhold_arg w = cuhold_arg_constant(weights_index), hidden = cuhold_arg_scratch(0);
  const cuhold_arg rows = cuhold_arg_scalar(0), one = cuhold_arg_u32(1), two = cuhold_arg_u32(2);
  const cuhold_arg x = cuhold_arg_input(0), relu = cuhold_arg_u32(CUHOLD_BLAS_RELU);
  const cuhold_step steps[] = {
      {"gemm_f32", NULL, ARGS(x, w, cuhold_arg_constant(bias_index), hidden, rows, two, two, one, relu)},
      {"matmul_f32", NULL, ARGS(hidden, w, cuhold_arg_output(0), rows, two, two)},
  };
  cuhold_job job;
  OK(cuhold_job_create(pool, steps, COUNT(steps), &job));
  return job;
}

static cuhold_ticket submit(cuhold_job job, const float *x, uint64_t input_bytes, uint32_t rows) {
  const uint64_t bytes = 8 * rows;
  const cuhold_run run = {
      .struct_size = sizeof run,
      .inputs = &(cuhold_input){x, input_bytes},
      .input_count = 1,
      .output_bytes = &bytes,
      .output_count = 1,
      .scratch_bytes = &bytes,
      .scratch_count = 1,
      .scalars = (cuhold_arg[]){cuhold_arg_u32(rows)},
      .scalar_count = 1,
  };
  cuhold_ticket ticket;
  OK(cuhold_job_submit(job, &run, PATIENCE_MS, &ticket));
  return ticket;
}

static const float X[] = {1, 2, -1, 6, -20, 0}, RESULT[] = {17, -34, 45, -30, 60, 80};

static void check_rows(cuhold_ticket ticket, uint32_t rows) {
  float result[COUNT(RESULT)];
  OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
  OK(cuhold_ticket_read(ticket, 0, 0, result, 8 * rows));
  SAME_BYTES(result, RESULT, 8 * rows);
}

TEST(products_are_steps_whose_sizes_may_differ_from_run_to_run, ANY) {
  const cuhold_instance instance = new_instance();
  const cuhold_job job = new_layers(open_pool(instance));
  cuhold_ticket tickets[60];
  for (uint32_t i = 0; i < COUNT(tickets); i++) tickets[i] = submit(job, X, 8 * (1 + i % 3), 1 + i % 3);
  for (uint32_t i = 0; i < COUNT(tickets); i++) check_rows(tickets[i], 1 + i % 3);
  if (simulated) BETWEEN(sim_count("calls:cuStreamEndCapture"), 3, 2 * 3);
  OK(cuhold_shutdown(instance, PATIENCE_MS));
}

TEST(a_run_whose_input_is_too_small_fails_alone, ANY) {
  const cuhold_instance instance = new_instance();
  const cuhold_job job = new_layers(open_pool(instance));
  const cuhold_ticket before = submit(job, X, 24, 3), refused = submit(job, X, 16, 3), after = submit(job, X, 24, 3);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_ticket_wait(refused, PATIENCE_MS), "a needs 24 bytes", "has 16");
  check_rows(before, 3);
  check_rows(after, 3);
  OK(cuhold_shutdown(instance, PATIENCE_MS));
}
