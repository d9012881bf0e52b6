// Durable streams.
#include "durable.h"

TEST(one_keeps_its_label_and_drops_its_work, ANY) {
  rig gpu = OPEN_DURABLE();
  cuhold_stream ordinary = new_stream(gpu.device);
  OK(cuhold_handle_label(gpu.stream.id, "requests"));
  for (int turn = 0; turn < 3; turn++) {
    hold trap = set_trap(&gpu);
    get_stuck(&gpu);
    spring(trap);
    const cuhold_health health = health_of(gpu.device);
    // The work that set and sprang the trap may not be known to have ended, and may have started first.
    const cuhold_suspect *suspect = health.suspects;
    while (suspect->stream != gpu.stream.id && suspect + 1 < health.suspects + health.suspect_count) suspect++;
    EQUAL(suspect->stream, gpu.stream.id);
    SAME_TEXT(suspect->label, "requests");
    restart(&gpu);
    IS_STALE(ordinary), IS_STALE(trap.ended);
    EQUAL(health_of(gpu.device).unfinished_commands, 0);
    OK(cuhold_stream_wait(gpu.stream, 0));
    check_usable(&gpu);
  }
  close_durable(&gpu);
}

TEST(one_keeps_its_timeout, ANY) {
  // With the instance's timeout, a launch into a full queue would outlast the kernel that holds the stream.
  rig gpu = OPEN_DURABLE(.call_timeout_ms = 4 * PATIENCE_MS);
  await_standby(&gpu);
  OK(cuhold_stream_set_timeout(gpu.stream, 0));
  survive(&gpu, FAULTED);
  survive(&gpu, KILLED);
  hold held = hold_stream(&gpu, gpu.stream);
  cuhold_status status;
  while ((status = launch(gpu.stream, gpu.nothing, 1, NULL, 0)) == CUHOLD_OK) {}
  EQUAL(status, CUHOLD_ERR_TIMEOUT);
  release(held);
  OK(cuhold_device_abort(gpu.device));
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

static void drop_download(const rig *gpu, cuhold_buffer buffer) {
  cuhold_pinned pinned = new_pinned(gpu->device, 4);
  hold trap = set_trap(gpu);
  OK(cuhold_download_pinned(gpu->stream, buffer, 0, pinned, 0, 4));
  spring(trap);
  restart(gpu);
  IS_STALE(pinned);
}

// The host can still read memory that it has kept.
static void check_write_to_closed_pinned_memory(bool is_by_a_graph) {
  rig gpu = OPEN_DURABLE();
  cuhold_pinned pinned = new_pinned(gpu.device, 4);
  cuhold_stream recorder;
  cuhold_graph graph;
  uint64_t dropped;
  const cuhold_arg args[] = {cuhold_arg_pinned(pinned, 0), cuhold_arg_i32(7), cuhold_arg_i32(1)};
  if (is_by_a_graph) {
    OK(cuhold_record_begin(gpu.device, NULL, &recorder));
    OK(launch(recorder, gpu.add, 1, args, COUNT(args)));
    OK(cuhold_record_end(recorder, &graph));
  }
  hold trap = set_trap(&gpu);
  if (is_by_a_graph) OK(cuhold_graph_launch(gpu.stream, graph, NULL, 0));
  else OK(launch(gpu.stream, gpu.add, 1, args, COUNT(args)));
  OK(cuhold_close(pinned.id));
  spring(trap);
  restart(&gpu);
  FAILS(CUHOLD_ERR_STALE, cuhold_stream_wait(gpu.stream, PATIENCE_MS), "pinned", "dropped");
  OK(cuhold_device_dropped_writes(gpu.device, &dropped));
  EQUAL(dropped, 1);
  close_durable(&gpu);
}

TEST(a_dropped_write_to_pinned_memory_that_is_closed_is_reported, ANY) { check_write_to_closed_pinned_memory(false); }

TEST(so_is_one_by_a_graph_that_holds_that_memory, ANY) { check_write_to_closed_pinned_memory(true); }

TEST(so_is_one_on_a_stream_that_is_closed, ANY) {
  rig gpu = OPEN_DURABLE();
  cuhold_buffer buffer = new_buffer(gpu.device, 4);
  cuhold_pinned pinned = new_pinned(gpu.device, 4);
  cuhold_stream brief = new_stream(gpu.device);
  uint64_t dropped;
  hold trap = set_trap(&gpu);
  // The download follows this, and so is held up too.
  OK(cuhold_fill(gpu.stream, buffer, 0, 4, "", 1));
  OK(cuhold_download_pinned(brief, buffer, 0, pinned, 0, 4));
  spring(trap);
  OK(cuhold_close(brief.id));
  restart(&gpu);
  OK(cuhold_device_dropped_writes(gpu.device, &dropped));
  EQUAL(dropped, 1);
  close_durable(&gpu);
}

TEST(a_finished_write_to_pinned_memory_that_is_closed_is_not, ANY) {
  rig gpu = OPEN_DURABLE();
  cuhold_buffer buffer = new_int(&gpu, 7);
  cuhold_pinned pinned = new_pinned(gpu.device, 4);
  hold held = hold_stream(&gpu, gpu.stream);
  OK(cuhold_download_pinned(gpu.stream, buffer, 0, pinned, 0, 4));
  OK(cuhold_close(pinned.id));
  release(held);
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  survive(&gpu, FAULTED);
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  close_durable(&gpu);
}

TEST(a_dropped_copy_to_pinned_memory_is_reported_by_one_wait, ANY) {
  rig gpu = OPEN_DURABLE();
  cuhold_stream other;
  OK(cuhold_stream_create_durable(gpu.device, &other));
  cuhold_buffer buffer = new_int(&gpu, 7);
  drop_download(&gpu, buffer);
  OK(cuhold_stream_wait(other, PATIENCE_MS));
  OK(launch(gpu.stream, gpu.nothing, 1, NULL, 0));
  FAILS(CUHOLD_ERR_STALE, cuhold_stream_wait(gpu.stream, PATIENCE_MS), "pinned", "dropped");
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));

  // A second restart does not hide it.
  drop_download(&gpu, buffer);
  await_standby(&gpu);
  lose(&gpu, KILLED);
  restart(&gpu);
  FAILS(CUHOLD_ERR_STALE, cuhold_stream_wait(gpu.stream, PATIENCE_MS), "pinned", "dropped");

  // A wait that gave the loss has reported it.
  hold trap = set_trap(&gpu);
  OK(cuhold_download_pinned(gpu.stream, buffer, 0, new_pinned(gpu.device, 4), 0, 4));
  spring(trap);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_stream_wait(gpu.stream, PATIENCE_MS), FAULT_CAUSE);
  restart(&gpu);
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));

  // One that had finished is not reported.
  OK(cuhold_download_pinned(gpu.stream, buffer, 0, new_pinned(gpu.device, 4), 0, 4));
  survive(&gpu, FAULTED);
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  close_durable(&gpu);
}

