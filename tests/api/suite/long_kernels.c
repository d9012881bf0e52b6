// What waits behind a long kernel does not hold up what need not.
#include "../../harness/support.h"

static hold start_a_long_kernel(const rig *gpu) {
  hold held = hold_stream(gpu, gpu->stream);
  if (simulated)
    EVENTUALLY(sim_count("running") > 0);
  else
    sleep_ms(MOMENT_MS);
  return held;
}

// Whether the stream goes a second without one long pause. Pauses that are made for a quiet moment, and grow while none
// comes, fail this each time. A busy machine fails it only now and then, so callers try a few times.
static bool keeps_moving(const rig *gpu, cuhold_stream stream) {
  for (double end = now_ms() + 1000; now_ms() < end; sleep_ms(2)) {
    OK(launch(stream, gpu->nothing, 1, NULL, 0));
    cuhold_status status = cuhold_stream_wait(stream, 3 * MOMENT_MS);
    if (status == CUHOLD_ERR_TIMEOUT) return false;
    OK(status);
  }
  return true;
}

enum { TRIES = 8 };

static bool moves_on_after_closes(const rig *gpu, cuhold_device owner, cuhold_stream stream) {
  uint64_t ids[100];
  for (size_t i = 0; i < COUNT(ids); i++) ids[i] = i < 3 ? new_module(owner, MEAN).id : new_pinned(owner, 64).id;
  hold held = start_a_long_kernel(gpu);
  for (size_t i = 0; i < COUNT(ids); i++) OK(cuhold_close(ids[i]));
  bool moved = keeps_moving(gpu, stream);
  release(held);
  EVENTUALLY(memory_of(owner).pinned_bytes == 0);
  return moved;
}

TEST(closed_modules_and_pinned_buffers_do_not_pause_other_streams, ALONE | IN_PROCESS) {
  rig gpu = open_rig();
  // The second instance has no work of its own for a close to wait for.
  cuhold_instance other = new_instance();
  cuhold_device owner = new_device(other, 0);
  cuhold_stream stream = new_stream(gpu.device);
  for (int tries = 1; !moves_on_after_closes(&gpu, owner, stream); tries++) CHECK(tries < TRIES);
  if (simulated) EQUAL(sim_count("stalls"), 0);
  OK(cuhold_shutdown(other, PATIENCE_MS));
  finish(gpu.instance);
}

static bool moves_on_after_a_late_load(const rig *gpu, cuhold_device impatient, cuhold_stream stream) {
  blob ptx = read_file(MEAN);
  cuhold_module module;
  hold held = start_a_long_kernel(gpu);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_module_load(impatient, ptx.data, ptx.bytes, &module));
  bool moved = keeps_moving(gpu, stream);
  release(held);
  return moved;
}

TEST(a_load_that_has_timed_out_does_not_pause_other_streams, ALONE | IN_PROCESS) {
  rig gpu = open_rig();
  cuhold_instance other;
  cuhold_device impatient = new_impatient_device(&other);
  cuhold_stream stream = new_stream(gpu.device);
  for (int tries = 1; !moves_on_after_a_late_load(&gpu, impatient, stream); tries++) CHECK(tries < TRIES);
  if (simulated) EQUAL(sim_count("stalls"), 0);
  OK(cuhold_shutdown(other, PATIENCE_MS));
  finish(gpu.instance);
}

static void create_behind_closes(size_t count) {
  rig gpu = open_rig();
  cuhold_instance other = new_instance();
  cuhold_device owners[] = {gpu.device, new_device(other, 0)};
  uint64_t ids[COUNT(owners)][count];
  for (size_t i = 0; i < COUNT(owners); i++)
    for (size_t j = 0; j < count; j++) ids[i][j] = j % 4 ? new_buffer(owners[i], 64).id : new_pinned(owners[i], 64).id;
  OK(cuhold_device_wait(owners[1], PATIENCE_MS));

  // A create that waited for the closes would outlast the kernel, which `release` reports.
  hold held = start_a_long_kernel(&gpu);
  for (size_t i = 0; i < COUNT(owners); i++) {
    for (size_t j = 0; j < count; j++) OK(cuhold_close(ids[i][j]));
    OK(cuhold_close(new_buffer(owners[i], 64).id));
    OK(cuhold_close(new_stream(owners[i]).id));
  }
  release(held);

  for (size_t i = 0; i < COUNT(owners); i++)
    EVENTUALLY(memory_of(owners[i]).buffer_bytes + memory_of(owners[i]).pinned_bytes == 0);
  OK(cuhold_shutdown(other, PATIENCE_MS));
  finish(gpu.instance);
}

TEST(thousands_of_waiting_closes_do_not_hold_up_a_create, ALONE) { create_behind_closes(1500); }

TEST(thousands_of_waiting_closes_without_pools_do_not_hold_up_a_create, SIM) {
  setenv("CUHOLD_SIM_POOLS", "0", 1);
  create_behind_closes(3000);
}

enum { LARGE = 20 * MiB };

static void upload_past_stuck_streams(int stuck) {
  rig gpu = open_rig();
  const uint8_t *data = noise(LARGE, 1);
  cuhold_stream streams[stuck + 1];
  cuhold_buffer buffers[stuck + 1];
  cuhold_transfer transfers[stuck];
  uint32_t flags;
  for (int i = 0; i <= stuck; i++) streams[i] = new_stream(gpu.device), buffers[i] = new_buffer(gpu.device, LARGE);
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));

  // Each takes all the staging memory that it can get, and cannot give it back.
  hold held = start_a_long_kernel(&gpu);
  for (int i = 0; i < stuck; i++) {
    OK(cuhold_stream_wait_event(streams[i], held.ended));
    OK(cuhold_upload_begin(streams[i], buffers[i], 0, LARGE, &transfers[i]));
    do OK(cuhold_transfer_step(transfers[i], (void *)data, 1000, &flags));
    while (!(flags & (CUHOLD_TRANSFER_BLOCKED | CUHOLD_TRANSFER_DONE)));
  }
  OK(cuhold_upload(streams[stuck], buffers[stuck], 0, data, LARGE, PATIENCE_MS));
  OK(cuhold_stream_wait(streams[stuck], PATIENCE_MS));
  release(held);

  for (int i = 0; i < stuck; i++) OK(cuhold_close(transfers[i].id));
  check_contents(gpu.stream, buffers[stuck], 0, data, LARGE);
  finish(gpu.instance);
}

TEST(an_upload_on_an_idle_stream_passes_a_few_that_are_stuck, ALONE) { upload_past_stuck_streams(3); }

// Hardware has about eight queues, so with this many streams it makes some wait for others.
TEST(an_upload_on_an_idle_stream_passes_twenty_that_are_stuck, SIM) { upload_past_stuck_streams(20); }

TEST(a_load_beside_a_stream_of_slow_kernels_waits_for_only_a_few, ALONE) {
  enum { KERNELS_QUEUED = 250, KERNEL_MS = 20 };
  rig gpu = open_rig();
  cuhold_event late = new_event(gpu.device);
  for (int i = 0; i < KERNELS_QUEUED; i++) {
    OK(spin_for(&gpu, gpu.stream, KERNEL_MS));
    if (i == KERNELS_QUEUED * 3 / 4) OK(cuhold_event_record(late, gpu.stream));
  }
  sleep_ms(MOMENT_MS);
  new_module(gpu.device, MEAN);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_event_wait(late, 0));
  finish(gpu.instance);
}
