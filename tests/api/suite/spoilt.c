// What a failed command could have written, and all that is made from it, is never read as a result.
#include "../../harness/support.h"

#define REFUSED CUHOLD_ERR_OUT_OF_MEMORY
#define CAUSE "greedy"
#define SPOILT(status, stream, buffer, ...) \
  FAILS(status, cuhold_download(stream, buffer, 0, &(int32_t){0}, 4, PATIENCE_MS), "spoilt", "accept", __VA_ARGS__)

typedef struct {
  rig gpu;
  cuhold_module module;
  cuhold_kernel next, greedy, count;
  cuhold_stream first, second;
} bench;

static bench open_bench(void) {
  bench b = {.gpu = open_rig()};
  // The largest GPUs have room for what `greedy` needs, unless some is taken. So these cases run alone.
  const uint64_t room = 96 * KiB * MiB, total = properties_of(b.gpu.device).memory_bytes;
  if (total > room) OK(cuhold_buffer_alloc_uninit(b.gpu.device, total - room, &(cuhold_buffer){0}));
  b.module = new_module(b.gpu.device, "tests/harness/kernels/failing.ptx");
  b.next = new_kernel(b.module, "_Z4nextPKiPi");
  b.greedy = new_kernel(b.module, "_Z6greedyPKiPi");
  b.count = new_kernel(b.module, "_Z5countPi");
  b.first = b.gpu.stream;
  b.second = new_stream(b.gpu.device);
  return b;
}

static void run(cuhold_stream stream, cuhold_kernel kernel, cuhold_buffer from, cuhold_buffer to) {
  OK(launch(stream, kernel, 1, ARGS(cuhold_arg_buffer(from), cuhold_arg_buffer(to))));
}

static void set(cuhold_stream stream, cuhold_buffer buffer, uint64_t offset, uint64_t bytes, int32_t value) {
  OK(cuhold_fill(stream, buffer, offset, bytes, &value, sizeof value));
}

static cuhold_buffer new_int(const bench *b) { return new_buffer(b->gpu.device, 4); }

// The output of a launch on the first stream that the driver refuses.
static cuhold_buffer new_spoilt(const bench *b, uint64_t bytes) {
  cuhold_buffer buffer = new_buffer(b->gpu.device, bytes);
  run(b->first, b->greedy, new_int(b), buffer);
  return buffer;
}

static void second_follows_first(const bench *b) {
  cuhold_event event = new_event(b->gpu.device);
  OK(cuhold_event_record(event, b->first));
  OK(cuhold_stream_wait_event(b->second, event));
}

static cuhold_buffer variable(const bench *b, const char *name) {
  cuhold_buffer buffer;
  OK(cuhold_module_global(b->module, name, &buffer));
  return buffer;
}

TEST(with_one_launch_in_three_refused_each_read_gives_its_own_outcome, ALONE) {
  enum { REQUESTS = 60 };
  bench b = open_bench();
  cuhold_buffer in[REQUESTS], out[REQUESTS];
  for (int i = 0; i < REQUESTS; i++) {
    set(b.first, in[i] = new_int(&b), 0, 4, i);
    run(b.first, i % 3 ? b.next : b.greedy, in[i], out[i] = new_int(&b));
  }
  for (int round = 0; round < 2; round++) {
    for (int i = REQUESTS - 1; i >= 0; i--) {
      if (i % 3) EQUAL(first_int(b.first, out[i]), i + 1);
      else SPOILT(REFUSED, b.first, out[i], CAUSE, "CUDA_ERROR_OUT_OF_MEMORY");
    }
    if (round == 0) FAILS(REFUSED, cuhold_stream_wait(b.first, PATIENCE_MS), CAUSE);
  }
  OK(cuhold_stream_wait(b.first, PATIENCE_MS));
  finish(b.gpu.instance);
}

TEST(a_const_parameter_is_not_spoilt, ALONE) {
  bench b = open_bench();
  cuhold_buffer in = new_int(&b), out = new_int(&b);
  set(b.first, in, 0, 4, 7);
  run(b.first, b.greedy, in, out);
  SPOILT(REFUSED, b.first, out, CAUSE);
  EQUAL(first_int(b.first, in), 7);
  finish(b.gpu.instance);
}

