// A host's listener to the log.
#include "../../lifetime/recovery/recovery.h"

typedef struct {
  cuhold_instance instance;
  atomic_bool is_held; // The listener does not return while this is set.
  atomic_uint starts, returns;
  char lines[1 << 20]; // Each is "LEVEL message".
  atomic_size_t bytes;
} diary;

static void ignore(void *context, const cuhold_handle_info *handle) { (void)context, (void)handle; }

static void note(void *context, uint32_t level, const char *message) {
  diary *d = context;
  d->starts++;
  // This takes the instance's lock, under which many messages are written.
  cuhold_handle_list(d->instance, ignore, NULL);
  FAILS(CUHOLD_ERR_WOULD_DEADLOCK, cuhold_log_listen(d->instance, 0, NULL, NULL));
  while (d->is_held) sleep_ms(1);
  CHECK(d->bytes + strlen(message) + 8 < sizeof d->lines);
  d->bytes += sprintf(d->lines + d->bytes, "%u %s\n", level, message);
  d->returns++;
}

static bool has(diary *d, const char *fact) { return memmem(d->lines, d->bytes, fact, strlen(fact)); }

static void listen_with(diary *d, const cuhold_options *options, uint32_t level) {
  OK(cuhold_init(options, &d->instance));
  OK(cuhold_log_listen(d->instance, level, note, d));
}

// Logs one message at the level of info, with no GPU.
static void say_something(void) { OK(cuhold_shutdown(new_instance(), PATIENCE_MS)); }

TEST(the_log_tells_of_an_open_a_loss_a_restart_and_what_was_left_open, ANY) {
  static diary all, errors;
  listen_with(&all, NULL, CUHOLD_LOG_DEBUG);
  listen_with(&errors, NULL, CUHOLD_LOG_ERROR);
  rig gpu = open_rig();
  fault(&gpu);
  recover(&gpu);
  pid_t worker = worker_of(gpu.device);
  OK(cuhold_handle_label(new_buffer(gpu.device, 4096).id, "two\nlines"));
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  OK(cuhold_shutdown(all.instance, PATIENCE_MS));
  OK(cuhold_shutdown(errors.instance, PATIENCE_MS));

  SAYS(all.lines, "3 opened GPU 0 (");
  SAYS(all.lines, text("in a worker, process %d", worker));
  SAYS(all.lines, text("3 the worker, process %d, has ended", worker));
  SAYS(all.lines, "3 restarted GPU 0 in ");
  SAYS(all.lines, "\"two\\nlines\", 4096 bytes");
  SAYS(errors.lines, "1 GPU 0: the device is lost: the GPU faulted with " FAULT_CAUSE);
  SAYS(errors.lines, "\"poke\"");
  EQUAL(errors.returns, 1);
}

TEST(a_removed_listener_has_had_its_messages_and_leaves_no_thread, ANY) {
  static diary first, second;
  int threads = thread_count();
  listen_with(&first, NULL, CUHOLD_LOG_INFO);
  for (int i = 0; i < 50; i++) say_something();
  second.instance = first.instance;
  OK(cuhold_log_listen(first.instance, CUHOLD_LOG_INFO, note, &second));
  EQUAL(first.returns, 50);
  say_something();
  OK(cuhold_log_listen(first.instance, 0, NULL, NULL));
  EQUAL(second.returns, 1);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_log_listen(first.instance, 6, note, &first), "level 6");
  OK(cuhold_shutdown(first.instance, PATIENCE_MS));
  FAILS(CUHOLD_ERR_CLOSED, cuhold_log_listen(first.instance, CUHOLD_LOG_INFO, note, &first));
  EQUAL(first.starts + second.starts, 51);
  EVENTUALLY(thread_count() == threads);
}

static void replace_listener(void *context, unsigned index) {
  diary *d = context;
  if (index == 0) {
    OK(cuhold_log_listen(d->instance, CUHOLD_LOG_DEBUG, note, d));
    return;
  }
  for (int i = 0; i < 10; i++) sleep_ms(MOMENT_MS / 10), say_something();
  EQUAL(d->starts, 1);
  d->is_held = false;
}

TEST(a_change_of_level_still_gives_one_message_at_a_time, ANY) {
  static diary d = {.is_held = true};
  listen_with(&d, NULL, CUHOLD_LOG_INFO);
  say_something();
  EVENTUALLY(d.starts == 1);
  run_threads(2, replace_listener, &d);
  EVENTUALLY(d.returns >= 11);
  OK(cuhold_shutdown(d.instance, PATIENCE_MS));
}

TEST(a_stuck_listener_holds_up_only_its_own_removal_and_shutdown, ANY) {
  static diary removed = {.is_held = true}, shut = {.is_held = true}, slow = {.is_held = true};
  listen_with(&removed, OPTIONS(.call_timeout_ms = MOMENT_MS), CUHOLD_LOG_INFO);
  listen_with(&shut, NULL, CUHOLD_LOG_INFO);
  listen_with(&slow, NULL, CUHOLD_LOG_INFO);
  say_something();
  EVENTUALLY(removed.starts + shut.starts + slow.starts == 3);
  for (int i = 0; i < 1024 + 7; i++) say_something();
  slow.is_held = false;
  EVENTUALLY(has(&slow, "2 7 messages were dropped"));

  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_log_listen(removed.instance, 0, NULL, NULL), "listener");
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_shutdown(shut.instance, MOMENT_MS));
  removed.is_held = shut.is_held = false;
  OK(cuhold_shutdown(removed.instance, PATIENCE_MS));
  OK(cuhold_shutdown(shut.instance, PATIENCE_MS));
  EQUAL(removed.returns, 1);
  EQUAL(shut.returns, 1);
}

static void log_in_child(void *context) {
  static diary own;
  diary *inherited = context;
  unsigned before = inherited->starts;
  say_something();
  own.instance = inherited->instance;
  OK(cuhold_log_listen(own.instance, CUHOLD_LOG_INFO, note, &own));
  OK(cuhold_shutdown(own.instance, PATIENCE_MS));
  EQUAL(own.returns, 1);
  EQUAL(inherited->starts, before);
}

static atomic_bool is_over;

static void *chatter(void *unused) {
  while (!is_over) say_something();
  return unused;
}

static void count_only(void *context, uint32_t level, const char *message) {
  (void)level, (void)message, ((diary *)context)->starts++;
}

TEST(a_child_forked_amid_messages_has_only_its_own_listener, ANY) {
  static diary parent;
  parent.instance = new_instance();
  OK(cuhold_log_listen(parent.instance, CUHOLD_LOG_INFO, count_only, &parent));
  pthread_t thread = start_thread(chatter, NULL);
  EVENTUALLY(parent.starts > 0);
  for (int i = 0; i < 20; i++) EQUAL(run_child(log_in_child, &parent), 0);
  is_over = true;
  join_thread(thread);
  OK(cuhold_shutdown(parent.instance, PATIENCE_MS));
}

static diary at_exit = {.is_held = true};

static void let_go_during_exit(void) {
  at_exit.is_held = false;
  EVENTUALLY(at_exit.returns > 0);
  sleep_ms(MOMENT_MS);
  if (at_exit.starts != 1) _exit(1);
}

TEST(no_listener_is_called_once_exit_has_begun, ANY) {
  atexit(let_go_during_exit);
  listen_with(&at_exit, NULL, CUHOLD_LOG_INFO);
  say_something();
  say_something();
  EVENTUALLY(at_exit.starts == 1);
}
