// Another library's memory as a buffer.
#include "foreign.h"

static cuhold_status try_borrow(const neighbour *n, uint64_t address, uint64_t bytes) {
  static visit refused = {.then = must_not_happen, .context = "memory that was refused was released"};
  cuhold_buffer buffer;
  return cuhold_buffer_borrow(n->gpu.stream, address, bytes, n->stream, destructor_visit, &refused, &buffer);
}

TEST(every_use_on_any_stream_follows_the_lenders_work, IN_PROCESS) {
  neighbour n = open_neighbour();
  cuhold_stream launcher = new_stream(n.gpu.device), copier = new_stream(n.gpu.device);
  cuhold_buffer copy = new_buffer(n.gpu.device, 4);
  keep_busy(&n, n.stream);
  their_add(&n, n.stream, n.memory, 10);
  their_add(&n, n.stream, n.memory + 4, 20);
  cuhold_buffer shared = borrow(&n, NULL);
  OK(add_to(&n.gpu, launcher, shared, 1));
  OK(cuhold_copy(copier, copy, 0, shared, 4, 4));
  IS_HELD_UP(launcher);
  IS_HELD_UP(copier);
  let_go(&n);
  EQUAL(first_int(launcher, shared), 11);
  EQUAL(first_int(copier, copy), 20);
  close_neighbour(&n);
}

TEST(a_part_at_any_address_works_as_a_buffer_of_that_size, IN_PROCESS) {
  neighbour n = open_neighbour();
  rig tight = OPEN(.memory_limit = 16);
  cuhold_buffer part, empty;
  OK(cuhold_buffer_borrow(tight.stream, n.memory + 3, 101, n.stream, NULL, NULL, &part));
  EQUAL(memory_of(tight.device).buffer_bytes, 0);
  EQUAL(pointer_of(part), n.memory + 3);
  OK(cuhold_fill(tight.stream, part, 0, 100, &(uint32_t){0x04030201}, 4));
  OK(cuhold_upload(tight.stream, part, 100, "\x09", 1, PATIENCE_MS));
  INVALID(cuhold_upload(tight.stream, part, 101, "x", 1, PATIENCE_MS), "101");
  OK(cuhold_stream_precede_foreign(tight.stream, n.stream, PATIENCE_MS));
  EQUAL(their_read(n.stream, n.memory), 0x01000000);
  EQUAL(their_read(n.stream, n.memory + 102), 0x00000904);
  OK(cuhold_buffer_borrow(tight.stream, 0, 0, n.stream, NULL, NULL, &empty));
  OK(cuhold_close(part.id));
  OK(cuhold_close(empty.id));
  OK(cuhold_device_trim(tight.device));
  EQUAL(memory_of(tight.device).buffer_bytes, 0);
  OK(cuhold_shutdown(tight.instance, PATIENCE_MS));
  close_neighbour(&n);
}

TEST(it_is_released_once_after_its_last_work_and_its_last_user, IN_PROCESS) {
  neighbour n = open_neighbour();
  visit released = {0};
  cuhold_buffer shared = borrow(&n, &released);
  cuhold_stream other = new_stream(n.gpu.device), recorder;
  cuhold_graph graph;
  cuhold_texture texture;
  const cuhold_texture_options of_bytes = {sizeof of_bytes, .element = "u8"};
  OK(cuhold_texture_create(shared, &of_bytes, &texture));
  OK(cuhold_record_begin(n.gpu.device, NULL, &recorder));
  OK(add_to(&n.gpu, recorder, shared, 5));
  OK(cuhold_record_end(recorder, &graph));
  OK(cuhold_close(shared.id));
  hold held = hold_stream(&n.gpu, other);
  OK(cuhold_graph_launch(other, graph, NULL, 0));
  OK(cuhold_close(graph.id));
  OK(cuhold_close(texture.id));
  sleep_ms(MOMENT_MS);
  EQUAL(released.starts, 0);
  release(held);
  EVENTUALLY(released.runs == 1);
  EQUAL(their_read(n.stream, n.memory), 5);
  CHECK(released.state == CUHOLD_OK && released.current == current_context());
  close_neighbour(&n);
  EQUAL(released.runs, 1);
}

