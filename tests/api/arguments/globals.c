// A module's __device__ and __constant__ variables.
#include "arguments.h"

static cuhold_buffer global(cuhold_module module, const char *name) {
  cuhold_buffer buffer;
  OK(cuhold_module_global(module, name, &buffer));
  return buffer;
}

TEST(a_variable_is_a_buffer_that_keeps_its_module, ANY) {
  rig gpu = open_rig();
  cuhold_module module = compile_file(&gpu, "kernels.cu");
  cuhold_kernel count = new_kernel(module, "count");
  cuhold_buffer counter = global(module, "counter"), weights = global(module, "weights"), none;
  uint64_t bytes;
  OK(cuhold_buffer_size(weights, &bytes));
  EQUAL(bytes, 16);
  EQUAL(memory_of(gpu.device).buffer_bytes, 0);
  check_contents(gpu.stream, weights, 0, (int32_t[]){1, 2, 3, 4}, 16);
  INVALID(cuhold_upload(gpu.stream, counter, 0, &bytes, 8, PATIENCE_MS), "8", "4");
  INVALID(cuhold_module_global(module, "absent", &none), "absent");
  INVALID(cuhold_module_global(module, "count", &none), "count");
  INVALID(cuhold_module_global(module, "", &none));
  INVALID(cuhold_module_global(module, NULL, &none), "name");
  EQUAL(none.id, 0);

  OK(launch(gpu.stream, count, 1, NULL, 0));
  // Closing one handle to it frees nothing.
  OK(cuhold_close(global(module, "counter").id));
  EQUAL(first_int(gpu.stream, global(compile_file(&gpu, "kernels.cu"), "counter")), 40);
  OK(cuhold_close(count.id));
  OK(cuhold_close(module.id));
  OK(cuhold_close(weights.id));
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  OK(add_to(&gpu, gpu.stream, counter, 1));
  EQUAL(first_int(gpu.stream, counter), 42);
  finish(gpu.instance);
}

TEST(a_copy_into_constant_memory_comes_before_launches_on_other_streams, ANY) {
  rig gpu = open_rig();
  cuhold_module module = compile_file(&gpu, "kernels.cu");
  cuhold_kernel weigh = new_kernel(module, "weigh");
  cuhold_buffer weights = global(module, "weights"), counter = global(module, "counter");
  cuhold_buffer out = new_buffer(gpu.device, 4);
  cuhold_stream other = new_stream(gpu.device), third = new_stream(gpu.device);
  OK(cuhold_upload(gpu.stream, weights, 0, (int32_t[]){5, 6, 7, 8}, 16, PATIENCE_MS));
  OK(launch(other, weigh, 1, ARGS(cuhold_arg_buffer(out), cuhold_arg_i32(2))));
  EQUAL(first_int(other, out), 7);

  hold held = hold_stream(&gpu, gpu.stream);
  OK(cuhold_fill(gpu.stream, weights, 0, 16, &(int32_t){99}, 4));
  // Neither a later copy into another variable nor closing the handle hides the first.
  OK(cuhold_fill(third, counter, 0, 4, &(int32_t){1}, 4));
  OK(cuhold_close(weights.id));
  OK(launch(other, weigh, 1, ARGS(cuhold_arg_buffer(out), cuhold_arg_i32(2))));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(other, MOMENT_MS));
  release(held);
  EQUAL(first_int(other, out), 99);
  finish(gpu.instance);
}

TEST(two_handles_to_a_variable_share_its_order, ANY) {
  rig gpu = open_rig();
  cuhold_module module = compile_file(&gpu, "kernels.cu");
  cuhold_buffer written = global(module, "counter"), read = global(module, "counter");
  cuhold_stream other = new_stream(gpu.device);
  hold held = hold_stream(&gpu, gpu.stream);
  OK(cuhold_fill(gpu.stream, written, 0, 4, &(int32_t){10}, 4));
  OK(add_to(&gpu, other, read, 1));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(other, MOMENT_MS));
  release(held);
  EQUAL(first_int(other, read), 11);
  finish(gpu.instance);
}

TEST(a_variable_is_stale_after_a_restart, ANY) {
  rig gpu = open_rig();
  cuhold_module module = compile_file(&gpu, "kernels.cu");
  cuhold_buffer counter = global(module, "counter"), none;
  OK(cuhold_device_abort(gpu.device));
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_module_global(module, "counter", &none));
  OK(cuhold_device_restart(gpu.device, PATIENCE_MS));
  FAILS(CUHOLD_ERR_STALE, cuhold_fill(new_stream(gpu.device), counter, 0, 4, &(int32_t){1}, 4));
  OK(cuhold_close(counter.id));
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

TEST(a_variable_of_bytes_takes_a_wide_fill_wherever_it_lies, ANY) {
  static const char PTX[] = ".version 8.0\n.target sm_52\n.address_size 64\n"
                            ".visible .const .align 1 .b8 first[25];\n.visible .const .align 1 .b8 second[25];\n";
  rig gpu = open_rig();
  cuhold_module module;
  OK(cuhold_module_load(gpu.device, PTX, sizeof PTX, &module));
  const char *names[] = {"first", "second"}, *filled[] = {"abababababababababababab", "abcdabcdabcdabcdabcdabcd",
                                                          "abcdefghabcdefghabcdefgh"};
  for (unsigned i = 0; i < 6; i++) {
    cuhold_buffer variable = global(module, names[i % 2]);
    OK(cuhold_fill(gpu.stream, variable, 0, 24, "abcdefgh", 2 << i / 2));
    check_contents(gpu.stream, variable, 0, filled[i / 2], 25);
  }
  finish(gpu.instance);
}
