// Recording kernels, copies and fills, and launching them.
#include "graphs.h"

static void check_a_whole_request(void) {
  rig gpu = open_rig();
  const cuhold_pinned host = new_pinned(gpu.device, 32);
  const cuhold_buffer first = new_buffer(gpu.device, 4), second = new_buffer(gpu.device, 24);
  int32_t *words = (int32_t *)pinned_data(host);
  const cuhold_stream recorder = begin(&gpu, NULL);
  OK(cuhold_upload_pinned(recorder, first, 0, host, 0, 4));
  OK(launch(recorder, gpu.add, 1, ARGS(BUFFER(first), cuhold_arg_scalar(0), INT(1))));
  OK(cuhold_fill(recorder, second, 0, 24, (int32_t[]){5, 6}, 8));
  OK(cuhold_copy(recorder, second, 4, first, 0, 4));
  OK(launch(recorder, gpu.add, 2, ARGS(BUFFER(second), cuhold_arg_scalar(1), INT(2))));
  OK(cuhold_download_pinned(recorder, second, 0, host, 8, 24));
  const cuhold_graph graph = end(recorder);
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  CHECK(all_bytes_are(words, 0, 32) && first_int(gpu.stream, second) == 0);

  for (int32_t i = 0; i < 4; i++) {
    words[0] = i;
    OK(cuhold_graph_launch(gpu.stream, graph, ARGS(INT(10 * (i / 2)), INT(100))));
    OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
    SAME_BYTES(words + 2, ((int32_t[]){105, 100 + 10 * (i / 2) + i, 5, 6, 5, 6}), 24);
  }
  finish(gpu.instance);
}

TEST(recording_runs_nothing_and_a_launch_is_a_whole_request, ANY) { check_a_whole_request(); }

TEST(so_it_is_where_the_driver_will_not_pin_memory, SIM) {
  sim_inject("cuMemHostRegister_v2", 1, CUDA_ERROR_OUT_OF_MEMORY, CUHOLD_SIM_ALWAYS);
  check_a_whole_request();
}

TEST(each_queued_launch_keeps_its_own_scalars, ANY) {
  rig gpu = open_rig();
  const cuhold_buffer sum = new_int(&gpu, 0);
  const cuhold_graph graph = new_adder(&gpu, sum);
  const cuhold_stream streams[] = {gpu.stream, new_stream(gpu.device), new_stream(gpu.device)};
  // The additions are not atomic, so launches on different streams must also take turns.
  hold held = hold_stream(&gpu, gpu.stream);
  for (int32_t i = 1; i <= 300; i++) OK(cuhold_graph_launch(streams[i / 7 % 3], graph, ARGS(INT(i))));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(streams[1], MOMENT_MS));
  release(held);
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  EQUAL(first_int(gpu.stream, sum), 300 * 301 / 2);
  finish(gpu.instance);
}

TEST(a_launch_is_one_call_to_the_driver_and_sets_only_the_kernels_that_differ, SIM) {
  rig gpu = open_rig();
  const cuhold_buffer sum = new_int(&gpu, 0);
  const cuhold_stream recorder = begin(&gpu, NULL);
  for (uint32_t i = 0; i < 10; i++)
    OK(launch(recorder, gpu.add, 1, ARGS(BUFFER(sum), i < 5 ? cuhold_arg_scalar(i > 0) : INT(1), INT(1))));
  const cuhold_graph graph = end(recorder);
  const int64_t recorded = sim_count("calls:cuLaunchKernel");
  const int32_t firsts[] = {0, 0, 7};
  for (size_t i = 0; i < COUNT(firsts); i++) OK(cuhold_graph_launch(gpu.stream, graph, ARGS(INT(firsts[i]), INT(2))));
  EQUAL(first_int(gpu.stream, sum), 7 + 3 * (4 * 2 + 5));
  EQUAL(sim_count("calls:cuLaunchKernel"), recorded);
  EQUAL(sim_count("calls:cuGraphLaunch"), 3);
  EQUAL(sim_count("calls:cuGraphExecKernelNodeSetParams_v2"), 5 + 1);
  finish(gpu.instance);
}

