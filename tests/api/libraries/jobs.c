// Functions as the steps of jobs, and a pool's objects.
#include "libraries.h"

#include <sched.h>

#define STEP(name, ...) {name, NULL, ARGS(__VA_ARGS__)}
#define IN cuhold_arg_input(0)
#define OUT cuhold_arg_output(0)

static farm open_with_library(uint32_t mode, cuhold_pool_options *pool) {
  farm f = open_farm(OPTIONS(.mode = mode), pool);
  blob ptx = read_file(KERNELS);
  OK(cuhold_pool_load(f.pool, ptx.data, ptx.bytes));
  OK(cuhold_pool_load_library(f.pool, SO("sample")));
  return f;
}

static cuhold_arg pool_object(const farm *f, const char *maker, const cuhold_arg *args, size_t count) {
  uint32_t index;
  OK(cuhold_pool_object(f->pool, maker, args, count, &index));
  return cuhold_arg_pool_object(index);
}

static cuhold_arg pool_model(const farm *f, int32_t weight, const char *log) {
  uint32_t index;
  OK(cuhold_pool_constant(f->pool, &weight, sizeof weight, &index));
  return pool_object(f, "make_model", ARGS(cuhold_arg_constant(index), TEXT("m"), TEXT(log)));
}

static cuhold_job new_job(const farm *f, const cuhold_step *steps, size_t count) {
  cuhold_job job;
  OK(cuhold_job_create(f->pool, steps, count, &job));
  return job;
}

static cuhold_ticket run_with(cuhold_job job, int32_t input, bool flag) {
  cuhold_ticket ticket;
  OK(cuhold_job_submit(job, RUN(INPUT(&input, 4), OUTPUT(4), SCALAR(cuhold_arg_bool(flag))), PATIENCE_MS, &ticket));
  return ticket;
}

// Gives its input + 111, unless its scalar has `mishap` happen.
static cuhold_job mixed_job(const farm *f, const char *log, const char *mishap) {
  cuhold_arg session = pool_object(f, "make_session", ARGS(pool_model(f, 100, log)));
  cuhold_step steps[] = {STEP("copy", IN, OUT),
                         {"add", &ONE_THREAD, ARGS(OUT, INT(1), INT(1))},
                         STEP(mishap, cuhold_arg_scalar(0)),
                         STEP("apply", session, OUT),
                         STEP("add", OUT, INT(10), INT(1))};
  return new_job(f, steps, COUNT(steps));
}

static void check_mixed_runs(uint32_t mode) {
  farm f = open_with_library(mode, POOL(.workers_per_gpu = 2));
  const char *log = text("%s/log", scratch_folder());
  cuhold_job job = mixed_job(&f, log, "throw_if");
  cuhold_ticket tickets[100];
  for (int i = 0; i < 100; i++) tickets[i] = run_with(job, i, i % 10 == 3);
  for (int i = 0; i < 100; i++) {
    if (i % 10 == 3) FAILS(CUHOLD_ERR_FUNCTION, cuhold_ticket_wait(tickets[i], PATIENCE_MS), "\"throw_if\"", "unhappy");
    else EQUAL(word_of(tickets[i]), i + 111);
  }
  EQUAL(info_of(f.pool).retried, 0);
  OK(cuhold_shutdown(f.instance, PATIENCE_MS));
  SAME_TEXT(contents_of(text("%s.made", log)), "m\nm\n");
  SAYS(contents_of(log), "session of m\nmodel m 100\n");
  EQUAL(strlen(contents_of(log)), 2 * strlen("session of m\nmodel m 100\n"));
}

TEST(functions_and_kernels_mix_and_a_failure_fails_its_run_alone, ANY) { check_mixed_runs(CUHOLD_MODE_ISOLATED); }
TEST(and_in_this_process, ANY) { check_mixed_runs(CUHOLD_MODE_IN_PROCESS); }

