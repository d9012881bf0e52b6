// Kernels that fault, and drivers that hang.
#include "../../harness/support.h"

static void *wait_until_lost(void *gpu) {
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_stream_wait(((rig *)gpu)->stream, PATIENCE_MS), FAULT_CAUSE);
  return NULL;
}

static void check_fault_loses_both(uint32_t bystanders_ordinal) {
  rig gpu = open_rig(), bystander = open_rig_with(NULL, bystanders_ordinal);
  handles ours = new_handles(&gpu), theirs = new_handles(&bystander);
  uint8_t *our_memory = pinned_data((cuhold_pinned){ours.id[PINNED]});
  uint8_t *their_memory = pinned_data((cuhold_pinned){theirs.id[PINNED]});
  cuhold_device device;
  cuhold_watch watch;
  outcome watched = {0};
  memset(our_memory, 0x3c, 64);
  memset(their_memory, 0x4d, 64);

  hold held = hold_stream(&gpu, gpu.stream);
  OK(launch(gpu.stream, gpu.poke, 1, ARGS(cuhold_arg_u64(8))));
  OK(launch(gpu.stream, gpu.nothing, 1, NULL, 0));
  OK(cuhold_watch_callback(gpu.stream.id, CUHOLD_WHEN_DONE, keep_outcome, &watched, &watch));
  pthread_t waiting = start_thread(wait_until_lost, &gpu);
  OK(launch(held.releaser, gpu.set_flag, 1, ARGS(cuhold_arg_buffer(held.flags))));
  join_thread(waiting);
  EVENTUALLY(watched.fired);
  EQUAL(watched.status, CUHOLD_ERR_DEVICE_LOST);
  CHECK(strstr(watched.message, FAULT_CAUSE));

  const unsigned groups = WAITS | QUEUES | STARTS | WATCHES | TAKES(DEVICE);
  check_calls_fail(&ours, groups, CUHOLD_ERR_DEVICE_LOST, FAULT_CAUSE);
  EVENTUALLY(cuhold_device_wait(bystander.device, 0) == CUHOLD_ERR_DEVICE_LOST);
  check_calls_fail(&theirs, groups, CUHOLD_ERR_DEVICE_LOST, FAULT_CAUSE);
  cuhold_instance latecomer = new_instance();
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_device_open(gpu.instance, 0, &device), FAULT_CAUSE);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_device_open(latecomer, 0, &device), FAULT_CAUSE);
  CHECK(pinned_data((cuhold_pinned){ours.id[PINNED]}) == our_memory);
  CHECK(all_bytes_are(our_memory, 0x3c, 64));

  for (int kind = 0; kind < KINDS; kind++) OK(cuhold_close(ours.id[kind]));
  OK(cuhold_shutdown(latecomer, PATIENCE_MS));
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  CHECK(all_bytes_are(their_memory, 0x4d, 64));
  finish(bystander.instance);
}

TEST(a_fault_loses_the_device_with_its_cause_and_shutdown_returns, ANY) {
  rig gpu = open_rig();
  handles h = new_handles(&gpu);
  uint8_t *memory = memset(pinned_data((cuhold_pinned){h.id[PINNED]}), 0x3c, 64);
  fault(&gpu);
  check_calls_fail(&h, WAITS | QUEUES | STARTS | WATCHES | TAKES(DEVICE), CUHOLD_ERR_DEVICE_LOST, FAULT_CAUSE);
  CHECK(all_bytes_are(memory, 0x3c, 64));
  for (int kind = 0; kind < KINDS; kind++) {
    if (kind != PINNED) FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_check(h.id[kind]), FAULT_CAUSE);
    OK(cuhold_close(h.id[kind]));
  }
  finish(gpu.instance);
}

TEST(a_fault_loses_every_instance_of_the_process, IN_PROCESS) { check_fault_loses_both(0); }

TEST(a_fault_loses_the_other_gpus_too, TWO_GPUS | IN_PROCESS) { check_fault_loses_both(1); }

TEST(calls_keep_their_deadlines_while_the_driver_hangs, SIM) {
  rig gpu = open_rig();
  cuhold_buffer buffer = new_buffer(gpu.device, 4), spare = new_buffer(gpu.device, 4);
  cuhold_event event = new_event(gpu.device);
  int32_t value;
  double ms;
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  sim_inject("cuLaunchKernel", 1, 0, CUHOLD_SIM_HANG);
  OK(add_to(&gpu, gpu.stream, buffer, 4));
  OK(cuhold_event_record(event, gpu.stream));
  EVENTUALLY(sim_count("injected") == 1);

  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(gpu.stream, MOMENT_MS), text("%d ms", MOMENT_MS));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_device_wait(gpu.device, MOMENT_MS));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_event_wait(event, MOMENT_MS));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_event_elapsed(event, event, MOMENT_MS, &ms));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_download(gpu.stream, buffer, 0, &value, 4, MOMENT_MS));
  EQUAL(properties_of(gpu.device).ordinal, 0);
  OK(cuhold_close(new_kernel(gpu.module, "echo").id));
  OK(cuhold_close(spare.id));

  sim_release();
  EQUAL(first_int(gpu.stream, buffer), 4);
  finish(gpu.instance);
}