TEST(cooperative_launches_and_clusters_are_recorded_with_their_scalars, ANY) {
  rig gpu = open_rig();
  const cuhold_buffer values = new_buffer(gpu.device, 8);
  cuhold_launch_config cooperative = cuhold_launch_1d(2, 1), clustered = cooperative;
  cooperative.flags = CUHOLD_LAUNCH_COOPERATIVE;
  if (properties_of(gpu.device).compute_major >= 9) memcpy(clustered.cluster, (uint32_t[]){2, 1, 1}, 12);
  const cuhold_stream recorder = begin(&gpu, NULL);
  OK(cuhold_launch(recorder, gpu.add, &cooperative, ARGS(BUFFER(values), cuhold_arg_scalar(0), INT(2))));
  OK(cuhold_launch(recorder, gpu.add, &clustered, ARGS(BUFFER(values), cuhold_arg_scalar(0), INT(2))));
  const cuhold_graph graph = end(recorder);
  OK(cuhold_graph_launch(gpu.stream, graph, ARGS(INT(1))));
  OK(cuhold_graph_launch(gpu.stream, graph, ARGS(INT(20))));
  check_contents(gpu.stream, values, 0, (int32_t[]){42, 42}, 8);
  finish(gpu.instance);
}

TEST(it_follows_copies_on_other_streams_and_they_follow_its_own, ANY) {
  rig gpu = open_rig();
  const cuhold_stream launcher = new_stream(gpu.device), reader = new_stream(gpu.device);
  const cuhold_buffer from = new_int(&gpu, 0), to = new_int(&gpu, 0);
  const cuhold_stream recorder = begin(&gpu, NULL);
  OK(cuhold_copy(recorder, to, 0, from, 0, 4));
  const cuhold_graph graph = end(recorder);
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));

  hold held = hold_stream(&gpu, gpu.stream);
  fill_int(gpu.stream, from, 42);
  OK(cuhold_graph_launch(launcher, graph, NO_ARGS));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_download(reader, to, 0, &(int32_t){0}, 4, MOMENT_MS));
  release(held);
  EQUAL(first_int(reader, to), 42);
  finish(gpu.instance);
}

TEST(a_launch_follows_the_one_before_it_on_any_stream, ANY) {
  rig gpu = open_rig();
  const cuhold_stream other = new_stream(gpu.device), recorder = begin(&gpu, RECORD(INPUT_OF(4), OUTPUT(4)));
  const cuhold_kernel next = new_kernel(new_module(gpu.device, "tests/harness/kernels/failing.ptx"), "_Z4nextPKiPi");
  OK(launch(recorder, next, 1, ARGS(cuhold_arg_input(0), cuhold_arg_output(0))));
  const cuhold_graph graph = end(recorder);
  const cuhold_buffer first = new_int(&gpu, 10), second = new_int(&gpu, 20);
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  hold held = hold_stream(&gpu, gpu.stream);
  OK(cuhold_graph_launch(gpu.stream, graph, ARGS(BUFFER(first), BUFFER(first))));
  OK(cuhold_graph_launch(other, graph, ARGS(BUFFER(second), BUFFER(second))));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(other, MOMENT_MS));
  release(held);
  EQUAL(first_int(other, first), 11);
  EQUAL(first_int(other, second), 21);
  finish(gpu.instance);
}

