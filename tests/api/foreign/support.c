#include "tensors.h"

enum { NON_BLOCKING = 1, WITHOUT_TIMING = 2 };

static void run(void *function, void *raw_stream, void **arguments) {
  EQUAL(DRIVER(cuLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, raw_stream, arguments, NULL), 0);
}

neighbour open_neighbour(void) { return open_neighbour_of(OPEN_DURABLE(.mode = CUHOLD_MODE_AUTO)); }

neighbour open_neighbour_of(rig gpu) {
  neighbour n = {.gpu = gpu};
  EQUAL(DRIVER(cuCtxSetCurrent, retain_context(0)), 0);
  EQUAL(DRIVER(cuModuleLoadData, &n.module, read_file(KERNELS).data), 0);
  EQUAL(DRIVER(cuModuleGetFunction, &n.add, n.module, "add"), 0);
  EQUAL(DRIVER(cuModuleGetFunction, &n.await_flag, n.module, "await_flag"), 0);
  EQUAL(DRIVER(cuStreamCreate, &n.stream, NON_BLOCKING), 0);
  EQUAL(DRIVER(cuMemAlloc_v2, &n.memory, (size_t)BYTES), 0);
  EQUAL(DRIVER(cuMemHostAlloc, &n.flags, 2 * sizeof *n.flags, 0), 0);
  EQUAL(DRIVER(cuMemsetD8Async, n.memory, 0, (size_t)BYTES, n.stream), 0);
  // A kernel's first launch may wait for all others.
  their_add(&n, n.stream, n.memory, 0);
  keep_busy(&n, n.stream);
  let_go(&n);
  EQUAL(DRIVER(cuStreamSynchronize, n.stream), 0);
  return n;
}

void *shut_down(void *gpu) {
  OK(cuhold_shutdown(((rig *)gpu)->instance, PATIENCE_MS));
  return NULL;
}

void close_neighbour(const neighbour *n) {
  OK(cuhold_shutdown(n->gpu.instance, PATIENCE_MS));
  their_add(n, n->stream, n->memory + BYTES - 4, 3);
  EQUAL(their_read(n->stream, n->memory + BYTES - 4), 3);
  EQUAL(DRIVER(cuCtxSynchronize, NULL), 0);
  EQUAL(DRIVER(cuMemFree_v2, n->memory), 0);
  EQUAL(DRIVER(cuMemFreeHost, n->flags), 0);
  EQUAL(DRIVER(cuStreamDestroy_v2, n->stream), 0);
  EQUAL(DRIVER(cuModuleUnload, n->module), 0);
  EQUAL(DRIVER(cuDevicePrimaryCtxRelease_v2, 0), 0);
  check_no_leaks();
}

void keep_busy(const neighbour *n, void *raw_stream) {
  uint64_t limit_ns = hold_limit_ns();
  n->flags[0] = n->flags[1] = 0;
  run(n->await_flag, raw_stream, (void *[]){(void *)&n->flags, &limit_ns});
}

void let_go(const neighbour *n) {
  n->flags[0] = 1;
  EVENTUALLY(n->flags[1] != 0);
  EQUAL(n->flags[1], 1);
}

void their_add(const neighbour *n, void *raw_stream, uint64_t address, int32_t amount) {
  run(n->add, raw_stream, (void *[]){&address, &amount, &(int32_t){1}});
}

int32_t their_read(void *raw_stream, uint64_t address) {
  int32_t value;
  EQUAL(DRIVER(cuMemcpyDtoHAsync_v2, &value, address, sizeof value, raw_stream), 0);
  EQUAL(DRIVER(cuStreamSynchronize, raw_stream), 0);
  return value;
}

bool is_busy(void *raw_stream) {
  sleep_ms(MOMENT_MS);
  return DRIVER(cuStreamQuery, raw_stream) == CUDA_ERROR_NOT_READY;
}

void *their_event(void) {
  void *event;
  EQUAL(DRIVER(cuEventCreate, &event, WITHOUT_TIMING), 0);
  return event;
}

cuhold_buffer borrow(const neighbour *n, visit *release) {
  cuhold_buffer buffer;
  OK(cuhold_buffer_borrow(n->gpu.stream, n->memory, BYTES, n->stream, release ? destructor_visit : NULL, release,
                          &buffer));
  return buffer;
}

atomic_int deletions;

static void count_deletion(DLManagedTensorVersioned *self) { deletions += self->manager_ctx == &deletions; }

DLManagedTensorVersioned their_tensor(const neighbour *n) {
  static int64_t shape[] = {2, 3};
  DLTensor ints = {n->memory, kDLCUDA, 0, 2, kDLInt, 32, 1, shape, NULL, 0};
  return (DLManagedTensorVersioned){1, 1, &deletions, count_deletion, 0, ints};
}

cuhold_buffer new_six_ints(const rig *gpu) { return new_buffer(gpu->device, 24); }

DLManagedTensorVersioned *give(const neighbour *n, const cuhold_tensor *tensor) {
  void *given;
  OK(cuhold_buffer_to_dlpack(n->gpu.stream, tensor, VERSIONED, n->stream, PATIENCE_MS, &given));
  return given;
}

cuhold_buffer take(const neighbour *n, void *tensor, uint32_t form) {
  cuhold_buffer buffer;
  OK(cuhold_buffer_from_dlpack(n->gpu.stream, tensor, form, n->stream, &buffer));
  return buffer;
}
