// What is asked of cuBLASLt and kept for later products, as the stand-in sees it.
#include "products.h"

#include <dlfcn.h>

#include "stand_in.h"

static stand_in_counts *counts;

static bench open_stand_in(void) {
  setenv("CUHOLD_TEST_STAND_IN", "1", 1);
  bench b = open_bench();
  CHECK(counts = dlsym(dlopen(library_name(), RTLD_NOW | RTLD_NOLOAD), "counts"));
  // This keeps the heap from giving back its memory, and so from asking for more.
  new_buffer(b.device, 1);
  return b;
}

// The stand-in wants k KiB for it.
static product long_sum(uint32_t k) { return PRODUCT(F32, .m = 1, .n = 1, .k = k, .batch = 1); }

TEST(cublas_is_set_up_once_and_asked_once_for_each_shape, SIM | IN_PROCESS) {
  bench b = open_stand_in();
  EQUAL(counts->warm_ups, 4);
  EQUAL(counts->heuristics, 4);
  EQUAL(counts->descriptors, 0);
  for (uint32_t i = 0; i < 6; i++)
    check_product(&b, PRODUCT(F16, .m = 2 + i % 2, .n = 2, .k = 2, .batch = 1, .has_bias = true));
  EQUAL(counts->heuristics, 6);
  open_bench_on(b.instance, 0);
  EQUAL(counts->handles, 1);
  EQUAL(counts->warm_ups, 4);
  close_bench(&b);
}

static cuhold_status prepare(const bench *b, uint32_t m, uint32_t batch, uint32_t has_bias) {
  cuhold_function function;
  cuhold_value object;
  OK(cuhold_library_function(b->library, "prepare_f16", &function));
  const cuhold_arg args[] = {cuhold_arg_u32(m),     cuhold_arg_u32(3), cuhold_arg_u32(200),
                             cuhold_arg_u32(batch), cuhold_arg_u32(0), cuhold_arg_u32(has_bias)};
  return cuhold_function_call(b->stream, function, args, COUNT(args), PATIENCE_MS, &object);
}

TEST(prepare_runs_the_product_in_memory_that_it_gives_back, SIM | IN_PROCESS) {
  bench b = open_stand_in();
  const int64_t used = sim_count("used_bytes"), reservations = sim_count("reservations");
  OK(prepare(&b, 0, 1, 1));
  EQUAL(counts->heuristics, 4);
  OK(prepare(&b, 2, 3, 0));
  OK(prepare(&b, 2, 1, 1));
  EQUAL(counts->heuristics, 6);
  EQUAL(counts->fused, 1);
  OK(prepare(&b, INT32_MAX, 1, 1)); // The GPU has no room for it.
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, prepare(&b, INT32_MAX, INT32_MAX, 1));
  EQUAL(counts->heuristics, 6);
  EQUAL(counts->descriptors, 0);
  EQUAL(sim_count("used_bytes"), used);
  EQUAL(sim_count("reservations"), reservations);
  close_bench(&b);
}

TEST(a_load_does_without_a_warm_up_that_it_has_no_memory_for, SIM | IN_PROCESS) {
  setenv("CUHOLD_SIM_POOLS", "0", 1);
  bench b = open_stand_in();
  EQUAL(counts->warm_ups, 0);
  check_product(&b, long_sum(2));
  close_bench(&b);
}

TEST(what_is_fused_takes_no_kernel_of_ours, SIM | IN_PROCESS) {
  static const struct {
    type type;
    uint32_t flags, n, bias_offset;
    int fused, launches;
  } rows[] = {
      {F16, 0, 2, 0, 1, 0},
      {F32, CUHOLD_BLAS_RELU, 2, 0, 1, 0},
      {BF16, CUHOLD_BLAS_GELU_TANH, 2, 0, 1, 0},
      {F32, CUHOLD_BLAS_GELU_TANH, 2, 0, 1, 1},
      {F16, CUHOLD_BLAS_GELU, 2, 0, 1, 1},
      {F16, CUHOLD_BLAS_RELU, 2, 4, 0, 1},
      {F16, CUHOLD_BLAS_RELU, 1, 0, 0, 1},
      {F64, CUHOLD_BLAS_RELU, 2, 0, 0, 1},
  };
  bench b = open_stand_in();
  for (size_t i = 0; i < COUNT(rows); i++) {
    const int64_t fused = counts->fused, launches = sim_count("launches");
    check_product(&b, PRODUCT(rows[i].type, .m = 2, .n = rows[i].n, .k = 2, .batch = 1, .flags = rows[i].flags,
                              .has_bias = true, .offsets[2] = rows[i].bias_offset));
    EQUAL(counts->fused - fused, rows[i].fused);
    EQUAL(sim_count("launches") - launches, rows[i].launches);
  }
  close_bench(&b);
}

TEST(the_plans_of_a_stream_are_bounded_and_end_with_it, SIM | IN_PROCESS) {
  bench b = open_stand_in();
  const cuhold_arg in = cuhold_arg_buffer(new_buffer(b.device, 8192)), c = cuhold_arg_buffer(new_buffer(b.device, 4));
  for (uint32_t k = 1; k <= 1500; k++) {
    OK(call(&b, b.gemm[F32], GEMM(in, in, cuhold_arg_null(), c, 1, 1, k, 1, 0)));
    BETWEEN(counts->descriptors, 4, 4 * 1024);
  }
  OK(cuhold_close(b.stream.id));
  EVENTUALLY(counts->descriptors == 0);
  close_bench(&b);
}

TEST(a_workspace_grows_when_wanted_and_is_freed_with_its_stream, SIM | IN_PROCESS) {
  bench b = open_stand_in();
  check_product(&b, long_sum(1023));
  const int64_t reservations = sim_count("reservations"), used = sim_count("used_bytes");
  check_product(&b, long_sum(1024));
  EQUAL(sim_count("reservations"), reservations + 1);
  EQUAL(sim_count("used_bytes") - used, 2 * MiB);
  check_product(&b, long_sum(5000));
  check_product(&b, long_sum(1024));
  EQUAL(sim_count("used_bytes") - used, 6 * MiB);
  EQUAL(counts->with_workspace, 3);

  // Freeing it does not wait for another stream's kernel.
  rig other = open_rig();
  hold held = hold_stream(&other, other.stream);
  const int64_t reserved = sim_count("reservations"), taken = sim_count("used_bytes");
  OK(cuhold_close(b.stream.id));
  EVENTUALLY(sim_count("reservations") == reserved - 1);
  CHECK(sim_count("used_bytes") <= taken - 6 * (int64_t)MiB);
  release(held);
  OK(cuhold_shutdown(other.instance, PATIENCE_MS));
  close_bench(&b);
}

TEST(a_product_does_without_a_workspace_that_it_cannot_have, SIM | IN_PROCESS) {
  static const char *const calls[] = {"cuMemAddressReserve", "cuMemCreate", "cuMemMap", "cuMemSetAccess"};
  bench b = open_stand_in();
  check_product(&b, long_sum(1));
  const int64_t used = sim_count("used_bytes");
  for (size_t i = 0; i < COUNT(calls); i++) {
    sim_inject(calls[i], 1, 2, CUHOLD_SIM_ONCE);
    check_product(&b, long_sum(1024 + i));
    EQUAL(sim_count("injected"), i + 1);
    EQUAL(sim_count("used_bytes"), used);
  }
  EQUAL(counts->with_workspace, 0);
  check_product(&b, long_sum(2000));
  EQUAL(counts->with_workspace, 1);
  close_bench(&b);
}
