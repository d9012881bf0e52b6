// Children forked after CUDA was initialised, or while there are workers.
#include "recovery.h"

static void compute_in_a_worker(void *instance) {
  rig gpu = {.instance = *(cuhold_instance *)instance};
  gpu.device = new_device(gpu.instance, 0);
  equip(&gpu);
  CHECK(is_alive(worker_of(gpu.device)));
  check_usable(&gpu);
  fault(&gpu);
  recover(&gpu);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

static void fork_under(uint32_t mode) {
  rig gpu = OPEN(.mode = mode);
  EQUAL(run_child(compute_in_a_worker, &gpu.instance), 0);
  check_usable(&gpu);
  finish(gpu.instance);
}

TEST(a_child_computes_after_its_parent_has_opened_a_gpu, ANY) { fork_under(CUHOLD_MODE_AUTO); }

TEST(a_child_of_an_isolated_parent_has_a_worker_of_its_own, ANY) { fork_under(CUHOLD_MODE_ISOLATED); }

static void compute_in_a_new_instance(void *context) {
  cuhold_instance instance;
  (void)context;
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_AUTO), &instance));
  compute_in_a_worker(&instance);
}

TEST(a_child_computes_after_another_library_has_initialised_cuda, ANY) {
  EQUAL(DRIVER(cuInit, 0), 0);
  EQUAL(run_child(compute_in_a_new_instance, NULL), 0);
}

TEST(a_child_computes_though_cuhold_was_loaded_only_after_the_fork, ANY) {
  const char *driver = simulated ? SIM_LIBRARY : getenv("CUHOLD_DRIVER");
  setenv("DRIVER", driver ? driver : "libcuda.so.1", 1);
  EQUAL(shell("build/tests/late \"$DRIVER\""), 0);
}

typedef struct {
  int descriptors;
  uint8_t *pinned;
} before_the_fork;

static void look_and_scribble(void *context) {
  before_the_fork *before = context;
  EQUAL(descriptor_count(), before->descriptors);
  CHECK(!maps_file("memfd:cuhold"));
  CHECK(all_bytes_are(before->pinned, 0, MiB));
  memset(before->pinned, 0xcc, MiB);
}

TEST(a_child_keeps_no_descriptor_or_memory_that_its_parent_shares_with_a_worker, ANY) {
  before_the_fork before = {.descriptors = descriptor_count()};
  rig gpu = OPEN_ISOLATED(.flags = CUHOLD_STANDBY);
  cuhold_pinned pinned = new_pinned(gpu.device, MiB);
  cuhold_buffer buffer = new_buffer(gpu.device, MiB);
  before.pinned = memset(pinned_data(pinned), 0x5a, MiB);
  standby_of(gpu.device);
  CHECK(descriptor_count() > before.descriptors && maps_file("memfd:cuhold"));
  EQUAL(run_child(look_and_scribble, &before), 0);
  CHECK(all_bytes_are(before.pinned, 0x5a, MiB));
  OK(cuhold_upload_pinned(gpu.stream, buffer, 0, pinned, 0, MiB));
  check_contents(gpu.stream, buffer, 0, before.pinned, MiB);
  finish(gpu.instance);
}

static void *init_after(void *forker) {
  join_thread((pthread_t)forker);
  new_instance();
  _exit(0);
}

static void *fork_and_end(void *status) {
  pid_t child = fork();
  CHECK(child >= 0);
  if (child > 0) {
    EQUAL(waitpid(child, status, 0), child);
  } else {
    new_instance();
    start_thread(init_after, (void *)pthread_self());
  }
  return NULL;
}

TEST(the_end_of_the_thread_that_forked_is_not_taken_for_the_childs_exit, SIM) {
  int status = -1;
  join_thread(start_thread(fork_and_end, &status));
  EQUAL(status, 0);
}

static pthread_mutex_t hosts_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_locked, is_forking;

static void lock_for_fork(void) {
  is_forking = true;
  pthread_mutex_lock(&hosts_lock);
}

static void unlock_after_fork(void) { pthread_mutex_unlock(&hosts_lock); }

// Before cuhold is loaded, so that cuhold's handler is the first to run.
static void add_fork_handlers(void) { EQUAL(pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork), 0); }
__attribute__((section(".preinit_array"), used)) static void (*const before_libraries)(void) = add_fork_handlers;

static void *create_under_the_lock(void *device) {
  pthread_mutex_lock(&hosts_lock);
  is_locked = true;
  EVENTUALLY(is_forking);
  new_stream(*(cuhold_device *)device);
  pthread_mutex_unlock(&hosts_lock);
  return NULL;
}

static void leave_at_once(void *context) { _exit(context != NULL); }

TEST(a_hosts_fork_handler_may_wait_for_a_thread_that_calls_cuhold, SIM) {
  rig gpu = OPEN_ISOLATED();
  is_forking = false;
  pthread_t creating = start_thread(create_under_the_lock, &gpu.device);
  EVENTUALLY(is_locked);
  EQUAL(run_child(leave_at_once, NULL), 0);
  join_thread(creating);
  finish(gpu.instance);
}
