// A standby has the durable things before they are needed, and keeps up as they change.
#include "durable.h"

#define WITH_STANDBY .mode = CUHOLD_MODE_ISOLATED, .flags = CUHOLD_STANDBY
#define LOGS(n, process, expected) EVENTUALLY(strcmp(log_of(&(n), process), expected) == 0)

TEST(it_has_made_the_objects_by_the_time_that_health_names_it, ANY) {
  rig gpu = OPEN_DURABLE(WITH_STANDBY);
  nursery n = open_nursery(&gpu, NODES(1));
  cuhold_buffer buffer = new_int(&gpu, 1);
  standby_of(gpu.device);
  cuhold_object child = new_child(&n, new_root(&n, buffer, "a"), buffer, "b");
  for (mishap how = FAULTED; how < HUNG; how++) {
    const pid_t standby = standby_of(gpu.device);
    SAME_TEXT(log_of(&n, standby), "+a+b");
    survive(&gpu, how);
    EQUAL(worker_of(gpu.device), standby);
    EQUAL(ASK(n, "sum", child), 2);
    SAME_TEXT(log_of(&n, standby), "+a+b");
  }
  close_durable(&gpu);
}

TEST(it_takes_over_with_no_loading_or_mapping, SIM) {
  rig gpu = OPEN_DURABLE(WITH_STANDBY);
  cuhold_kernel next = new_kernel(new_durable_module(&gpu, OWN_KERNELS), "next");
  cuhold_buffer small = new_int(&gpu, 7), large = new_noise(&gpu, 3 * MiB, 1);
  const pid_t standby = standby_of(gpu.device);
  EQUAL(sim_count("modules"), 2 * 2);
  EQUAL(sim_count("shared_handles"), 2 * sim_count("shared_memories"));
  // The next standby is held at its start, so that its calls are not counted.
  sim_inject("cuInit", 1, 0, CUHOLD_SIM_HANG);
  static const char *const slow[] = {"calls:cuModuleLoadDataEx", "calls:cuFuncLoad",
                                     "calls:cuMemImportFromShareableHandle"};
  int64_t before[COUNT(slow)];
  for (size_t i = 0; i < COUNT(slow); i++) CHECK((before[i] = sim_count(slow[i])) > 0);
  survive(&gpu, FAULTED);
  EQUAL(worker_of(gpu.device), standby);
  EQUAL(result_of(&gpu, next, small), 8);
  check_noise(&gpu, large, 3 * MiB, 1);
  for (size_t i = 0; i < COUNT(slow); i++) check_equal(__FILE__, __LINE__, slow[i], sim_count(slow[i]), before[i]);
  sim_release();
  close_durable(&gpu);
}

TEST(health_does_not_name_it_while_it_lacks_something, SIM) {
  rig gpu = OPEN_DURABLE(WITH_STANDBY);
  const pid_t standby = standby_of(gpu.device);
  sim_inject("cuMemImportFromShareableHandle", 1, 0, CUHOLD_SIM_HANG);
  cuhold_buffer buffer = new_int(&gpu, 7);
  EQUAL(health_of(gpu.device).standby_pid, 0);
  EVENTUALLY(sim_count("injected") == 1);
  EQUAL(health_of(gpu.device).standby_pid, 0);
  EQUAL(first_int(gpu.stream, buffer), 7);
  sim_release();
  EQUAL(standby_of(gpu.device), standby);
  close_durable(&gpu);
}

TEST(it_makes_an_object_again_after_its_buffer_is_written, ANY) {
  rig gpu = OPEN_DURABLE(WITH_STANDBY);
  nursery n = open_nursery(&gpu, NODES(1));
  cuhold_buffer fixed = new_int(&gpu, 100), changing = new_int(&gpu, 1);
  cuhold_object leaf = new_child(&n, new_child(&n, new_root(&n, fixed, "a"), changing, "b"), fixed, "c");
  const pid_t standby = standby_of(gpu.device);
  put_int(&gpu, changing, 2);
  LOGS(n, standby, "+a+b+c-c-b+b+c");
  survive(&gpu, FAULTED);
  EQUAL(ASK(n, "sum", leaf), 202);
  SAME_TEXT(log_of(&n, standby), "+a+b+c-c-b+b+c");
  close_durable(&gpu);
}

