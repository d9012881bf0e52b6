// The arguments and the shape of a launch.
#include "../../harness/support.h"

#define REFUSED(...) FAILS(CUHOLD_ERR_INVALID_ARGUMENT, __VA_ARGS__)

typedef struct {
  int64_t a, b;
  double c, d;
} echoed;

TEST(arguments_arrive_exactly_or_are_refused_by_name, ANY) {
  rig gpu = open_rig();
  cuhold_stream stream = gpu.stream;
  cuhold_kernel echo = new_kernel(gpu.module, "echo");
  cuhold_buffer buffer = new_buffer(gpu.device, sizeof(echoed));
  const cuhold_arg out = cuhold_arg_buffer(buffer), a = cuhold_arg_i32(INT32_MIN), b = cuhold_arg_i64(INT64_MIN + 1),
                   c = cuhold_arg_f32(0.1f), d = cuhold_arg_f64(-1e300), unmade = {{0}};
  OK(launch(stream, echo, 1, ARGS(out, cuhold_arg_u32(UINT32_MAX), cuhold_arg_u64(UINT64_MAX - 1), c, d)));
  check_contents(stream, buffer, 0, &(echoed){-1, -2, 0.1f, -1e300}, sizeof(echoed));

  cuhold_arg args[] = {out, a, b, c, d};
  hold held = hold_stream(&gpu, stream);
  OK(launch(stream, echo, 1, args, COUNT(args)));
  memset(args, 0, sizeof args);
  release(held);

  const cuhold_arg one = cuhold_arg_i32(1);
  REFUSED(launch(stream, echo, 1, ARGS(out, one, b, c)), "echo", "5", "4");
  REFUSED(launch(stream, echo, 1, ARGS(out, one, b, c, d, d)), "echo", "5", "6");
  REFUSED(launch(stream, gpu.nothing, 1, ARGS(one)), "nothing", "1");
  REFUSED(launch(stream, echo, 1, ARGS(out, one, b, d, d)), "echo", "index 3", "f32", "f64");
  REFUSED(launch(stream, echo, 1, ARGS(out, one, b, c, c)), "echo", "index 4", "f32", "f64");
  REFUSED(launch(stream, echo, 1, ARGS(out, one, b, one, d)), "echo", "index 3", "f32", "i32");
  REFUSED(launch(stream, echo, 1, ARGS(out, one, d, c, d)), "echo", "index 2", "f64");
  REFUSED(launch(stream, echo, 1, ARGS(out, b, b, c, d)), "echo", "index 1", "i64");
  REFUSED(launch(stream, echo, 1, ARGS(out, out, b, c, d)), "echo", "index 1", "buffer");
  REFUSED(launch(stream, echo, 1, ARGS(out, one, b, c, out)), "echo", "index 4", "buffer");
  REFUSED(launch(stream, echo, 1, ARGS(one, one, b, c, d)), "echo", "index 0", "i32");
  REFUSED(launch(stream, echo, 1, ARGS(out, unmade, b, c, d)), "cuhold_arg_");
  REFUSED(launch(stream, echo, 1, args, SIZE_MAX));
  check_contents(stream, buffer, 0, &(echoed){INT32_MIN, INT64_MIN + 1, 0.1f, -1e300}, sizeof(echoed));
  finish(gpu.instance);
}

