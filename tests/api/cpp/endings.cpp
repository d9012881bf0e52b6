// Functions that end their thread with pthread_exit, which unwinds through the header's own frames.
#include "support.hpp"

#include <pthread.h>

TEST(a_watch_or_a_stream_call_that_ends_its_thread_is_destroyed) {
  Rig rig;
  auto captured = std::make_shared<int>();
  auto watch = rig.stream.watch(CUHOLD_WHEN_DONE, [captured](cuhold_status) { pthread_exit(nullptr); });
  rig.stream.call([captured](void *) { pthread_exit(nullptr); });
  THROWS(CUHOLD_ERR_DRIVER, "ended its thread", rig.stream.wait());
  EVENTUALLY(captured.use_count() == 1);
  rig.cuda.shutdown();
}

TEST(a_deleter_or_a_restore_hook_may_end_its_thread) {
  Rig rig(CUHOLD_MODE_AUTO);
  std::atomic<int> deletions{0}, tries{0};
  auto deleter = [](std::atomic<int> *count) { ++*count, pthread_exit(nullptr); };
  rig.gpu.adopt(std::unique_ptr<std::atomic<int>, decltype(deleter)>(&deletions, deleter)).reset();
  EVENTUALLY(deletions == 1);
  rig.gpu.auto_restart([&](cuhold::DeviceRef) {
    if (++tries == 1) pthread_exit(nullptr);
  });
  rig.gpu.abort();
  rig.gpu.restart();
  CHECK(tries == 2);
  rig.cuda.shutdown();
}

TEST(a_compilers_log_that_ends_its_thread_unwinds_the_caller) {
  Rig rig;
  auto options = uncached();
  options.log = [](auto) { pthread_exit(nullptr); };
  auto held = std::make_shared<int>();
  bool has_returned = false;
  std::thread([&] {
    auto copy = held;
    rig.gpu.compile("extern \"C\" __global__ void warns() { int unused; }", options);
    has_returned = true;
  }).join();
  CHECK(!has_returned && held.use_count() == 1);
}
