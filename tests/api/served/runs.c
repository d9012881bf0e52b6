// A client's runs give the results and the errors of a local pool's. These also run in in-process mode.
#include "served.h"

enum { THREADS = 8 };

static void run_many(void *c, unsigned index) {
  for (uint32_t i = 0; i < 50; i++) check_result(submit_plain(&((client *)c)->f, 1000 * index + i));
}

TEST(runs_of_any_size_from_many_threads_each_get_their_own_result, ANY) {
  owner o = open_owner(NULL, POOL(), LISTEN(.client_runs = THREADS - 3));
  client c = connect_to(&o);
  const uint32_t sizes[] = {0, 1, 63, 64, 65, 1023, 1024, 1025, simulated ? 3000 : 500000};
  for (size_t i = 0; i < COUNT(sizes); i++) check_result(submit(&c.f, (task){.seed = i, .words = sizes[i]}));
  run_threads(THREADS, run_many, &c);
  check_runs(&o.f, 5);
  EQUAL(info_of(o.f.pool).succeeded, COUNT(sizes) + THREADS * 50 + 5);
  close_farm(&o.f);
}

TEST(several_inputs_and_outputs_stay_apart_and_structs_are_scalars, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  client c = connect_to(&o);
  const uint64_t ends[2] = {0};
  const cuhold_field first[] = {{0, cuhold_arg_input(0)}, {8, cuhold_arg_output(1)}};
  const cuhold_field second[] = {{0, cuhold_arg_input(1)}, {8, cuhold_arg_output(0)}};
  const cuhold_step steps[] = {
      {"apply", &ONE_THREAD, ARGS(cuhold_arg_struct(ends, 16, first, 2), cuhold_arg_scalar(0))},
      {"apply", &ONE_THREAD, ARGS(cuhold_arg_struct(ends, 16, second, 2), cuhold_arg_scalar(1))},
  };
  cuhold_job lines;
  OK(cuhold_job_create(o.f.pool, steps, COUNT(steps), &lines));
  OK(cuhold_pool_publish(o.f.pool, JOBS({"lines", lines})));
  lines = job_named(c.remote, "lines");

  const uint32_t a[100] = {5}, b = 7, line[] = {10, 3};
  const cuhold_field intercept = {4, cuhold_arg_u32(4)};
  const cuhold_member members[] = {{NULL, cuhold_arg_u32(100)}, {NULL, cuhold_arg_u32(1)}};
  const struct {
    cuhold_arg line;
    uint32_t expected;
  } ways[] = {{cuhold_arg_struct(line, 8, NULL, 0), 53},
              {cuhold_arg_struct(line, 8, &intercept, 1), 54},
              {cuhold_arg_members(members, 2), 501}};
  for (size_t i = 0; i < COUNT(ways); i++) {
    uint32_t word;
    cuhold_ticket ticket = start_run(
        lines, RUN(.inputs = (cuhold_input[]){{a, sizeof a}, {&b, 4}}, .input_count = 2,
                   .output_bytes = (uint64_t[]){4, 1000}, .output_count = 2,
                   .scalars = (cuhold_arg[]){ways[i].line, ways[0].line}, .scalar_count = 2));
    OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
    OK(cuhold_ticket_read(ticket, 1, 0, &word, 4));
    EQUAL(word, ways[i].expected);
    OK(cuhold_ticket_read(ticket, 1, 996, &word, 4));
    EQUAL(word, 0);
    FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_ticket_read(ticket, 1, 997, &word, 4), "1000");
    EQUAL(word_of(ticket), 73);
  }
  close_farm(&o.f);
}

// The run is refused in the words that a local pool uses, by its submit or by its ticket.
static void check_refused_alike(cuhold_job local, cuhold_job remote, const cuhold_run *run) {
  cuhold_ticket ticket;
  cuhold_status status = cuhold_job_submit(local, run, 0, &ticket);
  CHECK(status != CUHOLD_OK);
  char *why = text("%s", strchr(cuhold_last_error(), ':'));
  if (cuhold_job_submit(remote, run, PATIENCE_MS, &ticket) == CUHOLD_OK) {
    FAILS(status, cuhold_ticket_wait(ticket, PATIENCE_MS), why);
    FAILS(status, cuhold_ticket_read(ticket, 0, 0, NULL, 0));
    OK(cuhold_close(ticket.id));
  } else {
    FAILS(status, cuhold_job_submit(remote, run, PATIENCE_MS, &ticket), why);
  }
}