TEST(what_is_computed_or_copied_from_a_spoilt_buffer_gives_the_first_cause, ALONE) {
  bench b = open_bench();
  cuhold_buffer computed = new_int(&b), copied = new_buffer(b.gpu.device, 64), later = new_int(&b);
  // All of it is queued before the driver has seen the launch.
  hold held = hold_stream(&b.gpu, b.first);
  for (int i = 0; i < 300; i++) OK(launch(b.first, b.gpu.nothing, 1, NULL, 0));
  cuhold_buffer spoilt = new_spoilt(&b, 8);
  second_follows_first(&b);
  run(b.second, b.next, spoilt, computed);
  OK(cuhold_copy(b.second, copied, 60, computed, 0, 4));
  OK(cuhold_buffer_spoil(b.second, later, 0, 4, CUHOLD_ERR_DRIVER, "a later cause"));
  run(b.second, b.next, later, computed);
  set(b.second, spoilt, 0, 8, 5);
  release(held);

  SPOILT(REFUSED, b.second, computed, CAUSE);
  SPOILT(REFUSED, b.first, copied, CAUSE);
  SPOILT(CUHOLD_ERR_DRIVER, b.second, later, "a later cause");
  EQUAL(first_int(b.first, spoilt), 5);
  FAILS(REFUSED, cuhold_stream_wait(b.second, PATIENCE_MS), CAUSE);
  finish(b.gpu.instance);
}

TEST(work_queued_before_a_failure_is_not_spoilt_by_it, ALONE) {
  bench b = open_bench();
  cuhold_buffer in = new_int(&b), early = new_int(&b);
  hold held = hold_stream(&b.gpu, b.first);
  for (int i = 0; i < 300; i++) OK(launch(b.first, b.gpu.nothing, 1, NULL, 0));
  run(b.first, b.next, in, early);
  OK(cuhold_buffer_spoil(b.first, in, 0, 4, CUHOLD_ERR_DRIVER, "afterwards"));
  OK(cuhold_copy(b.second, new_int(&b), 0, in, 0, 4));
  release(held);
  EQUAL(first_int(b.first, early), 1);
  SPOILT(CUHOLD_ERR_DRIVER, b.second, in, "afterwards");
  finish(b.gpu.instance);
}

TEST(a_buffer_is_spoilt_until_it_is_overwritten_whole_or_accepted, ALONE) {
  enum { FILL, UPLOAD, COPY, PINNED_COPY, ACCEPT, WAYS, BYTES = 9 * MiB };
  bench b = open_bench();
  cuhold_buffer zeros = new_buffer(b.gpu.device, BYTES);
  cuhold_pinned pinned = new_pinned(b.gpu.device, BYTES);
  for (int way = 0; way < WAYS; way++) {
    cuhold_buffer buffer = new_spoilt(&b, BYTES);
    // A kernel may leave any part as it was.
    run(b.first, b.next, new_int(&b), buffer);
    for (uint64_t bytes = BYTES - 4; bytes <= BYTES; bytes += 4) {
      SPOILT(REFUSED, b.first, buffer, CAUSE);
      if (way == FILL) set(b.first, buffer, 0, bytes, 0);
      if (way == UPLOAD) OK(cuhold_upload(b.first, buffer, 0, pinned_data(pinned), bytes, PATIENCE_MS));
      if (way == COPY) OK(cuhold_copy(b.first, buffer, 0, zeros, 0, bytes));
      if (way == PINNED_COPY) OK(cuhold_upload_pinned(b.first, buffer, 0, pinned, 0, bytes));
    }
    if (way == ACCEPT) OK(cuhold_buffer_accept(b.first, buffer));
    EQUAL(first_int(b.second, buffer), way == ACCEPT);
  }
  finish(b.gpu.instance);
}

TEST(a_new_buffer_is_not_spoilt_by_the_one_that_had_its_address, ALONE) {
  bench b = open_bench();
  for (int round = 0; round < 20; round++) {
    cuhold_buffer old = new_spoilt(&b, 4096), fresh;
    SPOILT(REFUSED, b.first, old, CAUSE);
    OK(cuhold_buffer_spoil(b.first, old, 0, 4096, CUHOLD_ERR_DRIVER, "not yet passed on"));
    OK(cuhold_close(old.id));
    if (round % 4 == 3) sleep_ms(MOMENT_MS);
    OK((round % 2 ? cuhold_buffer_alloc_uninit : cuhold_buffer_alloc)(b.gpu.device, 4096, &fresh));
    first_int(b.first, fresh);
    OK(cuhold_close(fresh.id));
  }
  finish(b.gpu.instance);
}

