// Health, abort, and notice of loss and restart.
#include "recovery.h"

#include <poll.h>

TEST(health_counts_memory_and_unfinished_work, ANY) {
  rig gpu = OPEN_ISOLATED();
  cuhold_buffer counter = new_buffer(gpu.device, 1000);
  new_pinned(gpu.device, 3000);
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  cuhold_health health = health_of(gpu.device);
  CHECK(health.state == CUHOLD_STATE_HEALTHY && health.restarts == 0 && health.standby_pid == 0 && !health.cause[0]);
  CHECK(health.buffer_bytes == 1000 && health.pinned_bytes == 3000);
  EQUAL(health.busy_streams + health.unfinished_commands, 0);

  get_stuck(&gpu);
  for (int i = 0; i < 5; i++) OK(add_to(&gpu, gpu.stream, counter, 1));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_stream_wait(gpu.stream, MOMENT_MS));
  health = health_of(gpu.device);
  EQUAL(health.state, CUHOLD_STATE_HEALTHY);
  EQUAL(health.busy_streams, 1);
  EQUAL(health.unfinished_commands, 6);

  OK(cuhold_device_abort(gpu.device));
  health = health_of(gpu.device);
  EQUAL(health.state, CUHOLD_STATE_LOST);
  EQUAL(health.busy_streams + health.unfinished_commands, 0);
  EVENTUALLY(health_of(gpu.device).worker_pid == 0);
  OK(cuhold_device_restart(gpu.device, PATIENCE_MS));
  health = health_of(gpu.device);
  CHECK(health.state == CUHOLD_STATE_HEALTHY && health.restarts == 1 && health.buffer_bytes == 0);
  SAYS(health.cause, "cuhold_device_abort");
  finish(gpu.instance);
}

static void *wait_for_the_abort(void *gpu) {
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_stream_wait(((rig *)gpu)->stream, CUHOLD_FOREVER), "cuhold_device_abort");
  return NULL;
}

static void block_the_driver(void *mode) {
  rig gpu = OPEN(.mode = *(uint32_t *)mode);
  sim_inject(NULL, 1, 0, CUHOLD_SIM_HANG | CUHOLD_SIM_ALWAYS);
  OK(launch(gpu.stream, gpu.nothing, 1, NULL, 0));
  pthread_t waiting = start_thread(wait_for_the_abort, &gpu);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_device_wait(gpu.device, MOMENT_MS));
  EQUAL(health_of(gpu.device).unfinished_commands, 1);
  OK(cuhold_device_abort(gpu.device));
  join_thread(waiting);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

TEST(while_the_driver_blocks_for_good_health_answers_and_abort_frees_the_waiters, SIM) {
  EQUAL(run_child(block_the_driver, &(uint32_t){CUHOLD_MODE_ISOLATED}), 0);
  EQUAL(run_child(block_the_driver, &(uint32_t){CUHOLD_MODE_IN_PROCESS}), 0);
}

static const char ASSERTS[] =
    ".version 8.0\n.target sm_52\n.address_size 64\n"
    ".extern .func __assertfail(.param .b64 m, .param .b64 f, .param .b32 l, .param .b64 n, .param .b64 s);\n"
    ".global .align 1 .b8 words[3] = {110, 111, 0};\n"
    ".visible .entry insist() {\n .reg .b64 %rd<3>;\n mov.u64 %rd1, words;\n cvta.global.u64 %rd2, %rd1;\n {\n"
    " .param .b64 p0;\n .param .b64 p1;\n .param .b32 p2;\n .param .b64 p3;\n .param .b64 p4;\n"
    " st.param.b64 [p0+0], %rd2;\n st.param.b64 [p1+0], %rd2;\n st.param.b32 [p2+0], 1;\n"
    " st.param.b64 [p3+0], %rd2;\n st.param.b64 [p4+0], 1;\n"
    " call.uni __assertfail, (p0, p1, p2, p3, p4);\n }\n ret;\n}\n";

TEST(a_fault_or_a_failed_assertion_is_noticed_with_no_wait_and_keeps_its_first_cause, ANY) {
  rig gpu = OPEN_ISOLATED();
  cuhold_module module;
  OK(launch(gpu.stream, gpu.poke, 7, ARGS(cuhold_arg_u64(8))));
  await_loss(gpu.device, FAULT_CAUSE);
  cuhold_health first = health_of(gpu.device);
  SAYS(first.cause, text("\"poke\" (grid [1, 1, 1], block [7, 1, 1], 0 bytes of dynamic shared memory) on stream %#lx",
                         gpu.stream.id));
  OK(cuhold_device_abort(gpu.device));
  EVENTUALLY(health_of(gpu.device).worker_pid == 0);
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_check(gpu.stream.id), first.cause);
  recover(&gpu);

  OK(cuhold_module_load(gpu.device, ASSERTS, sizeof ASSERTS, &module));
  OK(launch(gpu.stream, new_kernel(module, "insist"), 1, NULL, 0));
  await_loss(gpu.device, "CUDA_ERROR_ASSERT");
  await_loss(gpu.device, "\"insist\"");
  finish(gpu.instance);
}

