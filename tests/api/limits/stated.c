// The limits in docs/limits.md, under caps on memory. What is past a limit lies in memory that cannot be read, so a
// refusal that looked at it, or copied it, would crash. The real driver cannot live within such caps.
#include "../../stress/sweep/scenarios.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define GiB (1024 * MiB)
#define INVALID CUHOLD_ERR_INVALID_ARGUMENT
#define NO_MEMORY CUHOLD_ERR_OUT_OF_MEMORY
#define COMPILING(...) \
  (&(cuhold_compile_options){.struct_size = sizeof(cuhold_compile_options), .architecture = "sm_90", __VA_ARGS__})
#define POOL(...) (&(cuhold_pool_options){.struct_size = sizeof(cuhold_pool_options), __VA_ARGS__})
#define RUN(...) (&(cuhold_run){.struct_size = sizeof(cuhold_run), __VA_ARGS__})

static void *reserve(uint64_t bytes, int access) {
  void *start = mmap(NULL, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  CHECK(start != MAP_FAILED);
  return start;
}

// A thread may start at any moment, and its own heap of 64 MiB, or the default stack, would use up what a cap allows.
static void keep_threads_small(void) {
  pthread_attr_t small;
  EQUAL(mallopt(M_ARENA_MAX, 1), 1);
  EQUAL(pthread_attr_init(&small), 0);
  EQUAL(pthread_attr_setstacksize(&small, MiB), 0);
  EQUAL(pthread_setattr_default_np(&small), 0);
}

static void cap(int resource, uint64_t more) {
  struct rlimit limit;
  EQUAL(getrlimit(resource, &limit), 0);
  uint64_t used = status_number("/proc/self/status", resource == RLIMIT_AS ? "VmSize:" : "VmData:") * KiB;
  limit.rlim_cur = more ? used + more : limit.rlim_max;
  EQUAL(setrlimit(resource, &limit), 0);
}

// Lets the process grow by this much; or with 0, freely.
static void cap_memory(uint64_t more) { cap(RLIMIT_AS, more), cap(RLIMIT_DATA, more); }

TEST(a_module_a_source_or_a_list_past_its_limit_is_refused_unread, SIM) {
  keep_threads_small();
  void *past = reserve(2 * GiB + 1, PROT_NONE);
  rig gpu = open_rig();
  cuhold_module module;
  cuhold_image image;
  cuhold_header halves[] = {{"a.h", past, GiB / 2}, {"b.h", past, GiB / 2}};
  cap_memory(16 * MiB);
  FAILS(INVALID, cuhold_module_load(gpu.device, past, 2 * GiB + 1, &module), "limit of 2");
  FAILS(INVALID, cuhold_compile(gpu.instance, past, GiB + 1, COMPILING(), &image), "limit of 1");
  FAILS(INVALID, cuhold_module_compile(gpu.device, past, GiB + 1, NULL, &module), "limit of 1");
#define REFUSES(fact, ...) FAILS(INVALID, cuhold_compile(gpu.instance, ";", 1, COMPILING(__VA_ARGS__), &image), fact)
  REFUSES("limit of 1", .headers = halves, .header_count = 2);
  REFUSES("65536", .headers = past, .header_count = 65537);
  REFUSES("65536", .options = past, .option_count = 65537);
  REFUSES("65536", .include_paths = past, .include_path_count = 65537);
  REFUSES("65536", .instantiations = past, .instantiation_count = 65537);
  FAILS(INVALID, launch(gpu.stream, gpu.add, 1, past, 4096), "4095");
  FAILS(INVALID, launch(gpu.stream, gpu.spin, 1, ARGS(cuhold_arg_struct(past, GiB, NULL, 0))), "32764");
  FAILS(INVALID, launch(gpu.stream, gpu.spin, 1, ARGS(cuhold_arg_struct("12345678", 8, past, 4096))), "4095");
  check_usable(&gpu);
  finish(gpu.instance);
}

TEST(a_pool_a_job_or_a_run_past_its_limit_is_refused_unread, SIM) {
  keep_threads_small();
  void *past = reserve(2 * GiB + 1, PROT_NONE);
  cuhold_instance instance = new_instance();
  cuhold_pool pool, refused;
  cuhold_job job, too_long;
  cuhold_ticket ticket;
  blob ptx = read_file(KERNELS);
  cuhold_step steps[256];
  cuhold_launch_config config = CUHOLD_LAUNCH_CONFIG_INIT;
  for (size_t i = 0; i < COUNT(steps); i++) steps[i] = (cuhold_step){"nothing", &config, NULL, 0};
  OK(cuhold_pool_create(instance, POOL(.in_flight = 256, .queue_limit = 1 << 20), &pool));
  OK(cuhold_pool_load(pool, ptx.data, ptx.bytes));
  cap_memory(16 * MiB);
  FAILS(INVALID, cuhold_pool_create(instance, POOL(.ordinals = past, .ordinal_count = 65), &refused), "64");
  FAILS(INVALID, cuhold_pool_create(instance, POOL(.workers_per_gpu = 65), &refused), "64");
  FAILS(INVALID, cuhold_pool_create(instance, POOL(.in_flight = 257), &refused), "256");
  FAILS(INVALID, cuhold_pool_create(instance, POOL(.queue_limit = (1 << 20) + 1), &refused), "1048576");
  FAILS(INVALID, cuhold_pool_load(pool, past, 2 * GiB + 1), "limit of 2");
  FAILS(NO_MEMORY, cuhold_pool_constant(pool, past, GiB, &(uint32_t){0}), "host memory");
  FAILS(INVALID, cuhold_job_create(pool, past, 257, &too_long), "256");
  OK(cuhold_job_create(pool, steps, COUNT(steps), &job));
  FAILS(INVALID, cuhold_job_submit(job, RUN(.inputs = past, .input_count = 257), 0, &ticket), "256");
  FAILS(INVALID, cuhold_job_submit(job, RUN(.output_bytes = past, .output_count = 257), 0, &ticket), "256");
  FAILS(INVALID, cuhold_job_submit(job, RUN(.scratch_bytes = past, .scratch_count = 257), 0, &ticket), "256");
  OK(cuhold_job_submit(job, RUN(), PATIENCE_MS, &ticket));
  OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
  finish(instance);
}

TEST(an_input_within_its_limit_that_there_is_no_memory_to_copy_is_refused, SIM) {
  keep_threads_small();
  const uint64_t bytes = 32 * MiB;
  char *input = memset(reserve(bytes, PROT_READ | PROT_WRITE), ' ', bytes);
  rig gpu = open_rig();
  cuhold_module module;
  cuhold_image image;
  // A comment that is not ASCII costs another copy.
  for (const char **start = (const char *[]){".version 8.0\n", ".version 8.0 // é\n", NULL}; *start;
       start++) {
    memcpy(input, *start, strlen(*start));
    cap_memory(bytes / 2);
    FAILS(NO_MEMORY, cuhold_module_load(gpu.device, input, bytes, &module), "host memory");
    FAILS(NO_MEMORY, cuhold_compile(gpu.instance, input, bytes, COMPILING(), &image), "host memory");
    cap_memory(bytes * 3 / 2);
    FAILS(NO_MEMORY, cuhold_compile(gpu.instance, input, bytes, COMPILING(), &image), "host memory");
  }
  FAILS(NO_MEMORY, cuhold_pinned_alloc(gpu.device, 2 * bytes, &(cuhold_pinned){0}), "host memory");
  check_usable(&gpu);
  finish(gpu.instance);
}

TEST(a_compiled_image_that_there_is_no_memory_for_is_refused, SIM) {
  keep_threads_small();
  const uint64_t bytes = 4 * MiB;
  const char *source = text("__device__ long long large[%d] = {1};", (int)(bytes / 8));
  // The compiler must not inherit the caps.
  const char *program =
      new_script("cuhold", "ulimit -Sv $(ulimit -Hv); ulimit -Sd $(ulimit -Hd); exec dist/bin/cuhold \"$@\"");
  cuhold_instance instance;
  cuhold_image image;
  EQUAL(mallopt(M_MMAP_THRESHOLD, 128 * KiB), 1);
  setenv("CUHOLD_CACHE", scratch_folder(), 1);
  OK(cuhold_init(OPTIONS(.program = program), &instance));
  // The first round fills the cache, and the second finds it full.
  for (int round = 0; round < 2; round++) {
    int refusals = 0;
    for (cuhold_status status = NO_MEMORY; status != CUHOLD_OK; refusals += status == NO_MEMORY) {
      cap_memory((refusals + 1) * bytes / 2);
      status = cuhold_compile(instance, source, strlen(source), COMPILING(), &image);
      cap_memory(0);
      if (status != CUHOLD_OK) EQUAL(status, NO_MEMORY);
    }
    BETWEEN(refusals, 2, 8);
    OK(cuhold_compile(instance, source, strlen(source), COMPILING(), &image));
  }
  finish(instance);
}

TEST(a_workers_answer_that_there_is_no_memory_for_is_an_error, SIM) {
  keep_threads_small();
  const uint64_t bytes = 8 * MiB;
  // The answer names the kernels.
  char *ptx = text(".version 8.0\n.target sm_75\n.address_size 64\n.entry k%0*d() { ret; }\n", (int)bytes, 0);
  cuhold_module module;
  EQUAL(mallopt(M_MMAP_THRESHOLD, 128 * KiB), 1);
  rig gpu = OPEN_ISOLATED();
  // This cap spares the shared memory that carries the image.
  cap(RLIMIT_DATA, bytes / 2);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_module_load(gpu.device, ptx, strlen(ptx), &module), "host memory");
  cap_memory(0);
  recover(&gpu);
  OK(cuhold_module_load(gpu.device, ptx, strlen(ptx), &module));
  finish(gpu.instance);
}

