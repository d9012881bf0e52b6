#include "recovery.h"

#include <glob.h>
#include <sys/prctl.h>

cuhold_health health_of(cuhold_device device) {
  cuhold_health health = CUHOLD_HEALTH_INIT;
  OK(cuhold_device_health(device, &health));
  return health;
}

pid_t worker_of(cuhold_device device) {
  cuhold_health health = health_of(device);
  EQUAL(health.mode, CUHOLD_MODE_ISOLATED);
  CHECK(health.worker_pid > 1 && (pid_t)health.worker_pid != getpid());
  return health.worker_pid;
}

pid_t standby_of(cuhold_device device) {
  pid_t standby;
  EVENTUALLY((standby = health_of(device).standby_pid) > 1);
  return standby;
}

void get_stuck(const rig *gpu) { OK(spin_for(gpu, gpu->stream, STUCK_MS)); }

void recover(rig *gpu) {
  OK(cuhold_device_restart(gpu->device, PATIENCE_MS));
  equip(gpu);
  check_usable(gpu);
}

void await_loss(cuhold_device device, const char *fact) {
  EVENTUALLY(health_of(device).state == CUHOLD_STATE_LOST);
  cuhold_health health = health_of(device);
  SAYS(health.cause, fact);
}

void watch(cuhold_device device, uint32_t when, outcome *told) {
  OK(cuhold_watch_callback(device.id, when, keep_outcome, told, &(cuhold_watch){0}));
}

// The first line that holds `part`, from there on. It lasts until this thread's next call.
static const char *find_line(const char *path, const char *part) {
  static _Thread_local char line[4096];
  const char *found = NULL;
  FILE *file = fopen(path, "re");
  while (file && !found && fgets(line, sizeof line, file)) found = strstr(line, part);
  if (file) fclose(file);
  return found;
}

long status_number(const char *path, const char *name) {
  const char *line = find_line(path, name);
  return line ? atol(line + strlen(name)) : -1;
}

char state_of(pid_t process) {
  char path[64], state = 0;
  snprintf(path, sizeof path, "/proc/%d/status", process);
  const char *line = find_line(path, "State:");
  if (line) sscanf(line, "State: %c", &state);
  return state;
}

bool is_alive(pid_t process) {
  char state = state_of(process);
  return state && state != 'Z' && state != 'X';
}

void become_subreaper(void) {
  if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0) skip("needs PR_SET_CHILD_SUBREAPER");
}

int child_count(void) {
  glob_t found;
  int count = 0;
  EQUAL(glob("/proc/[0-9]*/status", GLOB_NOSORT, NULL, &found), 0);
  for (size_t i = 0; i < found.gl_pathc; i++) count += status_number(found.gl_pathv[i], "PPid:") == getpid();
  globfree(&found);
  return count;
}

bool maps_file(const char *name) { return find_line("/proc/self/maps", name); }
