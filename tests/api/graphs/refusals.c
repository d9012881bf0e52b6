// What cannot be recorded or launched, and what a failure leaves.
#include "graphs.h"

#define INVALID CUHOLD_ERR_INVALID_ARGUMENT
#define UNSUPPORTED CUHOLD_ERR_UNSUPPORTED

TEST(a_call_that_cannot_be_recorded_is_refused_and_the_recorder_stays_as_it_was, ANY) {
  bench b = open_bench(NULL);
  const cuhold_buffer value = new_int(&b.gpu, 40);
  const cuhold_event event = new_event(b.gpu.device);
  const cuhold_graph other = new_adder(&b.gpu, value);
  cuhold_buffer durable;
  OK(cuhold_buffer_alloc_durable(b.gpu.device, 4, &durable));
  const cuhold_stream r = begin(&b.gpu, NULL);
  int32_t word = 0;
  FAILS(INVALID, cuhold_upload(r, value, 0, &word, 4, PATIENCE_MS), "cannot be recorded");
  FAILS(INVALID, cuhold_download(r, value, 0, &word, 4, PATIENCE_MS), "cannot be recorded");
  FAILS(INVALID, cuhold_stream_wait(r, PATIENCE_MS), "cannot be recorded");
  FAILS(INVALID, cuhold_event_record(event, r), "cannot be recorded");
  FAILS(INVALID, cuhold_stream_wait_event(r, event), "cannot be recorded");
  FAILS(INVALID, cuhold_stream_call(r, stream_visit, NULL, NULL, 0), "cannot be recorded");
  FAILS(INVALID, cuhold_buffer_accept(r, value), "cannot be recorded");
  FAILS(INVALID, cuhold_graph_launch(r, other, ARGS(INT(1))), "cannot be recorded");
  FAILS(INVALID, cuhold_function_call(r, function_of(&b, "calls"), NO_ARGS, 0, NULL), "cannot be recorded");
  FAILS(UNSUPPORTED, cuhold_function_launch(r, function_of(&b, "add_by_default"), ARGS(BUFFER(value))),
        "\"add_by_default\"", "no stream");
  FAILS(UNSUPPORTED, cuhold_function_launch(r, function_of(&b, "make_fixed"), ARGS(INT(1))), "makes an object");
  FAILS(UNSUPPORTED, cuhold_copy(r, durable, 0, value, 0, 4), "durable");
  FAILS(INVALID, cuhold_copy(r, value, 0, value, 0, 4), "overlap");
  FAILS(INVALID, cuhold_fill(r, value, 0, 8, &word, 4), "do not fit");

  const cuhold_arg s = cuhold_arg_scalar(3), v = BUFFER(value);
  FAILS(INVALID, cuhold_launch(r, b.gpu.add, &ONE_THREAD, ARGS(v, s, cuhold_arg_f64(0.5))), "argument 3");
  FAILS(INVALID, cuhold_launch(r, b.gpu.add, &ONE_THREAD, ARGS(s, s, INT(1))), "scalar 3");
  FAILS(INVALID, cuhold_launch(r, b.gpu.add, &ONE_THREAD, ARGS(v, cuhold_arg_scalar(256), s)), "256 scalars");
  FAILS(INVALID, cuhold_launch(r, b.gpu.add, &ONE_THREAD, ARGS(cuhold_arg_scratch(0), s, s)), "0 scratch sizes");
  FAILS(INVALID, cuhold_launch(r, b.gpu.add, &ONE_THREAD, ARGS(cuhold_arg_constant(0), s, s)), "a pool's");
  OK(add_to(&b.gpu, r, value, 2));
  OK(cuhold_graph_launch(b.gpu.stream, end(r), NO_ARGS));
  EQUAL(first_int(b.gpu.stream, value), 42);
  close_bench(&b);
}

