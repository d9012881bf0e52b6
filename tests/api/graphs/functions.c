// Libraries' functions and objects in graphs.
#include "graphs.h"

TEST(a_functions_host_code_runs_once_unless_it_takes_a_scalar, ANY) {
  bench b = open_bench(NULL);
  const cuhold_buffer value = new_int(&b.gpu, 0), copy = new_int(&b.gpu, 0);
  const cuhold_stream recorder = begin(&b.gpu, NULL);
  OK(start(&b, recorder, "add", ARGS(BUFFER(value), INT(1))));
  OK(cuhold_copy(recorder, copy, 0, value, 0, 4));
  OK(start(&b, recorder, "add", ARGS(BUFFER(copy), cuhold_arg_scalar(0))));
  OK(launch(recorder, b.gpu.add, 1, ARGS(BUFFER(copy), cuhold_arg_scalar(0), INT(1))));
  const cuhold_graph graph = end(recorder);
  EQUAL(host_calls(&b), 1);
  EQUAL(first_int(b.gpu.stream, value), 0);
  for (int32_t i = 1; i <= 3; i++) {
    OK(cuhold_graph_launch(b.gpu.stream, graph, ARGS(INT(10 * i))));
    EQUAL(first_int(b.gpu.stream, copy), i + 2 * 10 * i);
  }
  EQUAL(host_calls(&b), 1 + 3);
  close_bench(&b);
}

TEST(recording_follows_earlier_calls_that_change_its_object, ANY) {
  bench b = open_bench(NULL);
  const cuhold_buffer value = new_int(&b.gpu, 0);
  const cuhold_object dial = call(&b, "make_dial", ARGS(INT(1), cuhold_arg_null())).object;
  const cuhold_stream recorder = begin(&b.gpu, NULL);
  OK(start(&b, recorder, "add_dial", ARGS(OBJECT(dial), BUFFER(value))));
  OK(spin_for(&b.gpu, b.gpu.stream, 2 * MOMENT_MS));
  const char *pause = new_pause();
  end_pause(pause);
  OK(start(&b, b.gpu.stream, "turn_later", ARGS(OBJECT(dial), TEXT(pause), INT(42))));
  OK(cuhold_graph_launch(b.gpu.stream, end(recorder), NO_ARGS));
  EQUAL(first_int(b.gpu.stream, value), 42);
  close_bench(&b);
}

TEST(a_launch_takes_its_turn_with_an_object_and_keeps_what_that_needs, ANY) {
  bench b = open_bench(NULL);
  const cuhold_buffer kept = new_int(&b.gpu, 0);
  const cuhold_object dial = call(&b, "make_dial", ARGS(INT(21), BUFFER(kept))).object;
  const cuhold_stream recorder = begin(&b.gpu, NULL), other = new_stream(b.gpu.device);
  OK(start(&b, recorder, "add_kept", ARGS(OBJECT(dial))));
  const cuhold_graph graph = end(recorder);

  hold held = hold_stream(&b.gpu, b.gpu.stream);
  OK(cuhold_graph_launch(b.gpu.stream, graph, NO_ARGS));
  OK(start(&b, other, "add_kept", ARGS(OBJECT(dial))));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(other, MOMENT_MS));
  release(held);
  EQUAL(first_int(other, kept), 42);

  OK(cuhold_close(dial.id));
  held = hold_stream(&b.gpu, b.gpu.stream);
  fill_int(b.gpu.stream, kept, 100);
  OK(cuhold_graph_launch(other, graph, NO_ARGS));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(other, MOMENT_MS));
  release(held);
  EQUAL(first_int(other, kept), 121);
  close_bench(&b);
}

typedef struct {
  cuhold_stream recorder;
  cuhold_graph graph;
} ending;

static void *end_recording(void *context) {
  ending *it = context;
  it->graph = end(it->recorder);
  return NULL;
}

// CUDA refuses such a wait during any capture, and the capture fails too.
TEST(a_capture_takes_turns_with_functions_that_wait_for_the_whole_gpu, ANY) {
  bench b = open_bench(NULL);
  const cuhold_buffer value = new_int(&b.gpu, 0);
  for (int is_capture_first = 0; is_capture_first < 2; is_capture_first++) {
    const char *capture = new_pause(), *wait = new_pause();
    ending it = {.recorder = begin(&b.gpu, NULL)};
    OK(start(&b, it.recorder, "add_later", ARGS(TEXT(capture), BUFFER(value))));
    pthread_t thread;
    if (is_capture_first) thread = start_thread(end_recording, &it), await_pause(capture);
    OK(start(&b, b.gpu.stream, "wait_for_gpu_later", ARGS(TEXT(wait))));
    if (!is_capture_first) await_pause(wait), thread = start_thread(end_recording, &it);
    sleep_ms(MOMENT_MS);
    end_pause(wait);
    sleep_ms(MOMENT_MS);
    end_pause(capture);
    join_thread(thread);
    OK(cuhold_graph_launch(b.gpu.stream, it.graph, NO_ARGS));
    OK(cuhold_stream_wait(b.gpu.stream, PATIENCE_MS));
  }
  EQUAL(first_int(b.gpu.stream, value), 2);
  close_bench(&b);
}

static void *cancel_soon(void *flag) {
  sleep_ms(2 * MOMENT_MS);
  atomic_store((atomic_uint *)flag, 1);
  return NULL;
}

TEST(a_recording_that_is_cancelled_behind_a_function_fails_no_later_wait, ANY) {
  bench b = open_bench(NULL);
  const cuhold_buffer value = new_int(&b.gpu, 0);
  const char *pause = new_pause();
  OK(start(&b, b.gpu.stream, "add_later", ARGS(TEXT(pause), BUFFER(value))));
  await_pause(pause);
  const cuhold_stream recorder = begin(&b.gpu, NULL);
  OK(start(&b, recorder, "add", ARGS(BUFFER(value), INT(-1))));
  static atomic_uint flag;
  OK(cuhold_set_cancel_flag((const uint32_t *)&flag));
  const pthread_t thread = start_thread(cancel_soon, &flag);
  FAILS(CUHOLD_ERR_CANCELLED, cuhold_record_end(recorder, &(cuhold_graph){0}));
  join_thread(thread);
  OK(cuhold_set_cancel_flag(NULL));
  end_pause(pause);
  OK(cuhold_device_wait(b.gpu.device, PATIENCE_MS));
  EQUAL(first_int(b.gpu.stream, value), 1);
  close_bench(&b);
}
