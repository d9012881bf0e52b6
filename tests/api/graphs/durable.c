// Graphs that outlive a restart.
#include "graphs.h"

#define DURABLE .flags = CUHOLD_RECORD_DURABLE

typedef struct {
  bench b;
  cuhold_buffer weight;
  cuhold_graph graph;
} model;

// Its two outputs are the input + 1, and the weight + 1 + 100 + its scalar. All else that it needs is closed.
static model open_model(const cuhold_options *options) {
  model m = {.b = open_bench(options)};
  const rig *gpu = &m.b.gpu;
  const blob ptx = read_file("tests/harness/kernels/failing.ptx");
  cuhold_module module;
  cuhold_object fixed;
  OK(cuhold_module_load_durable(gpu->device, ptx.data, ptx.bytes, &module));
  OK(cuhold_buffer_alloc_durable(gpu->device, 8, &m.weight));
  OK(cuhold_function_call_durable(gpu->stream, function_of(&m.b, "make_fixed"), ARGS(INT(100)), PATIENCE_MS, &fixed));
  const cuhold_kernel next = new_kernel(module, "_Z4nextPKiPi");
  const cuhold_arg out = cuhold_arg_output(1);

  const uint64_t sizes[] = {4, 4};
  const cuhold_stream r = begin(gpu, RECORD(DURABLE, INPUT_OF(4), .output_bytes = sizes, .output_count = 2));
  OK(launch(r, next, 1, ARGS(cuhold_arg_input(0), cuhold_arg_output(0))));
  OK(launch(r, next, 1, ARGS(cuhold_arg_buffer_at(m.weight, 4), out)));
  OK(start(&m.b, r, "add_fixed", ARGS(OBJECT(fixed), out)));
  OK(start(&m.b, r, "add", ARGS(out, cuhold_arg_scalar(0))));
  for (const uint64_t *id = (uint64_t[]){module.id, next.id, fixed.id, 0}; *id; id++) OK(cuhold_close(*id));
  m.graph = end(r);
  return m;
}

static void set_weight(const model *m, int32_t weight) {
  OK(cuhold_upload(m->b.gpu.stream, m->weight, 4, &weight, 4, PATIENCE_MS));
}

static void check_model(const model *m, int32_t weight) {
  const rig *gpu = &m->b.gpu;
  const cuhold_buffer in = new_int(gpu, 7), out = new_buffer(gpu->device, 8);
  OK(cuhold_graph_launch(gpu->stream, m->graph, ARGS(BUFFER(in), BUFFER(out), cuhold_arg_buffer_at(out, 4), INT(20))));
  check_contents(gpu->stream, out, 0, (int32_t[]){8, weight + 121}, 8);
  OK(cuhold_close(in.id));
  OK(cuhold_close(out.id));
}

static void check_restarts(const cuhold_options *options) {
  model m = open_model(options);
  const size_t handles = handle_count(m.b.gpu.instance);
  for (int32_t weight = 1000; weight <= 3000; weight += 1000) {
    set_weight(&m, weight);
    check_model(&m, weight);
    OK(cuhold_device_abort(m.b.gpu.device));
    OK(cuhold_device_restart(m.b.gpu.device, PATIENCE_MS));
    OK(cuhold_close(m.b.gpu.stream.id));
    m.b.gpu.stream = new_stream(m.b.gpu.device);
    check_model(&m, weight);
    EQUAL(handle_count(m.b.gpu.instance), handles);
  }
  OK(cuhold_close(m.weight.id));
  check_model(&m, 3000);
  OK(cuhold_close(m.graph.id));
  EVENTUALLY(memory_of(m.b.gpu.device).buffer_bytes == 0);
  if (simulated) EVENTUALLY(sim_count("graphs") == 0);
  close_bench(&m.b);
}

TEST(it_serves_after_each_restart_and_then_lets_go_of_all_that_it_needed, ANY) {
  check_restarts(OPTIONS(.mode = CUHOLD_MODE_ISOLATED));
}

TEST(so_it_does_with_a_standby, ANY) { check_restarts(OPTIONS(.mode = CUHOLD_MODE_ISOLATED, .flags = CUHOLD_STANDBY)); }

