// Functions that fail, and leave the device usable.
#include "libraries.h"

static const struct {
  const char *how;
  cuhold_status status;
  const char *says;
} WAYS[] = {
    {"throw", CUHOLD_ERR_FUNCTION, "the model is unhappy"},
    {"argument", CUHOLD_ERR_INVALID_ARGUMENT, "n must be even"},
    {"memory", CUHOLD_ERR_OUT_OF_MEMORY, "bad_alloc"},
    {"int", CUHOLD_ERR_FUNCTION, "not a std::exception"},
    {"status", CUHOLD_ERR_FUNCTION, "it returned cudaErrorInvalidConfiguration (9), invalid configuration"},
    {"launch", CUHOLD_ERR_FUNCTION, "it left the CUDA error cudaErrorInvalidConfiguration (9)"},
    {"context", CUHOLD_ERR_FUNCTION, "cudaSetDevice"},
};

#define READ(b, buffer) cuhold_download((b).gpu.stream, buffer, 0, &(int){0}, 4, PATIENCE_MS)

TEST(a_call_gives_its_failure_and_spoils_what_it_may_write, ANY) {
  bench b = open_bench(NULL);
  for (size_t i = 0; i < COUNT(WAYS); i++) {
    cuhold_buffer out = new_int(&b, 1), in = new_int(&b, 2);
    FAILS(WAYS[i].status, CALL(b, "fail", ARGS(TEXT(WAYS[i].how), BUFFER(out), BUFFER(in))),
          "the function \"fail\" failed", WAYS[i].says);
    OK(cuhold_stream_wait(b.gpu.stream, PATIENCE_MS));
    FAILS(WAYS[i].status, READ(b, out), "spoilt", WAYS[i].says);
    EQUAL(call(&b, "first", ARGS(BUFFER(in))).integer, 2);
  }
  FAILS(CUHOLD_ERR_FUNCTION, CALL(b, "unsupported", NO_ARGS), "it returned cublasStatus_t 15");
  check_usable(&b.gpu);
  close_bench(&b);
}

TEST(a_launch_leaves_its_failure_to_the_next_wait, ANY) {
  bench b = open_bench(NULL);
  start(&b, "throw_if", ARGS(cuhold_arg_bool(1)));
  FAILS(CUHOLD_ERR_FUNCTION, cuhold_stream_wait(b.gpu.stream, PATIENCE_MS), "\"throw_if\"", "unhappy");
  OK(cuhold_stream_wait(b.gpu.stream, PATIENCE_MS));
  start(&b, "throw_if", ARGS(cuhold_arg_bool(1)));
  FAILS(CUHOLD_ERR_FUNCTION, CALL(b, "process", NO_ARGS), "queued earlier", "unhappy");
  OK(CALL(b, "process", NO_ARGS));
  close_bench(&b);
}

TEST(what_is_spoilt_spreads_through_functions_and_never_into_a_result, ANY) {
  bench b = open_bench(NULL);
  cuhold_buffer bad = new_int(&b, 1), copy = new_int(&b, 2);
  cuhold_object model = new_model(&b, new_int(&b, 3), "m");
  FAILS(CUHOLD_ERR_FUNCTION, CALL(b, "fail", ARGS(TEXT("throw"), BUFFER(bad), cuhold_arg_null())), "unhappy");
  start(&b, "copy", ARGS(BUFFER(bad), BUFFER(copy)));
  FAILS(CUHOLD_ERR_FUNCTION, READ(b, copy), "spoilt", "unhappy");
  FAILS(CUHOLD_ERR_FUNCTION, CALL(b, "first", ARGS(BUFFER(copy))), "\"first\" was not called", "spoilt", "unhappy");

  start(&b, "bump_from", ARGS(OBJECT(model), BUFFER(bad)));
  FAILS(CUHOLD_ERR_FUNCTION, cuhold_stream_wait(b.gpu.stream, PATIENCE_MS), "\"bump_from\" was not called");
  FAILS(CUHOLD_ERR_FUNCTION, CALL(b, "count_of", ARGS(OBJECT(model))), "the object is spoilt");
  OK(cuhold_object_accept(b.gpu.stream, model));
  EQUAL(call(&b, "count_of", ARGS(OBJECT(model))).integer, 0);

  OK(cuhold_buffer_accept(b.gpu.stream, copy));
  EQUAL(call(&b, "first", ARGS(BUFFER(copy))).integer, 1);
  close_bench(&b);
}

TEST(an_object_whose_buffer_is_spoilt_gives_no_result, ANY) {
  bench b = open_bench(NULL);
  cuhold_buffer weights = new_int(&b, 3), values = new_int(&b, 0);
  cuhold_object model = new_model(&b, weights, "m"), session = call(&b, "make_session", ARGS(OBJECT(model))).object;
  OK(cuhold_buffer_spoil(b.gpu.stream, weights, 0, 4, CUHOLD_ERR_CANCELLED, "the update was cut short"));
  FAILS(CUHOLD_ERR_CANCELLED, CALL(b, "weight", ARGS(OBJECT(model))), "cut short");
  start(&b, "apply", ARGS(OBJECT(session), BUFFER(values)));
  FAILS(CUHOLD_ERR_CANCELLED, READ(b, values), "cut short");
  OK(cuhold_fill(b.gpu.stream, weights, 0, 4, &(int){4}, 4));
  EQUAL(call(&b, "weight", ARGS(OBJECT(model))).integer, 4);
  close_bench(&b);
}