TEST(bad_options_and_recordings_past_the_limits_are_refused, ANY) {
  rig gpu = open_rig();
  cuhold_stream r;
  cuhold_graph graph;
  FAILS(INVALID, cuhold_record_begin(gpu.device, RECORD(.flags = 2), &r), "flags");
  FAILS(INVALID, cuhold_record_begin(gpu.device, RECORD(.input_count = 1), &r), "input_bytes");
  FAILS(INVALID, cuhold_record_begin(gpu.device, RECORD(.scratch_count = 257), &r), "256");
  FAILS(INVALID, cuhold_record_end(gpu.stream, &graph), "a recorder");
  FAILS(INVALID, cuhold_record_end(r = begin(&gpu, NULL), &graph), "nothing was recorded");
  FAILS(CUHOLD_ERR_CLOSED, cuhold_record_end(r, &graph));
  for (uint64_t *bytes = (uint64_t[]){UINT64_MAX, MiB * MiB * KiB, 0}; *bytes; bytes++) {
    OK(launch(r = begin(&gpu, RECORD(SCRATCH_OF(*bytes))), gpu.nothing, 1, NO_ARGS));
    FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_record_end(r, &graph));
  }
  r = begin(&gpu, NULL);
  for (int i = 0; i < 8192; i++) OK(launch(r, gpu.nothing, 1, NO_ARGS));
  FAILS(INVALID, cuhold_launch(r, gpu.nothing, &ONE_THREAD, NO_ARGS), "8192");
  if (!simulated) OK(cuhold_graph_launch(gpu.stream, end(r), NO_ARGS));
  finish(gpu.instance);
}

TEST(a_launch_is_checked_and_one_that_is_refused_queues_nothing, ANY) {
  bench b = open_bench(NULL);
  const cuhold_stream stream = b.gpu.stream, r = begin(&b.gpu, RECORD(INPUT_OF(4), OUTPUT(4)));
  const cuhold_buffer value = new_int(&b.gpu, 0), other = new_int(&b.gpu, 0);
  cuhold_buffer durable;
  OK(cuhold_buffer_alloc_durable(b.gpu.device, 4, &durable));
  OK(start(&b, r, "add", ARGS(BUFFER(value), cuhold_arg_scalar(0))));
  OK(start(&b, r, "add", ARGS(cuhold_arg_input(0), INT(1))));
  const cuhold_graph graph = end(r);
  const cuhold_arg o = BUFFER(other), one = INT(1);
  FAILS(INVALID, cuhold_graph_launch(stream, graph, ARGS(one)), "1 inputs, 1 outputs and 1 scalars, but got 1");
  FAILS(INVALID, cuhold_graph_launch(stream, graph, ARGS(one, o, one)), "input 0", "a buffer");
  FAILS(INVALID, cuhold_graph_launch(stream, graph, ARGS(o, cuhold_arg_buffer_at(other, 1), one)), "output 0", "fit");
  FAILS(UNSUPPORTED, cuhold_graph_launch(stream, graph, ARGS(o, BUFFER(durable), one)), "output 0", "durable");
  FAILS(INVALID, cuhold_graph_launch(stream, graph, ARGS(o, o, cuhold_arg_f32(1))), "scalar 0", "\"add\"");
  FAILS(INVALID, cuhold_graph_check(stream, graph, ARGS(o, o, o)), "scalar 0", "buffer");
  OK(cuhold_buffer_set_element(other, CUHOLD_ELEMENT_F32));
  FAILS(INVALID, cuhold_graph_launch(stream, graph, ARGS(o, o, one)), "input 0", "f32");
  OK(cuhold_buffer_set_element(value, CUHOLD_ELEMENT_F32));
  FAILS(INVALID, cuhold_graph_launch(stream, graph, ARGS(BUFFER(durable), o, one)), "\"add\"", "f32");
  OK(cuhold_buffer_set_element(value, CUHOLD_ELEMENT_I32));
  OK(cuhold_graph_check(stream, graph, ARGS(BUFFER(durable), o, one)));
  EQUAL(first_int(stream, value), 0);
  close_bench(&b);
}