TEST(it_keeps_what_it_uses_until_it_is_closed_and_its_launches_have_finished, ANY) {
  rig gpu = open_rig();
  const cuhold_buffer result = new_int(&gpu, 0);
  const uint64_t before = memory_of(gpu.device).buffer_bytes;
  const cuhold_module module = new_module(gpu.device, KERNELS);
  const cuhold_kernel add = new_kernel(module, "add");
  const cuhold_buffer between = new_buffer(gpu.device, MiB);
  const cuhold_stream recorder = begin(&gpu, NULL);
  OK(launch(recorder, add, 1, ARGS(BUFFER(between), INT(21), INT(1))));
  OK(cuhold_copy(recorder, result, 0, between, 0, 4));
  for (const uint64_t *id = (uint64_t[]){module.id, add.id, between.id, 0}; *id; id++) OK(cuhold_close(*id));
  const cuhold_graph graph = end(recorder);
  OK(cuhold_graph_launch(gpu.stream, graph, NO_ARGS));

  hold held = hold_stream(&gpu, gpu.stream);
  OK(cuhold_graph_launch(gpu.stream, graph, NO_ARGS));
  OK(cuhold_close(graph.id));
  FAILS(CUHOLD_ERR_CLOSED, cuhold_graph_launch(gpu.stream, graph, NO_ARGS), "a graph");
  sleep_ms(MOMENT_MS);
  CHECK(memory_of(gpu.device).buffer_bytes >= before + MiB);
  release(held);
  EQUAL(first_int(gpu.stream, result), 42);
  EVENTUALLY(memory_of(gpu.device).buffer_bytes < before + MiB);
  if (simulated) EVENTUALLY(sim_count("graphs") == 0 && sim_count("modules") == 1);
  finish(gpu.instance);
}

TEST(its_own_buffers_are_copied_in_zeroed_and_copied_out_at_each_launch, ANY) {
  bench b = open_bench(NULL);
  const cuhold_stream recorder = begin(&b.gpu, RECORD(INPUT_OF(4), OUTPUT(8), SCRATCH_OF(4)));
  const cuhold_kernel next = new_kernel(new_module(b.gpu.device, "tests/harness/kernels/failing.ptx"), "_Z4nextPKiPi");
  OK(launch(recorder, b.gpu.add, 1, ARGS(cuhold_arg_scratch(0), cuhold_arg_scalar(0), INT(1))));
  OK(launch(recorder, next, 1, ARGS(cuhold_arg_scratch(0), cuhold_arg_output(0))));
  OK(launch(recorder, next, 1, ARGS(cuhold_arg_input(0), cuhold_arg_scratch(0))));
  OK(start(&b, recorder, "add", ARGS(cuhold_arg_output(0), INT(100))));
  const cuhold_graph graph = end(recorder);
  const cuhold_buffer in = new_int(&b.gpu, 7), out = new_buffer(b.gpu.device, 16);
  OK(cuhold_fill(b.gpu.stream, out, 0, 16, &(int32_t){-1}, 4));
  OK(cuhold_graph_launch(b.gpu.stream, graph, ARGS(BUFFER(in), BUFFER(out), INT(10))));
  OK(cuhold_graph_launch(b.gpu.stream, graph, ARGS(BUFFER(in), cuhold_arg_buffer_at(out, 8), INT(20))));
  check_contents(new_stream(b.gpu.device), out, 0, (int32_t[]){111, 0, 121, 0}, 16);
  close_bench(&b);
}

TEST(a_launch_with_no_room_for_all_its_copies_queues_none, ANY) {
  rig gpu = open_rig();
  const cuhold_buffer value = new_int(&gpu, 0);
  const cuhold_stream recorder = begin(&gpu, RECORD(INPUT_OF(4), OUTPUT(4)));
  const cuhold_kernel next = new_kernel(new_module(gpu.device, "tests/harness/kernels/failing.ptx"), "_Z4nextPKiPi");
  OK(launch(recorder, next, 1, ARGS(cuhold_arg_input(0), cuhold_arg_output(0))));
  const cuhold_graph graph = end(recorder);
  OK(cuhold_stream_set_timeout(gpu.stream, 0));
  hold held = hold_stream(&gpu, gpu.stream);
  int32_t queued = 0;
  cuhold_status status;
  while ((status = cuhold_graph_launch(gpu.stream, graph, ARGS(BUFFER(value), BUFFER(value)))) == CUHOLD_OK) queued++;
  FAILS(CUHOLD_ERR_TIMEOUT, status, "room");
  OK(cuhold_stream_set_timeout(gpu.stream, PATIENCE_MS));
  release(held);
  EQUAL(first_int(gpu.stream, value), queued);
  finish(gpu.instance);
}

