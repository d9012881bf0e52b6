// What the cases about workers and recovery share, on top of the suite's support.
#ifndef RECOVERY_H
#define RECOVERY_H

#include "../../harness/support.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

// A hang_timeout_ms that a busy machine does not reach by accident. Other processes share a real GPU.
#define HANG_MS (simulated ? 500u : 2500u)

// How long a stuck kernel runs if nothing kills it.
#define STUCK_MS (simulated ? 2 * PATIENCE_MS : 6000)

#define OPEN(...) open_rig_with(OPTIONS(__VA_ARGS__), 0)
#define OPEN_ISOLATED(...) OPEN(.mode = CUHOLD_MODE_ISOLATED, __VA_ARGS__)

#define SAYS(message, fact) \
  (strstr(message, fact) ? (void)0 : fail_at(__FILE__, __LINE__, "\"%s\" does not say \"%s\"", message, fact))

enum { CUDA_ERROR_OUT_OF_MEMORY = 2, CUDA_ERROR_NO_DEVICE = 100 };

cuhold_health health_of(cuhold_device device);
// These fail the case if there is none. The second waits for it.
pid_t worker_of(cuhold_device device);
pid_t standby_of(cuhold_device device);
void get_stuck(const rig *gpu);
// Restarts the device, gives the rig a new stream and kernels, and checks that it computes.
void recover(rig *gpu);
// Waits for the device to be lost with no call but health, and checks that the cause says `fact`.
void await_loss(cuhold_device device, const char *fact);
void watch(cuhold_device device, uint32_t when, outcome *told);

// The rest of the line that starts with `name` in a status file of /proc, as a number; or -1.
long status_number(const char *path, const char *name);
// The letter that ps shows, or 0 if there is no such process.
char state_of(pid_t process);
// A zombie is not alive.
bool is_alive(pid_t process);
// Makes this process the parent of its workers, as process 1 of a container is.
void become_subreaper(void);
// Zombies count.
int child_count(void);
// Whether the name of a file that this process maps holds `name`.
bool maps_file(const char *name);

#endif
