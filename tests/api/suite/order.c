// Order within and across streams, and events.
#include "../../harness/support.h"

#define STILL_BUSY(stream) FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(stream, MOMENT_MS))

TEST(a_copy_or_fill_comes_before_later_work_on_any_stream, ANY) {
  enum { UPLOAD, UPLOAD_PINNED, COPY, FILL, WAYS };
  const int32_t value = 40;
  rig gpu = open_rig();
  cuhold_stream other = new_stream(gpu.device);
  cuhold_pinned pinned = new_pinned(gpu.device, 8);
  cuhold_buffer source = new_buffer(gpu.device, 4);
  int32_t *host = memcpy(pinned_data(pinned), &value, 4);
  OK(cuhold_upload(gpu.stream, source, 0, &value, 4, PATIENCE_MS));

  for (int way = 0; way < WAYS; way++) {
    cuhold_buffer buffer = new_buffer(gpu.device, 4);
    hold held = hold_stream(&gpu, gpu.stream);
    if (way == UPLOAD) OK(cuhold_upload(gpu.stream, buffer, 0, &value, 4, PATIENCE_MS));
    if (way == UPLOAD_PINNED) OK(cuhold_upload_pinned(gpu.stream, buffer, 0, pinned, 0, 4));
    if (way == COPY) OK(cuhold_copy(gpu.stream, buffer, 0, source, 0, 4));
    if (way == FILL) OK(cuhold_fill(gpu.stream, buffer, 0, 4, &value, 4));
    // Both a kernel and a copy take a turn at being the first later work.
    if (way % 2) OK(add_to(&gpu, other, buffer, way));
    OK(cuhold_download_pinned(other, buffer, 0, pinned, 4, 4));
    STILL_BUSY(other);
    release(held);
    OK(cuhold_stream_wait(other, PATIENCE_MS));
    EQUAL(host[1], value + (way % 2 ? way : 0));
  }
  finish(gpu.instance);
}

TEST(an_allocation_comes_before_work_on_any_stream, ANY) {
  enum { BYTES = 8 * MiB, ROUNDS = 100 };
  rig gpu = open_rig();
  cuhold_stream streams[] = {gpu.stream, new_stream(gpu.device), new_stream(gpu.device)};
  cuhold_pinned results = new_pinned(gpu.device, ROUNDS * sizeof(int32_t));
  for (int i = 0; i < ROUNDS; i++) {
    cuhold_stream stream = streams[i % COUNT(streams)];
    cuhold_buffer buffer = new_buffer(gpu.device, BYTES);
    OK(add_to(&gpu, stream, buffer, i + 1));
    OK(cuhold_download_pinned(stream, buffer, 0, results, i * sizeof(int32_t), sizeof(int32_t)));
    OK(cuhold_close(buffer.id));
  }
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  for (int i = 0; i < ROUNDS; i++) EQUAL(((int32_t *)pinned_data(results))[i], i + 1);
  finish(gpu.instance);
}

TEST(events_order_streams_and_a_new_record_leaves_earlier_waits, ANY) {
  rig gpu = open_rig();
  cuhold_stream follower = new_stream(gpu.device), idle = new_stream(gpu.device);
  cuhold_event event = new_event(gpu.device);
  cuhold_buffer counter = new_buffer(gpu.device, 4), snapshot = new_buffer(gpu.device, 4);
  OK(cuhold_event_wait(event, 0));
  OK(cuhold_stream_wait_event(follower, event));
  OK(cuhold_stream_wait(follower, PATIENCE_MS));

  hold held = hold_stream(&gpu, gpu.stream);
  OK(add_to(&gpu, gpu.stream, counter, 6));
  OK(cuhold_event_record(event, gpu.stream));
  OK(cuhold_stream_wait_event(gpu.stream, event));
  OK(cuhold_stream_wait_event(follower, event));
  OK(cuhold_copy(follower, snapshot, 0, counter, 0, 4));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_event_wait(event, 0));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(gpu.stream, 0));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_device_wait(gpu.device, MOMENT_MS));
  OK(cuhold_event_record(event, idle));
  OK(cuhold_event_wait(event, PATIENCE_MS));
  STILL_BUSY(follower);
  release(held);

  OK(cuhold_device_wait(gpu.device, CUHOLD_FOREVER));
  OK(cuhold_stream_wait(follower, 0));
  EQUAL(first_int(idle, snapshot), 6);

  // One event passes the turn round the streams; an addition out of turn would be lost.
  cuhold_stream ring[] = {gpu.stream, follower, idle};
  for (int i = 0; i < 3000; i++) {
    cuhold_stream stream = ring[i % COUNT(ring)];
    OK(cuhold_stream_wait_event(stream, event));
    OK(add_to(&gpu, stream, counter, 1));
    OK(cuhold_event_record(event, stream));
  }
  OK(cuhold_event_wait(event, PATIENCE_MS));
  EQUAL(first_int(gpu.stream, counter), 6 + 3000);
  finish(gpu.instance);
}

TEST(a_position_orders_streams_even_after_its_stream_is_closed, ANY) {
  rig gpu = open_rig();
  cuhold_stream leader = new_stream(gpu.device), follower = new_stream(gpu.device);
  cuhold_buffer counter = new_buffer(gpu.device, 4);
  uint64_t early, late;
  uint32_t is_reached;
  OK(add_to(&gpu, leader, counter, 1));
  OK(cuhold_stream_position(leader, &early));
  hold held = hold_stream(&gpu, leader);
  OK(add_to(&gpu, leader, counter, 5));
  OK(cuhold_stream_position(leader, &late));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_stream_follow(follower, leader, late + 1), "before the position");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_stream_has_reached(leader, late + 1, &is_reached), "before the position");
  OK(cuhold_close(leader.id));

  OK(cuhold_stream_follow(follower, leader, early));
  EQUAL(first_int(follower, counter), 1);
  OK(cuhold_stream_follow(follower, leader, late));
  STILL_BUSY(follower);
  OK(cuhold_stream_has_reached(leader, late, &is_reached));
  EQUAL(is_reached, 0);
  release(held);
  EQUAL(first_int(follower, counter), 6);
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  OK(cuhold_stream_has_reached(leader, late, &is_reached));
  EQUAL(is_reached, 1);
  finish(gpu.instance);
}

TEST(elapsed_time_spans_the_kernel_between_two_events, ANY) {
  enum { SPIN_MS = 20 };
  rig gpu = open_rig();
  cuhold_event start = new_event(gpu.device), end = new_event(gpu.device);
  double ms, began = now_ms();
  OK(cuhold_event_record(start, gpu.stream));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_event_elapsed(start, end, PATIENCE_MS, &ms), "recorded");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_event_elapsed(end, start, PATIENCE_MS, &ms), "recorded");
  OK(spin_for(&gpu, gpu.stream, SPIN_MS));
  OK(cuhold_event_record(end, gpu.stream));
  OK(cuhold_event_elapsed(start, end, PATIENCE_MS, &ms));
  BETWEEN(ms, SPIN_MS - 2, now_ms() - began + 2);

  hold held = hold_stream(&gpu, gpu.stream);
  OK(cuhold_event_record(end, gpu.stream));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_event_elapsed(start, end, MOMENT_MS, &ms));
  release(held);
  OK(cuhold_event_elapsed(start, end, PATIENCE_MS, &ms));
  BETWEEN(ms, SPIN_MS - 2, now_ms() - began + 2);
  finish(gpu.instance);
}
