// The threads of the soak, and its rounds. The seed fixes each thread's choices, but not how the threads interleave.
#include "soak.h"

enum { FEWEST_ROUNDS = 6, ROUND_SECONDS = 15, BATCH = 32 };
enum { FAULTED, STUCK, STOPPED, KILLED, ABORTED, MISHAPS };
// A stuck kernel and a stopped worker have the same cause.
static const char *const CAUSES[MISHAPS] = {FAULT_CAUSE, "hang_timeout_ms", "hang_timeout_ms", "killed", "abort"};

// Two devices that are never lost, one in each mode, and one that is lost again and again.
static rig local, remote, troubled;
static farm pool;
static atomic_ulong dealt[MISHAPS], suffered[MISHAPS], ended_stops, interrupted;
static atomic_ulong runs, guilty_runs, pool_mishaps, visits, forks;
static double round_end;
static unsigned pause_ms;

static void work_locally(uint64_t *random) { OK(work(local.device, random, false)); }

static void work_remotely(uint64_t *random) { OK(work(remote.device, random, false)); }

static void work_through_losses(uint64_t *random) {
  unsigned long stops_ended = ended_stops;
  cuhold_status status = work(troubled.device, random, false);
  // The watchdog lets a module's load reach its deadline, even if that is because the worker was stopped in it.
  bool is_excused = status == CUHOLD_ERR_TIMEOUT && dealt[STOPPED] > stops_ended;
  if (is_excused || status == CUHOLD_ERR_DEVICE_LOST || status == CUHOLD_ERR_STALE) {
    interrupted++;
    status = cuhold_device_restart(troubled.device, PATIENCE_MS);
  }
  OK(status);
}

// Each loss must be one that was dealt, except that a starved machine can set the watchdog off.
static int32_t account_for_loss(void *context, cuhold_device device) {
  static uint64_t accounted;
  cuhold_health health = health_of(device);
  int mishap = 0;
  (void)context;
  while (mishap < MISHAPS && !strstr(health.cause, CAUSES[mishap])) mishap++;
  if (mishap == MISHAPS) fail_at(__FILE__, __LINE__, "nobody caused this loss: %s", health.cause);
  // The hook runs again for each try of one restart.
  if (accounted <= health.restarts) accounted = health.restarts + 1, suffered[mishap]++;
  CHECK(mishap == STUCK || suffered[mishap] <= dealt[mishap]);
  return 0;
}

static void signal_worker(cuhold_health health, int signal) {
  if (health.state == CUHOLD_STATE_HEALTHY && health.worker_pid > 1) kill(health.worker_pid, signal);
}

// The watchdog notices a stopped worker only when it has work, and a worker may finish some more before it stops.
static uint64_t restarts_of(const rig *gpu, int mishap) {
  cuhold_health health = health_of(gpu->device);
  if (mishap == STOPPED && !health.unfinished_commands) spin_for(gpu, gpu->stream, 0);
  return health.restarts;
}

static void sabotage(uint64_t *random) {
  static unsigned turn;
  int mishap = turn++ % MISHAPS;
  rig gpu = {.device = troubled.device};
  blob image = read_file(KERNELS);
  sleep_ms(below(random, simulated ? 200 : 3000));
  cuhold_health before = health_of(gpu.device);
  // A call here fails only after a loss, which is then waited for all the same.
  cuhold_stream_create(gpu.device, &gpu.stream);
  cuhold_module_load(gpu.device, image.data, image.bytes, &gpu.module);
  cuhold_module_kernel(gpu.module, "poke", &gpu.poke);
  cuhold_module_kernel(gpu.module, "spin", &gpu.spin);
  dealt[mishap]++;
  if (mishap == FAULTED) launch(gpu.stream, gpu.poke, 1, ARGS(cuhold_arg_u64(8)));
  if (mishap == STOPPED || mishap == KILLED) signal_worker(before, mishap == STOPPED ? SIGSTOP : SIGKILL);
  if (mishap == STUCK) spin_for(&gpu, gpu.stream, STUCK_MS);
  if (mishap == ABORTED) OK(cuhold_device_abort(gpu.device));
  EVENTUALLY(restarts_of(&gpu, mishap) > before.restarts);
  ended_stops = dealt[STOPPED];
  const uint64_t ids[] = {gpu.stream.id, gpu.module.id, gpu.poke.id, gpu.spin.id};
  for (size_t i = 0; i < COUNT(ids); i++) OK(cuhold_close(ids[i]));
  free(image.data);
}

