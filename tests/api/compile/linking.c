// Separate compilation, link-time optimisation, and kernels that launch kernels.
#include "compile.h"

#include <elf.h>

#define INPUT(name, source) {name, SOURCE(source)}
#define INPUTS(to, ...) \
  ((to).inputs = (cuhold_link_input[]){__VA_ARGS__}, (to).input_count = COUNT(((cuhold_link_input[]){__VA_ARGS__})))

static const char CALLER[] = "extern __device__ int twice(int);\nextern __device__ int bias;\n"
                             "__global__ void call(int *out) { *out = twice(20) + bias; }";
static const char CALLEE[] = "struct Pair { int a; float b; };\n__device__ int bias = 2;\n"
                             "__device__ int twice(int x) { return 2 * x; }\n"
                             "extern \"C\" __global__ void typed(const float *from, Pair pair, unsigned count) {}";
static const char PARENT[] = "__global__ void child(int *out, int n) { atomicAdd(out, n); }\n"
                             "__global__ void parent(int *out) { *out = 2; child<<<2, 4>>>(out, 5); }\n"
                             "__global__ void plain(int *out) { *out = 1; }";

static cuhold_compile_options with_architecture(const char *architecture) {
  cuhold_compile_options options = CUHOLD_COMPILE_OPTIONS_INIT;
  options.architecture = architecture;
  return options;
}

static cuhold_link_input object_of(const char *source, const char *architecture, const char *option) {
  cuhold_compile_options options = with_architecture(architecture);
  options.flags = CUHOLD_NO_LINK;
  LIST(options, option, option);
  blob object = compiled(source, &options);
  return (cuhold_link_input){"object", object.data, object.bytes};
}

// The kernels of both sources are there, with their types.
static void check_linked(const rig *gpu, cuhold_module module) {
  char name[16];
  EQUAL(result_of(gpu, module, "call"), 42);
  cuhold_kernel typed = new_kernel(module, "typed");
  OK(cuhold_kernel_parameter_name(typed, 2, name, sizeof name));
  CHECK(strcmp(name, "count") == 0);
  cuhold_arg from = cuhold_arg_buffer(new_buffer(gpu->device, 4));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, launch(gpu->stream, typed, 1, ARGS(from, cuhold_arg_f32(1), cuhold_arg_u32(1))),
        "Pair");
}

TEST(sources_and_lto_ir_are_linked_and_keep_their_types, ANY) {
  new_cache();
  rig gpu = open_rig();
  cuhold_compile_options options = with_architecture(NULL);
  INPUTS(options, INPUT("callee.cu", CALLEE));
  check_linked(&gpu, module_of(&gpu, CALLER, &options));
  LIST(options, option, "-dlto", "-rdc=true", "-lineinfo", "--maxrregcount=32");
  check_linked(&gpu, module_of(&gpu, CALLER, &options));
  options.option_count = 0;
  INPUTS(options, object_of(CALLEE, "compute_75", "-dlto"), INPUT(NULL, CALLER));
  check_linked(&gpu, module_of(&gpu, "", &options));
  finish(gpu.instance);
}

static void check_has(blob ptx, const char *product, const char *quotient) {
  CHECK(strstr(ptx.data, product));
  CHECK(strstr(ptx.data, quotient));
}

TEST(a_link_keeps_the_options_for_floats, ANY) {
  const char *source = "__global__ void mix(float *x) { x[0] = x[1] * x[2] + x[3], x[4] /= x[5]; }";
  new_cache();
  cuhold_compile_options options = with_architecture("compute_80");
  INPUTS(options, INPUT("callee.cu", CALLEE));
  check_has(compiled(source, &options), "fma.rn.f32", "div.rn.f32");
  LIST(options, option, "--fmad", "false");
  check_has(compiled(source, &options), "mul.rn.f32", "div.rn.f32");
  LIST(options, option, "--prec-div=true", "--use_fast_math");
  check_has(compiled(source, &options), "fma.rn.ftz.f32", "div.rn.ftz.f32");
}

