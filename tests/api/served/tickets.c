// A client's deadlines, cancelling and watches.
#include "served.h"

#include <poll.h>

TEST(a_wait_ends_at_its_deadline_or_cancel_flag_and_the_run_goes_on, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  client c = connect_to(&o);
  const uint32_t is_cancelled = 1;
  uint32_t word;
  pause_pool(&o);
  task waited = submit_plain(&c.f, 1), polled = submit_plain(&c.f, 2);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_wait(waited.ticket, 0));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_wait(waited.ticket, MOMENT_MS), "50 ms");
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_read(waited.ticket, 0, 0, &word, 4));
  OK(cuhold_set_cancel_flag(&is_cancelled));
  FAILS(CUHOLD_ERR_CANCELLED, cuhold_ticket_wait(waited.ticket, PATIENCE_MS));
  OK(cuhold_set_cancel_flag(NULL));
  resume_pool(&o);

  EVENTUALLY(cuhold_ticket_read(polled.ticket, 0, 0, &word, 4) == CUHOLD_OK);
  EVENTUALLY(cuhold_ticket_wait(waited.ticket, 0) == CUHOLD_OK);
  OK(cuhold_ticket_cancel(waited.ticket));
  check_result(waited);
  check_result(polled);
  FAILS(CUHOLD_ERR_CLOSED, cuhold_ticket_wait(waited.ticket, 0));
  close_farm(&o.f);
}

static void *await_cancellation(void *ticket) {
  FAILS(CUHOLD_ERR_CANCELLED, cuhold_ticket_wait(*(cuhold_ticket *)ticket, PATIENCE_MS));
  return NULL;
}

TEST(cancelled_runs_never_start_and_give_their_room_back, ANY) {
  enum { SHARE = 40 };
  owner o = open_owner(NULL, POOL(.in_flight = 1), LISTEN(.client_runs = SHARE));
  client c = connect_to(&o);
  task unwanted[SHARE - 1];
  pause_pool(&o);
  task kept = submit_plain(&c.f, 1);
  // The first of them are in the pool's queue, and the rest wait for their turn.
  for (size_t i = 0; i < COUNT(unwanted); i++) unwanted[i] = submit(&c.f, (task){.words = 1, .mishap = FAULT});
  EVENTUALLY(client_info(&o, 1).unfinished == SHARE && info_of(o.f.pool).waiting > 0);
  pthread_t waiter = start_thread(await_cancellation, &unwanted[0].ticket);
  sleep_ms(MOMENT_MS);
  for (size_t i = 0; i < COUNT(unwanted); i++)
    OK(i % 2 ? cuhold_close(unwanted[i].ticket.id) : cuhold_ticket_cancel(unwanted[i].ticket));
  join_thread(waiter);
  OK(cuhold_ticket_cancel(unwanted[0].ticket));
  FAILS(CUHOLD_ERR_CANCELLED, cuhold_ticket_read(unwanted[0].ticket, 0, 0, NULL, 0));
  EVENTUALLY(client_info(&o, 1).cancelled == SHARE - 1);

  // A late cancel must not reach the run that has taken the slot.
  task later[SHARE - 1];
  for (size_t i = 0; i < COUNT(later); i++) later[i] = submit_plain(&c.f, i);
  for (size_t i = 0; i < COUNT(unwanted); i += 2) OK(cuhold_ticket_cancel(unwanted[i].ticket));
  resume_pool(&o);
  check_result(kept);
  for (size_t i = 0; i < COUNT(later); i++) check_result(later[i]);
  EQUAL(info_of(o.f.pool).losses, 0);
  close_farm(&o.f);
}

TEST(a_run_that_is_cancelled_on_the_gpu_keeps_its_room_until_it_has_left, ANY) {
  owner o = open_owner(NULL, POOL(), LISTEN(.client_runs = 1));
  client c = connect_to(&o);
  pause_pool(&o);
  task unwanted = submit_plain(&c.f, 1), next = {.words = 1};
  EVENTUALLY(info_of(o.f.pool).running == 1);
  OK(cuhold_ticket_cancel(unwanted.ticket));
  FAILS(CUHOLD_ERR_CANCELLED, cuhold_ticket_wait(unwanted.ticket, 0));
  FAILS(CUHOLD_ERR_TIMEOUT, try_submit(&c.f, &next, MOMENT_MS), "share");
  resume_pool(&o);
  check_result(submit(&c.f, next));
  FAILS(CUHOLD_ERR_CANCELLED, cuhold_ticket_wait(unwanted.ticket, 0));
  close_farm(&o.f);
}

static void run_and_cancel(void *c, unsigned index) {
  for (uint32_t i = 0; i < 200; i++) {
    task t = submit_plain(&((client *)c)->f, 1000 * index + i);
    if (i % 3 != 0) OK(cuhold_ticket_cancel(t.ticket));
    if (i % 3 == 0 || cuhold_ticket_wait(t.ticket, 0) == CUHOLD_OK) check_result(t);
    else OK(cuhold_close(t.ticket.id));
  }
}

