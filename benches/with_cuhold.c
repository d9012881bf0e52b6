// The contender that uses cuhold from C, in the mode that CUHOLD_MODE names.
#define _GNU_SOURCE
#include <inttypes.h>

#include "copies.h"
#include "driver.h"
#include "graphs.h"
#include "lifetime.h"
#include "model.h"
#include "pool.h"
#include "reading.h"

static session gpu;
static cuhold_stream streams[STREAMS];
static cuhold_kernel mean, spin;

static uint64_t new_buffer(size_t bytes) {
  cuhold_buffer buffer;
  OK(cuhold_buffer_alloc_uninit(gpu.device, bytes, &buffer));
  return buffer.id;
}

static void close_buffer(uint64_t buffer) { OK(cuhold_close(buffer)); }

static host_memory new_pinned(size_t bytes) {
  cuhold_pinned pinned;
  void *data;
  OK(cuhold_pinned_alloc(gpu.device, bytes, &pinned));
  OK(cuhold_pinned_data(pinned, &data));
  return (host_memory){data, pinned.id};
}

static void open_stream(int stream) {
  if (!streams[stream].id) OK(cuhold_stream_create(gpu.device, &streams[stream]));
}

static void wait_for(int stream) { OK(cuhold_stream_wait(streams[stream], TIMEOUT_MS)); }

static void enter_thread(void) {}

static void upload(int stream, uint64_t to, host_memory from, size_t bytes) {
  cuhold_buffer buffer = {to};
  OK(from.pinned ? cuhold_upload_pinned(streams[stream], buffer, 0, (cuhold_pinned){from.pinned}, 0, bytes)
                 : cuhold_upload(streams[stream], buffer, 0, from.data, bytes, TIMEOUT_MS));
}

static void download(int stream, host_memory to, uint64_t from, size_t bytes) {
  cuhold_buffer buffer = {from};
  OK(to.pinned ? cuhold_download_pinned(streams[stream], buffer, 0, (cuhold_pinned){to.pinned}, 0, bytes)
               : cuhold_download(streams[stream], buffer, 0, to.data, bytes, TIMEOUT_MS));
  if (to.pinned) wait_for(stream);
}

static cuhold_arg buffer_arg(uint64_t buffer) { return cuhold_arg_buffer((cuhold_buffer){buffer}); }

static void launch(int stream, cuhold_kernel kernel, uint32_t threads, const cuhold_arg *args, size_t count) {
  cuhold_launch_config config = cuhold_launch_1d(threads, threads < BLOCK ? threads : BLOCK);
  OK(cuhold_launch(streams[stream], kernel, &config, args, count));
}

static void launch_add(int stream, uint64_t values, int32_t amount, int32_t length) {
  cuhold_arg args[] = {buffer_arg(values), cuhold_arg_i32(amount), cuhold_arg_i32(length)};
  launch(stream, gpu.add, length, args, 3);
}

static void launch_mean(uint64_t a, uint64_t b, uint64_t c, int32_t length) {
  launch(0, mean, length, (cuhold_arg[]){buffer_arg(a), buffer_arg(b), buffer_arg(c), cuhold_arg_i32(length)}, 4);
}

static void launch_spin(uint64_t nanoseconds) { launch(0, spin, 1, (cuhold_arg[]){cuhold_arg_u64(nanoseconds)}, 1); }

static uint64_t new_graph(void (*launches)(void)) {
  cuhold_graph graph;
  OK(cuhold_record_begin(gpu.device, NULL, &streams[0]));
  launches();
  OK(cuhold_record_end(streams[0], &graph));
  streams[0] = gpu.stream;
  return graph.id;
}

static void launch_graph(uint64_t graph) { OK(cuhold_graph_launch(streams[0], (cuhold_graph){graph}, NULL, 0)); }

// Seconds to open the device again.
static void job_open(size_t count) {
  double *seconds = allocate(count * sizeof *seconds);
  for (size_t i = 0; i < count; i++) {
    cuhold_device again;
    double start = now();
    OK(cuhold_device_open(gpu.instance, 0, &again));
    seconds[i] = now() - start;
    OK(cuhold_close(again.id));
  }
  answer_each(seconds, count);
}

static void job_small_pool(size_t count) {
  prepare_pool(gpu.instance);
  time_singly(count, perform_in_pool);
}

static void job_flight_pool(size_t count) {
  prepare_pool(gpu.instance);
  time_in_flight(count, OUTSTANDING, submit_run, collect_run);
}

static cuhold_function add_to_counter;

static void load_counter_library(void) {
  if (add_to_counter.id) return;
  cuhold_library library;
  OK(cuhold_library_load(gpu.device, COUNTER_LIBRARY, &library));
  OK(cuhold_library_function(library, "add_to_counter", &add_to_counter));
}

