// What the cases about large and pinned runs share: a job that adds one to each word of its input.
#ifndef BULK_H
#define BULK_H

#include "pools.h"

// The copy engines move a run with LARGE bytes each way, and the copier threads share a copy of HUGE.
#define SMALL (1 * KiB)
#define LARGE (256 * KiB)
#define HUGE (MiB + 4100)

// Fields of a cuhold_run.
#define PINNED_INPUT(memory, offset, bytes) INPUT(NULL, bytes), .pinned_inputs = &(cuhold_place){memory, offset}
#define PINNED_OUTPUT(memory, offset, bytes) OUTPUT(bytes), .pinned_outputs = &(cuhold_place){memory, offset}
#define WORDS(bytes, mishap) \
  .scalars = (cuhold_arg[]){cuhold_arg_u32((bytes) / 4), cuhold_arg_u32(mishap)}, .scalar_count = 2

static inline cuhold_job new_adder(cuhold_pool pool) {
  cuhold_job job;
  cuhold_launch_config config = cuhold_launch_1d(simulated ? 1 : 65536, simulated ? 1 : 256);
  cuhold_step step = {"gamble", &config,
                      ARGS(cuhold_arg_input(0), cuhold_arg_output(0), cuhold_arg_scalar(0), cuhold_arg_scalar(1),
                           cuhold_arg_i32(0), cuhold_arg_u64(STUCK_MS * 1000000ull))};
  OK(cuhold_job_create(pool, &step, 1, &job));
  return job;
}

// Its first `filled` bytes are noise(filled, 1).
static inline cuhold_pinned new_pool_pinned(cuhold_pool pool, uint64_t bytes, uint64_t filled) {
  cuhold_pinned pinned;
  OK(cuhold_pool_pinned_alloc(pool, bytes, &pinned));
  uint8_t *data = noise(filled, 1);
  memcpy(pinned_data(pinned), data, filled);
  free(data);
  return pinned;
}

static inline cuhold_ticket queue_run(cuhold_job job, const cuhold_run *run) {
  cuhold_ticket ticket;
  OK(cuhold_job_submit(job, run, PATIENCE_MS, &ticket));
  return ticket;
}

// That it is what the adder makes of noise(bytes, seed).
static inline void check_added(const void *output, uint64_t bytes, uint64_t seed) {
  uint32_t *expected = (uint32_t *)noise(bytes, seed);
  for (uint64_t i = 0; i < bytes / 4; i++) expected[i]++;
  SAME_BYTES(output, expected, bytes);
  free(expected);
}

// The same for an output that a ticket keeps.
static inline void check_kept(cuhold_ticket ticket, uint32_t index, uint64_t bytes, uint64_t seed) {
  void *output = malloc(bytes + 1);
  OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
  OK(cuhold_ticket_read(ticket, index, 0, output, bytes));
  check_added(output, bytes, seed);
  free(output);
}

// Submits noise(bytes, seed), and wipes that.
static inline cuhold_ticket queue_noise(cuhold_job adder, uint64_t bytes, uint64_t seed, uint32_t mishap) {
  uint8_t *input = noise(bytes, seed);
  cuhold_ticket ticket = queue_run(adder, RUN(INPUT(input, bytes), OUTPUT(bytes), WORDS(bytes, mishap)));
  explicit_bzero(input, bytes);
  free(input);
  return ticket;
}

#endif
