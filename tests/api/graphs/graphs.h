// What the cases about graphs share: a rig with fixtures/counting.cpp loaded.
#ifndef GRAPHS_H
#define GRAPHS_H

#include "../pools/pools.h"

#define COUNTING "build/tests/so/libcounting.so"
#define RECORD(...) (&(cuhold_record_options){.struct_size = sizeof(cuhold_record_options), __VA_ARGS__})
// Fields of those options, for one buffer each.
#define INPUT_OF(bytes) .input_bytes = &(uint64_t){bytes}, .input_count = 1
#define SCRATCH_OF(bytes) .scratch_bytes = &(uint64_t){bytes}, .scratch_count = 1
#define TEXT(text) cuhold_arg_text(text, strlen(text))
#define INT(value) cuhold_arg_i32(value)
#define BUFFER(buffer) cuhold_arg_buffer(buffer)
#define OBJECT(object) cuhold_arg_object(object)
#define NO_ARGS NULL, 0
#define SPOILT(status, stream, buffer, ...) \
  FAILS(status, cuhold_download(stream, buffer, 0, &(int32_t){0}, 4, PATIENCE_MS), "spoilt", __VA_ARGS__)

typedef struct {
  rig gpu;
  // It is durable.
  cuhold_library library;
} bench;

bench open_bench(const cuhold_options *options_or_null);
// Shuts down, and checks that nothing of cuhold's is left. The library's own module and its context may be.
void close_bench(const bench *b);

cuhold_stream begin(const rig *gpu, const cuhold_record_options *options_or_null);
cuhold_graph end(cuhold_stream recorder);
// A graph that adds its scalar to the buffer's first int.
cuhold_graph new_adder(const rig *gpu, cuhold_buffer buffer);
cuhold_buffer new_int(const rig *gpu, int32_t value);
void fill_int(cuhold_stream stream, cuhold_buffer buffer, int32_t value);

// Finds a function, launches it and closes its handle.
cuhold_status start(const bench *b, cuhold_stream stream, const char *name, const cuhold_arg *args, size_t count);
cuhold_function function_of(const bench *b, const char *name);
cuhold_value call(const bench *b, const char *name, const cuhold_arg *args, size_t count);
// How often the library has been asked to add.
int64_t host_calls(const bench *b);
// For the functions that pause: a new path, waiting until one has paused there, and letting it go on.
const char *new_pause(void);
void await_pause(const char *path);
void end_pause(const char *path);

size_t handle_count(cuhold_instance instance);

#endif
