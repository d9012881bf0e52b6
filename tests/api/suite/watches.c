// Learning of completion by a callback or a descriptor.
#include "../../harness/support.h"

#include <fcntl.h>
#include <poll.h>

typedef struct {
  atomic_uint calls;
  cuhold_status status;
  pthread_t thread;
} record;

static void note(void *context, cuhold_status status) {
  record *r = context;
  r->status = status;
  r->thread = pthread_self();
  r->calls++;
}

static cuhold_watch watch_with(uint64_t id, cuhold_callback callback, void *context) {
  cuhold_watch watch;
  OK(cuhold_watch_callback(id, CUHOLD_WHEN_DONE, callback, context, &watch));
  return watch;
}

static bool readable(int descriptor, int timeout_ms) {
  return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, timeout_ms) == 1;
}

TEST(a_callback_runs_once_when_the_work_is_done_unless_cancelled, ANY) {
  rig gpu = open_rig();
  cuhold_event event = new_event(gpu.device);
  cuhold_stream idle = new_stream(gpu.device);
  uint64_t ids[] = {gpu.stream.id, gpu.device.id, event.id};
  record fired[COUNT(ids)] = {0}, cancelled = {0}, at_once = {0};
  cuhold_watch watches[COUNT(ids)], refused;

  hold held = hold_stream(&gpu, gpu.stream);
  OK(cuhold_event_record(event, gpu.stream));
  for (size_t i = 0; i < COUNT(ids); i++) {
    watches[i] = watch_with(ids[i], note, &fired[i]);
    OK(cuhold_close(watch_with(ids[i], note, &cancelled).id));
  }
  watch_with(idle.id, note, &at_once);
  EVENTUALLY(at_once.calls == 1);
  OK(cuhold_close(event.id));
  sleep_ms(MOMENT_MS);
  for (size_t i = 0; i < COUNT(ids); i++) EQUAL(fired[i].calls, 0);
  release(held);

  for (size_t i = 0; i < COUNT(ids); i++) {
    EVENTUALLY(fired[i].calls > 0);
    EQUAL(fired[i].status, CUHOLD_OK);
    CHECK(!pthread_equal(fired[i].thread, pthread_self()));
    FAILS(CUHOLD_ERR_CLOSED, cuhold_close(watches[i].id));
  }
#define REFUSED(id, when, fact) \
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_watch_callback(id, when, note, &cancelled, &refused), fact)
  REFUSED(idle.id, 0, "when");
  REFUSED(idle.id, 99, "when");
  REFUSED(idle.id, CUHOLD_WHEN_LOST, "device");
  REFUSED(idle.id, CUHOLD_WHEN_RESTARTED, "device");
  REFUSED(gpu.device.id, CUHOLD_WHEN_ROOM, "stream");
  REFUSED(gpu.module.id, CUHOLD_WHEN_DONE, "module");
  REFUSED(gpu.instance.id, CUHOLD_WHEN_DONE, "instance");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_watch_callback(idle.id, CUHOLD_WHEN_DONE, note, &cancelled, NULL), "NULL");

  // Whoever wins the race, the result of the close says whether the callback runs.
  record raced = {0};
  unsigned too_late = 0;
  for (int i = 0; i < 2000; i++) {
    cuhold_watch watch = watch_with(idle.id, note, &raced);
    if (i % 4 == 0) sched_yield();
    too_late += cuhold_close(watch.id) == CUHOLD_ERR_CLOSED;
  }
  finish(gpu.instance);
  EQUAL(raced.calls, too_late);
  EQUAL(cancelled.calls, 0);
  for (size_t i = 0; i < COUNT(ids); i++) EQUAL(fired[i].calls, 1);
}

