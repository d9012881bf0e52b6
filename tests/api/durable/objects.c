// Durable objects are made again by the calls that made them.
#include "durable.h"

#define MAKE(n, function, ...) \
  cuhold_function_call_durable((n).gpu->stream, function_of(&(n), function), ARGS(__VA_ARGS__), PATIENCE_MS, &made)

TEST(one_is_made_from_what_its_buffer_holds_then_and_forgets_later_calls, ANY) {
  rig gpu = OPEN_DURABLE();
  nursery n = open_nursery(&gpu, NODES(1));
  cuhold_buffer buffer = new_durable(&gpu, 8);
  cuhold_function make = function_of(&n, "make_root");
  const cuhold_arg args[] = {cuhold_arg_buffer_at(buffer, 4), TEXT("a"), TEXT(n.folder)};
  cuhold_result result;
  cuhold_value durable, ordinary;
  OK(cuhold_function_submit_durable(gpu.stream, make, args, COUNT(args), &result));
  OK(cuhold_result_wait(result, PATIENCE_MS, &durable));
  OK(cuhold_function_call(gpu.stream, make, args, COUNT(args), PATIENCE_MS, &ordinary));
  for (mishap how = FAULTED; how < HUNG; how++) {
    EQUAL(ASK(n, "bump", durable.object), 1);
    await_standby(&gpu);
    OK(cuhold_upload(gpu.stream, buffer, 4, &(int32_t){how + 1}, 4, PATIENCE_MS));
    EQUAL(ASK(n, "sum", durable.object), how);
    lose(&gpu, how);
    restart(&gpu);
    EQUAL(ASK(n, "sum", durable.object), how + 1);
    IS_STALE(ordinary.object), IS_STALE(result);
  }
  close_durable(&gpu);
}

TEST(a_chain_outlives_the_handles_of_its_needs_and_ends_in_order, ANY) {
  rig gpu = OPEN_DURABLE();
  nursery n = open_nursery(&gpu, NODES(1));
  cuhold_buffer buffers[] = {new_int(&gpu, 1), new_int(&gpu, 20), new_int(&gpu, 300)};
  cuhold_object a = new_root(&n, buffers[0], "a"), b = new_child(&n, a, buffers[1], "b");
  survive(&gpu, FAULTED);
  cuhold_object c = new_child(&n, b, buffers[2], "c");
  const uint64_t needs[] = {a.id, b.id, buffers[0].id, buffers[1].id, buffers[2].id, n.library.id};
  for (size_t i = 0; i < COUNT(needs); i++) OK(cuhold_close(needs[i]));
  survive(&gpu, KILLED);
  survive(&gpu, ABORTED);
  cuhold_library closed = n.library;
  OK(cuhold_library_load(gpu.device, NODES(1), &n.library));
  EQUAL(ASK(n, "sum", c), 321);
  EQUAL(ASK(n, "current", c), 300);
  FAILS(CUHOLD_ERR_CLOSED, cuhold_check(closed.id));
  const pid_t worker = worker_of(gpu.device);
  SAME_TEXT(log_of(&n, worker), "+a+b+c");
  OK(cuhold_close(c.id));
  EVENTUALLY(health_of(gpu.device).durable_bytes == 0);
  SAME_TEXT(log_of(&n, worker), "+a+b+c-c-b-a");
  close_durable(&gpu);
}

TEST(a_shutdown_after_a_restart_destroys_them_before_their_needs, ANY) {
  rig gpu = OPEN_DURABLE();
  nursery n = open_nursery(&gpu, NODES(1));
  cuhold_buffer buffer = new_int(&gpu, 1);
  cuhold_object a = new_root(&n, buffer, "a");
  new_child(&n, new_child(&n, a, buffer, "b"), buffer, "c");
  survive(&gpu, FAULTED);
  const pid_t worker = worker_of(gpu.device);
  close_durable(&gpu);
  SAME_TEXT(log_of(&n, worker), "+a+b+c-c-b-a");
}

