// A pool's constants, which are durable buffers.
#include "constants.h"

#define WORKERS OPTIONS(.mode = CUHOLD_MODE_ISOLATED)

TEST(a_constant_is_made_in_pieces_and_read_in_parts, ANY) {
  enum { BYTES = 40 * MiB };
  farm f = open_farm(NULL, POOL(.workers_per_gpu = 2));
  uint32_t *words = (uint32_t *)noise(BYTES, 1), index;
  OK(cuhold_pool_constant(f.pool, words, BYTES, &index));
  for (uint64_t at = 0; at < BYTES; at += 8 * MiB - 4) EQUAL(read_with(reader_of(&f, index, at)), words[at / 4]);
  EQUAL(read_with(reader_of(&f, new_constant(&f, 8), 4)), 0);
  free(words);
  close_farm(&f);
}

TEST(the_members_of_a_gpu_share_one_copy_and_the_host_has_none, SIM) {
  enum { BYTES = 128 * MiB };
  farm f = open_farm(WORKERS, POOL(.workers_per_gpu = 3));
  uint8_t *data = noise(BYTES, 2);
  uint32_t index;
  // The first also brings in staging memory.
  OK(cuhold_pool_constant(f.pool, data, BYTES, &index));
  int64_t before = sim_count("shared_bytes"), resident = resident_bytes();
  OK(cuhold_pool_constant(f.pool, data, BYTES, &index));
  BETWEEN(sim_count("shared_bytes") - before, BYTES, 2 * BYTES);
  CHECK(resident_bytes() - resident < BYTES * 3 / 4);
  for (uint32_t member = 0; member < 3; member++) CHECK(member_health(f.pool, member).durable_bytes >= BYTES);
  free(data);
  close_farm(&f);
}

static void check_order(const cuhold_options *options, bool with_losses) {
  enum { ROUNDS = 30, READS = 6 };
  farm f = open_farm(options, POOL(.workers_per_gpu = 2, .tries = 2));
  uint32_t index = new_constant(&f, 8);
  cuhold_job reader = reader_of(&f, index, 4);
  cuhold_ticket tickets[ROUNDS][READS];
  for (uint32_t round = 0; round < ROUNDS; round++) {
    OK(cuhold_pool_constant_write(f.pool, index, 4, &round, 4, PATIENCE_MS, NULL));
    if (with_losses && round % 10 == 3) submit(&f, (task){.words = 1, .mishap = FAULT});
    for (int read = 0; read < READS; read++) tickets[round][read] = start_reading(reader);
  }
  for (uint32_t round = 0; round < ROUNDS; round++)
    for (int read = 0; read < READS; read++) EQUAL(word_of(tickets[round][read]), round);
  close_farm(&f);
}

TEST(a_write_takes_its_turn_among_the_runs, ANY) { check_order(NULL, false); }

TEST(runs_that_are_tried_again_see_what_they_saw_before, ANY) { check_order(WORKERS, true); }

TEST(where_the_driver_cannot_share_each_member_has_a_copy, SIM) {
  setenv("CUHOLD_SIM_SHARING", "0", 1);
  check_order(WORKERS, true);
}

TEST(each_gpu_has_its_own_copy_written, TWO_GPUS) {
  farm f = open_farm(NULL, POOL(.ordinals = (uint32_t[]){0, 1}, .ordinal_count = 2, .in_flight = 1));
  uint32_t index = new_constant(&f, 4);
  cuhold_job reader = reader_of(&f, index, 0);
  write_word(&f, index, 0, 7);
  cuhold_ticket tickets[40];
  for (size_t i = 0; i < COUNT(tickets); i++) tickets[i] = start_reading(reader);
  for (size_t i = 0; i < COUNT(tickets); i++) EQUAL(word_of(tickets[i]), 7);
  close_farm(&f);
}

TEST(a_run_that_writes_to_a_constant_faults_and_changes_nothing, ANY) {
  farm f = open_farm(WORKERS, POOL(.tries = 1));
  uint32_t index = new_constant(&f, 4);
  write_word(&f, index, 0, 5);
  cuhold_ticket ticket;
  cuhold_job writer = one_step(f.pool, "count_blocks", ARGS(cuhold_arg_constant(index)));
  OK(cuhold_job_submit(writer, RUN(), PATIENCE_MS, &ticket));
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(ticket, PATIENCE_MS), "only read", text("\"constant %u\"", index));
  EQUAL(read_with(reader_of(&f, index, 0)), 5);
  close_farm(&f);
}

TEST(a_write_that_a_loss_interrupts_is_made_again, SIM) {
  enum { BYTES = 24 * MiB };
  farm f = open_farm(WORKERS, POOL(.workers_per_gpu = 2));
  uint32_t index = new_constant(&f, BYTES), *words = (uint32_t *)noise(BYTES, 3);
  cuhold_job first = reader_of(&f, index, 0), last = reader_of(&f, index, BYTES - 4);
  cuhold_ticket written;
  sim_inject("cuMemcpyHtoDAsync_v2", 3, 700, CUHOLD_SIM_FAULT);
  OK(cuhold_pool_constant_write(f.pool, index, 0, words, BYTES, PATIENCE_MS, &written));
  EQUAL(read_with(last), words[BYTES / 4 - 1]);
  OK(cuhold_ticket_wait(written, PATIENCE_MS));
  EQUAL(info_of(f.pool).losses, 1);
  write_word(&f, index, 0, 9);
  for (uint32_t member = 0; member < 2; member++) kill_member(&f, member);
  EQUAL(read_with(first), 9);
  free(words);
  close_farm(&f);
}