TEST(a_process_may_have_1024_instances, SIM) {
  static cuhold_instance all[1024];
  cap_memory(16 * MiB);
  for (size_t i = 0; i < COUNT(all); i++) all[i] = new_instance();
  FAILS(NO_MEMORY, cuhold_init(NULL, &(cuhold_instance){0}), "1024");
  OK(cuhold_shutdown(all[7], PATIENCE_MS));
  new_instance();
}

// Makes events until one is refused, and gives the number of open handles.
static int64_t fill_with_handles(cuhold_device device, const char *reason) {
  cuhold_event event, latest = {0};
  int64_t count = 1;
  for (; count <= 1 << 22 && cuhold_event_create(device, &event) == CUHOLD_OK; count++) latest = event;
  FAILS(NO_MEMORY, cuhold_event_create(device, &event), reason);
  FAILS(NO_MEMORY, cuhold_buffer_alloc(device, 1, &(cuhold_buffer){0}), reason);
  FAILS(NO_MEMORY, cuhold_stream_create(device, &(cuhold_stream){0}), reason);
  OK(cuhold_close(latest.id));
  return count;
}

TEST(handles_that_there_is_no_memory_for_are_refused, SIM) {
  keep_threads_small();
  cuhold_instance instance = new_instance();
  cuhold_device device = new_device(instance, 0);
  cap_memory(32 * MiB);
  BETWEEN(fill_with_handles(device, "no memory"), 10000, 1 << 21);
  cap_memory(0);
  finish(instance);
}

