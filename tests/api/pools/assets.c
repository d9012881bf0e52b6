// Modules, constants and variables. These also run in in-process mode.
#include "pools.h"

static const char OTHER[] = ".version 8.0\n.target sm_52\n.address_size 64\n"
                            ".visible .entry count_blocks(.param .u64 out) { .reg .b64 %p; .reg .b32 %v;\n"
                            "ld.param.u64 %p, [out]; mov.u32 %v, 77; st.global.u32 [%p], %v; ret; }\n";

TEST(a_new_value_of_a_variable_reaches_every_member, ANY) {
  farm f = open_farm(NULL, POOL(.workers_per_gpu = 2, .in_flight = 1));
  for (uint32_t bias = 1; bias < 4; bias++) {
    set_bias(&f, bias);
    check_runs(&f, 20);
  }
  close_farm(&f);
}

TEST(a_name_means_the_latest_module_when_the_job_is_made, ANY) {
  farm f = open_farm(NULL, POOL());
  cuhold_job before = one_step(f.pool, "count_blocks", ARGS(cuhold_arg_output(0)));
  OK(cuhold_pool_load(f.pool, OTHER, sizeof OTHER));
  cuhold_job after = one_step(f.pool, "count_blocks", ARGS(cuhold_arg_output(0)));
  EQUAL(word_from(before, RUN(OUTPUT(4))), 1);
  EQUAL(word_from(after, RUN(OUTPUT(4))), 77);
  set_bias(&f, 9);
  check_runs(&f, 3);
  close_farm(&f);
}

static void check_parameter(cuhold_pool pool, const char *kernel, size_t index, uint32_t kind, uint32_t bytes) {
  uint32_t given_kind = 99, given_bytes = 99;
  OK(cuhold_pool_parameter(pool, kernel, index, &given_kind, &given_bytes));
  EQUAL(given_kind, kind);
  EQUAL(given_bytes, bytes);
}

TEST(parameters_are_those_of_the_latest_kernel_with_the_name, ANY) {
  const char *later = ".version 8.0\n.target sm_52\n.address_size 64\n"
                      ".visible .entry multiply(.param .f32 by) { ret; }\n";
  farm f = open_farm(NULL, POOL());
  uint32_t kind, bytes;
  check_parameter(f.pool, "multiply", 0, CUHOLD_PARAMETER_INTEGER, 8);
  check_parameter(f.pool, "multiply", 3, CUHOLD_PARAMETER_INTEGER, 4);
  check_parameter(f.pool, "apply", 0, CUHOLD_PARAMETER_OPAQUE, 16);
  OK(cuhold_pool_load(f.pool, later, strlen(later)));
  check_parameter(f.pool, "multiply", 0, CUHOLD_PARAMETER_FLOAT, 4);
  check_parameter(f.pool, "apply", 1, CUHOLD_PARAMETER_OPAQUE, 8);

  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_parameter(f.pool, "multiply", 1, &kind, &bytes), "index 1");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_parameter(f.pool, "absent", 0, &kind, &bytes), "absent");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_parameter(f.pool, NULL, 0, &kind, &bytes), "kernel");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_parameter(f.pool, "apply", 0, NULL, &bytes), "out_kind");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_parameter(f.pool, "apply", 0, &kind, NULL), "out_bytes");
  OK(cuhold_close(f.pool.id));
  FAILS(CUHOLD_ERR_CLOSED, cuhold_pool_parameter(f.pool, "apply", 0, &kind, &bytes));
  close_farm(&f);
}

static atomic_bool is_done;

static void *keep_running(void *f) {
  while (!is_done) check_runs(f, 40);
  return NULL;
}

TEST(constants_are_added_to_a_busy_pool, ANY) {
  farm f = open_farm(NULL, POOL());
  pthread_t runner = start_thread(keep_running, &f);
  for (uint32_t value = 1; value < 6; value++) {
    uint32_t index;
    OK(cuhold_pool_constant(f.pool, &value, sizeof value, &index));
    cuhold_job job =
        one_step(f.pool, "multiply",
                 ARGS(cuhold_arg_constant(index), cuhold_arg_output(0), cuhold_arg_u32(1), cuhold_arg_u32(3)));
    EQUAL(word_from(job, RUN(OUTPUT(4))), 3 * value);
  }
  is_done = true;
  join_thread(runner);
  close_farm(&f);
}

TEST(what_is_refused_leaves_the_pool_as_it_was, ANY) {
  farm f = open_farm(OPTIONS(.memory_limit = 2 * MiB), POOL());
  uint64_t value = 1;
  uint32_t index;
  const char *broken = ".version 8.0\n.target sm_52\n.address_size 64\n.visible .entry broken() { nonsense; }\n";
  FAILS(CUHOLD_ERR_COMPILE, cuhold_pool_load(f.pool, broken, strlen(broken)));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_set_global(f.pool, "absent", &value, 4), "absent");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_pool_set_global(f.pool, "bias", &value, 8), "8 bytes", "has 4");
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_pool_constant(f.pool, noise(4 * MiB, 1), 4 * MiB, &index), "memory_limit");
  check_runs(&f, 3);
  EQUAL(member_health(f.pool, 0).restarts, 0);
  close_farm(&f);
}
