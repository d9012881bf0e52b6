// Ending the process with no shutdown. Each host is a child forked before the library's first use.
#include "../../harness/support.h"

#include <sys/mman.h>

enum { HOST_CODE = 7 };

static rig gpu;
static handles open_handles;
static atomic_uint jobs;

// Registered before cuInit, so it runs after the driver's own teardown.
static void check_driver_was_left_alone(void) {
  if (simulated) {
    int64_t calls = sim_count("own:calls");
    sleep_ms(MOMENT_MS / 5);
    EQUAL(sim_count("own:calls"), calls);
    EQUAL(sim_count("late_calls"), 0);
    EQUAL(sim_count("own:releases"), 0);
  }
  if (verdict()) _exit(EXIT_FAILURE);
}

static void use_the_library_while_exiting(void) {
  cuhold_instance instance;
  cuhold_device device;
  cuhold_device_info info = CUHOLD_DEVICE_INFO_INIT;
  uint32_t count;
  for (int kind = 0; kind < KINDS; kind++) OK(cuhold_close(open_handles.id[kind]));
  OK(cuhold_shutdown(gpu.instance, CUHOLD_FOREVER));
  check_calls_fail(&open_handles, EVERY_CALL, CUHOLD_ERR_EXITING, "exit");
  FAILS(CUHOLD_ERR_EXITING, cuhold_init(NULL, &instance));
  FAILS(CUHOLD_ERR_EXITING, cuhold_device_open(gpu.instance, 0, &device));
  FAILS(CUHOLD_ERR_EXITING, cuhold_device_count(&count));
  FAILS(CUHOLD_ERR_EXITING, cuhold_device_describe(0, &info));
}

static void must_not_run(void *context, cuhold_status status) {
  fail_at(__FILE__, __LINE__, "%s fired at exit, with %s", (char *)context, cuhold_status_name(status));
}

static void exit_through_handlers(void *context) {
  cuhold_watch watch;
  atexit(check_driver_was_left_alone);
  atexit(use_the_library_while_exiting);
  gpu = open_rig();
  open_handles = new_handles(&gpu);
  atexit(use_the_library_while_exiting);
  hold_stream(&gpu, gpu.stream);
  OK(cuhold_watch_callback(gpu.stream.id, CUHOLD_WHEN_DONE, must_not_run, context, &watch));
  exit(HOST_CODE);
}

TEST(exit_handlers_may_close_and_shut_down_and_nothing_else, ANY) {
  EQUAL(run_child(exit_through_handlers, "a watch"), HOST_CODE);
}

static void *work_for_ever(void *bytes_as_pointer) {
  uint64_t bytes = (uintptr_t)bytes_as_pointer;
  uint8_t *memory = noise(bytes, 1);
  cuhold_stream stream;
  cuhold_buffer buffer;
  cuhold_status status = cuhold_stream_create(gpu.device, &stream);
  while (status == CUHOLD_OK && (status = cuhold_buffer_alloc(gpu.device, bytes, &buffer)) == CUHOLD_OK) {
    if (!(status = cuhold_upload(stream, buffer, 0, memory, bytes, PATIENCE_MS)) &&
        !(status = add_to(&gpu, stream, buffer, 1)))
      status = cuhold_download(stream, buffer, 0, memory, bytes, PATIENCE_MS);
    OK(cuhold_close(buffer.id));
    jobs++;
  }
  if (status != CUHOLD_ERR_EXITING) OK(status);
  return NULL;
}

static void *wait_for_ever(void *unused) {
  cuhold_status status = cuhold_stream_wait(gpu.stream, CUHOLD_FOREVER);
  if (status != CUHOLD_ERR_EXITING) OK(status);
  return unused;
}

static void *exit_now(void *unused) {
  (void)unused;
  exit(HOST_CODE);
}

static void exit_amid_work(void *context) {
  unsigned round = *(unsigned *)context;
  atexit(check_driver_was_left_alone);
  gpu = open_rig();
  // Half of the rounds have a kernel running, and half exit from a thread other than the main one.
  if (round & 1) hold_stream(&gpu, gpu.stream);
  start_thread(wait_for_ever, NULL);
  start_thread(work_for_ever, (void *)4);
  start_thread(work_for_ever, (void *)4);
  start_thread(work_for_ever, (void *)(5 * MiB));
  EVENTUALLY(jobs > round % 7);
  if (round & 2) join_thread(start_thread(exit_now, NULL));
  exit(HOST_CODE);
}

TEST(exit_amid_kernels_and_busy_threads_keeps_the_exit_code, ANY) {
  for (unsigned round = 0; round < (simulated ? 100 : 4); round++) EQUAL(run_child(exit_amid_work, &round), HOST_CODE);
}

static void exit_while_the_driver_hangs(void *function) {
  atexit(check_driver_was_left_alone);
  gpu = open_rig();
  sim_inject(function, 1, 0, CUHOLD_SIM_HANG);
  OK(launch(gpu.stream, gpu.nothing, 1, NULL, 0));
  EVENTUALLY(sim_count("injected") == 1);
  exit(HOST_CODE);
}

TEST(exit_does_not_wait_for_a_hung_driver, SIM) {
  EQUAL(run_child(exit_while_the_driver_hangs, "cuLaunchKernel"), HOST_CODE);
}

// Well past what exit gives to most calls.
enum { SLOW_MS = 1500 };

static atomic_bool has_returned;