TEST(a_shutdown_releases_it_after_the_work, IN_PROCESS) {
  neighbour n = open_neighbour();
  visit released = {0};
  cuhold_buffer shared = borrow(&n, &released);
  keep_busy(&n, n.stream);
  OK(cuhold_stream_follow_foreign(n.gpu.stream, n.stream));
  OK(add_to(&n.gpu, n.gpu.stream, shared, 5));
  pthread_t closer = start_thread(shut_down, &n.gpu);
  sleep_ms(2 * MOMENT_MS);
  EQUAL(released.starts, 0);
  let_go(&n);
  join_thread(closer);
  EQUAL(released.runs, 1);
  EQUAL(their_read(n.stream, n.memory), 5);
  close_neighbour(&n);
}

TEST(an_abort_does_not_release_it_while_a_kernel_may_still_write_it, IN_PROCESS) {
  neighbour n = open_neighbour();
  visit released = {0};
  cuhold_buffer shared = borrow(&n, &released);
  OK(cuhold_stream_wait(n.gpu.stream, PATIENCE_MS));
  keep_busy(&n, n.stream);
  OK(cuhold_stream_follow_foreign(n.gpu.stream, n.stream));
  OK(add_to(&n.gpu, n.gpu.stream, shared, 5));
  OK(cuhold_stream_precede_foreign(n.gpu.stream, n.stream, PATIENCE_MS));
  OK(cuhold_device_abort(n.gpu.device));
  OK(cuhold_close(shared.id));
  sleep_ms(4 * MOMENT_MS);
  // A release that says all is well lets its owner use the memory again.
  CHECK(released.starts == 0 || released.state != CUHOLD_OK);
  let_go(&n);
  restart(&n.gpu);
  EVENTUALLY(released.runs == 1);
  check_usable(&n.gpu);
  close_neighbour(&n);
}

TEST(after_a_fault_it_is_released_with_the_loss_and_is_stale, IN_PROCESS) {
  neighbour n = open_neighbour();
  visit released = {0};
  cuhold_buffer shared = borrow(&n, &released);
  survive(&n.gpu, FAULTED);
  IS_STALE(shared);
  EVENTUALLY(released.runs == 1);
  EQUAL(released.state, CUHOLD_ERR_DEVICE_LOST);
  UNSUPPORTED(cuhold_stream_follow_foreign(n.gpu.stream, n.stream), "worker");
  OK(cuhold_close(shared.id));
  OK(cuhold_shutdown(n.gpu.instance, PATIENCE_MS));
  EQUAL(released.runs, 1);
}

TEST(it_is_spoilt_like_any_buffer_and_the_next_loan_is_not, IN_PROCESS) {
  neighbour n = open_neighbour();
  visit released = {0}, failing = {.code = 7};
  cuhold_buffer shared = borrow(&n, &released), copy = new_buffer(n.gpu.device, 4);
  OK(cuhold_stream_call(n.gpu.stream, stream_visit, &failing, &shared, 1));
  OK(cuhold_copy(n.gpu.stream, copy, 0, shared, 8, 4));
  CHECK(cuhold_download(n.gpu.stream, copy, 0, &(int32_t){0}, 4, PATIENCE_MS) != CUHOLD_OK);
  SAYS(cuhold_last_error(), "spoilt");
  OK(cuhold_close(shared.id));
  EVENTUALLY(released.runs == 1);
  EQUAL(first_int(n.gpu.stream, borrow(&n, NULL)), 0);
  close_neighbour(&n);
}

TEST(a_second_loan_of_the_same_memory_does_not_hide_that_the_first_is_spoilt, IN_PROCESS) {
  neighbour n = open_neighbour();
  visit released = {0};
  cuhold_buffer first = borrow(&n, NULL);
  OK(cuhold_buffer_spoil(n.gpu.stream, first, 0, 4, CUHOLD_ERR_DRIVER, "a bad batch"));
  OK(cuhold_stream_wait(n.gpu.stream, PATIENCE_MS));
  OK(cuhold_close(borrow(&n, &released).id));
  EVENTUALLY(released.runs == 1);
  FAILS(CUHOLD_ERR_DRIVER, cuhold_download(n.gpu.stream, first, 0, &(int32_t){0}, 4, PATIENCE_MS), "a bad batch");
  close_neighbour(&n);
}