TEST(a_pointer_into_or_just_past_a_buffer_spoils_that_buffer_alone, ALONE) {
  enum { BYTES = 512 };
  bench b = open_bench();
  for (uint64_t offset = BYTES / 2; offset <= BYTES; offset += BYTES / 2) {
    cuhold_buffer buffer = new_buffer(b.gpu.device, BYTES), neighbour = new_buffer(b.gpu.device, BYTES);
    OK(launch(b.first, b.greedy, 1, ARGS(cuhold_arg_buffer(new_int(&b)), cuhold_arg_buffer_at(buffer, offset))));
    SPOILT(REFUSED, b.first, buffer, CAUSE);
    EQUAL(first_int(b.first, neighbour), 0);
  }
  finish(b.gpu.instance);
}

TEST(an_address_given_as_a_number_counts_as_its_buffer, IN_PROCESS | ALONE) {
  bench b = open_bench();
  cuhold_buffer out = new_int(&b), copy = new_int(&b);
  OK(launch(b.first, b.greedy, 1, ARGS(cuhold_arg_buffer(new_int(&b)), cuhold_arg_u64(pointer_of(out)))));
  OK(launch(b.first, b.next, 1, ARGS(cuhold_arg_u64(pointer_of(out)), cuhold_arg_buffer(copy))));
  SPOILT(REFUSED, b.first, out, CAUSE);
  SPOILT(REFUSED, b.first, copy, CAUSE);
  finish(b.gpu.instance);
}

TEST(a_refused_launch_spoils_its_modules_variables_but_not_its_constants, ALONE) {
  for (int is_known_before = 0; is_known_before < 2; is_known_before++) {
    bench b = open_bench();
    cuhold_buffer out = new_int(&b);
    if (is_known_before) variable(&b, "total"), variable(&b, "step");
    SPOILT(REFUSED, b.first, new_spoilt(&b, 4), CAUSE);
    SPOILT(REFUSED, b.first, variable(&b, "total"), CAUSE);
    EQUAL(first_int(b.first, variable(&b, "step")), 1);
    OK(launch(b.first, b.count, 1, ARGS(cuhold_arg_buffer(out))));
    SPOILT(REFUSED, b.first, out, CAUSE, "variable \"total\"");

    set(b.first, variable(&b, "total"), 0, 4, 10);
    set(b.first, out, 0, 4, 0);
    OK(launch(b.first, b.count, 1, ARGS(cuhold_arg_buffer(out))));
    EQUAL(first_int(b.first, out), 11);
    finish(b.gpu.instance);
  }
}

TEST(an_abandoned_upload_to_a_variable_spoils_what_its_modules_kernels_write, ALONE) {
  bench b = open_bench();
  cuhold_buffer out = new_int(&b), step = variable(&b, "step");
  cuhold_transfer transfer;
  OK(cuhold_upload_begin(b.first, step, 0, 4, &transfer));
  OK(cuhold_close(step.id));
  OK(cuhold_close(transfer.id));
  OK(launch(b.second, b.count, 1, ARGS(cuhold_arg_buffer(out))));
  SPOILT(CUHOLD_ERR_CANCELLED, b.second, out, "abandoned", "variable \"step\"");
  finish(b.gpu.instance);
}

TEST(an_abandoned_upload_spoils_a_closed_buffer_that_a_graph_reads, ALONE) {
  bench b = open_bench();
  cuhold_buffer buffer = new_int(&b), copy = new_int(&b);
  cuhold_graph graph = record_copy(b.gpu.device, copy, buffer, 4);
  cuhold_transfer transfer;
  OK(cuhold_upload_begin(b.first, buffer, 0, 4, &transfer));
  OK(cuhold_close(buffer.id));
  OK(cuhold_close(transfer.id));
  OK(cuhold_graph_launch(b.second, graph, NULL, 0));
  SPOILT(CUHOLD_ERR_CANCELLED, b.second, copy, "abandoned");
  finish(b.gpu.instance);
}

