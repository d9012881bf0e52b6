// Copies that an event loop advances in steps.
#include "../../harness/support.h"

#include <poll.h>

static void await_watch(uint64_t id) {
  cuhold_watch watch;
  cuhold_status status;
  struct pollfd ready = {.events = POLLIN};
  OK(cuhold_watch_descriptor(id, CUHOLD_WHEN_DONE, &ready.fd, &watch));
  EQUAL(poll(&ready, 1, PATIENCE_MS), 1);
  EQUAL(read(ready.fd, &status, sizeof status), sizeof status);
  EQUAL(status, CUHOLD_OK);
  close(ready.fd);
}

static uint32_t step(cuhold_transfer transfer, void *memory) {
  uint32_t flags;
  OK(cuhold_transfer_step(transfer, memory, 0, &flags));
  if (flags & CUHOLD_TRANSFER_DONE) EQUAL(flags, CUHOLD_TRANSFER_DONE | CUHOLD_TRANSFER_QUEUED);
  return flags;
}

// Steps until one of the flags is set, as an event loop would, and gives the last step's.
static uint32_t step_until(cuhold_transfer transfer, void *memory, uint32_t wanted) {
  uint32_t flags;
  while (!((flags = step(transfer, memory)) & wanted))
    if (flags & CUHOLD_TRANSFER_BLOCKED) await_watch(transfer.id);
  return flags;
}

static cuhold_transfer begin_upload(cuhold_stream stream, cuhold_buffer buffer, uint64_t offset, uint64_t bytes) {
  cuhold_transfer transfer;
  OK(cuhold_upload_begin(stream, buffer, offset, bytes, &transfer));
  return transfer;
}

static cuhold_transfer begin_download(cuhold_stream stream, cuhold_buffer buffer, uint64_t offset, uint64_t bytes) {
  cuhold_transfer transfer;
  OK(cuhold_download_begin(stream, buffer, offset, bytes, &transfer));
  return transfer;
}

// Moves the memory after the first step, as a garbage collector might, and gives where it ended up.
static uint8_t *run_and_move(cuhold_transfer transfer, uint8_t *memory, uint64_t bytes) {
  uint32_t flags = step(transfer, memory);
  uint8_t *moved = memcpy(noise(bytes, 0), memory, bytes);
  memset(memory, 0, bytes);
  if (!(flags & CUHOLD_TRANSFER_DONE)) step_until(transfer, moved, CUHOLD_TRANSFER_DONE);
  CHECK(all_bytes_are(memory, 0, bytes));
  OK(cuhold_close(transfer.id));
  free(memory);
  return moved;
}

TEST(transfers_finish_in_steps_while_the_memory_moves, ANY) {
  static const uint64_t sizes[] = {0, 5, 64 * KiB + 1, 4 * MiB + 1, 41 * MiB + 3};
  rig gpu = open_rig();
  for (size_t i = 0; i < COUNT(sizes); i++) {
    uint64_t bytes = sizes[i];
    cuhold_buffer buffer = new_buffer(gpu.device, bytes + 9);
    uint8_t *sent = run_and_move(begin_upload(gpu.stream, buffer, 9, bytes), noise(bytes, 1), bytes);
    uint8_t *received = run_and_move(begin_download(gpu.stream, buffer, 9, bytes), noise(bytes, 2), bytes);
    SAME_BYTES(received, sent, bytes);
    check_contents(gpu.stream, buffer, 9, sent, bytes);
    free(sent);
    free(received);
  }
  finish(gpu.instance);
}

TEST(a_transfer_takes_its_place_in_the_stream_when_it_is_queued, ANY) {
  rig gpu = open_rig();
  cuhold_buffer buffer = new_buffer(gpu.device, 4);
  int32_t sent = 100, received = 0;
  cuhold_transfer up = begin_upload(gpu.stream, buffer, 0, 4), down = begin_download(gpu.stream, buffer, 0, 4);

  hold held = hold_stream(&gpu, gpu.stream);
  OK(add_to(&gpu, gpu.stream, buffer, 1));
  step_until(up, &sent, CUHOLD_TRANSFER_DONE);
  OK(add_to(&gpu, gpu.stream, buffer, 20));
  step_until(down, &received, CUHOLD_TRANSFER_QUEUED);
  OK(add_to(&gpu, gpu.stream, buffer, 3));
  EQUAL(step(down, &received), CUHOLD_TRANSFER_QUEUED | CUHOLD_TRANSFER_BLOCKED);
  release(held);

  step_until(down, &received, CUHOLD_TRANSFER_DONE);
  EQUAL(received, 120);
  EQUAL(first_int(gpu.stream, buffer), 123);
  finish(gpu.instance);
}

TEST(blocked_transfers_resume_and_abandoned_ones_give_back_their_staging, ANY) {
  enum { BYTES = 80 * MiB };
  rig gpu = open_rig();
  cuhold_buffer buffer = new_buffer(gpu.device, BYTES);
  uint8_t *data = noise(BYTES, 1), *scratch = noise(BYTES, 2);
  for (int i = 0; i < 24; i++) {
    cuhold_transfer transfer = (i % 2 ? begin_upload : begin_download)(gpu.stream, buffer, 0, BYTES);
    if (step(transfer, scratch) & CUHOLD_TRANSFER_BLOCKED) await_watch(transfer.id);
    OK(cuhold_close(transfer.id));
    OK(cuhold_buffer_accept(gpu.stream, buffer));
  }
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));

  hold held = hold_stream(&gpu, gpu.stream);
  cuhold_transfer up = begin_upload(gpu.stream, buffer, 0, BYTES);
  EQUAL(step_until(up, data, CUHOLD_TRANSFER_BLOCKED | CUHOLD_TRANSFER_DONE), CUHOLD_TRANSFER_BLOCKED);
  release(held);
  step_until(up, data, CUHOLD_TRANSFER_DONE);
  check_contents(gpu.stream, buffer, 0, data, BYTES);

  uint32_t flags;
  cuhold_transfer orphan = begin_download(gpu.stream, buffer, 0, BYTES);
  OK(cuhold_close(buffer.id));
  FAILS(CUHOLD_ERR_CLOSED, cuhold_transfer_step(orphan, scratch, 0, &flags), "buffer");
  finish(gpu.instance);
}
