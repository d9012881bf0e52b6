// The contender that is a pre-fork server. Its children share its served pool, or else each has a context. It never
// initialises the driver itself.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "query.h"

enum { MAX_CHILDREN = 64, MAX_TIMED = 4096 };

// What the parent and its children share. A byte through `orders` starts a child, which sends one through `reports`
// when it has finished.
static struct {
  atomic_bool must_stop;
  // If it is not 0, a child times so many runs instead.
  size_t timed;
  double times[MAX_TIMED];
  struct {
    _Alignas(128) atomic_ulong runs;
    unsigned long errors, wrong;
    double first_result;
  } of[MAX_CHILDREN + 2];
} *board;
static int orders[2], reports[2];

static pid_t children[MAX_CHILDREN];
static size_t child_count;
// With no instance, each child has a context. The pool is this process's, or else that of the child `owner`.
static cuhold_instance instance;
static cuhold_pool pool;
static pid_t owner;
static char *path;
static cuhold_job query_job;

static void put_byte(int pipe) {
  if (write(pipe, "", 1) != 1) FAIL("a pipe is broken");
}

static void take_byte(int pipe) {
  if (read(pipe, &(char){0}, 1) != 1) FAIL("a pipe is broken");
}

static void ask(size_t index) {
  query asked = random_query();
  uint64_t sum = instance.id ? 0 : ask_own_context(asked);
  if (instance.id && ask_pool(query_job, asked, &sum) != CUHOLD_OK) board->of[index].errors++;
  else if (sum != right_answer(asked)) board->of[index].wrong++;
  atomic_fetch_add_explicit(&board->of[index].runs, 1, memory_order_relaxed);
}

static void time_runs(size_t index, size_t count) {
  for (size_t i = 0; i < count; i++) {
    double start = now();
    ask(index);
    board->times[i] = now() - start;
  }
}

static pid_t fork_dependent(void) {
  pid_t child = fork();
  if (child < 0) FAIL("cannot fork");
  if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  return child;
}

// Forks a child that is ready to ask.
static pid_t fork_child(void) {
  pid_t child = fork_dependent();
  if (child) return child;
  reseed();
  cuhold_remote remote;
  if (!instance.id) {
    open_own_context();
    return 0;
  }
  if (owner) OK(cuhold_connect(instance, path, TIMEOUT_MS, &remote));
  else OK(cuhold_pool_connect(instance, pool, TIMEOUT_MS, &remote));
  OK(cuhold_remote_job(remote, "query", &query_job));
  return 0;
}

static void end_child(pid_t child) {
  kill(child, SIGKILL);
  waitpid(child, NULL, 0);
}

static _Noreturn void be_child(size_t index, double forked) {
  ask(index);
  board->of[index].first_result = now() - forked;
  for (;;) {
    put_byte(reports[1]);
    take_byte(orders[0]);
    if (board->timed) time_runs(index, board->timed);
    while (!board->timed && !board->must_stop) ask(index);
  }
}

typedef struct {
  double runs, errors, wrong;
} tally;

static tally count_runs(void) {
  tally all = {0};
  for (size_t i = 0; i < child_count; i++) all.runs += board->of[i].runs;
  return all;
}

// Waits for so many children to finish, and starts the counts afresh.
static tally collect(size_t count) {
  for (size_t i = 0; i < count; i++) take_byte(reports[0]);
  tally all = count_runs();
  for (size_t i = 0; i < child_count; i++) {
    all.errors += board->of[i].errors, all.wrong += board->of[i].wrong;
    board->of[i].runs = board->of[i].errors = board->of[i].wrong = 0;
  }
  return all;
}

static double collect_right(size_t count) {
  tally all = collect(count);
  if (all.errors || all.wrong) FAIL("%.0f errors and %.0f wrong results", all.errors, all.wrong);
  return all.runs;
}

static void start_all(void) {
  board->timed = 0;
  board->must_stop = false;
  for (size_t i = 0; i < child_count; i++) put_byte(orders[1]);
}

// Ends the children and the pool, and sets the size of the next table.
static void job_table(size_t bytes) {
  while (child_count) end_child(children[--child_count]);
  if (instance.id) OK(cuhold_shutdown(instance, TIMEOUT_MS));
  if (owner) end_child(owner);
  instance.id = pool.id = owner = 0;
  table_bytes = bytes;
}

