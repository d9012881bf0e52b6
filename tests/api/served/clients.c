// A client that is killed, stopped or never reads costs the others nothing, and what it held is freed.
#include "served.h"

enum { SHARE = 64 };

static void fill_share(void *o) {
  client c = connect_inherited(o);
  for (uint32_t i = 0; i < SHARE; i++) submit_plain(&c.f, i);
  pause();
}

static void fill_share_with_faults(void *o) {
  client c = connect_inherited(o);
  submit_plain(&c.f, 1);
  for (uint32_t i = 1; i < SHARE; i++) submit(&c.f, (task){.words = 1, .mishap = FAULT});
  pause();
}

TEST(a_killed_clients_waiting_runs_never_start, ANY) {
  owner o = open_owner(NULL, POOL(.in_flight = 1), NULL);
  client other = connect_to(&o);
  pause_pool(&o);
  pid_t child = start_child(fill_share_with_faults, &o);
  EVENTUALLY(client_count(&o) == 2 && client_info(&o, 2).unfinished == SHARE && info_of(o.f.pool).waiting > 0);
  kill_child(child);
  EVENTUALLY(client_count(&o) == 1 && info_of(o.f.pool).waiting == 0);
  resume_pool(&o);
  check_runs(&other.f, SHARE);
  EQUAL(info_of(o.f.pool).losses, 0);
  close_farm(&o.f);
}

static void keep_running(void *context) {
  const owner *o = context;
  for (;;) {
    client c = getpid() % 2 ? connect_to(o) : connect_inherited(o);
    check_runs(&c.f, 8);
    disconnect(c);
  }
}

TEST(clients_that_are_killed_at_any_moment_leave_nothing_behind, ANY) {
  owner o = open_owner(NULL, POOL(.in_flight = 1), NULL);
  // With one stream, this makes all the memory that the pool will share with its worker.
  check_result(submit(&o.f, (task){.words = 100}));
  int descriptors = descriptor_count();
  size_t mappings = shared_mappings(NULL, 0);
  bystander *b = start_bystander(&o);
  for (unsigned i = 0; i < 60; i++) {
    pid_t child = start_child(keep_running, &o);
    usleep(i * i * 5);
    kill_child(child);
  }
  stop_bystander(b);
  EVENTUALLY(client_count(&o) == 0 && descriptor_count() <= descriptors && shared_mappings(NULL, 0) <= mappings);
  EVENTUALLY(info_of(o.f.pool).waiting + info_of(o.f.pool).running == 0);
  EQUAL(info_of(o.f.pool).failed + info_of(o.f.pool).losses, 0);
  close_farm(&o.f);
}

static atomic_bool *is_done;

static void run_until_done(void *o) {
  client c = connect_inherited(o);
  do check_runs(&c.f, SHARE);
  while (!*is_done);
}

TEST(clients_that_are_stopped_or_never_read_hold_up_no_one, ANY) {
  is_done = shared_memory(sizeof *is_done);
  owner o = open_owner(NULL, POOL(.in_flight = 1), NULL);
  pid_t deaf = start_child(fill_share, &o);
  EVENTUALLY(client_count(&o) == 1 && client_info(&o, 1).succeeded == SHARE);
  pid_t child = start_child(run_until_done, &o);
  bystander *b = start_bystander(&o);
  for (unsigned i = 0; i < 10; i++) {
    stop_process(child);
    await_progress(b);
    EQUAL(kill(child, SIGCONT), 0);
    usleep(i * 300);
  }
  *is_done = true;
  EQUAL(await_child(child), 0);
  stop_bystander(b);
  kill_child(deaf);
  close_farm(&o.f);
}

static void outlive_parent(void *context) {
  (void)context;
  while (!*is_done) sleep_ms(1);
}

static void leave_child_behind(void *o) {
  client c = connect_inherited(o);
  check_runs(&c.f, 1);
  start_child(outlive_parent, NULL);
  submit_plain(&c.f, 1);
}

TEST(a_client_that_exits_is_forgotten_though_its_child_lives, ANY) {
  is_done = shared_memory(sizeof *is_done);
  owner o = open_owner(NULL, POOL(), NULL);
  EQUAL(await_child(start_child(leave_child_behind, &o)), 0);
  EVENTUALLY(client_count(&o) == 0);
  *is_done = true;
  close_farm(&o.f);
}
