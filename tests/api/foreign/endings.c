// Exchanged memory is kept for as long as any work can use it, also when that work is hard to see.
#include "tensors.h"

enum { RELAXED = 2 };

TEST(a_launch_with_a_borrowed_address_as_a_number_holds_the_release_back, IN_PROCESS) {
  neighbour n = open_neighbour();
  visit released = {0};
  cuhold_buffer shared = borrow(&n, &released);
  OK(cuhold_stream_wait(n.gpu.stream, PATIENCE_MS));
  hold held = hold_stream(&n.gpu, n.gpu.stream);
  OK(launch(n.gpu.stream, n.gpu.add, 1, ARGS(cuhold_arg_u64(n.memory), cuhold_arg_i32(5), cuhold_arg_i32(1))));
  OK(cuhold_close(shared.id));
  sleep_ms(4 * MOMENT_MS);
  EQUAL(released.starts, 0);
  release(held);
  EVENTUALLY(released.runs == 1);
  EQUAL(their_read(n.stream, n.memory), 5);
  close_neighbour(&n);
}

TEST(a_tensor_that_stranded_work_may_write_is_abandoned_and_never_deleted, SIM | IN_PROCESS) {
  neighbour n = open_neighbour();
  DLManagedTensorVersioned theirs = their_tensor(&n);
  cuhold_buffer taken = take(&n, &theirs, VERSIONED);
  cuhold_report report = CUHOLD_REPORT_INIT;
  keep_busy(&n, n.stream);
  OK(cuhold_stream_follow_foreign(n.gpu.stream, n.stream));
  OK(add_to(&n.gpu, n.gpu.stream, taken, 5));
  OK(cuhold_stream_precede_foreign(n.gpu.stream, n.stream, PATIENCE_MS));
  OK(cuhold_device_abort(n.gpu.device));
  OK(cuhold_close(taken.id));
  restart(&n.gpu);
  OK(cuhold_shutdown_report(n.gpu.instance, PATIENCE_MS, &report));
  EQUAL(deletions, 0);
  CHECK(report.abandoned > 0);
  let_go(&n);
  EQUAL(their_read(n.stream, n.memory), 5);
  EQUAL(deletions, 0);
}

TEST(a_loan_that_ends_after_an_abort_still_waits_for_its_users_stream, SIM | IN_PROCESS) {
  neighbour n = open_neighbour();
  DLManagedTensorVersioned *given = give(&n, INTS(BUFFER(new_six_ints(&n.gpu))));
  const uint64_t address = given->dl_tensor.data;
  lose(&n.gpu, ABORTED);
  restart(&n.gpu);
  // Time for the old link to free all that it can.
  sleep_ms(4 * MOMENT_MS);
  keep_busy(&n, n.stream);
  their_add(&n, n.stream, address, 7);
  const int64_t allocations = sim_count("own:allocations");
  given->deleter(given);
  sleep_ms(4 * MOMENT_MS);
  EQUAL(sim_count("own:allocations"), allocations);
  EQUAL(sim_count("violations"), 0);
  let_go(&n);
  EQUAL(DRIVER(cuStreamSynchronize, n.stream), 0);
  EVENTUALLY(sim_count("own:allocations") < allocations);
  close_neighbour(&n);
}

TEST(a_tensor_deleted_during_a_capture_stays_for_the_graph_and_its_stream_may_go, IN_PROCESS) {
  neighbour n = open_neighbour();
  cuhold_buffer buffer = new_six_ints(&n.gpu);
  void *brief, *tensor, *graph, *executable;
  EQUAL(DRIVER(cuStreamCreate, &brief, 1), 0);
  OK(cuhold_buffer_to_dlpack(n.gpu.stream, INTS(BUFFER(buffer)), VERSIONED, brief, PATIENCE_MS, &tensor));
  OK(cuhold_close(buffer.id));
  DLManagedTensorVersioned *given = tensor;
  const uint64_t address = given->dl_tensor.data;
  EQUAL(DRIVER(cuStreamSynchronize, brief), 0);
  EQUAL(DRIVER(cuStreamBeginCapture_v2, brief, RELAXED), 0);
  their_add(&n, brief, address, 7);
  given->deleter(given);
  EQUAL(DRIVER(cuStreamEndCapture, brief, &graph), 0);
  EQUAL(DRIVER(cuStreamDestroy_v2, brief), 0);
  sleep_ms(4 * MOMENT_MS);
  EQUAL(memory_of(n.gpu.device).buffer_bytes, 24);
  EQUAL(DRIVER(cuGraphInstantiateWithFlags, &executable, graph, (uint64_t)0), 0);
  EQUAL(DRIVER(cuGraphLaunch, executable, n.stream), 0);
  EQUAL(their_read(n.stream, address), 7);
  EQUAL(DRIVER(cuGraphExecDestroy, executable), 0);
  EQUAL(DRIVER(cuGraphDestroy, graph), 0);
  close_neighbour(&n);
}