TEST(an_object_keeps_its_own_unless_the_link_says_otherwise_or_inputs_disagree, ANY) {
  const char *source = "__global__ void mix(float *x) { x[0] = x[1] * x[2] + x[3], x[4] /= x[5]; }";
  new_cache();
  cuhold_compile_options making = with_architecture("compute_80"), options = making;
  making.flags = CUHOLD_NO_LINK;
  LIST(making, option, "-dlto", "--fmad=false", "--ftz=true");
  const blob code = compiled(source, &making);
  const cuhold_link_input object = {"mix.o", code.data, code.bytes};
  INPUTS(options, object);
  check_has(compiled("", &options), "mul.rn.ftz.f32", "div.rn.ftz.f32");

  cuhold_image image;
  FAILS(CUHOLD_ERR_COMPILE, cuhold_compile(new_instance(), SOURCE(CALLEE), &options, &image), "mix.o", "--fmad");
  LIST(options, option, "--fmad=true", "--ftz=true");
  check_has(compiled(CALLEE, &options), "fma.rn.ftz.f32", "div.rn.ftz.f32");
  LIST(options, option, "-Xnvlink=-fma=1", "-Xnvlink=-ftz=0");
  check_has(compiled(CALLEE, &options), "fma.rn.f32", "div.rn.f32");
}

TEST(ptx_and_cubins_are_linked_into_a_cubin, ANY) {
  new_cache();
  rig gpu = open_rig();
  cuhold_device_info info = properties_of(gpu.device);
  const char *own = text("sm_%u%u", info.compute_major, info.compute_minor);
  cuhold_link_input ptx = object_of(CALLER, "compute_75", "-dc");
  cuhold_link_input callees[] = {object_of(CALLEE, own, "-dc"), INPUT("callee.cu", CALLEE)};
  cuhold_module module;
  FAILS(CUHOLD_ERR_COMPILE, cuhold_module_load(gpu.device, ptx.data, ptx.bytes, &module), "an object", "input");
  for (size_t i = 0; i < COUNT(callees); i++) {
    cuhold_compile_options options = with_architecture(own);
    INPUTS(options, ptx, callees[i]);
    LIST(options, option, "-dlto");
    blob image = compiled("", &options);
    CHECK(memmem(image.data, image.bytes, SOURCE("\"_Z4callPi\":[[\"out\",")) && is_cached("", &options));
    options.architecture = NULL;
    if (simulated)
      FAILS(CUHOLD_ERR_UNSUPPORTED, cuhold_module_compile(gpu.device, "", 0, &options, &module), "only PTX");
    else
      check_linked(&gpu, module_of(&gpu, "", &options));
  }
  cuhold_compile_options options = with_architecture(own);
  INPUTS(options, ptx, object_of("__device__ int bias; __device__ int twice(int x) { return x + x; }", own, "-dlto"));
  blob mixed = compiled("", &options);
  if (!simulated) {
    OK(cuhold_module_load(gpu.device, mixed.data, mixed.bytes, &module));
    EQUAL(result_of(&gpu, module, "call"), 40);
  }
  // PTX that needs nothing else works on the simulated driver too.
  options.architecture = NULL;
  INPUTS(options, INPUT("mean.ptx", read_file(MEAN).data));
  check_mean(gpu.device, gpu.stream, new_kernel(module_of(&gpu, "", &options), "mean"));
  finish(gpu.instance);
}

TEST(options_for_linking_work_on_a_source_alone, ANY) {
  const char *alone[] = {"-rdc=true", "-dc", "-dlto", "--extensible-whole-program"};
  new_cache();
  rig gpu = open_rig();
  cuhold_module module;
  cuhold_compile_options options = with_architecture(NULL);
  for (size_t i = 0; i < COUNT(alone); i++) {
    LIST(options, option, alone[i], "-DVALUE=7");
    EQUAL(result_of(&gpu, module_of(&gpu, STORE_VALUE, &options), "store"), 7);
  }
  // A cubin is an executable, and the source sees what was asked for.
  const char *relocatable = "#ifndef __CUDACC_RDC__\n#error\n#endif\n__global__ void k() {}";
  LIST(options, option, "-dc");
  options.architecture = "sm_90";
  EQUAL(((Elf64_Ehdr *)compiled(relocatable, &options).data)->e_type, ET_EXEC);
  options.architecture = NULL;
  FAILS(CUHOLD_ERR_COMPILE, cuhold_module_compile(gpu.device, SOURCE(CALLER), &options, &module), "twice(int)", "bias");
  options.flags = CUHOLD_NO_LINK;
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_module_compile(gpu.device, SOURCE(CALLER), &options, &module),
        "not linked");
  finish(gpu.instance);
}

