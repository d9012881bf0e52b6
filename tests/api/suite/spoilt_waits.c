// A failure finds its reader by indirect ways too: an address, another stream, or an event that outlives its stream.
#include "../../harness/support.h"

#define BAD CUHOLD_ERR_DRIVER
#define CAUSE "the host's own cause"
#define SPOILT(stream, buffer) \
  FAILS(BAD, cuhold_download(stream, buffer, 0, &(int32_t){0}, 4, PATIENCE_MS), "spoilt", CAUSE)

static cuhold_buffer new_spoilt(const rig *gpu) {
  cuhold_buffer buffer = new_buffer(gpu->device, 4);
  OK(cuhold_buffer_spoil(gpu->stream, buffer, 0, 4, BAD, CAUSE));
  return buffer;
}

// Copies a buffer to pinned memory, and gives an event after that.
static cuhold_event copy_out(const rig *gpu, cuhold_stream stream, cuhold_buffer buffer) {
  cuhold_event event = new_event(gpu->device);
  OK(cuhold_download_pinned(stream, buffer, 0, new_pinned(gpu->device, 4), 0, 4));
  OK(cuhold_event_record(event, stream));
  return event;
}

TEST(an_event_gives_its_own_outcome_after_its_stream_has_gone, ANY) {
  enum { STREAMS = 20 };
  rig gpu = open_rig();
  cuhold_event good[STREAMS], bad[STREAMS];
  for (int i = 0; i < STREAMS; i++) {
    cuhold_stream stream = new_stream(gpu.device);
    good[i] = copy_out(&gpu, stream, new_buffer(gpu.device, 4));
    bad[i] = copy_out(&gpu, stream, new_spoilt(&gpu));
    // A read waits for the stream, and reports no other's failure.
    first_int(stream, new_buffer(gpu.device, 4));
    OK(cuhold_close(stream.id));
  }
  FAILS(BAD, cuhold_device_wait(gpu.device, PATIENCE_MS), CAUSE);
  for (int i = 0; i < 2 * STREAMS; i++) {
    OK(cuhold_event_wait(good[i % STREAMS], PATIENCE_MS));
    FAILS(BAD, cuhold_event_wait(bad[i % STREAMS], PATIENCE_MS), CAUSE);
  }
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  finish(gpu.instance);
}

TEST(a_stream_that_waits_for_an_event_takes_over_its_failure, ANY) {
  rig gpu = open_rig();
  cuhold_stream middle = new_stream(gpu.device), last = new_stream(gpu.device);
  cuhold_event joined = new_event(gpu.device);
  for (int has_finished = 0; has_finished < 2; has_finished++) {
    cuhold_buffer spoilt = new_spoilt(&gpu);
    hold held = hold_stream(&gpu, gpu.stream);
    cuhold_event copied = copy_out(&gpu, gpu.stream, spoilt);
    if (has_finished) release(held), first_int(gpu.stream, new_buffer(gpu.device, 4));
    OK(cuhold_stream_wait_event(middle, copied));
    OK(cuhold_event_record(joined, middle));
    OK(cuhold_stream_wait_event(last, joined));
    if (!has_finished) release(held);
    cuhold_stream streams[] = {last, middle, gpu.stream};
    for (size_t i = 0; i < COUNT(streams); i++) {
      FAILS(BAD, cuhold_stream_wait(streams[i], PATIENCE_MS), CAUSE);
      OK(cuhold_stream_wait(streams[i], PATIENCE_MS));
    }
  }
  finish(gpu.instance);
}

TEST(a_failure_that_nobody_waits_for_does_not_fail_every_later_join, ANY) {
  rig gpu = open_rig();
  cuhold_stream other = new_stream(gpu.device);
  copy_out(&gpu, gpu.stream, new_spoilt(&gpu));
  OK(cuhold_stream_wait_event(other, copy_out(&gpu, gpu.stream, new_buffer(gpu.device, 4))));
  FAILS(BAD, cuhold_stream_wait(other, PATIENCE_MS), CAUSE);
  OK(cuhold_stream_wait_event(other, copy_out(&gpu, gpu.stream, new_buffer(gpu.device, 4))));
  OK(cuhold_stream_wait(other, PATIENCE_MS));
  finish(gpu.instance);
}

