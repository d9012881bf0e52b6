// GPU memory goes back: after a fault, after an abort, and when it is idle. A worker of another instance watches.
#include "recovery.h"

#include <inttypes.h>

// What a real driver takes or keeps for itself, as when a context's first kernel runs.
#define SLACK (simulated ? 0 : 64 * MiB)

static uint64_t free_bytes(const rig *observer) { return memory_of(observer->device).free_bytes; }

static cuhold_report end_of(const rig *gpu) {
  cuhold_report report = CUHOLD_REPORT_INIT;
  OK(cuhold_shutdown_report(gpu->instance, PATIENCE_MS, &report));
  return report;
}

static void check_memory_returns(uint32_t mode, void (*lose)(const rig *), bool can_restart) {
  rig observer = OPEN_ISOLATED();
  const uint64_t before = free_bytes(&observer), bytes = before / 5 * 3;
  rig gpu = OPEN(.mode = mode);
  OK(cuhold_buffer_alloc_uninit(gpu.device, bytes, &(cuhold_buffer){0}));
  CHECK(free_bytes(&observer) <= before - bytes);
  check_usable(&gpu);
  lose(&gpu);
  if (can_restart) {
    recover(&gpu);
    OK(cuhold_buffer_alloc_uninit(gpu.device, bytes, &(cuhold_buffer){0}));
  }
  EQUAL(end_of(&gpu).abandoned, 0);
  EVENTUALLY(free_bytes(&observer) + SLACK >= before);
  printf("free before %" PRIu64 " MiB, after %" PRIu64 " MiB\n", before / MiB, free_bytes(&observer) / MiB);
  finish(observer.instance);
}

static void abort_device(const rig *gpu) { OK(cuhold_device_abort(gpu->device)); }

static void abort_during_a_kernel(const rig *gpu) {
  OK(spin_for(gpu, gpu->stream, 100));
  if (simulated) EVENTUALLY(sim_count("running") > 0 || health_of(gpu->device).busy_streams == 0);
  abort_device(gpu);
}

TEST(after_a_fault_in_auto_mode, ALONE) { check_memory_returns(CUHOLD_MODE_AUTO, fault, true); }

TEST(after_a_fault_in_process, ALONE) { check_memory_returns(CUHOLD_MODE_IN_PROCESS, fault, false); }

TEST(after_a_fault_in_a_worker, ALONE) { check_memory_returns(CUHOLD_MODE_ISOLATED, fault, true); }

TEST(after_an_idle_abort_in_auto_mode, ALONE) { check_memory_returns(CUHOLD_MODE_AUTO, abort_device, true); }

TEST(after_aborting_a_kernel_that_ends_in_process, ALONE) {
  check_memory_returns(CUHOLD_MODE_IN_PROCESS, abort_during_a_kernel, true);
}

TEST(when_it_is_trimmed_or_has_been_idle, ALONE) {
  rig observer = OPEN_ISOLATED(), gpu = OPEN_ISOLATED();
  const uint64_t before = free_bytes(&observer);
  cuhold_buffer buffer;
  for (int is_asked = 0; is_asked < 2; is_asked++) {
    OK(cuhold_buffer_alloc_uninit(gpu.device, before / 5, &buffer));
    CHECK(free_bytes(&observer) + SLACK < before);
    OK(cuhold_close(buffer.id));
    if (is_asked) OK(cuhold_device_trim(gpu.device));
    else EVENTUALLY(free_bytes(&observer) + SLACK >= before);
    CHECK(free_bytes(&observer) + SLACK >= before);
  }
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  finish(observer.instance);
}
