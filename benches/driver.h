// The CUDA driver that cuhold would choose, loaded without cuda.h.
#ifndef BENCHES_DRIVER_H
#define BENCHES_DRIVER_H

#include <dlfcn.h>

#include "serve.h"

#define CU(call)                                              \
  do {                                                        \
    int result_ = (call);                                     \
    if (result_) FAIL("%s gave CUresult %d", #call, result_); \
  } while (0)

// Each function returns a CUresult. Contexts, streams, modules, functions, graphs and pools are pointers.
#define DRIVER_FUNCTIONS(X)                                                                                        \
  X(cuInit, unsigned)                                                                                              \
  X(cuDeviceGet, int *, int)                                                                                       \
  X(cuDeviceGetName, char *, int, int)                                                                             \
  X(cuDevicePrimaryCtxRetain, void **, int)                                                                        \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                                             \
  X(cuCtxSetCurrent, void *)                                                                                       \
  X(cuCtxGetCurrent, void **)                                                                                      \
  X(cuCtxCreate_v2, void **, unsigned, int)                                                                        \
  X(cuCtxDestroy_v2, void *)                                                                                       \
  X(cuStreamCreate, void **, unsigned)                                                                             \
  X(cuStreamSynchronize, void *)                                                                                   \
  X(cuStreamBeginCapture_v2, void *, int)                                                                          \
  X(cuStreamEndCapture, void *, void **)                                                                           \
  X(cuGraphInstantiateWithFlags, void **, void *, unsigned long long)                                              \
  X(cuGraphLaunch, void *, void *)                                                                                 \
  X(cuModuleLoadData, void **, const void *)                                                                       \
  X(cuModuleGetFunction, void **, void *, const char *)                                                            \
  X(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, \
    void **)                                                                                                       \
  X(cuMemAlloc_v2, uint64_t *, size_t)                                                                             \
  X(cuMemPoolCreate, void **, const pool_properties *)                                                             \
  X(cuMemPoolSetAttribute, void *, int, void *)                                                                    \
  X(cuMemAllocFromPoolAsync, uint64_t *, size_t, void *, void *)                                                   \
  X(cuMemFreeAsync, uint64_t, void *)                                                                              \
  X(cuMemHostAlloc, void **, size_t, unsigned)                                                                     \
  X(cuMemcpyHtoDAsync_v2, uint64_t, const void *, size_t, void *)                                                  \
  X(cuMemcpyDtoHAsync_v2, void *, uint64_t, size_t, void *)                                                        \
  X(cuPointerGetAttribute, void *, int, uint64_t)

enum {
  CU_STREAM_NON_BLOCKING = 1,
  CU_STREAM_CAPTURE_MODE_RELAXED = 2,
  CU_MEM_ALLOCATION_TYPE_PINNED = 1,
  CU_MEM_LOCATION_TYPE_DEVICE = 1,
  CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4,
  CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
  CU_MEMORYTYPE_HOST = 1,
};

// CUmemPoolProps.
typedef struct {
  int allocation_type, handle_types, location_type, location_id;
  uint64_t zero[9];
} pool_properties;

// A function that the driver lacks is NULL.
#define DECLARE(name, ...) static int (*name)(__VA_ARGS__);
DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE

// Gives its handle.
static inline void *load_driver(void) {
  const char *path = getenv("CUHOLD_DRIVER");
  if (!path || !*path) path = "libcuda.so.1";
  if (strcmp(path, "sim") == 0) path = "dist/lib/cuhold/libcuhold_sim.so";
  void *library = dlopen(path, RTLD_NOW);
  if (!library) FAIL("%s", dlerror());
#define LOAD(name, ...) name = (int (*)(__VA_ARGS__))dlsym(library, #name);
  DRIVER_FUNCTIONS(LOAD)
#undef LOAD
  return library;
}

// Makes the first GPU's primary context current on this thread, and gives the GPU.
static inline int enter_context(void) {
  int gpu;
  void *context;
  CU(cuInit(0));
  CU(cuDeviceGet(&gpu, 0));
  CU(cuDevicePrimaryCtxRetain(&context, gpu));
  CU(cuCtxSetCurrent(context));
  return gpu;
}

static inline void leave_context(int gpu) {
  CU(cuCtxSetCurrent(NULL));
  CU(cuDevicePrimaryCtxRelease_v2(gpu));
}

#endif
