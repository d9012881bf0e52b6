// Callbacks that end their thread with pthread_exit, as those of a finalising interpreter do.
#include "recovery.h"

static void end_thread(void *unused) { pthread_exit(unused); }

static void end_in_watch(void *count, cuhold_status status) {
  OK(status);
  ++*(atomic_uint *)count;
  pthread_exit(NULL);
}

// Two watches end the thread, and a third still fires.
static void check_watches_go_on(uint64_t id, uint32_t when) {
  atomic_uint ended = 0;
  outcome later = {0};
  for (int i = 0; i < 2; i++) OK(cuhold_watch_callback(id, when, end_in_watch, &ended, &(cuhold_watch){0}));
  OK(cuhold_watch_callback(id, when, keep_outcome, &later, &(cuhold_watch){0}));
  EVENTUALLY(later.fired && ended == 2);
}

TEST(watches_go_on_after_one_ends_its_thread, ANY) {
  rig gpu = OPEN_ISOLATED();
  cuhold_pool pool;
  cuhold_pool_options options = {.struct_size = sizeof options, .ordinals = (uint32_t[]){0}, .ordinal_count = 1};
  check_watches_go_on(gpu.stream.id, CUHOLD_WHEN_DONE);
  OK(cuhold_pool_create(gpu.instance, &options, &pool));
  check_watches_go_on(pool.id, CUHOLD_WHEN_ROOM);
  finish(gpu.instance);
}

static void enter_and_end(void *device) {
  OK(cuhold_enter(*(cuhold_device *)device));
  pthread_exit(NULL);
}

TEST(a_stream_call_that_ends_its_thread_has_failed_and_left, IN_PROCESS) {
  rig gpu = open_rig();
  visit call = {.then = enter_and_end, .context = &gpu.device}, next = {0};
  queue_visit(gpu.stream, &call);
  queue_visit(gpu.stream, &next);
  FAILS(CUHOLD_ERR_DRIVER, cuhold_stream_wait(gpu.stream, PATIENCE_MS), "ended its thread");
  CHECK(call.starts == 1 && call.runs == 0 && next.runs == 1);
  check_usable(&gpu);
  finish(gpu.instance);
}

TEST(shutdown_goes_on_after_a_destructor_ends_its_thread, IN_PROCESS) {
  rig gpu = open_rig();
  visit base = {0}, top = {.then = end_thread};
  new_adopted(gpu.device, &top, NEEDS(new_adopted(gpu.device, &base, NULL, 0).id));
  finish(gpu.instance);
  CHECK(top.starts == 1 && top.runs == 0 && base.runs == 1 && base.state == CUHOLD_OK);
}

static int32_t end_in_first_try(void *tries, cuhold_device device) {
  (void)device;
  if (++*(atomic_uint *)tries == 1) pthread_exit(NULL);
  return 0;
}

TEST(a_restore_hook_that_ends_its_thread_costs_one_try, ANY) {
  rig gpu = OPEN_ISOLATED();
  atomic_uint tries = 0;
  OK(cuhold_device_auto_restart(gpu.device, end_in_first_try, NULL, &tries));
  OK(cuhold_device_abort(gpu.device));
  recover(&gpu);
  EQUAL(tries, 2);
  finish(gpu.instance);
}

static void end_in_first_message(void *count, uint32_t level, const char *message) {
  (void)level, (void)message;
  if (++*(atomic_uint *)count == 1) pthread_exit(NULL);
}

TEST(a_listener_that_ends_its_thread_gets_the_next_message, ANY) {
  cuhold_instance instance = new_instance();
  atomic_uint messages = 0;
  OK(cuhold_log_listen(instance, CUHOLD_LOG_INFO, end_in_first_message, &messages));
  new_device(instance, 0);
  EVENTUALLY(messages > 1);
  finish(instance);
}

static atomic_uint listed, cleaned;

static void end_in_list(void *value, const cuhold_handle_info *handle) {
  (void)handle;
  listed++;
  pthread_exit(value);
}

static void clean_up(void *unused) { (void)unused, cleaned++; }

static void *list_handles(void *gpu) {
  pthread_cleanup_push(clean_up, NULL);
  cuhold_handle_list(((rig *)gpu)->instance, end_in_list, gpu);
  pthread_cleanup_pop(0);
  return NULL;
}

// The shutdown releases the hook.
static void *shut_down(void *gpu) {
  OK(cuhold_device_auto_restart(((rig *)gpu)->device, end_in_first_try, end_thread, gpu));
  cuhold_shutdown(((rig *)gpu)->instance, PATIENCE_MS);
  return NULL;
}

TEST(a_function_that_is_called_on_the_hosts_thread_does_end_it, ANY) {
  rig gpu = OPEN_ISOLATED();
  void *value;
  EQUAL(pthread_join(start_thread(list_handles, &gpu), &value), 0);
  CHECK(value == &gpu && listed == 1 && cleaned == 1);
  check_usable(&gpu);
  EQUAL(pthread_join(start_thread(shut_down, &gpu), &value), 0);
  CHECK(value == &gpu);
  check_no_leaks();
}
