// Arguments against the kernels' C++ types: from the compiler, or else from what an image says.
#include "arguments.h"

#define MANGLED "_Z7mangledPfj6float213__nv_bfloat16"
#define MEMBERS(...) cuhold_arg_members((cuhold_member[]){__VA_ARGS__}, COUNT(((cuhold_member[]){__VA_ARGS__})))
#define RUN(name, ...) launch(gpu.stream, new_kernel(module, name), 1, ARGS(__VA_ARGS__))

typedef struct {
  int32_t n;
  _Alignas(8) float origin[2];
  float *out;
} view;

// typed.cu as a stored image. Without its note it is as another compiler would give it.
static cuhold_module stored(const rig *gpu, bool has_note) {
  cuhold_device_info info = properties_of(gpu->device);
  cuhold_compile_options options = CUHOLD_COMPILE_OPTIONS_INIT;
  options.architecture = text("%s_%u%u", simulated ? "compute" : "sm", info.compute_major, info.compute_minor);
  blob source = read_file("tests/api/arguments/typed.cu");
  cuhold_image image;
  cuhold_module module;
  const void *data;
  uint64_t bytes;
  OK(cuhold_compile(gpu->instance, source.data, source.bytes, &options, &image));
  OK(cuhold_image_data(image, &data, &bytes));
  if (!has_note) bytes = (const char *)memmem(data, bytes, "\n// cuhold-note", 15) - (const char *)data;
  OK(cuhold_module_load(gpu->device, data, bytes, &module));
  return module;
}

TEST(pointers_and_integers_are_not_taken_for_each_other_unless_that_is_meant, ANY) {
  rig gpu = open_rig();
  cuhold_module module = stored(&gpu, true);
  cuhold_buffer out = new_buffer(gpu.device, 8);
  cuhold_arg to = cuhold_arg_buffer(out), one = cuhold_arg_u64(1), zero = cuhold_arg_i32(0);
  INVALID(RUN("count", cuhold_arg_i64(4), one, zero), "\"out\"", "float *", "u64");
  INVALID(RUN("count", cuhold_arg_number(0), one, zero), "\"out\"", "null");
  INVALID(RUN("count", to, to, zero), "\"n\"", "a buffer", "size_t", "at(0)");
  INVALID(RUN("count", to, cuhold_arg_null(), zero), "\"n\"", "null");
  INVALID(RUN("count", to), "float *out; size_t n; int delta");
  INVALID(RUN("address", to, one, to), "field \"n\"", "a buffer");
  INVALID(RUN("address", to, one, cuhold_arg_number(1)), "\"count\"", "Count");
  OK(RUN("address", to, cuhold_arg_buffer_at(out, 0), cuhold_arg_i64(0)));
  uint64_t address;
  OK(cuhold_download(gpu.stream, out, 0, &address, 8, PATIENCE_MS));
  OK(RUN("count", cuhold_arg_u64(address), cuhold_arg_u64(5), zero));
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  check_contents(gpu.stream, out, 0, &(float){5}, 4);

  char name[4];
  OK(cuhold_kernel_parameter_name(new_kernel(module, "count"), 2, name, sizeof name));
  CHECK(!strcmp(name, "del"));
  INVALID(cuhold_kernel_parameter_name(new_kernel(module, "count"), 3, name, sizeof name), "index 3");
  INVALID(cuhold_kernel_parameter_name(new_kernel(module, "count"), 0, name, 0), "bytes");
  finish(gpu.instance);
}

