// One process through many losses. Two instances share them, to halve the time: one has a standby, and one has none.
#include "recovery.h"

enum { FAULT, STUCK, STOPPED, KILLED, MISHAPS };
enum { INSTANCES = 2, CYCLES = 5, WATCHDOG_MS = 750 };

static const int CYCLE[] = {FAULT, FAULT, STUCK, FAULT, FAULT,  STOPPED, FAULT,
                            FAULT, STUCK, FAULT, FAULT, KILLED, FAULT,   FAULT};

// What each worker holds when it is lost. Keeping one of these, or one context, would show.
#define HELD_BYTES (64 * MiB)

static rig gpus[INSTANCES];
static atomic_uint survived[MISHAPS];

static void suffer(rig *gpu, int mishap) {
  static const char *const causes[] = {FAULT_CAUSE, "hang_timeout_ms", "hang_timeout_ms", "killed"};
  pid_t worker = worker_of(gpu->device);
  cuhold_buffer held;
  cuhold_pinned pinned = new_pinned(gpu->device, 64 * KiB);
  OK(cuhold_buffer_alloc_uninit(gpu->device, HELD_BYTES, &held));
  if (mishap == FAULT) OK(launch(gpu->stream, gpu->poke, 1, ARGS(cuhold_arg_u64(8))));
  if (mishap != FAULT) get_stuck(gpu);
  if (mishap == STOPPED || mishap == KILLED) EQUAL(kill(worker, mishap == STOPPED ? SIGSTOP : SIGKILL), 0);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_stream_wait(gpu->stream, PATIENCE_MS), causes[mishap]);

  const uint64_t stale[] = {held.id,     pinned.id,    gpu->stream.id,     gpu->module.id,   gpu->nothing.id,
                            gpu->add.id, gpu->spin.id, gpu->await_flag.id, gpu->set_flag.id, gpu->poke.id};
  recover(gpu);
  for (size_t i = 0; i < COUNT(stale); i++) OK(cuhold_close(stale[i]));
  CHECK(worker_of(gpu->device) != worker);
  survived[mishap]++;
}

static void endure(void *context, unsigned index) {
  (void)context;
  for (size_t turn = 0; turn < CYCLES * COUNT(CYCLE); turn++) suffer(&gpus[index], CYCLE[turn % COUNT(CYCLE)]);
}

typedef struct {
  int64_t free_bytes, resident_bytes;
  int descriptors, threads, processes;
} holdings;

static holdings measure(void) {
  return (holdings){memory_of(gpus[0].device).free_bytes, resident_bytes(), descriptor_count(), thread_count(),
                    child_count()};
}

static bool is_flat(holdings before, holdings now) {
  return now.free_bytes > before.free_bytes - (int64_t)HELD_BYTES / 2 && now.descriptors == before.descriptors &&
         now.resident_bytes < before.resident_bytes + (int64_t)(32 * MiB) && now.threads <= before.threads &&
         now.processes == before.processes;
}

TEST(one_process_survives_faults_hangs_and_dead_workers_and_holds_no_more, ALONE) {
  // So that a worker left behind, even as a zombie, is counted.
  become_subreaper();
  for (int i = 0; i < INSTANCES; i++) {
    gpus[i] = OPEN_ISOLATED(.hang_timeout_ms = WATCHDOG_MS, .flags = i ? CUHOLD_STANDBY : 0);
    check_usable(&gpus[i]);
  }
  standby_of(gpus[1].device);
  holdings before = measure(), after;
  EQUAL(before.processes, INSTANCES + 1);
  double start = now_ms();
  run_threads(INSTANCES, endure, NULL);
  double end = now_ms();
  standby_of(gpus[1].device);
  while (!is_flat(before, after = measure()) && now_ms() < end + PATIENCE_MS) sleep_ms(MOMENT_MS);

  printf("survived %u faults, %u stuck kernels, %u stopped workers and %u killed in %.1f s\n", survived[FAULT],
         survived[STUCK], survived[STOPPED], survived[KILLED], (end - start) / 1e3);
  printf("before and after: free GPU memory %.0f and %.0f MiB, host memory %.1f and %.1f MiB, descriptors %d and %d, "
         "threads %d and %d, workers %d and %d\n",
         1.0 * before.free_bytes / MiB, 1.0 * after.free_bytes / MiB, 1.0 * before.resident_bytes / MiB,
         1.0 * after.resident_bytes / MiB, before.descriptors, after.descriptors, before.threads, after.threads,
         before.processes, after.processes);
  fflush(stdout);
  CHECK(is_flat(before, after));
  for (int i = 0; i < INSTANCES; i++) {
    EQUAL(health_of(gpus[i].device).restarts, CYCLES * COUNT(CYCLE));
    OK(cuhold_shutdown(gpus[i].instance, PATIENCE_MS));
  }
  EQUAL(child_count(), 0);
  check_no_leaks();
}
