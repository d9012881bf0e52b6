// Kernels and variables by their C++ names.
#include "compile.h"

#define NAMES read_file("tests/api/compile/names.cu").data
#define INVALID(...) FAILS(CUHOLD_ERR_INVALID_ARGUMENT, __VA_ARGS__)

static cuhold_buffer global(cuhold_module module, const char *name) {
  cuhold_buffer buffer;
  OK(cuhold_module_global(module, name, &buffer));
  return buffer;
}

static void check_names(const rig *gpu, cuhold_module module) {
  cuhold_kernel kernel;
  cuhold_buffer buffer;
  EQUAL(result_of(gpu, module, "outer::both"), 13);
  EQUAL(result_of(gpu, module, "inner::deep"), 20);
  EQUAL(result_of(gpu, module, "nameless"), 33);
  EQUAL(result_of(gpu, module, "local"), 45);
  EQUAL(result_of(gpu, module, "both"), 50);
  EQUAL(result_of(gpu, module, "over(int *)"), 60);
  EQUAL(result_of(gpu, module, "sum<int,71>"), 71);
  new_kernel(module, "over(unsigned int*, const float*)");
  INVALID(cuhold_module_kernel(module, "over", &kernel), "2 kernels", "over(int*)",
          "over(unsigned int*, float const*)");
  INVALID(cuhold_module_kernel(module, "sum", &kernel), "70", "71");
  INVALID(cuhold_module_kernel(module, "sum<int, 72>", &kernel), "outer::inner::deep(int*)", "instantiations");

  EQUAL(first_int(gpu->stream, global(module, "outer::shown")), 1);
  EQUAL(first_int(gpu->stream, global(module, "outer::hidden")), 2);
  EQUAL(first_int(gpu->stream, global(module, "unnamed")), 3);
  EQUAL(first_int(gpu->stream, global(module, "::table")), 4);
  INVALID(cuhold_module_global(module, "shown", &buffer), "namespaces");
}

TEST(cpp_names_need_no_list_and_no_note, ANY) {
  new_cache();
  rig gpu = open_rig();
  cuhold_module module;
  check_names(&gpu, module_of(&gpu, NAMES, NULL));
  cuhold_compile_options options = for_ptx();
  blob ptx = compiled(NAMES, &options);
  OK(cuhold_module_load(gpu.device, ptx.data, strstr(ptx.data, "// cuhold-note") - ptx.data, &module));
  check_names(&gpu, module);
  options.architecture = NULL;
  LIST(options, option, "-rdc=true");
  check_names(&gpu, module_of(&gpu, NAMES, &options));
  finish(gpu.instance);
}

TEST(cpp_names_are_found_in_another_compilers_fatbin, ANY) {
  rig gpu = open_rig();
  cuhold_module module = new_module(gpu.device, "tests/api/arguments/bounds.fatbin");
  OK(cuhold_upload(gpu.stream, global(module, "inner::bias"), 0, &(int32_t){77}, 4, PATIENCE_MS));
  EQUAL(first_int(gpu.stream, global(module, "_ZN5inner4biasE")), 77);
  finish(gpu.instance);
}

TEST(a_durable_variable_has_one_value_by_any_name, ANY) {
  new_cache();
  rig gpu = open_rig();
  cuhold_compile_options options = CUHOLD_COMPILE_OPTIONS_INIT;
  options.flags = CUHOLD_DURABLE;
  cuhold_module module = module_of(&gpu, NAMES, &options);
  cuhold_kernel both = new_kernel(module, "outer::both");
  cuhold_buffer first = global(module, "outer::shown"), second = global(module, "_ZN5outer5shownE");
  OK(cuhold_upload(gpu.stream, second, 0, &(int32_t){100}, 4, PATIENCE_MS));
  OK(cuhold_upload(gpu.stream, first, 0, &(int32_t){200}, 4, PATIENCE_MS));
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  OK(cuhold_device_restart(gpu.device, PATIENCE_MS));
  equip(&gpu);
  cuhold_buffer out = new_buffer(gpu.device, 4);
  OK(launch(gpu.stream, both, 1, ARGS(cuhold_arg_buffer(out))));
  EQUAL(first_int(gpu.stream, out), 212);
  finish(gpu.instance);
}

