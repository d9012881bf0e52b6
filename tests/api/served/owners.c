// An owner that ends or stops: its clients get a clear error by their deadlines, and can connect again.
#include "served.h"

enum { SHARE = 2, CLIENTS = 4 };

// A client that is waiting in every way: for a run, for room, and by watches.
typedef struct {
  client c;
  task finished, unfinished[SHARE];
  pthread_t threads[2];
  outcome done, room, lost;
} waiter;

static void *await_run(void *context) {
  waiter *w = context;
  FAILS(CUHOLD_ERR_DISCONNECTED, cuhold_ticket_wait(w->unfinished[0].ticket, PATIENCE_MS), "connect again");
  return NULL;
}

static void *await_room(void *context) {
  waiter *w = context;
  FAILS(CUHOLD_ERR_DISCONNECTED, try_submit(&w->c.f, &(task){.words = 1}, PATIENCE_MS), "connect again");
  return NULL;
}

// Gives a client with a result that it has not read. Call start_waiting once the pool is held up.
static waiter *new_waiter(const char *path) {
  waiter *w = calloc(1, sizeof *w);
  w->c = connect_afresh(path);
  w->finished = submit_plain(&w->c.f, 1);
  OK(cuhold_ticket_wait(w->finished.ticket, PATIENCE_MS));
  return w;
}

static void start_waiting(waiter *w) {
  for (size_t i = 0; i < SHARE; i++) w->unfinished[i] = submit_plain(&w->c.f, i);
  watch_for(w->unfinished[1].ticket.id, CUHOLD_WHEN_DONE, &w->done);
  watch_for(w->c.remote.id, CUHOLD_WHEN_ROOM, &w->room);
  watch_for(w->c.remote.id, CUHOLD_WHEN_LOST, &w->lost);
  w->threads[0] = start_thread(await_run, w);
  w->threads[1] = start_thread(await_room, w);
  sleep_ms(MOMENT_MS);
  CHECK(!w->done.fired && !w->room.fired && !w->lost.fired);
}

static void check_told(waiter *w) {
  outcome late = {0};
  cuhold_job job;
  EVENTUALLY(w->done.fired && w->room.fired && w->lost.fired);
  for (size_t i = 0; i < COUNT(w->threads); i++) join_thread(w->threads[i]);
  watch_for(w->c.remote.id, CUHOLD_WHEN_LOST, &late);
  EVENTUALLY(late.fired);
  const outcome *all[] = {&w->done, &w->room, &w->lost, &late};
  for (size_t i = 0; i < COUNT(all); i++) EQUAL(all[i]->status, CUHOLD_ERR_DISCONNECTED);
  FAILS(CUHOLD_ERR_DISCONNECTED, cuhold_check(w->c.remote.id));
  FAILS(CUHOLD_ERR_DISCONNECTED, cuhold_check(w->c.f.job.id));
  FAILS(CUHOLD_ERR_DISCONNECTED, cuhold_remote_job(w->c.remote, "farm", &job));
  check_result(w->finished);
  OK(cuhold_shutdown(w->c.f.instance, PATIENCE_MS));
  free(w);
}

TEST(closing_the_pool_tells_its_clients_and_frees_the_path, ANY) {
  owner o = open_owner(NULL, POOL(), LISTEN(.client_runs = SHARE));
  waiter *w = new_waiter(o.path);
  pid_t worker = member_worker(o.f.pool, 0);
  pause_pool(&o);
  start_waiting(w);
  OK(cuhold_close(o.f.pool.id));
  EQUAL(access(o.path, F_OK), -1);
  check_told(w);
  FAILS(CUHOLD_ERR_DISCONNECTED, try_connect(o.f.instance, o.path), o.path, "nothing listens");
  EQUAL(kill(worker, SIGCONT), 0);
  // The owner's own job keeps the pool.
  check_runs(&o.f, 3);
  OK(cuhold_close(o.f.job.id));
  EVENTUALLY(!is_alive(worker));
  close_farm(&o.f);
}

TEST(a_pool_that_stops_listening_tells_its_clients_and_may_listen_again, ANY) {
  owner o = open_owner(NULL, POOL(), LISTEN(.client_runs = SHARE));
  waiter *w = new_waiter(o.path);
  pause_pool(&o);
  start_waiting(w);
  OK(cuhold_pool_stop_listening(o.f.pool));
  OK(cuhold_pool_stop_listening(o.f.pool));
  EQUAL(access(o.path, F_OK), -1);
  EQUAL(client_count(&o), 0);
  OK(listen_at(&o.f, o.path, NULL));
  check_told(w);
  resume_pool(&o);
  check_runs(&o.f, 3);
  client clients[] = {connect_to(&o), connect_inherited(&o)};
  for (size_t i = 0; i < COUNT(clients); i++) check_runs(&clients[i].f, 3);
  close_farm(&o.f);
}

static void *shut_down(void *o) {
  OK(cuhold_shutdown(((owner *)o)->f.instance, PATIENCE_MS));
  return NULL;
}

