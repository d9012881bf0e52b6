// Finding the program that runs the workers, and programs that are not it.
#include "recovery.h"

#include <glob.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

// A shell script that writes its process id to the file with its name and ".pid", and then runs `body`.
static const char *script(const char *body) {
  return new_script("cu hold", text("echo Pid: $$ >\"$0.pid\"\n%s", body));
}

static pid_t latest_run_of(const char *program) { return status_number(text("%s.pid", program), "Pid:"); }

static const char *wrapper(void) { return script(text("exec '%s' \"$@\"", realpath("dist/bin/cuhold", NULL))); }

TEST(the_option_comes_before_the_variable_and_that_before_the_installed_program, ANY) {
  const char *by_variable = wrapper(), *by_option = wrapper();
  char running[4096] = "";
  rig all[3] = {OPEN_ISOLATED()};
  CHECK(readlink(text("/proc/%d/exe", worker_of(all[0].device)), running, sizeof running - 1) > 0);
  SAYS(running, "dist/bin/cuhold");
  setenv("CUHOLD_PROGRAM", by_variable, 1);
  all[1] = OPEN_ISOLATED(.program = by_option);
  CHECK(latest_run_of(by_option) > 0 && latest_run_of(by_variable) < 0);
  all[2] = OPEN_ISOLATED();
  CHECK(latest_run_of(by_variable) > 0);
  for (size_t i = 0; i < COUNT(all); i++) {
    check_usable(&all[i]);
    OK(cuhold_shutdown(all[i].instance, PATIENCE_MS));
  }
}

TEST(a_relative_path_still_works_after_the_host_changes_directory, SIM) {
  char *root = realpath(".", NULL), *program = strdup("dist/bin/cuhold");
  rig gpu = OPEN_ISOLATED(.program = program);
  memset(program, 'x', strlen(program));
  EQUAL(chdir("/"), 0);
  OK(cuhold_device_abort(gpu.device));
  OK(cuhold_device_restart(gpu.device, PATIENCE_MS));
  EQUAL(chdir(root), 0);
  equip(&gpu);
  check_usable(&gpu);
  finish(gpu.instance);
}

static void check_refused(const char *program, const char *fact) {
  int threads = thread_count(), descriptors = descriptor_count();
  cuhold_instance instance;
  cuhold_device device;
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_ISOLATED, .program = program), &instance));
  for (int i = 0; i < 2; i++) FAILS(CUHOLD_ERR_INTERNAL, cuhold_device_open(instance, 0, &device), program, fact);
  OK(cuhold_shutdown(instance, PATIENCE_MS));
  EQUAL(child_count(), 0);
  EQUAL(descriptor_count(), descriptors);
  EVENTUALLY(thread_count() <= threads);
}

TEST(a_program_that_is_missing_or_wrong_is_named_and_leaves_nothing, ANY) {
  check_refused("/absent/cuhold", "CUHOLD_PROGRAM");
  check_refused(scratch_folder(), "could not start");
  check_refused(script("printf 'cuhold 0.0.0-old %s' $$ >&0; exec sleep 60"), "version 0.0.0-old");
  check_refused(script("printf 'hello \\377' >&0; exec sleep 60"), "did not answer");
  check_refused(script("exit 3"), "without an answer (exit status: 3)");
}

TEST(a_program_that_never_answers_times_out_and_is_killed_by_shutdown, ANY) {
  const char *program = script("exec sleep 60");
  cuhold_instance instance;
  cuhold_device device;
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_ISOLATED, .program = program, .call_timeout_ms = MOMENT_MS), &instance));
  FAILS(CUHOLD_ERR_TIMEOUT, cuhold_device_open(instance, 0, &device));
  EVENTUALLY(latest_run_of(program) > 0);
  cuhold_shutdown(instance, MOMENT_MS);
  EVENTUALLY(!is_alive(latest_run_of(program)));
  OK(cuhold_shutdown(instance, PATIENCE_MS));
  EQUAL(child_count(), 0);
}

TEST(a_worker_that_a_person_starts_says_so, ANY) {
  EQUAL(shell("said=$(dist/bin/cuhold worker 2>&1 </dev/null) && exit 1; echo \"$said\" | grep -q library"), 0);
}

// Each descriptor past the standard ones is a socket, a pipe, a process or a file in memory, and each shared mapping
// such a file.
static void check_holds_nothing_named(pid_t process) {
  glob_t found;
  char line[4096];
  EQUAL(glob(text("/proc/%d/fd/*", process), 0, NULL, &found), 0);
  for (size_t i = 0; i < found.gl_pathc; i++) {
    char target[4096] = "";
    if (atoi(basename(found.gl_pathv[i])) < 3 || readlink(found.gl_pathv[i], target, sizeof target - 1) < 0) continue;
    if (!strstr(target, "socket:") && !strstr(target, "pipe:") && !strstr(target, "pidfd")) SAYS(target, "memfd:");
  }
  FILE *maps = fopen(text("/proc/%d/maps", process), "r");
  CHECK(maps);
  while (fgets(line, sizeof line, maps))
    if (strstr(line, " rw-s ")) SAYS(line, "memfd:");
  fclose(maps);
}

// The real driver has files of its own open.
TEST(nothing_is_reachable_by_name_and_a_worker_keeps_none_of_the_hosts_files, SIM) {
  int sockets = 0;
  for (int inherited = 3; inherited < 1024; inherited++) close(inherited);
  unsetenv("CUHOLD_SIM_SHARED");
  FILE *inheritable = fopen(KERNELS, "r");
  rig gpu = OPEN_ISOLATED();
  fclose(inheritable);
  new_pinned(gpu.device, MiB);
  check_usable(&gpu);
  check_holds_nothing_named(getpid());
  check_holds_nothing_named(worker_of(gpu.device));
  for (int descriptor = 3; descriptor < 64; descriptor++) {
    struct sockaddr_un address;
    socklen_t bytes = sizeof address;
    if (getsockname(descriptor, (struct sockaddr *)&address, &bytes) != 0) continue;
    CHECK(address.sun_family == AF_UNIX && bytes == sizeof address.sun_family);
    sockets++;
  }
  EQUAL(sockets, 1);
  finish(gpu.instance);
}

// The reason is too long for the queue, so it races with the worker's end.
TEST(a_workers_long_reason_for_failing_always_arrives, SIM) {
  char *absent = text("/absent/%0200d/%0200d/%0200d/libcuda.so", 1, 2, 3);
  setenv("CUHOLD_DRIVER", absent, 1);
  for (int round = 0; round < 300; round++) {
    cuhold_instance instance;
    cuhold_device device;
    OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_ISOLATED), &instance));
    FAILS(CUHOLD_ERR_NO_DRIVER, cuhold_device_open(instance, 0, &device), absent);
    OK(cuhold_shutdown(instance, PATIENCE_MS));
  }
}

TEST(a_limit_on_file_size_gives_an_error_and_no_signal, SIM) {
  cuhold_instance instance;
  cuhold_device device;
  EQUAL(setrlimit(RLIMIT_FSIZE, &(struct rlimit){MiB, MiB}), 0);
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_ISOLATED), &instance));
  FAILS(CUHOLD_ERR_OUT_OF_MEMORY, cuhold_device_open(instance, 0, &device), "ulimit -f");
  OK(cuhold_shutdown(instance, PATIENCE_MS));
}
