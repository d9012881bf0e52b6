// Faults, hangs and crashes in graphs.
#include "graphs.h"

#define ISOLATED(...) OPTIONS(.mode = CUHOLD_MODE_ISOLATED, __VA_ARGS__)

TEST(a_fault_names_the_graph_and_its_kernels_and_a_restart_lets_go_of_its_needs, ANY) {
  rig gpu = OPEN_ISOLATED();
  cuhold_buffer weights;
  OK(cuhold_buffer_alloc_durable(gpu.device, MiB, &weights));
  OK(cuhold_handle_label(weights.id, "weights"));
  const cuhold_stream recorder = begin(&gpu, NULL), unfinished = begin(&gpu, NULL);
  OK(launch(recorder, gpu.nothing, 1, NO_ARGS));
  OK(add_to(&gpu, recorder, weights, 1));
  OK(add_to(&gpu, unfinished, weights, 1));
  const cuhold_graph graph = end(recorder);
  OK(cuhold_handle_label(graph.id, "model"));
  OK(cuhold_graph_launch(gpu.stream, graph, NO_ARGS));
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_stream_wait(gpu.stream, PATIENCE_MS), FAULT_CAUSE, "the kernel \"nothing\"",
        "in the graph \"model\"", "then \"add\"", "\"weights\"");
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_graph_launch(gpu.stream, graph, NO_ARGS));

  recover(&gpu);
  FAILS(CUHOLD_ERR_STALE, cuhold_graph_launch(gpu.stream, graph, NO_ARGS));
  FAILS(CUHOLD_ERR_STALE, cuhold_launch(unfinished, gpu.nothing, &ONE_THREAD, NO_ARGS));
  OK(cuhold_close(weights.id));
  EVENTUALLY(memory_of(gpu.device).buffer_bytes < MiB);
  finish(gpu.instance);
}

TEST(the_watchdog_times_each_launch_and_names_one_that_hangs, ANY) {
  rig gpu = OPEN_ISOLATED(.hang_timeout_ms = HANG_MS);
  const cuhold_stream recorder = begin(&gpu, NULL);
  OK(launch(recorder, gpu.spin, 1, ARGS(cuhold_arg_scalar(0))));
  const cuhold_graph graph = end(recorder);
  for (int i = 0; i < 6; i++) OK(cuhold_graph_launch(gpu.stream, graph, ARGS(cuhold_arg_u64(HANG_MS * 250000ull))));
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  OK(cuhold_graph_launch(gpu.stream, graph, ARGS(cuhold_arg_u64(STUCK_MS * 1000000ull))));
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_stream_wait(gpu.stream, PATIENCE_MS), "hung", "\"spin\"", "in the graph 0x");
  finish(gpu.instance);
}

TEST(a_function_that_crashes_or_hangs_as_it_is_captured_is_named, ANY) {
  bench b = open_bench(ISOLATED(.hang_timeout_ms = HANG_MS));
  cuhold_stream recorder = begin(&b.gpu, NULL);
  OK(start(&b, recorder, "misbehave", ARGS(TEXT("crash"), cuhold_arg_null())));
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_record_end(recorder, &(cuhold_graph){0}), "\"misbehave\"");
  recover(&b.gpu);
  recorder = begin(&b.gpu, NULL);
  const char *pause = new_pause();
  OK(start(&b, recorder, "add_later", ARGS(TEXT(pause), cuhold_arg_null())));
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_record_end(recorder, &(cuhold_graph){0}), "hung", "\"add_later\"");
  recover(&b.gpu);
  close_bench(&b);
}

TEST(a_fault_in_process_leaves_no_thread_if_no_library_was_loaded, SIM | IN_PROCESS) {
  const int threads = thread_count();
  rig gpu = open_rig();
  const cuhold_graph graph = new_adder(&gpu, new_int(&gpu, 0));
  OK(cuhold_graph_launch(gpu.stream, graph, ARGS(INT(1))));
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  fault(&gpu);
  finish(gpu.instance);
  EVENTUALLY(thread_count() == threads);
}
