// What the cases about other libraries share: one that uses the driver by itself.
#ifndef FOREIGN_H
#define FOREIGN_H

#include "../durable/durable.h"

#define INVALID(call, ...) FAILS(CUHOLD_ERR_INVALID_ARGUMENT, call, ##__VA_ARGS__)
#define UNSUPPORTED(call, ...) FAILS(CUHOLD_ERR_UNSUPPORTED, call, ##__VA_ARGS__)
#define IS_HELD_UP(stream) FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(stream, MOMENT_MS))
#define LEGACY_STREAM ((void *)1)
#define PER_THREAD_STREAM ((void *)2)
enum { CUDA_ERROR_NOT_READY = 600, BYTES = 1024 };

// It keeps the primary context current on the thread that opened it.
typedef struct {
  rig gpu;
  void *module, *add, *await_flag;
  // It does not take turns with the default stream.
  void *stream;
  // BYTES of zeros.
  uint64_t memory;
  _Atomic int32_t *flags;
} neighbour;

// Beside a durable rig in this process.
neighbour open_neighbour(void);
neighbour open_neighbour_of(rig gpu);
// For a thread, with a rig.
void *shut_down(void *gpu);
// Shuts cuhold down first, and checks that the neighbour's things are intact and that nothing has leaked.
void close_neighbour(const neighbour *n);

// Starts a kernel that runs until `let_go`, which checks that it had not given up.
void keep_busy(const neighbour *n, void *raw_stream);
void let_go(const neighbour *n);
void their_add(const neighbour *n, void *raw_stream, uint64_t address, int32_t amount);
int32_t their_read(void *raw_stream, uint64_t address);
// Whether it still has work after a moment.
bool is_busy(void *raw_stream);
void *their_event(void);
cuhold_buffer borrow(const neighbour *n, visit *release_or_null);

#endif
