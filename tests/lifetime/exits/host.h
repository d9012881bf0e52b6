// What the C and C++ hosts share. matrix.js describes their arguments and what they print.
#ifndef HOST_H
#define HOST_H

#include <cuhold.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  const char *ending, *state;
  int code;
  long pause_us, spin_ms;
} cell;

// All zero but the instance while the GPU is being opened.
typedef struct {
  cuhold_instance instance;
  cuhold_device device;
  cuhold_stream stream, side;
  cuhold_module module;
  cuhold_kernel count, spin, fault;
} rig;

extern cell plan;
extern rig gpu;

// Ends the process with a code that no cell expects.
__attribute__((noreturn)) void fail(const char *what, const char *why);
void expect(cuhold_status status, cuhold_status wanted);
// For a close, which may find that a shutdown came first.
void close_handle(uint64_t id);

// states.c

// Brings the instance to the cell's state. `callback`, unless NULL, is called once by a watch.
void reach_state(cuhold_instance instance, cuhold_callback callback);
// Pauses, checks that the state still holds, and says so.
void announce_state(void);
// Shuts down, prints the status, and joins the threads that the state started.
void shut_down(void);

// endings.c

// Reaches the state that the arguments name and ends as they say. Returns the exit code if the rest of the ending is
// the caller's. `when_reached` runs just before the state is announced.
int run_cell(char **arguments, cuhold_instance instance, void (*when_reached)(void));

// Each host defines this. It runs on each thread that works or exits.
void adopt_thread(void);

#ifdef __cplusplus
}
#endif

#endif
