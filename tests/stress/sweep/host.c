// One run of the sweep, in a process of its own.
#include "sweep.h"

#define NAME(name) #name,
static const char *const system_calls[] = {SYSTEM_CALLS(NAME)};

static const scenario *story;
static const fault_kind *kind;
static point at;
static cuhold_instance instance;
static atomic_uint steps;
static atomic_bool is_over;
static _Atomic int64_t calls_as_exit_began = -1;

// An ordinary hang, and not one that only holds a call for the host to act.
static bool hangs(void) { return kind->how == CUHOLD_SIM_HANG && kind->action == NOTHING; }
static bool lasts(void) { return hangs() || kind->how == CUHOLD_SIM_ALWAYS; }
static bool has_fired(void) { return shim_plan->fired || sim_count("injected"); }

static void step(void) {
  pid_t worker = shim_plan->latest_worker;
  // Only while it is still this process's child, so that the id is no other's.
  if (++steps == at.nth && worker && waitid(P_PID, worker, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0)
    shim_plan->fired = kill(worker, SIGKILL) == 0;
}

static void arm(void) {
  if (kind->place == STEP) circumstances.between_calls = step;
  if (at.nth == 0) return;
  circumstances.allowed = kind->allowed;
  if (story == &served_scenario) circumstances.allowed |= STATUS(DISCONNECTED);
  // A helper that cannot write to its socket cannot say why it ends.
  if (strncmp(at.function, "send", 4) == 0) circumstances.allowed |= STATUS(INTERNAL);
  circumstances.runs_survive = kind->how & (CUHOLD_SIM_KILL | CUHOLD_SIM_FAULT);
  circumstances.may_lose_durables = lasts();
  if (kind->place <= ALL_DRIVER_CALLS) sim_inject(at.function, at.nth, kind->result, kind->how);
  for (size_t i = 0; i < COUNT(system_calls) && kind->place == SYSTEM_CALL; i++) {
    if (strcmp(system_calls[i], at.function) != 0) continue;
    shim_plan->function = i;
    shim_plan->how = kind->how;
    shim_plan->nth = at.nth;
  }
}

static void disarm(void) {
  shim_plan->nth = 0;
  sim_release();
}

static void print_counts(void) {
  const char *(*entry)(size_t) = driver_symbol("cuhold_sim_entry");
  atomic_uint *calls = kind->how & (CUHOLD_SIM_HANG | CUHOLD_SIM_KILL) ? shim_plan->helper_calls : shim_plan->calls;
  for (size_t i = 0; kind->place == DRIVER_CALL && entry(i); i++)
    printf("%s %d\n", entry(i), (int)sim_count(text("calls:%s", entry(i))));
  for (size_t i = 0; kind->place == SYSTEM_CALL && i < COUNT(system_calls); i++)
    printf("%s %u\n", system_calls[i], calls[i]);
  if (kind->place == ALL_DRIVER_CALLS) printf("* %d\n", (int)sim_count("calls"));
  if (kind->place == STEP) printf("step %u\n", steps);
}

// Whatever has happened, a new instance computes.
static void check_still_works(void) {
  circumstances = (struct circumstances){.deadline_ms = PATIENCE_MS};
  cuhold_instance another = instance_for(&scenarios[AVERAGE]);
  CHECK(scenarios[AVERAGE].run(another));
  OK(cuhold_shutdown(another, PATIENCE_MS));
}

static void check_driver_is_tidy(void) {
  static const char *const undoing[] = {"Destroy", "Free", "Unload", "Unregister", "Release", "*"};
  // What the driver refuses to destroy stays.
  for (size_t i = 0; i < COUNT(undoing); i++)
    if (kind->result && strstr(at.function, undoing[i])) return;
  check_no_leaks();
  EQUAL(sim_count("graphs"), 0);
  EQUAL(sim_count("shared_handles") + sim_count("shared_memories"), 0);
  EQUAL(shim_mapped_bytes, 0);
}

// After a fault that has passed, the same instance must come to the right result.
static void try_again(void) {
  for (int tries = 0; tries < 3; tries++) {
    close_all(instance);
    if (story->run(instance)) return;
  }
  fail_at(__FILE__, __LINE__, "it never recovered: %s", failure_message);
}

// Gives the way for the host to end.
static int play(void) {
  bool is_right = story->run(instance);
  if (!is_right && at.nth > 0) printf("%s: %s\n", cuhold_status_name(failure), failure_message);
  bool is_incurable = kind->how == CUHOLD_SIM_FAULT && story->traits & NEEDS_OWN_CONTEXT;
  if (!is_right && !lasts() && !is_incurable && kind->action == NOTHING) try_again();
  bool is_shut_down = WENT(cuhold_shutdown(instance, at.deadline_ms));
  CHECK(is_shut_down || hangs());
  bool fired = has_fired();
  if (kind->action == NOTHING) disarm();
  OK(cuhold_shutdown(instance, PATIENCE_MS));
  if (is_shut_down && cuhold_check(instance.id) != CUHOLD_ERR_EXITING) EQUAL(undestroyed, 0);
  if (fired) return is_right ? GAVE_RESULT : GAVE_ERROR;
  CHECK(is_right || hangs());
  return is_right && is_shut_down ? NOT_REACHED : DEADLINE_TOO_SHORT;
}

static bool await_held_call(void) {
  while (!has_fired() && !is_over) usleep(200);
  return has_fired();
}

// The held call goes on just after exit has begun, or now and then only once exit has given up on most calls.
static void *release_at_exit(void *unused) {
  while (cuhold_check(instance.id) != CUHOLD_ERR_EXITING) usleep(200);
  calls_as_exit_began = sim_count("own:calls");
  if (at.nth % 8 == 2) sleep_ms(2000);
  sim_release();
  return unused;
}

static void *exit_at_held_call(void *unused) {
  bool is_held = await_held_call();
  start_thread(release_at_exit, NULL);
  exit(is_held ? EXITED : NOT_REACHED);
  return unused;
}

static void *play_until_exit(void *unused) {
  play();
  is_over = true;
  for (;;) pause();
  return unused;
}

// This runs after the driver's teardown, and gives a late call time to happen.
static void linger(void) {
  // The service and each feeder may have passed the gate, and not yet reached the driver.
  enum { MOST_THREADS_AT_WORK = 4 };
  sleep_ms(5);
  int64_t before = calls_as_exit_began;
  if (before >= 0) BETWEEN(sim_count("own:calls") - before, 0, MOST_THREADS_AT_WORK);
}

// The child computes with the instance that it inherits, or with a new one if that is shut down or in-process.
static void *fork_at_held_call(void *unused) {
  int status;
  if (!await_held_call()) return unused;
  pid_t child = fork();
  if (child == 0) {
    become_subreaper();
    if (story->mode != CUHOLD_MODE_IN_PROCESS && cuhold_check(instance.id) == CUHOLD_OK)
      CHECK(scenarios[AVERAGE].run(instance));
    else
      check_still_works();
    OK(cuhold_shutdown(instance, PATIENCE_MS));
    CHECK(has_no_children());
    exit(0);
  }
  sim_release();
  EQUAL(waitpid(child, &status, 0), child);
  EQUAL(status, 0);
  return unused;
}

void host(const scenario *s, const fault_kind *fault, point where) {
  story = s, kind = fault, at = where;
  setvbuf(stdout, NULL, _IONBF, 0);
  atexit(linger);
  become_subreaper();
  prepare_scenarios();
  circumstances.deadline_ms = at.deadline_ms;
  has_fired();
  int threads = thread_count(), descriptors = descriptor_count();
  shim_mapped_bytes = 0;
  instance = instance_for(story);
  arm();

  if (at.nth > 0 && kind->action == EXIT_ON_MAIN) start_thread(play_until_exit, NULL), exit_at_held_call(NULL);
  if (at.nth > 0 && kind->action == EXIT_ON_THREAD) start_thread(exit_at_held_call, NULL), play_until_exit(NULL);
  bool forks = at.nth > 0 && kind->action == FORK;
  pthread_t forker = forks ? start_thread(fork_at_held_call, NULL) : 0;
  int ending = play();
  is_over = true;
  if (forks) join_thread(forker), disarm();
  if (at.nth == 0) print_counts();

  CHECK(has_no_children());
  EVENTUALLY(thread_count() == threads);
  // The simulated driver has a descriptor for each handle that it refused to release.
  EQUAL(descriptor_count(), descriptors + sim_count("own:shared_handles"));
  check_driver_is_tidy();
  if (at.nth > 0 && lasts()) check_still_works();
  exit(ending);
}