// What is closed keeps the id of its twin, which is newer than that of the object that needs it.
TEST(so_does_one_after_their_needs_were_closed, ANY) {
  rig gpu = OPEN_DURABLE();
  nursery n = open_nursery(&gpu, NODES(1));
  cuhold_buffer buffers[] = {new_int(&gpu, 1), new_int(&gpu, 20)};
  cuhold_object a = new_root(&n, buffers[0], "a"), b = new_child(&n, a, buffers[1], "b");
  new_child(&n, b, buffers[1], "c");
  const uint64_t closed[] = {a.id, b.id, buffers[1].id};
  for (size_t i = 0; i < COUNT(closed); i++) OK(cuhold_close(closed[i]));
  survive(&gpu, FAULTED);
  const pid_t worker = worker_of(gpu.device);
  close_durable(&gpu);
  SAME_TEXT(log_of(&n, worker), "+a+b+c-c-b-a");
}

TEST(one_that_needs_anything_fleeting_is_refused, ANY) {
  const cuhold_status INVALID = CUHOLD_ERR_INVALID_ARGUMENT;
  rig gpu = OPEN_DURABLE();
  nursery n = open_nursery(&gpu, NODES(1)), fleeting = n;
  OK(cuhold_library_load(gpu.device, NODES(1), &fleeting.library));
  cuhold_buffer durable = new_int(&gpu, 1), ordinary = new_buffer(gpu.device, 4);
  cuhold_function make = function_of(&n, "make_root");
  const cuhold_arg good[] = {BUFFER(durable), TEXT("a"), TEXT(n.folder)}, bad[] = {BUFFER(ordinary), good[1], good[2]};
  cuhold_value parent;
  cuhold_object made = {1};
  OK(cuhold_handle_label(ordinary.id, "scratch"));
  OK(cuhold_function_call(gpu.stream, make, good, 3, PATIENCE_MS, &parent));
  FAILS(INVALID, MAKE(n, "make_root", bad[0], bad[1], bad[2]), "\"scratch\"", "not durable");
  FAILS(INVALID, MAKE(fleeting, "make_root", good[0], good[1], good[2]), "libnodes1.so", "not durable");
  FAILS(INVALID, MAKE(n, "make_child", OBJECT(parent.object), good[0], good[1]), "object", "not durable");
  FAILS(INVALID, MAKE(n, "fail", good[0]), "makes no object");
  FAILS(INVALID, MAKE(n, "make_root", good[0]));
  FAILS(INVALID, cuhold_function_submit_durable(gpu.stream, make, bad, 3, &(cuhold_result){0}), "not durable");
  FAILS(INVALID, cuhold_function_submit_durable(gpu.stream, make, NULL, 3, &(cuhold_result){0}), "NULL");
  FAILS(INVALID, cuhold_function_submit_durable(gpu.stream, make, good, 3, NULL), "NULL");
  FAILS(INVALID, cuhold_function_call_durable(gpu.stream, make, good, 3, PATIENCE_MS, NULL), "NULL");
  FAILS(INVALID, cuhold_function_check(gpu.stream, make, bad, 3, 2), "not durable");
  OK(cuhold_function_check(gpu.stream, make, bad, 3, 1));
  OK(cuhold_function_check(gpu.stream, make, good, 3, 2));
  EQUAL(made.id, 0);
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  SAME_TEXT(log_of(&n, driver_of(&gpu)), "+a");
  close_durable(&gpu);
}

TEST(a_call_that_failed_or_was_dropped_is_not_made_again, ANY) {
  rig gpu = OPEN_DURABLE();
  nursery n = open_nursery(&gpu, NODES(1));
  cuhold_buffer buffer = new_int(&gpu, 1);
  cuhold_function make = function_of(&n, "make_root");
  cuhold_object made;
  cuhold_result dropped, unwanted;
  sabotage(&n, "failed", "throw_once");
  FAILS(CUHOLD_ERR_FUNCTION, MAKE(n, "make_root", BUFFER(buffer), TEXT("failed"), TEXT(n.folder)), "told to throw");
  OK(cuhold_function_submit_durable(gpu.stream, make, ARGS(BUFFER(buffer), TEXT("u"), TEXT(n.folder)), &unwanted));
  OK(cuhold_close(unwanted.id));
  EVENTUALLY(strcmp(log_of(&n, driver_of(&gpu)), "+u-u") == 0);
  hold trap = set_trap(&gpu);
  OK(cuhold_function_submit_durable(gpu.stream, make, ARGS(BUFFER(buffer), TEXT("d"), TEXT(n.folder)), &dropped));
  spring(trap);
  restart(&gpu);
  FAILS(CUHOLD_ERR_STALE, cuhold_result_wait(dropped, PATIENCE_MS, &(cuhold_value){0}));
  SAME_TEXT(log_of(&n, worker_of(gpu.device)), "");
  OK(cuhold_close(buffer.id));
  EVENTUALLY(health_of(gpu.device).durable_bytes == 0);
  close_durable(&gpu);
}

