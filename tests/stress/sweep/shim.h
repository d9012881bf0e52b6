// What the sweep and its shim share. The plan lies in a file that every process of a run maps.
#ifndef SHIM_H
#define SHIM_H

#include <stdatomic.h>
#include <stdint.h>

// The system calls that cuhold makes and that can fail for want of something, under libc's names.
#define SYSTEM_CALLS(X)                                                                                           \
  X(mmap) X(madvise) X(memfd_create) X(ftruncate64) X(fcntl) X(socketpair) X(pipe2) X(sendmsg) X(recvmsg) X(send) \
  X(posix_spawnp) X(fork) X(pidfd_open) X(pthread_create) X(open64) X(pwrite64) X(pread64) X(mkdir) X(rename)

#define ENUMERATE(name) CALL_##name,
enum { SYSTEM_CALLS(ENUMERATE) SYSTEM_CALL_COUNT };

typedef struct {
  // The nth call of one function meets `how`, which holds CUHOLD_SIM_* flags. With an nth of 0, none does.
  atomic_uint function, nth, how;
  atomic_uint fired;
  // The calls so far, and those of them that can meet a hang or a kill: what a helper or a worker makes.
  atomic_uint calls[SYSTEM_CALL_COUNT], helper_calls[SYSTEM_CALL_COUNT];
  atomic_int latest_worker;
} plan;

// NULL unless SWEEP_PLAN named the file as the process started.
extern plan *shim_plan;
// What cuhold has mapped in this process, and not unmapped.
extern _Atomic int64_t shim_mapped_bytes;

#endif
