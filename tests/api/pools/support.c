#include "pools.h"

const cuhold_launch_config ONE_THREAD = CUHOLD_LAUNCH_CONFIG_INIT;
static const uint32_t TABLE[] = {10, 200, 3000, 40000};

static uint32_t block_threads(void) { return simulated ? 8 : 256; }

static uint32_t input_word(uint32_t seed, uint32_t index) { return seed * 2654435761u + index * 40503; }

static uint32_t factor_of(uint32_t seed) { return 2 * seed + 3; }

farm open_farm(const cuhold_options *options, cuhold_pool_options *pool) {
  static const uint32_t first = 0;
  farm f;
  uint32_t table;
  blob image = read_file(POOL_KERNELS);
  if (!simulated && !pool->ordinal_count) pool->ordinals = &first, pool->ordinal_count = 1;
  OK(cuhold_init(options, &f.instance));
  OK(cuhold_pool_create(f.instance, pool, &f.pool));
  OK(cuhold_pool_load(f.pool, image.data, image.bytes));
  // The pool needs its own copy for restarts.
  explicit_bzero(image.data, image.bytes);
  free(image.data);
  OK(cuhold_pool_constant(f.pool, TABLE, sizeof TABLE, &table));
  set_bias(&f, 500000);

  cuhold_launch_config config = cuhold_launch_1d(1, block_threads());
  cuhold_arg words = cuhold_arg_scalar(0), a = cuhold_arg_scratch(0), b = cuhold_arg_scratch(1);
  cuhold_arg limit = cuhold_arg_u64(STUCK_MS * 1000000ull);
  const cuhold_step steps[] = {
      {"gamble", &config, ARGS(cuhold_arg_input(0), a, words, cuhold_arg_scalar(2), cuhold_arg_scalar(3), limit)},
      {"multiply", &config, ARGS(a, b, words, cuhold_arg_scalar(1))},
      {"offset", &config, ARGS(b, cuhold_arg_output(0), words, cuhold_arg_constant(table))},
  };
  OK(cuhold_job_create(f.pool, steps, COUNT(steps), &f.job));
  return f;
}

void simulate_gpus(int count) { setenv("CUHOLD_SIM_DEVICES", text("%d", count), 1); }

void set_bias(farm *f, uint32_t bias) {
  OK(cuhold_pool_set_global(f->pool, "bias", &bias, sizeof bias));
  f->bias = bias;
}

void await_set_up(const farm *f) { OK(cuhold_pool_constant(f->pool, TABLE, sizeof TABLE, &(uint32_t){0})); }

cuhold_job one_step(cuhold_pool pool, const char *kernel, const cuhold_arg *args, size_t count) {
  cuhold_job job;
  OK(cuhold_job_create(pool, &(cuhold_step){kernel, &ONE_THREAD, args, count}, 1, &job));
  return job;
}

cuhold_pool_info info_of(cuhold_pool pool) {
  cuhold_pool_info info = CUHOLD_POOL_INFO_INIT;
  OK(cuhold_pool_describe(pool, &info));
  return info;
}

cuhold_health member_health(cuhold_pool pool, uint32_t member) {
  cuhold_health health = CUHOLD_HEALTH_INIT;
  OK(cuhold_pool_health(pool, member, &health));
  return health;
}

pid_t member_worker(cuhold_pool pool, uint32_t member) {
  pid_t worker = member_health(pool, member).worker_pid;
  CHECK(worker > 1 && worker != getpid());
  return worker;
}

cuhold_status try_submit(const farm *f, task *t, uint32_t timeout_ms) {
  uint32_t input[t->words + 1], blocks = t->words ? cuhold_launch_1d(t->words, block_threads()).grid[0] : 1;
  uint64_t bytes = t->words * sizeof *input;
  for (uint32_t i = 0; i < t->words; i++) input[i] = input_word(t->seed, i);
  const cuhold_arg scalars[] = {cuhold_arg_u32(t->words), cuhold_arg_u32(factor_of(t->seed)), cuhold_arg_u32(t->mishap),
                                cuhold_arg_i32(t->delay)};
  const uint32_t grids[] = {blocks, 1, 1, blocks, 1, 1, blocks, 1, 1};
  const cuhold_run *run =
      RUN(INPUT(input, bytes), OUTPUT(bytes), .scratch_bytes = (uint64_t[]){bytes, bytes}, .scratch_count = 2,
          .scalars = scalars, .scalar_count = COUNT(scalars), .grids = grids, .grid_count = 3);
  t->bias = f->bias;
  cuhold_status status = cuhold_job_submit(f->job, run, timeout_ms, &t->ticket);
  explicit_bzero(input, bytes);
  return status;
}

task submit(const farm *f, task t) {
  OK(try_submit(f, &t, PATIENCE_MS));
  return t;
}

task submit_plain(const farm *f, uint32_t seed) { return submit(f, (task){.seed = seed, .words = 1 + seed * 7 % 100}); }

void check_result(task t) {
  uint32_t output[t.words + 1], expected[t.words + 1];
  OK(cuhold_ticket_wait(t.ticket, PATIENCE_MS));
  OK(cuhold_ticket_read(t.ticket, 0, 0, output, t.words * sizeof *output));
  for (uint32_t i = 0; i < t.words; i++)
    expected[i] = (input_word(t.seed, i) + 1) * factor_of(t.seed) + TABLE[i % 4] + t.bias;
  SAME_BYTES(output, expected, t.words * sizeof *output);
  OK(cuhold_close(t.ticket.id));
}

void check_runs(const farm *f, unsigned count) {
  task tasks[count];
  for (unsigned i = 0; i < count; i++) tasks[i] = submit_plain(f, i);
  for (unsigned i = 0; i < count; i++) check_result(tasks[i]);
}

uint32_t word_of(cuhold_ticket ticket) {
  uint32_t word;
  OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
  OK(cuhold_ticket_read(ticket, 0, 0, &word, sizeof word));
  OK(cuhold_close(ticket.id));
  return word;
}

uint32_t word_from(cuhold_job job, const cuhold_run *run) {
  cuhold_ticket ticket;
  OK(cuhold_job_submit(job, run, PATIENCE_MS, &ticket));
  return word_of(ticket);
}

task block(const farm *f) {
  task blocker = submit(f, (task){.words = 1, .mishap = HANG});
  EVENTUALLY(member_health(f->pool, 0).unfinished_commands > 0 && info_of(f->pool).waiting == 0);
  if (simulated) EVENTUALLY(sim_count("running") > 0);
  return blocker;
}

void unblock(const farm *f, task blocker) {
  OK(cuhold_close(blocker.ticket.id));
  EQUAL(kill(member_worker(f->pool, 0), SIGKILL), 0);
}

void close_farm(const farm *f) {
  finish(f->instance);
  if (!simulated) return;
  EQUAL(sim_count("graphs"), 0);
  EQUAL(sim_count("processes"), sim_count("own:initialised"));
}