TEST(a_position_from_before_a_restart_is_stale, ANY) {
  rig gpu = OPEN_DURABLE();
  uint64_t position;
  for (int i = 0; i < 100; i++) OK(launch(gpu.stream, gpu.nothing, 1, NULL, 0));
  OK(cuhold_stream_position(gpu.stream, &position));
  survive(&gpu, FAULTED);
  cuhold_stream follower = new_stream(gpu.device);
  for (int i = 0; i < 200; i++) OK(launch(gpu.stream, gpu.nothing, 1, NULL, 0));
  FAILS(CUHOLD_ERR_STALE, cuhold_stream_follow(follower, gpu.stream, position));
  FAILS(CUHOLD_ERR_STALE, cuhold_stream_has_reached(gpu.stream, position, &(uint32_t){0}));
  OK(cuhold_stream_position(gpu.stream, &position));
  OK(cuhold_stream_follow(follower, gpu.stream, position));
  OK(cuhold_stream_wait(follower, PATIENCE_MS));
  close_durable(&gpu);
}

TEST(a_watch_from_before_the_loss_is_told_of_it, ANY) {
  rig gpu = OPEN_DURABLE();
  static outcome told;
  OK(cuhold_device_auto_restart(gpu.device, NULL, NULL, NULL));
  hold trap = set_trap(&gpu);
  OK(cuhold_watch_callback(gpu.stream.id, CUHOLD_WHEN_DONE, keep_outcome, &told, &(cuhold_watch){0}));
  OK(launch(trap.releaser, gpu.set_flag, 1, ARGS(BUFFER(trap.flags))));
  EVENTUALLY(told.fired);
  EQUAL(told.status, CUHOLD_ERR_DEVICE_LOST);
  EVENTUALLY(health_of(gpu.device).restarts == 1);
  check_usable(&gpu);
  close_durable(&gpu);
}
