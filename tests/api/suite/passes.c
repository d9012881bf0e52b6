// The main job: a pool of threads averages two arrays on every GPU, pass after pass.
#include "../../harness/support.h"

enum { PASSES = 50, LAUNCHES = 10, THREADS = 6, MAX_GPUS = 64 };

typedef struct {
  uint32_t gpus;
  size_t count;
  // Longer than `count`: each job starts at an offset of its own, so that no result fits another job.
  double *a, *b;
  cuhold_instance instance;
  cuhold_kernel mean[MAX_GPUS];
  atomic_uint next_job, checked;
} work;

static void average(work *w, uint32_t ordinal, const double *a, const double *b, double *c) {
  uint64_t bytes = w->count * sizeof *a;
  cuhold_device device = new_device(w->instance, ordinal);
  cuhold_stream stream = new_stream(device);
  cuhold_buffer x = new_buffer(device, bytes), y = new_buffer(device, bytes), z = new_buffer(device, bytes);
  OK(cuhold_upload(stream, x, 0, a, bytes, PATIENCE_MS));
  OK(cuhold_upload(stream, y, 0, b, bytes, PATIENCE_MS));
  for (int i = 0; i < LAUNCHES; i++)
    OK(launch(stream, w->mean[ordinal], w->count,
              ARGS(cuhold_arg_buffer(x), cuhold_arg_buffer(y), cuhold_arg_buffer(z), cuhold_arg_i32(w->count))));
  OK(cuhold_download(stream, z, 0, c, bytes, PATIENCE_MS));
  uint64_t ids[] = {device.id, stream.id, x.id, y.id, z.id};
  for (size_t i = 0; i < COUNT(ids); i++) OK(cuhold_close(ids[i]));
}

static void take_jobs(void *context, unsigned thread) {
  work *w = context;
  double *c = malloc(w->count * sizeof *c);
  CHECK(c);
  for (unsigned job; (job = w->next_job++) < PASSES * w->gpus; w->checked++) {
    const double *a = w->a + job, *b = w->b + job;
    average(w, job % w->gpus, a, b, c);
    for (size_t i = 0; i < w->count; i++)
      if (c[i] != (a[i] + b[i]) / 2)
        fail_at(__FILE__, __LINE__, "thread %u, job %u: element %zu is %f, not %f", thread, job, i, c[i],
                (a[i] + b[i]) / 2);
  }
  free(c);
}

static void run_passes(uint32_t gpus) {
  work w = {.gpus = gpus, .count = simulated ? 1000 : 100 * 400 * 400, .instance = new_instance()};
  size_t length = w.count + PASSES * gpus;
  BETWEEN(gpus, 1, MAX_GPUS);
  CHECK((w.a = malloc(length * sizeof *w.a)) && (w.b = malloc(length * sizeof *w.b)));
  for (size_t i = 0; i < length; i++) w.a[i] = i * 0.75, w.b[i] = i % 1009;
  for (uint32_t i = 0; i < gpus; i++) w.mean[i] = new_kernel(new_module(new_device(w.instance, i), MEAN), "mean");

  run_threads(THREADS, take_jobs, &w);
  EQUAL(w.checked, PASSES * gpus);

  cuhold_report report = CUHOLD_REPORT_INIT;
  OK(cuhold_shutdown_report(w.instance, PATIENCE_MS, &report));
  EQUAL(report.contexts, gpus);
  check_no_leaks();
  for (uint32_t i = 0; simulated && i < gpus; i++) {
    EQUAL(sim_count_on("retains", i), 1);
    EQUAL(sim_count_on("launches", i), PASSES * LAUNCHES);
  }
}

TEST(fifty_passes_over_four_gpus_are_right, SIM) {
  setenv("CUHOLD_SIM_DEVICES", "4", 1);
  run_passes(4);
}

TEST(fifty_passes_over_every_gpu_are_right, ANY) {
  uint32_t gpus;
  OK(cuhold_device_count(&gpus));
  run_passes(gpus);
}