TEST(an_upload_that_times_out_spoils_its_buffer_until_it_is_made_again, ALONE) {
  enum { BYTES = 80 * MiB };
  bench b = open_bench();
  cuhold_buffer buffer = new_buffer(b.gpu.device, 2 * BYTES), computed = new_int(&b);
  uint8_t *data = noise(BYTES, 1);
  // The host ends the hold, since a kernel that was to do so might queue in the GPU behind the second stream's wait.
  cuhold_pinned pinned = new_pinned(b.gpu.device, 2 * sizeof(int32_t));
  _Atomic int32_t *flags = (_Atomic int32_t *)pinned_data(pinned);
  flags[0] = flags[1] = 0;
  OK(launch(b.first, b.gpu.await_flag, 1, ARGS(cuhold_arg_pinned(pinned, 0), cuhold_arg_u64(hold_limit_ns()))));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_upload(b.first, buffer, BYTES, data, BYTES, MOMENT_MS));
  run(b.second, b.next, buffer, computed);
  flags[0] = 1;
  EVENTUALLY(flags[1] != 0);
  EQUAL(flags[1], 1);
  SPOILT(CUHOLD_ERR_CANCELLED, b.second, buffer, "upload", "timed out");
  SPOILT(CUHOLD_ERR_CANCELLED, b.second, computed, "upload", "timed out");
  OK(cuhold_upload(b.first, buffer, BYTES, data, BYTES, PATIENCE_MS));
  check_contents(b.second, buffer, BYTES, data, BYTES);
  OK(cuhold_device_wait(b.gpu.device, PATIENCE_MS));
  finish(b.gpu.instance);
}

TEST(an_upload_spoils_its_buffer_even_if_its_stream_is_full_and_then_closed, ALONE) {
  bench b = open_bench();
  cuhold_buffer buffer = new_int(&b);
  hold held = hold_stream(&b.gpu, b.second);
  OK(cuhold_stream_set_timeout(b.second, 0));
  while (cuhold_fill(b.second, buffer, 0, 4, "", 1) == CUHOLD_OK) {}
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_upload(b.second, buffer, 0, &(int32_t){1}, 4, 0));
  OK(cuhold_close(b.second.id));
  release(held);
  SPOILT(CUHOLD_ERR_CANCELLED, b.first, buffer, "after 0 of 4 bytes");
  finish(b.gpu.instance);
}

TEST(a_copy_to_pinned_memory_is_reported_by_a_wait_and_spoils_what_is_uploaded_before_that, ALONE) {
  bench b = open_bench();
  cuhold_buffer spoilt = new_spoilt(&b, 4), before = new_int(&b), after = new_int(&b);
  cuhold_pinned pinned = new_pinned(b.gpu.device, 4);
  FAILS(REFUSED, cuhold_stream_wait(b.first, PATIENCE_MS), CAUSE);
  OK(cuhold_download_pinned(b.second, spoilt, 0, pinned, 0, 4));
  SPOILT(REFUSED, b.second, spoilt, CAUSE);
  OK(cuhold_upload_pinned(b.second, before, 0, pinned, 0, 4));
  FAILS(REFUSED, cuhold_stream_wait(b.second, PATIENCE_MS), "spoilt", CAUSE);
  *(int32_t *)pinned_data(pinned) = 9;
  OK(cuhold_upload_pinned(b.second, after, 0, pinned, 0, 4));
  SPOILT(REFUSED, b.second, before, CAUSE);
  EQUAL(first_int(b.second, after), 9);
  finish(b.gpu.instance);
}

TEST(the_event_after_each_copy_to_pinned_memory_gives_that_copys_outcome, ALONE) {
  enum { REQUESTS = 60 };
  bench b = open_bench();
  cuhold_pinned pinned = new_pinned(b.gpu.device, 4 * REQUESTS);
  cuhold_event copied[REQUESTS];
  for (int i = 0; i < REQUESTS; i++) {
    cuhold_buffer out = new_int(&b);
    run(b.first, i % 3 ? b.next : b.greedy, new_int(&b), out);
    OK(cuhold_download_pinned(b.first, out, 0, pinned, 4 * i, 4));
    OK(cuhold_event_record(copied[i] = new_event(b.gpu.device), b.first));
  }
  // All have failed before any is reported. The second round of waits finds every failure reported already.
  first_int(b.first, new_int(&b));
  for (int i = 0; i < 2 * REQUESTS; i++) {
    if (i % 3) OK(cuhold_event_wait(copied[i % REQUESTS], PATIENCE_MS));
    else FAILS(REFUSED, cuhold_event_wait(copied[i % REQUESTS], PATIENCE_MS), CAUSE);
  }
  OK(cuhold_stream_wait(b.first, PATIENCE_MS));

  // One that is recorded after the report has no part in the failure.
  new_spoilt(&b, 4);
  FAILS(REFUSED, cuhold_stream_wait(b.first, PATIENCE_MS), CAUSE);
  OK(cuhold_event_record(copied[0], b.first));
  OK(cuhold_event_wait(copied[0], PATIENCE_MS));
  finish(b.gpu.instance);
}

