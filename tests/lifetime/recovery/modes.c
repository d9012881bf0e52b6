// Where each mode drives the GPU from, and what it does after a fault or a hang.
#include "recovery.h"

static void check_in_process(cuhold_device device) {
  EQUAL(health_of(device).mode, CUHOLD_MODE_IN_PROCESS);
  EQUAL(health_of(device).worker_pid, 0);
}

TEST(isolated_mode_has_a_worker_for_each_instance_and_never_loads_the_driver, ANY) {
  rig gpu = OPEN_ISOLATED(), other = OPEN_ISOLATED();
  CHECK(worker_of(gpu.device) != worker_of(other.device));
  EQUAL(worker_of(new_device(gpu.instance, 0)), worker_of(gpu.device));
  fault(&gpu);
  check_usable(&other);
  recover(&gpu);
  EQUAL(health_of(other.device).restarts, 0);
  CHECK(maps_file("libcuhold.so") && !maps_file("libcuda") && !maps_file("libcuhold_sim"));
  OK(cuhold_shutdown(other.instance, PATIENCE_MS));
  finish(gpu.instance);
}

TEST(in_isolated_mode_a_fault_spares_the_instances_other_gpu, TWO_GPUS) {
  rig gpu = OPEN_ISOLATED(), second = {.instance = gpu.instance, .device = new_device(gpu.instance, 1)};
  equip(&second);
  CHECK(worker_of(gpu.device) != worker_of(second.device));
  fault(&second);
  check_usable(&gpu);
  recover(&second);
  EQUAL(properties_of(second.device).ordinal, 1);
  finish(gpu.instance);
}

TEST(the_variable_or_a_watchdog_chooses_a_worker_and_the_option_comes_first, ANY) {
  setenv("CUHOLD_MODE", "isolated", 1);
  rig all[] = {open_rig(), OPEN(.mode = CUHOLD_MODE_AUTO, .hang_timeout_ms = PATIENCE_MS),
               OPEN(.mode = CUHOLD_MODE_AUTO), OPEN(.mode = CUHOLD_MODE_IN_PROCESS, .hang_timeout_ms = PATIENCE_MS)};
  for (size_t i = 0; i < COUNT(all); i++) {
    EQUAL(health_of(all[i].device).mode, i < 2 ? CUHOLD_MODE_ISOLATED : CUHOLD_MODE_IN_PROCESS);
    check_usable(&all[i]);
    OK(cuhold_shutdown(all[i].instance, PATIENCE_MS));
  }
  check_no_leaks();
}

TEST(in_auto_mode_a_restart_after_a_fault_moves_to_a_worker, ANY) {
  rig gpu = OPEN(.mode = CUHOLD_MODE_AUTO);
  cuhold_stream old = gpu.stream;
  check_in_process(gpu.device);
  fault(&gpu);
  recover(&gpu);
  pid_t first = worker_of(gpu.device);
  FAILS(CUHOLD_ERR_STALE, cuhold_check(old.id));
  fault(&gpu);
  recover(&gpu);
  CHECK(worker_of(gpu.device) != first);

  rig latecomer = OPEN(.mode = CUHOLD_MODE_AUTO);
  CHECK(is_alive(worker_of(latecomer.device)));
  OK(cuhold_shutdown(latecomer.instance, PATIENCE_MS));
  finish(gpu.instance);
}

