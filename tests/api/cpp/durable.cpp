// Durable things, and a pool's constants.
#include "support.hpp"

#include <csignal>

namespace {

const char *const source = R"(
struct View { const int *data; };
__constant__ int step;
extern "C" __global__ void next(int *to, const int *from) { *to = *from + step; }
extern "C" __global__ void look(int *to, View view) { *to = *view.data; })";

struct View {
  const int *data;
};

const std::string sample = "build/tests/so/libsample.so";

cuhold::Pool new_pool(cuhold::InstanceRef cuda) {
  const uint32_t first = 0;
  cuhold_pool_options options = CUHOLD_POOL_OPTIONS_INIT;
  options.ordinals = &first, options.ordinal_count = 1;
  return cuda.create_pool(options);
}

int result_of(const cuhold::Ticket &ticket) {
  int value;
  ticket.wait(), ticket.read(0, 0, &value, sizeof value);
  return value;
}

const cuhold::Run one_int{{}, {sizeof(int)}};

} // namespace

TEST(buffers_modules_and_streams_outlive_a_restart) {
  Rig rig(CUHOLD_MODE_AUTO);
  cuhold::CompileOptions options = uncached();
  options.flags |= CUHOLD_DURABLE;
  const cuhold::Stream stream = rig.gpu.create_stream_durable();
  const cuhold::Module compiled = rig.gpu.compile(source, options);
  const cuhold::Kernel add = rig.gpu.load_durable(test_kernels()).kernel("add");
  const cuhold::Buffer buffer = rig.gpu.alloc_durable(sizeof(int));
  const int forty = 40, one = 1;
  stream.upload(buffer, 0, &forty, sizeof forty);
  stream.upload(compiled.global("step"), 0, &one, sizeof one);
  rig.lose();
  rig.gpu.restart();

  CHECK(rig.stream.status() == CUHOLD_ERR_STALE && rig.gpu.health().durable_bytes == sizeof(int));
  for (const cuhold::HandleInfo &handle : rig.cuda.handles())
    CHECK(handle.is_durable == (!handle.is_stale && handle.kind != "device"));
  const cuhold::Buffer out = rig.gpu.alloc(sizeof(int));
  stream.launch(compiled.kernel("next"), one_thread, out, buffer);
  stream.launch(add, one_thread, out, 1, 1);
  int value;
  stream.download(out, 0, &value, sizeof value);
  CHECK(value == 42);
}

TEST(so_do_libraries_and_objects) {
  Rig rig(CUHOLD_MODE_ISOLATED);
  const cuhold::Stream stream = rig.gpu.create_stream_durable();
  const cuhold::Library library = rig.gpu.load_library_durable(sample);
  const cuhold::LibraryFunction make = library.function("make_model");
  const cuhold::Buffer weights = rig.gpu.alloc_durable(sizeof(int));
  const int weight = 42;
  stream.upload(weights, 0, &weight, sizeof weight);
  const cuhold::Object called = make.call_durable(stream, weights, "a", "");
  const auto submitted = make.submit_durable(stream, weights, "b", "").wait<cuhold::Object>();
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "not durable", make.call_durable(stream, rig.gpu.alloc(4), "c", ""));
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "makes no object", library.function("process").submit_durable(stream));
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "NUL", rig.gpu.load_library_durable(sample + '\0'));
  rig.lose();
  rig.gpu.restart();
  CHECK(library.function("weight").call<int>(stream, called) == 42);
  CHECK(library.function("weight").call<int>(stream, submitted) == 42);
}

TEST(a_constant_is_written_in_order_addressed_in_parts_and_closed) {
  const cuhold::Instance cuda = cuhold::init();
  const cuhold::Pool pool = new_pool(cuda);
  pool.compile(source, uncached());
  const cuhold::Constant pair = pool.constant_alloc(2 * sizeof(int));
  const auto view = cuhold::Struct(View{}).set(&View::data, pair);
  cuhold::Job whole = pool.create_job({{"look", one_thread, {cuhold::output(0), view}}});
  cuhold::Job part = pool.create_job({{"next", one_thread, {cuhold::output(0), pair.at(sizeof(int))}}});
  const int values[] = {1, 2}, three = 3;
  const cuhold::Ticket before = part.submit(one_int);
  pair.write(0, values, sizeof values);
  const cuhold::Ticket between = part.submit(one_int);
  pair.write(sizeof(int), &three, sizeof three).wait();
  CHECK(result_of(before) == 0 && result_of(between) == 2 && result_of(part.submit(one_int)) == 3);
  const cuhold::Ticket in_parts = pair.begin_write(), after = part.submit(one_int);
  pair.write(0, values, sizeof values).wait();
  pair.end_write();
  CHECK(result_of(after) == 2);
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "cuhold_pool_constant_write", pair.write(1, values, sizeof values));

  pair.close();
  CHECK(result_of(whole.submit(one_int)) == 1 && pool.health(0).durable_bytes == sizeof values);
  CHECK(cuhold_pool_close_index(pool, pair.index()) != CUHOLD_OK);
  whole.close(), part.close();
  EVENTUALLY(pool.health(0).durable_bytes == 0);
}

TEST(a_pool_closes_objects_unloads_code_and_counts_its_losses) {
  const cuhold::Instance cuda = cuhold::init();
  const cuhold::Pool pool = new_pool(cuda);
  pool.load_library(sample);
  const int weight = 42;
  const cuhold::PoolItem model = pool.object("make_model", {pool.constant(&weight, sizeof weight), "m", ""});
  const std::vector<cuhold::Step> steps = {cuhold::function_step("put_weight", {model, cuhold::output(0)})};
  const cuhold::Job job = pool.create_job(steps);
  model.close();
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "closed", pool.create_job(steps));
  pool.unload("put_weight");
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "process", pool.create_job({cuhold::function_step("process")}));

  std::atomic<cuhold_status> restarted{-1};
  auto watch = pool.watch(CUHOLD_WHEN_RESTARTED, [&](cuhold_status status) { restarted = status; });
  CHECK(pool.health(0).worker_pid > 1 && kill(pool.health(0).worker_pid, SIGKILL) == 0);
  EVENTUALLY(restarted == CUHOLD_OK);
  CHECK(result_of(job.submit(one_int)) == 42);
  CHECK(pool.describe().losses == 1 && pool.describe().restarts == 1);
}