TEST(the_cause_names_a_kernel_whose_handles_were_closed, ANY) {
  rig gpu = OPEN_ISOLATED();
  const cuhold_kernel kernels[] = {gpu.nothing, gpu.add, gpu.spin, gpu.await_flag, gpu.set_flag, gpu.poke};
  get_stuck(&gpu);
  for (size_t i = 0; i < COUNT(kernels); i++) OK(cuhold_close(kernels[i].id));
  OK(cuhold_close(gpu.module.id));
  OK(cuhold_close(gpu.stream.id));
  EQUAL(kill(worker_of(gpu.device), SIGKILL), 0);
  await_loss(gpu.device, "\"spin\"");
  finish(gpu.instance);
}

static void check_told(outcome *told, cuhold_status status, const char *fact) {
  EVENTUALLY(told->fired);
  EQUAL(told->status, status);
  SAYS(told->message, fact);
}

TEST(watches_tell_of_a_loss_a_restart_and_a_shutdown, ANY) {
  rig gpu = OPEN_ISOLATED();
  outcome lost = {0}, already = {0}, restarted = {0}, cancelled = {0}, never_lost = {0}, never_restarted = {0};
  struct pollfd readable = {.events = POLLIN};
  cuhold_watch handle;
  cuhold_status status;
  watch(gpu.device, CUHOLD_WHEN_LOST, &lost);
  watch(gpu.device, CUHOLD_WHEN_RESTARTED, &restarted);
  OK(cuhold_watch_callback(gpu.device.id, CUHOLD_WHEN_RESTARTED, keep_outcome, &cancelled, &handle));
  check_usable(&gpu);
  OK(cuhold_device_restart(gpu.device, PATIENCE_MS));
  CHECK(!lost.fired && !restarted.fired);

  OK(launch(gpu.stream, gpu.poke, 1, ARGS(cuhold_arg_u64(8))));
  check_told(&lost, CUHOLD_ERR_DEVICE_LOST, FAULT_CAUSE);
  watch(gpu.device, CUHOLD_WHEN_LOST, &already);
  check_told(&already, CUHOLD_ERR_DEVICE_LOST, FAULT_CAUSE);
  OK(cuhold_close(handle.id));
  OK(cuhold_watch_descriptor(gpu.device.id, CUHOLD_WHEN_RESTARTED, &readable.fd, &handle));
  CHECK(poll(&readable, 1, MOMENT_MS) == 0 && !restarted.fired);

  recover(&gpu);
  check_told(&restarted, CUHOLD_OK, "");
  EQUAL(poll(&readable, 1, PATIENCE_MS), 1);
  CHECK(read(readable.fd, &status, sizeof status) == sizeof status && status == CUHOLD_OK);
  watch(gpu.device, CUHOLD_WHEN_LOST, &never_lost);
  watch(gpu.device, CUHOLD_WHEN_RESTARTED, &never_restarted);
  finish(gpu.instance);
  CHECK(never_lost.fired && never_restarted.fired && !cancelled.fired);
  CHECK(never_lost.status == CUHOLD_ERR_CLOSED && never_restarted.status == CUHOLD_ERR_CLOSED);
}

static void begin_a_restart(void *context, cuhold_status status) {
  cuhold_device device = *(cuhold_device *)context;
  EQUAL(status, CUHOLD_ERR_DEVICE_LOST);
  EQUAL(health_of(device).state, CUHOLD_STATE_LOST);
  FAILS(CUHOLD_ERR_WOULD_DEADLOCK, cuhold_device_restart(device, PATIENCE_MS));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_device_restart(device, 0));
}

TEST(a_callback_may_begin_a_restart_but_not_wait_for_it, SIM) {
  rig gpu = OPEN_ISOLATED();
  OK(cuhold_watch_callback(gpu.device.id, CUHOLD_WHEN_LOST, begin_a_restart, &gpu.device, &(cuhold_watch){0}));
  OK(cuhold_device_abort(gpu.device));
  EVENTUALLY(health_of(gpu.device).restarts == 1);
  equip(&gpu);
  check_usable(&gpu);
  finish(gpu.instance);
}

TEST(a_loss_names_kernels_as_their_source_does_and_streams_by_label, ANY) {
  static const char source[] = ".version 8.0\n.target sm_70\n.address_size 64\n"
                               ".visible .entry _ZN3ops4stopIfEEvv() { trap; }";
  rig gpu = OPEN_ISOLATED();
  cuhold_module module;
  OK(cuhold_module_load(gpu.device, source, strlen(source), &module));
  OK(cuhold_handle_label(gpu.stream.id, "decoder"));
  OK(launch(gpu.stream, new_kernel(module, "_ZN3ops4stopIfEEvv"), 1, NULL, 0));
  FAILS(CUHOLD_ERR_DEVICE_LOST, cuhold_stream_wait(gpu.stream, PATIENCE_MS), "\"ops::stop<float>\"", "\"decoder\"");
  for (int restarts = 0; restarts < 2; restarts++) {
    cuhold_health health = health_of(gpu.device);
    CHECK(health.suspect_count == 1 && health.suspects[0].stream == gpu.stream.id);
    SAME_BYTES(health.suspects[0].kernel, "ops::stop<float>", sizeof "ops::stop<float>");
    SAME_BYTES(health.suspects[0].label, "decoder", sizeof "decoder");
    OK(cuhold_device_restart(gpu.device, PATIENCE_MS));
  }
  finish(gpu.instance);
}