TEST(what_is_not_one_allocation_on_the_gpu_is_refused_and_never_released, IN_PROCESS) {
  neighbour n = open_neighbour();
  uint64_t freed = new_foreign_word(0);
  EQUAL(DRIVER(cuMemFree_v2, freed), 0);
  INVALID(try_borrow(&n, 0, 4), "GPU");
  INVALID(try_borrow(&n, (uintptr_t)&n, 4), "GPU");
  INVALID(try_borrow(&n, (uintptr_t)n.flags, 4), "GPU");
  INVALID(try_borrow(&n, freed, 4), "GPU");
  INVALID(try_borrow(&n, n.memory, BYTES + 1), "1025");
  INVALID(try_borrow(&n, n.memory, UINT64_MAX));
  uint64_t next = new_foreign_word(0);
  if (next > n.memory) INVALID(try_borrow(&n, n.memory, next + 8 - n.memory), "cannot be borrowed");
  EQUAL(DRIVER(cuMemFree_v2, next), 0);
  INVALID(cuhold_buffer_borrow(n.gpu.stream, n.memory, 4, n.stream, NULL, NULL, NULL), "NULL");
  close_neighbour(&n);
}

TEST(memory_of_another_gpu_is_refused, TWO_GPUS | IN_PROCESS) {
  neighbour n = open_neighbour();
  cuhold_stream second = new_stream(new_device(n.gpu.instance, 1));
  INVALID(cuhold_buffer_borrow(second, n.memory, 4, NULL, NULL, NULL, &(cuhold_buffer){0}), "another GPU");
  close_neighbour(&n);
}

// As PyTorch's expandable segments are made.
static void map_piece(uint64_t address) {
  const struct {
    int32_t is_pinned, handle_types, is_on_device, device, reserved[4];
  } where = {1, 0, 1, 0, {0}};
  uint64_t handle;
  EQUAL(DRIVER(cuMemCreate, &handle, 2 * MiB, &where, (uint64_t)0), 0);
  EQUAL(DRIVER(cuMemMap, address, 2 * MiB, (size_t)0, handle, (uint64_t)0), 0);
  EQUAL(DRIVER(cuMemRelease, handle), 0);
  EQUAL(DRIVER(cuMemSetAccess, address, 2 * MiB, (int32_t[]){1, 0, 3}, (size_t)1), 0);
}

TEST(adjacent_mappings_are_one_buffer_unless_there_is_a_hole, IN_PROCESS) {
  neighbour n = open_neighbour();
  const uint64_t pieces[] = {0, 2 * MiB, 6 * MiB};
  uint64_t start;
  cuhold_buffer both;
  EQUAL(DRIVER(cuMemAddressReserve, &start, 8 * MiB, (size_t)0, (uint64_t)0, (uint64_t)0), 0);
  for (size_t i = 0; i < COUNT(pieces); i++) map_piece(start + pieces[i]);
  OK(cuhold_buffer_borrow(n.gpu.stream, start + MiB, 2 * MiB, n.stream, NULL, NULL, &both));
  const uint8_t *data = noise(2 * MiB, 1);
  OK(cuhold_upload(n.gpu.stream, both, 0, data, 2 * MiB, PATIENCE_MS));
  check_contents(n.gpu.stream, both, 0, data, 2 * MiB);
  INVALID(try_borrow(&n, start, 5 * MiB));
  INVALID(try_borrow(&n, start, 8 * MiB));
  OK(cuhold_shutdown(n.gpu.instance, PATIENCE_MS));
  for (size_t i = 0; i < COUNT(pieces); i++) EQUAL(DRIVER(cuMemUnmap, start + pieces[i], 2 * MiB), 0);
  EQUAL(DRIVER(cuMemAddressFree, start, 8 * MiB), 0);
  close_neighbour(&n);
}
