// Waiting, polling, cancelling and watching, and the bounded queue.
#include "pools.h"

#include <poll.h>

static cuhold_watch watch_for(uint64_t id, uint32_t when, outcome *told) {
  cuhold_watch made;
  OK(cuhold_watch_callback(id, when, keep_outcome, told, &made));
  return made;
}

TEST(later_runs_finish_while_one_is_stuck_and_its_ticket_times_out, ANY) {
  farm f = open_farm(NULL, POOL(.in_flight = 2));
  uint32_t word;
  // A real GPU may hold up an allocation behind a kernel.
  check_runs(&f, 20);
  task stuck = block(&f);
  check_runs(&f, 20);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_wait(stuck.ticket, 0));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_wait(stuck.ticket, MOMENT_MS));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_read(stuck.ticket, 0, 0, &word, 4));
  EQUAL(info_of(f.pool).running, 1);
  unblock(&f, stuck);

  task polled = submit_plain(&f, 1);
  EVENTUALLY(cuhold_ticket_wait(polled.ticket, 0) == CUHOLD_OK);
  OK(cuhold_ticket_cancel(polled.ticket));
  check_result(polled);
  FAILS(CUHOLD_ERR_CLOSED, cuhold_ticket_wait(polled.ticket, 0));
  close_farm(&f);
}

static void *await_cancellation(void *ticket) {
  FAILS(CUHOLD_ERR_CANCELLED, cuhold_ticket_wait(*(cuhold_ticket *)ticket, PATIENCE_MS));
  return NULL;
}

TEST(a_cancelled_run_leaves_the_queue_and_is_not_run_again, ANY) {
  farm f = open_farm(NULL, POOL(.in_flight = 1));
  task stuck = block(&f), kept = submit_plain(&f, 1);
  task cancelled = submit(&f, (task){.mishap = FAULT}), closed = submit(&f, (task){.mishap = FAULT});
  pthread_t waiter = start_thread(await_cancellation, &cancelled.ticket);
  EQUAL(info_of(f.pool).waiting, 3);
  sleep_ms(MOMENT_MS);
  OK(cuhold_ticket_cancel(cancelled.ticket));
  join_thread(waiter);
  OK(cuhold_ticket_cancel(cancelled.ticket));
  FAILS(CUHOLD_ERR_CANCELLED, cuhold_ticket_read(cancelled.ticket, 0, 0, NULL, 0));
  OK(cuhold_close(closed.ticket.id));
  EQUAL(info_of(f.pool).waiting, 1);

  OK(cuhold_ticket_cancel(stuck.ticket));
  FAILS(CUHOLD_ERR_CANCELLED, cuhold_ticket_wait(stuck.ticket, 0));
  unblock(&f, stuck);
  check_result(kept);
  cuhold_pool_info info = info_of(f.pool);
  EQUAL(info.succeeded, 1);
  EQUAL(info.failed + info.retried + info.waiting + info.running, 0);
  close_farm(&f);
}

static void *submit_when_there_is_room(void *f) {
  check_result(submit_plain(f, 9));
  return NULL;
}

TEST(a_full_queue_pushes_back_and_a_watch_says_when_there_is_room, ANY) {
  farm f = open_farm(NULL, POOL(.in_flight = 1, .queue_limit = 4));
  task stuck = block(&f), queued[3], refused = {.words = 1};
  outcome room = {0};
  for (size_t i = 0; i < COUNT(queued); i++) queued[i] = submit_plain(&f, i);
  FAILS(CUHOLD_ERR_TIMEOUT, try_submit(&f, &refused, 0), "queue");
  FAILS(CUHOLD_ERR_TIMEOUT, try_submit(&f, &refused, MOMENT_MS), "queue");
  EQUAL(refused.ticket.id, 0);
  watch_for(f.pool.id, CUHOLD_WHEN_ROOM, &room);
  pthread_t waiter = start_thread(submit_when_there_is_room, &f);
  sleep_ms(MOMENT_MS);
  CHECK(!room.fired);
  EQUAL(info_of(f.pool).waiting, 3);

  unblock(&f, stuck);
  join_thread(waiter);
  EVENTUALLY(room.fired);
  OK(room.status);
  for (size_t i = 0; i < COUNT(queued); i++) check_result(queued[i]);
  EQUAL(info_of(f.pool).succeeded, 4);
  close_farm(&f);
}