TEST(a_large_run_has_functions_too_and_one_that_fails_leaves_its_pinned_output_alone, ANY) {
  farm f = open_with_library(CUHOLD_MODE_ISOLATED, POOL());
  cuhold_job job = mixed_job(&f, text("%s/log", scratch_folder()), "throw_if");
  cuhold_pinned pinned;
  OK(cuhold_pool_pinned_alloc(f.pool, MiB, &pinned));
  const int32_t *output = (int32_t *)pinned_data(pinned);
  for (int32_t i = 0; i < 4; i++) {
    const cuhold_place place = {pinned, 0};
    cuhold_ticket ticket;
    const cuhold_run *run = RUN(INPUT(&i, 4), OUTPUT(MiB), SCALAR(cuhold_arg_bool(i == 2)), .pinned_outputs = &place);
    OK(cuhold_job_submit(job, run, PATIENCE_MS, &ticket));
    EQUAL(cuhold_ticket_wait(ticket, PATIENCE_MS), i == 2 ? CUHOLD_ERR_FUNCTION : CUHOLD_OK);
    EQUAL(*output, (i == 2 ? 1 : i) + 111);
  }
  close_farm(&f);
}

TEST(the_steps_after_a_failure_are_left_out, ANY) {
  farm f = open_with_library(CUHOLD_MODE_ISOLATED, POOL());
  cuhold_step steps[] = {STEP("copy", IN, OUT),
                         STEP("throw_if", cuhold_arg_scalar(0)),
                         {"poke", &ONE_THREAD, ARGS(cuhold_arg_u64(8))},
                         STEP("die", TEXT("abort"))};
  FAILS(CUHOLD_ERR_FUNCTION, cuhold_ticket_wait(run_with(new_job(&f, steps, 4), 0, true), PATIENCE_MS), "unhappy");
  EQUAL(member_health(f.pool, 0).restarts, 0);
  check_runs(&f, 4);
  OK(cuhold_shutdown(f.instance, PATIENCE_MS));
}

TEST(a_run_that_crashes_its_worker_is_blamed_and_the_objects_are_made_again, ANY) {
  farm f = open_with_library(CUHOLD_MODE_ISOLATED, POOL());
  const char *log = text("%s/log", scratch_folder());
  cuhold_job job = mixed_job(&f, log, "die_if");
  cuhold_ticket tickets[10];
  for (int i = 0; i < 10; i++) tickets[i] = run_with(job, i, i == 4);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(tickets[4], 4 * PATIENCE_MS), "3 tries", "die_if");
  for (int i = 0; i < 10; i++)
    if (i != 4) EQUAL(word_of(tickets[i]), i + 111);
  EQUAL(word_of(run_with(job, 0, false)), 111);
  EQUAL(strlen(contents_of(text("%s.made", log))), 2 * (1 + member_health(f.pool, 0).restarts));
  OK(cuhold_shutdown(f.instance, PATIENCE_MS));
}

// On one core, the worker often meets the fault while the member is still giving it the later steps.
TEST(a_run_is_blamed_even_if_it_faults_before_all_its_steps_are_queued, SIM) {
  enum { STEPS = 256, RUNS = 50 };
  cpu_set_t one_core = {0};
  CPU_SET(sched_getcpu(), &one_core);
  EQUAL(sched_setaffinity(0, sizeof one_core, &one_core), 0);
  farm f = open_with_library(CUHOLD_MODE_ISOLATED, POOL(.tries = 1));
  cuhold_step steps[STEPS] = {
      {"poke", &ONE_THREAD, ARGS(cuhold_arg_u64(8))}, STEP("throw_if", cuhold_arg_scalar(0)), STEP("copy", IN, OUT)};
  for (int i = 3; i < STEPS; i++) steps[i] = steps[2];
  cuhold_job job = new_job(&f, steps, STEPS);
  for (int i = 0; i < RUNS; i++)
    FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_ticket_wait(run_with(job, i, false), PATIENCE_MS), "1 tries", FAULT_CAUSE);
  EQUAL(info_of(f.pool).retried, 0);
  check_runs(&f, 4);
  OK(cuhold_shutdown(f.instance, PATIENCE_MS));
}

TEST(a_run_whose_function_is_left_out_at_a_loss_runs_again, SIM) {
  enum { CUDA_ERROR_INVALID_VALUE = 1 };
  farm f = open_farm(OPTIONS(.mode = CUHOLD_MODE_IN_PROCESS), POOL(.in_flight = 1));
  OK(cuhold_pool_load_library(f.pool, SO("sample")));
  cuhold_job job = new_job(&f, &(cuhold_step)STEP("copy", IN, OUT), 1);
  check_runs(&f, 1);
  // The stream's other threads have their context by now. The one for its functions has yet to start.
  sim_inject("cuCtxSetCurrent", 1, CUDA_ERROR_INVALID_VALUE, CUHOLD_SIM_ONCE);
  EQUAL(word_from(job, RUN(INPUT(&(int32_t){7}, 4), OUTPUT(4))), 7);
  EQUAL(info_of(f.pool).retried, 1);
  OK(cuhold_shutdown(f.instance, PATIENCE_MS));
}

