// The scenarios that make durable things, lose the device, and compute with them again.
#include "sweep.h"

#define TEXT(text) cuhold_arg_text(text, strlen(text))

enum { WEIGHT = 40, STEP_SIZE = 2, STANDBY_PATIENCE_MS = 1000 };

typedef struct {
  cuhold_device device;
  cuhold_stream stream;
  cuhold_kernel next;
  cuhold_buffer weight;
  // Only with a worker: a library in the host would keep its context.
  cuhold_function sum;
  cuhold_object node;
  // If there is one, it launches `next` for them.
  cuhold_graph graph;
  // A fill of it is queued as the device is lost, if `mark` is not 0.
  cuhold_buffer marked;
  int32_t mark;
} things;

static bool make_things(cuhold_instance instance, things *t) {
  static blob ptx;
  cuhold_module module;
  cuhold_buffer step;
  if (!ptx.data) ptx = read_file("tests/api/durable/kernels.ptx");
  TRY(cuhold_device_open(instance, 0, &t->device));
  TRY(cuhold_stream_create_durable(t->device, &t->stream));
  TRY(cuhold_module_load_durable(t->device, ptx.data, ptx.bytes, &module));
  TRY(cuhold_module_kernel(module, "next", &t->next));
  TRY(cuhold_module_global(module, "step", &step));
  TRY(cuhold_upload(t->stream, step, 0, &(int32_t){STEP_SIZE}, 4, DEADLINE));
  TRY(cuhold_close(step.id));
  TRY(cuhold_close(module.id));
  TRY(cuhold_buffer_alloc_durable(t->device, 4, &t->weight));
  TRY(cuhold_buffer_alloc_durable(t->device, 4, &t->marked));
  return WENT(cuhold_upload(t->stream, t->weight, 0, &(int32_t){WEIGHT}, 4, DEADLINE));
}

static bool make_object(things *t) {
  cuhold_library library;
  cuhold_function make;
  // Its folder can hold no file, so it logs nothing.
  const cuhold_arg args[] = {cuhold_arg_buffer(t->weight), TEXT("a"), TEXT("/dev/null")};
  // It calls the driver itself.
  circumstances.allowed |= circumstances.allowed & STATUS(DEVICE_LOST) ? STATUS(FUNCTION) : 0;
  TRY(cuhold_library_load_durable(t->device, "build/tests/so/libnodes1.so", &library));
  TRY(cuhold_library_function(library, "make_root", &make));
  TRY(cuhold_library_function(library, "sum", &t->sum));
  TRY(cuhold_function_call_durable(t->stream, make, args, COUNT(args), DEADLINE, &t->node));
  return WENT(cuhold_close(library.id));
}

static bool make_graph(things *t) {
  const cuhold_record_options options = {
      .struct_size = sizeof options, .flags = CUHOLD_RECORD_DURABLE, .output_bytes = &(uint64_t){4}, .output_count = 1};
  cuhold_stream recorder;
  TRY(cuhold_record_begin(t->device, &options, &recorder));
  TRY(launch(recorder, t->next, 1, ARGS(cuhold_arg_buffer(t->weight), cuhold_arg_output(0))));
  return WENT(cuhold_record_end(recorder, &t->graph));
}

static bool restart_and_compute(const things *t) {
  cuhold_buffer out;
  cuhold_value sum;
  int32_t value;
  circumstances.allowed |= circumstances.may_lose_durables ? STATUS(STALE) : 0;
  TRY(cuhold_device_restart(t->device, DEADLINE));
  TRY(cuhold_buffer_alloc(t->device, 4, &out));
  if (t->graph.id) TRY(cuhold_graph_launch(t->stream, t->graph, ARGS(cuhold_arg_buffer(out))));
  else TRY(launch(t->stream, t->next, 1, ARGS(cuhold_arg_buffer(t->weight), cuhold_arg_buffer(out))));
  TRY(cuhold_download(t->stream, out, 0, &value, 4, DEADLINE));
  EQUAL(value, WEIGHT + STEP_SIZE);
  if (t->node.id) {
    TRY(cuhold_function_call(t->stream, t->sum, ARGS(cuhold_arg_object(t->node)), DEADLINE, &sum));
    EQUAL(sum.integer, WEIGHT);
  }
  if (cuhold_check(t->marked.id) == CUHOLD_ERR_STALE) return true;
  TRY(cuhold_download(t->stream, t->marked, 0, &value, 4, DEADLINE));
  EQUAL(value, t->mark);
  return true;
}

// After a fault that has passed, nothing needs making again.
static bool recovers(const things *t) {
  if (restart_and_compute(t)) return true;
  if (circumstances.may_lose_durables || failure == CUHOLD_ERR_EXITING) return false;
  TRY(cuhold_device_abort(t->device));
  CHECK(restart_and_compute(t));
  return true;
}

static void mark(things *t) {
  if (cuhold_fill(t->stream, t->marked, 0, 4, &(int32_t){7}, 4) == CUHOLD_OK) t->mark = 7;
}

// An abort moves the things from the host to a worker.
static bool durable(cuhold_instance instance) {
  things t = {0};
  if (!make_things(instance, &t)) return false;
  mark(&t);
  TRY(cuhold_device_abort(t.device));
  return recovers(&t);
}

static bool durable_graph(cuhold_instance instance) {
  things t = {0};
  if (!make_things(instance, &t) || !make_graph(&t)) return false;
  TRY(cuhold_device_abort(t.device));
  return recovers(&t);
}

// The standby may be what the fault has met, and then it is never ready.
static void give_standby_time(cuhold_device device) {
  cuhold_health health = CUHOLD_HEALTH_INIT;
  const double end = now_ms() + STANDBY_PATIENCE_MS;
  while (cuhold_device_health(device, &health) == CUHOLD_OK && !health.standby_pid && now_ms() < end) sleep_ms(1);
}

static bool durable_standby(cuhold_instance instance) {
  things t = {0};
  if (!make_things(instance, &t) || !make_object(&t)) return false;
  give_standby_time(t.device);
  TRY(launch(t.stream, t.next, 1, ARGS(cuhold_arg_null(), cuhold_arg_null())));
  mark(&t);
  cuhold_status status = cuhold_stream_wait(t.stream, DEADLINE);
  CHECK(status != CUHOLD_OK);
  return status == CUHOLD_ERR_DEVICE_LOST ? recovers(&t) : end_call(status);
}

const scenario durable_scenarios[] = {
    {"durable", durable, CUHOLD_MODE_AUTO, 0, 0},
    {"graph", durable_graph, CUHOLD_MODE_AUTO, 0, 0},
    {"durable_standby", durable_standby, CUHOLD_MODE_ISOLATED, CUHOLD_STANDBY, HAS_WORKERS | WATCHES_FOR_HANGS},
};
