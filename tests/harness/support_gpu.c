#include "support.h"

void equip(rig *gpu) {
  gpu->stream = new_stream(gpu->device);
  gpu->module = new_module(gpu->device, KERNELS);
  gpu->nothing = new_kernel(gpu->module, "nothing");
  gpu->add = new_kernel(gpu->module, "add");
  gpu->spin = new_kernel(gpu->module, "spin");
  gpu->await_flag = new_kernel(gpu->module, "await_flag");
  gpu->set_flag = new_kernel(gpu->module, "set_flag");
  gpu->poke = new_kernel(gpu->module, "poke");
}

rig open_rig_with(const cuhold_options *options, uint32_t ordinal) {
  rig gpu;
  OK(cuhold_init(options, &gpu.instance));
  gpu.device = new_device(gpu.instance, ordinal);
  equip(&gpu);
  return gpu;
}

rig open_rig(void) { return open_rig_with(NULL, 0); }

void finish(cuhold_instance instance) {
  OK(cuhold_shutdown(instance, PATIENCE_MS));
  check_no_leaks();
}

void check_usable(const rig *gpu) {
  int32_t values[300];
  for (size_t i = 0; i < COUNT(values); i++) values[i] = i * i;
  cuhold_buffer buffer = new_buffer(gpu->device, sizeof values);
  OK(cuhold_upload(gpu->stream, buffer, 0, values, sizeof values, PATIENCE_MS));
  OK(launch(gpu->stream, gpu->add, COUNT(values),
            ARGS(cuhold_arg_buffer(buffer), cuhold_arg_i32(7), cuhold_arg_i32(COUNT(values)))));
  for (size_t i = 0; i < COUNT(values); i++) values[i] += 7;
  check_contents(gpu->stream, buffer, 0, values, sizeof values);
  OK(cuhold_close(buffer.id));
}

void check_mean(cuhold_device device, cuhold_stream stream, cuhold_kernel mean) {
  double a[100], b[COUNT(a)], expected[COUNT(a)];
  for (size_t i = 0; i < COUNT(a); i++) a[i] = i, b[i] = 0.5 * i * i, expected[i] = (a[i] + b[i]) / 2;
  cuhold_buffer x = new_buffer(device, sizeof a), y = new_buffer(device, sizeof a), z = new_buffer(device, sizeof a);
  OK(cuhold_upload(stream, x, 0, a, sizeof a, PATIENCE_MS));
  OK(cuhold_upload(stream, y, 0, b, sizeof b, PATIENCE_MS));
  OK(launch(stream, mean, COUNT(a),
            ARGS(cuhold_arg_buffer(x), cuhold_arg_buffer(y), cuhold_arg_buffer(z), cuhold_arg_i32(COUNT(a)))));
  check_contents(stream, z, 0, expected, sizeof expected);
  OK(cuhold_close(x.id));
  OK(cuhold_close(y.id));
  OK(cuhold_close(z.id));
}

cuhold_instance new_instance(void) {
  cuhold_instance instance;
  OK(cuhold_init(NULL, &instance));
  return instance;
}

cuhold_device new_device(cuhold_instance instance, uint32_t ordinal) {
  cuhold_device device;
  OK(cuhold_device_open(instance, ordinal, &device));
  return device;
}

cuhold_device new_impatient_device(cuhold_instance *instance) {
  cuhold_options options = CUHOLD_OPTIONS_INIT;
  cuhold_device device;
  options.call_timeout_ms = IMPATIENCE_MS;
  OK(cuhold_init(&options, instance));
  EVENTUALLY(cuhold_device_open(*instance, 0, &device) == CUHOLD_OK);
  return device;
}

cuhold_stream new_stream(cuhold_device device) {
  cuhold_stream stream;
  OK(cuhold_stream_create(device, &stream));
  return stream;
}

cuhold_event new_event(cuhold_device device) {
  cuhold_event event;
  OK(cuhold_event_create(device, &event));
  return event;
}

cuhold_buffer new_buffer(cuhold_device device, uint64_t bytes) {
  cuhold_buffer buffer;
  OK(cuhold_buffer_alloc(device, bytes, &buffer));
  return buffer;
}

cuhold_pinned new_pinned(cuhold_device device, uint64_t bytes) {
  cuhold_pinned pinned;
  OK(cuhold_pinned_alloc(device, bytes, &pinned));
  return pinned;
}

cuhold_module new_module(cuhold_device device, const char *path) {
  cuhold_module module;
  blob image = read_file(path);
  OK(cuhold_module_load(device, image.data, image.bytes, &module));
  free(image.data);
  return module;
}

