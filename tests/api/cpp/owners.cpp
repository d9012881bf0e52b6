// Owners, errors and launches, in whichever mode the suite is run.
#include "support.hpp"

template <class... Owners>
constexpr bool move_only = ((std::is_nothrow_move_constructible_v<Owners> &&
                             std::is_nothrow_move_assignable_v<Owners> && !std::is_copy_constructible_v<Owners> &&
                             !std::is_copy_assignable_v<Owners> && sizeof(Owners) == sizeof(uint64_t)) &&
                            ...);
static_assert(move_only<cuhold::Instance, cuhold::Device, cuhold::Stream, cuhold::Event, cuhold::Buffer, cuhold::Pinned,
                        cuhold::Module, cuhold::Kernel, cuhold::Transfer, cuhold::Image, cuhold::Pool,
                        cuhold::Job, cuhold::Ticket>);
static_assert(std::is_nothrow_move_assignable_v<cuhold::Watch> && !std::is_copy_constructible_v<cuhold::Watch>);
static_assert(!std::is_constructible_v<cuhold::Device, cuhold::DeviceRef>);
static_assert(!std::is_convertible_v<cuhold_device, cuhold::Device>);
static_assert(!std::is_convertible_v<cuhold::Stream, cuhold::BufferRef>);
static_assert(!std::is_move_constructible_v<cuhold::Entered>);

TEST(each_kind_closes_at_the_end_of_its_scope) {
  Rig rig(CUHOLD_MODE_DEFAULT);
  std::vector<uint64_t> ids;
  {
    auto device = rig.cuda.open(0);
    auto stream = device.create_stream();
    auto event = device.create_event();
    auto buffer = device.alloc(12);
    auto pinned = device.alloc_pinned(4);
    auto module = std::move(rig.module);
    auto kernel = module.kernel("nothing");
    cuhold_transfer begun;
    cuhold::check(cuhold_upload_begin(stream, buffer, 0, 4, &begun));
    cuhold::Transfer transfer(begun);
    CHECK(buffer.size() == 12 && *static_cast<int *>(pinned.data()) == 0);
    CHECK(device.memory().buffer_bytes >= 12 && device.properties().warp_size == 32);
    ids = {device.id(), stream.id(), event.id(), buffer.id(), pinned.id(), module.id(), kernel.id(), transfer.id()};
    for (uint64_t id : ids) CHECK(cuhold_check(id) == CUHOLD_OK);
  }
  for (uint64_t id : ids) CHECK(cuhold_check(id) == CUHOLD_ERR_CLOSED);
  CHECK(rig.cuda.shutdown().left_open == 2);
}

TEST(a_move_hands_the_handle_on_and_closes_the_one_it_replaces) {
  Rig rig(CUHOLD_MODE_DEFAULT);
  cuhold::Buffer first = rig.gpu.alloc(4), second = rig.gpu.alloc(4);
  cuhold::BufferRef kept = first, replaced = second;
  second = std::move(first);
  CHECK(!first && second.id() == kept.id() && replaced.status() == CUHOLD_ERR_CLOSED);
  cuhold::Buffer &same = second;
  second = std::move(same);
  first.close();
  static_cast<void>(cuhold::BufferRef(second));
  CHECK(second.status() == CUHOLD_OK);

  cuhold_buffer released = second.release();
  second.close();
  CHECK(kept.status() == CUHOLD_OK);
  cuhold::Buffer(released).close();
  CHECK(kept.status() == CUHOLD_ERR_CLOSED);
}

TEST(an_instance_shuts_down_at_the_end_of_its_scope_and_its_owners_may_outlive_it) {
  cuhold::Buffer buffer;
  {
    auto cuda = cuhold::init();
    buffer = cuda.open(0).alloc(4);
    CHECK(buffer.size() == 4);
  }
  THROWS(CUHOLD_ERR_CLOSED, "cuhold_buffer_size", buffer.size());
}

