// A pool captures a function only where its export allows it.
#include "graphs.h"

#define STEP(name, ...) {name, NULL, ARGS(__VA_ARGS__)}
#define OUT cuhold_arg_output(0)

// One stream serves every run, so the counts do not depend on which does.
static farm open_counting(void) {
  farm f = open_farm(OPTIONS(.mode = CUHOLD_MODE_ISOLATED), POOL(.in_flight = 1));
  const blob ptx = read_file(KERNELS);
  OK(cuhold_pool_load(f.pool, ptx.data, ptx.bytes));
  OK(cuhold_pool_load_library(f.pool, COUNTING));
  return f;
}

static cuhold_job new_job(const farm *f, const cuhold_step *steps, size_t count) {
  cuhold_job job;
  OK(cuhold_job_create(f->pool, steps, count, &job));
  return job;
}

static uint32_t result_for(cuhold_job job, int32_t scalar) {
  return word_from(job, RUN(OUTPUT(4), SCALAR(INT(scalar))));
}

static uint32_t calls_so_far(const farm *f) {
  return word_from(new_job(f, &(cuhold_step)STEP("add_calls", OUT), 1), RUN(OUTPUT(4)));
}

// Runs the step and then a kernel that adds the scalar, ten times. Gives how often its host code ran.
static uint32_t calls_for(const farm *f, cuhold_step step, uint32_t amount) {
  const cuhold_step steps[] = {step, {"add", &ONE_THREAD, ARGS(OUT, cuhold_arg_scalar(0), INT(1))}};
  const cuhold_job job = new_job(f, steps, COUNT(steps));
  const uint32_t before = calls_so_far(f);
  for (int32_t i = 0; i < 10; i++) EQUAL(result_for(job, i), amount + i);
  return calls_so_far(f) - before;
}

static cuhold_arg pool_object(const farm *f, const char *maker, const cuhold_arg *args, size_t count) {
  uint32_t index;
  OK(cuhold_pool_object(f->pool, maker, args, count, &index));
  return cuhold_arg_pool_object(index);
}

TEST(only_a_function_that_allows_it_is_captured_and_not_if_its_object_could_change, ANY) {
  const farm f = open_counting();
  const cuhold_arg fixed = pool_object(&f, "make_fixed", ARGS(INT(30)));
  const cuhold_arg dial = pool_object(&f, "make_dial", ARGS(INT(40), cuhold_arg_null()));
  EQUAL(calls_for(&f, (cuhold_step)STEP("add", OUT, INT(10)), 10), 10);
  EQUAL(calls_for(&f, (cuhold_step)STEP("add_capturable", OUT, INT(20)), 20), 2);
  EQUAL(calls_for(&f, (cuhold_step)STEP("add_fixed", fixed, OUT), 30), 2);
  EQUAL(calls_for(&f, (cuhold_step)STEP("add_dial", dial, OUT), 40), 10);
  OK(cuhold_shutdown(f.instance, PATIENCE_MS));
}

TEST(each_run_gets_its_own_scalars_and_sizes_and_fails_alone, ANY) {
  const farm f = open_counting();
  const cuhold_step steps[] = {STEP("add_capturable", OUT, cuhold_arg_scalar(0)), STEP("add", OUT, INT(100)),
                               STEP("add_capturable", cuhold_arg_output(1), INT(7))};
  const cuhold_job job = new_job(&f, steps, COUNT(steps));
  for (int32_t i = 0; i < 48; i++) {
    const int32_t amount = i % 4 - 1;
    const uint64_t sizes[] = {i % 3 == 0 ? 4 : KiB, 4};
    cuhold_ticket ticket;
    OK(cuhold_job_submit(job, RUN(.output_bytes = sizes, .output_count = 2, SCALAR(INT(amount))), PATIENCE_MS,
                         &ticket));
    if (amount < 0) {
      FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_ticket_wait(ticket, PATIENCE_MS), "\"add_capturable\"", "negative");
      continue;
    }
    int32_t second;
    OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
    OK(cuhold_ticket_read(ticket, 1, 0, &second, 4));
    EQUAL(second, 7);
    EQUAL(word_of(ticket), amount + 100);
  }
  OK(cuhold_shutdown(f.instance, PATIENCE_MS));
}

TEST(one_that_turns_out_not_to_be_capturable_is_called_for_each_run, ANY) {
  const farm f = open_counting();
  EQUAL(calls_for(&f, (cuhold_step)STEP("misbehave_capturable", TEXT("wait"), OUT), 1), 10);
  OK(cuhold_shutdown(f.instance, PATIENCE_MS));
}
