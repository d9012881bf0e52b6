// Each kind of argument: that it arrives, and what is refused.
#include "arguments.h"

#include <math.h>

typedef struct {
  int32_t count;
  const int32_t *in;
  int32_t *out;
} view;

TEST(integers_of_every_width_arrive_and_other_widths_are_refused, ANY) {
  rig gpu = open_rig();
  cuhold_kernel integers = new_kernel(compile_file(&gpu, "kernels.cu"), "integers");
  const int64_t expected[] = {INT8_MIN, UINT8_MAX, INT16_MIN, 1, UINT16_MAX, INT32_MIN, UINT32_MAX, INT64_MIN + 1, -2};
  cuhold_buffer out = new_buffer(gpu.device, sizeof expected);
  cuhold_arg args[] = {cuhold_arg_buffer(out),        cuhold_arg_i8(INT8_MIN),    cuhold_arg_u8(UINT8_MAX),
                       cuhold_arg_i16(INT16_MIN),     cuhold_arg_bool(256),       cuhold_arg_u16(UINT16_MAX),
                       cuhold_arg_i32(INT32_MIN),     cuhold_arg_u32(UINT32_MAX), cuhold_arg_i64(INT64_MIN + 1),
                       cuhold_arg_u64(UINT64_MAX - 1)};
  OK(launch(gpu.stream, integers, 1, args, COUNT(args)));
  check_contents(gpu.stream, out, 0, expected, sizeof expected);
  args[4] = cuhold_arg_bool(0);
  OK(launch(gpu.stream, integers, 1, args, COUNT(args)));
  check_contents(gpu.stream, out, 3 * 8, &(int64_t){0}, 8);

  const struct {
    size_t index;
    cuhold_arg value;
    const char *name;
  } wrong[] = {
      {1, cuhold_arg_i16(1), "i16"},
      {2, cuhold_arg_u32(1), "u32"},
      {3, cuhold_arg_i8(1), "i8"},
      {3, cuhold_arg_f16(1), "half"},
      {4, cuhold_arg_i32(1), "i32"},
      {5, cuhold_arg_u8(1), "u8"},
      {6, cuhold_arg_bool(1), "bool"},
      {6, cuhold_arg_null(), "null"},
      {7, cuhold_arg_u16(1), "u16"},
      {7, cuhold_arg_f32(1), "float"},
      {7, cuhold_arg_u64(1), "u64"},
      {9, cuhold_arg_f64(1), "double"},
      {6, cuhold_arg_buffer(out), "a buffer"},
      {6, cuhold_arg_struct(expected, 4, NULL, 0), "a struct of 4 bytes"},
      {6, {{0}}, "cuhold_arg_"},
  };
  for (size_t i = 0; i < COUNT(wrong); i++) {
    cuhold_arg right = args[wrong[i].index];
    args[wrong[i].index] = wrong[i].value;
    INVALID(launch(gpu.stream, integers, 1, args, COUNT(args)), "\"integers\"", text("index %zu", wrong[i].index),
            wrong[i].name);
    args[wrong[i].index] = right;
  }
  check_usable(&gpu);
  finish(gpu.instance);
}

