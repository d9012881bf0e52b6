// Many small runs from several threads, with a fault or a hang in every 20,000.
#include "pools.h"

enum { THREADS = 8, WINDOW = 32, PERIOD = 20000, SIMULATED_GPUS = 4 };
// Long enough for the run that arranges a mishap to have finished when it strikes.
enum { DELAY = 500 };

static farm f;
static uint32_t total, members;
static atomic_uint next_seed, guilty, mishaps[3];
static atomic_uchar *deliveries;

// Faults and hangs take turns. Two of them are the run's own, and so come back each time that it is tried.
static task plan(uint32_t seed) {
  task t = {.seed = seed, .words = simulated ? 8 : 1024};
  uint32_t period = seed / PERIOD;
  if (seed % PERIOD != PERIOD / 2) return t;
  t.mishap = period % 2 ? HANG : FAULT;
  t.delay = period == 2 || period == 3 ? 0 : DELAY;
  mishaps[t.mishap]++;
  return t;
}

static void count_delivery(void *counter, cuhold_status status) {
  CHECK(status == CUHOLD_OK || status == CUHOLD_ERR_DEVICE_LOST);
  ++*(atomic_uchar *)counter;
}

static void collect(task t) {
  if (!t.mishap || t.delay) {
    check_result(t);
    return;
  }
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(t.ticket, PATIENCE_MS), "3 tries",
        t.mishap == FAULT ? FAULT_CAUSE : "hang_timeout_ms");
  OK(cuhold_close(t.ticket.id));
  guilty++;
}

static uint64_t restarts(void) {
  uint64_t sum = 0;
  for (uint32_t i = 0; i < members; i++) sum += member_health(f.pool, i).restarts;
  return sum;
}

// What the mishaps before this period must have cost. A run's own costs one for each of its three tries.
static uint64_t restarts_before(uint32_t period) { return period + 2 * (period > 2) + 2 * (period > 3); }

static void feed(void *end, unsigned index) {
  task window[WINDOW];
  uint32_t count = 0, period = 0, seed;
  (void)index;
  for (; (seed = next_seed++) < *(uint32_t *)end; count++) {
    task *t = &window[count % WINDOW];
    // A real GPU gets through a period sooner than a hang is noticed, and the next fault would cut that short.
    if (seed / PERIOD != period) EVENTUALLY(restarts() >= restarts_before(seed / PERIOD));
    period = seed / PERIOD;
    if (count >= WINDOW) collect(*t);
    *t = submit(&f, plan(seed));
    OK(cuhold_watch_callback(t->ticket.id, CUHOLD_WHEN_DONE, count_delivery, &deliveries[seed], &(cuhold_watch){0}));
  }
  for (uint32_t i = 0; i < count && i < WINDOW; i++) collect(window[i]);
}

typedef struct {
  int64_t host_bytes, gpu_bytes, pinned_bytes, restarts;
  int descriptors, threads, workers;
} holdings;

static holdings measure(void) {
  holdings now = {0};
  for (uint32_t i = 0; i < members; i++) {
    cuhold_health health;
    EVENTUALLY((health = member_health(f.pool, i)).state == CUHOLD_STATE_HEALTHY && health.standby_pid);
    now.gpu_bytes += health.buffer_bytes, now.pinned_bytes += health.pinned_bytes, now.restarts += health.restarts;
  }
  EVENTUALLY((now.workers = child_count()) == 2 * (int)members);
  now.host_bytes = resident_bytes(), now.descriptors = descriptor_count(), now.threads = thread_count();
  return now;
}

static holdings run_up_to(uint32_t end) {
  run_threads(THREADS, feed, &end);
  next_seed = end;
  EVENTUALLY(restarts() >= restarts_before(end / PERIOD));
  return measure();
}

TEST(no_run_is_lost_or_doubled_through_faults_and_hangs, ALONE) {
  total = simulated ? 100000 : 1000000;
  members = simulated ? SIMULATED_GPUS : 1;
  deliveries = malloc(total);
  CHECK(deliveries);
  explicit_bzero((void *)deliveries, total);
  simulate_gpus(SIMULATED_GPUS);
  become_subreaper();
  f = open_farm(OPTIONS(.hang_timeout_ms = simulated ? 750 : 400, .flags = CUHOLD_STANDBY), POOL());

  double start = now_ms();
  holdings early = run_up_to(total / 5), late = run_up_to(total);
  cuhold_pool_info info = info_of(f.pool);
  printf("%u runs from %d threads on %u GPUs in %.1f s, with %u faults and %u hangs forced: %lu succeeded, %lu failed, "
         "%lu retries, %ld restarts\n",
         total, THREADS, members, (now_ms() - start) / 1e3, mishaps[FAULT], mishaps[HANG], info.succeeded, info.failed,
         info.retried, late.restarts);
  printf("after a fifth and at the end: host memory %.1f and %.1f MiB, GPU buffers %.1f and %.1f MiB, "
         "descriptors %d and %d, threads %d and %d, workers %d and %d\n",
         1.0 * early.host_bytes / MiB, 1.0 * late.host_bytes / MiB, 1.0 * early.gpu_bytes / MiB,
         1.0 * late.gpu_bytes / MiB, early.descriptors, late.descriptors, early.threads, late.threads, early.workers,
         late.workers);
  fflush(stdout);

  EQUAL(guilty, 2);
  EQUAL(info.failed, guilty);
  EQUAL(info.succeeded, total - guilty);
  EQUAL(info.waiting + info.running + info.left_out, 0);
  // 100 bytes kept for each run would show.
  CHECK(late.host_bytes < early.host_bytes + (int64_t)(simulated ? 6 * MiB : 32 * MiB));
  CHECK(late.gpu_bytes <= (int64_t)(2 * MiB * members) && late.pinned_bytes <= (int64_t)(2 * MiB * members));
  EVENTUALLY(descriptor_count() <= early.descriptors && thread_count() <= early.threads);
  close_farm(&f);
  EQUAL(child_count(), 0);
  CHECK(all_bytes_are((void *)deliveries, 1, total));
}
