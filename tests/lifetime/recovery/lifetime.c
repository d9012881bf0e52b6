// A worker lives exactly as long as its instance.
#include "recovery.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void *open_here(void *gpu) {
  *(rig *)gpu = OPEN_ISOLATED();
  return NULL;
}

TEST(a_worker_outlives_the_thread_and_handle_that_opened_it_and_ends_with_shutdown, ANY) {
  int threads = thread_count(), descriptors = descriptor_count();
  rig gpu;
  join_thread(start_thread(open_here, &gpu));
  pid_t worker = worker_of(gpu.device);
  OK(cuhold_close(gpu.device.id));
  sleep_ms(MOMENT_MS);
  gpu.device = new_device(gpu.instance, 0);
  check_usable(&gpu);
  EQUAL(worker_of(gpu.device), worker);
  CHECK(wait(NULL) < 0 && errno == ECHILD);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  CHECK(!is_alive(worker) && !maps_file("memfd:cuhold"));
  EQUAL(descriptor_count(), descriptors);
  EVENTUALLY(thread_count() <= threads);
}

TEST(a_shutdown_that_times_out_kills_a_worker_even_if_it_is_stopped, ANY) {
  rig gpu = OPEN_ISOLATED();
  pid_t worker = worker_of(gpu.device);
  get_stuck(&gpu);
  stop_process(worker);
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_shutdown(gpu.instance, MOMENT_MS));
  EVENTUALLY(!is_alive(worker));
  finish(gpu.instance);
}

// A host sends the ids of its worker and standby on `report`. Whatever it leaves behind reads `stay` until end of file.
static int report[2], stay[2];

static void linger(void) { _exit(read(stay[0], &(char){0}, 1)); }

static void die_leaving_a_child(void) {
  if (fork() == 0) linger();
  raise(SIGKILL);
}

// No fork handler runs, so this child holds the host's end of the socket open.
static void die_leaving_a_bare_clone(void) {
  if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) linger();
  raise(SIGKILL);
}

static void become_another_program(void) {
  dup2(stay[0], STDIN_FILENO);
  execlp("cat", "cat", NULL);
  CHECK(!"exec failed");
}

static void end_without_shutdown(void) { exit(0); }

static void die_with_a_stopped_worker(void) { raise(SIGKILL); }

static void die_while_the_driver_hangs(void) {
  EVENTUALLY(sim_count("injected") == 1);
  raise(SIGKILL);
}

static void check_workers_end_when_host_does(void (*ending)(void)) {
  pid_t workers[2];
  CHECK(pipe(report) == 0 && pipe(stay) == 0);
  pid_t host = fork();
  CHECK(host >= 0);
  if (host == 0) {
    close(stay[1]);
    rig gpu = OPEN_ISOLATED(.flags = CUHOLD_STANDBY);
    workers[0] = worker_of(gpu.device), workers[1] = standby_of(gpu.device);
    if (ending == die_while_the_driver_hangs) sim_inject("cuLaunchKernel", 1, 0, CUHOLD_SIM_HANG);
    if (ending == die_with_a_stopped_worker) {
      stop_process(workers[0]);
    }
    get_stuck(&gpu);
    EQUAL(write(report[1], workers, sizeof workers), sizeof workers);
    ending();
  }
  close(report[1]);
  EQUAL(read(report[0], workers, sizeof workers), sizeof workers);
  EVENTUALLY(!is_alive(workers[0]) && !is_alive(workers[1]));
  if (ending == become_another_program) CHECK(is_alive(host));
  close(stay[1]);
  EQUAL(waitpid(host, NULL, 0), host);
}

TEST(workers_end_when_the_host_exits, ANY) { check_workers_end_when_host_does(end_without_shutdown); }

TEST(workers_end_when_the_host_is_killed_and_its_child_lives, ANY) {
  check_workers_end_when_host_does(die_leaving_a_child);
  check_workers_end_when_host_does(die_leaving_a_bare_clone);
}