// The mishaps take turns: a run that always faults, a worker that is killed, and a hang in some later run.
static void run_batch(uint64_t *random) {
  static double next_mishap;
  task tasks[BATCH];
  int mishap = now_ms() > next_mishap ? (int)(pool_mishaps++ % 3) : -1;
  for (int i = 0; i < BATCH; i++) {
    task t = {.seed = below(random, UINT32_MAX), .words = 1 + below(random, simulated ? 32 : 4096)};
    if (i == 0 && mishap == 0) t.mishap = FAULT;
    if (i == 0 && mishap == 2) t.mishap = HANG, t.delay = BATCH;
    tasks[i] = submit(&pool, t);
  }
  if (mishap == 1) signal_worker(member_health(pool.pool, below(random, 2)), SIGKILL);
  for (int i = 0; i < BATCH; i++, runs++) {
    if (tasks[i].mishap != FAULT) {
      check_result(tasks[i]);
      continue;
    }
    FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(tasks[i].ticket, PATIENCE_MS), "3 tries");
    OK(cuhold_close(tasks[i].ticket.id));
    guilty_runs++;
  }
  if (mishap >= 0) next_mishap = now_ms() + (simulated ? 500 + 20 * pause_ms : 5000);
}

static void use_and_shut_down(cuhold_instance instance, uint64_t *random) {
  OK(work(new_device(instance, 0), random, below(random, 2)));
  OK(cuhold_shutdown(instance, PATIENCE_MS));
}

static void come_and_go(uint64_t *random) {
  cuhold_instance instance;
  OK(cuhold_init(OPTIONS(.mode = below(random, 2) ? CUHOLD_MODE_IN_PROCESS : CUHOLD_MODE_ISOLATED), &instance));
  use_and_shut_down(instance, random);
  visits++;
}

static void work_in_child(void *random) {
  alarm(4 * PATIENCE_MS / 1000);
  become_subreaper();
  EQUAL(cuhold_check(local.device.id), CUHOLD_ERR_FORKED);
  use_and_shut_down(below(random, 2) ? local.instance : remote.instance, random);
}

static void fork_and_work(uint64_t *random) {
  uint64_t childs = below(random, UINT32_MAX);
  EQUAL(run_child(work_in_child, &childs), 0);
  forks++;
}

// Those that start processes rest for longer.
static struct {
  void (*act)(uint64_t *random);
  unsigned pauses;
  uint64_t random;
} actors[] = {
    {work_locally, 1, 0},        {work_locally, 1, 0}, {work_remotely, 1, 0}, {work_through_losses, 1, 0},
    {work_through_losses, 1, 0}, {sabotage, 4, 0},     {run_batch, 1, 0},     {come_and_go, 4, 0},
    {fork_and_work, 8, 0},
};

static void act(void *context, unsigned index) {
  (void)context;
  do {
    actors[index].act(&actors[index].random);
    sleep_ms(actors[index].pauses * pause_ms);
  } while (now_ms() < round_end);
}

static bool is_at_rest(cuhold_health health) {
  return health.state == CUHOLD_STATE_HEALTHY && !health.buffer_bytes && !health.pinned_bytes;
}

static void await_rest(void) {
  EVENTUALLY(is_at_rest(health_of(local.device)) && is_at_rest(health_of(remote.device)));
  EVENTUALLY(is_at_rest(health_of(troubled.device)) && health_of(troubled.device).standby_pid);
  for (uint32_t i = 0; i < 2; i++) EVENTUALLY(member_health(pool.pool, i).state == CUHOLD_STATE_HEALTHY);
}