TEST(with_a_standby_a_restart_loads_and_maps_nothing, SIM) {
  farm f = open_farm(OPTIONS(.mode = CUHOLD_MODE_ISOLATED, .flags = CUHOLD_STANDBY), POOL());
  uint32_t index = new_constant(&f, 4);
  cuhold_job reader = reader_of(&f, index, 0);
  write_word(&f, index, 0, 5);
  EVENTUALLY(member_health(f.pool, 0).standby_pid != 0);
  sim_inject("cuModuleLoadDataEx", 1, 999, CUHOLD_SIM_ALWAYS);
  sim_inject("cuMemImportFromShareableHandle", 1, 999, CUHOLD_SIM_ALWAYS);
  kill_member(&f, 0);
  EQUAL(read_with(reader), 5);
  sim_release();
  close_farm(&f);
}

TEST(a_closed_constant_is_freed_after_its_jobs, SIM) {
  farm f = open_farm(NULL, POOL(.workers_per_gpu = 2));
  int64_t before = sim_count("shared_bytes");
  uint32_t index = new_constant(&f, 8 * MiB);
  cuhold_job reader = reader_of(&f, index, 0), late;
  write_word(&f, index, 0, 5);
  OK(cuhold_pool_close_index(f.pool, index));
  cuhold_step step = {"count_blocks", &ONE_THREAD, ARGS(cuhold_arg_constant(index))};
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_job_create(f.pool, &step, 1, &late), "closed");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_constant_write(f.pool, index, 0, "abcd", 4, 0, NULL), "closed");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_close_index(f.pool, index), "no open constant");
  EQUAL(read_with(reader), 5);
  OK(cuhold_close(reader.id));
  EVENTUALLY(sim_count("shared_bytes") == before);
  close_farm(&f);
}

TEST(closing_a_constant_holds_up_no_run, ANY) {
  farm f = open_farm(WORKERS, POOL());
  uint32_t index = new_constant(&f, 4);
  task blocker = block(&f);
  OK(cuhold_pool_close_index(f.pool, index));
  check_runs(&f, 4);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_wait(blocker.ticket, 0));
  unblock(&f, blocker);
  close_farm(&f);
}

TEST(damaged_memory_fails_the_runs_that_need_it_and_no_others, SIM) {
  farm f = open_farm(WORKERS, POOL(.workers_per_gpu = 2));
  uint32_t index = new_constant(&f, 4);
  cuhold_job reader = reader_of(&f, index, 0), other = one_step(f.pool, "count_blocks", ARGS(cuhold_arg_output(0)));
  sim_inject("cuEventRecord", 1, 214, CUHOLD_SIM_FAULT);
  EQUAL(word_from(other, RUN(OUTPUT(4))), 1);
  await_set_up(&f);
  FAILS(CUHOLD_ERR_STALE, cuhold_ticket_wait(start_reading(reader), PATIENCE_MS), "constant", "make a new one");
  FAILS(CUHOLD_ERR_STALE, cuhold_ticket_wait(start_writing(&f, index, 0, 1), PATIENCE_MS), "constant");
  uint32_t again = new_constant(&f, 4);
  write_word(&f, again, 0, 6);
  EQUAL(read_with(reader_of(&f, again, 0)), 6);
  close_farm(&f);
}

TEST(a_write_cannot_be_cancelled_and_waits_for_room, ANY) {
  farm f = open_farm(WORKERS, POOL(.queue_limit = 2));
  uint32_t index = new_constant(&f, 4);
  cuhold_job reader = reader_of(&f, index, 0);
  task blocker = block(&f);
  cuhold_ticket written = start_writing(&f, index, 0, 5);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_pool_constant_write(f.pool, index, 0, "abcd", 4, 0, NULL), "full queue");
  OK(cuhold_ticket_cancel(written));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_wait(written, 0));
  unblock(&f, blocker);
  OK(cuhold_ticket_wait(written, PATIENCE_MS));
  EQUAL(read_with(reader), 5);
  close_farm(&f);
}