static cuhold_status make_job(cuhold_pool pool, const char *name, cuhold_job *job) {
  cuhold_launch_config config = CUHOLD_LAUNCH_CONFIG_INIT;
  return cuhold_job_create(pool, &(cuhold_step){name, &config, ARGS(cuhold_arg_output(0))}, 1, job);
}

static int32_t pool_result(cuhold_pool pool, const char *name) {
  cuhold_job job;
  cuhold_ticket ticket;
  int32_t result;
  cuhold_run run = {.struct_size = sizeof run, .output_bytes = &(uint64_t){4}, .output_count = 1};
  OK(make_job(pool, name, &job));
  OK(cuhold_job_submit(job, &run, PATIENCE_MS, &ticket));
  OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
  OK(cuhold_ticket_read(ticket, 0, 0, &result, 4));
  return result;
}

TEST(a_pool_takes_cpp_names, ANY) {
  const char *later = "__global__ void local(unsigned *out) { *out = 80; }\n"
                      "namespace other { __global__ void deep(int *) {} __device__ int unnamed; }";
  cuhold_instance instance = (new_cache(), new_instance());
  cuhold_pool pool;
  cuhold_job job;
  OK(cuhold_pool_create(instance, NULL, &pool));
  OK(cuhold_pool_compile(pool, SOURCE(NAMES), NULL));
  OK(cuhold_pool_set_global(pool, "outer::hidden", &(int32_t){7}, 4));
  EQUAL(pool_result(pool, "outer::both"), 18);
  INVALID(cuhold_pool_set_global(pool, "::outer::hidden", &(int32_t){8}, 4), "as \"outer::hidden\"");
  INVALID(make_job(pool, "over", &job), "over(int*)");

  OK(cuhold_pool_compile(pool, SOURCE(later), NULL));
  EQUAL(pool_result(pool, "local"), 80);
  INVALID(make_job(pool, "deep", &job), "other::deep", "outer::inner::deep");
  OK(cuhold_pool_unload(pool, "other::deep"));
  EQUAL(pool_result(pool, "local"), 45);
  EQUAL(pool_result(pool, "deep"), 20);
  finish(instance);
}

TEST(a_pools_latest_module_wins_however_an_earlier_one_spells_the_name, ANY) {
  cuhold_instance instance = (new_cache(), new_instance());
  cuhold_pool pool;
  OK(cuhold_pool_create(instance, NULL, &pool));
  OK(cuhold_pool_compile(pool, SOURCE("extern \"C\" __global__ void k(int *out) { *out = 1; }"), NULL));
  OK(cuhold_pool_compile(pool, SOURCE("__global__ void k(int *out) { *out = 2; }"), NULL));
  EQUAL(pool_result(pool, "k"), 2);
  OK(cuhold_pool_unload(pool, "k"));
  EQUAL(pool_result(pool, "k"), 1);
  finish(instance);
}

TEST(or_lists_the_same_instance_of_a_template, ANY) {
  const char *listed[] = {"step<float>", "step<float, 4>"};
  cuhold_instance instance = (new_cache(), new_instance());
  cuhold_compile_options options = {.struct_size = sizeof options};
  cuhold_pool pool;
  OK(cuhold_pool_create(instance, NULL, &pool));
  for (int i = 0; i < 2; i++) {
    const char *source = text("template <class T, int N = 4> __global__ void step(int *out) { *out = %d; }", i + 1);
    LIST(options, instantiation, listed[i]);
    OK(cuhold_pool_compile(pool, SOURCE(source), &options));
    EQUAL(pool_result(pool, "step<float>"), i + 1);
  }
  finish(instance);
}

TEST(but_not_if_the_same_text_means_another_instance, ANY) {
  const char *source = "template <class T> __global__ void size(int *out) { *out = sizeof(T); }";
  cuhold_instance instance = (new_cache(), new_instance());
  cuhold_compile_options options = {.struct_size = sizeof options};
  cuhold_pool pool;
  OK(cuhold_pool_create(instance, NULL, &pool));
  LIST(options, instantiation, "size<REAL>");
  LIST(options, option, "-DREAL=float");
  OK(cuhold_pool_compile(pool, SOURCE(source), &options));
  LIST(options, option, "-DREAL=double");
  OK(cuhold_pool_compile(pool, SOURCE(source), &options));
  EQUAL(pool_result(pool, "size<float>"), 4);
  EQUAL(pool_result(pool, "size<REAL>"), 8);
  finish(instance);
}
