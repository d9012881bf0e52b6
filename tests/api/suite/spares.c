// Closed buffers that cuhold keeps for a moment, for the next allocation of their size.
#include "../../harness/support.h"

TEST(allocating_and_closing_one_size_seldom_needs_a_request, SIM) {
  enum { ROUNDS = 10000 };
  rig gpu = open_rig();
  for (int i = 0; i < ROUNDS; i++) {
    cuhold_buffer buffer;
    OK(cuhold_buffer_alloc_uninit(gpu.device, MiB, &buffer));
    OK(cuhold_close(buffer.id));
  }
  // Each request to the executor begins with this call.
  BETWEEN(sim_count("calls:cuCtxGetId"), 1, ROUNDS / 2);
  // With no further call.
  EVENTUALLY(sim_count("allocations") == 0);
  finish(gpu.instance);
}

TEST(an_allocation_at_once_takes_a_closed_buffer_of_its_size_or_nothing, ANY) {
  rig gpu = open_rig();
  cuhold_buffer again;
  OK(cuhold_buffer_alloc_at_once(gpu.device, 12, 1, &again));
  EQUAL(again.id, 0);
  // A spare lasts only a moment.
  for (int tries = 0; again.id == 0; tries++) {
    CHECK(tries < 1000);
    cuhold_buffer used = new_buffer(gpu.device, 12);
    OK(add_to(&gpu, gpu.stream, used, 7));
    OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
    OK(cuhold_close(used.id));
    OK(cuhold_buffer_alloc_at_once(gpu.device, 12, 1, &again));
  }
  EQUAL(first_int(gpu.stream, again), 0);
  finish(gpu.instance);
}

TEST(a_closed_buffer_is_not_reused_while_work_may_touch_it, ANY) {
  const int32_t mine = 1000;
  rig gpu = open_rig();
  cuhold_stream other = new_stream(gpu.device);
  cuhold_buffer first = new_buffer(gpu.device, 12), second;
  hold held = hold_stream(&gpu, gpu.stream);
  OK(add_to(&gpu, gpu.stream, first, 7));
  OK(cuhold_close(first.id));
  OK(cuhold_buffer_alloc_uninit(gpu.device, 12, &second));
  OK(cuhold_upload(other, second, 0, &mine, sizeof mine, PATIENCE_MS));
  OK(cuhold_stream_wait(other, PATIENCE_MS));
  release(held);
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  EQUAL(first_int(other, second), mine);
  finish(gpu.instance);
}

TEST(a_reused_buffer_is_zeroed_and_keeps_within_the_limit, ANY) {
  rig gpu = open_rig_with(OPTIONS(.memory_limit = 3000), 0);
  for (int i = 0; i < 50; i++) {
    cuhold_buffer buffer = new_buffer(gpu.device, 2000), more;
    OK(add_to(&gpu, gpu.stream, buffer, 5));
    EQUAL(first_int(gpu.stream, buffer), 5);
    OK(cuhold_close(buffer.id));
    buffer = new_buffer(gpu.device, 1500);
    FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_buffer_alloc(gpu.device, 2000, &more), "limit");
    OK(cuhold_close(buffer.id));
  }
  finish(gpu.instance);
}

TEST(buffers_that_were_just_closed_make_way_for_another_size, SIM) {
  setenv("CUHOLD_SIM_MEMORY", text("%lu", 256 * MiB), 1);
  rig gpu = open_rig();
  for (int i = 0; i < 20; i++) {
    cuhold_buffer buffer;
    OK(cuhold_buffer_alloc_uninit(gpu.device, (150 + i) * MiB, &buffer));
    OK(cuhold_close(buffer.id));
  }
  finish(gpu.instance);
}
