// The socket's file, and what a client is told when it cannot connect.
#include "served.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

static int bound_socket(const char *path, int type) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  int made = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
  EQUAL(bind(made, (struct sockaddr *)&address, sizeof address), 0);
  if (type != SOCK_DGRAM) EQUAL(listen(made, 8), 0);
  return made;
}

static const char *dead_socket(void) {
  const char *path = new_path();
  close(bound_socket(path, SOCK_SEQPACKET));
  return path;
}

static ino_t inode_of(const char *path) {
  struct stat file;
  EQUAL(lstat(path, &file), 0);
  return file.st_ino;
}

static void check_kept(const farm *f, const char *path, const char *why) {
  ino_t before = inode_of(path);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, listen_at(f, path, NULL), path, why);
  EQUAL(inode_of(path), before);
}

TEST(listening_replaces_a_dead_socket_and_nothing_else, ANY) {
  owner o = {open_farm(NULL, POOL()), dead_socket()};
  const char *file = new_path(), *fifo = new_path(), *targets[] = {file, o.path, new_path()};
  const int types[] = {SOCK_SEQPACKET, SOCK_STREAM, SOCK_DGRAM};
  write_file(file, (blob){"kept", 4});
  EQUAL(mkfifo(fifo, 0600), 0);
  check_kept(&o.f, file, "not a socket");
  check_kept(&o.f, fifo, "not a socket");
  check_kept(&o.f, scratch_folder(), "not a socket");
  for (size_t i = 0; i < COUNT(targets); i++) {
    const char *link = new_path();
    EQUAL(symlink(targets[i], link), 0);
    check_kept(&o.f, link, "not a socket");
  }
  for (size_t i = 0; i < COUNT(types); i++) {
    const char *live = new_path();
    bound_socket(live, types[i]);
    check_kept(&o.f, live, "in use");
  }
  EQUAL(strcmp(read_file(file).data, "kept"), 0);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, listen_at(&o.f, text("%s/pool", new_path()), NULL), "No such file");

  OK(listen_at(&o.f, o.path, NULL));
  client c = connect_to(&o);
  check_runs(&c.f, 3);
  close_farm(&o.f);
  EQUAL(access(o.path, F_OK), -1);
}

TEST(an_owner_does_not_remove_a_socket_that_has_replaced_its_own, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  client c = connect_to(&o);
  EQUAL(unlink(o.path), 0);
  bound_socket(o.path, SOCK_SEQPACKET);
  check_runs(&c.f, 3);
  close_farm(&o.f);
  EQUAL(access(o.path, F_OK), 0);
}

TEST(a_relative_path_keeps_its_meaning_after_a_change_of_folder, ANY) {
  farm f = open_farm(NULL, POOL());
  const char *first = scratch_folder(), *second = scratch_folder(), *start = getcwd(NULL, 0);
  EQUAL(chdir(first), 0);
  OK(listen_at(&f, "pool", NULL));
  OK(try_connect(f.instance, "pool"));
  EQUAL(chdir(second), 0);
  write_file("pool", (blob){"", 0});
  OK(try_connect(f.instance, text("%s/pool", first)));
  OK(cuhold_close(f.pool.id));
  CHECK(access(text("%s/pool", first), F_OK) != 0 && access("pool", F_OK) == 0);
  EQUAL(chdir(start), 0);
  close_farm(&f);
}

enum { RIVALS = 3 };

typedef struct {
  cuhold_pool pools[RIVALS];
  const char *path;
  cuhold_status statuses[RIVALS];
} race;

static void listen_first(void *context, unsigned index) {
  race *r = context;
  r->statuses[index] = cuhold_pool_listen(r->pools[index], r->path, NULL, 0, NULL);
  if (r->statuses[index] != CUHOLD_OK) SAYS(cuhold_last_error(), "in use");
}

TEST(of_owners_that_race_for_a_dead_socket_one_wins, ANY) {
  cuhold_instance instance;
  race r = {0};
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_IN_PROCESS), &instance));
  for (int round = 0; round < (simulated ? 100 : 5); round++) {
    unsigned winners = 0;
    for (size_t i = 0; i < RIVALS; i++)
      if (r.statuses[i] == CUHOLD_OK)
        OK(cuhold_pool_create(instance, POOL(.ordinals = &(uint32_t){0}, .ordinal_count = 1), &r.pools[i]));
    r.path = dead_socket();
    run_threads(RIVALS, listen_first, &r);
    OK(try_connect(instance, r.path));
    for (size_t i = 0; i < RIVALS; i++) {
      winners += r.statuses[i] == CUHOLD_OK;
      if (r.statuses[i] == CUHOLD_OK) OK(cuhold_close(r.pools[i].id));
    }
    EQUAL(winners, 1);
  }
  finish(instance);
}

TEST(a_path_may_have_107_bytes, ANY) {
  farm f = open_farm(NULL, POOL());
  const char *folder = scratch_folder(), *longest = text("%s/%0*d", folder, 106 - (int)strlen(folder), 0);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, listen_at(&f, text("%s0", longest), NULL), "too long", "108", "107");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, try_connect(f.instance, text("%s0", longest)), "too long", "108", "107");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, listen_at(&f, "", NULL), "empty");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, try_connect(f.instance, ""), "empty");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, try_connect(f.instance, NULL), "path");
  OK(listen_at(&f, longest, NULL));
  OK(try_connect(f.instance, longest));
  close_farm(&f);
}

typedef struct {
  int listener;
  const char *greeting;
} stand_in;

static void *greet(void *context) {
  const stand_in *s = context;
  int connection = accept(s->listener, NULL, NULL);
  if (s->greeting) EQUAL(send(connection, s->greeting, strlen(s->greeting), 0), strlen(s->greeting));
  close(connection);
  return NULL;
}

