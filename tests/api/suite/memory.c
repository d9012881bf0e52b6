// Allocating buffers and pinned buffers, and running out.
#include "../../harness/support.h"

TEST(buffers_start_zeroed_and_are_counted, ANY) {
  static const uint64_t sizes[] = {0, 1, 255, 4097, 3 * MiB + 1};
  const uint8_t ones = 0xff, *zeros = calloc(4 * MiB, 1);
  rig gpu = open_rig();
  for (size_t i = 0; i < COUNT(sizes); i++) {
    // Leaves dirty memory for the next allocation to take.
    cuhold_buffer buffer;
    uint64_t size;
    OK(cuhold_buffer_alloc_uninit(gpu.device, sizes[i], &buffer));
    OK(cuhold_fill(gpu.stream, buffer, 0, sizes[i], &ones, 1));
    EQUAL(memory_of(gpu.device).buffer_bytes, sizes[i]);
    OK(cuhold_close(buffer.id));
    EVENTUALLY(memory_of(gpu.device).buffer_bytes == 0);

    buffer = new_buffer(gpu.device, sizes[i]);
    OK(cuhold_buffer_size(buffer, &size));
    EQUAL(size, sizes[i]);
    check_contents(new_stream(gpu.device), buffer, 0, zeros, sizes[i]);
    OK(launch(gpu.stream, gpu.add, 1, ARGS(cuhold_arg_buffer(buffer), cuhold_arg_i32(1), cuhold_arg_i32(0))));
    OK(cuhold_close(buffer.id));
    EVENTUALLY(memory_of(gpu.device).buffer_bytes == 0);

    cuhold_pinned pinned = new_pinned(gpu.device, sizes[i]);
    EQUAL((uintptr_t)pinned_data(pinned) % sysconf(_SC_PAGESIZE), 0);
    CHECK(all_bytes_are(pinned_data(pinned), 0, sizes[i]));
    EQUAL(memory_of(gpu.device).pinned_bytes, sizes[i]);
    memset(pinned_data(pinned), ones, sizes[i]);
    OK(cuhold_close(pinned.id));
    EVENTUALLY(memory_of(gpu.device).pinned_bytes == 0);
  }
  finish(gpu.instance);
}

TEST(out_of_memory_gives_the_numbers_and_the_device_stays_usable, ALONE) {
  rig gpu = open_rig();
  uint64_t total = memory_of(gpu.device).total_bytes;
  cuhold_buffer buffer;
  cuhold_pinned pinned;
  new_buffer(gpu.device, 777);
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_buffer_alloc(gpu.device, 2 * total, &buffer), text("%lu", 2 * total), "777",
        "free");
  EQUAL(buffer.id, 0);
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_buffer_alloc_uninit(gpu.device, UINT64_MAX, &buffer));
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_pinned_alloc(gpu.device, (uint64_t)1 << 60, &pinned));
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_pinned_alloc(gpu.device, UINT64_MAX, &pinned));
  EQUAL(memory_of(gpu.device).buffer_bytes, 777);
  EQUAL(memory_of(gpu.device).pinned_bytes, 0);
  check_usable(&gpu);
  finish(gpu.instance);
}

typedef struct {
  cuhold_device device;
  uint64_t bytes;
  cuhold_buffer buffer;
  atomic_bool done;
} request;

static void *allocate(void *context) {
  request *r = context;
  OK(cuhold_buffer_alloc_uninit(r->device, r->bytes, &r->buffer));
  r->done = true;
  return NULL;
}

// There is room for one buffer of this size, but not for two.
static void check_closed_buffers_are_reclaimed(const rig *gpu, uint64_t bytes) {
  request first = {.device = gpu->device, .bytes = bytes}, second = {.device = gpu->device, .bytes = bytes + MiB};
  allocate(&first);
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_buffer_alloc(gpu->device, second.bytes, &second.buffer),
        text("%lu", second.bytes));

  hold held = hold_stream(gpu, gpu->stream);
  OK(add_to(gpu, gpu->stream, first.buffer, 1));
  OK(cuhold_close(first.buffer.id));
  pthread_t thread = start_thread(allocate, &second);
  sleep_ms(2 * MOMENT_MS);
  CHECK(!second.done);
  release(held);
  join_thread(thread);
  OK(cuhold_close(second.buffer.id));

  for (int i = 0; i < 20; i++) {
    allocate(&first);
    OK(add_to(gpu, gpu->stream, first.buffer, 1));
    OK(cuhold_close(first.buffer.id));
  }
  check_usable(gpu);
}

TEST(the_memory_limit_holds_for_one_instance_and_reclaims_first, ANY) {
  cuhold_options options = CUHOLD_OPTIONS_INIT;
  options.memory_limit = 8 * MiB;
  rig gpu = open_rig_with(&options, 0);
  cuhold_instance unlimited = new_instance();
  new_buffer(new_device(unlimited, 0), 2 * options.memory_limit);

  cuhold_buffer all = new_buffer(gpu.device, options.memory_limit), more;
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_buffer_alloc(gpu.device, 1, &more), "limit",
        text("%lu", options.memory_limit));
  OK(cuhold_close(all.id));
  check_closed_buffers_are_reclaimed(&gpu, 5 * MiB);
  OK(cuhold_shutdown(unlimited, PATIENCE_MS));
  finish(gpu.instance);
}

static void fill_the_gpu(void) {
  setenv("CUHOLD_SIM_MEMORY", text("%lu", 256 * MiB), 1);
  rig gpu = open_rig();
  cuhold_memory_info before = memory_of(gpu.device);
  uint64_t most = before.free_bytes / 5 * 3, slack = before.total_bytes / 8;
  EQUAL(before.total_bytes, properties_of(gpu.device).memory_bytes);
  BETWEEN(before.free_bytes, 1, before.total_bytes);

  request r = {.device = gpu.device, .bytes = most};
  allocate(&r);
  BETWEEN(memory_of(gpu.device).free_bytes, before.free_bytes - most - slack, before.free_bytes - most + slack);
  OK(cuhold_close(r.buffer.id));
  EVENTUALLY(memory_of(gpu.device).free_bytes >= before.free_bytes - slack);
  check_closed_buffers_are_reclaimed(&gpu, most);
  finish(gpu.instance);
}

TEST(a_full_gpu_reclaims_closed_buffers_first, ALONE) { fill_the_gpu(); }

TEST(a_full_gpu_without_pools_reclaims_closed_buffers_first, SIM) {
  setenv("CUHOLD_SIM_POOLS", "0", 1);
  fill_the_gpu();
  EQUAL(sim_count("calls:cuMemCreate"), 0);
}
