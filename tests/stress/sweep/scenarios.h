// The main uses of cuhold, written so that any call may fail. A scenario stops at its first failure, and gives false.
// A wrong result, an unclear error or a missed deadline ends the process.
#ifndef SCENARIOS_H
#define SCENARIOS_H

#include "../../lifetime/recovery/recovery.h"

typedef struct {
  const char *name;
  bool (*run)(cuhold_instance instance);
  uint32_t mode, flags;
  enum { HAS_WORKERS = 1, HAS_HELPERS = 2, WATCHES_FOR_HANGS = 4, NEEDS_OWN_CONTEXT = 8 } traits;
} scenario;

enum { AVERAGE, AVERAGE_ISOLATED, RESTART, STANDBY, POOL, POOL_IN_PROCESS, GUESTS, LISTING, COMPILE, SCENARIO_COUNT };
extern const scenario scenarios[SCENARIO_COUNT];
// Only the sweep plays it.
extern const scenario served_scenario;

#define STATUS(name) (1u << CUHOLD_ERR_##name)

extern struct circumstances {
  uint32_t deadline_ms;
  // The statuses that a call may give.
  unsigned allowed;
  // Nothing goes wrong but one loss, which a pool's runs must survive.
  bool runs_survive;
  // The fault lasts, so a restart may give up on durable things.
  bool may_lose_durables;
  // If this is set, it is called after each of cuhold's calls.
  void (*between_calls)(void);
} circumstances;

// The latest failure's status and message.
extern _Thread_local cuhold_status failure;
extern _Thread_local char failure_message[4096];

// Adopted objects whose destructor has not run.
extern atomic_int undestroyed;

// Reads the kernels, after which the scenarios open no file.
void prepare_scenarios(void);
cuhold_instance instance_for(const scenario *s);
// Closes every handle, so that the scenario can be tried again.
void close_all(cuhold_instance instance);
// A zombie counts as a child.
bool has_no_children(void);
// Whether the call succeeded. If not, it must have failed as `circumstances` allows.
#define WENT(call) (begin_call(), end_call(call))
#define TRY(call)                  \
  do {                             \
    if (!WENT(call)) return false; \
  } while (0)
#define DEADLINE circumstances.deadline_ms
void begin_call(void);
bool end_call(cuhold_status status);

#endif