TEST(an_instance_may_have_4194304_handles, SIM) {
  if (!getenv("CUHOLD_TEST_LONG")) skip("makes millions of handles; `make soak` runs it");
  cuhold_instance instance = new_instance();
  cuhold_device device = new_device(instance, 0);
  EQUAL(fill_with_handles(device, "4194304"), 1 << 22);
  new_event(device);
  OK(cuhold_shutdown(instance, CUHOLD_FOREVER));
  check_no_leaks();
}

TEST(a_full_stream_refuses_work_and_does_not_grow, SIM) {
  keep_threads_small();
  rig gpu = open_rig();
  hold held = hold_stream(&gpu, gpu.stream);
  int refusals = 0;
  OK(cuhold_stream_set_timeout(gpu.stream, 0));
  cap_memory(16 * MiB);
  for (int i = 0; i < 20000; i++) refusals += launch(gpu.stream, gpu.nothing, 1, NULL, 0) == CUHOLD_ERR_TIMEOUT;
  BETWEEN(refusals, 10000, 18000);
  cap_memory(0);
  release(held);
  finish(gpu.instance);
}

TEST(a_host_with_too_little_memory_to_open_a_gpu_is_told_and_can_try_again, SIM) {
  keep_threads_small();
  prepare_scenarios();
  for (int i = 0; i < 4; i++) {
    const scenario *s = &scenarios[i % 2 ? AVERAGE : AVERAGE_ISOLATED];
    int resource = i / 2 ? RLIMIT_AS : RLIMIT_DATA;
    cuhold_instance instance = instance_for(s);
    cap(resource, 4 * MiB);
    FAILS(NO_MEMORY, cuhold_device_open(instance, 0, &(cuhold_device){0}), "check the limits");
    cap(resource, 0);
    CHECK(s->run(instance));
    finish(instance);
  }
}
