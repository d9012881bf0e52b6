// Who can be a client, and what it costs them. These also run in in-process mode.
#include "served.h"

#include <fcntl.h>
#include <sys/socket.h>

static void check_has_no_driver(void) {
  CHECK(!maps_file("libcuda") && !maps_file("libcuhold_sim"));
  EQUAL(child_count(), 0);
}

TEST(a_stranger, HOST) {
  int descriptors = descriptor_count();
  client c = connect_afresh(getenv("POOL_PATH"));
  check_runs(&c.f, 50);
  EQUAL(thread_count(), 1);
  check_has_no_driver();

  outcome done = {0};
  task watched = submit_plain(&c.f, 1);
  watch_for(watched.ticket.id, CUHOLD_WHEN_DONE, &done);
  EVENTUALLY(done.fired);
  check_result(watched);
  check_has_no_driver();
  OK(cuhold_shutdown(c.f.instance, PATIENCE_MS));
  EVENTUALLY(thread_count() == 1 && descriptor_count() == descriptors);
  EQUAL(shared_mappings(NULL, 0), 0);
}

TEST(an_unrelated_process_needs_no_thread_and_no_driver, ANY) {
  const char *path = new_path();
  setenv("POOL_PATH", path, 1);
  farm f = open_farm(NULL, POOL());
  OK(listen_at(&f, path, NULL));
  EQUAL(run_host("processes/a_stranger"), 0);
  EQUAL(info_of(f.pool).succeeded, 51);
  close_farm(&f);
}

typedef struct {
  owner o;
  unsigned generations;
  const client *parents;
  const task *parents_run;
} family;

static void compute_and_fork(void *context) {
  family own = *(family *)context;
  if (own.parents) {
    task refused = {.words = 1};
    cuhold_job job;
    FAILS(CUHOLD_ERR_FORKED, try_submit(&own.parents->f, &refused, 0));
    FAILS(CUHOLD_ERR_FORKED, cuhold_remote_job(own.parents->remote, "farm", &job));
    FAILS(CUHOLD_ERR_FORKED, cuhold_ticket_wait(own.parents_run->ticket, 0));
    FAILS(CUHOLD_ERR_FORKED, cuhold_ticket_cancel(own.parents_run->ticket));
  }
  client c = own.o.path && own.generations % 2 ? connect_to(&own.o) : connect_inherited(&own.o);
  check_runs(&c.f, 10);
  task unread = submit_plain(&c.f, own.generations);
  own.parents = &c, own.parents_run = &unread;
  if (own.generations-- > 0) EQUAL(await_child(start_child(compute_and_fork, &own)), 0);
  check_result(unread);
  check_runs(&c.f, 10);
  EQUAL(thread_count(), 1);
  OK(cuhold_shutdown(c.f.instance, PATIENCE_MS));
}

static void check_family(const char *path) {
  owner o = {open_farm(NULL, POOL()), path};
  pid_t children[4];
  OK(listen_at(&o.f, path, NULL));
  for (size_t i = 0; i < COUNT(children); i++) children[i] = start_child(compute_and_fork, &(family){.o = o, i});
  for (size_t i = 0; i < COUNT(children); i++) EQUAL(await_child(children[i]), 0);
  // Their shutdowns of the instance that they inherited took nothing from the owner.
  EVENTUALLY(client_count(&o) == 0);
  client c = path ? connect_to(&o) : connect_inherited(&o);
  check_runs(&c.f, 3);
  close_farm(&o.f);
}

TEST(children_and_their_descendants_connect_with_no_path, ANY) { check_family(NULL); }

TEST(children_and_their_descendants_connect_either_way_if_there_is_a_path, ANY) { check_family(new_path()); }

static void check_no_way_in(void *context) {
  const owner *o = context;
  cuhold_remote remote;
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_connect(o->f.instance, o->f.pool, PATIENCE_MS, &remote), "by a path");
}

static void replace_descriptors(void *o) {
  int others[2];
  EQUAL(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, others), 0);
  for (int number = 3; number < 256; number++)
    if (number != others[0] && number != others[1] && fcntl(number, F_GETFD) >= 0) dup2(others[0], number);
  check_no_way_in(o);
  EQUAL(read(others[1], &(char){0}, 1), -1);
  client c = connect_afresh(((owner *)o)->path);
  check_runs(&c.f, 3);
}

TEST(a_child_that_did_not_inherit_the_way_in_is_told_to_use_a_path, ANY) {
  owner o = {open_farm(NULL, POOL()), new_path()};
  cuhold_remote remote;
  EQUAL(await_child(start_child(check_no_way_in, &o)), 0);
  OK(listen_at(&o.f, o.path, NULL));
  EQUAL(await_child(start_child(replace_descriptors, &o)), 0);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_connect(o.f.instance, (cuhold_pool){o.f.job.id}, 0, &remote), "pool");
  close_farm(&o.f);
}

// Those whose targets' names start so.
static int count_descriptors(const char *start) {
  int count = 0;
  for (int number = 0; number < 256; number++) {
    char link[32], target[64] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", number);
    count += readlink(link, target, sizeof target - 1) > 0 && strncmp(target, start, strlen(start)) == 0;
  }
  return count;
}

static void check_maps_only_its_own(void *o) {
  mapping own;
  EQUAL(shared_mappings(NULL, 0), 0);
  client c = connect_inherited(o);
  check_runs(&c.f, 3);
  EQUAL(shared_mappings(&own, 1), 1);
  EQUAL(count_descriptors("/memfd:cuhold "), 0);
  // Only a privileged process can open it again. A shorter file would crash the owner.
  int file = open(text("/proc/self/map_files/%lx-%lx", (long)own.start, (long)own.start + own.bytes), O_RDWR);
  CHECK(file < 0 || ftruncate(file, 0) != 0);
  check_runs(&c.f, 3);
}

TEST(a_client_maps_its_own_memory_and_no_other, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  client other = connect_to(&o);
  check_runs(&other.f, 3);
  EQUAL(await_child(start_child(check_maps_only_its_own, &o)), 0);
  close_farm(&o.f);
}

static atomic_int *stage;

static void keep_connecting(void *context) {
  const owner *o = context;
  for (*stage = 1; *stage == 1;) disconnect(connect_inherited(o));
}

static void exit_with_socket_count(void *context) {
  (void)context;
  EQUAL(count_descriptors("/memfd:cuhold ") + shared_mappings(NULL, 0), 0);
  _exit(count_descriptors("socket:"));
}

// With another's socket it would keep that client from hearing of the owner's death.
TEST(a_child_that_is_forked_while_others_connect_gets_nothing_of_theirs, ANY) {
  stage = shared_memory(sizeof *stage);
  owner o = open_owner(NULL, POOL(), NULL);
  check_runs(&o.f, 1);
  int sockets = await_child(start_child(exit_with_socket_count, NULL));
  pid_t other = start_child(keep_connecting, &o);
  EVENTUALLY(*stage == 1);
  for (int i = 0; i < (simulated ? 150 : 50); i++)
    EQUAL(await_child(start_child(exit_with_socket_count, NULL)), sockets);
  *stage = 2;
  EQUAL(await_child(other), 0);
  close_farm(&o.f);
}
