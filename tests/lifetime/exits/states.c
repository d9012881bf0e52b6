// Reaches each state, and proves it.
#define _GNU_SOURCE
#include "host.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BROKEN = 99, MISSED = 75, WORKERS = 3, PATIENCE_MS = 60000 };

#define OK(call) expect(call, CUHOLD_OK)
#define IN_STATE(name) (strcmp(plan.state, name) == 0)

cell plan;
rig gpu;

static pthread_t threads[WORKERS];
static int thread_count;
static atomic_int threads_ended, jobs[WORKERS], callbacks;
static atomic_bool is_opening, is_ending;
// Exists while driver.c holds up a call.
static char hold_file[4096];

void fail(const char *what, const char *why) {
  dprintf(STDERR_FILENO, "%s: %s\n", what, why);
  _exit(BROKEN);
}

void expect(cuhold_status status, cuhold_status wanted) {
  if (status != wanted) fail(cuhold_status_name(status), status ? cuhold_last_error() : "the call should have failed");
}

void close_handle(uint64_t id) {
  cuhold_status status = cuhold_close(id);
  if (status != CUHOLD_ERR_CLOSED) OK(status);
}

static void expect_the_end(cuhold_status status) {
  if (!is_ending || (status != CUHOLD_ERR_EXITING && status != CUHOLD_ERR_CLOSED)) OK(status);
  threads_ended++;
}

static void start(void *(*body)(void *)) {
  int error = pthread_create(&threads[thread_count], NULL, body, &jobs[thread_count]);
  if (error) fail("pthread_create", strerror(error));
  thread_count++;
}

static cuhold_status launch(cuhold_stream stream, cuhold_kernel kernel, cuhold_buffer word) {
  cuhold_launch_config one = CUHOLD_LAUNCH_CONFIG_INIT;
  cuhold_arg args[] = {cuhold_arg_buffer(word), cuhold_arg_u64(plan.spin_ms * 1000000)};
  return cuhold_launch(stream, kernel, &one, args, kernel.id == gpu.count.id ? 1 : 2);
}

static cuhold_buffer new_word(void) {
  cuhold_buffer word;
  OK(cuhold_buffer_alloc(gpu.device, 4, &word));
  return word;
}

// Makes a stream and a buffer, computes, checks the answer and closes both.
static cuhold_status job(int32_t value) {
  cuhold_stream stream = {0};
  cuhold_buffer word = {0};
  cuhold_status status;
  int32_t answer;
  if (!(status = cuhold_stream_create(gpu.device, &stream)) && !(status = cuhold_buffer_alloc(gpu.device, 4, &word)) &&
      !(status = cuhold_upload(stream, word, 0, &value, 4, PATIENCE_MS)) &&
      !(status = launch(stream, gpu.count, word)) &&
      !(status = cuhold_download(stream, word, 0, &answer, 4, PATIENCE_MS)) && answer != value + 1)
    fail("a job", "the answer is wrong");
  close_handle(word.id);
  close_handle(stream.id);
  return status;
}

static void *work(void *counter) {
  atomic_int *done = counter;
  cuhold_status status;
  adopt_thread();
  while ((status = job(*done)) == CUHOLD_OK) ++*done;
  expect_the_end(status);
  return NULL;
}

static void *open_gpu(void *unused) {
  cuhold_device device;
  adopt_thread();
  is_opening = true;
  expect_the_end(cuhold_device_open(gpu.instance, 0, &device));
  return unused;
}

static void begin_opening(void) {
  start(open_gpu);
  while (!is_opening) usleep(200);
  if (!getenv("EXITS_HOLD")) return;
  snprintf(hold_file, sizeof hold_file, "%s/held", getenv("TMPDIR"));
  while (access(hold_file, F_OK) != 0) usleep(200);
}

