// GPUs that are set up in unusual ways, and drivers that refuse things.
#include "recovery.h"

enum { CUDA_ERROR_NOT_SUPPORTED = 801, CUDA_ERROR_UNKNOWN = 999 };

static void note_no_standby(void *said, uint32_t level, const char *message) {
  (void)level;
  if (strstr(message, "has no standby") && (strstr(message, "exclusive-process") || strstr(message, "MPS")))
    *(atomic_bool *)said = true;
}

static void check_the_lost_context_goes_first(uint32_t mode) {
  atomic_bool has_said = false;
  rig gpu = {0};
  OK(cuhold_init(OPTIONS(.mode = mode, .flags = CUHOLD_STANDBY), &gpu.instance));
  OK(cuhold_log_listen(gpu.instance, CUHOLD_LOG_WARN, note_no_standby, &has_said));
  gpu.device = new_device(gpu.instance, 0);
  equip(&gpu);
  EVENTUALLY(has_said);
  for (int round = 1; round <= 2; round++) {
    cuhold_stream old = gpu.stream;
    uint8_t *pinned = pinned_data(new_pinned(gpu.device, 4));
    fault(&gpu);
    recover(&gpu);
    sleep_ms(MOMENT_MS);
    CHECK(is_mapped(pinned));
    FAILS(CUHOLD_ERR_STALE, cuhold_check(old.id));
    // No try has failed, and none has overlapped.
    EQUAL(sim_count("calls:cuDevicePrimaryCtxRetain"), 1 + round);
    EQUAL(sim_count("contexts"), 1);
  }
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

TEST(in_exclusive_mode_the_hosts_context_goes_before_a_worker_opens, SIM) {
  setenv("CUHOLD_SIM_EXCLUSIVE", "1", 1);
  check_the_lost_context_goes_first(CUHOLD_MODE_AUTO);
}

TEST(under_mps_there_is_no_standby_to_keep_the_server_from_recovering, SIM) {
  setenv("CUHOLD_SIM_MPS", "1", 1);
  check_the_lost_context_goes_first(CUHOLD_MODE_ISOLATED);
}

TEST(a_device_that_has_made_way_can_be_watched_until_it_is_restarted, SIM) {
  setenv("CUHOLD_SIM_EXCLUSIVE", "1", 1);
  rig gpu = OPEN(.mode = CUHOLD_MODE_AUTO);
  outcome lost = {0}, restarted = {0};
  watch(gpu.device, CUHOLD_WHEN_LOST, &lost);
  fault(&gpu);
  sim_inject("cuDevicePrimaryCtxRelease_v2", 1, 0, CUHOLD_SIM_HANG);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_device_restart(gpu.device, MOMENT_MS), "to be released");
  EVENTUALLY(lost.fired);
  watch(gpu.device, CUHOLD_WHEN_RESTARTED, &restarted);
  sim_release();
  EVENTUALLY(restarted.fired);
  OK(restarted.status);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

TEST(in_exclusive_mode_a_second_worker_is_told_why_it_cannot_open, SIM) {
  setenv("CUHOLD_SIM_EXCLUSIVE", "1", 1);
  rig gpu = OPEN_ISOLATED();
  cuhold_instance other;
  CHECK(properties_of(gpu.device).is_exclusive && !properties_of(gpu.device).has_mps);
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_ISOLATED), &other));
  FAILS(CUHOLD_ERR_DRIVER, cuhold_device_open(other, 0, &(cuhold_device){0}), "exclusive-process", "another process");
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));

  cuhold_pool pool;
  cuhold_health members[] = {CUHOLD_HEALTH_INIT, CUHOLD_HEALTH_INIT};
  OK(cuhold_pool_create(other, &(cuhold_pool_options){sizeof(cuhold_pool_options), .workers_per_gpu = 2}, &pool));
  for (int i = 0; i < 2; i++) OK(cuhold_pool_health(pool, i, &members[i]));
  int left_out = members[1].state == CUHOLD_STATE_FAILED;
  EQUAL(members[!left_out].state, CUHOLD_STATE_HEALTHY);
  SAYS(members[left_out].cause, "exclusive-process");
  finish(other);
}

TEST(in_auto_mode_a_restart_that_fails_in_the_host_goes_on_to_a_worker, SIM) {
  rig gpu = OPEN(.mode = CUHOLD_MODE_AUTO);
  cuhold_buffer buffer = new_buffer(gpu.device, 4);
  sim_inject("cuMemcpyDtoHAsync_v2", 1, CUDA_ERROR_UNKNOWN, CUHOLD_SIM_FAULT);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_download(gpu.stream, buffer, 0, &(int32_t){0}, 4, PATIENCE_MS), "(999)");
  recover(&gpu);
  worker_of(gpu.device);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

static void check_works_without(const char *function) {
  enum { BYTES = 9 * MiB };
  sim_inject(function, 1, CUDA_ERROR_NOT_SUPPORTED, CUHOLD_SIM_ALWAYS);
  for (uint32_t mode = CUHOLD_MODE_IN_PROCESS; mode <= CUHOLD_MODE_ISOLATED; mode++) {
    rig gpu = OPEN(.mode = mode);
    cuhold_buffer buffer = new_buffer(gpu.device, BYTES);
    cuhold_pinned pinned = new_pinned(gpu.device, BYTES);
    uint8_t *data = noise(BYTES, mode);
    check_usable(&gpu);
    OK(cuhold_upload(gpu.stream, buffer, 0, data, BYTES, PATIENCE_MS));
    OK(cuhold_download_pinned(gpu.stream, buffer, 0, pinned, 0, BYTES));
    check_contents(gpu.stream, buffer, 0, data, BYTES);
    SAME_BYTES(pinned_data(pinned), data, BYTES);
    free(data);
    finish(gpu.instance);
  }
}

TEST(a_driver_that_will_not_map_memory_still_serves, SIM) { check_works_without("cuMemCreate"); }

TEST(a_driver_that_will_not_register_host_memory_still_serves, SIM) { check_works_without("cuMemHostRegister_v2"); }
