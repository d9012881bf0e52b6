// The second compile, which reads the kernels' types.
#include "compile.h"

#define KERNEL "extern \"C\" __global__ void store(int *out, Number number) { *out = number; }\n"
#define DECLARED "\"store\":[[\"out\""

TEST(the_image_has_the_types_and_not_the_code_of_a_debugging_build, ANY) {
  const char *source = "#ifdef __CUDACC_DEBUG__\ntypedef int Number;\n#else\ntypedef unsigned Number;\n#endif\n" KERNEL;
  cuhold_compile_options options = for_ptx();
  new_cache();
  blob image = compiled(source, &options);
  CHECK(!strstr(image.data, ".debug_info") && strstr(image.data, DECLARED));
  CHECK(strstr(image.data, "{\"name\":\"Number\",\"bytes\":4,\"kind\":\"unsigned\"}"));
  CHECK(is_cached(source, &options) && !strcmp(compiled(source, &options).data, image.data));

  LIST(options, option, "--dopt", "on", "-lineinfo");
  CHECK(strstr(compiled(source, &options).data, DECLARED));
  LIST(options, option, "-G");
  CHECK(strstr(compiled(source, &options).data, "{\"name\":\"Number\",\"bytes\":4,\"kind\":\"signed\"}"));
  options = for_ptx(), options.architecture = "sm_90";
  image = compiled(source, &options);
  CHECK(memmem(image.data, image.bytes, SOURCE(DECLARED)) && !memmem(image.data, image.bytes, SOURCE(".debug_info")));
}

TEST(const_and_bit_fields_are_read_for_old_and_new_gpus, ANY) {
  const char *source = "struct S { int n; unsigned low : 3, high : 5; const float4 *in; };\n"
                       "__global__ void k(S s, float *const out) {}";
  const char *architectures[] = {"compute_75", "compute_100"};
  cuhold_compile_options options = for_ptx();
  new_cache();
  size_t known = strstr(compiled("", &options).data, "release 13") ? 2 : 1;
  for (size_t i = 0; i < known; i++) {
    options.architecture = architectures[i];
    const char *image = compiled(source, &options).data;
    CHECK(strstr(image, ",[0,3]],[\"high\",4,") && strstr(image, ",[3,5]],[\"in\",8,"));
    CHECK(strstr(image, "\"const float4 *\",\"bytes\":8,\"kind\":\"const pointer\",\"to\":\"f32\""));
    CHECK(strstr(image, "\"float *const\",\"bytes\":8,\"kind\":\"pointer\""));
  }
}

TEST(a_source_whose_types_cannot_be_read_compiles_and_says_so, ANY) {
  // The second compile undefines this, so that only it fails.
  const char *source = "#ifdef __CUDACC_DEBUG__\ntypedef int Number;\n#endif\n" KERNEL;
  cuhold_compile_options options = for_ptx();
  char *log = NULL;
  options.log = keep_log, options.log_context = &log;
  LIST(options, option, "-D__CUDACC_DEBUG__");
  new_cache();
  blob image = compiled(source, &options);
  CHECK(strstr(image.data, ".entry store") && !strstr(image.data, DECLARED));
  CHECK(log && strstr(log, "types could not be read"));
}
