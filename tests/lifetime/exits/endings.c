// The ways in which a C or C++ host ends.
#define _GNU_SOURCE
#include "host.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ENDS_BY(name) (strcmp(plan.ending, name) == 0)

static sem_t go;

static void *exit_when_told(void *unused) {
  (void)unused;
  adopt_thread();
  while (sem_wait(&go) != 0) {}
  exit(plan.code);
}

static void exit_in_callback(void *context, cuhold_status status) {
  expect(status, strcmp(plan.state, "lost") == 0 ? CUHOLD_ERR_DEVICE_LOST : CUHOLD_OK);
  exit_when_told(context);
}

int run_cell(char **arguments, cuhold_instance instance, void (*when_reached)(void)) {
  pthread_t thread;
  for (int i = 0; i < 5; i++)
    if (!arguments[i]) fail("usage", "HOST ENDING STATE CODE PAUSE_US SPIN_MS");
  plan = (cell){arguments[0], arguments[1], atoi(arguments[2]), atol(arguments[3]), atol(arguments[4])};
  sem_init(&go, 0, 0);

  reach_state(instance, ENDS_BY("exit_in_callback") ? exit_in_callback : NULL);
  adopt_thread();
  when_reached();
  if (ENDS_BY("exit_on_thread") && pthread_create(&thread, NULL, exit_when_told, NULL) != 0)
    fail("pthread_create", "failed");
  announce_state();

  if (ENDS_BY("return") || ENDS_BY("dlclose") || ENDS_BY("exception")) return plan.code;
  if (ENDS_BY("exit")) exit(plan.code);
  if (ENDS_BY("_exit")) _exit(plan.code);
  if (ENDS_BY("exit_on_thread") || ENDS_BY("exit_in_callback")) sem_post(&go);
  else if (ENDS_BY("sigint")) kill(getpid(), SIGINT);
  else if (ENDS_BY("sigterm")) kill(getpid(), SIGTERM);
  else fail(plan.ending, "there is no such ending");
  for (;;) pause();
}