TEST(a_copy_across_from_a_spoilt_buffer_fails_and_spoils_its_target, ALONE) {
  bench b = open_bench();
  rig other = open_rig();
  cuhold_buffer target = new_buffer(other.device, 4);
  FAILS(REFUSED, cuhold_copy_across(other.stream, target, 0, b.first, new_spoilt(&b, 4), 0, 4, PATIENCE_MS), CAUSE);
  SPOILT(REFUSED, other.stream, target, "another device", CAUSE);
  OK(cuhold_shutdown(other.instance, PATIENCE_MS));
  finish(b.gpu.instance);
}

TEST(a_stream_call_spoils_its_buffers_if_it_fails_or_one_of_them_is_spoilt, IN_PROCESS | ALONE) {
  bench b = open_bench();
  cuhold_buffer named[] = {new_int(&b), new_int(&b), new_int(&b)}, exposed = new_int(&b), apart = new_int(&b);
  visit failing = {.code = 77}, sound = {0};
  pointer_of(exposed);
  OK(cuhold_stream_call(b.first, stream_visit, &failing, named, 2));
  OK(cuhold_stream_call(b.first, stream_visit, &sound, named + 1, 2));
  for (size_t i = 0; i < COUNT(named); i++) SPOILT(CUHOLD_ERR_DRIVER, b.first, named[i], "returned 77");
  EQUAL(first_int(b.first, exposed), 0);

  // One that names no buffer may have been meant for any whose address the host has.
  queue_visit(b.first, &failing);
  SPOILT(CUHOLD_ERR_DRIVER, b.first, exposed, "returned 77");
  EQUAL(first_int(b.first, apart), 0);
  finish(b.gpu.instance);
}

TEST(one_that_names_no_buffer_spoils_a_closed_one_that_a_graph_reads, IN_PROCESS | ALONE) {
  bench b = open_bench();
  cuhold_buffer exposed = new_int(&b), copy = new_int(&b);
  cuhold_graph graph = record_copy(b.gpu.device, copy, exposed, 4);
  visit failing = {.code = 77};
  pointer_of(exposed);
  OK(cuhold_close(exposed.id));
  queue_visit(b.first, &failing);
  OK(cuhold_graph_launch(b.first, graph, NULL, 0));
  SPOILT(CUHOLD_ERR_DRIVER, b.first, copy, "returned 77");
  finish(b.gpu.instance);
}

TEST(the_host_may_spoil_a_buffer_with_any_text_and_a_failing_status, ALONE) {
  bench b = open_bench();
  cuhold_buffer buffer = new_int(&b);
  char long_text[8192] = {0};
  memset(long_text, 'x', sizeof long_text - 1);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_buffer_spoil(b.first, buffer, 0, 4, CUHOLD_OK, ""), "status");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_buffer_spoil(b.first, buffer, 0, 4, CUHOLD_ERR_DRIVER, NULL), "message");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_buffer_spoil(b.first, buffer, 1, 4, CUHOLD_ERR_DRIVER, ""), "do not fit");
  OK(cuhold_buffer_spoil(b.first, buffer, 4, 0, CUHOLD_ERR_DRIVER, "of no bytes"));
  OK(cuhold_buffer_accept(b.first, new_buffer(b.gpu.device, 0)));
  EQUAL(first_int(b.first, buffer), 0);
  OK(cuhold_buffer_spoil(b.first, buffer, 0, 4, CUHOLD_ERR_DEVICE_LOST, long_text));
  SPOILT(CUHOLD_ERR_CANCELLED, b.first, buffer, "xxxx");
  finish(b.gpu.instance);
}
