// Long runs leave the process as large as they found it.
#include "../../harness/support.h"

#include <sys/resource.h>

// Allocators and the driver keep some memory for reuse.
#define SLACK (8 * MiB)

typedef struct {
  cuhold_instance instance;
  cuhold_kernel mean[4];
} shared;

static void run_job(void *context, unsigned ordinal) {
  shared *s = context;
  cuhold_device device = new_device(s->instance, ordinal);
  cuhold_stream stream = new_stream(device);
  check_mean(device, stream, s->mean[ordinal]);
  OK(cuhold_close(stream.id));
  OK(cuhold_close(device.id));
}

TEST(a_thread_for_each_job_leaves_nothing_behind, ANY) {
  shared s = {.instance = new_instance()};
  uint32_t gpus;
  setenv("CUHOLD_SIM_DEVICES", "4", 1);
  OK(cuhold_device_count(&gpus));
  if (gpus > COUNT(s.mean)) gpus = COUNT(s.mean);
  for (uint32_t i = 0; i < gpus; i++) {
    cuhold_device device = new_device(s.instance, i);
    s.mean[i] = new_kernel(new_module(device, MEAN), "mean");
    // The threads that feed streams start as more streams are open at once, up to a limit. Reach it before counting.
    cuhold_stream streams[64];
    for (size_t j = 0; j < COUNT(streams); j++) streams[j] = new_stream(device);
    for (size_t j = 0; j < COUNT(streams); j++) OK(cuhold_close(streams[j].id));
    OK(cuhold_close(device.id));
  }
  for (int round = 0; round < 30; round++) run_threads(gpus, run_job, &s);
  int threads = thread_count(), descriptors = descriptor_count();
  int64_t resident = resident_bytes();

  for (int round = 0; round < 300; round++) run_threads(gpus, run_job, &s);
  EVENTUALLY(thread_count() <= threads);
  BETWEEN(descriptor_count(), 0, descriptors);
  BETWEEN(resident_bytes(), 0, resident + SLACK);
  if (simulated) EQUAL(sim_count("retains"), gpus);
  finish(s.instance);
}

static bool driver_is_left_alone(void) {
  int64_t calls = sim_count("calls");
  sleep_ms(4 * MOMENT_MS);
  return sim_count("calls") == calls;
}

TEST(opening_a_gpu_again_calls_no_driver, SIM) {
  cuhold_instance instance = new_instance();
  OK(cuhold_close(new_device(instance, 0).id));
  // The executor tidies up after it has answered.
  EVENTUALLY(driver_is_left_alone());
  sim_inject(NULL, 1, 0, CUHOLD_SIM_HANG);
  for (int i = 0; i < 1000; i++) OK(cuhold_close(new_device(instance, 0).id));
  EQUAL(sim_count("injected"), 0);
  sim_release();
  finish(instance);
}

static void churn_streams_and_events(cuhold_device device, int count) {
  for (int i = 1; i <= count; i++) {
    cuhold_stream stream = new_stream(device);
    cuhold_event event = new_event(device);
    OK(cuhold_event_record(event, stream));
    OK(cuhold_close(i % 2 ? event.id : stream.id));
    OK(cuhold_close(i % 2 ? stream.id : event.id));
    if (i % 100 == 0) OK(cuhold_device_wait(device, PATIENCE_MS));
  }
}

TEST(a_hundred_thousand_streams_and_events_leave_nothing_behind, ANY) {
  cuhold_instance instance = new_instance();
  cuhold_device device = new_device(instance, 0);
  churn_streams_and_events(device, 5000);
  int64_t resident = resident_bytes();
  churn_streams_and_events(device, 95000);
  BETWEEN(resident_bytes(), 0, resident + SLACK);
  // A few may be kept for reuse.
  if (simulated) EVENTUALLY(sim_count("streams") + sim_count("events") < 500);
  finish(instance);
}

static int64_t free_on_gpu(void) {
  size_t free_bytes, total_bytes;
  EQUAL(DRIVER(cuMemGetInfo_v2, &free_bytes, &total_bytes), 0);
  return free_bytes;
}

// Each round pins staging memory, which takes hardware tens of milliseconds, so a few threads share the rounds.
enum { ROUND_THREADS = 4 };

static void allocate_and_shut_down(void *all_rounds, unsigned index) {
  for (unsigned round = index; round < *(unsigned *)all_rounds; round += ROUND_THREADS) {
    cuhold_instance instance = new_instance();
    cuhold_device device = new_device(instance, 0);
    cuhold_report report = CUHOLD_REPORT_INIT;
    new_stream(device);
    new_buffer(device, MiB);
    OK(cuhold_shutdown_report(instance, PATIENCE_MS, &report));
    EQUAL(report.buffer_bytes, MiB);
  }
}

