// A closed thing lives for as long as work, or another thing, needs it.
#include "../../harness/support.h"

TEST(a_closed_device_or_module_lives_on_for_its_dependents, ANY) {
  cuhold_instance instance = new_instance();
  cuhold_device device = new_device(instance, 0);
  cuhold_module module = new_module(device, KERNELS);
  rig gpu = {.stream = new_stream(device), .add = new_kernel(module, "add")};
  cuhold_buffer buffer = new_buffer(device, 4);
  OK(cuhold_close(device.id));
  OK(cuhold_close(new_kernel(module, "add").id));
  OK(cuhold_close(module.id));
  sleep_ms(MOMENT_MS);

  OK(add_to(&gpu, gpu.stream, buffer, 5));
  EQUAL(first_int(gpu.stream, buffer), 5);
  OK(cuhold_close(gpu.add.id));
  if (simulated) EVENTUALLY(sim_count("modules") == 0);
  finish(instance);
}

TEST(work_in_flight_survives_the_close_of_all_it_uses, ANY) {
  enum { BYTES = MiB };
  rig gpu = open_rig();
  cuhold_stream stream = new_stream(gpu.device);
  cuhold_module module = new_module(gpu.device, KERNELS);
  rig doomed = {.add = new_kernel(module, "add")};
  cuhold_pinned source = new_pinned(gpu.device, BYTES);
  cuhold_buffer middle = new_buffer(gpu.device, BYTES), result = new_buffer(gpu.device, BYTES);
  cuhold_event event = new_event(gpu.device);
  uint32_t *expected = memcpy(noise(BYTES, 0), memcpy(pinned_data(source), noise(BYTES, 1), BYTES), BYTES);
  expected[0] += 3;

  hold held = hold_stream(&gpu, stream);
  OK(cuhold_upload_pinned(stream, middle, 0, source, 0, BYTES));
  OK(add_to(&doomed, stream, middle, 3));
  OK(cuhold_event_record(event, stream));
  OK(cuhold_stream_wait_event(gpu.stream, event));
  OK(cuhold_copy(gpu.stream, result, 0, middle, 0, BYTES));
  uint64_t ids[] = {stream.id, module.id, doomed.add.id, source.id, middle.id, event.id};
  for (size_t i = 0; i < COUNT(ids); i++) OK(cuhold_close(ids[i]));
  sleep_ms(MOMENT_MS);
  BETWEEN(memory_of(gpu.device).buffer_bytes, 2 * BYTES, 2 * BYTES + KiB);
  EQUAL(memory_of(gpu.device).pinned_bytes, BYTES);
  // This would take the closed buffer's memory, if that had been freed early.
  cuhold_buffer newcomer = new_buffer(gpu.device, BYTES);
  release(held);

  check_contents(gpu.stream, result, 0, expected, BYTES);
  check_contents(gpu.stream, newcomer, 0, calloc(BYTES, 1), BYTES);
  EVENTUALLY(memory_of(gpu.device).buffer_bytes == 2 * BYTES && memory_of(gpu.device).pinned_bytes == 0);
  finish(gpu.instance);
}

static void close_things_under_a_waiting_kernel(void) {
  rig gpu = open_rig();
  cuhold_instance other = new_instance();
  // The second instance has no work of its own for a close to wait for.
  cuhold_device owners[] = {gpu.device, new_device(other, 0)};
  uint64_t ids[COUNT(owners)][3];
  for (size_t i = 0; i < COUNT(owners); i++) {
    ids[i][0] = new_buffer(owners[i], MiB).id;
    ids[i][1] = new_pinned(owners[i], MiB).id;
    ids[i][2] = new_module(owners[i], MEAN).id;
  }
  hold held = hold_stream(&gpu, gpu.stream);
  if (simulated) EVENTUALLY(sim_count("running") > 0);
  for (size_t i = 0; i < COUNT(owners); i++)
    for (size_t j = 0; j < COUNT(ids[i]); j++) OK(cuhold_close(ids[i][j]));
  sleep_ms(4 * MOMENT_MS);
  release(held);

  for (size_t i = 0; i < COUNT(owners); i++)
    EVENTUALLY(memory_of(owners[i]).buffer_bytes == 0 && memory_of(owners[i]).pinned_bytes == 0);
  if (simulated) {
    EVENTUALLY(sim_count("modules") == 1);
    EQUAL(sim_count("stalls"), 0);
  }
  OK(cuhold_shutdown(other, PATIENCE_MS));
  finish(gpu.instance);
}

TEST(close_does_not_hold_up_a_launch_that_a_kernel_awaits, ANY) { close_things_under_a_waiting_kernel(); }

TEST(close_does_not_hold_up_a_launch_without_pools, SIM) {
  setenv("CUHOLD_SIM_POOLS", "0", 1);
  close_things_under_a_waiting_kernel();
}