TEST(a_kernel_launches_kernels_with_no_option, ANY) {
  new_cache();
  rig gpu = open_rig();
  cuhold_image image;
  cuhold_kernel kernel;
  cuhold_compile_options options = with_architecture("sm_90");
  blob cubin = compiled(PARENT, &options);
  CHECK(memmem(cubin.data, cubin.bytes, SOURCE("cuda_device_runtime")));
  LIST(options, option, "-dlto");
  INPUTS(options, INPUT("parent.cu", PARENT));
  compiled("", &options);
  options = for_ptx();
  FAILS(CUHOLD_ERR_UNSUPPORTED, cuhold_compile(gpu.instance, SOURCE(PARENT), &options, &image), "need a cubin");

  cuhold_module module = module_of(&gpu, PARENT, NULL);
  EQUAL(result_of(&gpu, module, "plain"), 1);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_module_kernel(module, "memset_3d_device", &kernel), "no kernel");
  if (!simulated) {
    EQUAL(result_of(&gpu, module, "parent"), 42);
    options = with_architecture(NULL);
    LIST(options, option, "-dlto");
    INPUTS(options, INPUT("parent.cu", PARENT));
    EQUAL(result_of(&gpu, module_of(&gpu, "", &options), "parent"), 42);
  }
  finish(gpu.instance);
}

TEST(an_object_is_not_loaded_and_inputs_are_not_dropped, ANY) {
  new_cache();
  rig gpu = open_rig();
  cuhold_module module;
  cuhold_image image;
  cuhold_link_input lto = object_of(CALLEE, "sm_90", "-dlto");
  FAILS(CUHOLD_ERR_COMPILE, cuhold_module_load(gpu.device, lto.data, lto.bytes, &module), "an object", "input to link");
  // LTO-IR from another compiler has no note at its end.
  FAILS(CUHOLD_ERR_COMPILE, cuhold_module_load(gpu.device, lto.data, 200, &module), "LTO-IR", "input to link");
  cuhold_compile_options options = with_architecture("sm_90");
  options.flags = CUHOLD_NO_LINK;
  INPUTS(options, lto);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_compile(gpu.instance, SOURCE(CALLER), &options, &image), "turned off");
  finish(gpu.instance);
}

// nvJitLink itself claims success for most of these.
TEST(a_link_that_would_lose_or_mix_up_code_is_refused, ANY) {
  const char *local = "static __global__ void local() {}";
  cuhold_instance instance = new_instance();
  cuhold_compile_options o = with_architecture("sm_90");
  cuhold_image image;
  new_cache();
  blob cubin = read_file(MEAN_CUBIN), fatbin = read_file(MEAN_FATBIN), program = read_file("/bin/sh");
#define REFUSED(source, ...) \
  FAILS(CUHOLD_ERR_COMPILE, cuhold_compile(instance, SOURCE(source), &o, &image), __VA_ARGS__)
  INPUTS(o, {"mean.cubin", cubin.data, cubin.bytes});
  REFUSED(CALLEE, "mean.cubin", "relocatable");
  INPUTS(o, {"mean.fatbin", fatbin.data, fatbin.bytes});
  REFUSED(CALLEE, "mean.fatbin", "relocatable");
  INPUTS(o, {"sh", program.data, program.bytes});
  REFUSED(CALLEE, "sh", "relocatable");
  INPUTS(o, {NULL, cubin.data, cubin.bytes / 2});
  REFUSED(CALLEE, "inputs[0]", "truncated");
  INPUTS(o, {"a.png", "\x89PNG\0x", 6});
  REFUSED(CALLEE, "a.png", "no cubin");
  cuhold_link_input cut = object_of(CALLER, "sm_90", "-dlto");
  cut.bytes = 200;
  INPUTS(o, cut, INPUT("empty.a", "!<arch>\nx"));
  REFUSED(CALLEE, "link failed");
  INPUTS(o, INPUT("bad.cu", "mistake"));
  REFUSED(CALLEE, "bad.cu(1)");
  INPUTS(o, INPUT("again.cu", CALLEE));
  REFUSED(CALLEE, "Multiple definition", "twice(int)");
  INPUTS(o, INPUT("other.cu", local));
  REFUSED(local, "static kernel local()");
  REFUSED(CALLER, "Undefined reference", "twice(int)");
  INPUTS(o, INPUT("empty.cu", ""));
  REFUSED("", "no kernel");
  o = for_ptx();
  INPUTS(o, INPUT("empty.cu", ""));
  REFUSED(CALLER, "nothing defines", "twice(int)");
}
