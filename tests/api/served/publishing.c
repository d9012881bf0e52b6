// What the owner publishes, and changes while it serves. These also run in in-process mode.
#include "../pools/constants.h"
#include "served.h"

#define PTX(entry) ".version 8.0\n.target sm_52\n.address_size 64\n.visible .entry " entry
// The C++ names of `answer(unsigned *)` and `answer(float *)`.
#define FOR_WORDS "_Z6answerPj"
#define FOR_FLOATS "_Z6answerPf"

// Loads a module whose kernel of this name gives this number, and makes a job of that.
static cuhold_job load_answer(const farm *f, const char *name, unsigned number) {
  const char *ptx = text(PTX("%s(.param .u64 out) { .reg .b64 %%p; .reg .b32 %%v;\n"
                             "ld.param.u64 %%p, [out]; mov.u32 %%v, %u; st.global.u32 [%%p], %%v; ret; }\n"),
                         name, number);
  OK(cuhold_pool_load(f->pool, ptx, strlen(ptx)));
  return one_step(f->pool, name, ARGS(cuhold_arg_output(0)));
}

static void publish_answer(const farm *f, const char *name, unsigned number) {
  cuhold_job job = load_answer(f, name, number);
  OK(cuhold_pool_publish(f->pool, JOBS({"farm", f->job}, {"answer", job})));
  OK(cuhold_close(job.id));
}

static void add_name(void *names, const char *name) { *(char **)names = text("%s %s", *(char **)names, name); }

static bool lists(cuhold_remote remote, const char *expected) {
  char *names = "";
  OK(cuhold_remote_list_jobs(remote, add_name, &names));
  return strcmp(names, expected) == 0;
}

TEST(a_clients_job_follows_its_name_while_others_run_and_old_code_is_freed, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  bystander *b = start_bystander(&o);
  client c = connect_to(&o);
  publish_answer(&o.f, FOR_WORDS, 0);
  cuhold_job answer = job_named(c.remote, "answer");
  int64_t modules = simulated ? sim_count("modules") : 0;
  for (unsigned number = 1; number < 6; number++) {
    EQUAL(read_with(answer), number - 1);
    publish_answer(&o.f, FOR_WORDS, number);
  }
  EQUAL(read_with(answer), 5);
  stop_bystander(b);
  if (simulated) EVENTUALLY(sim_count("modules") == modules);
  close_farm(&o.f);
}

TEST(a_job_is_stale_once_its_types_change_and_unknown_once_its_name_has_gone, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  client c = connect_to(&o);
  cuhold_job job;
  CHECK(lists(c.remote, " farm"));
  publish_answer(&o.f, FOR_WORDS, 1);
  CHECK(lists(c.remote, " answer farm"));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_remote_job(c.remote, "absent", &job), "\"absent\"", "\"answer\", \"farm\"");
  cuhold_job words = job_named(c.remote, "answer");
  OK(cuhold_job_check_element(words, cuhold_arg_output(0), CUHOLD_ELEMENT_U32));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_job_check_element(words, cuhold_arg_output(0), CUHOLD_ELEMENT_F32),
        "\"answer\"", "output 0");

  OK(cuhold_check(words.id));
  publish_answer(&o.f, FOR_FLOATS, 2);
  FAILS(CUHOLD_ERR_STALE, cuhold_check(words.id), "\"answer\"");
  FAILS(CUHOLD_ERR_STALE, cuhold_ticket_wait(start_reading(words), PATIENCE_MS), "\"answer\"", "get it again");
  cuhold_job floats = job_named(c.remote, "answer");
  EQUAL(read_with(floats), 2);

  OK(cuhold_pool_publish(o.f.pool, JOBS({"farm", o.f.job})));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_ticket_wait(start_reading(floats), PATIENCE_MS), "\"answer\"", "\"farm\"");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_check(floats.id), "no job named");
  check_runs(&c.f, 3);
  OK(cuhold_pool_publish(o.f.pool, NULL, 0));
  CHECK(lists(c.remote, ""));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_remote_job(c.remote, "farm", &job), "none");
  close_farm(&o.f);
}

static atomic_bool is_done;

static void *keep_publishing(void *context) {
  const farm *f = context;
  while (!is_done) {
    OK(cuhold_pool_publish(f->pool, JOBS({"a", f->job}, {"farm", f->job})));
    OK(cuhold_pool_publish(f->pool, JOBS({"farm", f->job}, {"longer", f->job}, {"names", f->job})));
    OK(cuhold_pool_publish(f->pool, JOBS({"farm", f->job})));
    sched_yield();
  }
  return NULL;
}

TEST(a_client_never_sees_part_of_a_set_of_jobs, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  client c = connect_to(&o);
  pthread_t publisher = start_thread(keep_publishing, &o.f);
  for (unsigned i = 0; i < 20000; i++) {
    char *names = "";
    OK(cuhold_remote_list_jobs(c.remote, add_name, &names));
    CHECK(!strcmp(names, " a farm") || !strcmp(names, " farm longer names") || !strcmp(names, " farm"));
  }
  check_runs(&c.f, 10);
  is_done = true;
  join_thread(publisher);
  close_farm(&o.f);
}

