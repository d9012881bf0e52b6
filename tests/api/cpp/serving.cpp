// Serving a pool, and connecting to one.
#include "support.hpp"

namespace {

using Names = std::vector<std::string>;

const char *const source = R"(
extern "C" __global__ void multiply(int *to, const int *from, int by) { *to = *from * by; })";

cuhold::Job multiplying(cuhold::PoolRef pool, int by) {
  return pool.create_job({{"multiply", one_thread, {cuhold::output(0), cuhold::input(0), by}}});
}

int result_of(cuhold::JobRef job, int number) {
  cuhold::Run run;
  run.inputs = {{&number, sizeof number}};
  run.output_bytes = {sizeof number};
  auto ticket = job.submit(run);
  ticket.wait();
  ticket.read(0, 0, &number, sizeof number);
  return number;
}

} // namespace

TEST(a_client_at_a_path_follows_what_is_published_until_the_pool_closes) {
  const char *folder = getenv("TMPDIR");
  const std::string path = std::string(folder ? folder : "/tmp") + "/pool-" + std::to_string(getpid());
  auto cuda = cuhold::init();
  auto pool = cuda.create_pool();
  pool.compile(source, uncached());
  THROWS(CUHOLD_ERR_DISCONNECTED, "nothing listens", cuda.connect(path));
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "NUL", pool.listen(path + '\0', {}));
  cuhold_listen_options options = CUHOLD_LISTEN_OPTIONS_INIT;
  options.max_clients = 1;
  pool.listen(path, {{"scale", multiplying(pool, 2)}, {"negate", multiplying(pool, -1)}}, options);
  CHECK(pool.clients().empty());

  auto remote = cuda.connect(path);
  CHECK(remote.jobs() == Names{"negate", "scale"});
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "negate", remote.job("absent"));
  THROWS(CUHOLD_ERR_OUT_OF_MEMORY, "clients", cuda.connect(path));
  auto scale = remote.job("scale");
  CHECK(result_of(scale, 21) == 42 && result_of(remote.job("negate"), 5) == -5);

  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "NUL", pool.publish({{std::string("a\0b", 3), multiplying(pool, 3)}}));
  pool.publish({{"scale", multiplying(pool, 3)}});
  CHECK(remote.jobs() == Names{"scale"} && result_of(scale, 21) == 63);
  EVENTUALLY(pool.clients().at(0).succeeded == 3);
  CHECK(pool.clients().size() == 1 && pool.clients()[0].pid == uint32_t(getpid()));

  std::atomic<cuhold_status> told{-1};
  auto watch = remote.watch(CUHOLD_WHEN_LOST, [&](cuhold_status status) { told = status; });
  pool.close();
  EVENTUALLY(told == CUHOLD_ERR_DISCONNECTED && access(path.c_str(), F_OK) != 0);
  CHECK(remote.status() == CUHOLD_ERR_DISCONNECTED);
  THROWS(CUHOLD_ERR_DISCONNECTED, "connect again", remote.jobs());
}

TEST(a_forked_child_needs_no_path_and_its_job_outlives_the_remote) {
  auto cuda = cuhold::init();
  auto pool = cuda.create_pool();
  pool.compile(source, uncached());
  pool.listen({{"scale", multiplying(pool, 2)}});
  const int code = run_child([&] {
    auto scale = cuda.connect(pool).job("scale");
    CHECK(result_of(scale, 4) == 8);
    pool.close(); // Without effect on the parent's.
  });
  CHECK(code == 0 && result_of(cuda.connect(pool).job("scale"), 5) == 10);
  pool.stop_listening();
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "not listening", cuda.connect(pool));
}
