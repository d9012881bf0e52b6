// Watches, health and restarts.
#include "support.hpp"

constexpr cuhold_status uncalled = -1;

TEST(a_watch_destroys_its_function_once_however_it_ends) {
  Rig rig(CUHOLD_MODE_DEFAULT);
  auto told = std::make_shared<std::atomic<cuhold_status>>(uncalled);
  auto tell = [&] { return [told](cuhold_status status) { *told = status; }; };
  auto outcome = [&] {
    EVENTUALLY(told.use_count() == 1);
    return told->exchange(uncalled);
  };

  auto watch = rig.stream.watch(CUHOLD_WHEN_DONE, tell());
  CHECK(outcome() == CUHOLD_OK && !watch.close());
  watch = rig.gpu.create_event().watch(CUHOLD_WHEN_DONE, [told](cuhold_status) { throw *told = 99; });
  CHECK(outcome() == 99);
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "device", rig.stream.watch(CUHOLD_WHEN_LOST, tell()));
  CHECK(outcome() == uncalled);

  watch = rig.gpu.watch(CUHOLD_WHEN_LOST, tell());
  watch = rig.gpu.watch(CUHOLD_WHEN_LOST, tell());
  CHECK(told.use_count() == 2);
  cuhold::Watch moved = std::move(watch);
  CHECK(!watch.close() && moved.close() && outcome() == uncalled);

  rig.gpu.watch(CUHOLD_WHEN_LOST, tell()).release();
  rig.cuda.shutdown();
  CHECK(outcome() == CUHOLD_ERR_CLOSED);
}

TEST(an_event_loop_restores_a_device_when_its_watch_says) {
  Rig rig(CUHOLD_MODE_DEFAULT);
  std::atomic<cuhold_status> due{uncalled};
  auto restoring = rig.gpu.watch(CUHOLD_WHEN_RESTORING, [&](cuhold_status status) { due = status; });
  rig.gpu.abort();
  rig.gpu.restart();
  EVENTUALLY(due == CUHOLD_OK);
  CHECK(rig.gpu.health().state == CUHOLD_STATE_RESTARTING);
  restoring.restored();
  EVENTUALLY(rig.gpu.health().state == CUHOLD_STATE_HEALTHY);
  THROWS(CUHOLD_ERR_CLOSED, "no restart", restoring.restored());
}

TEST(an_aborted_device_restarts_through_a_hook_that_may_throw) {
  Rig rig(CUHOLD_MODE_DEFAULT);
  std::atomic<cuhold_status> lost{uncalled}, restarted{uncalled};
  std::atomic<int> tries{0};
  cuhold::Buffer table;
  auto captured = std::make_shared<int>();
  rig.gpu.auto_restart([&, captured](cuhold::DeviceRef gpu) {
    if (++tries == 1) throw std::runtime_error("not yet");
    if (tries == 2) gpu.load("not a module");
    const int value = 42;
    table = gpu.alloc(4);
    gpu.create_stream().upload(table, 0, &value, 4);
  });
  auto on_loss = rig.gpu.watch(CUHOLD_WHEN_LOST, [&](cuhold_status status) { lost = status; });
  auto on_restart = rig.gpu.watch(CUHOLD_WHEN_RESTARTED, [&](cuhold_status status) { restarted = status; });
  CHECK(rig.gpu.health().state == CUHOLD_STATE_HEALTHY);

  rig.gpu.abort();
  EVENTUALLY(lost != uncalled && restarted != uncalled);
  CHECK(lost == CUHOLD_ERR_DEVICE_LOST && restarted == CUHOLD_OK && tries == 3);
  const auto health = rig.gpu.health();
  CHECK(health.restarts == 1 && health.mode == CUHOLD_MODE_ISOLATED);
  CHECK(std::string(health.cause).find("abort") != std::string::npos);
  THROWS(CUHOLD_ERR_STALE, "", rig.stream.wait());
  rig.stream = rig.gpu.create_stream();
  CHECK(rig.read<int>(table) == 42);

  CHECK(captured.use_count() == 2);
  rig.gpu.auto_restart();
  CHECK(captured.use_count() == 1);
  rig.gpu.abort();
  EVENTUALLY(rig.gpu.health().restarts == 2);
  CHECK(tries == 3);
  rig.gpu.auto_restart([captured](cuhold::DeviceRef) {});
  rig.cuda.shutdown();
  CHECK(captured.use_count() == 1);
}
