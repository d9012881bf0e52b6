// How clients share the pool: batches, turns, and each one's share.
#include "served.h"

enum { STREAMS = 16, CLIENTS = 100 };

// Gives the most runs that were seen in flight, when each client has one.
static uint64_t most_in_flight(const owner *o, const client *clients) {
  task tasks[CLIENTS];
  uint64_t most = 0;
  pause_pool(o);
  for (unsigned i = 0; i < CLIENTS; i++) tasks[i] = submit(&clients[i].f, (task){.seed = i, .words = 5});
  resume_pool(o);
  for (unsigned i = 0; i < CLIENTS; i++) {
    do {
      uint64_t running = info_of(o->f.pool).running;
      if (running > most) most = running;
      sched_yield();
    } while (cuhold_ticket_wait(tasks[i].ticket, 0) == CUHOLD_ERR_TIMEOUT);
    check_result(tasks[i]);
  }
  return most;
}

TEST(runs_of_different_clients_share_batches, ANY) {
  owner o = open_owner(NULL, POOL(), LISTEN(.client_runs = 1));
  client clients[CLIENTS];
  for (unsigned i = 0; i < CLIENTS; i++) clients[i] = connect_to(&o);
  EVENTUALLY(most_in_flight(&o, clients) > STREAMS);
  close_farm(&o.f);
}

// Publishes, as "farm", a job that gives how many runs of it have come before.
static void publish_counter(const owner *o) {
  static const char ptx[] = ".version 8.0\n.target sm_52\n.address_size 64\n.global .align 4 .u32 turns;\n"
                            ".visible .entry turn(.param .u64 out) { .reg .b64 %p; .reg .b32 %v;\n"
                            "ld.param.u64 %p, [out]; atom.global.add.u32 %v, [turns], 1; st.global.u32 [%p], %v;\n"
                            "ret; }\n";
  OK(cuhold_pool_load(o->f.pool, ptx, sizeof ptx));
  OK(cuhold_pool_publish(o->f.pool, JOBS({"farm", one_step(o->f.pool, "turn", ARGS(cuhold_arg_output(0)))})));
}

TEST(a_client_does_not_wait_behind_the_backlog_of_a_greedy_one, ANY) {
  enum { BACKLOG = 1000, FEW = 10 };
  owner o = open_owner(NULL, POOL(.in_flight = 1), LISTEN(.client_runs = BACKLOG));
  publish_counter(&o);
  client greedy = connect_to(&o), modest = connect_to(&o);
  cuhold_ticket backlog[BACKLOG], few[FEW];
  pause_pool(&o);
  for (size_t i = 0; i < BACKLOG; i++) backlog[i] = start_run(greedy.f.job, RUN(OUTPUT(4)));
  EVENTUALLY(client_info(&o, 1).unfinished == BACKLOG);
  for (size_t i = 0; i < FEW; i++) few[i] = start_run(modest.f.job, RUN(OUTPUT(4)));
  EVENTUALLY(client_info(&o, 2).unfinished == FEW);
  resume_pool(&o);
  for (size_t i = 0; i < FEW; i++) BETWEEN(word_of(few[i]), 0, BACKLOG / 10);
  EQUAL(word_of(backlog[BACKLOG - 1]), BACKLOG + FEW - 1);
  close_farm(&o.f);
}

static void *submit_when_there_is_room(void *c) {
  check_result(submit_plain(&((client *)c)->f, 9));
  return NULL;
}

TEST(a_full_share_of_runs_pushes_back_on_that_client_alone, ANY) {
  enum { SHARE = 4 };
  owner o = open_owner(NULL, POOL(.queue_limit = 1), LISTEN(.client_runs = SHARE));
  client c = connect_to(&o), other = connect_to(&o);
  task queued[SHARE], refused = {.words = 1}, others = {.words = 2}, owners = {.words = 3};
  outcome room = {0};
  pause_pool(&o);
  for (size_t i = 0; i < SHARE; i++) queued[i] = submit_plain(&c.f, i);
  FAILS(CUHOLD_ERR_TIMEOUT, try_submit(&c.f, &refused, 0), "share");
  FAILS(CUHOLD_ERR_TIMEOUT, try_submit(&c.f, &refused, MOMENT_MS), "share");
  EQUAL(refused.ticket.id, 0);
  OK(try_submit(&other.f, &others, 0));
  OK(try_submit(&o.f, &owners, 0));
  watch_for(c.remote.id, CUHOLD_WHEN_ROOM, &room);
  pthread_t waiter = start_thread(submit_when_there_is_room, &c);
  sleep_ms(MOMENT_MS);
  CHECK(!room.fired);

  resume_pool(&o);
  join_thread(waiter);
  EVENTUALLY(room.fired);
  OK(room.status);
  for (size_t i = 0; i < SHARE; i++) check_result(queued[i]);
  check_result(others);
  check_result(owners);
  close_farm(&o.f);
}