TEST(a_number_arrives_as_it_is_or_is_refused, ANY) {
  rig gpu = open_rig();
  cuhold_module module = compile_file(&gpu, "typed.cu");
  cuhold_buffer out = new_buffer(gpu.device, 8);
  cuhold_arg to = cuhold_arg_buffer(out), one = cuhold_arg_number(1);
  INVALID(RUN("count", to, cuhold_arg_i64(-1), one), "\"n\"", "-1", "from 0 to");
  INVALID(RUN("count", to, cuhold_arg_integer(-1), one), "\"n\"", "-1");
  INVALID(RUN("count", to, cuhold_arg_number(0x1p53), one), "\"n\"", "2^53");
  INVALID(RUN("count", to, one, cuhold_arg_u32(1u << 31)), "\"delta\"", "2147483647");
  INVALID(RUN("count", to, one, cuhold_arg_unsigned(1u << 31)), "\"delta\"");
  INVALID(RUN("count", to, one, cuhold_arg_number(0.5)), "\"delta\"", "0.5");
  OK(RUN("count", to, cuhold_arg_i64(5), cuhold_arg_u32(2)));
  check_contents(gpu.stream, out, 0, &(float){7}, 4);

  OK(RUN("shorts", to, cuhold_arg_number(2051), cuhold_arg_number(259)));
  check_contents(gpu.stream, out, 0, (float[]){2052, 260}, 8);
  OK(RUN("shorts", to, cuhold_arg_struct(&(uint16_t){0x3c00}, 2, NULL, 0), cuhold_arg_bf16(-3)));
  check_contents(gpu.stream, out, 0, (float[]){1, -3}, 8);
  INVALID(RUN("shorts", to, one, cuhold_arg_f16(1)), "\"b\"", "__nv_bfloat16", "bf16");
  INVALID(RUN("shorts", to, cuhold_arg_bf16(1), one), "\"h\"", "__half");
  INVALID(RUN("shorts", to, cuhold_arg_i16(1), one), "\"h\"", "i16");
  INVALID(RUN("shorts", to, cuhold_arg_number(65520), one), "\"h\"", "overflow");
  finish(gpu.instance);
}

TEST(a_buffer_is_refused_for_a_pointer_to_another_type_until_it_is_written_again, ANY) {
  rig gpu = open_rig();
  cuhold_module module = compile_file(&gpu, "typed.cu");
  cuhold_buffer out = new_buffer(gpu.device, 16);
  cuhold_arg one = cuhold_arg_number(1);
  INVALID(RUN("count", cuhold_arg_buffer_of(out, CUHOLD_ELEMENT_F64), one, one), "\"out\"", "double", "float");
  INVALID(RUN("count", cuhold_arg_buffer_of(out, 99), one, one), "99", "CUHOLD_ELEMENT_");
  INVALID(cuhold_buffer_set_element(out, 99), "99");
  OK(cuhold_buffer_set_element(out, CUHOLD_ELEMENT_I32));
  INVALID(RUN("count", cuhold_arg_buffer(out), one, one), "\"out\"", "i32", "at(0)");
  OK(RUN("count", cuhold_arg_buffer_at(out, 0), one, one));
  OK(cuhold_fill(gpu.stream, out, 0, 16, &(float){0}, 4));
  OK(RUN("count", cuhold_arg_buffer(out), one, one));
  finish(gpu.instance);
}

TEST(members_go_where_the_compiler_put_them, ANY) {
  rig gpu = open_rig();
  cuhold_module module = compile_file(&gpu, "typed.cu");
  cuhold_buffer out = new_buffer(gpu.device, 12);
  cuhold_arg to = cuhold_arg_buffer(out), one = cuhold_arg_number(1);
  cuhold_arg pair = cuhold_arg_array((float[]){2, 3}, 8, CUHOLD_ELEMENT_F32);
  OK(RUN("origin", MEMBERS({"out", to}, {"origin", pair}, {"n", one})));
  check_contents(gpu.stream, out, 0, (float[]){1, 2, 3}, 12);

  INVALID(RUN("origin", MEMBERS({"out", to}, {NULL, pair})), "all or none");
  INVALID(RUN("origin", MEMBERS({"\xff", to})), "UTF-8");
  INVALID(RUN("origin", cuhold_arg_members(NULL, 0)), "must have members");
  INVALID(RUN("origin", cuhold_arg_members(NULL, 1)), "members");
  INVALID(RUN("origin", cuhold_arg_array("1234567", 7, CUHOLD_ELEMENT_F32)), "7 bytes");
  cuhold_member loop[2];
  loop[0] = loop[1] = (cuhold_member){NULL, cuhold_arg_members(loop, 2)};
  INVALID(RUN("origin", loop[0].value), "nest");

  // The host's own layout, with a field that is not where it thinks.
#define WITH_FIELD(offset, value) RUN("origin", cuhold_arg_struct(&(view){0}, 24, &(cuhold_field){offset, value}, 1))
  INVALID(WITH_FIELD(8, to), "offset 8", "no pointer");
  INVALID(WITH_FIELD(16, cuhold_arg_i64(1)), "field \"out\"", "float *");
  INVALID(WITH_FIELD(12, cuhold_arg_i32(1)), "field \"y\"", "float");
  OK(WITH_FIELD(offsetof(view, out), to));
  check_contents(gpu.stream, out, 0, (float[]){0, 0, 0}, 12);
  finish(gpu.instance);
}