TEST(a_failed_launch_spoils_the_object_that_it_may_change_until_that_is_accepted, ANY) {
  bench b = open_bench(NULL);
  cuhold_buffer weights = new_int(&b, 3), out = new_int(&b, 0);
  cuhold_object model = call(&b, "make_writer", ARGS(BUFFER(weights))).object;
  OK(cuhold_close(weights.id));
  OK(cuhold_function_launch(new_stream(b.gpu.device), function_of(&b, "fail_with"), ARGS(OBJECT(model))));
  OK(cuhold_function_launch(new_stream(b.gpu.device), function_of(&b, "bump"), ARGS(OBJECT(model), INT(0))));
  FAILS(CUHOLD_ERR_FUNCTION, CALL(b, "count_of", ARGS(OBJECT(model))), "the object is spoilt", "half done", "accept");
  start(&b, "put_weight", ARGS(OBJECT(model), BUFFER(out)));
  FAILS(CUHOLD_ERR_FUNCTION, READ(b, out), "spoilt", "half done");
  OK(cuhold_object_accept(new_stream(b.gpu.device), model));
  EQUAL(call(&b, "count_of", ARGS(OBJECT(model))).integer, 0);
  EQUAL(call(&b, "weight", ARGS(OBJECT(model))).integer, 3);
  close_bench(&b);
}

TEST(a_failed_call_spoils_only_those_of_an_objects_buffers_that_the_host_can_read, ANY) {
  bench b = open_bench(NULL);
  cuhold_buffer weights = new_int(&b, 3);
  cuhold_object model = call(&b, "make_writer", ARGS(BUFFER(weights))).object;
  FAILS(CUHOLD_ERR_FUNCTION, CALL(b, "fail_with", ARGS(OBJECT(model))), "half done");
  FAILS(CUHOLD_ERR_FUNCTION, READ(b, weights), "spoilt", "half done");
  OK(cuhold_buffer_accept(b.gpu.stream, weights));
  OK(cuhold_close(weights.id));
  FAILS(CUHOLD_ERR_FUNCTION, CALL(b, "fail_with", ARGS(OBJECT(model))), "half done");
  EQUAL(call(&b, "weight", ARGS(OBJECT(model))).integer, 3);
  close_bench(&b);
}

TEST(it_spoils_a_closed_one_for_as_long_as_a_graph_that_reads_that_is_open, ANY) {
  bench b = open_bench(NULL);
  cuhold_buffer weights = new_int(&b, 3), copy = new_int(&b, 0);
  cuhold_object model = call(&b, "make_writer", ARGS(BUFFER(weights))).object;
  cuhold_graph graph = record_copy(b.gpu.device, copy, weights, 4);
  OK(cuhold_close(weights.id));
  FAILS(CUHOLD_ERR_FUNCTION, CALL(b, "fail_with", ARGS(OBJECT(model))), "half done");
  OK(cuhold_graph_launch(b.gpu.stream, graph, NULL, 0));
  FAILS(CUHOLD_ERR_FUNCTION, READ(b, copy), "spoilt", "half done");
  OK(cuhold_object_accept(b.gpu.stream, model));
  OK(cuhold_close(graph.id));
  FAILS(CUHOLD_ERR_FUNCTION, CALL(b, "fail_with", ARGS(OBJECT(model))), "half done");
  EQUAL(call(&b, "weight", ARGS(OBJECT(model))).integer, 3);
  close_bench(&b);
}

TEST(it_spoils_a_closed_one_for_as_long_as_a_texture_over_that_is_open, ANY) {
  bench b = open_bench(NULL);
  cuhold_buffer weights = new_int(&b, 3);
  cuhold_object model = call(&b, "make_writer", ARGS(BUFFER(weights))).object;
  cuhold_texture texture = new_line_texture(weights);
  OK(cuhold_close(weights.id));
  FAILS(CUHOLD_ERR_FUNCTION, CALL(b, "fail_with", ARGS(OBJECT(model))), "half done");
  FAILS(CUHOLD_ERR_FUNCTION, CALL(b, "weight", ARGS(OBJECT(model))), "spoilt", "half done");
  OK(cuhold_object_accept(b.gpu.stream, model));
  OK(cuhold_close(texture.id));
  FAILS(CUHOLD_ERR_FUNCTION, CALL(b, "fail_with", ARGS(OBJECT(model))), "half done");
  EQUAL(call(&b, "weight", ARGS(OBJECT(model))).integer, 3);
  close_bench(&b);
}

TEST(a_failed_launch_spoils_closed_pinned_memory_that_a_graph_reads, ANY) {
  bench b = open_bench(NULL);
  cuhold_pinned pinned = new_pinned(b.gpu.device, 4);
  cuhold_buffer copy = new_int(&b, 0);
  cuhold_object model = call(&b, "make_writer", ARGS(cuhold_arg_pinned(pinned, 0))).object;
  cuhold_stream recorder;
  cuhold_graph graph;
  OK(cuhold_record_begin(b.gpu.device, NULL, &recorder));
  OK(cuhold_upload_pinned(recorder, copy, 0, pinned, 0, 4));
  OK(cuhold_record_end(recorder, &graph));
  OK(cuhold_close(pinned.id));
  OK(LAUNCH(b, "fail_with", ARGS(OBJECT(model))));
  OK(cuhold_graph_launch(b.gpu.stream, graph, NULL, 0));
  FAILS(CUHOLD_ERR_FUNCTION, cuhold_stream_wait(b.gpu.stream, PATIENCE_MS), "half done");
  FAILS(CUHOLD_ERR_FUNCTION, READ(b, copy), "spoilt", "half done");
  // As if it were open, it is cleared once a wait has told of the failure.
  OK(cuhold_graph_launch(b.gpu.stream, graph, NULL, 0));
  OK(READ(b, copy));
  close_bench(&b);
}