// With a watchdog it also has a standby, as a server that expects faults would.
static void job_pool(size_t hang_timeout_ms) {
  cuhold_options options = CUHOLD_OPTIONS_INIT;
  options.hang_timeout_ms = hang_timeout_ms;
  options.flags = hang_timeout_ms ? CUHOLD_STANDBY : 0;
  OK(cuhold_init(&options, &instance));
  query_job = serve_table(instance, NULL, &pool);
}

// A child owns the pool, as a database's background worker would.
static void job_owner(size_t unused) {
  (void)unused;
  OK(cuhold_init(NULL, &instance));
  if (!(owner = fork_dependent())) {
    serve_table(instance, path, &pool);
    put_byte(reports[1]);
    for (;;) pause();
  }
  take_byte(reports[0]);
}

// Replaces the children, which are forked one straight after another. Answers with their times to a first result.
static void job_fork(size_t count) {
  if (count > MAX_CHILDREN) FAIL("too many children");
  while (child_count) end_child(children[--child_count]);
  for (; child_count < count; child_count++) {
    double forked = now();
    if (!(children[child_count] = fork_child())) be_child(child_count, forked);
  }
  collect_right(count);
  for (size_t i = 0; i < count; i++) answer(board->of[i].first_result);
}

// Each child asks one query after another.
static void job_rate(size_t ms) {
  double start = now();
  start_all();
  usleep(ms * 1000);
  board->must_stop = true;
  double runs = collect_right(child_count);
  answer(runs / (now() - start));
}

static void answer_times(size_t count) {
  collect_right(0);
  answer_each(memcpy(allocate(count * sizeof(double)), board->times, count * sizeof(double)), count);
}

static void job_single_served(size_t count) {
  board->timed = count < MAX_TIMED ? count : MAX_TIMED;
  put_byte(orders[1]);
  take_byte(reports[0]);
  answer_times(board->timed);
}

static void job_single_pool(size_t count) {
  if (count > MAX_TIMED) count = MAX_TIMED;
  time_runs(0, count);
  answer_times(count);
}

static _Noreturn void fault_every_second(void) {
  for (;;) {
    double start = now();
    if (ask_pool(query_job, (query){.faults = true}, &(uint64_t){0}) == CUHOLD_ERR_DEVICE_LOST)
      board->of[MAX_CHILDREN].runs++;
    double left = start + 1 - now();
    if (left > 0) usleep(left * 1e6);
  }
}

// The children make so many runs, while one more client faults, and another is killed ten times a second. Answers with
// their rate, runs, errors and wrong results; and the faulty runs that failed, the losses and the kills.
static void job_troubled(size_t runs) {
  pid_t faulty = fork_child();
  if (!faulty) fault_every_second();
  double start = now(), kills = 0;
  start_all();
  for (; count_runs().runs < runs; kills++) {
    pid_t victim = fork_child();
    while (!victim) ask(MAX_CHILDREN + 1);
    usleep(100000);
    end_child(victim);
  }
  board->must_stop = true;
  tally all = collect(child_count);
  answer(all.runs / (now() - start));
  end_child(faulty);
  cuhold_pool_info info = CUHOLD_POOL_INFO_INIT;
  OK(cuhold_pool_describe(pool, &info));
  const double counts[] = {all.runs, all.errors, all.wrong, board->of[MAX_CHILDREN].runs, info.losses, kills};
  for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) answer(counts[i]);
  board->of[MAX_CHILDREN].runs = 0;
}

int main(void) {
  board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (board == MAP_FAILED || pipe2(orders, O_CLOEXEC) || pipe2(reports, O_CLOEXEC)) FAIL("cannot make the board");
  if (asprintf(&path, "%s/children.sock", getenv("BENCH_FOLDER")) < 0) FAIL("cannot allocate");
  serve("", (job[]){{"table", job_table},
                    {"pool", job_pool},
                    {"owner", job_owner},
                    {"fork", job_fork},
                    {"rate", job_rate},
                    {"single-served", job_single_served},
                    {"single-pool", job_single_pool},
                    {"troubled", job_troubled},
                    {0}});
  job_table(0);
}