TEST(another_compilers_image_is_checked_by_its_mangled_names, ANY) {
  rig gpu = open_rig();
  cuhold_module module = stored(&gpu, false);
  cuhold_buffer out = new_buffer(gpu.device, 4);
  cuhold_arg to = cuhold_arg_buffer(out), one = cuhold_arg_number(1);
  cuhold_arg pair = MEMBERS({"y", cuhold_arg_number(20)}, {"x", one});
  INVALID(RUN(MANGLED, one, one, pair, one), "index 0", "float*");
  INVALID(RUN(MANGLED, cuhold_arg_buffer_of(out, CUHOLD_ELEMENT_F64), one, pair, one), "index 0", "double");
  INVALID(RUN(MANGLED, to, cuhold_arg_i32(-1), pair, one), "index 1", "unsigned int");
  OK(RUN(MANGLED, to, one, pair, cuhold_arg_number(300)));
  check_contents(gpu.stream, out, 0, &(float){321}, 4);
  INVALID(RUN("shorts", to, cuhold_arg_f16(1), one), "index 2", "not known", "bf16(1)");
  finish(gpu.instance);
}

TEST(a_struct_of_unknown_layout_is_refused_if_it_could_have_two, ANY) {
  rig gpu = open_rig();
  cuhold_module module = stored(&gpu, false);
  cuhold_buffer out = new_buffer(gpu.device, 12);
  cuhold_arg to = cuhold_arg_buffer(out), n = cuhold_arg_i32(1), x = cuhold_arg_f32(2), y = cuhold_arg_f32(3);
  cuhold_arg pair = MEMBERS({NULL, x}, {NULL, y}), array = cuhold_arg_array((float[]){2, 3}, 8, CUHOLD_ELEMENT_F32);
  INVALID(RUN("origin", MEMBERS({"n", n}, {"origin", pair}, {"out", to})), "two ways");
  INVALID(RUN("origin", MEMBERS({"n", n}, {"origin", array}, {"out", to})), "two ways");
  INVALID(RUN("origin", MEMBERS({"n", cuhold_arg_number(1)})), "not known");
  INVALID(RUN("origin", MEMBERS({"n", n})), "4 bytes", "24 bytes");
  OK(RUN("origin", MEMBERS({"n", n}, {"padding", n}, {"origin", pair}, {"out", to})));
  check_contents(gpu.stream, out, 0, (float[]){1, 2, 3}, 12);
  finish(gpu.instance);
}

TEST(a_fatbin_is_checked_by_its_ptx, ANY) {
  rig gpu = open_rig();
  if (properties_of(gpu.device).compute_major != 9) skip("needs compute capability 9");
  // The simulated driver cannot unpack one.
  cuhold_module module = new_module(gpu.device, text("tests/api/arguments/bounds%s.fatbin", simulated ? "" : "-zstd"));
  cuhold_buffer out = new_buffer(gpu.device, 4);
  cuhold_arg line = cuhold_arg_struct((uint32_t[16]){[15] = 40}, 64, NULL, 0);
  INVALID(RUN("aligned", cuhold_arg_i8(2), line, cuhold_arg_f64(1)), "index 2", "double");
  OK(RUN("aligned", cuhold_arg_number(2), line, cuhold_arg_buffer(out)));
  EQUAL(first_int(gpu.stream, out), 42);
  finish(gpu.instance);
}