TEST(a_descriptor_gives_the_status_or_end_of_file, ANY) {
  rig gpu = open_rig();
  int firing, cancelled, dropped;
  cuhold_watch watch, cancel, drop;
  cuhold_status status = -1;
  release(hold_stream(&gpu, gpu.stream));
  int descriptors = descriptor_count();

  hold held = hold_stream(&gpu, gpu.stream);
  OK(cuhold_watch_descriptor(gpu.stream.id, CUHOLD_WHEN_DONE, &dropped, &drop));
  OK(cuhold_watch_descriptor(gpu.stream.id, CUHOLD_WHEN_DONE, &firing, &watch));
  OK(cuhold_watch_descriptor(gpu.stream.id, CUHOLD_WHEN_DONE, &cancelled, &cancel));
  CHECK(fcntl(firing, F_GETFD) & FD_CLOEXEC && fcntl(firing, F_GETFL) & O_NONBLOCK);
  // Firing this one must not raise SIGPIPE.
  close(dropped);
  OK(cuhold_close(cancel.id));
  CHECK(readable(cancelled, PATIENCE_MS));
  EQUAL(read(cancelled, &status, sizeof status), 0);
  CHECK(!readable(firing, MOMENT_MS));
  release(held);

  CHECK(readable(firing, PATIENCE_MS));
  EQUAL(read(firing, &status, sizeof status), sizeof status);
  EQUAL(status, CUHOLD_OK);
  FAILS(CUHOLD_ERR_CLOSED, cuhold_close(watch.id));
  close(firing);
  close(cancelled);
  EVENTUALLY(descriptor_count() == descriptors);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_watch_descriptor(gpu.add.id, CUHOLD_WHEN_DONE, &firing, &watch), "kernel");
  EQUAL(firing, -1);
  finish(gpu.instance);
}

typedef struct {
  rig gpu;
  handles h;
  cuhold_buffer counter;
  record next;
  atomic_bool entered, leave, left;
} scene;

static void call_back_in(void *context, cuhold_status status) {
  scene *s = context;
  cuhold_device device;
  OK(status);
  check_calls_fail(&s->h, WAITS | QUEUES, CUHOLD_ERR_WOULD_DEADLOCK, "callback");
  FAILS(CUHOLD_ERR_WOULD_DEADLOCK, cuhold_device_open(s->gpu.instance, 0, &device), "callback");
  FAILS(CUHOLD_ERR_WOULD_DEADLOCK, cuhold_shutdown(s->gpu.instance, PATIENCE_MS), "callback");

  EQUAL(properties_of(s->gpu.device).ordinal, 0);
  for (int kind = 0; kind < KINDS; kind++) OK(cuhold_close(s->h.id[kind]));
  OK(cuhold_stream_set_timeout(s->gpu.stream, 0));
  OK(add_to(&s->gpu, s->gpu.stream, s->counter, 8));
  OK(cuhold_event_record(new_event(s->gpu.device), s->gpu.stream));
  watch_with(s->gpu.stream.id, note, &s->next);
}

TEST(a_callback_may_close_and_queue_but_not_wait, ANY) {
  scene s = {.gpu = open_rig()};
  s.h = new_handles(&s.gpu);
  s.counter = new_buffer(s.gpu.device, 4);
  watch_with(s.gpu.stream.id, call_back_in, &s);
  EVENTUALLY(s.next.calls == 1);
  EQUAL(first_int(s.gpu.stream, s.counter), 8);
  finish(s.gpu.instance);
}

static void linger(void *context, cuhold_status status) {
  scene *s = context;
  OK(status);
  s->entered = true;
  EVENTUALLY(s->leave);
  sleep_ms(MOMENT_MS);
  s->left = true;
}

TEST(a_slow_callback_stops_no_stream_and_shutdown_waits_for_it, ANY) {
  scene s = {.gpu = open_rig()};
  watch_with(s.gpu.stream.id, linger, &s);
  EVENTUALLY(s.entered);
  watch_with(s.gpu.stream.id, note, &s.next);
  check_usable(&s.gpu);

  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_shutdown(s.gpu.instance, MOMENT_MS));
  s.leave = true;
  finish(s.gpu.instance);
  CHECK(s.left);
  // It had not started by the first shutdown's deadline.
  EQUAL(s.next.calls, 0);
}

TEST(shutdown_lets_pending_watches_fire, ANY) {
  rig gpu = open_rig();
  record fired = {0};
  cuhold_watch watch;
  cuhold_status status = -1;
  int descriptor;
  OK(spin_for(&gpu, gpu.stream, 2 * MOMENT_MS));
  watch_with(gpu.stream.id, note, &fired);
  OK(cuhold_watch_descriptor(gpu.device.id, CUHOLD_WHEN_DONE, &descriptor, &watch));
  finish(gpu.instance);
  EQUAL(fired.calls, 1);
  EQUAL(fired.status, CUHOLD_OK);
  EQUAL(read(descriptor, &status, sizeof status), sizeof status);
  EQUAL(status, CUHOLD_OK);
}
