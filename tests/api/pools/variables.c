// A run sees the variables as they were when it was submitted, in every module and on every member.
#include "gain.h"

TEST(each_run_has_the_value_that_it_was_submitted_with, ANY) {
  farm f = open_farm(NULL, POOL(.workers_per_gpu = 2));
  const unsigned periods[] = {300, 1, 3, 7, 101};
  for (size_t i = 0; i < COUNT(periods); i++) check_changing_bias(&f, periods[i], -1);
  close_farm(&f);
}

TEST(a_variable_is_set_in_every_module_that_has_it_even_one_loaded_later, ANY) {
  farm f = open_farm(NULL, POOL(.workers_per_gpu = 2));
  cuhold_job a = new_reader(&f, "a", 1), b = new_reader(&f, "b", 1);
  OK(set_gain(&f, 5));
  check_gain(a, 5), check_gain(b, 5);
  cuhold_job c = new_reader(&f, "c", 1);
  check_gain(c, 5);
  OK(set_gain(&f, 6));
  check_gain(a, 6), check_gain(b, 6), check_gain(c, 6);
  check_runs(&f, 5);
  close_farm(&f);
}

TEST(a_variable_with_two_sizes_is_set_in_neither_module, ANY) {
  farm f = open_farm(NULL, POOL());
  cuhold_job a = new_reader(&f, "a", 1), b = new_reader(&f, "b", 2);
  for (uint64_t bytes = 4; bytes <= 8; bytes += 4)
    FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_set_global(f.pool, "gain", "12345678", bytes), "\"gain\"",
          "4 bytes in one module and 8 in another");
  check_gain(a, INITIAL), check_gain(b, INITIAL);
  close_farm(&f);
}

TEST(a_module_is_refused_if_a_variable_that_was_set_has_another_size_there, ANY) {
  farm f = open_farm(NULL, POOL(.workers_per_gpu = 2));
  cuhold_job a = new_reader(&f, "a", 1);
  OK(set_gain(&f, 5));
  const char *ptx = with_gain("b", 2);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_load(f.pool, ptx, strlen(ptx)), "\"gain\" has 8 bytes", "has 4");
  check_gain(a, 5);
  OK(set_gain(&f, 6));
  check_gain(a, 6);
  EQUAL(member_health(f.pool, 0).restarts + member_health(f.pool, 1).restarts, 0);
  close_farm(&f);
}

TEST(preparing_a_variable_checks_it_and_sets_nothing, ANY) {
  farm f = open_farm(NULL, POOL());
  cuhold_job reader = new_reader(&f, "a", 1);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_prepare_global(f.pool, NULL, 4), "name");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_prepare_global(f.pool, "absent", 4), "absent");
  for (int again = 0; again < 2; again++) {
    FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_prepare_global(f.pool, "gain", 8), "8 bytes", "has 4");
    OK(cuhold_pool_prepare_global(f.pool, "gain", 4));
  }
  check_gain(reader, INITIAL);
  close_farm(&f);
}

static void set_own_gain(void *f, unsigned index) { OK(set_gain(f, 10 + index)); }

TEST(threads_may_race_to_set_a_variable_first, ANY) {
  farm f = open_farm(NULL, POOL(.workers_per_gpu = 2));
  cuhold_job reader = new_reader(&f, "a", 1);
  run_threads(8, set_own_gain, &f);
  uint32_t winner = word_of(start_reading(reader));
  BETWEEN(winner, 10, 17);
  check_gain(reader, winner);
  OK(set_gain(&f, 5));
  check_gain(reader, 5);
  close_farm(&f);
}