TEST(cancels_that_race_with_results_never_touch_another_run, ANY) {
  owner o = open_owner(NULL, POOL(), LISTEN(.client_runs = 3));
  client c = connect_to(&o);
  run_threads(4, run_and_cancel, &c);
  EVENTUALLY(client_info(&o, 1).unfinished == 0);
  EQUAL(client_info(&o, 1).failed, 0);
  close_farm(&o.f);
}

TEST(watches_give_each_runs_status_once, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  client c = connect_to(&o);
  outcome done = {0}, cancelled = {0}, refused = {0}, unwanted = {0}, late = {0}, lost = {0};
  struct pollfd readable = {.events = POLLIN};
  cuhold_status status = -1;
  pause_pool(&o);
  task good = submit_plain(&c.f, 1), dropped = submit_plain(&c.f, 2);
  cuhold_watch fired = watch_for(good.ticket.id, CUHOLD_WHEN_DONE, &done);
  OK(cuhold_close(watch_for(good.ticket.id, CUHOLD_WHEN_DONE, &unwanted).id));
  OK(cuhold_watch_descriptor(good.ticket.id, CUHOLD_WHEN_DONE, &readable.fd, &(cuhold_watch){0}));
  watch_for(dropped.ticket.id, CUHOLD_WHEN_DONE, &cancelled);
  watch_for(c.remote.id, CUHOLD_WHEN_LOST, &lost);
  EQUAL(poll(&readable, 1, MOMENT_MS), 0);
  CHECK(!done.fired && !cancelled.fired);
  OK(cuhold_close(dropped.ticket.id));
  EVENTUALLY(cancelled.fired);
  EQUAL(cancelled.status, CUHOLD_ERR_CANCELLED);

  resume_pool(&o);
  EQUAL(poll(&readable, 1, PATIENCE_MS), 1);
  EQUAL(read(readable.fd, &status, sizeof status), sizeof status);
  OK(status);
  watch_for(good.ticket.id, CUHOLD_WHEN_DONE, &late);
  cuhold_ticket mistaken = start_run(c.f.job, RUN(.grids = (uint32_t[]){1, 1, 1}, .grid_count = 1));
  watch_for(mistaken.id, CUHOLD_WHEN_DONE, &refused);
  EVENTUALLY(done.fired && late.fired && refused.fired);
  CHECK(done.status == CUHOLD_OK && late.status == CUHOLD_OK && !unwanted.fired && !lost.fired);
  EQUAL(refused.status, CUHOLD_ERR_INVALID_ARGUMENT);
  FAILS(CUHOLD_ERR_CLOSED, cuhold_close(fired.id));
  check_result(good);

  OK(cuhold_close(mistaken.id));
  disconnect(c);
  EVENTUALLY(lost.fired);
  EQUAL(lost.status, CUHOLD_ERR_CLOSED);
  close_farm(&o.f);
}

TEST(a_connection_lasts_until_its_jobs_and_tickets_are_closed_too, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  client c = connect_to(&o);
  cuhold_job job;
  OK(cuhold_close(c.remote.id));
  FAILS(CUHOLD_ERR_CLOSED, cuhold_remote_job(c.remote, "farm", &job));
  pause_pool(&o);
  task last = submit_plain(&c.f, 1);
  OK(cuhold_close(c.f.job.id));
  resume_pool(&o);
  OK(cuhold_ticket_wait(last.ticket, PATIENCE_MS));
  EQUAL(client_count(&o), 1);
  check_result(last);
  EVENTUALLY(client_count(&o) == 0);
  close_farm(&o.f);
}

static void *await_run(void *t) {
  CHECK(cuhold_ticket_wait(((task *)t)->ticket, UINT32_MAX) != CUHOLD_OK);
  return NULL;
}

static void *await_room(void *c) {
  CHECK(try_submit(&((client *)c)->f, &(task){.words = 1}, UINT32_MAX) != CUHOLD_OK);
  return NULL;
}

TEST(a_clients_shutdown_ends_its_waits_and_its_thread, ANY) {
  owner o = open_owner(NULL, POOL(), LISTEN(.client_runs = 1));
  check_runs(&o.f, 1);
  int threads = thread_count();
  client c = connect_afresh(o.path);
  outcome told = {0};
  pause_pool(&o);
  task held = submit_plain(&c.f, 1);
  watch_for(held.ticket.id, CUHOLD_WHEN_DONE, &told);
  pthread_t waiters[] = {start_thread(await_run, &held), start_thread(await_room, &c)};
  sleep_ms(MOMENT_MS);
  OK(cuhold_shutdown(c.f.instance, PATIENCE_MS));
  CHECK(told.fired && told.status != CUHOLD_OK);
  for (size_t i = 0; i < COUNT(waiters); i++) join_thread(waiters[i]);
  EVENTUALLY(client_count(&o) == 0 && thread_count() <= threads);
  EQUAL(info_of(o.f.pool).losses, 0);
  resume_pool(&o);
  close_farm(&o.f);
}