// Exit may cut both calls short.
static void *open_and_load(void *ptx) {
  cuhold_device device;
  if (cuhold_device_open(gpu.instance, 0, &device) == CUHOLD_OK)
    cuhold_module_load(device, ptx, strlen(ptx), &(cuhold_module){0});
  has_returned = true;
  return NULL;
}

static void hold_in(const char *function) {
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_IN_PROCESS), &gpu.instance));
  sim_inject(function, 1, 0, CUHOLD_SIM_HANG);
  start_thread(open_and_load, read_file(KERNELS).data);
  EVENTUALLY(sim_count("injected") == 1);
}

static atomic_bool is_released;

static void *release_late(void *unused) {
  EVENTUALLY(cuhold_check(gpu.instance.id) == CUHOLD_ERR_EXITING);
  sleep_ms(SLOW_MS);
  is_released = true;
  sim_release();
  return unused;
}

static void check_call_had_returned(void) {
  CHECK(is_released);
  check_driver_was_left_alone();
}

static void begin_a_slow_call(const char *function) {
  atexit(check_call_had_returned);
  hold_in(function);
  start_thread(release_late, NULL);
}

static void exit_during_a_slow_call(void *function) {
  begin_a_slow_call(function);
  exit(HOST_CODE);
}

TEST(exit_waits_for_a_slow_opening_or_load, SIM | IN_PROCESS) {
  char *const functions[] = {"cuInit", "cuDevicePrimaryCtxRetain", "cuModuleLoadDataEx"};
  for (size_t i = 0; i < COUNT(functions); i++) EQUAL(run_child(exit_during_a_slow_call, functions[i]), HOST_CODE);
}

static void exit_twice_during_a_slow_load(void *unused) {
  begin_a_slow_call("cuModuleLoadDataEx");
  start_thread(exit_now, unused);
  EVENTUALLY(cuhold_check(gpu.instance.id) == CUHOLD_ERR_EXITING);
  exit(HOST_CODE);
}

TEST(so_does_a_second_thread_that_exits, SIM | IN_PROCESS) {
  EQUAL(run_child(exit_twice_during_a_slow_load, NULL), HOST_CODE);
}

static void exit_during_a_hung_call(void *function) { hold_in(function), exit(HOST_CODE); }

TEST(but_gives_up_on_an_opening_that_hangs, SIM | IN_PROCESS) {
  EQUAL(run_child(exit_during_a_hung_call, "cuDevicePrimaryCtxRetain"), HOST_CODE);
}

// As on a kernel that cannot wipe a page for the child.
static void keep_all_memory_on_fork(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  for (char *start, *end; fscanf(maps, "%p-%p%*[^\n]", (void **)&start, (void **)&end) == 2;)
    madvise(start, end - start, MADV_KEEPONFORK);
  EQUAL(fclose(maps), 0);
}

static void exit_or_time_out(void *unused) {
  alarm(PATIENCE_MS / 1000);
  exit_now(unused);
}

TEST(a_forked_child_does_not_wait_for_its_parents_load, SIM | IN_PROCESS) {
  keep_all_memory_on_fork();
  hold_in("cuModuleLoadDataEx");
  EQUAL(run_child(exit_or_time_out, NULL), HOST_CODE);
  sim_release();
  EVENTUALLY(has_returned);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

// The driver needs seconds to compile it.
static char *large_ptx(void) {
  char *ptx;
  FILE *file = open_memstream(&ptx, &(size_t){0});
  fputs(".version 7.0\n.target sm_75\n.address_size 64\n", file);
  for (int i = 0; i < 1000; i++)
    fprintf(file,
            ".visible .entry root_%d(.param .u64 value) {\n"
            "  .reg .u64 at; .reg .f64 x;\n"
            "  ld.param.u64 at, [value]; ld.global.f64 x, [at]; sqrt.rn.f64 x, x; st.global.f64 [at], x; ret;\n"
            "}\n",
            i);
  EQUAL(fclose(file), 0);
  return ptx;
}

static void exit_while_compiling(void *ptx) {
  setenv("CUDA_CACHE_DISABLE", "1", 1);
  gpu = open_rig();
  start_thread(open_and_load, ptx);
  sleep_ms(4 * MOMENT_MS);
  exit(has_returned ? EXIT_FAILURE : HOST_CODE);
}

TEST(exit_while_the_driver_compiles_keeps_the_exit_code, REAL) {
  EQUAL(run_child(exit_while_compiling, large_ptx()), HOST_CODE);
}

static cuhold_adopted adopted;
static atomic_bool call_may_return;

static void hand_back_while_exiting(void) {
  OK(cuhold_leave(gpu.device));
  OK(cuhold_close(adopted.id));
  OK(cuhold_shutdown(gpu.instance, CUHOLD_FOREVER));
  // The running call returns, which must not let the next one start.
  call_may_return = true;
  sleep_ms(MOMENT_MS);
}

static void exit_with_code_handed_over(void *what) {
  static visit running = {.then = await_true, .context = &call_may_return}, passed_over = {.then = must_not_happen};
  passed_over.context = what;
  atexit(check_driver_was_left_alone);
  gpu = open_rig();
  atexit(hand_back_while_exiting);
  adopted = new_adopted(gpu.device, &passed_over, NULL, 0);
  queue_visit(gpu.stream, &running);
  queue_visit(gpu.stream, &passed_over);
  EVENTUALLY(running.starts);
  OK(cuhold_enter(gpu.device));
  exit(HOST_CODE);
}

TEST(at_exit_leave_succeeds_and_no_destructor_or_stream_call_starts, IN_PROCESS) {
  EQUAL(run_child(exit_with_code_handed_over, "the host's code started at exit"), HOST_CODE);
}