static void hang_in(const char *function) { sim_inject(function, 1, 0, CUHOLD_SIM_HANG); }

// Ends the hang, and checks that what the driver then makes is destroyed.
static void check_undone(cuhold_device device, const char *counter, int64_t before) {
  cuhold_memory_info memory = CUHOLD_MEMORY_INFO_INIT;
  sim_release();
  EVENTUALLY(cuhold_device_memory(device, &memory) == CUHOLD_OK && memory.buffer_bytes + memory.pinned_bytes == 0);
  sleep_ms(MOMENT_MS);
  EVENTUALLY(sim_count(counter) == before);
}

#define CHECK_MAKES_NOTHING(function, counter, type, call) \
  do {                                                     \
    int64_t before = sim_count(counter);                   \
    type out = {1};                                        \
    hang_in(function);                                     \
    FAILS(CUHOLD_ERR_TIMEOUT, call);                       \
    EQUAL(out.id, 0);                                      \
    check_undone(device, counter, before);                 \
  } while (0)

TEST(a_create_that_times_out_makes_nothing, SIM) {
  cuhold_instance instance;
  cuhold_device device = new_impatient_device(&instance);
  cuhold_memory_info memory = CUHOLD_MEMORY_INFO_INIT;
  cuhold_report report = CUHOLD_REPORT_INIT;
  blob ptx = read_file(MEAN);
  CHECK_MAKES_NOTHING("cuStreamCreate", "streams", cuhold_stream, cuhold_stream_create(device, &out));
  CHECK_MAKES_NOTHING("cuMemCreate", "allocations", cuhold_buffer, cuhold_buffer_alloc(device, MiB, &out));
  CHECK_MAKES_NOTHING("cuMemHostRegister_v2", "registrations", cuhold_pinned, cuhold_pinned_alloc(device, MiB, &out));
  CHECK_MAKES_NOTHING("cuModuleLoadDataEx", "modules", cuhold_module,
                      cuhold_module_load(device, ptx.data, ptx.bytes, &out));
  hang_in("cuMemGetInfo_v2");
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_device_memory(device, &memory));
  sim_release();
  OK(cuhold_shutdown_report(instance, PATIENCE_MS, &report));
  EQUAL(report.left_open, 1);
  check_no_leaks();
}

static void time_out_opening(void *function) {
  cuhold_options options = CUHOLD_OPTIONS_INIT;
  cuhold_instance instance;
  cuhold_device device;
  options.call_timeout_ms = MOMENT_MS;
  hang_in(function);
  OK(cuhold_init(&options, &instance));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_device_open(instance, 0, &device));
  EVENTUALLY(sim_count("injected") == 1);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_device_open(instance, 0, &device));
  sim_release();
  rig gpu = open_rig();
  check_usable(&gpu);
  OK(cuhold_shutdown(instance, PATIENCE_MS));
  finish(gpu.instance);
}

TEST(an_open_that_times_out_leaves_no_context, SIM) {
  EQUAL(run_child(time_out_opening, "cuInit"), 0);
  EQUAL(run_child(time_out_opening, "cuDevicePrimaryCtxRetain"), 0);
}

TEST(a_loss_that_leaves_work_running_frees_nothing_under_it, SIM) {
  enum { OPERATING_SYSTEM_ERROR = 304 };
  rig gpu = open_rig_with(OPTIONS(.mode = CUHOLD_MODE_IN_PROCESS), 0);
  cuhold_buffer counter = new_buffer(gpu.device, 4);
  int64_t before = sim_count("calls:cuLaunchKernel");
  OK(spin_for(&gpu, gpu.stream, 500));
  OK(add_to(&gpu, gpu.stream, counter, 1));
  EVENTUALLY(sim_count("calls:cuLaunchKernel") == before + 2);
  sim_inject("cuCtxGetId", 1, OPERATING_SYSTEM_ERROR, CUHOLD_SIM_ALWAYS);
  // On a slow machine the work may end first, and it takes more to meet the failure.
  EVENTUALLY(add_to(&gpu, gpu.stream, counter, 1) == CUHOLD_ERR_DEVICE_LOST);
  finish(gpu.instance);
}