static void delete_tensor(void *context) {
  DLManagedTensorVersioned *given = *(DLManagedTensorVersioned **)context;
  given->deleter(given);
}

// As when a library's result, which cuhold borrows, keeps a later input of cuhold's alive.
TEST(a_shutdown_ends_when_an_older_release_is_what_deletes_a_newer_tensor, IN_PROCESS) {
  neighbour n = open_neighbour();
  DLManagedTensorVersioned *given;
  visit released = {.then = delete_tensor, .context = &given};
  borrow(&n, &released);
  given = give(&n, INTS(BUFFER(new_six_ints(&n.gpu))));
  close_neighbour(&n);
  EQUAL(released.runs, 1);
}

// The other library's copy of a 7 from a tensor is stuck behind its kernel when it begins a capture and deletes that.
static void delete_in_a_capture(const neighbour *n) {
  cuhold_buffer buffer = new_durable(&n->gpu, 6 * sizeof(int32_t));
  OK(cuhold_fill(n->gpu.stream, buffer, 0, 6 * sizeof(int32_t), &(int32_t){7}, sizeof(int32_t)));
  DLManagedTensorVersioned *given = give(n, INTS(BUFFER(buffer)));
  keep_busy(n, n->stream);
  EQUAL(DRIVER(cuMemcpyDtoDAsync_v2, n->memory, given->dl_tensor.data, sizeof(int32_t), n->stream), 0);
  EQUAL(DRIVER(cuStreamBeginCapture_v2, n->stream, RELAXED), 0);
  given->deleter(given);
}

static void discard_capture(void *raw_stream) {
  void *graph;
  EQUAL(DRIVER(cuStreamEndCapture, raw_stream, &graph), 0);
  EQUAL(DRIVER(cuGraphDestroy, graph), 0);
}

TEST(a_shutdown_waits_for_the_work_before_a_capture_in_which_a_tensor_was_deleted, IN_PROCESS) {
  neighbour n = open_neighbour();
  delete_in_a_capture(&n);
  discard_capture(n.stream);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_shutdown(n.gpu.instance, 4 * MOMENT_MS));
  let_go(&n);
  EQUAL(their_read(n.stream, n.memory), 7);
  close_neighbour(&n);
}

TEST(a_shutdown_during_that_capture_spoils_it_and_still_waits, SIM | IN_PROCESS) {
  enum { CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901 };
  neighbour n = open_neighbour();
  void *graph;
  delete_in_a_capture(&n);
  const int64_t waits = sim_count("calls:cuCtxSynchronize");
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_shutdown(n.gpu.instance, 4 * MOMENT_MS));
  EVENTUALLY(sim_count("calls:cuCtxSynchronize") > waits + 1);
  EQUAL(DRIVER(cuStreamEndCapture, n.stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  let_go(&n);
  EQUAL(their_read(n.stream, n.memory), 7);
  close_neighbour(&n);
}

TEST(a_watchdog_does_not_judge_the_wait_for_a_tensors_user, SIM | IN_PROCESS) {
  neighbour n = open_neighbour_of(OPEN_DURABLE(.mode = CUHOLD_MODE_IN_PROCESS, .hang_timeout_ms = 20 * MOMENT_MS));
  delete_in_a_capture(&n);
  discard_capture(n.stream);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_shutdown(n.gpu.instance, 50 * MOMENT_MS));
  let_go(&n);
  close_neighbour(&n);
}

static void destroy_stream(void *raw_stream) { EQUAL(DRIVER(cuStreamDestroy_v2, raw_stream), 0); }

static void check_shutdown_destroys_a_tensors_stream(bool restarts) {
  neighbour n = open_neighbour_of(OPEN_DURABLE(.mode = CUHOLD_MODE_IN_PROCESS));
  void *tensor;
  visit holder = {.then = delete_tensor, .context = &tensor}, stream = {.then = destroy_stream};
  cuhold_adopted adopted;
  EQUAL(DRIVER(cuStreamCreate, &stream.context, 1), 0);
  OK(cuhold_adopt(n.gpu.device, destructor_visit, &holder, NULL, 0, &adopted));
  OK(cuhold_adopt(n.gpu.device, destructor_visit, &stream, NULL, 0, &adopted));
  if (restarts) survive(&n.gpu, ABORTED);
  cuhold_buffer buffer = new_six_ints(&n.gpu);
  OK(cuhold_buffer_to_dlpack(n.gpu.stream, INTS(BUFFER(buffer)), VERSIONED, stream.context, PATIENCE_MS, &tensor));
  close_neighbour(&n);
  EQUAL(holder.runs, 1);
  CHECK(stream.turn < holder.turn);
}

