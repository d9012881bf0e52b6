// Restoring a device from an event loop, through a watch for CUHOLD_WHEN_RESTORING.
#include "recovery.h"

static cuhold_watch watch_restoring(cuhold_device device, outcome *due) {
  cuhold_watch restoring;
  OK(cuhold_watch_callback(device.id, CUHOLD_WHEN_RESTORING, keep_outcome, due, &restoring));
  return restoring;
}

// Loses the device, and returns when the restoring is due.
static void lose_and_restart(const rig *gpu, outcome *due) {
  OK(cuhold_device_abort(gpu->device));
  OK(cuhold_device_restart(gpu->device, PATIENCE_MS));
  EVENTUALLY(due->fired);
  EQUAL(due->status, CUHOLD_OK);
  EQUAL(health_of(gpu->device).state, CUHOLD_STATE_RESTARTING);
}

static void *restart_times_out(void *device) {
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_device_restart(*(cuhold_device *)device, MOMENT_MS), "restore hook");
  return NULL;
}

TEST(a_restart_ends_only_when_the_host_has_reported, ANY) {
  rig gpu = OPEN_ISOLATED();
  outcome due = {0}, restarted = {0};
  pthread_t other;
  cuhold_watch restoring = watch_restoring(gpu.device, &due);
  watch(gpu.device, CUHOLD_WHEN_RESTARTED, &restarted);
  FAILS(CUHOLD_ERR_CLOSED, cuhold_watch_restored(restoring, NULL), "has not fired");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_watch_restored((cuhold_watch){gpu.device.id}, NULL), "watch");
  lose_and_restart(&gpu, &due);

  equip(&gpu);
  check_usable(&gpu);
  EQUAL(pthread_create(&other, NULL, restart_times_out, &gpu.device) || pthread_join(other, NULL), 0);
  CHECK(!restarted.fired);
  OK(cuhold_watch_restored(restoring, NULL));
  EVENTUALLY(restarted.fired);
  EQUAL(restarted.status, CUHOLD_OK);
  EQUAL(health_of(gpu.device).restarts, 1);
  check_usable(&gpu);
  FAILS(CUHOLD_ERR_CLOSED, cuhold_watch_restored(restoring, NULL), "too late");
  finish(gpu.instance);
}

TEST(each_try_after_a_failure_has_a_fresh_worker_until_the_restart_gives_up, SIM) {
  rig gpu = OPEN_ISOLATED();
  outcome due[6] = {0}, restarted = {0};
  pid_t earlier = worker_of(gpu.device);
  cuhold_watch restoring = watch_restoring(gpu.device, &due[0]);
  watch(gpu.device, CUHOLD_WHEN_RESTARTED, &restarted);
  lose_and_restart(&gpu, &due[0]);
  for (int try = 0; try < 5; try++) {
    EVENTUALLY(due[try].fired);
    CHECK(worker_of(gpu.device) != earlier);
    earlier = worker_of(gpu.device);
    EQUAL(health_of(gpu.device).buffer_bytes, 0);
    new_buffer(gpu.device, 4);
    cuhold_watch next = watch_restoring(gpu.device, &due[try + 1]);
    OK(cuhold_watch_restored(restoring, "the weights are missing"));
    restoring = next;
  }
  EVENTUALLY(restarted.fired);
  EQUAL(restarted.status, CUHOLD_ERR_DEVICE_LOST);
  SAYS(restarted.message, "5 tries");
  SAYS(restarted.message, "the restore hook failed: the weights are missing");
  CHECK(health_of(gpu.device).state == CUHOLD_STATE_FAILED && !due[5].fired);
  finish(gpu.instance);
  EQUAL(due[5].status, CUHOLD_ERR_CLOSED);
}

TEST(a_loss_while_the_host_restores_costs_a_try, ANY) {
  rig gpu = OPEN_ISOLATED();
  outcome due = {0}, again = {0};
  cuhold_watch restoring = watch_restoring(gpu.device, &due);
  lose_and_restart(&gpu, &due);
  equip(&gpu);
  fault(&gpu);
  cuhold_watch next = watch_restoring(gpu.device, &again);
  sleep_ms(2 * MOMENT_MS);
  CHECK(!again.fired);
  OK(cuhold_watch_restored(restoring, NULL));
  EVENTUALLY(again.fired);
  OK(cuhold_watch_restored(next, NULL));
  EVENTUALLY(health_of(gpu.device).state == CUHOLD_STATE_HEALTHY);
  finish(gpu.instance);
}

TEST(a_host_that_never_reports_fails_the_restart_and_holds_up_no_shutdown, SIM) {
  rig gpu = OPEN_ISOLATED(.call_timeout_ms = 2000);
  outcome due = {0}, again = {0}, restarted = {0};
  cuhold_watch restoring = watch_restoring(gpu.device, &due);
  watch(gpu.device, CUHOLD_WHEN_RESTARTED, &restarted);
  lose_and_restart(&gpu, &due);
  watch_restoring(gpu.device, &again);
  EVENTUALLY(restarted.fired);
  EQUAL(restarted.status, CUHOLD_ERR_DEVICE_LOST);
  SAYS(restarted.message, "timed out after 2000 ms");
  CHECK(health_of(gpu.device).state == CUHOLD_STATE_FAILED && !again.fired);
  FAILS(CUHOLD_ERR_CLOSED, cuhold_watch_restored(restoring, NULL), "too late");

  lose_and_restart(&gpu, &again);
  finish(gpu.instance);
}

TEST(a_cancelled_watch_is_not_waited_for, ANY) {
  rig gpu = OPEN_ISOLATED();
  outcome due = {0};
  OK(cuhold_close(watch_restoring(gpu.device, &due).id));
  OK(cuhold_device_abort(gpu.device));
  recover(&gpu);
  CHECK(health_of(gpu.device).state == CUHOLD_STATE_HEALTHY && !due.fired);
  finish(gpu.instance);
}