TEST(so_it_does_where_the_driver_cannot_share_memory, SIM) {
  setenv("CUHOLD_SIM_SHARING", "0", 1);
  check_restarts(OPTIONS(.mode = CUHOLD_MODE_ISOLATED, .flags = CUHOLD_STANDBY));
}

TEST(so_it_does_when_a_worker_takes_over_from_this_process, ANY) {
  model m = open_model(OPTIONS(.mode = CUHOLD_MODE_AUTO));
  set_weight(&m, 1000);
  fault(&m.b.gpu);
  recover(&m.b.gpu);
  check_model(&m, 1000);
  OK(cuhold_shutdown(m.b.gpu.instance, PATIENCE_MS));
}

TEST(a_standby_makes_it_ahead_of_time_and_once_however_its_buffers_are_written, SIM) {
  model m = open_model(OPTIONS(.mode = CUHOLD_MODE_ISOLATED, .flags = CUHOLD_STANDBY));
  const pid_t standby = standby_of(m.b.gpu.device);
  EQUAL(sim_count("calls:cuGraphInstantiateWithFlags"), 2);
  set_weight(&m, 1000);
  // The next standby is held at its start, so that its calls are not counted.
  sim_inject("cuInit", 1, 0, CUHOLD_SIM_HANG);
  fault(&m.b.gpu);
  recover(&m.b.gpu);
  EQUAL(worker_of(m.b.gpu.device), standby);
  check_model(&m, 1000);
  EQUAL(sim_count("calls:cuGraphInstantiateWithFlags"), 2);
  sim_release();
  close_bench(&m.b);
}

TEST(an_object_that_only_it_keeps_lets_go_of_its_buffer_after_a_restart, ANY) {
  bench b = open_bench(OPTIONS(.mode = CUHOLD_MODE_ISOLATED));
  cuhold_buffer kept;
  cuhold_object dial;
  OK(cuhold_buffer_alloc_durable(b.gpu.device, 4, &kept));
  const cuhold_function make = function_of(&b, "make_dial");
  OK(cuhold_function_call_durable(b.gpu.stream, make, ARGS(INT(1), BUFFER(kept)), PATIENCE_MS, &dial));
  const cuhold_stream r = begin(&b.gpu, RECORD(DURABLE, SCRATCH_OF(4)));
  OK(start(&b, r, "add_dial", ARGS(OBJECT(dial), cuhold_arg_scratch(0))));
  const cuhold_graph graph = end(r);
  OK(cuhold_close(dial.id));
  OK(cuhold_device_abort(b.gpu.device));
  OK(cuhold_device_restart(b.gpu.device, PATIENCE_MS));
  OK(cuhold_close(graph.id));
  OK(cuhold_close(kept.id));
  EVENTUALLY(memory_of(b.gpu.device).buffer_bytes == 0);
  close_bench(&b);
}

TEST(it_goes_stale_with_a_buffer_that_it_needs, ANY) {
  model m = open_model(OPTIONS(.mode = CUHOLD_MODE_ISOLATED));
  OK(cuhold_buffer_spoil(m.b.gpu.stream, m.weight, 0, 4, CUHOLD_ERR_DRIVER, "a test"));
  fault(&m.b.gpu);
  recover(&m.b.gpu);
  FAILS(CUHOLD_ERR_STALE, cuhold_check(m.graph.id));
  close_bench(&m.b);
}

TEST(it_is_refused_what_is_not_durable_and_a_loss_ends_its_recording, ANY) {
  bench b = open_bench(OPTIONS(.mode = CUHOLD_MODE_ISOLATED, .flags = CUHOLD_STANDBY));
  const cuhold_buffer plain = new_int(&b.gpu, 0);
  OK(cuhold_handle_label(plain.id, "hidden"));
  const cuhold_stream r = begin(&b.gpu, RECORD(DURABLE, SCRATCH_OF(4)));
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_launch(r, b.gpu.nothing, &ONE_THREAD, NO_ARGS), "\"nothing\"",
        "not durable");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_function_launch(r, function_of(&b, "add"), ARGS(BUFFER(plain), INT(1))),
        "\"hidden\"", "not durable", "scratch");
  OK(start(&b, r, "add", ARGS(cuhold_arg_scratch(0), INT(1))));
  standby_of(b.gpu.device);
  fault(&b.gpu);
  recover(&b.gpu);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_record_end(r, &(cuhold_graph){0}), "call again");
  close_bench(&b);
}