TEST(runs_see_the_constants_and_variables_that_were_written_before_them, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  client c = connect_to(&o);
  uint32_t constant = new_constant(&o.f, 8);
  OK(cuhold_pool_publish(o.f.pool, JOBS({"farm", o.f.job}, {"reader", reader_of(&o.f, constant, 4)})));
  cuhold_job reader = job_named(c.remote, "reader");
  bystander *b = start_bystander(&o);
  for (uint32_t word = 1; word < 20; word++) {
    cuhold_ticket earlier = start_reading(reader);
    start_writing(&o.f, constant, 4, word);
    EQUAL(read_with(reader), word);
    BETWEEN(word_of(earlier), word - 1, word);
  }
  cuhold_ticket in_parts;
  OK(cuhold_pool_constant_begin_write(o.f.pool, constant, &in_parts));
  write_word(&o.f, constant, 4, 100);
  cuhold_ticket amid = start_reading(reader);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_ticket_wait(amid, MOMENT_MS));
  write_word(&o.f, constant, 4, 200);
  OK(cuhold_pool_constant_end_write(o.f.pool, constant));
  EQUAL(word_of(amid), 200);
  stop_bystander(b);
  for (uint32_t bias = 1; bias < 5; bias++) {
    set_bias(&o.f, c.f.bias = bias);
    check_runs(&c.f, 5);
  }
  close_farm(&o.f);
}

TEST(what_cannot_be_published_is_refused_and_changes_nothing, ANY) {
  owner o = {open_farm(NULL, POOL()), new_path()};
  const cuhold_pool pool = o.f.pool;
  const cuhold_job job = o.f.job;
  const cuhold_status invalid = CUHOLD_ERR_INVALID_ARGUMENT;
  FAILS(invalid, cuhold_pool_publish(pool, JOBS({"farm", job})), "does not listen");
  FAILS(invalid, cuhold_pool_listen(pool, o.path, JOBS({"a", job}, {"a", job}), NULL), "two jobs");
  FAILS(invalid, listen_at(&o.f, o.path, LISTEN(.max_clients = 4097)), "max_clients", "4096");
  FAILS(invalid, listen_at(&o.f, o.path, LISTEN(.client_runs = 4097)), "client_runs", "4096");
  FAILS(invalid, listen_at(&o.f, o.path, LISTEN(.client_bytes = UINT64_MAX)), "client_bytes");
  FAILS(invalid, listen_at(&o.f, o.path, LISTEN(.group = "no such group")), "\"no such group\"");
  FAILS(invalid, listen_at(&o.f, o.path, LISTEN(.group = "4294967295")), "no group");
  FAILS(invalid, listen_at(&o.f, NULL, LISTEN(.group = "0")), "no path");
  EQUAL(access(o.path, F_OK), -1);
  EQUAL(client_count(&o), 0);
  OK(listen_at(&o.f, o.path, NULL));
  FAILS(invalid, listen_at(&o.f, new_path(), NULL), "listens already");

  client c = connect_to(&o);
  cuhold_named_job many[257];
  for (size_t i = 0; i < COUNT(many); i++) many[i] = (cuhold_named_job){text("%255zu", i), job};
  FAILS(invalid, cuhold_pool_publish(pool, many, 257), "256");
  FAILS(invalid, cuhold_pool_publish(pool, NULL, 1), "jobs");
  FAILS(invalid, cuhold_pool_publish(pool, JOBS({NULL, job})), "name");
  FAILS(invalid, cuhold_pool_publish(pool, JOBS({"", job})), "1 to 255");
  FAILS(invalid, cuhold_pool_publish(pool, JOBS({text("%256s", ""), job})), "1 to 255");
  FAILS(invalid, cuhold_pool_publish(pool, JOBS({"\xff", job})), "UTF-8");
  FAILS(invalid, cuhold_pool_publish(pool, JOBS({"remote", c.f.job})), "\"remote\"", "another pool");
  cuhold_job closed = load_answer(&o.f, FOR_WORDS, 1);
  OK(cuhold_close(closed.id));
  FAILS(CUHOLD_ERR_CLOSED, cuhold_pool_publish(pool, JOBS({"closed", closed})), "\"closed\"");
  cuhold_job anywhere = one_step(pool, FOR_WORDS, ARGS(cuhold_arg_scalar(0)));
  FAILS(invalid, cuhold_pool_publish(pool, JOBS({"anywhere", anywhere})), "scalar 0", "pointer");
  farm other = open_farm(NULL, POOL());
  FAILS(invalid, cuhold_pool_publish(pool, JOBS({"other", other.job})), "another pool");
  OK(cuhold_shutdown(other.instance, PATIENCE_MS));
  CHECK(lists(c.remote, " farm"));
  check_runs(&c.f, 3);

  // The list of names is longer than an answer can be.
  OK(cuhold_pool_publish(pool, many, 256));
  FAILS(invalid, cuhold_ticket_wait(submit_plain(&c.f, 1).ticket, PATIENCE_MS), "no job named \"farm\"");
  c.f.job = job_named(c.remote, many[255].name);
  check_runs(&c.f, 3);
  close_farm(&o.f);
}