TEST(workers_end_when_the_host_calls_exec, ANY) { check_workers_end_when_host_does(become_another_program); }

TEST(a_worker_stuck_in_the_driver_ends_with_its_host, SIM) {
  check_workers_end_when_host_does(die_while_the_driver_hangs);
}

TEST(a_stopped_worker_ends_with_its_host, SIM) {
  if (access("/proc/self/schedstat", R_OK) != 0) skip("needs a kernel that signals the closing of a pipe");
  check_workers_end_when_host_does(die_with_a_stopped_worker);
}

// Has one worker killed from outside, one by cuhold, and one end in order.
static void go_through_workers(void) {
  rig gpu = OPEN_ISOLATED();
  pid_t killed = worker_of(gpu.device);
  EQUAL(kill(killed, SIGKILL), 0);
  await_loss(gpu.device, text("process %d", killed));
  recover(&gpu);
  pid_t aborted = worker_of(gpu.device);
  stop_process(aborted);
  OK(cuhold_device_abort(gpu.device));
  recover(&gpu);
  pid_t last = worker_of(gpu.device);
  finish(gpu.instance);
  CHECK(!is_alive(killed) && !is_alive(aborted) && !is_alive(last));
  EQUAL(child_count(), 0);
}

TEST(a_host_may_ignore_sigchld, ANY) {
  signal(SIGCHLD, SIG_IGN);
  go_through_workers();
}

static void reap_everything(int number) {
  int saved = errno;
  (void)number;
  while (waitpid(-1, NULL, WNOHANG) > 0) {
  }
  errno = saved;
}

TEST(a_host_may_reap_every_child, SIM) {
  become_subreaper();
  EQUAL(sigaction(SIGCHLD, &(struct sigaction){.sa_handler = reap_everything, .sa_flags = SA_RESTART}, NULL), 0);
  go_through_workers();
}

TEST(a_host_that_inherits_its_workers_collects_no_zombies, ANY) {
  become_subreaper();
  go_through_workers();
}

// As on a kernel before Linux 5.3, for this process and those that it starts.
static void do_without_pidfd(void) {
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pidfd_open, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {COUNT(filter), filter};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0))
    skip("needs seccomp");
  CHECK(syscall(SYS_pidfd_open, getpid(), 0) < 0 && errno == ENOSYS);
}

TEST(without_pidfd_workers_still_end_with_their_host, SIM) {
  do_without_pidfd();
  check_workers_end_when_host_does(die_leaving_a_bare_clone);
}

TEST(without_pidfd_workers_are_still_watched_killed_and_reaped, SIM) {
  do_without_pidfd();
  become_subreaper();
  go_through_workers();
}

static volatile sig_atomic_t signals;

static void count_signal(int number) { (void)number, signals++; }

static void signal_own_group(void *context) {
  static const int from_a_terminal[] = {SIGINT, SIGQUIT, SIGHUP, SIGTSTP};
  (void)context;
  EQUAL(setpgid(0, 0), 0);
  rig gpu = OPEN_ISOLATED();
  CHECK(getpgid(worker_of(gpu.device)) != getpid());
  for (size_t i = 0; i < COUNT(from_a_terminal); i++) {
    signal(from_a_terminal[i], count_signal);
    EQUAL(killpg(getpid(), from_a_terminal[i]), 0);
  }
  EVENTUALLY(signals == COUNT(from_a_terminal));
  sleep_ms(MOMENT_MS);
  check_usable(&gpu);
  finish(gpu.instance);
}

TEST(ctrl_c_reaches_the_host_and_not_its_worker, ANY) { EQUAL(run_child(signal_own_group, NULL), 0); }

static void open_with_no_standard_streams(void *context) {
  (void)context;
  for (int descriptor = 0; descriptor < 3; descriptor++) close(descriptor);
  go_through_workers();
}

TEST(a_daemon_with_no_standard_streams_has_workers, SIM) { EQUAL(run_child(open_with_no_standard_streams, NULL), 0); }