TEST(the_parts_of_a_write_take_one_turn_even_in_a_full_queue, ANY) {
  farm f = open_farm(NULL, POOL(.queue_limit = 3, .workers_per_gpu = 2));
  uint32_t index = new_constant(&f, 8);
  cuhold_job reader = reader_of(&f, index, 4);
  cuhold_ticket whole, again, before = start_reading(reader);
  OK(cuhold_pool_constant_begin_write(f.pool, index, &whole));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_constant_begin_write(f.pool, index, &again), "begun already");
  write_word(&f, index, 4, 1);
  cuhold_ticket later[] = {start_reading(reader), start_reading(reader)};
  for (uint32_t word = 2; word <= 9; word++) write_word(&f, index, 4, word);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_wait(whole, 0));
  OK(cuhold_pool_constant_end_write(f.pool, index));
  OK(cuhold_ticket_wait(whole, PATIENCE_MS));
  EQUAL(word_of(before), 0);
  for (int at = 0; at < 2; at++) EQUAL(word_of(later[at]), 9);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_constant_end_write(f.pool, index), "no write in parts");
  close_farm(&f);
}

TEST(a_write_in_parts_that_is_given_up_changes_nothing_or_leaves_the_constant_stale, ANY) {
  farm f = open_farm(NULL, POOL());
  uint32_t index = new_constant(&f, 4);
  cuhold_job reader = reader_of(&f, index, 0);
  cuhold_ticket whole;
  OK(cuhold_pool_constant_begin_write(f.pool, index, &whole));
  OK(cuhold_ticket_cancel(whole));
  FAILS(CUHOLD_ERR_CANCELLED, cuhold_ticket_wait(whole, 0), "given up");
  cuhold_ticket before = start_reading(reader);
  OK(cuhold_pool_constant_begin_write(f.pool, index, &whole));
  cuhold_ticket later = start_reading(reader);
  start_writing(&f, index, 0, 1);
  OK(cuhold_close(whole.id));
  EQUAL(word_of(before), 0);
  FAILS(CUHOLD_ERR_STALE, cuhold_ticket_wait(later, PATIENCE_MS), "half done");
  check_runs(&f, 3);
  close_farm(&f);
}

TEST(runs_before_a_write_in_parts_do_not_wait_for_its_end, ANY) {
  farm f = open_farm(WORKERS, POOL(.in_flight = 1));
  uint32_t index = new_constant(&f, 4);
  task blocker = block(&f), before = submit_plain(&f, 1);
  cuhold_ticket whole;
  OK(cuhold_pool_constant_begin_write(f.pool, index, &whole));
  start_writing(&f, index, 0, 7);
  unblock(&f, blocker);
  check_result(before);
  OK(cuhold_pool_constant_end_write(f.pool, index));
  EQUAL(read_with(reader_of(&f, index, 0)), 7);
  close_farm(&f);
}

TEST(bad_writes_and_parts_are_refused, ANY) {
  farm f = open_farm(OPTIONS(.memory_limit = 64 * MiB), POOL());
  uint32_t index = new_constant(&f, 8), refused;
  const cuhold_status invalid = CUHOLD_ERR_INVALID_ARGUMENT;
  FAILS(invalid, cuhold_pool_constant_write(f.pool, index, 5, "abcd", 4, 0, NULL), "offset 5", "8 bytes");
  FAILS(invalid, cuhold_pool_constant_write(f.pool, index, UINT64_MAX, "abcd", 4, 0, NULL), "do not fit");
  FAILS(invalid, cuhold_pool_constant_write(f.pool, index, 0, NULL, 4, 0, NULL), "data");
  FAILS(invalid, cuhold_pool_constant_write(f.pool, 1, 0, "abcd", 4, 0, NULL), "no constant");
  FAILS(invalid, cuhold_pool_close_index(f.pool, 1), "no open constant");
  cuhold_job job;
  cuhold_step step = {"count_blocks", &ONE_THREAD, ARGS(cuhold_arg_constant_at(index, 9))};
  FAILS(invalid, cuhold_job_create(f.pool, &step, 1, &job), "offset 9", "8 bytes");
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_pool_constant_alloc(f.pool, 65 * MiB, &refused), "memory_limit");
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_pool_constant_alloc(f.pool, UINT64_MAX, &refused));
  OK(cuhold_pool_constant_write(f.pool, index, 8, NULL, 0, PATIENCE_MS, NULL));
  EQUAL(read_with(reader_of(&f, new_constant(&f, 60 * MiB), 0)), 0);
  check_runs(&f, 3);
  close_farm(&f);
}

TEST(a_write_that_loses_every_worker_fails_and_holds_nothing_up, SIM) {
  farm f = open_farm(WORKERS, POOL());
  uint32_t index = new_constant(&f, 4);
  sim_inject("cuMemcpyHtoDAsync_v2", 1, 700, CUHOLD_SIM_FAULT | CUHOLD_SIM_ALWAYS);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(start_writing(&f, index, 0, 1), PATIENCE_MS), "left out");
  sim_release();
  close_farm(&f);
}

TEST(a_run_that_meets_damaged_memory_is_not_tried_again_on_the_same, SIM) {
  farm f = open_farm(WORKERS, POOL(.workers_per_gpu = 2));
  cuhold_job reader = reader_of(&f, new_constant(&f, 4), 0);
  sim_inject("cuEventRecord", 1, 214, CUHOLD_SIM_FAULT);
  FAILS(CUHOLD_ERR_STALE, cuhold_ticket_wait(start_reading(reader), PATIENCE_MS), "constant");
  close_farm(&f);
}
