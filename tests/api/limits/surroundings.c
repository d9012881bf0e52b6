// The main scenarios in a host that is short of something. On a real GPU, only the smallest of them run.
#include "../../stress/sweep/scenarios.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { REFUSED = 3, SKIPPED = 77 };

static void in_child(void (*run)(void *)) {
  int code = run_child(run, NULL);
  if (code == SKIPPED) _exit(code);
  EQUAL(code, 0);
}

// The runner's report may be out of reach, so the simulated driver's counters stand in for it.
static void prepare(void) {
  unsetenv("CUHOLD_SIM_REPORT");
  setenv("CUHOLD_CACHE", scratch_folder(), 1);
  prepare_scenarios();
}

static bool play(const scenario *s) {
  cuhold_instance instance = instance_for(s);
  bool is_right = s->run(instance);
  OK(cuhold_shutdown(instance, PATIENCE_MS));
  CHECK(has_no_children());
  return is_right;
}

static bool is_played(int which) { return simulated || which == AVERAGE || which == AVERAGE_ISOLATED; }

// The restart comes last, as it spoils CUDA in this process.
static void play_all(void) {
  for (int i = 0; i < SCENARIO_COUNT; i++) CHECK(i == RESTART || !is_played(i) || play(&scenarios[i]));
  check_no_leaks();
  CHECK(!simulated || play(&scenarios[RESTART]));
}

// Gives this process a count of its own against the limits on processes and locked memory, which root is free of.
static void become_unprivileged(void) {
  uid_t user = 1000000 + getpid();
  if (getuid() == 0 ? setresuid(user, user, user) != 0 : unshare(CLONE_NEWUSER) != 0)
    skip("needs to change its user, or a user namespace");
  if (access(realpath("dist/bin/cuhold", NULL) ?: "", X_OK) != 0) skip("needs a checkout that any user can read");
}

static void set_limit(int resource, rlim_t value) {
  struct rlimit limit;
  EQUAL(getrlimit(resource, &limit), 0);
  limit.rlim_cur = value;
  EQUAL(setrlimit(resource, &limit), 0);
}

typedef struct {
  const scenario *story;
  int resource;
  rlim_t limit;
} trial;

static void play_within(void *context) {
  trial *t = context;
  become_subreaper();
  if (t->resource == RLIMIT_NPROC) become_unprivileged();
  set_limit(t->resource, t->limit);
  // The driver has errors of its own for a shortage.
  circumstances.allowed = STATUS(OUT_OF_MEMORY) | STATUS(DEVICE_LOST) | STATUS(NO_DRIVER) | STATUS(DRIVER);
  if (!simulated) circumstances.allowed |= STATUS(NO_DEVICE);
  if (play(t->story)) return;
  printf("%s, with a limit of %d: %s\n", t->story->name, (int)t->limit, failure_message);
  exit(REFUSED);
}

// Raises the limit from where it refuses each scenario to where the scenario works.
static void climb(int resource, rlim_t least) {
  prepare();
  for (int i = 0; i < SCENARIO_COUNT; i++) {
    trial t = {&scenarios[i], resource, least};
    int code = 0;
    while (is_played(i) && (code = run_child(play_within, &t)) == REFUSED) {
      t.limit = simulated ? t.limit + 1 : 4 * t.limit;
      CHECK(t.limit < 1000);
    }
    if (code == SKIPPED) _exit(code);
    if (code != 0) fail_at(__FILE__, __LINE__, "%s gave %d with a limit of %d", t.story->name, code, (int)t.limit);
    CHECK(!is_played(i) || t.limit > least);
  }
}

TEST(each_limit_on_descriptors_gives_a_result_or_a_clear_error, ANY) { climb(RLIMIT_NOFILE, 3); }

TEST(a_loaded_driver_computes_in_process_with_no_descriptor_to_spare, SIM) {
  prepare();
  CHECK(play(&scenarios[AVERAGE]));
  set_limit(RLIMIT_NOFILE, 3);
  CHECK(play(&scenarios[GUESTS]) && play(&scenarios[AVERAGE]));
}

static atomic_int pretended_cores, first_to_count;

// Takes the place of the C library's, for cuhold too.
int sched_getaffinity(pid_t process, size_t bytes, cpu_set_t *cores) {
  atomic_compare_exchange_strong(&first_to_count, &(int){0}, (int)syscall(SYS_gettid));
  CPU_ZERO_S(bytes, cores);
  for (int core = 0; core < pretended_cores; core++) CPU_SET_S(core, bytes, cores);
  return pretended_cores || syscall(SYS_sched_getaffinity, process, bytes, cores) > 0 ? 0 : -1;
}

// A CPU quota is in a file. The smaller number of cores stands for what it would say.
TEST(cores_that_were_counted_with_no_descriptor_free_are_counted_again, SIM) {
  cuhold_instance instance;
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_IN_PROCESS), &instance));
  driver_symbol("cuInit");
  pretended_cores = 16;
  set_limit(RLIMIT_NOFILE, 3);
  cuhold_device device = new_device(instance, 0);
  cuhold_stream stream = new_stream(device);
  cuhold_buffer buffer = new_buffer(device, MiB);
  OK(cuhold_shutdown(instance, PATIENCE_MS));

  pretended_cores = 2;
  set_limit(RLIMIT_NOFILE, 64);
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_IN_PROCESS), &instance));
  device = new_device(instance, 0), stream = new_stream(device), buffer = new_buffer(device, MiB);
  int before = thread_count();
  OK(cuhold_upload(stream, buffer, 0, noise(MiB, 1), MiB, PATIENCE_MS));
  CHECK(thread_count() <= before + 1); // With 16 cores, a large copy starts 11 helpers.
  EQUAL(first_to_count, getpid());
  finish(instance);
}

