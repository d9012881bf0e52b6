// The rules that hold for every call: with a handle that is closed, mistaken or inherited, at exit, and in a callback.
#include "served.h"

static void no_name(void *context, const char *name) { fail_at(__FILE__, __LINE__, "got %p and %s", context, name); }

static void no_client(void *context, const cuhold_client_info *info) {
  fail_at(__FILE__, __LINE__, "got %p and %p", context, (const void *)info);
}

static void check_owners_calls_fail(cuhold_pool pool, cuhold_status status) {
  FAILS(status, cuhold_pool_listen(pool, NULL, NULL, 0, NULL));
  FAILS(status, cuhold_pool_stop_listening(pool));
  FAILS(status, cuhold_pool_publish(pool, NULL, 0));
  FAILS(status, cuhold_pool_list_clients(pool, no_client, NULL));
}

static void check_clients_calls_fail(cuhold_remote remote, cuhold_status status) {
  cuhold_job job = {1};
  FAILS(status, cuhold_remote_job(remote, "farm", &job));
  EQUAL(job.id, 0);
  FAILS(status, cuhold_remote_list_jobs(remote, no_name, NULL));
  FAILS(status, cuhold_watch_callback(remote.id, CUHOLD_WHEN_LOST, keep_outcome, NULL, &(cuhold_watch){0}));
}

static void check_connecting_fails(const owner *o, cuhold_instance instance, cuhold_status status) {
  cuhold_remote remote = {1};
  FAILS(status, try_connect(instance, o->path));
  FAILS(status, cuhold_pool_connect(instance, o->f.pool, PATIENCE_MS, &remote));
  EQUAL(remote.id, 0);
}

static owner o;
static client c;

static void check_at_exit(void) {
  check_clients_calls_fail(c.remote, CUHOLD_ERR_EXITING);
  check_connecting_fails(&o, c.f.instance, CUHOLD_ERR_EXITING);
  FAILS(CUHOLD_ERR_EXITING, try_submit(&c.f, &(task){.words = 1}, PATIENCE_MS));
  _exit(verdict());
}

static void check_inherited_and_exit(void *context) {
  (void)context;
  check_owners_calls_fail(o.f.pool, CUHOLD_ERR_FORKED);
  check_clients_calls_fail(c.remote, CUHOLD_ERR_FORKED);
  // Closing what it has inherited does nothing to the parent's.
  cuhold_close(o.f.pool.id);
  cuhold_close(c.remote.id);
  atexit(check_at_exit);
  c = connect_afresh(o.path);
}

static void check_in_callback(void *is_done, cuhold_status status) {
  OK(status);
  check_connecting_fails(&o, o.f.instance, CUHOLD_ERR_WOULD_DEADLOCK);
  FAILS(CUHOLD_ERR_WOULD_DEADLOCK, try_submit(&c.f, &(task){.words = 1}, PATIENCE_MS));
  OK(cuhold_pool_publish(o.f.pool, JOBS({"farm", o.f.job})));
  job_named(c.remote, "farm");
  EQUAL(client_count(&o), 1);
  *(atomic_bool *)is_done = true;
}

TEST(each_call_refuses_a_handle_that_it_cannot_use, ANY) {
  o = open_owner(NULL, POOL(), NULL);
  c = connect_to(&o);
  atomic_bool is_done = false;
  const uint64_t mistaken[] = {0, c.f.job.id, o.f.instance.id};
  for (size_t i = 0; i < COUNT(mistaken); i++) {
    check_owners_calls_fail((cuhold_pool){mistaken[i]}, CUHOLD_ERR_INVALID_ARGUMENT);
    check_clients_calls_fail((cuhold_remote){mistaken[i]}, CUHOLD_ERR_INVALID_ARGUMENT);
  }
  check_owners_calls_fail((cuhold_pool){c.remote.id}, CUHOLD_ERR_INVALID_ARGUMENT);
  check_connecting_fails(&o, (cuhold_instance){0}, CUHOLD_ERR_INVALID_ARGUMENT);
  check_connecting_fails(&o, (cuhold_instance){o.f.pool.id}, CUHOLD_ERR_INVALID_ARGUMENT);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_connect(o.f.instance, o.path, PATIENCE_MS, NULL), "out");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_connect(o.f.instance, o.f.pool, PATIENCE_MS, NULL), "out");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_remote_job(c.remote, NULL, &(cuhold_job){0}), "name");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_remote_job(c.remote, "farm", NULL), "out");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_remote_list_jobs(c.remote, NULL, NULL), "function");
  EVENTUALLY(client_count(&o) == 1);
  OK(cuhold_watch_callback(c.remote.id, CUHOLD_WHEN_ROOM, check_in_callback, &is_done, &(cuhold_watch){0}));
  EVENTUALLY(is_done);
  EQUAL(await_child(start_child(check_inherited_and_exit, NULL)), 0);
  check_runs(&c.f, 3);
  OK(try_connect(o.f.instance, o.path));

  OK(cuhold_close(c.remote.id));
  OK(cuhold_close(o.f.pool.id));
  check_clients_calls_fail(c.remote, CUHOLD_ERR_CLOSED);
  check_owners_calls_fail(o.f.pool, CUHOLD_ERR_CLOSED);
  close_farm(&o.f);
  check_connecting_fails(&o, o.f.instance, CUHOLD_ERR_CLOSED);
}
