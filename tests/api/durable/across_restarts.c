// What is begun before a restart, or first done after one.
#include "durable.h"

TEST(a_buffer_that_the_new_worker_has_never_written_can_be_spoilt, ANY) {
  rig gpu = OPEN_DURABLE();
  cuhold_buffer buffer = new_int(&gpu, 7);
  survive(&gpu, ABORTED);
  int32_t value;
  OK(cuhold_buffer_spoil(gpu.stream, buffer, 0, 4, CUHOLD_ERR_CANCELLED, "my write failed"));
  FAILS(CUHOLD_ERR_CANCELLED, cuhold_download(gpu.stream, buffer, 0, &value, 4, PATIENCE_MS), "my write failed");
  close_durable(&gpu);
}

TEST(accepting_an_object_keeps_the_buffers_that_it_needs, ANY) {
  rig gpu = OPEN_DURABLE();
  nursery n = open_nursery(&gpu, NODES(1));
  cuhold_buffer buffer = new_int(&gpu, 7);
  cuhold_object root = new_root(&n, buffer, "a");
  OK(cuhold_buffer_spoil(gpu.stream, buffer, 0, 4, CUHOLD_ERR_CANCELLED, "my write failed"));
  OK(cuhold_object_accept(gpu.stream, root));
  EQUAL(first_int(gpu.stream, buffer), 7);
  survive(&gpu, ABORTED);
  OK(cuhold_check(root.id));
  EQUAL(first_int(gpu.stream, buffer), 7);
  close_durable(&gpu);
}

static void check_close_waits_for_an_old_address(bool is_kept_by_a_texture) {
  rig gpu = OPEN_DURABLE();
  cuhold_kernel follow = new_kernel(new_durable_module(&gpu, OWN_KERNELS), "follow");
  cuhold_buffer table = new_durable(&gpu, 8), buffer = new_int(&gpu, 7);
  const uint64_t address = address_of(&gpu, buffer);
  OK(cuhold_upload(gpu.stream, table, 0, &address, sizeof address, PATIENCE_MS));
  const uint64_t keeper = is_kept_by_a_texture ? new_line_texture(buffer).id : buffer.id;
  if (is_kept_by_a_texture) OK(cuhold_close(buffer.id));
  survive(&gpu, ABORTED);
  cuhold_buffer out = new_buffer(gpu.device, 4);
  hold held = hold_stream(&gpu, gpu.stream);
  OK(launch(gpu.stream, follow, 1, ARGS(BUFFER(table), BUFFER(out))));
  OK(cuhold_close(keeper));
  sleep_ms(MOMENT_MS);
  EQUAL(health_of(gpu.device).durable_bytes, sizeof address + 4);
  release(held);
  EQUAL(first_int(gpu.stream, out), 7);
  close_durable(&gpu);
}

TEST(a_close_waits_for_work_that_has_an_address_from_before_a_restart, ANY) {
  check_close_waits_for_an_old_address(false);
}

TEST(so_does_that_of_a_texture_which_has_kept_the_buffer, ANY) { check_close_waits_for_an_old_address(true); }

TEST(a_position_from_before_a_restart_is_stale, ANY) {
  rig gpu = OPEN_DURABLE();
  uint64_t before, after;
  uint32_t is_reached;
  hold trap = set_trap(&gpu);
  OK(cuhold_stream_position(gpu.stream, &before));
  spring(trap);
  restart(&gpu);
  for (int round = 0; round < 20; round++) check_usable(&gpu);
  FAILS(CUHOLD_ERR_STALE, cuhold_stream_has_reached(gpu.stream, before, &is_reached), "before");
  FAILS(CUHOLD_ERR_STALE, cuhold_stream_follow(new_stream(gpu.device), gpu.stream, before), "before");
  OK(cuhold_stream_position(gpu.stream, &after));
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  OK(cuhold_stream_has_reached(gpu.stream, after, &is_reached));
  EQUAL(is_reached, 1);
  close_durable(&gpu);
}

typedef struct {
  rig to, from;
  cuhold_buffer target, source;
  uint64_t bytes;
} crossing;