static void check_greeting(cuhold_instance instance, const char *greeting, cuhold_status status, const char *fact) {
  const char *path = new_path();
  stand_in s = {bound_socket(path, SOCK_SEQPACKET), greeting};
  pthread_t thread = start_thread(greet, &s);
  FAILS(status, try_connect(instance, path), path, fact);
  join_thread(thread);
  close(s.listener);
}

TEST(a_client_says_what_is_at_the_path_if_that_is_no_pool_of_its_version, ANY) {
  cuhold_instance instance = new_instance();
  const char *silent = new_path(), *of_streams = new_path();
  cuhold_remote remote;
  check_greeting(instance, "cuhold pool 9.9.9\nanything", CUHOLD_ERR_UNSUPPORTED, "\"9.9.9\"");
  check_greeting(instance, "220 ready\r\n", CUHOLD_ERR_INVALID_ARGUMENT, "not a pool");
  const char *ours = text("%d.%d.%d", CUHOLD_VERSION / 1000000, CUHOLD_VERSION / 1000 % 1000, CUHOLD_VERSION % 1000);
  check_greeting(instance, text("cuhold pool %s\n\x7f", ours), CUHOLD_ERR_INVALID_ARGUMENT, "not a pool");
  check_greeting(instance, NULL, CUHOLD_ERR_DISCONNECTED, "has ended");
  bound_socket(of_streams, SOCK_STREAM);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, try_connect(instance, of_streams), "not a pool");
  bound_socket(silent, SOCK_SEQPACKET);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_connect(instance, silent, MOMENT_MS, &remote), "its owner to answer");
  FAILS(CUHOLD_ERR_DISCONNECTED, try_connect(instance, new_path()), "nothing listens");
  FAILS(CUHOLD_ERR_DISCONNECTED, try_connect(instance, dead_socket()), "nothing listens");
  OK(cuhold_shutdown(instance, PATIENCE_MS));
}

TEST(a_client_too_many_is_refused_until_another_has_gone, ANY) {
  owner o = open_owner(NULL, POOL(), LISTEN(.max_clients = 2));
  client first = connect_to(&o), second = connect_inherited(&o);
  cuhold_remote remote;
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, try_connect(o.f.instance, o.path), "2 clients", "max_clients");
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_pool_connect(o.f.instance, o.f.pool, PATIENCE_MS, &remote), "max_clients");
  for (int i = 0; i < 50; i++) {
    disconnect(second);
    second = i % 2 ? connect_to(&o) : connect_inherited(&o);
  }
  check_runs(&first.f, 3);
  check_runs(&second.f, 3);
  close_farm(&o.f);
}

// Leaves this process so many descriptors to open, and gives its earlier limits.
static struct rlimit leave_descriptors(int spare) {
  struct rlimit before;
  int limit = 0;
  EQUAL(getrlimit(RLIMIT_NOFILE, &before), 0);
  while (fcntl(limit, F_GETFD) >= 0 || spare-- > 0) limit++;
  EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, before.rlim_max}), 0);
  return before;
}

static void connect_with_few_descriptors(void *context) {
  const owner *o = context;
  cuhold_instance instance = new_instance();
  for (int by_path = 0; by_path < 2; by_path++) {
    cuhold_status status = CUHOLD_ERR_OUT_OF_MEMORY;
    for (int spare = 0; status != CUHOLD_OK; spare++) {
      cuhold_remote remote;
      int descriptors = descriptor_count();
      struct rlimit before = leave_descriptors(spare);
      status = by_path ? cuhold_connect(instance, o->path, PATIENCE_MS, &remote)
                       : cuhold_pool_connect(instance, o->f.pool, PATIENCE_MS, &remote);
      EQUAL(setrlimit(RLIMIT_NOFILE, &before), 0);
      if (status == CUHOLD_OK) {
        check_runs(&(farm){.job = job_named(remote, "farm"), .bias = o->f.bias}, 3);
        continue;
      }
      EQUAL(status, CUHOLD_ERR_OUT_OF_MEMORY);
      SAYS(cuhold_last_error(), "ulimit -n");
      EQUAL(descriptor_count(), descriptors);
    }
  }
}

static atomic_int *stage;

static void connect_to_owner_with_few_descriptors(void *context) {
  const owner *o = context;
  cuhold_remote remote;
  EVENTUALLY(*stage == 1);
  FAILS(CUHOLD_ERR_DISCONNECTED, cuhold_pool_connect(o->f.instance, o->f.pool, PATIENCE_MS, &remote), "descriptor");
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_connect(o->f.instance, o->path, MOMENT_MS, &remote), "its owner to answer");
  *stage = 2;
  client c = connect_to(o);
  check_runs(&c.f, 3);
}

TEST(running_out_of_descriptors_on_either_side_refuses_only_newcomers, ANY) {
  stage = shared_memory(sizeof *stage);
  owner o = open_owner(NULL, POOL(.in_flight = 1), NULL);
  client c = connect_to(&o);
  check_runs(&c.f, 3);
  EQUAL(await_child(start_child(connect_with_few_descriptors, &o)), 0);
  EVENTUALLY(client_count(&o) == 1);
  check_runs(&c.f, 3);

  pid_t child = start_child(connect_to_owner_with_few_descriptors, &o);
  struct rlimit before = leave_descriptors(0);
  *stage = 1;
  EVENTUALLY(*stage == 2 || waitpid(child, NULL, WNOHANG) == child);
  check_runs(&c.f, 3);
  EQUAL(setrlimit(RLIMIT_NOFILE, &before), 0);
  EQUAL(await_child(child), 0);
  close_farm(&o.f);
}
