// The limits of streams and their queues.
#include "../../harness/support.h"

typedef struct {
  rig gpu;
  cuhold_buffer counter;
  atomic_bool room, launched;
} queue;

static void note_room(void *context, cuhold_status status) {
  OK(status);
  ((queue *)context)->room = true;
}

static void *launch_patiently(void *context) {
  queue *q = context;
  OK(add_to(&q->gpu, q->gpu.stream, q->counter, 1));
  q->launched = true;
  return NULL;
}

TEST(streams_are_made_beside_a_running_kernel_and_stall_nobody, ANY) {
  rig gpu = open_rig(), beside = gpu;
  // With these, the driver's first table is nearly full.
  for (int i = 0; i < 28; i++) new_stream(gpu.device);
  hold held = hold_stream(&gpu, gpu.stream);
  sleep_ms(MOMENT_MS);
  for (int i = 0; i < 24; i++) beside.stream = new_stream(gpu.device);
  check_usable(&beside);
  release(held);
  if (simulated) EQUAL(sim_count("stalls"), 0);
  finish(gpu.instance);
}

TEST(a_full_queue_waits_or_times_out_with_nothing_queued, ANY) {
  queue q = {.gpu = open_rig()};
  cuhold_stream stream = q.gpu.stream;
  cuhold_watch watch;
  int accepted = 0;
  q.counter = new_buffer(q.gpu.device, 4);
  cuhold_buffer closed_when_full = new_buffer(q.gpu.device, 4);

  hold held = hold_stream(&q.gpu, stream);
  OK(add_to(&q.gpu, stream, closed_when_full, 1));
  OK(cuhold_stream_set_timeout(stream, 0));
  while (accepted < 10000 && add_to(&q.gpu, stream, q.counter, 1) == CUHOLD_OK) accepted++;
  BETWEEN(accepted, 1000, 4000);
  FAILS(CUHOLD_ERR_TIMEOUT, add_to(&q.gpu, stream, q.counter, 1000000), "queue");
  OK(cuhold_launch_check(stream, q.gpu.nothing, &(cuhold_launch_config)CUHOLD_LAUNCH_CONFIG_INIT, NULL, 0));
  OK(cuhold_close(closed_when_full.id));
  OK(cuhold_watch_callback(stream.id, CUHOLD_WHEN_ROOM, note_room, &q, &watch));

  double start = now_ms();
  OK(cuhold_stream_set_timeout(stream, MOMENT_MS));
  FAILS(CUHOLD_ERR_TIMEOUT, add_to(&q.gpu, stream, q.counter, 1000000), "queue");
  CHECK(now_ms() - start >= MOMENT_MS - 1);

  OK(cuhold_stream_set_timeout(stream, PATIENCE_MS));
  pthread_t waiting = start_thread(launch_patiently, &q);
  sleep_ms(MOMENT_MS);
  CHECK(!q.room && !q.launched);
  release(held);

  join_thread(waiting);
  EVENTUALLY(q.room);
  EQUAL(first_int(stream, q.counter), accepted + 1);
  if (simulated) EQUAL(sim_count("stalls"), 0);
  finish(q.gpu.instance);
}

enum { THREADS = 4, LAUNCHES = 5000 };

static void launch_many(void *context, unsigned index) {
  queue *q = context;
  for (int i = 0; i < LAUNCHES; i++) OK(add_to(&q->gpu, q->gpu.stream, q->counter, 1 + index));
}

TEST(threads_that_share_a_stream_lose_no_launch, ANY) {
  queue q = {.gpu = open_rig()};
  q.counter = new_buffer(q.gpu.device, 4);
  run_threads(THREADS, launch_many, &q);
  EQUAL(first_int(q.gpu.stream, q.counter), LAUNCHES * THREADS * (THREADS + 1) / 2);
  finish(q.gpu.instance);
}

// While other processes make contexts, the driver can take half a minute to release one that has had so many streams.
TEST(streams_past_the_limit_are_refused_until_one_closes, ALONE) {
  enum { LIMIT = 4096 };
  rig gpu = open_rig();
  cuhold_stream extra;
  for (int i = 1; i < LIMIT; i++) new_stream(gpu.device);
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_stream_create(gpu.device, &extra), text("%d", LIMIT));
  OK(cuhold_close(gpu.stream.id));
  EVENTUALLY(cuhold_stream_create(gpu.device, &gpu.stream) == CUHOLD_OK);
  check_usable(&gpu);
  finish(gpu.instance);
}

TEST(a_stream_starts_with_the_instances_timeout, SIM) {
  const uint8_t value = 1;
  cuhold_instance instance;
  cuhold_device device = new_impatient_device(&instance);
  cuhold_stream stream;
  cuhold_buffer buffer;
  cuhold_status status;
  EVENTUALLY(cuhold_stream_create(device, &stream) == CUHOLD_OK);
  EVENTUALLY(cuhold_buffer_alloc_uninit(device, 1, &buffer) == CUHOLD_OK);
  sim_inject("cuMemsetD8Async", 1, 0, CUHOLD_SIM_HANG);
  while ((status = cuhold_fill(stream, buffer, 0, 1, &value, 1)) == CUHOLD_OK) continue;
  FAILS(CUHOLD_ERR_TIMEOUT, status, text("%d ms", IMPATIENCE_MS));
  sim_release();
  check_contents(stream, buffer, 0, &value, 1);
  finish(instance);
}