TEST(a_thousand_instances_free_all_under_the_hosts_context, ALONE | IN_PROCESS) {
  EQUAL(DRIVER(cuCtxSetCurrent, retain_context(0)), 0);
  run_threads(ROUND_THREADS, allocate_and_shut_down, &(unsigned){40});
  int threads = thread_count(), descriptors = descriptor_count();
  int64_t resident = resident_bytes(), available = free_on_gpu();

  run_threads(ROUND_THREADS, allocate_and_shut_down, &(unsigned){1000});
  if (simulated) EQUAL(sim_count("allocations"), 0);
  BETWEEN(free_on_gpu(), available - SLACK, INT64_MAX);
  BETWEEN(descriptor_count(), 0, descriptors);
  BETWEEN(resident_bytes(), 0, resident + SLACK);
  EVENTUALLY(thread_count() <= threads);
  EQUAL(DRIVER(cuDevicePrimaryCtxRelease_v2, 0), 0);
  check_no_leaks();
}

static void ignore(void *context, cuhold_status status) { (void)context, (void)status; }

// Does what starts each of cuhold's threads: a large copy and a watch.
static rig open_and_exercise(void) {
  enum { BYTES = 20 * MiB };
  rig gpu = open_rig();
  cuhold_buffer buffer = new_buffer(gpu.device, BYTES);
  uint8_t *data = noise(BYTES, 1);
  cuhold_watch watch;
  OK(cuhold_upload(gpu.stream, buffer, 0, data, BYTES, PATIENCE_MS));
  OK(cuhold_watch_callback(gpu.stream.id, CUHOLD_WHEN_DONE, ignore, NULL, &watch));
  check_contents(gpu.stream, buffer, 0, data, BYTES);
  free(data);
  return gpu;
}

TEST(the_last_shutdown_gives_back_threads_and_descriptors, SIM) {
  // What the driver keeps for itself is counted from the start.
  retain_context(0);
  int threads = thread_count(), descriptors = descriptor_count();
  rig gpu = open_and_exercise();
  CHECK(thread_count() > threads);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  EVENTUALLY(thread_count() <= threads);
  EQUAL(descriptor_count(), descriptors);
  EQUAL(DRIVER(cuDevicePrimaryCtxRelease_v2, 0), 0);
  check_no_leaks();
}

TEST(a_shutdown_that_timed_out_gives_everything_back_with_no_second_call, SIM) {
  enum { BYTES = 40 * MiB };
  uint8_t *data = noise(BYTES, 1);
  retain_context(0);
  int threads = thread_count(), descriptors = descriptor_count(), descriptor;
  int64_t resident = resident_bytes();
  rig gpu = open_rig();
  cuhold_watch watch;
  memset(pinned_data(new_pinned(gpu.device, BYTES)), 1, BYTES);
  OK(cuhold_upload(gpu.stream, new_buffer(gpu.device, BYTES), 0, data, BYTES, PATIENCE_MS));
  OK(spin_for(&gpu, gpu.stream, 4 * MOMENT_MS));
  OK(cuhold_watch_callback(gpu.stream.id, CUHOLD_WHEN_DONE, ignore, NULL, &watch));
  OK(cuhold_watch_descriptor(gpu.stream.id, CUHOLD_WHEN_DONE, &descriptor, &watch));
  close(descriptor);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_shutdown(gpu.instance, 0));

  EVENTUALLY(thread_count() <= threads);
  EVENTUALLY(descriptor_count() == descriptors);
  // The pinned buffer and the staging memory have been touched, so this sees whether either is still mapped.
  EVENTUALLY(resident_bytes() <= resident + (int64_t)SLACK);
  EQUAL(DRIVER(cuDevicePrimaryCtxRelease_v2, 0), 0);
  check_no_leaks();
}

static bool sleeps_for_a_while(void) {
  struct rusage before, after;
  int64_t calls = sim_count("calls");
  getrusage(RUSAGE_SELF, &before);
  sleep_ms(500);
  getrusage(RUSAGE_SELF, &after);
  long switches = after.ru_nvcsw - before.ru_nvcsw;
  double used_ms =
      (after.ru_utime.tv_sec - before.ru_utime.tv_sec + after.ru_stime.tv_sec - before.ru_stime.tv_sec) * 1e3 +
      (after.ru_utime.tv_usec - before.ru_utime.tv_usec + after.ru_stime.tv_usec - before.ru_stime.tv_usec) / 1e3;
  return sim_count("calls") == calls && switches <= 2 && used_ms < 20;
}

TEST(an_idle_instance_neither_spins_nor_polls, SIM) {
  rig gpu = open_and_exercise();
  EVENTUALLY(sleeps_for_a_while());
  check_usable(&gpu);
  finish(gpu.instance);
}
