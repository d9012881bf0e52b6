// A library's code that ends its worker, and what a restart leaves.
#include "libraries.h"

#define WORKER(...) OPTIONS(.mode = CUHOLD_MODE_ISOLATED, __VA_ARGS__)

TEST(a_function_that_dies_is_named_and_a_restart_cures_it, ANY) {
  static const char *const ways[][2] = {
      {"fault", FAULT_CAUSE},
      {"segfault", "a segmentation fault in the function \\\"die\\\""},
      {"abort", "an abort in the function \\\"die\\\""},
      {"exit", "a call to exit in the function \\\"die\\\""},
      {"exit elsewhere", "a call to exit"},
      {"loop", "hang_timeout_ms"},
  };
  bench b = open_bench(WORKER(.hang_timeout_ms = HANG_MS));
  for (size_t i = 0; i < COUNT(ways); i++) {
    cuhold_object model = new_model(&b, new_int(&b, 1), "m");
    cuhold_function function = function_of(&b, "count_of");
    FAILS(CUHOLD_ERR_DEVICE_LOST, CALL(b, "die", ARGS(TEXT(ways[i][0]))), ways[i][1],
          "Suspected: the function \"die\"");
    recover_bench(&b);
    FAILS(CUHOLD_ERR_STALE, cuhold_function_launch(b.gpu.stream, function, ARGS(OBJECT(model))), "restarted");
    FAILS(CUHOLD_ERR_STALE, CALL(b, "count_of", ARGS(OBJECT(model))), "restarted");
    OK(cuhold_close(model.id));
  }
  close_bench(&b);
}

TEST(a_library_that_crashes_or_hangs_as_it_loads_costs_only_a_worker, ANY) {
  bench b = open_bench(WORKER(.hang_timeout_ms = HANG_MS));
  cuhold_library library;
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_library_load(b.gpu.device, SO("crashes_at_load"), &library),
        "segmentation fault", "It was loading the library", "libcrashes_at_load.so");
  recover_bench(&b);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_library_load(b.gpu.device, SO("hangs_at_load"), &library),
        "it hung: a library's code", "libhangs_at_load.so");
  recover_bench(&b);
  close_bench(&b);
}

TEST(with_no_watchdog_a_load_that_hangs_ends_at_its_deadline, ANY) {
  bench b = open_bench(WORKER(.call_timeout_ms = 6 * HANG_MS));
  cuhold_library library;
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_library_load(b.gpu.device, SO("hangs_at_load"), &library), "deadline",
        "libhangs_at_load.so");
  recover_bench(&b);
  close_bench(&b);
}

TEST(so_does_a_destructor_that_crashes_or_hangs, ANY) {
  bench b = open_bench(WORKER(.hang_timeout_ms = HANG_MS));
  for (int hangs = 0; hangs < 2; hangs++) {
    OK(cuhold_close(new_model(&b, new_int(&b, 1), hangs ? "hangs" : "crashes").id));
    await_loss(b.gpu.device, "It was running the destructor of {anonymous}::Model");
    recover_bench(&b);
  }
  close_bench(&b);
}

TEST(a_destructor_that_faults_loses_the_device_without_any_further_work, ANY) {
  bench b = open_bench(WORKER());
  cuhold_object model = call(&b, "make_model", ARGS(cuhold_arg_null(), TEXT("faults"), TEXT(""))).object;
  OK(cuhold_close(model.id));
  await_loss(b.gpu.device, FAULT_CAUSE);
  recover_bench(&b);
  close_bench(&b);
}

TEST(a_librarys_globals_are_not_destroyed_as_its_worker_ends, ANY) {
  become_subreaper();
  const char *errors = text("%s/errors", scratch_folder());
  CHECK(freopen(errors, "w", stderr));
  bench b = open_bench(WORKER());
  call(&b, "crash_at_exit", NO_ARGS);
  new_model(&b, new_int(&b, 1), "m");
  close_bench(&b);
  SAME_TEXT(contents_of(b.log), "model m 1\n");
  SAME_TEXT(contents_of(errors), "");
}

TEST(after_a_fault_in_this_process_no_destructor_runs_and_a_worker_takes_over, ANY) {
  bench b = open_bench(OPTIONS(.mode = CUHOLD_MODE_AUTO));
  cuhold_buffer weights = new_int(&b, 1);
  cuhold_object model = new_model(&b, weights, "crashes");
  start(&b, "log_thread_end", ARGS(TEXT(b.log)));
  FAILS(CUHOLD_ERR_DEVICE_LOST, CALL(b, "die", ARGS(TEXT("fault"))), FAULT_CAUSE, "the function \"die\"");
  recover_bench(&b);
  CHECK(call(&b, "process", NO_ARGS).integer != getpid());
  OK(cuhold_close(weights.id));
  OK(cuhold_close(model.id));
  OK(cuhold_shutdown(b.gpu.instance, PATIENCE_MS));
  SAME_TEXT(contents_of(b.log), "");
}

static int32_t do_nothing(void *context, cuhold_status state, void *stream, const uint64_t *pointers) {
  return (void)context, (void)state, (void)stream, (void)pointers, 0;
}

TEST(an_abort_in_this_process_waits_for_a_function_before_it_destroys_its_object, ANY) {
  bench b = open_bench(OPTIONS(.mode = CUHOLD_MODE_IN_PROCESS));
  const char *go = text("%s.go", b.log);
  cuhold_object model = new_model(&b, new_int(&b, 1), "m");
  start(&b, "hold_with", ARGS(OBJECT(model), TEXT(go)));
  // The loss ends this at once.
  OK(cuhold_stream_call(b.gpu.stream, do_nothing, NULL, NULL, 0));
  sleep_ms(2 * MOMENT_MS);
  OK(cuhold_device_abort(b.gpu.device));
  OK(cuhold_close(model.id));
  sleep_ms(2 * MOMENT_MS);
  SAME_TEXT(contents_of(b.log), "");
  touch(go);
  recover_bench(&b);
  close_bench(&b);
  SAME_TEXT(contents_of(b.log), "model m 1\n");
}

static void compute_in_child(void *inherited) {
  bench b = *(bench *)inherited;
  FAILS(CUHOLD_ERR_FORKED, cuhold_library_function(b.library, "add", &(cuhold_function){0}), "forked");
  b.gpu.device = new_device(b.gpu.instance, 0);
  equip(&b.gpu);
  b.library = new_library(b.gpu.device, SO("sample"));
  EQUAL(call(&b, "weight", ARGS(OBJECT(new_model(&b, new_int(&b, 2), "child's")))).integer, 2);
  OK(cuhold_shutdown(b.gpu.instance, PATIENCE_MS));
}

TEST(a_child_forked_after_its_parent_called_a_library_calls_it_too, ANY) {
  bench b = open_bench(OPTIONS(.mode = CUHOLD_MODE_AUTO));
  cuhold_object model = new_model(&b, new_int(&b, 1), "parent's");
  EQUAL(run_child(compute_in_child, &b), 0);
  SAME_TEXT(contents_of(b.log), "model child's 2\n");
  EQUAL(call(&b, "weight", ARGS(OBJECT(model))).integer, 1);
  close_bench(&b);
}