TEST(a_mistaken_run_gets_a_local_pools_error_and_fails_alone, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  client c = connect_to(&o);
  const uint32_t x = 6;
  cuhold_job local = one_step(o.f.pool, "multiply",
                              ARGS(cuhold_arg_input(0), cuhold_arg_output(0), cuhold_arg_u32(1), cuhold_arg_scalar(0)));
  OK(cuhold_pool_publish(o.f.pool, JOBS({"times", local})));
  cuhold_job remote = job_named(c.remote, "times");
#define SOUND INPUT(&x, 4), OUTPUT(4), SCALAR(cuhold_arg_u32(7))
  const cuhold_run *mistakes[] = {
      RUN(OUTPUT(4), SCALAR(cuhold_arg_u32(7))),
      RUN(INPUT(&x, 4), SCALAR(cuhold_arg_u32(7))),
      RUN(INPUT(&x, 4), OUTPUT(4)),
      RUN(INPUT(&x, 4), OUTPUT(4), SCALAR(cuhold_arg_f32(0.5f))),
      RUN(INPUT(&x, 4), OUTPUT(4), SCALAR(cuhold_arg_u64(1ull << 40))),
      RUN(INPUT(&x, 4), OUTPUT(4), SCALAR(cuhold_arg_input(0))),
      RUN(INPUT(NULL, 4), OUTPUT(4), SCALAR(cuhold_arg_u32(7))),
      RUN(SOUND, .scratch_bytes = &(uint64_t){4}, .scratch_count = 1),
      RUN(SOUND, .grids = (uint32_t[]){1, 1, 1, 1, 1, 1}, .grid_count = 2),
      RUN(SOUND, .grids = (uint32_t[]){1, 1 << 20, 1}, .grid_count = 1),
  };
  for (size_t i = 0; i < COUNT(mistakes); i++) {
    cuhold_ticket sound = start_run(remote, RUN(SOUND));
    check_refused_alike(local, remote, mistakes[i]);
    EQUAL(word_of(sound), 42);
  }
  EQUAL(info_of(o.f.pool).losses, 0);
  close_farm(&o.f);
}

enum { MISTAKES = 200 };

// The owner finds them all at once, and nothing wakes it again.
static void make_many_mistakes(void *o) {
  client c = connect_inherited(o);
  cuhold_ticket tickets[MISTAKES];
  const cuhold_run *run = RUN(.grids = (uint32_t[]){1, 1, 1}, .grid_count = 1);
  stop_process(getppid());
  for (size_t i = 0; i < MISTAKES; i++) tickets[i] = start_run(c.f.job, run);
  EQUAL(kill(getppid(), SIGCONT), 0);
  for (size_t i = 0; i < MISTAKES; i++) EQUAL(cuhold_ticket_wait(tickets[i], PATIENCE_MS), CUHOLD_ERR_INVALID_ARGUMENT);
  check_runs(&c.f, 3);
}

TEST(a_whole_share_of_mistaken_runs_is_answered, ANY) {
  owner o = open_owner(NULL, POOL(), LISTEN(.client_runs = MISTAKES));
  EQUAL(await_child(start_child(make_many_mistakes, &o)), 0);
  close_farm(&o.f);
}

TEST(a_run_sees_nothing_of_the_runs_before_it, ANY) {
  owner o = open_owner(NULL, POOL(.in_flight = 1), NULL);
  client first = connect_to(&o), second = connect_to(&o);
  enum { WORDS = 64 };
  // It reads to the end of its input's padding.
  cuhold_job copy = one_step(o.f.pool, "multiply",
                             ARGS(cuhold_arg_input(0), cuhold_arg_output(0), cuhold_arg_u32(WORDS), cuhold_arg_u32(1)));
  OK(cuhold_pool_publish(o.f.pool, JOBS({"farm", copy})));
  uint32_t secret[WORDS], seen[WORDS], one = 1;
  memset(secret, 0x5a, sizeof secret);
  const client *readers[] = {&second, &first};
  for (size_t i = 0; i < COUNT(readers); i++) {
    EQUAL(word_from(first.f.job, RUN(INPUT(secret, sizeof secret), OUTPUT(sizeof secret))), secret[0]);
    cuhold_ticket ticket = start_run(readers[i]->f.job, RUN(INPUT(&one, 4), OUTPUT(sizeof seen)));
    OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
    OK(cuhold_ticket_read(ticket, 0, 0, seen, sizeof seen));
    CHECK(seen[0] == 1 && all_bytes_are(seen + 1, 0, sizeof seen - 4));
  }
  close_farm(&o.f);
}

static client chained;
static task latest;
static atomic_bool chain_has_ended;

static void submit_next(void *context, cuhold_status status) {
  OK(status);
  OK(cuhold_ticket_read(latest.ticket, 0, 0, &(uint32_t){0}, 4));
  if (latest.seed == 200) {
    chain_has_ended = true;
    return;
  }
  OK(cuhold_close(latest.ticket.id));
  latest.seed++;
  OK(try_submit(&chained.f, &latest, 0));
  OK(cuhold_watch_callback(latest.ticket.id, CUHOLD_WHEN_DONE, submit_next, context, &(cuhold_watch){0}));
}

TEST(a_callback_reads_a_result_and_submits_the_next_run, ANY) {
  owner o = open_owner(NULL, POOL(), LISTEN(.client_runs = 1));
  chained = connect_to(&o);
  latest = submit_plain(&chained.f, 1);
  OK(cuhold_watch_callback(latest.ticket.id, CUHOLD_WHEN_DONE, submit_next, NULL, &(cuhold_watch){0}));
  EVENTUALLY(chain_has_ended);
  check_result(latest);
  close_farm(&o.f);
}

TEST(no_run_is_missed_as_the_owner_falls_asleep, ANY) {
  owner o = open_owner(NULL, POOL(), NULL);
  client c = connect_to(&o);
  // The pauses lie on both sides of the time for which the owner polls.
  for (uint32_t us = 0; us < 400; us++) {
    check_result(submit(&c.f, (task){.seed = us, .words = 1}));
    for (double end = now_ms() + us / 1000.0; now_ms() < end;) {}
  }
  sleep_ms(MOMENT_MS);
  check_runs(&c.f, 1);
  close_farm(&o.f);
}