TEST(the_queue_is_bounded_in_bytes_and_a_watch_fires_once_it_is_half_empty, ANY) {
  farm f = open_farm(NULL, POOL(.in_flight = 1));
  cuhold_job job = one_step(f.pool, "count_blocks", ARGS(cuhold_arg_output(0)));
  cuhold_ticket first, second, third;
  outcome room = {0};
  task stuck = block(&f);
  // These runs never start, so they take no memory.
  OK(cuhold_job_submit(job, RUN(OUTPUT(600 * MiB)), 0, &first));
  OK(cuhold_job_submit(job, RUN(OUTPUT(600 * MiB)), 0, &second));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_job_submit(job, RUN(OUTPUT(4)), 0, &third), "queue");
  watch_for(f.pool.id, CUHOLD_WHEN_ROOM, &room);
  OK(cuhold_close(first.id));
  sleep_ms(MOMENT_MS);
  CHECK(!room.fired);

  OK(cuhold_close(second.id));
  EVENTUALLY(room.fired);
  OK(room.status);
  OK(cuhold_job_submit(job, RUN(OUTPUT(900 * MiB)), 0, &third));
  OK(cuhold_close(third.id));
  unblock(&f, stuck);
  close_farm(&f);
}

TEST(watches_give_each_runs_status_once, ANY) {
  farm f = open_farm(NULL, POOL(.in_flight = 1));
  task stuck = block(&f), good = submit_plain(&f, 1);
  outcome done = {0}, cancelled = {0}, unwanted = {0}, late = {0};
  struct pollfd readable = {.events = POLLIN};
  cuhold_status status = -1;
  cuhold_watch fired = watch_for(good.ticket.id, CUHOLD_WHEN_DONE, &done);
  OK(cuhold_close(watch_for(good.ticket.id, CUHOLD_WHEN_DONE, &unwanted).id));
  OK(cuhold_watch_descriptor(good.ticket.id, CUHOLD_WHEN_DONE, &readable.fd, &(cuhold_watch){0}));
  watch_for(stuck.ticket.id, CUHOLD_WHEN_DONE, &cancelled);
  EQUAL(poll(&readable, 1, MOMENT_MS), 0);
  CHECK(!done.fired && !cancelled.fired);

  unblock(&f, stuck);
  EQUAL(poll(&readable, 1, PATIENCE_MS), 1);
  EQUAL(read(readable.fd, &status, sizeof status), sizeof status);
  OK(status);
  watch_for(good.ticket.id, CUHOLD_WHEN_DONE, &late);
  EVENTUALLY(done.fired && cancelled.fired && late.fired);
  CHECK(done.status == CUHOLD_OK && late.status == CUHOLD_OK && !unwanted.fired);
  EQUAL(cancelled.status, CUHOLD_ERR_CANCELLED);
  FAILS(CUHOLD_ERR_CLOSED, cuhold_close(fired.id));
  check_result(good);
  close_farm(&f);
}

static farm chained;
static task latest;
static atomic_bool chain_has_ended;

static void submit_next(void *context, cuhold_status status) {
  uint32_t word;
  OK(status);
  FAILS(CUHOLD_ERR_WOULD_DEADLOCK, cuhold_pool_set_global(chained.pool, "pending", &chained.bias, 4));
  set_bias(&chained, chained.bias); // It has been set before, and so does not wait.
  OK(cuhold_ticket_read(latest.ticket, 0, 0, &word, 4));
  if (latest.seed == 20) {
    chain_has_ended = true;
    return;
  }
  OK(cuhold_close(latest.ticket.id));
  latest.seed++;
  OK(try_submit(&chained, &latest, 0));
  OK(cuhold_watch_callback(latest.ticket.id, CUHOLD_WHEN_DONE, submit_next, context, &(cuhold_watch){0}));
}

TEST(a_callback_reads_a_result_and_submits_the_next_run, ANY) {
  chained = open_farm(NULL, POOL());
  latest = submit_plain(&chained, 1);
  OK(cuhold_watch_callback(latest.ticket.id, CUHOLD_WHEN_DONE, submit_next, NULL, &(cuhold_watch){0}));
  EVENTUALLY(chain_has_ended);
  check_result(latest);
  EQUAL(info_of(chained.pool).succeeded, 20);
  close_farm(&chained);
}