TEST(a_shutdown_may_destroy_an_adopted_stream_before_a_tensor_on_it_is_deleted, IN_PROCESS) {
  check_shutdown_destroys_a_tensors_stream(false);
}

TEST(even_one_that_was_adopted_before_a_restart, SIM | IN_PROCESS) { check_shutdown_destroys_a_tensors_stream(true); }

static void *delete_on_thread(void *context) {
  delete_tensor(context);
  return NULL;
}

TEST(but_not_while_a_deleter_is_using_it, SIM | IN_PROCESS) {
  neighbour n = open_neighbour_of(OPEN_DURABLE(.mode = CUHOLD_MODE_IN_PROCESS));
  void *tensor;
  visit stream = {.then = destroy_stream};
  cuhold_adopted adopted;
  EQUAL(DRIVER(cuStreamCreate, &stream.context, 1), 0);
  OK(cuhold_adopt(n.gpu.device, destructor_visit, &stream, NULL, 0, &adopted));
  survive(&n.gpu, ABORTED);
  cuhold_buffer buffer = new_six_ints(&n.gpu);
  OK(cuhold_buffer_to_dlpack(n.gpu.stream, INTS(BUFFER(buffer)), VERSIONED, stream.context, PATIENCE_MS, &tensor));
  OK(cuhold_device_wait(n.gpu.device, PATIENCE_MS));
  sim_inject("cuEventRecord", 1, 0, CUHOLD_SIM_HANG);
  pthread_t deleter = start_thread(delete_on_thread, &tensor);
  EVENTUALLY(sim_count("injected") == 1);
  pthread_t closer = start_thread(shut_down, &n.gpu);
  sleep_ms(4 * MOMENT_MS);
  EQUAL(stream.starts, 0);
  sim_release();
  join_thread(deleter);
  join_thread(closer);
  close_neighbour(&n);
  EQUAL(stream.runs, 1);
}

TEST(a_borrowed_buffer_that_is_lent_on_holds_back_older_objects_which_may_own_its_memory, IN_PROCESS) {
  neighbour n = open_neighbour();
  visit owner = {0};
  cuhold_adopted adopted;
  OK(cuhold_adopt(n.gpu.device, destructor_visit, &owner, NULL, 0, &adopted));
  DLManagedTensorVersioned *given = give(&n, INTS(BUFFER(borrow(&n, NULL))));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_shutdown(n.gpu.instance, 4 * MOMENT_MS), "DLPack");
  EQUAL(owner.starts, 0);
  given->deleter(given);
  close_neighbour(&n);
}

TEST(one_with_a_release_does_not_since_they_may_be_what_deletes_its_tensor, IN_PROCESS) {
  neighbour n = open_neighbour();
  DLManagedTensorVersioned *given;
  visit holder = {.then = delete_tensor, .context = &given}, released = {0};
  cuhold_adopted adopted;
  OK(cuhold_adopt(n.gpu.device, destructor_visit, &holder, NULL, 0, &adopted));
  given = give(&n, INTS(BUFFER(borrow(&n, &released))));
  close_neighbour(&n);
  EQUAL(holder.runs, 1);
  CHECK(holder.turn < released.turn);
}

TEST(a_loan_that_ends_after_a_restart_leaves_a_capture_alone, SIM | IN_PROCESS) {
  neighbour n = open_neighbour();
  visit released = {0};
  void *other;
  borrow(&n, &released);
  DLManagedTensorVersioned *given = give(&n, INTS(BUFFER(new_six_ints(&n.gpu))));
  lose(&n.gpu, ABORTED);
  restart(&n.gpu);
  EVENTUALLY(released.runs == 1);
  EQUAL(DRIVER(cuStreamCreate, &other, 1), 0);
  EQUAL(DRIVER(cuStreamBeginCapture_v2, other, RELAXED), 0);
  given->deleter(given);
  sleep_ms(4 * MOMENT_MS);
  discard_capture(other);
  EQUAL(DRIVER(cuStreamDestroy_v2, other), 0);
  close_neighbour(&n);
}
