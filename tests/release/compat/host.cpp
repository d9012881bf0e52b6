// A program written against version 0.1 of the C++ headers. Never change it to make it pass.
#include <cuhold.hpp>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <future>

#define CHECK(...) ((__VA_ARGS__) ? void() : fail(__LINE__, #__VA_ARGS__))

using Pair = std::array<double, 2>;
static const Pair A{1, 2}, B{3, 6}, MEAN{2, 4};
static std::string ptx;

static void fail(int line, const char *what) {
  std::fprintf(stderr, "host.cpp:%d: %s\n", line, what);
  std::exit(1);
}

template <class Function> static cuhold_status thrown_by(Function function) {
  try {
    return function(), CUHOLD_OK;
  } catch (const cuhold::Error &error) {
    return error.status();
  }
}

static void compute(cuhold::DeviceRef gpu) {
  cuhold::Stream stream = gpu.create_stream();
  cuhold::Module module = gpu.load(ptx);
  cuhold::Kernel mean = module.kernel("mean");
  cuhold::Buffer data = gpu.alloc(48);
  cuhold::Pinned pinned = gpu.alloc_pinned(16);
  cuhold::Event start = gpu.create_event(), end = gpu.create_event();
  Pair &shared = *static_cast<Pair *>(pinned.data()) = B, result;
  auto [threads, blocks] = mean.occupancy(32);
  CHECK(threads == 32 && blocks > 0 && mean.properties().max_block_threads == 1024 && data.size() == 48);

  start.record(stream);
  stream.upload(data, 0, A.data(), 16);
  stream.upload_pinned(data, 16, pinned, 0, 16);
  stream.launch(mean, cuhold::LaunchConfig({1, 1, 1}, threads).with_shared(16), data, data.at(16), data.at(32), 2);
  stream.copy(data, 0, data, 32, 16);
  stream.fill(data, 16, 16, &A[0], 8);
  stream.download_pinned(data, 0, pinned, 0, 16);
  end.record(stream);
  stream.wait_event(end);
  stream.download(data, 16, result.data(), 16, CUHOLD_FOREVER);
  CHECK(shared == MEAN && result == Pair{1, 1} && end.elapsed_since(start) >= 0);

  auto with_a_float = [&] { stream.launch(mean, cuhold_launch_1d(2, 32), data, data, nullptr, 2.0f); };
  CHECK(thrown_by(with_a_float) == CUHOLD_ERR_INVALID_ARGUMENT);
  CHECK(thrown_by([&] { module.global("none"); }) == CUHOLD_ERR_INVALID_ARGUMENT);
  cuhold::CompileOptions options;
  options.architecture = "no_such_thing", options.headers = {{"a.h", ""}}, options.log = [](const char *) {};
  CHECK(thrown_by([&] { gpu.compile("", options); }) == CUHOLD_ERR_INVALID_ARGUMENT);
}

static void recover(cuhold::InstanceRef cuda) {
  cuhold::Device gpu = cuda.open(0);
  compute(gpu);
  cuhold::Buffer old = gpu.alloc(4);
  old.label("old");
  auto told = std::make_shared<std::promise<cuhold_status>>();
  cuhold::Watch watch = gpu.watch(CUHOLD_WHEN_LOST, [told](cuhold_status status) { told->set_value(status); });
  gpu.abort();
  CHECK(told->get_future().get() == CUHOLD_ERR_DEVICE_LOST && !watch.close());
  gpu.auto_restart(compute);
  gpu.restart();
  const cuhold::HandleInfo last = cuda.handles().back();
  CHECK(gpu.health().restarts == 1 && old.status() == CUHOLD_ERR_STALE);
  CHECK(last.id == old.id() && last.kind == "buffer" && last.label == "old" && last.is_stale);
}

static void run_a_job(cuhold::InstanceRef cuda) {
  cuhold::Pool pool = cuda.create_pool();
  pool.load(ptx);
  const cuhold_arg b = pool.constant(B.data(), 16);
  const cuhold::Step step{"mean", cuhold_launch_1d(2, 32), {cuhold::input(0), b, cuhold::output(0), cuhold::scalar(0)}};
  cuhold::Job job = pool.create_job({step});
  cuhold::Run run;
  run.inputs = {{A.data(), 16}}, run.output_bytes = {16}, run.scalars = {2}, run.grids = {1};
  cuhold::Ticket ticket = job.submit(run);
  Pair result;
  ticket.wait();
  ticket.read(0, 0, result.data(), 16);
  CHECK(result == MEAN && ticket.poll() == CUHOLD_OK && pool.describe().succeeded == 1);
}

static void host_a_guest() {
  cuhold_options options = CUHOLD_OPTIONS_INIT;
  options.mode = CUHOLD_MODE_IN_PROCESS;
  cuhold::Instance cuda = cuhold::init(options);
  cuhold::Device gpu = cuda.open(0);
  cuhold::Buffer buffer = gpu.alloc(4);
  cuhold::Stream stream = gpu.create_stream();
  std::shared_ptr<void *> guest = gpu.adopt(std::make_unique<void *>(), {buffer});
  stream.call([guest](void *, void *pointer) { *guest = pointer; }, buffer);
  gpu.wait();
  {
    auto entered = gpu.enter();
    cuhold::check(cuhold::handle_of(guest).status());
    CHECK(*guest == buffer.pointer());
  }
  CHECK(cuda.shutdown().adopted == 1);
}

int main() {
  CHECK(std::getline(std::ifstream("kernels/mean.ptx"), ptx, '\0'));
  CHECK(cuhold::device_count() > 0 && cuhold::device_describe(0).warp_size == 32);
  cuhold_options options = CUHOLD_OPTIONS_INIT;
  options.mode = CUHOLD_MODE_ISOLATED;
  cuhold::Instance cuda = cuhold::init(options);
  recover(cuda);
  run_a_job(cuda);
  CHECK(cuda.shutdown(CUHOLD_FOREVER).left_open == 0);
  host_a_guest();
}