TEST(a_library_that_faults_as_it_loads_costs_no_run_a_try, ANY) {
  farm f = open_farm(OPTIONS(.mode = CUHOLD_MODE_ISOLATED), POOL(.tries = 1));
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_pool_load_library(f.pool, SO("faults_in_setup")), "the GPU faulted");
  check_runs(&f, 1);
  EQUAL(info_of(f.pool).retried, 0);
  OK(cuhold_shutdown(f.instance, PATIENCE_MS));
}

TEST(runs_take_turns_with_an_object_that_they_change, ANY) {
  farm f = open_with_library(CUHOLD_MODE_ISOLATED, POOL());
  cuhold_step steps[] = {STEP("copy", IN, OUT), STEP("bump", pool_model(&f, 0, ""), INT(5)),
                         STEP("throw_if", cuhold_arg_scalar(0))};
  cuhold_job job = new_job(&f, steps, 3);
  cuhold_ticket tickets[32];
  for (int i = 0; i < 32; i++) tickets[i] = run_with(job, i, false);
  for (int i = 0; i < 32; i++) EQUAL(word_of(tickets[i]), i);
  OK(cuhold_shutdown(f.instance, PATIENCE_MS));
}

TEST(a_restart_loads_the_same_code_after_its_file_has_been_replaced, ANY) {
  farm f = open_farm(OPTIONS(.mode = CUHOLD_MODE_ISOLATED), POOL());
  const char *path = text("%s/lib.so", scratch_folder());
  write_file(path, read_file(SO("sample")));
  OK(cuhold_pool_load_library(f.pool, path));
  cuhold_step steps[] = {STEP("copy", IN, OUT), STEP("throw_if", cuhold_arg_scalar(0))};
  cuhold_job job = new_job(&f, steps, 2);
  EQUAL(unlink(path), 0);
  write_file(path, read_file(SO("plain")));
  EQUAL(kill(member_worker(f.pool, 0), SIGKILL), 0);
  EVENTUALLY(member_health(f.pool, 0).restarts == 1);
  EQUAL(word_of(run_with(job, 5, false)), 5);
  OK(cuhold_shutdown(f.instance, PATIENCE_MS));
}

TEST(and_still_finds_the_libraries_beside_it, ANY) {
  farm f = open_farm(OPTIONS(.mode = CUHOLD_MODE_ISOLATED), POOL());
  const char *folder = scratch_folder(), *path = text("%s/lib.so", folder);
  write_file(path, read_file(SO("needs_absent")));
  EQUAL(symlink(realpath("build/tests/so/hidden", NULL), text("%s/beside", folder)), 0);
  OK(cuhold_pool_load_library(f.pool, path));
  EQUAL(unlink(path), 0);
  EQUAL(kill(member_worker(f.pool, 0), SIGKILL), 0);
  EVENTUALLY(member_health(f.pool, 0).restarts == 1);
  check_runs(&f, 1);
  OK(cuhold_shutdown(f.instance, PATIENCE_MS));
}