TEST(in_auto_mode_another_librarys_fault_leads_to_a_worker, SIM) {
  EQUAL(DRIVER(cuCtxSetCurrent, retain_context(0)), 0);
  sim_inject("cuCtxSynchronize", 1, 0, CUHOLD_SIM_FAULT);
  CHECK(DRIVER(cuCtxSynchronize) != 0);
  rig gpu = OPEN(.mode = CUHOLD_MODE_AUTO);
  CHECK(is_alive(worker_of(gpu.device)));
  check_usable(&gpu);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

TEST(in_auto_mode_a_restart_after_an_abort_moves_to_a_worker_and_abandons_the_context, ANY) {
  rig gpu = OPEN(.mode = CUHOLD_MODE_AUTO), bystander = OPEN(.mode = CUHOLD_MODE_AUTO);
  cuhold_report report = CUHOLD_REPORT_INIT;
  static visit after_kernel;
  get_stuck(&gpu);
  // An abort that came before the driver had the kernel would leave nothing stuck, and so abandon nothing.
  OK(cuhold_stream_call(gpu.stream, stream_visit, &after_kernel, NULL, 0));
  EVENTUALLY(after_kernel.runs == 1);
  OK(cuhold_device_abort(gpu.device));
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_stream_wait(gpu.stream, PATIENCE_MS), "cuhold_device_abort", "spin");
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_check(bystander.stream.id), "another instance");
  recover(&gpu);
  CHECK(is_alive(worker_of(gpu.device)));
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  OK(cuhold_shutdown_report(bystander.instance, PATIENCE_MS, &report));
  CHECK(report.abandoned > 0 && report.contexts == 0);
  if (simulated) CHECK(sim_count("own:releases") == 0 && sim_count("running") == 1);
}

static void check_lost_for_good(const rig *gpu, const char *cause) {
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_device_restart(gpu->device, PATIENCE_MS), "in-process", "isolated");
  cuhold_health health = health_of(gpu->device);
  EQUAL(health.state, CUHOLD_STATE_FAILED);
  SAYS(health.cause, cause);
  check_in_process(gpu->device);
  OK(cuhold_shutdown(gpu->instance, PATIENCE_MS));
}

TEST(in_process_a_fault_is_for_good, ANY) {
  rig gpu = OPEN(.mode = CUHOLD_MODE_IN_PROCESS);
  fault(&gpu);
  check_lost_for_good(&gpu, FAULT_CAUSE);
}

TEST(in_process_a_stuck_kernel_is_for_good, ANY) {
  rig gpu = OPEN(.mode = CUHOLD_MODE_IN_PROCESS, .hang_timeout_ms = HANG_MS);
  get_stuck(&gpu);
  await_loss(gpu.device, "hang_timeout_ms");
  check_lost_for_good(&gpu, "spin");
}

TEST(in_process_a_stuck_driver_call_is_for_good, SIM) {
  rig gpu = OPEN(.mode = CUHOLD_MODE_IN_PROCESS, .hang_timeout_ms = HANG_MS);
  cuhold_stream stream;
  sim_inject("cuStreamCreate", 1, 0, CUHOLD_SIM_HANG);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_stream_create(gpu.device, &stream), "hang_timeout_ms");
  check_lost_for_good(&gpu, "driver");
}

TEST(a_worker_refuses_the_calls_for_hosts_with_cuda_code, ANY) {
  rig gpu = OPEN_ISOLATED();
  visit refused = {.then = must_not_happen, .context = "the host's code ran for a call that had failed"};
  cuhold_buffer buffer = new_buffer(gpu.device, 4);
  cuhold_adopted adopted;
  uint64_t pointer;
#define REFUSED(call) FAILS(CUHOLD_ERR_UNSUPPORTED, call, "worker", "CUHOLD_MODE_IN_PROCESS")
  REFUSED(cuhold_enter(gpu.device));
  REFUSED(cuhold_adopt(gpu.device, destructor_visit, &refused, NULL, 0, &adopted));
  REFUSED(cuhold_stream_call(gpu.stream, stream_visit, &refused, &buffer, 1));
  REFUSED(cuhold_buffer_pointer(buffer, &pointer));
  check_usable(&gpu);
  finish(gpu.instance);
}

TEST(the_memory_limit_holds_in_both_modes_and_starts_afresh_after_a_restart, ANY) {
  rig gpu = OPEN(.mode = CUHOLD_MODE_AUTO, .memory_limit = 8 * MiB);
  for (int round = 0; round < 2; round++) {
    cuhold_buffer refused;
    EQUAL(health_of(gpu.device).mode, round ? CUHOLD_MODE_ISOLATED : CUHOLD_MODE_IN_PROCESS);
    new_buffer(gpu.device, 8 * MiB);
    FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_buffer_alloc(gpu.device, 1, &refused), "memory_limit", "8");
    EQUAL(health_of(gpu.device).buffer_bytes, 8 * MiB);
    if (round == 0) fault(&gpu), recover(&gpu);
  }
  finish(gpu.instance);
}
