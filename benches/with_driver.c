// The contender that calls the raw driver.
#define _GNU_SOURCE
#include <cuhold/export.h>

#include "copies.h"
#include "driver.h"
#include "graphs.h"
#include "small.h"

static int gpu;
static void *driver, *context, *streams[STREAMS], *pool, *add, *mean, *spin;

static uint64_t new_buffer(size_t bytes) {
  uint64_t address;
  CU(cuMemAllocFromPoolAsync(&address, bytes, pool, streams[0]));
  return address;
}

static void close_buffer(uint64_t buffer) { CU(cuMemFreeAsync(buffer, streams[0])); }

static host_memory new_pinned(size_t bytes) {
  host_memory memory = {.pinned = 1};
  CU(cuMemHostAlloc(&memory.data, bytes, 0));
  return memory;
}

static void open_stream(int stream) {
  if (!streams[stream]) CU(cuStreamCreate(&streams[stream], CU_STREAM_NON_BLOCKING));
}

static void wait_for(int stream) { CU(cuStreamSynchronize(streams[stream])); }

static void enter_thread(void) { CU(cuCtxSetCurrent(context)); }

static void upload(int stream, uint64_t to, host_memory from, size_t bytes) {
  CU(cuMemcpyHtoDAsync_v2(to, from.data, bytes, streams[stream]));
}

static void download(int stream, host_memory to, uint64_t from, size_t bytes) {
  CU(cuMemcpyDtoHAsync_v2(to.data, from, bytes, streams[stream]));
  wait_for(stream);
}

static void launch(int stream, void *function, unsigned threads, void **args) {
  unsigned block = threads < BLOCK ? threads : BLOCK;
  CU(cuLaunchKernel(function, (threads + block - 1) / block, 1, 1, block, 1, 1, 0, streams[stream], args, NULL));
}

static void launch_add(int stream, uint64_t values, int32_t amount, int32_t length) {
  launch(stream, add, length, (void *[]){&values, &amount, &length});
}

static void launch_mean(uint64_t a, uint64_t b, uint64_t c, int32_t length) {
  launch(0, mean, length, (void *[]){&a, &b, &c, &length});
}

static void launch_spin(uint64_t nanoseconds) { launch(0, spin, 1, (void *[]){&nanoseconds}); }

static void begin_capture(int stream) { CU(cuStreamBeginCapture_v2(streams[stream], CU_STREAM_CAPTURE_MODE_RELAXED)); }

static void *end_capture(int stream) {
  void *graph, *executable;
  CU(cuStreamEndCapture(streams[stream], &graph));
  CU(cuGraphInstantiateWithFlags(&executable, graph, 0));
  return executable;
}

static uint64_t new_graph(void (*launches)(void)) {
  begin_capture(0);
  launches();
  return (uintptr_t)end_capture(0);
}

static void launch_graph(uint64_t graph) { CU(cuGraphLaunch((void *)(uintptr_t)graph, streams[0])); }

// The small job as a graph for each stream, with pinned memory of its own.
static struct {
  void *graph;
  host_memory staging;
} slots[STREAMS];

static void capture_slot(int slot) {
  size_t bytes = SMALL_LENGTH * sizeof(int32_t);
  uint64_t values = new_buffer(bytes);
  wait_for(0);
  open_stream(slot);
  slots[slot].staging = new_pinned(bytes);
  begin_capture(slot);
  upload(slot, values, slots[slot].staging, bytes);
  for (int amount = 1; amount <= SMALL_KERNELS; amount++) launch_add(slot, values, amount, SMALL_LENGTH);
  CU(cuMemcpyDtoHAsync_v2(slots[slot].staging.data, values, bytes, streams[slot]));
  slots[slot].graph = end_capture(slot);
}

static void begin_run(int slot, small_run *run) {
  if (!slots[slot].graph) capture_slot(slot);
  memcpy(slots[slot].staging.data, run->input, sizeof run->input);
  CU(cuGraphLaunch(slots[slot].graph, streams[slot]));
}

static void finish_run(int slot, small_run *run) {
  wait_for(slot);
  memcpy(run->output, slots[slot].staging.data, sizeof run->output);
}

static void perform_by_graph(small_run *run) {
  begin_run(0, run);
  finish_run(0, run);
}

static void job_small_graph(size_t count) { time_singly(count, perform_by_graph); }
static void job_flight(size_t count) { time_in_flight(count, STREAMS, begin_run, finish_run); }

// Seconds to create a context.
static void job_open(size_t unused) {
  (void)unused;
  void *another;
  double start = now();
  CU(cuCtxCreate_v2(&another, 0, gpu));
  double seconds = now() - start;
  CU(cuCtxDestroy_v2(another));
  enter_thread();
  answer(seconds);
}

static int (*add_to_counter)(int32_t *counter, int32_t amount, void *stream);

static void *driver_symbol(cuhold_export_call *call, const char *name) {
  (void)call;
  return dlsym(driver, name);
}

static void load_counter_library(void) {
  void *library = dlopen(COUNTER_LIBRARY, RTLD_NOW);
  if (!library) FAIL("%s", dlerror());
  int32_t (*set_up)(cuhold_export_call *) = dlsym(library, "cuhold_library_setup");
  if (set_up(&(cuhold_export_call){.driver = driver_symbol})) FAIL("%s cannot load its kernel", COUNTER_LIBRARY);
  add_to_counter = dlsym(library, "add_to_counter");
}

static void call_and_wait(void) {
  CU(add_to_counter((int32_t *)counters[0], 1, streams[0]));
  wait_for(0);
}

static void job_function(size_t count) {
  if (!add_to_counter) load_counter_library();
  time_waits(count, call_and_wait);
}

// A pool that keeps what is freed, which is the driver's fastest way to allocate.
static void create_pool(void) {
  pool_properties properties = {
      .allocation_type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .location_type = CU_MEM_LOCATION_TYPE_DEVICE,
      .location_id = gpu,
  };
  CU(cuMemPoolCreate(&pool, &properties));
  CU(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &(uint64_t){UINT64_MAX}));
}

static void *load_function(const char *path, const char *name) {
  char *ptx = read_text(path);
  void *module, *function;
  CU(cuModuleLoadData(&module, ptx));
  CU(cuModuleGetFunction(&function, module, name));
  free(ptx);
  return function;
}

int main(void) {
  char name[256];
  driver = load_driver();
  gpu = enter_context();
  CU(cuCtxGetCurrent(&context));
  CU(cuDeviceGetName(name, sizeof name, gpu));
  add = load_function(KERNELS, "add");
  spin = load_function(KERNELS, "spin");
  mean = load_function(MEAN_KERNEL, "mean");
  open_stream(0);
  create_pool();

  serve(name, (job[]){CALL_JOBS,
                      COPY_JOBS,
                      GRAPH_JOBS,
                      {"small", job_small},
                      {"small-graph", job_small_graph},
                      {"flight-graph", job_flight},
                      {"open", job_open},
                      {"function", job_function},
                      {0}});
}