cuhold_kernel new_kernel(cuhold_module module, const char *name) {
  cuhold_kernel kernel;
  OK(cuhold_module_kernel(module, name, &kernel));
  return kernel;
}

uint8_t *pinned_data(cuhold_pinned pinned) {
  void *data;
  OK(cuhold_pinned_data(pinned, &data));
  return data;
}

cuhold_memory_info memory_of(cuhold_device device) {
  cuhold_memory_info info = CUHOLD_MEMORY_INFO_INIT;
  OK(cuhold_device_memory(device, &info));
  return info;
}

cuhold_device_info properties_of(cuhold_device device) {
  cuhold_device_info info = CUHOLD_DEVICE_INFO_INIT;
  OK(cuhold_device_properties(device, &info));
  return info;
}

cuhold_status launch(cuhold_stream stream, cuhold_kernel kernel, uint64_t threads, const cuhold_arg *args,
                     size_t count) {
  cuhold_launch_config config = cuhold_launch_1d(threads, threads < 256 ? threads : 256);
  return cuhold_launch(stream, kernel, &config, args, count);
}

cuhold_status add_to(const rig *gpu, cuhold_stream stream, cuhold_buffer buffer, int32_t amount) {
  return launch(stream, gpu->add, 1, ARGS(cuhold_arg_buffer(buffer), cuhold_arg_i32(amount), cuhold_arg_i32(1)));
}

cuhold_status spin_for(const rig *gpu, cuhold_stream stream, uint64_t ms) {
  return launch(stream, gpu->spin, 1, ARGS(cuhold_arg_u64(ms * 1000000)));
}

int32_t first_int(cuhold_stream stream, cuhold_buffer buffer) {
  int32_t value;
  OK(cuhold_download(stream, buffer, 0, &value, sizeof value, PATIENCE_MS));
  return value;
}

void check_contents(cuhold_stream stream, cuhold_buffer buffer, uint64_t offset, const void *expected, uint64_t bytes) {
  void *downloaded = noise(bytes, buffer.id);
  OK(cuhold_download(stream, buffer, offset, downloaded, bytes, PATIENCE_MS));
  SAME_BYTES(downloaded, expected, bytes);
  free(downloaded);
}

cuhold_graph record_copy(cuhold_device device, cuhold_buffer to, cuhold_buffer from, uint64_t bytes) {
  cuhold_stream recorder;
  cuhold_graph graph;
  OK(cuhold_record_begin(device, NULL, &recorder));
  OK(cuhold_copy(recorder, to, 0, from, 0, bytes));
  OK(cuhold_record_end(recorder, &graph));
  return graph;
}

cuhold_texture new_line_texture(cuhold_buffer buffer) {
  const cuhold_texture_options options = {.struct_size = sizeof options, .element = "i32"};
  cuhold_texture texture;
  OK(cuhold_texture_create(buffer, &options, &texture));
  return texture;
}

uint64_t hold_limit_ns(void) { return (simulated ? PATIENCE_MS : 3000) * 1000000ull; }

hold hold_stream(const rig *gpu, cuhold_stream stream) {
  hold held = {gpu, new_stream(gpu->device), new_buffer(gpu->device, 2 * sizeof(int32_t)), new_event(gpu->device)};
  OK(launch(stream, gpu->await_flag, 1, ARGS(cuhold_arg_buffer(held.flags), cuhold_arg_u64(hold_limit_ns()))));
  OK(cuhold_event_record(held.ended, stream));
  return held;
}

void release(hold held) {
  int32_t flags[2];
  // Two streams that get work at the same instant can get one hardware queue, and the other may wait for the hold.
  if (!simulated) sleep_ms(5);
  OK(launch(held.releaser, held.gpu->set_flag, 1, ARGS(cuhold_arg_buffer(held.flags))));
  OK(cuhold_event_wait(held.ended, PATIENCE_MS));
  OK(cuhold_download(held.releaser, held.flags, 0, flags, sizeof flags, PATIENCE_MS));
  if (flags[1] != 1) fail_at(__FILE__, __LINE__, "the kernel that held a stream gave up before its release ran");
  OK(cuhold_close(held.releaser.id));
  OK(cuhold_close(held.flags.id));
  OK(cuhold_close(held.ended.id));
}

void fault(const rig *gpu) {
  OK(launch(gpu->stream, gpu->poke, 1, ARGS(cuhold_arg_u64(8))));
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_stream_wait(gpu->stream, PATIENCE_MS), FAULT_CAUSE);
}