static void prepare_gpu(void) {
  static char ptx[16384];
  FILE *file = fopen("tests/lifetime/exits/kernels.ptx", "r");
  if (!file) fail("tests/lifetime/exits/kernels.ptx", "cannot be opened; run from the repository's root");
  size_t bytes = fread(ptx, 1, sizeof ptx, file);
  fclose(file);
  OK(cuhold_device_open(gpu.instance, 0, &gpu.device));
  OK(cuhold_stream_create(gpu.device, &gpu.stream));
  OK(cuhold_stream_create(gpu.device, &gpu.side));
  OK(cuhold_module_load(gpu.device, ptx, bytes, &gpu.module));
  OK(cuhold_module_kernel(gpu.module, "count", &gpu.count));
  OK(cuhold_module_kernel(gpu.module, "spin", &gpu.spin));
  OK(cuhold_module_kernel(gpu.module, "fault", &gpu.fault));
  OK(job(41));
}

static void start_kernel(void) {
  cuhold_buffer started = new_word();
  OK(launch(gpu.stream, gpu.spin, started));
  for (int32_t value = 0; !value;) OK(cuhold_download(gpu.side, started, 0, &value, 4, PATIENCE_MS));
}

static void start_workers(void) {
  for (int i = 0; i < WORKERS; i++) start(work);
  for (int i = 0; i < WORKERS; i++)
    while (jobs[i] == 0) usleep(200);
}

static void watch(cuhold_stream stream, cuhold_callback callback) {
  cuhold_watch made;
  if (callback) OK(cuhold_watch_callback(stream.id, CUHOLD_WHEN_DONE, callback, NULL, &made));
}

// A lost device takes no new watch, so the fault waits until the watch is made.
static void lose_device(cuhold_callback callback) {
  cuhold_buffer go = new_word();
  OK(launch(gpu.stream, gpu.fault, go));
  watch(gpu.stream, callback);
  OK(launch(gpu.side, gpu.count, go));
  expect(cuhold_stream_wait(gpu.stream, PATIENCE_MS), CUHOLD_ERR_DEVICE_LOST);
}

static void end_thread_at_the_ending(void *unused, cuhold_status status) {
  (void)status;
  callbacks++;
  while (!is_ending) usleep(200);
  pthread_exit(unused);
}

static void start_callbacks(void) {
  for (int i = 0; i < 2; i++) watch(gpu.stream, end_thread_at_the_ending);
  while (callbacks == 0) usleep(200);
}

void reach_state(cuhold_instance instance, cuhold_callback callback) {
  gpu.instance = instance;
  if (IN_STATE("opening")) {
    begin_opening();
    return;
  }
  prepare_gpu();
  if (IN_STATE("kernel")) start_kernel();
  else if (IN_STATE("busy")) start_workers();
  else if (IN_STATE("lost")) lose_device(callback);
  else if (IN_STATE("callback")) start_callbacks();
  else if (!IN_STATE("idle")) fail(plan.state, "there is no such state");
  if (!IN_STATE("lost")) watch(gpu.side, callback);
}

void announce_state(void) {
  struct timespec now;
  usleep(plan.pause_us);
  if (threads_ended > 0) _exit(MISSED);
  if (IN_STATE("idle")) OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  if (IN_STATE("kernel")) expect(cuhold_stream_wait(gpu.stream, 0), CUHOLD_ERR_TIMEOUT);
  if (IN_STATE("lost")) expect(cuhold_check(gpu.device.id), CUHOLD_ERR_DEVICE_LOST);
  is_ending = true;
  clock_gettime(CLOCK_REALTIME, &now);
  dprintf(STDOUT_FILENO, "reached %s at %lld\n", plan.state, now.tv_sec * 1000LL + now.tv_nsec / 1000000);
  if (*hold_file) unlink(hold_file);
}

void shut_down(void) {
  // Only a kernel, a callback, or a driver that needs the loader's lock to open the GPU, may outlast a shutdown.
  uint32_t timeout_ms = IN_STATE("kernel") || IN_STATE("callback") || IN_STATE("opening") ? 100 : 15000;
  dprintf(STDOUT_FILENO, "shutdown gave %s\n", cuhold_status_name(cuhold_shutdown(gpu.instance, timeout_ms)));
  while (thread_count > 0) pthread_join(threads[--thread_count], NULL);
}
