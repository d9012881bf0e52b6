// What the cases about pools share: a pool with one job of three kernels, whose results the CPU can work out.
#ifndef POOLS_H
#define POOLS_H

#include "../../lifetime/recovery/recovery.h"

#define POOL_KERNELS "tests/api/pools/kernels.ptx"
#define POOL(...) (&(cuhold_pool_options){.struct_size = sizeof(cuhold_pool_options), __VA_ARGS__})
#define RUN(...) (&(cuhold_run){.struct_size = sizeof(cuhold_run), __VA_ARGS__})
// Fields of a cuhold_run.
#define INPUT(data, bytes) .inputs = &(cuhold_input){data, bytes}, .input_count = 1
#define OUTPUT(bytes) .output_bytes = &(uint64_t){bytes}, .output_count = 1
#define SCALAR(value) .scalars = (cuhold_arg[]){value}, .scalar_count = 1

// As in kernels.cu.
enum { NONE, FAULT, HANG };

typedef struct {
  cuhold_instance instance;
  cuhold_pool pool;
  cuhold_job job;
  uint32_t bias;
} farm;

// One run of the farm's job. Its data and its factor come from the seed.
typedef struct {
  uint32_t seed, words;
  uint32_t mishap, delay; // See `gamble` in kernels.cu.
  uint32_t bias;          // The farm's, when it was submitted.
  cuhold_ticket ticket;
} task;

extern const cuhold_launch_config ONE_THREAD;

// On a real driver, a pool that names no GPU gets the first.
farm open_farm(const cuhold_options *options, cuhold_pool_options *pool);
// Gives the simulated driver this many GPUs. Call it first.
void simulate_gpus(int count);
void set_bias(farm *f, uint32_t bias);
// Returns when each member that has restarted has also been set up again.
void await_set_up(const farm *f);
cuhold_job one_step(cuhold_pool pool, const char *kernel, const cuhold_arg *args, size_t count);
cuhold_pool_info info_of(cuhold_pool pool);
cuhold_health member_health(cuhold_pool pool, uint32_t member);
pid_t member_worker(cuhold_pool pool, uint32_t member);

cuhold_status try_submit(const farm *f, task *t, uint32_t timeout_ms);
task submit(const farm *f, task t);
task submit_plain(const farm *f, uint32_t seed);
// Waits for the run, checks each word of its output, and closes its ticket.
void check_result(task t);
// Submits this many runs, which must fit in the queue, and then checks them.
void check_runs(const farm *f, unsigned count);
// Waits for a run that has one output of one word, and closes its ticket.
uint32_t word_of(cuhold_ticket ticket);
// Runs a job that has one output of one word.
uint32_t word_from(cuhold_job job, const cuhold_run *run);

// Starts a run that hangs, on a pool with one member, and waits until it is in flight.
task block(const farm *f);
// Cancels that run, and kills its worker.
void unblock(const farm *f, task blocker);
// Shuts down, and checks for leaks, of graphs and workers too.
void close_farm(const farm *f);

#endif
