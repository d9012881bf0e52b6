// Sharing a process with other instances and other CUDA libraries.
#include "../../harness/support.h"

#define WORD UINT64_C(0x1122334455667788)

TEST(two_instances_share_a_gpu_and_end_apart, IN_PROCESS) {
  rig first = open_rig(), second = open_rig();
  cuhold_buffer kept = new_buffer(second.device, 4);
  new_buffer(first.device, MiB);
  EQUAL(memory_of(second.device).buffer_bytes, 4);

  hold held = hold_stream(&second, second.stream);
  OK(add_to(&second, second.stream, kept, 9));
  check_usable(&first);
  OK(cuhold_device_wait(first.device, PATIENCE_MS));
  // Tearing one instance down must not stall the launch that the other's kernel awaits.
  cuhold_status status = cuhold_shutdown(first.instance, 4 * MOMENT_MS);
  if (status != CUHOLD_ERR_TIMEOUT) OK(status);
  release(held);
  OK(cuhold_shutdown(first.instance, PATIENCE_MS));

  EQUAL(first_int(second.stream, kept), 9);
  check_usable(&second);
  if (simulated) {
    EQUAL(sim_count("retains"), 1);
    EQUAL(sim_count("releases"), 0);
    EQUAL(sim_count("stalls"), 0);
  }
  finish(second.instance);
}

static void open_work_and_end(void *context, unsigned index) {
  for (unsigned round = 0; round < *(unsigned *)context + index; round++) {
    rig gpu = open_rig();
    check_usable(&gpu);
    OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  }
}

TEST(instances_open_while_others_release_the_context, IN_PROCESS) {
  unsigned rounds = simulated ? 30 : 1;
  run_threads(4, open_work_and_end, &rounds);
  check_no_leaks();
}

static void check_context_stays(void *context, uint32_t ordinal) {
  cuhold_module module;
  EQUAL(DRIVER(cuCtxSetCurrent, context), 0);
  rig gpu = open_rig_with(NULL, ordinal);
  CHECK(current_context() == context);
  new_handles(&gpu);
  check_usable(&gpu);
  CHECK(current_context() == context);
  FAILS(CUHOLD_ERR_COMPILE, cuhold_module_load(gpu.device, "nonsense", 8, &module));
  CHECK(current_context() == context);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  CHECK(current_context() == context);
}

static unsigned primary_flags(void) {
  unsigned flags;
  int active;
  EQUAL(DRIVER(cuDevicePrimaryCtxGetState, 0, &flags, &active), 0);
  CHECK(active);
  return flags;
}

TEST(a_context_made_first_by_another_library_keeps_its_flags_and_memory, IN_PROCESS) {
  enum { CU_CTX_SCHED_BLOCKING_SYNC = 4 };
  EQUAL(DRIVER(cuInit, 0), 0);
  EQUAL(DRIVER(cuDevicePrimaryCtxSetFlags_v2, 0, CU_CTX_SCHED_BLOCKING_SYNC), 0);
  void *context = retain_context(0);
  unsigned flags = primary_flags();
  CHECK(flags & CU_CTX_SCHED_BLOCKING_SYNC);
  EQUAL(DRIVER(cuCtxSetCurrent, context), 0);
  uint64_t address = new_foreign_word(WORD);

  check_context_stays(NULL, 0);
  check_context_stays(context, 0);
  rig gpu = open_rig();
  visit call = {0};
  queue_visit(gpu.stream, &call);
  EQUAL(primary_flags(), flags);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));

  CHECK(call.current == context);
  EQUAL(primary_flags(), flags);
  EQUAL(word_at(address), WORD);
  EQUAL(DRIVER(cuMemFree_v2, address), 0);
  EQUAL(DRIVER(cuDevicePrimaryCtxRelease_v2, 0), 0);
  if (simulated) EQUAL(sim_count("contexts_created"), 1);
  check_no_leaks();
}

TEST(a_context_of_another_gpu_stays_current, TWO_GPUS) {
  check_context_stays(retain_context(0), 1);
  if (simulated) {
    EQUAL(sim_count_on("retains", 0), 1);
    EQUAL(sim_count_on("launches", 0), 0);
    CHECK(sim_count_on("launches", 1) > 0);
  }
  EQUAL(DRIVER(cuDevicePrimaryCtxRelease_v2, 0), 0);
  check_no_leaks();
}

// On a machine with one GPU, both devices are that one.
TEST(a_thread_with_its_own_context_alternates_between_two_devices, ANY) {
  enum { ROUNDS = 10 };
  uint32_t count;
  void *own;
  setenv("CUHOLD_SIM_DEVICES", "2", 1);
  OK(cuhold_device_count(&count));
  EQUAL(DRIVER(cuInit, 0), 0);
  EQUAL(DRIVER(cuCtxCreate_v2, &own, 0, 0), 0);
  uint64_t address = new_foreign_word(WORD);
  rig gpus[] = {open_rig_with(NULL, 0), open_rig_with(NULL, count > 1)};
  cuhold_buffer counters[] = {new_buffer(gpus[0].device, 4), new_buffer(gpus[1].device, 4)}, buffer;
  cuhold_module module;

  for (int turn = 0; turn < 2 * ROUNDS; turn++) {
    int i = turn % 2;
    OK(add_to(&gpus[i], gpus[i].stream, counters[i], 1 + i));
    EQUAL(first_int(gpus[i].stream, counters[i]), (1 + i) * (turn / 2 + 1));
    CHECK(current_context() == own);
    if (simulated) EQUAL(sim_count_on("launches", i), turn / 2 + 1);
    FAILS(CUHOLD_ERR_INVALID_ARGUMENT, add_to(&gpus[i], gpus[i].stream, counters[!i], 1));
    FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_buffer_alloc(gpus[i].device, MiB << 30, &buffer));
    FAILS(CUHOLD_ERR_COMPILE, cuhold_module_load(gpus[i].device, "nonsense", 8, &module));
    CHECK(current_context() == own);
  }
  for (size_t i = 0; i < COUNT(gpus); i++) OK(cuhold_shutdown(gpus[i].instance, PATIENCE_MS));
  CHECK(current_context() == own);
  EQUAL(word_at(address), WORD);
  EQUAL(DRIVER(cuMemFree_v2, address), 0);
  EQUAL(DRIVER(cuCtxDestroy_v2, own), 0);
  check_no_leaks();
}