TEST(an_error_keeps_its_status_and_message_while_destructors_fail) {
  auto open_a_missing_gpu = [] {
    auto cuda = cuhold::init();
    cuhold::Buffer never_issued(cuhold_buffer{1});
    cuda.open(4321);
  };
  THROWS(CUHOLD_ERR_NO_DEVICE, "4321", open_a_missing_gpu());
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "the id is 0", cuhold::Device().alloc(4));
}

TEST(a_launch_passes_each_argument_as_its_own_type) {
  Rig rig(CUHOLD_MODE_DEFAULT);
  struct Echo {
    long long a, b;
    double c, d;
  };
  auto echo = rig.module.kernel("echo");
  auto out = rig.gpu.alloc(sizeof(Echo));
  rig.stream.launch(rig.module.kernel("nothing"), one_thread);
  rig.stream.launch(echo, one_thread, out, -3, -(1LL << 40), 0.5f, 0.1);
  auto got = rig.read<Echo>(out);
  CHECK(got.a == -3 && got.b == -(1LL << 40) && got.c == 0.5 && got.d == 0.1);
  rig.stream.launch(echo, one_thread, cuhold_buffer(out), 7u, size_t{1} << 41, cuhold_arg_f32(2), 3.0);
  got = rig.read<Echo>(out);
  CHECK(got.a == 7 && got.b == 1LL << 41 && got.c == 2 && got.d == 3);

  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "f64 (double)", rig.stream.launch(echo, one_thread, out, 1, 1LL, 0.5, 0.5));
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "echo", rig.stream.launch(echo, one_thread, out));
}

TEST(events_order_and_time_work_on_two_streams) {
  Rig rig(CUHOLD_MODE_DEFAULT);
  auto other = rig.gpu.create_stream();
  auto start = rig.gpu.create_event(), end = rig.gpu.create_event();
  auto value = rig.gpu.alloc(4);
  int five = 5;
  other.upload(value, 0, &five, sizeof five);
  start.record(other);
  other.launch(rig.module.kernel("spin"), one_thread, uint64_t{20'000'000});
  other.launch(rig.module.kernel("add"), cuhold_launch_1d(1, 32), value, 2, 1);
  end.record(other);
  rig.stream.wait_event(end);
  CHECK(rig.read<int>(value) == 7);
  end.wait();
  CHECK(end.elapsed_since(start) > 10);
}

TEST(fills_and_copies_take_their_arguments_in_the_order_of_the_c_functions) {
  Rig rig(CUHOLD_MODE_DEFAULT);
  auto first = rig.gpu.alloc(8), second = rig.gpu.alloc(8);
  auto pinned = rig.gpu.alloc_pinned(16);
  auto *bytes = static_cast<char *>(pinned.data());
  std::string("abcdefgh").copy(bytes, 8);
  rig.stream.fill(second, 0, 8, "-=", 2);
  rig.stream.upload_pinned(first, 1, pinned, 2, 4);
  rig.stream.copy(second, 4, first, 2, 3);
  rig.stream.download_pinned(second, 1, pinned, 8, 7);
  rig.stream.wait();
  CHECK(std::string(bytes) == "abcdefgh=-=def=");
}

// With one GPU, the copy is between two instances.
TEST(a_copy_crosses_to_the_last_gpu) {
  Rig rig(CUHOLD_MODE_DEFAULT);
  const uint32_t last = cuhold::device_count() - 1;
  auto other = cuhold::init();
  auto gpu = other.open(last);
  CHECK(std::string(gpu.properties().uuid) == cuhold::device_describe(last).uuid);
  auto stream = gpu.create_stream();
  auto from = gpu.alloc(12), to = rig.gpu.alloc(12);
  using Three = std::array<int, 3>;
  stream.upload(from, 0, Three{1, 2, 3}.data(), 12);
  rig.stream.copy_across(to, 4, stream, from, 8, 4);
  CHECK(rig.read<Three>(to) == Three{0, 3, 0});
}