static void check_making_goes_wrong(rig gpu, const char *how, bool is_lost) {
  nursery n = open_nursery(&gpu, NODES(1));
  cuhold_buffer buffer = new_int(&gpu, 1);
  cuhold_object before = new_root(&n, buffer, "before"), bad = new_child(&n, before, buffer, "bad");
  cuhold_object child = new_child(&n, bad, buffer, "child"), after = new_child(&n, before, buffer, "after");
  await_standby(&gpu);
  sabotage(&n, "bad", how);
  // A standby must make them again too.
  put_int(&gpu, buffer, 2);
  lose(&gpu, FAULTED);
  restart(&gpu);
  for (int turn = 0; turn < 2; turn++) {
    if (is_lost) IS_STALE(bad), IS_STALE(child);
    else EQUAL(ASK(n, "sum", child), 6);
    EQUAL(ASK(n, "sum", after), 4);
    if (turn == 0) survive(&gpu, KILLED);
  }
  OK(cuhold_close(bad.id));
  close_durable(&gpu);
}

TEST(one_whose_making_fails_once_is_tried_again, ANY) { check_making_goes_wrong(OPEN_DURABLE(), "throw_once", false); }

TEST(one_whose_making_keeps_failing_goes_stale_with_all_that_needs_it, ANY) {
  check_making_goes_wrong(OPEN_DURABLE(), "throw", true);
}

TEST(so_does_one_whose_making_crashes, ANY) { check_making_goes_wrong(OPEN_DURABLE(), "crash", true); }

TEST(so_does_one_whose_making_hangs, ANY) {
  check_making_goes_wrong(OPEN_DURABLE(.hang_timeout_ms = HANG_MS), "hang", true);
}

TEST(so_does_one_whose_buffer_is_lost, ANY) {
  rig gpu = OPEN_DURABLE();
  nursery n = open_nursery(&gpu, NODES(1));
  cuhold_buffer sound = new_int(&gpu, 1), torn = new_int(&gpu, 2), source = new_buffer(gpu.device, 4);
  cuhold_object a = new_root(&n, sound, "a"), b = new_child(&n, a, torn, "b"), c = new_child(&n, b, sound, "c");
  hold trap = set_trap(&gpu);
  OK(cuhold_copy(gpu.stream, torn, 0, source, 0, 4));
  spring(trap);
  restart(&gpu);
  IS_STALE(torn), IS_STALE(b), IS_STALE(c);
  EQUAL(ASK(n, "sum", a), 1);
  close_durable(&gpu);
}

TEST(one_is_made_after_an_interrupted_write_to_its_buffer_is_completed, ANY) {
  rig gpu = OPEN_DURABLE();
  nursery n = open_nursery(&gpu, NODES(1));
  cuhold_buffer buffer = new_int(&gpu, 1), variable = variable_of(new_durable_module(&gpu, OWN_KERNELS), "table");
  cuhold_object child = new_child(&n, new_root(&n, buffer, "a"), variable, "b");
  hold trap = set_trap(&gpu);
  OK(cuhold_fill(gpu.stream, buffer, 0, 4, &(int32_t){2}, 4));
  OK(cuhold_fill(gpu.stream, variable, 0, 4, &(int32_t){40}, 4));
  spring(trap);
  restart(&gpu);
  EQUAL(ASK(n, "sum", child), 42);
  close_durable(&gpu);
}