TEST(a_share_is_bounded_in_bytes_and_one_run_may_have_it_all, ANY) {
  const uint64_t share = 4 * MiB;
  owner o = open_owner(NULL, POOL(), LISTEN(.client_bytes = share));
  OK(cuhold_pool_publish(o.f.pool, JOBS({"farm", one_step(o.f.pool, "count_blocks", ARGS(cuhold_arg_output(0)))})));
  client c = connect_to(&o);
  cuhold_ticket refused;
  outcome room = {0};
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_job_submit(c.f.job, RUN(OUTPUT(share + 1)), PATIENCE_MS, &refused), "4194304",
        "client_bytes");
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_job_submit(c.f.job, RUN(OUTPUT(UINT64_MAX)), PATIENCE_MS, &refused));
  pause_pool(&o);
  cuhold_ticket first = start_run(c.f.job, RUN(OUTPUT(share / 4)));
  // Most of the share is free, but a watch that fired now would only have this run refused again.
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_job_submit(c.f.job, RUN(OUTPUT(share)), 0, &refused), "share");
  watch_for(c.remote.id, CUHOLD_WHEN_ROOM, &room);
  cuhold_ticket second = start_run(c.f.job, RUN(OUTPUT(share / 4 * 3)));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_job_submit(c.f.job, RUN(OUTPUT(4)), MOMENT_MS, &refused), "share");
  CHECK(!room.fired);
  resume_pool(&o);
  EVENTUALLY(room.fired);
  // Results that have come take none of the share, though their tickets are open.
  EQUAL(word_from(c.f.job, RUN(OUTPUT(share))), 1);
  EQUAL(word_of(first) + word_of(second), 2);
  close_farm(&o.f);
}

static void connect_and_stay(void *o) {
  connect_inherited(o);
  pause();
}

TEST(the_owner_lists_its_clients_with_their_counts, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  double start = now_ms();
  client c = connect_to(&o);
  pid_t child = start_child(connect_and_stay, &o);
  EVENTUALLY(client_count(&o) == 2);
  check_runs(&c.f, 5);
  const cuhold_run *mistaken = RUN(.grids = (uint32_t[]){1, 1, 1}, .grid_count = 1);
  for (int i = 0; i < 3; i++)
    FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_ticket_wait(start_run(c.f.job, mistaken), PATIENCE_MS));
  pause_pool(&o);
  task slow[] = {submit_plain(&c.f, 1), submit_plain(&c.f, 2), submit_plain(&c.f, 3)};
  EVENTUALLY(client_info(&o, 1).unfinished == 3);
  OK(cuhold_close(slow[2].ticket.id));
  sleep_ms(MOMENT_MS);
  resume_pool(&o);
  check_result(slow[0]);
  check_result(slow[1]);
  EVENTUALLY(client_info(&o, 1).unfinished == 0);

  cuhold_client_info own = client_info(&o, 1), idle = client_info(&o, 2);
  int64_t elapsed_ms = now_ms() - start + 1;
  CHECK((pid_t)own.pid == getpid() && (pid_t)idle.pid == child && own.uid == geteuid() && idle.uid == geteuid());
  EQUAL(own.failed, 3);
  EQUAL(own.succeeded + own.cancelled, 8);
  EQUAL(own.cancelled, 1);
  EQUAL(own.losses, 0);
  BETWEEN(own.connected_ms, MOMENT_MS, elapsed_ms);
  BETWEEN(own.longest_wait_us, MOMENT_MS * 1000, elapsed_ms * 1000);
  BETWEEN(own.waited_us, own.longest_wait_us + MOMENT_MS * 1000, 11 * own.longest_wait_us);
  EQUAL(idle.unfinished + idle.succeeded + idle.failed + idle.cancelled + idle.waited_us, 0);

  kill_child(child);
  EVENTUALLY(client_count(&o) == 1);
  connect_to(&o);
  EQUAL(client_info(&o, 3).pid, getpid());
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_list_clients(o.f.pool, NULL, NULL), "function");
  close_farm(&o.f);
}

TEST(the_first_runs_of_a_pool_that_listens_find_their_streams_and_memory_made, SIM) {
  owner o = open_owner(NULL, POOL(), NULL);
  client c = connect_to(&o);
  int64_t streams = sim_count("streams"), pinned = sim_count("registrations");
  check_runs(&c.f, 64);
  EQUAL(sim_count("streams"), streams);
  EQUAL(sim_count("registrations"), pinned);
  close_farm(&o.f);
}