TEST(each_limit_on_threads_and_processes_gives_a_result_or_a_clear_error, ANY) { climb(RLIMIT_NPROC, 1); }

static void play_without_locked_memory(void *unused) {
  (void)unused;
  become_unprivileged();
  set_limit(RLIMIT_MEMLOCK, 0);
  circumstances.allowed = simulated ? 0 : STATUS(OUT_OF_MEMORY) | STATUS(DRIVER);
  if (!play(&scenarios[AVERAGE_ISOLATED]) | !play(&scenarios[AVERAGE])) puts(failure_message);
}

TEST(no_locked_memory_gives_a_result_or_a_clear_error, ANY) { prepare(), in_child(play_without_locked_memory); }

static void play_with_all_memory_locked(void *unused) {
  (void)unused;
  struct rlimit limit;
  become_unprivileged();
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_max < 4 * MiB) skip("needs 4 MiB of locked memory");
  set_limit(RLIMIT_MEMLOCK, 4 * MiB);
  EQUAL(mlockall(MCL_FUTURE), 0);
  circumstances.allowed = STATUS(OUT_OF_MEMORY);
  CHECK(!play(&scenarios[AVERAGE]) && !play(&scenarios[AVERAGE_ISOLATED]));
  SAYS(failure_message, "limits on memory");
  EQUAL(munlockall(), 0);
  CHECK(play(&scenarios[AVERAGE]));
}

TEST(a_host_that_locks_all_its_memory_is_told_when_the_limit_is_reached, SIM) {
  prepare(), in_child(play_with_all_memory_locked);
}

// Mounts made from now on are seen only by this process and its children.
static void enter_namespaces(int kinds) {
  if ((unshare(CLONE_NEWNS | kinds) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNS | kinds) != 0) ||
      mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
    skip("needs namespaces of its own");
}

static void play_read_only(void *unused) {
  (void)unused;
  enum { MOUNT_SETATTR = 442, RECURSIVE = 0x8000 };
  uint64_t attributes[4] = {MS_RDONLY}, cleared[4] = {0, MS_RDONLY};
  enter_namespaces(0);
  if (syscall(MOUNT_SETATTR, AT_FDCWD, "/", RECURSIVE, attributes, sizeof attributes) != 0) skip("needs mount_setattr");
  // NVIDIA's driver names its threads there, and cuInit fails if it cannot.
  if (!simulated) EQUAL(syscall(MOUNT_SETATTR, AT_FDCWD, "/proc", 0, cleared, sizeof cleared), 0);
  CHECK(creat(text("%s/file", getenv("CUHOLD_CACHE")), 0600) < 0 && errno == EROFS);
  play_all();
}

TEST(everything_works_where_no_file_can_be_written, ANY) { prepare(), in_child(play_read_only); }

static void print_to_closed_streams(void) {
  for (int stream = 0; stream <= STDERR_FILENO; stream++) CHECK(write(stream, "x", 1) < 0 && errno == EBADF);
}

static void close_standard_streams(void) {
  if (fileno(stderr) == STDERR_FILENO) {
    stderr = fdopen(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3), "a");
    setvbuf(stderr, NULL, _IONBF, 0);
  }
  for (int stream = 0; stream <= STDERR_FILENO; stream++) close(stream);
}

TEST(everything_works_with_the_standard_streams_closed, ANY) {
  prepare();
  setenv("CUHOLD_LOG", "trace", 1);
  close_standard_streams();
  circumstances.between_calls = print_to_closed_streams;
  play_all();
}

// The call has a descriptor for a moment. If a number is free afterwards, the descriptor may have had it.
#define PLUGS(call) (close_standard_streams(), (void)(call), CHECK(are_plugged()))

static bool are_plugged(void) {
  print_to_closed_streams();
  return fcntl(STDIN_FILENO, F_GETFD) >= 0 && fcntl(STDOUT_FILENO, F_GETFD) >= 0 && fcntl(STDERR_FILENO, F_GETFD) >= 0;
}

TEST(the_timeline_never_has_the_number_of_a_closed_standard_stream, SIM) {
  setenv("CUHOLD_TRACE", text("%s/trace.json", scratch_folder()), 1);
  PLUGS(new_instance());
  rig gpu = open_rig_with(OPTIONS(.mode = CUHOLD_MODE_IN_PROCESS), 0);
  PLUGS(cuhold_handle_label(gpu.stream.id, "named in the timeline"));
}

TEST(what_is_shared_with_a_worker_never_has_the_number_of_a_stream_closed_since_the_open, SIM) {
  rig gpu = OPEN_ISOLATED();
  PLUGS(new_stream(gpu.device));
  PLUGS(new_pinned(gpu.device, 4));
  check_usable(&gpu);
}

static void play_as_process_1(void *unused) {
  (void)unused;
  EQUAL(getpid(), 1);
  if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) != 0) skip("needs a /proc of its own");
  play_all();
  rig gpu = OPEN_ISOLATED();
  EQUAL(kill(worker_of(gpu.device), SIGKILL), 0);
  await_loss(gpu.device, "killed");
  EVENTUALLY(has_no_children());
  recover(&gpu);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  CHECK(has_no_children());
}

static void start_process_1(void *unused) {
  (void)unused;
  enter_namespaces(CLONE_NEWPID);
  in_child(play_as_process_1);
}

TEST(process_1_computes_and_is_left_no_zombie, ANY) { prepare(), in_child(start_process_1); }