TEST(bad_steps_objects_and_libraries_are_refused_and_the_pool_goes_on, ANY) {
  farm f = open_with_library(CUHOLD_MODE_ISOLATED, POOL());
  cuhold_arg model = pool_model(&f, 1, ""), none = cuhold_arg_null();
  const cuhold_status invalid = CUHOLD_ERR_INVALID_ARGUMENT;
  cuhold_job job;
  uint32_t index;
#define REFUSED(step, ...) FAILS(invalid, cuhold_job_create(f.pool, &(cuhold_step)step, 1, &job), __VA_ARGS__)
  REFUSED(STEP("cpy", IN), "no function named \"cpy\"", "copy");
  REFUSED(STEP("poke", IN), "is a kernel");
  REFUSED(STEP("apply", model, OUT), "Model, and not", "Session");
  REFUSED(STEP("count_of", cuhold_arg_pool_object(999)), "no object");
  REFUSED(STEP("count_of", OBJECT((cuhold_object){1})), "cuhold_pool_object");
  REFUSED(STEP("await_file", cuhold_arg_scalar(0)), "scalar", "std::string");
  REFUSED(STEP("make_session", model), "makes an object");
  FAILS(invalid, cuhold_job_create(f.pool, &(cuhold_step){"copy", &ONE_THREAD, ARGS(IN, OUT)}, 1, &job), "no shape");
  FAILS(invalid, cuhold_pool_object(f.pool, "copy", ARGS(none, none), &index), "makes no object");
  FAILS(invalid, cuhold_pool_object(f.pool, "make_model", ARGS(IN, TEXT(""), TEXT("")), &index), "before any run");
  cuhold_arg floats = cuhold_arg_constant_of(1, CUHOLD_ELEMENT_F32);
  FAILS(invalid, cuhold_pool_object(f.pool, "make_model", ARGS(floats, TEXT(""), TEXT("")), &index), "holds f32");
  FAILS(CUHOLD_ERR_FUNCTION, cuhold_pool_object(f.pool, "make_model", ARGS(none, TEXT("throws"), TEXT("")), &index),
        "no such model");
  FAILS(invalid, cuhold_pool_load_library(f.pool, "absent.so"), "cannot be opened");
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_pool_load_library(f.pool, SO("crashes_at_load")), "segmentation fault");
  OK(cuhold_pool_load_library(f.pool, SO("other")));
  REFUSED(STEP("count_of", model), "another library");
  check_runs(&f, 4);
  OK(cuhold_shutdown(f.instance, PATIENCE_MS));
}

TEST(an_object_is_made_again_after_a_write_to_its_constant_and_destroyed_when_closed, ANY) {
  farm f = open_with_library(CUHOLD_MODE_AUTO, POOL());
  const char *log = text("%s/log", scratch_folder());
  uint32_t weights, model, session;
  OK(cuhold_pool_constant(f.pool, &(int32_t){100}, 4, &weights));
  OK(cuhold_pool_object(f.pool, "make_model", ARGS(cuhold_arg_constant(weights), TEXT("m"), TEXT(log)), &model));
  OK(cuhold_pool_object(f.pool, "make_session", ARGS(cuhold_arg_pool_object(model)), &session));
  cuhold_job job = new_job(&f, &(cuhold_step)STEP("apply", cuhold_arg_pool_object(session), OUT), 1);
  EQUAL(word_from(job, RUN(OUTPUT(4))), 100);

  cuhold_ticket written;
  OK(cuhold_pool_constant_write(f.pool, weights, 0, &(int32_t){150}, 4, PATIENCE_MS, &written));
  OK(cuhold_ticket_wait(written, PATIENCE_MS));
  OK(cuhold_pool_constant_write(f.pool, weights, 0, &(int32_t){200}, 4, PATIENCE_MS, NULL));
  EQUAL(word_from(job, RUN(OUTPUT(4))), 200);
  CHECK(!strcmp(read_file(text("%s.made", log)).data, "m\nm\n"));

  OK(cuhold_pool_close_index(f.pool, weights));
  OK(cuhold_pool_close_index(f.pool, model));
  OK(cuhold_pool_close_index(f.pool, session));
  EQUAL(word_from(job, RUN(OUTPUT(4))), 200);
  OK(cuhold_close(job.id));
  EVENTUALLY(!strcmp(contents_of(log), "session of m\nmodel m 200\nsession of m\nmodel m 200\n"));
  close_farm(&f);
}

TEST(a_library_is_replaced_by_a_new_file_of_the_same_name, ANY) {
  farm f = open_farm(NULL, POOL());
  const char *path = text("%s/libmodel.so", scratch_folder());
  EQUAL(shell(text("cp %s %s", SO("plain"), path)), 0);
  OK(cuhold_pool_load_library(f.pool, path));
  cuhold_job before = new_job(&f, &(cuhold_step)STEP("twice", INT(1)), 1);
  EQUAL(shell(text("rm %s && cp %s %s", path, SO("sample"), path)), 0);
  OK(cuhold_pool_load_library(f.pool, path));
  cuhold_job after = new_job(&f, &(cuhold_step)STEP("add", OUT, INT(7), INT(1)), 1);
  EQUAL(word_from(after, RUN(OUTPUT(4))), 7);
  cuhold_ticket ticket;
  OK(cuhold_job_submit(before, RUN(), PATIENCE_MS, &ticket));
  OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
  close_farm(&f);
}