TEST(it_does_so_for_an_object_that_has_only_a_texture_over_the_buffer, ANY) {
  rig gpu = OPEN_DURABLE(WITH_STANDBY);
  nursery n = open_nursery(&gpu, NODES(1));
  cuhold_buffer buffer = new_int(&gpu, 1);
  const cuhold_arg args[] = {cuhold_arg_texture(new_line_texture(buffer)), cuhold_arg_u64(address_of(&gpu, buffer)),
                             TEXT(n.folder)};
  cuhold_object viewer;
  OK(cuhold_function_call_durable(gpu.stream, function_of(&n, "make_viewer"), args, COUNT(args), PATIENCE_MS, &viewer));
  SAME_TEXT(log_of(&n, standby_of(gpu.device)), "+v");
  put_int(&gpu, buffer, 2);
  survive(&gpu, FAULTED);
  EQUAL(ASK(n, "sum", viewer), 2);
  close_durable(&gpu);
}

TEST(it_lets_go_of_what_is_closed, ANY) {
  rig gpu = OPEN_DURABLE(WITH_STANDBY);
  nursery n = open_nursery(&gpu, NODES(1));
  cuhold_buffer buffer = new_int(&gpu, 1);
  cuhold_object a = new_root(&n, buffer, "a"), b = new_child(&n, a, buffer, "b");
  cuhold_module module = new_durable_module(&gpu, OWN_KERNELS);
  cuhold_buffer step = variable_of(module, "step");
  const pid_t standby = standby_of(gpu.device);
  const uint64_t ids[] = {buffer.id, a.id, module.id, step.id, b.id};
  for (size_t i = 0; i < COUNT(ids); i++) OK(cuhold_close(ids[i]));
  LOGS(n, standby, "+a+b-b-a");
  if (simulated) EVENTUALLY(sim_count("shared_memories") == 0 && sim_count("modules") == 2);
  close_durable(&gpu);
}

static bool has_other_worker(const rig *gpu, pid_t dead) {
  const cuhold_health health = health_of(gpu->device);
  return health.state == CUHOLD_STATE_HEALTHY && (pid_t)health.worker_pid != dead;
}

TEST(one_that_dies_costs_nothing_durable, ANY) {
  rig gpu = OPEN_DURABLE(WITH_STANDBY);
  nursery n = open_nursery(&gpu, NODES(1));
  cuhold_object object = new_root(&n, new_int(&gpu, 7), "a");
  const unsigned handles = take_census(&gpu, 0).all;
  for (int is_noticed = 0; is_noticed < 2; is_noticed++) {
    const pid_t standby = standby_of(gpu.device);
    EQUAL(kill(standby, SIGKILL), 0);
    if (is_noticed) EVENTUALLY(health_of(gpu.device).standby_pid == 0);
    lose(&gpu, KILLED);
    // It may take over before its death is known.
    EVENTUALLY((restart(&gpu), has_other_worker(&gpu, standby)));
    EQUAL(ASK(n, "sum", object), 7);
    EQUAL(take_census(&gpu, 0).all, handles);
  }
  close_durable(&gpu);
}

TEST(nor_does_one_that_faults_as_it_maps_a_buffer, SIM) {
  rig gpu = OPEN_DURABLE(WITH_STANDBY);
  standby_of(gpu.device);
  sim_inject("cuMemImportFromShareableHandle", 1, 0, CUHOLD_SIM_FAULT);
  cuhold_buffer buffer = new_int(&gpu, 7);
  EVENTUALLY(sim_count("injected") == 1);
  EQUAL(first_int(gpu.stream, buffer), 7);
  lose(&gpu, KILLED);
  restart(&gpu);
  EQUAL(first_int(gpu.stream, buffer), 7);
  close_durable(&gpu);
}

typedef struct {
  const nursery *n;
  cuhold_object object;
  cuhold_buffer made;
  int tries;
} hook_state;

static int32_t use_and_fail_once(void *context, cuhold_device device) {
  hook_state *hook = context;
  EQUAL(ASK(*hook->n, "bump", hook->object), 1);
  if (hook->tries++ == 0) return OK(cuhold_buffer_alloc_durable(device, 4, &hook->made)), 1;
  return 0;
}

TEST(a_restore_hook_finds_them_there_at_each_try, ANY) {
  rig gpu = OPEN_DURABLE(WITH_STANDBY);
  nursery n = open_nursery(&gpu, NODES(1));
  hook_state hook = {&n, .object = new_root(&n, new_int(&gpu, 7), "a")};
  OK(cuhold_device_auto_restart(gpu.device, use_and_fail_once, NULL, &hook));
  await_standby(&gpu);
  OK(cuhold_device_abort(gpu.device));
  restart(&gpu);
  EQUAL(hook.tries, 2);
  EQUAL(ASK(n, "sum", hook.object), 7);
  EQUAL(first_int(gpu.stream, hook.made), 0);
  close_durable(&gpu);
}
