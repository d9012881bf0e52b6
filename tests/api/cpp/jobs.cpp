// Pools, jobs and tickets.
#include "support.hpp"

namespace {

const char *const source = R"(
struct Line { const int *table; int bias; };
struct Gain { int times, plus; };
__constant__ int offset;
extern "C" __global__ void look_up(int *to, const int *from, Line line) {
  to[blockIdx.x] = line.table[from[blockIdx.x]] + line.bias;
}
extern "C" __global__ void amplify(int *to, const int *from, Gain gain) {
  to[blockIdx.x] = from[blockIdx.x] * gain.times + gain.plus + offset;
})";

struct Line {
  const int *table;
  int bias;
};
struct Gain {
  int times, plus;
};

// The structs are gone by the time the steps are used.
std::vector<cuhold::Step> steps(cuhold_arg table) {
  auto line = cuhold::Struct(Line{nullptr, 1}).set(&Line::table, table);
  return {{"look_up", one_thread, {cuhold::scratch(0), cuhold::input(0), line}},
          {"amplify", one_thread, {cuhold::output(0), cuhold::scratch(0), cuhold::scalar(0)}}};
}

void check_runs(cuhold::PoolRef pool) {
  const int table[] = {10, 20, 30};
  pool.compile(source, uncached());
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "has 4", pool.prepare_global("offset", 8));
  pool.prepare_global("offset", sizeof(int));
  auto job = pool.create_job(steps(pool.constant(table, sizeof table)));
  std::vector<cuhold::Ticket> tickets;
  for (uint32_t count = 1; count <= 3; count++) {
    const int indices[] = {2, 0, 1}, offset = 1000 * count;
    pool.set_global("offset", &offset, sizeof offset);
    cuhold::Run run;
    run.inputs = {{indices, count * sizeof(int)}};
    run.output_bytes = {3 * sizeof(int)};
    run.scratch_bytes = {count * sizeof(int)};
    run.scalars = {Gain{int(count), 5}};
    run.grids = {count, count};
    tickets.push_back(job.submit(run));
  }
  using Three = std::array<int, 3>;
  const Three expected[] = {{1036, 0, 0}, {2067, 2027, 0}, {3098, 3038, 3068}};
  for (size_t i = 0; i < 3; i++) {
    Three got;
    tickets[i].wait();
    tickets[i].read(0, 0, got.data(), sizeof got);
    CHECK(got == expected[i] && tickets[i].poll() == CUHOLD_OK);
  }

  // The same as the first, with a pinned input, and then with a pinned output and an input in pieces.
  const cuhold::Pinned pinned = pool.alloc_pinned(sizeof(Three) + sizeof(int));
  int *const words = static_cast<int *>(pinned.data());
  words[3] = 2;
  cuhold::Run first{{}, {sizeof(Three)}, {sizeof(int)}, {Gain{1, 5}}}, second = first;
  auto reading = job.submit(first.input(pinned, sizeof(Three), sizeof(int)));
  second.inputs = {{nullptr, sizeof(int)}}, second.output_bytes = {};
  auto writing = job.begin(second.output(pinned, 0, sizeof(Three)));
  writing.write(0, words + 3, sizeof(int));
  reading.wait(), writing.wait();
  int word;
  reading.read(0, 0, &word, sizeof word);
  CHECK(word == 3036 && words[0] == 3036);

  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "cuhold_job_submit", job.submit({}));
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "absent", pool.create_job({{"absent", one_thread}}));

  const std::vector<cuhold::Formula> formulas = {{CUHOLD_OF_GRID_X, 0, "floor(input(0) / 4)"},
                                                 {CUHOLD_OF_GRID_X, 1, "floor(input(0) / 4)"},
                                                 {CUHOLD_OF_SCRATCH, 0, "input(0)"}};
  const int indices[] = {1, 2};
  auto derived = pool.create_job(steps(pool.constant(table, sizeof table)), formulas);
  auto ticket = derived.submit({{{indices, sizeof indices}}, {sizeof(Three)}, {}, {Gain{2, 5}}});
  Three got;
  ticket.wait();
  ticket.read(0, 0, got.data(), sizeof got);
  CHECK((got == Three{3047, 3067, 0}));
}

void check_cancelling(cuhold::PoolRef pool) {
  pool.load(test_kernels());
  auto job = pool.create_job({{"spin", one_thread, {uint64_t{200'000'000}}}});
  // With one run in flight at a time, the last waits for seconds.
  std::vector<cuhold::Ticket> earlier(20);
  for (auto &ticket : earlier) ticket = job.submit({});
  auto ticket = job.submit({});
  std::atomic<cuhold_status> told{-1};
  auto watch = ticket.watch(CUHOLD_WHEN_DONE, [&](cuhold_status status) { told = status; });
  CHECK(ticket.poll() == CUHOLD_ERR_TIMEOUT);
  ticket.cancel();
  THROWS(CUHOLD_ERR_CANCELLED, "", ticket.wait());
  EVENTUALLY(told == CUHOLD_ERR_CANCELLED);
  earlier.clear();
  EVENTUALLY(pool.describe().waiting == 0 && pool.describe().running == 0);
  CHECK(pool.describe().succeeded < 6 + 20);
}

} // namespace

TEST(a_pool_gives_each_run_its_own_result_and_cancels_dropped_tickets) {
  auto cuda = cuhold::init();
  const uint32_t first = 0;
  cuhold_pool_options options = CUHOLD_POOL_OPTIONS_INIT;
  options.ordinals = &first, options.ordinal_count = 1, options.in_flight = 1;
  auto pool = cuda.create_pool(options);
  check_runs(pool);
  CHECK(pool.describe().members == 1 && pool.describe().succeeded == 6);
  CHECK(pool.health(0).state == CUHOLD_STATE_HEALTHY);
  const uint64_t kept = pool.health(0).buffer_bytes;
  pool.trim();
  CHECK(pool.health(0).buffer_bytes < kept);
  check_cancelling(pool);
  CHECK(cuda.shutdown().left_open == 1);
  THROWS(CUHOLD_ERR_CLOSED, "cuhold_pool_create", cuda.create_pool());
}

TEST(a_call_is_cancellable_only_while_the_guard_lives) {
  Rig rig;
  const std::atomic<uint32_t> flag{1};
  const char *source = "extern \"C\" __global__ void empty() {}";
  {
    cuhold::Cancellable guard(flag);
    THROWS(CUHOLD_ERR_CANCELLED, "cancelled", rig.gpu.compile(source, uncached()));
  }
  CHECK(rig.gpu.compile(source, uncached()));
}