TEST(floats_arrive_and_a_half_is_the_nearest, ANY) {
  rig gpu = open_rig();
  cuhold_kernel reals = new_kernel(compile_file(&gpu, "kernels.cu"), "reals");
  cuhold_kernel widen = new_kernel(compile_file(&gpu, "half.cu"), "widen");
  cuhold_buffer out = new_buffer(gpu.device, 16);
  cuhold_arg to = cuhold_arg_buffer(out), zero = cuhold_arg_i8(0);
  OK(launch(gpu.stream, reals, 1, ARGS(to, cuhold_arg_f32(0.1f), cuhold_arg_f64(0.1))));
  check_contents(gpu.stream, out, 0, (double[]){0.1f, 0.1}, 16);

  const float nearest[][2] = {{-1.5f, -1.5f}, {2049, 2048},      {2051, 2052},
                              {65519, 65504}, {65520, INFINITY}, {0x1.1p-24f, 0x1p-24f}};
  for (size_t i = 0; i < COUNT(nearest); i++) {
    OK(launch(gpu.stream, widen, 1, ARGS(to, zero, cuhold_arg_f16(nearest[i][0]))));
    check_contents(gpu.stream, out, 0, &nearest[i][1], 4);
  }
  OK(launch(gpu.stream, widen, 1, ARGS(to, cuhold_arg_i8(2), cuhold_arg_u16(0x3c00))));
  check_contents(gpu.stream, out, 0, &(float){3}, 4);
  INVALID(launch(gpu.stream, widen, 1, ARGS(to, zero, cuhold_arg_f32(1))), "index 2", "float");
  INVALID(launch(gpu.stream, reals, 1, ARGS(to, cuhold_arg_f16(1), cuhold_arg_f64(1))), "index 1", "half");
  INVALID(launch(gpu.stream, reals, 1, ARGS(to, cuhold_arg_f32(1), cuhold_arg_null())), "index 2", "null");
  finish(gpu.instance);
}

TEST(a_pointer_may_be_null_or_part_of_a_buffer, ANY) {
  rig gpu = open_rig();
  cuhold_kernel first_or = new_kernel(compile_file(&gpu, "kernels.cu"), "first_or");
  cuhold_buffer values = new_buffer(gpu.device, 16);
  cuhold_arg start = cuhold_arg_buffer(values), nine = cuhold_arg_i32(9);
  cuhold_launch_config one = CUHOLD_LAUNCH_CONFIG_INIT;
  OK(launch(gpu.stream, first_or, 1, ARGS(cuhold_arg_buffer_at(values, 12), cuhold_arg_null(), nine)));
  OK(launch(gpu.stream, first_or, 1,
            ARGS(cuhold_arg_buffer_at(values, 4), cuhold_arg_buffer_at(values, 12), cuhold_arg_i32(1))));
  check_contents(gpu.stream, values, 0, (int32_t[]){0, 9, 0, 9}, 16);

  OK(cuhold_launch_check(gpu.stream, first_or, &one, ARGS(start, cuhold_arg_buffer_at(values, 16), nine)));
  INVALID(launch(gpu.stream, first_or, 1, ARGS(start, cuhold_arg_buffer_at(values, 17), nine)), "index 1", "17", "16");
  INVALID(launch(gpu.stream, first_or, 1, ARGS(start, cuhold_arg_buffer_at(values, UINT64_MAX), nine)), "index 1");
  const cuhold_arg of_jobs[] = {cuhold_arg_input(0), cuhold_arg_output(0), cuhold_arg_scratch(0),
                                cuhold_arg_constant(0), cuhold_arg_scalar(0)};
  for (size_t i = 0; i < COUNT(of_jobs); i++)
    INVALID(launch(gpu.stream, first_or, 1, ARGS(start, of_jobs[i], nine)), "index 1", "cuhold_job_create");
  finish(gpu.instance);
}

TEST(structs_arrive_at_their_alignment_as_they_were_at_the_launch, ANY) {
  rig gpu = open_rig();
  cuhold_module module = compile_file(&gpu, "kernels.cu");
  cuhold_kernel structs = new_kernel(module, "structs"), ends = new_kernel(module, "ends");
  struct {
    char tag;
    double weight;
    int16_t counts[3];
  } mixed = {'m', 2.5, {1, 2, -3}};
  int32_t quad[] = {4, 5, 6, 7}, large[1000] = {[0] = 30, [999] = 12};
  cuhold_buffer out = new_buffer(gpu.device, 48);
  cuhold_arg to = cuhold_arg_buffer(out);
  hold held = hold_stream(&gpu, gpu.stream);
  OK(launch(gpu.stream, structs, 1,
            ARGS(to, cuhold_arg_i8(8), cuhold_arg_struct(&mixed, sizeof mixed, NULL, 0), cuhold_arg_i8(9),
                 cuhold_arg_struct(quad, sizeof quad, &(cuhold_field){12, cuhold_arg_i32(70)}, 1))));
  EQUAL(quad[3], 7);
  explicit_bzero(&mixed, sizeof mixed);
  release(held);
  check_contents(gpu.stream, out, 0, (double[]){8, 'm', 2.5, -3, 9, 70}, 48);

  // Enough of them to fill the stream's queue several times.
  for (int i = 0; i < 200; i++, large[0]++)
    OK(launch(gpu.stream, ends, 1, ARGS(to, cuhold_arg_struct(large, sizeof large, NULL, 0))));
  EQUAL(first_int(gpu.stream, out), 42 + 199);
  finish(gpu.instance);
}