TEST(shapes_within_the_limits_run_and_others_are_refused, ANY) {
  rig gpu = open_rig();
  cuhold_device_info limits = properties_of(gpu.device);
  cuhold_kernel shape = new_kernel(gpu.module, "shape"), narrow = new_kernel(gpu.module, "narrow");
  cuhold_buffer buffer = new_buffer(gpu.device, 64 * sizeof(int32_t));
  const cuhold_arg out = cuhold_arg_buffer(buffer);
  const cuhold_launch_config single = CUHOLD_LAUNCH_CONFIG_INIT;
  cuhold_launch_config config;
#define LAUNCH(kernel) cuhold_launch(gpu.stream, kernel, &config, &out, 1)
  for (int axis = 0; axis < 3; axis++) {
    config = single, config.grid[axis] = 0;
    REFUSED(LAUNCH(shape), "grid", "0");
    config = single, config.block[axis] = 0;
    REFUSED(LAUNCH(shape), "block", "0");
    config = single, config.grid[axis] = limits.max_grid[axis] + 1;
    REFUSED(LAUNCH(shape), "grid", text("%u", config.grid[axis]), text("%u", limits.max_grid[axis]));
    config = single, config.block[axis] = limits.max_block[axis] + 1;
    REFUSED(LAUNCH(shape), "block", text("%u", config.block[axis]), text("%u", limits.max_block[axis]));
  }
  config = single, config.block[0] = limits.max_block_threads, config.block[1] = 2;
  REFUSED(LAUNCH(shape), "block", text("%u", limits.max_block_threads));
  config = single, config.block[0] = config.block[1] = 1 << 16;
  REFUSED(LAUNCH(shape), "block");
  config = single, config.flags = 2;
  REFUSED(LAUNCH(shape), "flags");
  config = cuhold_launch_1d(0, 32);
  REFUSED(LAUNCH(shape), "grid");
  config = cuhold_launch_1d(32, 0);
  REFUSED(LAUNCH(shape), "block");
  config = cuhold_launch_1d(UINT64_MAX, 32);
  REFUSED(LAUNCH(shape), "grid");
  config = cuhold_launch_1d(65, 65);
  REFUSED(LAUNCH(narrow), "narrow", "65", "64");
  REFUSED(cuhold_launch_check(gpu.stream, narrow, &config, &out, 1), "narrow", "65", "64");
  REFUSED(cuhold_launch_check(gpu.stream, shape, &config, NULL, 0), "shape", "1");

  config = (cuhold_launch_config){.struct_size = sizeof config, .grid = {2, 3, 4}, .block = {5, 6, 7}};
  OK(cuhold_launch_check(gpu.stream, shape, &config, &out, 1));
  OK(LAUNCH(shape));
  check_contents(gpu.stream, buffer, 0, (uint32_t[]){2, 3, 4, 5, 6, 7, 2 * 3 * 4 * 5 * 6 * 7}, 7 * sizeof(uint32_t));
  config = cuhold_launch_1d(64, 64);
  OK(LAUNCH(narrow));
  check_contents(gpu.stream, buffer, 63 * sizeof(int32_t), &(int32_t){63}, sizeof(int32_t));
  finish(gpu.instance);
}

TEST(shared_memory_is_usable_up_to_the_devices_limit, ANY) {
  enum { THREADS = 1024 };
  rig gpu = open_rig();
  uint32_t limit = properties_of(gpu.device).max_shared_bytes, sizes[] = {THREADS * sizeof(int32_t), limit};
  int32_t values[THREADS], reversed[THREADS];
  for (int i = 0; i < THREADS; i++) values[i] = reversed[THREADS - 1 - i] = i;
  cuhold_kernel reverse = new_kernel(gpu.module, "reverse");
  cuhold_buffer buffer = new_buffer(gpu.device, sizeof values);
  cuhold_launch_config config = cuhold_launch_1d(THREADS, THREADS);

  config.shared_bytes = limit + 1;
  REFUSED(cuhold_launch(gpu.stream, reverse, &config, ARGS(cuhold_arg_buffer(buffer))), "shared", text("%u", limit + 1),
          text("%u", limit));
  for (size_t i = 0; i < COUNT(sizes); i++) {
    config.shared_bytes = sizes[i];
    OK(cuhold_upload(gpu.stream, buffer, 0, values, sizeof values, PATIENCE_MS));
    OK(cuhold_launch(gpu.stream, reverse, &config, ARGS(cuhold_arg_buffer(buffer))));
    check_contents(gpu.stream, buffer, 0, reversed, sizeof reversed);
  }
  finish(gpu.instance);
}