static void *cross(void *context) {
  crossing *c = context;
  FAILS(CUHOLD_ERR_DEVICE_LOST,
        cuhold_copy_across(c->to.stream, c->target, 0, c->from.stream, c->source, 0, c->bytes, PATIENCE_MS));
  return NULL;
}

// The second piece of `bytes` starts with the source's download of this number.
static void lose_between_pieces(uint64_t bytes, uint64_t download) {
  crossing c = {.to = OPEN_DURABLE(.mode = CUHOLD_MODE_ISOLATED), .from = OPEN_ISOLATED(), .bytes = bytes};
  c.source = new_buffer(c.from.device, bytes);
  c.target = new_durable(&c.to, bytes);
  sim_inject("cuMemcpyDtoHAsync_v2", download, 0, CUHOLD_SIM_HANG);
  pthread_t copier = start_thread(cross, &c);
  EVENTUALLY(sim_count("injected") == 1);
  OK(cuhold_device_abort(c.to.device));
  sim_release();
  join_thread(copier);
  restart(&c.to);
  IS_STALE(c.target);
  OK(cuhold_shutdown(c.from.instance, PATIENCE_MS));
  close_durable(&c.to);
}

TEST(a_loss_between_the_pieces_of_a_copy_from_another_device_leaves_it_stale, SIM) {
  // Without shareable memory it passes through the host, which fetches a piece in four parts.
  setenv("CUHOLD_SIM_SHARING", "0", 1);
  lose_between_pieces(16 * MiB, 5);
}

TEST(so_does_one_between_the_pieces_of_a_direct_copy, SIM) { lose_between_pieces(257 * MiB, 2); }

static atomic_bool is_held, has_stopped;

static void stop_here(int signal) {
  (void)signal;
  has_stopped = true;
  while (is_held) usleep(1000);
}

static atomic_uint launches;

static void *fill_queue(void *context) {
  const rig *gpu = context;
  cuhold_status status;
  while ((status = launch(gpu->stream, gpu->nothing, 1, NULL, 0)) == CUHOLD_OK) launches++;
  EQUAL(status, CUHOLD_ERR_DEVICE_LOST);
  return NULL;
}

TEST(a_launch_that_waits_for_room_through_a_restart_is_told_of_the_loss, SIM) {
  rig gpu = OPEN_DURABLE(.mode = CUHOLD_MODE_ISOLATED);
  hold held = hold_stream(&gpu, gpu.stream);
  signal(SIGUSR1, stop_here);
  pthread_t filler = start_thread(fill_queue, &gpu);
  for (unsigned seen = 0; seen < 1000 || seen != launches; sleep_ms(4 * MOMENT_MS)) seen = launches;
  is_held = true;
  pthread_kill(filler, SIGUSR1);
  EVENTUALLY(has_stopped);
  release(held);
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  survive(&gpu, ABORTED);
  is_held = false;
  join_thread(filler);
  close_durable(&gpu);
}

TEST(a_buffer_keeps_its_address_beside_a_module_that_leaves_the_driver_with_addresses_to_spare, ANY) {
  static const char ASSERTS[] =
      ".version 8.0\n.target sm_52\n.address_size 64\n"
      ".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);\n"
      ".visible .entry fail() { .param .b64 a; .param .b64 b; .param .b32 c; .param .b64 d; .param .b64 e;\n"
      "call.uni __assertfail, (a, b, c, d, e); ret; }\n";
  rig gpu = OPEN_DURABLE();
  cuhold_module module;
  cuhold_buffer before = new_noise(&gpu, 4 * MiB, 1);
  OK(cuhold_module_load_durable(gpu.device, ASSERTS, sizeof ASSERTS, &module));
  cuhold_buffer after = new_noise(&gpu, 4 * MiB, 2);
  cuhold_buffer last = new_noise(&gpu, 4 * MiB, 3);
  survive(&gpu, ABORTED);
  check_noise(&gpu, before, 4 * MiB, 1);
  check_noise(&gpu, after, 4 * MiB, 2);
  // Now the last is the first to be mapped after the module.
  OK(cuhold_close(before.id));
  OK(cuhold_close(after.id));
  survive(&gpu, ABORTED);
  check_noise(&gpu, last, 4 * MiB, 3);
  close_durable(&gpu);
}