static cuhold_status sum(cuhold_stream stream, cuhold_kernel kernel, cuhold_field in, cuhold_buffer out) {
  const cuhold_field fields[] = {in, {offsetof(view, out), cuhold_arg_buffer(out)}};
  return launch(stream, kernel, 1, ARGS(cuhold_arg_struct(&(view){.count = 3}, sizeof(view), fields, 2)));
}

TEST(a_buffer_in_a_struct_is_ordered_and_kept_like_any_argument, ANY) {
  rig gpu = open_rig();
  cuhold_kernel kernel = new_kernel(compile_file(&gpu, "kernels.cu"), "sum_view");
  cuhold_stream other = new_stream(gpu.device);
  cuhold_buffer in = new_buffer(gpu.device, 16), out = new_buffer(gpu.device, 4);
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  hold held = hold_stream(&gpu, gpu.stream);
  OK(cuhold_fill(gpu.stream, in, 4, 12, &(int32_t){5}, 4));
  OK(sum(other, kernel, (cuhold_field){offsetof(view, in), cuhold_arg_buffer_at(in, 4)}, out));
  OK(cuhold_close(in.id));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(other, MOMENT_MS));
  release(held);
  EQUAL(first_int(other, out), 15);
  OK(sum(other, kernel, (cuhold_field){offsetof(view, in), cuhold_arg_null()}, out));
  EQUAL(first_int(other, out), 0);
  FAILS(CUHOLD_ERR_CLOSED, sum(other, kernel, (cuhold_field){offsetof(view, in), cuhold_arg_buffer(in)}, out));
  finish(gpu.instance);
}

TEST(bad_structs_are_refused, ANY) {
  rig gpu = open_rig();
  cuhold_kernel kernel = new_kernel(compile_file(&gpu, "kernels.cu"), "sum_view");
  cuhold_buffer out = new_buffer(gpu.device, 4);
  cuhold_arg pointer = cuhold_arg_buffer(out);
  view v = {0};
#define WITH(arg) launch(gpu.stream, kernel, 1, ARGS(arg))
#define WITH_FIELD(offset, arg) sum(gpu.stream, kernel, (cuhold_field){offset, arg}, out)
  INVALID(WITH(cuhold_arg_struct(&v, 16, NULL, 0)), "\"sum_view\"", "16 bytes", "24");
  INVALID(WITH(cuhold_arg_struct(&v, 0, NULL, 0)), "must have 1 to");
  INVALID(WITH(cuhold_arg_struct(&v, 0x10000 + sizeof v, NULL, 0)), "must have 1 to");
  INVALID(WITH(cuhold_arg_struct(NULL, sizeof v, NULL, 0)), "value");
  INVALID(WITH(cuhold_arg_struct(&v, sizeof v, NULL, 1)), "fields");
  INVALID(WITH(pointer), "a buffer", "24");
  INVALID(WITH_FIELD(4, pointer), "offset 4", "unaligned");
  INVALID(WITH_FIELD(24, pointer), "offset 24", "outside");
  INVALID(WITH_FIELD(SIZE_MAX - 7, pointer), "outside");
  INVALID(WITH_FIELD(8, cuhold_arg_buffer_at(out, 5)), "5");
  INVALID(WITH_FIELD(8, cuhold_arg_struct(&v, 8, NULL, 0)), "a field is a struct");
  INVALID(WITH_FIELD(8, cuhold_arg_scalar(0)), "scalar");
  check_usable(&gpu);
  finish(gpu.instance);
}
