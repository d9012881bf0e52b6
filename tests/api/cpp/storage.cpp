// Owners as globals, function statics and thread-locals. The runner fails a case that makes a late driver call.
#include "support.hpp"

#include <cstdlib>
#include <optional>

namespace {

std::atomic<int> destructions{0};
// Set where no destructor may run.
bool is_forbidden = false;

struct Guest {
  ~Guest() {
    CHECK(!is_forbidden && current_context());
    destructions++;
  }
};

// Declared in the worst order: the instance is destroyed first.
struct Everything {
  std::shared_ptr<Guest> guest;
  cuhold::Buffer buffer;
  cuhold::Pinned pinned;
  std::optional<Rig> rig;

  void open() {
    rig.emplace();
    buffer = rig->gpu.alloc(4);
    pinned = rig->gpu.alloc_pinned(4);
    guest = rig->gpu.adopt(std::make_unique<Guest>(), {buffer});
  }
  static Everything opened() {
    Everything all;
    all.open();
    return all;
  }
};

[[noreturn]] void exit_during_a_kernel(const Everything &all) {
  all.rig->stream.launch(all.rig->module.kernel("spin"), one_thread, uint64_t{3'000'000'000});
  is_forbidden = true;
  exit(7);
}

// A pool with a run that is still going, and watches that have fired and have not.
struct Busy {
  cuhold::Watch fired, waiting;
  cuhold::Ticket ticket;
  cuhold::Job job;
  cuhold::Pool pool;
  cuhold::Instance cuda = cuhold::init();

  Busy() {
    const uint32_t first = 0;
    cuhold_pool_options options = CUHOLD_POOL_OPTIONS_INIT;
    options.ordinals = &first, options.ordinal_count = 1;
    pool = cuda.create_pool(options);
    pool.load(test_kernels());
    job = pool.create_job({{"spin", one_thread, {uint64_t{2'000'000'000}}}});
    // Destroying this function a second time would free its memory twice.
    auto token = std::make_shared<int>();
    fired = pool.watch(CUHOLD_WHEN_ROOM, [token](cuhold_status) {});
    EVENTUALLY(token.use_count() == 1);
    ticket = job.submit({});
    waiting = ticket.watch(CUHOLD_WHEN_DONE, [](cuhold_status) {});
  }
};

Everything global;
Everything before_main = getenv("OPEN_BEFORE_MAIN") ? Everything::opened() : Everything();

} // namespace

TEST(globals_destroy_nothing_at_exit) {
  auto host = [] {
    global.open();
    exit_during_a_kernel(global);
  };
  CHECK(run_child(host) == 7);
}

TEST(globals_made_before_main_destroy_nothing_at_exit) {
  if (before_main.rig) exit_during_a_kernel(before_main);
  auto host = [] {
    setenv("OPEN_BEFORE_MAIN", "1", 1);
    execl("build/tests/cpp", "cpp", "storage/globals_made_before_main_destroy_nothing_at_exit", nullptr);
  };
  CHECK(run_child(host) == 7);
}

// These are destroyed before any exit handler that cuhold registered.
TEST(function_statics_destroy_nothing_at_exit) {
  auto host = [] {
    static Everything all = Everything::opened();
    static auto entered = all.rig->gpu.enter();
    is_forbidden = true;
    exit(7);
  };
  CHECK(run_child(host) == 7);
}

TEST(the_main_threads_locals_do_not_wait_out_a_kernel_at_exit) {
  auto host = [] {
    thread_local Everything all = Everything::opened();
    exit_during_a_kernel(all);
  };
  CHECK(run_child(host) == 7);
}

TEST(another_threads_locals_are_released_when_it_ends) {
  Rig rig;
  std::thread([&] {
    thread_local auto guest = rig.gpu.adopt(std::make_unique<Guest>());
    thread_local auto buffer = rig.gpu.alloc(4);
    thread_local auto entered = rig.gpu.enter();
  }).join();
  EVENTUALLY(destructions == 1);
  CHECK(rig.cuda.shutdown().left_open == 3);
}

TEST(a_thread_local_instance_shuts_down_when_its_thread_ends) {
  Rig holds_the_context;
  cuhold::BufferRef buffer;
  std::thread([&] {
    thread_local Everything all = Everything::opened();
    buffer = all.buffer;
  }).join();
  CHECK(destructions == 1 && buffer.status() == CUHOLD_ERR_CLOSED);
}

TEST(a_forked_child_drops_inherited_owners_without_effect) {
  global.open();
  auto child = [] {
    is_forbidden = true;
    global = Everything();
    exit(7);
  };
  CHECK(run_child(child) == 7);
  CHECK(global.rig->read<int>(global.buffer) == 0);
  CHECK(global.rig->cuda.shutdown().adopted == 1 && destructions == 1);
}

TEST(pools_and_watches_may_be_statics_in_a_parent_and_its_child) {
  auto host = [] {
    static Busy busy;
    auto child = [] {
      CHECK(!busy.fired.close());
      exit(8);
    };
    CHECK(run_child(child) == 8);
    exit(7);
  };
  CHECK(run_child(host) == 7);
}

TEST(pools_and_watches_may_be_the_main_threads_locals) {
  auto host = [] {
    thread_local Busy busy;
    exit(7);
  };
  CHECK(run_child(host) == 7);
}
