#include "graphs.h"

bench open_bench(const cuhold_options *options) {
  bench b = {.gpu = open_rig_with(options, 0)};
  OK(cuhold_library_load_durable(b.gpu.device, COUNTING, &b.library));
  return b;
}

void close_bench(const bench *b) {
  OK(cuhold_shutdown(b->gpu.instance, PATIENCE_MS));
  if (!simulated) return;
  static const char *const zero[] = {"allocations", "streams", "events", "graphs", "registrations", "violations"};
  for (size_t i = 0; i < COUNT(zero); i++) check_equal(__FILE__, __LINE__, zero[i], sim_count(zero[i]), 0);
}

cuhold_stream begin(const rig *gpu, const cuhold_record_options *options) {
  cuhold_stream recorder;
  OK(cuhold_record_begin(gpu->device, options, &recorder));
  return recorder;
}

cuhold_graph end(cuhold_stream recorder) {
  cuhold_graph graph;
  OK(cuhold_record_end(recorder, &graph));
  return graph;
}

cuhold_graph new_adder(const rig *gpu, cuhold_buffer buffer) {
  const cuhold_stream recorder = begin(gpu, NULL);
  OK(launch(recorder, gpu->add, 1, ARGS(BUFFER(buffer), cuhold_arg_scalar(0), INT(1))));
  return end(recorder);
}

cuhold_buffer new_int(const rig *gpu, int32_t value) {
  const cuhold_buffer buffer = new_buffer(gpu->device, sizeof value);
  fill_int(gpu->stream, buffer, value);
  return buffer;
}

void fill_int(cuhold_stream stream, cuhold_buffer buffer, int32_t value) {
  OK(cuhold_fill(stream, buffer, 0, sizeof value, &value, sizeof value));
}

cuhold_function function_of(const bench *b, const char *name) {
  cuhold_function function;
  OK(cuhold_library_function(b->library, name, &function));
  return function;
}

cuhold_status start(const bench *b, cuhold_stream stream, const char *name, const cuhold_arg *args, size_t count) {
  const cuhold_function function = function_of(b, name);
  const cuhold_status status = cuhold_function_launch(stream, function, args, count);
  OK(cuhold_close(function.id));
  return status;
}

cuhold_value call(const bench *b, const char *name, const cuhold_arg *args, size_t count) {
  const cuhold_function function = function_of(b, name);
  cuhold_value value;
  OK(cuhold_function_call(b->gpu.stream, function, args, count, PATIENCE_MS, &value));
  OK(cuhold_close(function.id));
  return value;
}

int64_t host_calls(const bench *b) { return call(b, "calls", NO_ARGS).integer; }

const char *new_pause(void) { return text("%s/pause", scratch_folder()); }
void await_pause(const char *path) { EVENTUALLY(access(text("%s.begun", path), F_OK) == 0); }
void end_pause(const char *path) { write_file(path, (blob){"", 0}); }

static void count_handle(void *count, const cuhold_handle_info *handle) {
  (void)handle;
  ++*(size_t *)count;
}

size_t handle_count(cuhold_instance instance) {
  size_t count = 0;
  OK(cuhold_handle_list(instance, count_handle, &count));
  return count;
}
