// The simulated driver, made slow where an exit could otherwise win every race. `dlsym` finds the entry points that
// are not defined here in libcuhold_sim.so, which this library needs.
//
// EXITS_HOLD=FUNCTION holds up that call. The file $TMPDIR/held appears, and the host removes it as it begins to end.
// The call goes on EXITS_HOLD_US microseconds later.
#define _GNU_SOURCE
#include "../../../sim-driver/cuhold_sim.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINGER_US = 5000 };

static void hold(const char *function) {
  const char *wanted = getenv("EXITS_HOLD"), *microseconds = getenv("EXITS_HOLD_US");
  char file[4096];
  if (!wanted || strcmp(wanted, function) != 0) return;
  snprintf(file, sizeof file, "%s/held", getenv("TMPDIR"));
  close(creat(file, 0600));
  while (access(file, F_OK) == 0) usleep(200);
  if (microseconds) usleep(atoi(microseconds));
}

// `dlsym` takes the loader's lock, as loading a driver does. So an opening cannot finish during a `dlclose`.
int cuInit(unsigned flags) {
  hold(__func__);
  int (*next)(unsigned) = dlsym(RTLD_NEXT, __func__);
  return next(flags);
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
  hold(__func__);
  int (*next)(void **, int) = dlsym(RTLD_NEXT, __func__);
  return next(context, device);
}

// Runs after the driver's teardown, and gives a thread that would call too late the time to do it.
__attribute__((destructor)) static void linger(void) {
  usleep(LINGER_US);
  dprintf(STDOUT_FILENO, "contexts released: %d\n", (int)cuhold_sim_count("releases", -1));
}
