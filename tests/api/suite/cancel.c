// Host threads that are cancelled with pthread_cancel. A cancellation that unwound through cuhold would abort the
// process or leave a lock held, so it must wait until the call has returned.
#include "../../harness/support.h"

enum { STREAM_WAIT, DEVICE_WAIT, EVENT_WAIT, DOWNLOAD, LOAD, WAYS };

typedef struct {
  const rig *gpu;
  cuhold_event event;
  cuhold_buffer buffer;
  blob ptx;
  atomic_uint next_way;
} scene;

static void join_cancelled(pthread_t thread) {
  void *result;
  EQUAL(pthread_join(thread, &result), 0);
  CHECK(result == PTHREAD_CANCELED);
}

static void *wait_until_cancelled(void *context) {
  scene *s = context;
  cuhold_module module;
  int32_t value;
  unsigned way = s->next_way++;
  if (way == STREAM_WAIT) OK(cuhold_stream_wait(s->gpu->stream, CUHOLD_FOREVER));
  if (way == DEVICE_WAIT) OK(cuhold_device_wait(s->gpu->device, CUHOLD_FOREVER));
  if (way == EVENT_WAIT) OK(cuhold_event_wait(s->event, CUHOLD_FOREVER));
  if (way == DOWNLOAD) OK(cuhold_download(s->gpu->stream, s->buffer, 0, &value, sizeof value, CUHOLD_FOREVER));
  if (way == LOAD) OK(cuhold_module_load(s->gpu->device, s->ptx.data, s->ptx.bytes, &module));
  pthread_testcancel();
  return NULL;
}

TEST(a_thread_cancelled_in_a_wait_harms_nothing, ANY) {
  rig gpu = open_rig();
  scene s = {.gpu = &gpu, .buffer = new_buffer(gpu.device, 4), .ptx = read_file(MEAN)};
  pthread_t threads[WAYS];
  hold held = hold_stream(&gpu, gpu.stream);
  if (simulated) EVENTUALLY(sim_count("running") > 0);
  sleep_ms(MOMENT_MS);
  s.event = new_event(gpu.device);
  OK(cuhold_event_record(s.event, gpu.stream));
  for (int i = 0; i < WAYS; i++) threads[i] = start_thread(wait_until_cancelled, &s);
  EVENTUALLY(s.next_way == WAYS);
  sleep_ms(MOMENT_MS);
  for (int i = 0; i < WAYS; i++) EQUAL(pthread_cancel(threads[i]), 0);
  sleep_ms(MOMENT_MS);
  release(held);
  for (int i = 0; i < WAYS; i++) join_cancelled(threads[i]);
  check_usable(&gpu);
  finish(gpu.instance);
}

typedef struct {
  blob ptx;
  uint8_t *data;
  bool finished;
} job;

// Has no cancellation point of its own before the last line. The calls read from a helper process, start and join
// threads, and open and close descriptors.
static void *work_while_cancelled(void *context) {
  enum { BYTES = 20 * MiB };
  job *j = context;
  cuhold_module module;
  cuhold_watch watch;
  uint32_t count;
  int descriptor;
  EQUAL(pthread_cancel(pthread_self()), 0);
  OK(cuhold_device_count(&count));
  rig gpu = {.instance = new_instance()};
  gpu.device = new_device(gpu.instance, 0);
  gpu.stream = new_stream(gpu.device);
  OK(cuhold_module_load(gpu.device, j->ptx.data, j->ptx.bytes, &module));
  gpu.spin = new_kernel(module, "spin");
  cuhold_buffer buffer = new_buffer(gpu.device, BYTES);
  OK(cuhold_upload(gpu.stream, buffer, 0, j->data, BYTES, PATIENCE_MS));
  OK(spin_for(&gpu, gpu.stream, MOMENT_MS));
  OK(cuhold_watch_descriptor(gpu.stream.id, CUHOLD_WHEN_DONE, &descriptor, &watch));
  cuhold_status status = cuhold_close(watch.id);
  if (status != CUHOLD_ERR_CLOSED) OK(status);
  OK(cuhold_download(gpu.stream, buffer, 0, j->data, BYTES, PATIENCE_MS));
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  j->finished = true;
  pthread_testcancel();
  return NULL;
}

TEST(a_pending_cancellation_waits_until_each_call_has_returned, ANY) {
  job j = {.ptx = read_file(KERNELS), .data = noise(20 * MiB, 1)};
  join_cancelled(start_thread(work_while_cancelled, &j));
  CHECK(j.finished);
  check_no_leaks();
}
