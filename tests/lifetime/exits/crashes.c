// Has a host that crashes say when, on which thread and in what code. Such a crash may not come again.
#define _GNU_SOURCE
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { MOST_FRAMES = 32 };

static void report(int number) {
  void *frames[MOST_FRAMES];
  char thread[16] = "";
  struct timespec now;
  prctl(PR_GET_NAME, thread);
  clock_gettime(CLOCK_REALTIME, &now);
  dprintf(STDERR_FILENO, "%s crashed at %ld\n", thread, now.tv_sec * 1000 + now.tv_nsec / 1000000);
  backtrace_symbols_fd(frames, backtrace(frames, MOST_FRAMES), STDERR_FILENO);
  raise(number);
}

__attribute__((constructor)) static void watch_for_crashes(void) {
  // The first backtrace loads a library, which a handler must not.
  backtrace(&(void *){0}, 1);
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = report, .sa_flags = SA_RESETHAND}, NULL);
}