static void destroy_and_allocate_anew(void) {
  rig gpu = open_rig();
  handles old = new_handles(&gpu);
  uint64_t words[8];
  destroy_context(gpu.device);
  // These may have the addresses that our buffers had.
  EQUAL(DRIVER(cuCtxSetCurrent, retain_context(0)), 0);
  for (size_t i = 0; i < COUNT(words); i++) words[i] = new_foreign_word(WORD + i);

  // The close comes before cuhold has had any other chance to notice.
  OK(cuhold_close(old.id[BUFFER]));
  EVENTUALLY(cuhold_check(gpu.device.id) == CUHOLD_ERR_DEVICE_LOST);
  FAILS(CUHOLD_ERR_DEVICE_LOST, launch(gpu.stream, gpu.nothing, 1, NULL, 0), "another library");
  for (int kind = 0; kind < KINDS; kind++)
    if (kind != BUFFER) OK(cuhold_close(old.id[kind]));
  OK(cuhold_device_restart(gpu.device, PATIENCE_MS));
  check_mean(gpu.device, new_stream(gpu.device), new_kernel(new_module(gpu.device, MEAN), "mean"));
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));

  for (size_t i = 0; i < COUNT(words); i++) {
    EQUAL(word_at(words[i]), WORD + i);
    EQUAL(DRIVER(cuMemFree_v2, words[i]), 0);
  }
  EQUAL(DRIVER(cuDevicePrimaryCtxRelease_v2, 0), 0);
  if (simulated) EQUAL(sim_count("releases"), sim_count("retains"));
}

TEST(a_destroyed_context_is_lost_spares_its_next_owner_and_restarts, IN_PROCESS) { destroy_and_allocate_anew(); }

TEST(a_destroyed_context_without_pools_spares_its_next_owner, SIM | IN_PROCESS) {
  setenv("CUHOLD_SIM_POOLS", "0", 1);
  destroy_and_allocate_anew();
}

typedef struct {
  const rig *gpu;
  cuhold_buffer buffer;
} finalizer;

static void *close_and_work(void *context) {
  finalizer *f = context;
  OK(cuhold_close(f->buffer.id));
  check_usable(f->gpu);
  return NULL;
}

static void close_during_a_capture(void) {
  // In the global mode, a call that waits or frees on any thread can invalidate the capture.
  enum { CU_STREAM_NON_BLOCKING = 1, CU_STREAM_CAPTURE_MODE_GLOBAL = 0 };
  rig gpu = open_rig();
  cuhold_buffer doomed = new_buffer(gpu.device, MiB);
  void *stream, *graph, *executable;
  OK(cuhold_device_wait(gpu.device, PATIENCE_MS));
  EQUAL(DRIVER(cuCtxSetCurrent, retain_context(0)), 0);
  uint64_t from = new_foreign_word(WORD), to = new_foreign_word(0);
  EQUAL(DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING), 0);
  EQUAL(DRIVER(cuStreamSynchronize, NULL), 0);

  EQUAL(DRIVER(cuStreamBeginCapture_v2, stream, CU_STREAM_CAPTURE_MODE_GLOBAL), 0);
  EQUAL(DRIVER(cuMemcpyDtoDAsync_v2, to, from, sizeof(uint64_t), stream), 0);
  join_thread(start_thread(close_and_work, &(finalizer){&gpu, doomed}));
  EVENTUALLY(memory_of(gpu.device).buffer_bytes == 0);
  EQUAL(DRIVER(cuStreamEndCapture, stream, &graph), 0);

  EQUAL(word_at(to), 0);
  EQUAL(DRIVER(cuGraphInstantiateWithFlags, &executable, graph, 0ull), 0);
  EQUAL(DRIVER(cuGraphLaunch, executable, stream), 0);
  EQUAL(DRIVER(cuStreamSynchronize, stream), 0);
  EQUAL(word_at(to), WORD);
  EQUAL(DRIVER(cuGraphExecDestroy, executable), 0);
  EQUAL(DRIVER(cuGraphDestroy, graph), 0);
  EQUAL(DRIVER(cuStreamDestroy_v2, stream), 0);
  EQUAL(DRIVER(cuMemFree_v2, from), 0);
  EQUAL(DRIVER(cuMemFree_v2, to), 0);
  EQUAL(DRIVER(cuDevicePrimaryCtxRelease_v2, 0), 0);
  finish(gpu.instance);
}

TEST(a_close_during_the_hosts_capture_leaves_its_graph_valid, IN_PROCESS) { close_during_a_capture(); }

TEST(a_close_without_pools_during_the_hosts_capture_leaves_its_graph_valid, SIM | IN_PROCESS) {
  setenv("CUHOLD_SIM_POOLS", "0", 1);
  close_during_a_capture();
}