TEST(a_good_copy_to_pinned_memory_does_not_clear_a_bad_one_beside_it, ANY) {
  rig gpu = open_rig();
  cuhold_stream other = new_stream(gpu.device);
  cuhold_pinned pinned = new_pinned(gpu.device, 8);
  cuhold_buffer spoilt = new_spoilt(&gpu), copy = new_buffer(gpu.device, 4);
  OK(cuhold_download_pinned(gpu.stream, spoilt, 0, pinned, 0, 4));
  SPOILT(gpu.stream, spoilt);
  OK(cuhold_download_pinned(other, new_buffer(gpu.device, 4), 0, pinned, 4, 4));
  OK(cuhold_stream_wait(other, PATIENCE_MS));
  OK(cuhold_upload_pinned(gpu.stream, copy, 0, pinned, 0, 4));
  SPOILT(gpu.stream, copy);
  finish(gpu.instance);
}

TEST(a_failure_of_the_hosts_reaches_work_that_has_only_the_address, IN_PROCESS) {
  rig gpu = open_rig();
  cuhold_kernel next = new_kernel(new_module(gpu.device, "tests/harness/kernels/failing.ptx"), "_Z4nextPKiPi");
  cuhold_buffer computed = new_buffer(gpu.device, 4), exposed = new_buffer(gpu.device, 4), spoilt = new_spoilt(&gpu);
  OK(launch(gpu.stream, next, 1, ARGS(cuhold_arg_u64(pointer_of(spoilt)), cuhold_arg_buffer(computed))));
  SPOILT(gpu.stream, computed);

  visit unnamed = {0};
  OK(cuhold_buffer_accept(gpu.stream, spoilt));
  OK(cuhold_buffer_accept(gpu.stream, computed));
  pointer_of(exposed);
  pointer_of(new_spoilt(&gpu));
  queue_visit(gpu.stream, &unnamed);
  SPOILT(gpu.stream, exposed);
  EQUAL(first_int(gpu.stream, computed), 1);
  finish(gpu.instance);
}

TEST(a_closed_buffer_that_only_an_adopted_object_has_does_not_spoil_every_later_stream_call, IN_PROCESS) {
  rig gpu = open_rig();
  cuhold_buffer inner = new_buffer(gpu.device, 4), exposed = new_buffer(gpu.device, 4);
  visit owner = {0}, failing = {.code = 77}, sound = {0};
  cuhold_adopted adopted;
  pointer_of(inner);
  pointer_of(exposed);
  OK(cuhold_adopt(gpu.device, destructor_visit, &owner, &inner.id, 1, &adopted));
  OK(cuhold_close(inner.id));
  queue_visit(gpu.stream, &failing);
  FAILS(BAD, cuhold_stream_wait(gpu.stream, PATIENCE_MS), "returned 77");
  OK(cuhold_buffer_accept(gpu.stream, exposed));
  queue_visit(gpu.stream, &sound);
  EQUAL(first_int(gpu.stream, exposed), 0);
  finish(gpu.instance);
}

// A device keeps the failures of only a few streams that have gone.
TEST(a_failed_write_to_closed_pinned_memory_is_forgotten_with_its_streams_failure, SIM) {
  rig gpu = open_rig();
  cuhold_buffer spoilt = new_spoilt(&gpu);
  uint64_t dropped;
  for (int i = 0; i < 40; i++) {
    cuhold_stream brief = new_stream(gpu.device);
    cuhold_pinned pinned = new_pinned(gpu.device, 4);
    OK(cuhold_download_pinned(brief, spoilt, 0, pinned, 0, 4));
    OK(cuhold_close(pinned.id));
    OK(cuhold_close(brief.id));
  }
  EVENTUALLY(memory_of(gpu.device).pinned_bytes == 0);
  EVENTUALLY(cuhold_device_wait(gpu.device, PATIENCE_MS) == CUHOLD_OK);
  OK(cuhold_close(new_pinned(gpu.device, 4).id));
  OK(cuhold_device_abort(gpu.device));
  OK(cuhold_device_restart(gpu.device, PATIENCE_MS));
  OK(cuhold_device_dropped_writes(gpu.device, &dropped));
  EQUAL(dropped, 0);
  finish(gpu.instance);
}