static void launch_function_and_wait(void) {
  cuhold_arg args[] = {buffer_arg(counters[0]), cuhold_arg_i32(1)};
  OK(cuhold_function_launch(streams[0], add_to_counter, args, 2));
  wait_for(0);
}

static void call_function(void) {
  cuhold_arg args[] = {buffer_arg(counters[0]), cuhold_arg_i32(1)};
  OK(cuhold_function_call(streams[0], add_to_counter, args, 2, TIMEOUT_MS, NULL));
}

static void job_function(size_t count) {
  load_counter_library();
  time_waits(count, launch_function_and_wait);
}

static void job_function_call(size_t count) {
  load_counter_library();
  time_waits(count, call_function);
}

// Seconds to compile and load a small kernel that the cache has not seen, and then to do so again.
static void job_compile(size_t unused) {
  (void)unused;
  char source[128];
  int32_t amount = random_bits() >> 35;
  snprintf(source, sizeof source, "extern \"C\" __global__ void bump(int *value) { *value += %d; }", amount);
  cuhold_buffer value;
  OK(cuhold_buffer_alloc(gpu.device, sizeof amount, &value));
  for (int time = 1; time <= 2; time++) {
    cuhold_module module;
    double start = now();
    OK(cuhold_module_compile(gpu.device, source, strlen(source), NULL, &module));
    answer(now() - start);
    launch(0, kernel_of(module, "bump"), 1, (cuhold_arg[]){cuhold_arg_buffer(value)}, 1);
    expect_first(&gpu, value, time * amount);
  }
}

// The worker's process id, or 0.
static void job_worker(size_t unused) {
  (void)unused;
  answer(health_of(gpu.device).worker_pid);
}

static cuhold_memory_info memory_use(void) {
  cuhold_memory_info memory = CUHOLD_MEMORY_INFO_INIT;
  OK(cuhold_device_memory(gpu.device, &memory));
  return memory;
}

// Bytes of pinned staging, as cuhold counts them.
static void job_staging(size_t unused) {
  (void)unused;
  answer(memory_use().staging_bytes);
}

// Bytes of the GPU's memory that are free.
static void job_free(size_t unused) {
  (void)unused;
  answer(memory_use().free_bytes);
}

static void job_read(size_t bytes) { write_and_read(&gpu, false, bytes); }
static void job_read_durable(size_t bytes) { write_and_read(&gpu, true, bytes); }

static bool is_pinned(uint64_t address) {
  unsigned type;
  return cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) == 0 && type == CU_MEMORYTYPE_HOST;
}

// Bytes of this process that the driver knows as pinned, found by asking it about every writable page. No answer if
// the driver cannot tell them from ordinary memory.
static void job_registered(size_t unused) {
  (void)unused;
  load_driver();
  if (!cuPointerGetAttribute) return;
  int ordinal = enter_context();
  char *maps = read_text("/proc/self/maps"), access[5];
  uint64_t page = sysconf(_SC_PAGESIZE), bytes = 0, from, to;
  for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s", &from, &to, access) != 3 || access[1] != 'w') continue;
    for (; from < to; from += page) bytes += is_pinned(from) ? page : 0;
  }
  if (!is_pinned((uintptr_t)maps)) answer(bytes);
  free(maps);
  leave_context(ordinal);
}

int main(void) {
  cuhold_device_info info = CUHOLD_DEVICE_INFO_INIT;
  const char *hang_timeout_ms = getenv("BENCH_HANG_TIMEOUT_MS");
  cuhold_options options = CUHOLD_OPTIONS_INIT;
  options.hang_timeout_ms = hang_timeout_ms ? atoi(hang_timeout_ms) : 0;
  gpu = open_session(&options);
  OK(cuhold_device_properties(gpu.device, &info));
  streams[0] = gpu.stream;
  spin = kernel_of(gpu.module, "spin");
  mean = kernel_of(load(gpu.device, MEAN_KERNEL), "mean");

  serve(info.name, (job[]){CALL_JOBS,
                           COPY_JOBS,
                           GRAPH_JOBS,
                           LIFETIME_JOBS,
                           MODEL_JOBS,
                           {"read", job_read},
                           {"read-durable", job_read_durable},
                           {"small", job_small},
                           {"small-pool", job_small_pool},
                           {"flight-pool", job_flight_pool},
                           {"function", job_function},
                           {"function-call", job_function_call},
                           {"compile", job_compile},
                           {"open", job_open},
                           {"worker", job_worker},
                           {"staging", job_staging},
                           {"free", job_free},
                           {"registered", job_registered},
                           {0}});

  OK(cuhold_shutdown(gpu.instance, TIMEOUT_MS));
}
