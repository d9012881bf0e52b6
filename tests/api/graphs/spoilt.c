// Failures pass through a graph's steps as they would through its calls.
#include "graphs.h"

#define CAUSE CUHOLD_ERR_DRIVER

static void spoil(cuhold_stream stream, cuhold_buffer buffer) {
  OK(cuhold_buffer_spoil(stream, buffer, 0, 4, CAUSE, "the disk failed"));
}

TEST(what_it_makes_of_a_spoilt_buffer_is_spoilt_until_a_launch_overwrites_it, ANY) {
  bench b = open_bench(NULL);
  const cuhold_stream stream = b.gpu.stream, recorder = begin(&b.gpu, NULL);
  const cuhold_buffer from = new_int(&b.gpu, 0), to = new_int(&b.gpu, 0), apart = new_int(&b.gpu, 0);
  const cuhold_pinned host = new_pinned(b.gpu.device, 4);
  OK(cuhold_copy(recorder, to, 0, from, 0, 4));
  OK(start(&b, recorder, "add", ARGS(BUFFER(to), INT(1))));
  OK(add_to(&b.gpu, recorder, apart, 1));
  OK(cuhold_download_pinned(recorder, to, 0, host, 0, 4));
  const cuhold_graph graph = end(recorder);

  spoil(new_stream(b.gpu.device), from);
  OK(cuhold_graph_launch(stream, graph, NO_ARGS));
  SPOILT(CAUSE, stream, to, "the disk failed");
  FAILS(CAUSE, cuhold_stream_wait(stream, PATIENCE_MS), "the disk failed");
  EQUAL(first_int(stream, apart), 1);

  fill_int(stream, from, 41);
  OK(cuhold_graph_launch(stream, graph, NO_ARGS));
  OK(cuhold_stream_wait(stream, PATIENCE_MS));
  EQUAL(*(int32_t *)pinned_data(host), 42);
  close_bench(&b);
}

TEST(a_spoilt_input_spoils_the_output_of_that_launch_alone, ANY) {
  rig gpu = open_rig();
  const cuhold_stream recorder = begin(&gpu, RECORD(INPUT_OF(4), OUTPUT(4), SCRATCH_OF(4)));
  const cuhold_kernel next = new_kernel(new_module(gpu.device, "tests/harness/kernels/failing.ptx"), "_Z4nextPKiPi");
  OK(launch(recorder, next, 1, ARGS(cuhold_arg_input(0), cuhold_arg_scratch(0))));
  OK(launch(recorder, next, 1, ARGS(cuhold_arg_scratch(0), cuhold_arg_output(0))));
  const cuhold_graph graph = end(recorder);
  const cuhold_buffer bad = new_int(&gpu, 0), good = new_int(&gpu, 40);
  const cuhold_buffer first = new_int(&gpu, 0), second = new_int(&gpu, 0);
  spoil(gpu.stream, bad);
  OK(cuhold_graph_launch(gpu.stream, graph, ARGS(BUFFER(bad), BUFFER(first))));
  OK(cuhold_graph_launch(gpu.stream, graph, ARGS(BUFFER(good), BUFFER(second))));
  SPOILT(CAUSE, gpu.stream, first, "the disk failed");
  EQUAL(first_int(gpu.stream, second), 42);
  finish(gpu.instance);
}

TEST(a_function_that_fails_for_its_scalar_spoils_what_follows_from_it, ANY) {
  bench b = open_bench(NULL);
  const cuhold_buffer value = new_int(&b.gpu, 0), copy = new_int(&b.gpu, 0);
  const cuhold_stream recorder = begin(&b.gpu, NULL);
  fill_int(recorder, value, 40);
  OK(start(&b, recorder, "add", ARGS(BUFFER(value), cuhold_arg_scalar(0))));
  OK(cuhold_copy(recorder, copy, 0, value, 0, 4));
  const cuhold_graph graph = end(recorder);
  OK(cuhold_graph_launch(b.gpu.stream, graph, ARGS(INT(-1))));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_stream_wait(b.gpu.stream, PATIENCE_MS), "\"add\"", "negative");
  SPOILT(CUHOLD_ERR_INVALID_ARGUMENT, b.gpu.stream, copy, "negative");
  OK(cuhold_graph_launch(b.gpu.stream, graph, ARGS(INT(2))));
  EQUAL(first_int(b.gpu.stream, copy), 42);
  close_bench(&b);
}

TEST(a_launch_that_the_driver_refuses_spoils_all_that_it_was_to_write, SIM) {
  rig gpu = open_rig();
  const cuhold_buffer added = new_int(&gpu, 0), filled = new_int(&gpu, 0), read = new_int(&gpu, 7);
  const cuhold_stream recorder = begin(&gpu, NULL);
  for (int i = 0; i < 2; i++) OK(launch(recorder, gpu.add, 1, ARGS(BUFFER(added), cuhold_arg_scalar(0), INT(1))));
  OK(cuhold_copy(recorder, filled, 0, read, 0, 4));
  const cuhold_graph graph = end(recorder);
  const char *const refused[] = {"cuGraphLaunch", "cuGraphExecKernelNodeSetParams_v2"};
  for (int32_t i = 0; i < 2; i++) {
    sim_inject(refused[i], 1, CUDA_ERROR_OUT_OF_MEMORY, CUHOLD_SIM_ONCE);
    OK(cuhold_graph_launch(gpu.stream, graph, ARGS(INT(i + 1))));
    FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_stream_wait(gpu.stream, PATIENCE_MS), "a graph", refused[i]);
    SPOILT(CUHOLD_ERR_OUT_OF_MEMORY, gpu.stream, added, refused[i]);
    SPOILT(CUHOLD_ERR_OUT_OF_MEMORY, gpu.stream, filled, refused[i]);
    EQUAL(first_int(gpu.stream, read), 7);
    // The same scalars again, which a kernel may not have been set to.
    fill_int(gpu.stream, added, 0);
    OK(cuhold_graph_launch(gpu.stream, graph, ARGS(INT(i + 1))));
    EQUAL(first_int(gpu.stream, added), 2 * (i + 1));
    EQUAL(first_int(gpu.stream, filled), 7);
  }
  finish(gpu.instance);
}