TEST(a_launch_is_one_span_in_the_timeline, ANY) {
  const char *path = text("%s/trace.json", scratch_folder());
  setenv("CUHOLD_TRACE", path, 1);
  rig gpu = open_rig();
  const cuhold_stream recorder = begin(&gpu, NULL);
  OK(add_to(&gpu, recorder, new_buffer(gpu.device, 4), 1));
  OK(launch(recorder, gpu.nothing, 1, NO_ARGS));
  OK(cuhold_graph_launch(gpu.stream, end(recorder), NO_ARGS));
  finish(gpu.instance);
  const char *trace = read_file(path).data;
  SAYS(trace, "\"name\":\"add, nothing\"");
  CHECK(strstr(trace, "\"cat\":\"graph\"") && !strstr(trace, "\"cat\":\"kernel\""));
}

TEST(its_kernels_its_inputs_and_its_outputs_may_be_in_pinned_memory, ANY) {
  rig gpu = open_rig();
  const cuhold_pinned host = new_pinned(gpu.device, 12);
  int32_t *words = (int32_t *)pinned_data(host);
  const cuhold_kernel next = new_kernel(new_module(gpu.device, "tests/harness/kernels/failing.ptx"), "_Z4nextPKiPi");
  const cuhold_stream recorder = begin(&gpu, RECORD(INPUT_OF(4), OUTPUT(4))), other = new_stream(gpu.device);
  OK(launch(recorder, next, 1, ARGS(cuhold_arg_input(0), cuhold_arg_output(0))));
  OK(launch(recorder, next, 1, ARGS(cuhold_arg_output(0), cuhold_arg_pinned(host, 8))));
  const cuhold_graph graph = end(recorder);
  const cuhold_buffer first = new_int(&gpu, 40), last = new_int(&gpu, 0);
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));

  // It follows a copy into its input, and a copy of its output follows it.
  const cuhold_stream third = new_stream(gpu.device);
  hold held = hold_stream(&gpu, gpu.stream);
  OK(cuhold_download_pinned(gpu.stream, first, 0, host, 0, 4));
  OK(cuhold_graph_launch(other, graph, ARGS(cuhold_arg_pinned(host, 0), cuhold_arg_pinned(host, 4))));
  OK(cuhold_upload_pinned(third, last, 0, host, 4, 4));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(third, MOMENT_MS));
  release(held);
  EQUAL(first_int(third, last), 41);
  SAME_BYTES(words, ((int32_t[]){40, 41, 42}), 12);
  finish(gpu.instance);
}

TEST(copies_through_pinned_memory_stay_in_order_once_that_is_closed, ANY) {
  rig gpu = open_rig();
  const cuhold_pinned host = new_pinned(gpu.device, 4);
  const cuhold_buffer first = new_int(&gpu, 42), last = new_int(&gpu, 0);
  const cuhold_stream down = begin(&gpu, NULL), up = begin(&gpu, NULL), other = new_stream(gpu.device);
  OK(cuhold_download_pinned(down, first, 0, host, 0, 4));
  OK(cuhold_upload_pinned(up, last, 0, host, 0, 4));
  const cuhold_graph writer = end(down), reader = end(up);
  OK(cuhold_close(host.id));
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));

  hold held = hold_stream(&gpu, gpu.stream);
  OK(cuhold_graph_launch(gpu.stream, writer, NO_ARGS));
  OK(cuhold_graph_launch(other, reader, NO_ARGS));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(other, MOMENT_MS));
  release(held);
  EQUAL(first_int(other, last), 42);
  finish(gpu.instance);
}
