// A host that ends with a library's work under way keeps its exit code.
#include "libraries.h"

static bench busy(void) {
  bench b = open_bench(NULL);
  new_model(&b, new_int(&b, 1), "crashes");
  OK(cuhold_function_launch(new_stream(b.gpu.device), function_of(&b, "await_file"), ARGS(TEXT("never"))));
  for (int i = 0; i < 500; i++) start(&b, "spin", ARGS(INT(1)));
  return b;
}

static void *leave(void *unused) { (void)unused, exit(7); }

TEST(exits_while_busy, HOST) { busy(), exit(7); }
TEST(exits_on_a_thread_while_busy, HOST) { busy(), join_thread(start_thread(leave, NULL)); }

TEST(every_ending_keeps_its_code, ANY) {
  static const char *const modes[] = {"in-process", "isolated"};
  for (size_t i = 0; i < COUNT(modes); i++) {
    setenv("CUHOLD_MODE", modes[i], 1);
    EQUAL(run_host("endings/exits_while_busy"), 7);
    EQUAL(run_host("endings/exits_on_a_thread_while_busy"), 7);
  }
}

typedef struct {
  const char *function;
  // How long it goes on, and how long it rests after each new page.
  int ms, pause_ms;
  bool exits_twice;
  const char *log;
} dawdling;

static void *leave_too(void *instance) {
  EVENTUALLY(cuhold_check(((cuhold_instance *)instance)->id) == CUHOLD_ERR_EXITING);
  exit(7);
}

static void exit_while_dawdling(void *context) {
  const dawdling *how = context;
  bench b = open_bench(NULL);
  start(&b, how->function, ARGS(INT(how->ms), INT(how->pause_ms), TEXT(how->log)));
  EVENTUALLY(*contents_of(how->log));
  if (how->exits_twice) start_thread(leave_too, &b.gpu.instance);
  exit(7);
}

static const char *log_at_exit(dawdling how) {
  how.log = text("%s/log", scratch_folder());
  EQUAL(run_child(exit_while_dawdling, &how), 7);
  return contents_of(how.log);
}

TEST(exit_waits_for_a_function_that_seems_to_be_compiling, IN_PROCESS) {
  const char *log = log_at_exit((dawdling){.function = "dawdle", .ms = 2000});
  SAME_TEXT(log, "began\nended\n");
}

TEST(so_does_a_second_thread_that_exits, IN_PROCESS) {
  const char *log = log_at_exit((dawdling){.function = "dawdle", .ms = 2000, .exits_twice = true});
  SAME_TEXT(log, "began\nended\n");
}

TEST(also_if_one_of_the_functions_threads_ends, IN_PROCESS) {
  const char *log = log_at_exit((dawdling){.function = "dawdle_beside_a_helper", .ms = 2000});
  SAME_TEXT(log, "began\nended\n");
}

TEST(but_not_for_one_that_waits_and_takes_a_page_now_and_then, IN_PROCESS) {
  const char *log = log_at_exit((dawdling){.function = "dawdle", .ms = PATIENCE_MS / 2, .pause_ms = 50});
  SAME_TEXT(log, "began\n");
}