TEST(a_shutdown_tells_the_clients_at_once_and_leaves_nothing_behind, ANY) {
  int descriptors = descriptor_count();
  owner o = open_owner(NULL, POOL(), LISTEN(.client_runs = SHARE));
  waiter *w = new_waiter(o.path);
  pid_t worker = member_worker(o.f.pool, 0);
  pause_pool(&o);
  start_waiting(w);
  pthread_t thread = start_thread(shut_down, &o);
  check_told(w);
  kill(worker, SIGCONT);
  join_thread(thread);
  EQUAL(access(o.path, F_OK), -1);
  EVENTUALLY(descriptor_count() <= descriptors && shared_mappings(NULL, 0) == 0 && thread_count() == 1);
}

// An owner in another process, which does as it is told.
enum { START, LISTENING, PAUSE, PAUSED, EXIT };

typedef struct {
  const char *path;
  atomic_int stage, clients;
  pid_t process;
} puppet;

static void linger(void) { sleep_ms(MOMENT_MS); }

static void be_owner(void *context) {
  puppet *p = context;
  // The pool's threads then have time to see the exit.
  atexit(linger);
  owner o = {open_farm(NULL, POOL(.tries = 1)), p->path};
  OK(listen_at(&o.f, o.path, LISTEN(.client_runs = SHARE)));
  for (p->stage = LISTENING; p->stage != EXIT; sleep_ms(1)) {
    if (p->stage != PAUSE) continue;
    pause_pool(&o);
    p->stage = PAUSED;
  }
}

static puppet *start_owner(const char *path) {
  puppet *p = shared_memory(sizeof *p);
  p->path = path;
  p->process = start_child(be_owner, p);
  EVENTUALLY(p->stage == LISTENING);
  return p;
}

static void have_pause(puppet *p) {
  p->stage = PAUSE;
  EVENTUALLY(p->stage == PAUSED);
}

static void have_exit(puppet *p) {
  p->stage = EXIT;
  EQUAL(await_child(p->process), 0);
}

TEST(clients_hear_of_an_owner_that_is_killed_or_exits_and_connect_to_the_next, ANY) {
  const char *path = new_path();
  cuhold_instance instance = new_instance();
  for (int is_killed = 1; is_killed >= 0; is_killed--) {
    puppet *p = start_owner(path);
    waiter *w = new_waiter(path);
    client idle = connect_afresh(path), watching = connect_afresh(path);
    outcome lost = {0};
    watch_for(watching.remote.id, CUHOLD_WHEN_LOST, &lost);
    have_pause(p);
    start_waiting(w);
    if (is_killed) kill_child(p->process);
    else have_exit(p);
    check_told(w);
    EVENTUALLY(lost.fired);
    task next = {.words = 1};
    cuhold_status status = try_submit(&idle.f, &next, PATIENCE_MS);
    EQUAL(status == CUHOLD_OK ? cuhold_ticket_wait(next.ticket, PATIENCE_MS) : status, CUHOLD_ERR_DISCONNECTED);
    FAILS(CUHOLD_ERR_DISCONNECTED, try_connect(instance, path), "nothing listens");
  }
}

static void run_until_disconnected(void *context, unsigned index) {
  puppet *p = context;
  client c = connect_afresh(p->path);
  cuhold_status status;
  p->clients++;
  EVENTUALLY(p->clients == CLIENTS);
  for (uint32_t seed = 0;; seed++) {
    task t = {.seed = seed, .words = 1 + index};
    if (index == 0 && seed == 20) p->stage = EXIT;
    if ((status = try_submit(&c.f, &t, PATIENCE_MS)) || (status = cuhold_ticket_wait(t.ticket, PATIENCE_MS))) break;
    check_result(t);
  }
  FAILS(CUHOLD_ERR_DISCONNECTED, status);
  OK(cuhold_shutdown(c.f.instance, PATIENCE_MS));
}

TEST(an_owner_that_exits_while_it_is_busy_blames_no_run, ANY) {
  for (int round = 0; round < (simulated ? 10 : 2); round++) {
    puppet *p = start_owner(new_path());
    run_threads(CLIENTS, run_until_disconnected, p);
    EQUAL(await_child(p->process), 0);
  }
}

TEST(an_owner_that_is_stopped_costs_its_clients_only_their_deadlines, ANY) {
  puppet *p = start_owner(new_path());
  client c = connect_afresh(p->path);
  cuhold_remote remote;
  stop_process(p->process);
  task kept = submit_plain(&c.f, 1), cancelled = submit_plain(&c.f, 2), refused = {.words = 1};
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_wait(kept.ticket, MOMENT_MS));
  FAILS(CUHOLD_ERR_TIMEOUT, try_submit(&c.f, &refused, MOMENT_MS));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_connect(c.f.instance, p->path, MOMENT_MS, &remote), "its owner to answer");
  OK(cuhold_close(cancelled.ticket.id));
  OK(cuhold_check(c.remote.id));
  EQUAL(kill(p->process, SIGCONT), 0);
  check_result(kept);
  OK(try_connect(c.f.instance, p->path));

  // Nor does a client's shutdown wait for it.
  client last = connect_afresh(p->path);
  stop_process(p->process);
  submit_plain(&c.f, 3);
  OK(cuhold_shutdown(c.f.instance, PATIENCE_MS));
  // However short a wait is, it tells a dead owner from a stopped one.
  task orphan = submit_plain(&last.f, 4);
  OK(cuhold_check(last.remote.id));
  kill_child(p->process);
  FAILS(CUHOLD_ERR_DISCONNECTED, cuhold_ticket_wait(orphan.ticket, 1));
}