static rig open_bare(const cuhold_options *options) {
  rig gpu = {0};
  OK(cuhold_init(options, &gpu.instance));
  gpu.device = new_device(gpu.instance, 0);
  return gpu;
}

static unsigned setting(const char *name, unsigned otherwise) {
  const char *value = getenv(name);
  if (!value) return otherwise;
  if (!*value || strlen(value) > 9 || value[strspn(value, "0123456789")])
    fail_at(__FILE__, __LINE__, "%s is \"%s\", not a whole number of at most 9 digits", name, value);
  return atoi(value);
}

static void report_counts(double seconds) {
  cuhold_pool_info info = info_of(pool.pool);
  printf("soaked for %.0f s: %lu results checked, %lu launches, %lu MiB copied, %lu instances, %lu forks\n", seconds,
         results, launches, copied_bytes / MiB, visits, forks);
  printf("device: %lu faults, %lu stuck kernels, %lu stopped workers, %lu killed and %lu aborts; %lu restarts, %lu of "
         "them by the watchdog; work was interrupted %lu times\n",
         dealt[FAULTED], dealt[STUCK], dealt[STOPPED], dealt[KILLED], dealt[ABORTED],
         health_of(troubled.device).restarts, suffered[STUCK], interrupted);
  printf("pool: %lu runs checked, %lu mishaps, %lu retries, %lu restarts; %lu runs always faulted, and %lu failed\n",
         runs, pool_mishaps, info.retried, member_health(pool.pool, 0).restarts + member_health(pool.pool, 1).restarts,
         guilty_runs, info.failed);
  EQUAL(info.failed, guilty_runs);
  EQUAL(info.succeeded, runs - guilty_runs);
}

TEST(results_stay_right_and_holdings_flat, ALONE) {
  if (!simulated && !getenv("SOAK_SECONDS")) skip("on a real GPU the soak needs SOAK_SECONDS");
  unsigned seconds = setting("SOAK_SECONDS", 3), seed = setting("SOAK_SEED", 1);
  unsigned rounds = FEWEST_ROUNDS + seconds / ROUND_SECONDS, hang_ms = seconds < 60 ? HANG_MS : 2500;
  pause_ms = setting("SOAK_PAUSE_MS", 0);
  for (size_t i = 0; i < COUNT(actors); i++) actors[i].random = (seed * COUNT(actors) + i) * 0x9e3779b97f4a7c15;
  setlinebuf(stdout);
  printf("seed %u, %u rounds\n", seed, rounds);
  if (simulated) setenv("CUHOLD_SIM_SHARED", text("%s/shared", scratch_folder()), 0);
  become_subreaper();
  local = open_bare(OPTIONS(.mode = CUHOLD_MODE_AUTO));
  remote = open_bare(OPTIONS(.mode = CUHOLD_MODE_ISOLATED));
  troubled = open_bare(OPTIONS(.mode = CUHOLD_MODE_ISOLATED, .hang_timeout_ms = hang_ms, .flags = CUHOLD_STANDBY,
                               .call_timeout_ms = PATIENCE_MS / 3));
  OK(cuhold_device_auto_restart(troubled.device, account_for_loss, NULL, NULL));
  pool = open_farm(OPTIONS(.mode = CUHOLD_MODE_ISOLATED, .hang_timeout_ms = hang_ms), POOL(.workers_per_gpu = 2));

  double start = now_ms();
  for (unsigned round = 1; round <= rounds; round++) {
    round_end = start + 1e3 * seconds * round / rounds;
    run_threads(COUNT(actors), act, NULL);
    await_rest();
    sample(local.device, round <= 2 + rounds / 6);
  }
  report_counts((now_ms() - start) / 1e3);
  bool stayed_flat = report_gauges();
  OK(cuhold_shutdown(local.instance, PATIENCE_MS));
  OK(cuhold_shutdown(remote.instance, PATIENCE_MS));
  OK(cuhold_shutdown(troubled.instance, PATIENCE_MS));
  close_farm(&pool);
  EQUAL(child_count(), 0);
  CHECK(stayed_flat);
}