TEST(a_function_that_a_graph_would_not_repeat_is_named_and_nothing_is_left_behind, ANY) {
  bench b = open_bench(NULL);
  const cuhold_buffer value = new_int(&b.gpu, 0);
  const size_t handles = handle_count(b.gpu.instance);
  const uint64_t bytes = memory_of(b.gpu.device).buffer_bytes;
  const int64_t streams = simulated ? sim_count("streams") : 0;
  const char *const ways[][2] = {{"wait", "waits"},
                                 {"wait unchecked", "waits"},
                                 {"allocate", "allocates"},
                                 {"idle", "no work"},
                                 {"default stream", "default stream"},
                                 {"default stream unchecked", "default stream"},
                                 {"stack", "pinned"}};
  for (size_t i = 0; i <= COUNT(ways); i++) {
    const cuhold_buffer kept = new_buffer(b.gpu.device, KiB);
    const cuhold_stream r = begin(&b.gpu, RECORD(SCRATCH_OF(MiB)));
    OK(add_to(&b.gpu, r, kept, 1));
    OK(cuhold_close(kept.id));
    cuhold_graph graph = {1};
    if (i < COUNT(ways)) {
      OK(start(&b, r, "misbehave", ARGS(TEXT(ways[i][0]), BUFFER(value))));
      FAILS(UNSUPPORTED, cuhold_record_end(r, &graph), "the function \"misbehave\" cannot be recorded", ways[i][1]);
    } else {
      OK(start(&b, r, "add", ARGS(BUFFER(value), INT(-1))));
      FAILS(INVALID, cuhold_record_end(r, &graph), "the function \"add\" failed", "negative");
    }
    EQUAL(graph.id, 0);
  }
  OK(cuhold_device_wait(b.gpu.device, PATIENCE_MS));
  EQUAL(first_int(b.gpu.stream, value), 0);
  EQUAL(handle_count(b.gpu.instance), handles);
  EVENTUALLY(memory_of(b.gpu.device).buffer_bytes == bytes);
  if (simulated) EVENTUALLY(sim_count("streams") == streams && sim_count("graphs") == 0);
  close_bench(&b);
}

TEST(a_recording_that_is_given_up_lets_go_of_what_it_used, ANY) {
  rig gpu = open_rig();
  const cuhold_buffer buffer = new_buffer(gpu.device, MiB);
  const cuhold_stream recorder = begin(&gpu, NULL);
  OK(add_to(&gpu, recorder, buffer, 1));
  OK(cuhold_close(buffer.id));
  EQUAL(memory_of(gpu.device).buffer_bytes, MiB);
  OK(cuhold_close(recorder.id));
  EVENTUALLY(memory_of(gpu.device).buffer_bytes == 0);
  finish(gpu.instance);
}

typedef struct {
  cuhold_stream stream, recorder;
  cuhold_kernel kernel;
  cuhold_graph graph;
} inherited;

static void use_inherited(void *context) {
  const inherited *it = context;
  FAILS(CUHOLD_ERR_FORKED, cuhold_graph_launch(it->stream, it->graph, ARGS(INT(1))));
  FAILS(CUHOLD_ERR_FORKED, cuhold_launch(it->recorder, it->kernel, &ONE_THREAD, NO_ARGS));
  FAILS(CUHOLD_ERR_FORKED, cuhold_record_end(it->recorder, &(cuhold_graph){0}));
  OK(cuhold_close(it->graph.id));
}

TEST(a_graph_is_refused_to_a_child_another_gpu_and_after_shutdown, TWO_GPUS) {
  rig gpu = open_rig();
  const cuhold_buffer value = new_int(&gpu, 0);
  inherited it = {gpu.stream, begin(&gpu, NULL), gpu.nothing, new_adder(&gpu, value)};
  EQUAL(run_child(use_inherited, &it), 0);
  const cuhold_device other = new_device(gpu.instance, 1);
  FAILS(INVALID, cuhold_graph_launch(new_stream(other), it.graph, ARGS(INT(1))), "another device");
  FAILS(INVALID, cuhold_copy(it.recorder, value, 0, new_buffer(other, 4), 0, 4), "another device");
  FAILS(INVALID, cuhold_graph_launch(gpu.stream, (cuhold_graph){value.id}, NO_ARGS), "a graph is needed");
  OK(cuhold_graph_launch(gpu.stream, it.graph, ARGS(INT(42))));
  EQUAL(first_int(gpu.stream, value), 42);
  finish(gpu.instance);
  FAILS(CUHOLD_ERR_CLOSED, cuhold_graph_launch(gpu.stream, it.graph, ARGS(INT(1))));
  FAILS(CUHOLD_ERR_CLOSED, cuhold_record_end(it.recorder, &(cuhold_graph){0}));
}
