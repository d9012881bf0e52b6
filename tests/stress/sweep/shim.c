// Stands between cuhold and libc, and spoils the call that the plan names. Other callers are left alone.
#define _GNU_SOURCE
#include "shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../../sim-driver/cuhold_sim.h"

plan *shim_plan;
_Atomic int64_t shim_mapped_bytes;
static bool is_helper;
// Where cuhold's code lies: libcuhold.so, or the `cuhold` program.
static uintptr_t code_start, code_bytes;

#define REAL(name)                                    \
  ({                                                  \
    static void *_Atomic real;                        \
    if (!real) real = dlsym(RTLD_NEXT, #name);        \
    (__typeof__(name) *)real;                         \
  })
#define FROM_CUHOLD ((uintptr_t)__builtin_return_address(0) - code_start < code_bytes)
#define SPOILT(name) (FROM_CUHOLD && is_spoilt(CALL_##name))
#define FAILURE(code) (errno = code, -1)

static int find_code(struct dl_phdr_info *object, size_t size, void *unused) {
  (void)size, (void)unused;
  if (strcmp(basename(object->dlpi_name), is_helper ? "" : "libcuhold.so") != 0) return 0;
  for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
    if (part->p_type == PT_LOAD && part->p_flags & PF_X)
      code_start = object->dlpi_addr + part->p_vaddr, code_bytes = part->p_memsz;
  return 1;
}

__attribute__((constructor)) static void map_plan(void) {
  if (!getenv("SWEEP_PLAN")) return;
  int file = open(getenv("SWEEP_PLAN"), O_RDWR);
  shim_plan = mmap(NULL, sizeof(plan), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (shim_plan == MAP_FAILED) abort();
  close(file);
  is_helper = strcmp(program_invocation_short_name, "cuhold") == 0;
  dl_iterate_phdr(find_code, NULL);
}

static bool is_spoilt(unsigned function) {
  plan *p = shim_plan;
  unsigned number = ++p->calls[function], in_helpers = is_helper ? ++p->helper_calls[function] : 0, nth = p->nth;
  if (p->how & (CUHOLD_SIM_HANG | CUHOLD_SIM_KILL)) number = in_helpers;
  if (nth == 0 || function != p->function || number < nth || (number > nth && p->how != CUHOLD_SIM_ALWAYS))
    return false;
  p->fired++;
  if (p->how == CUHOLD_SIM_KILL) raise(SIGKILL);
  while (p->how == CUHOLD_SIM_HANG) pause();
  return true;
}

void *mmap(void *at, size_t bytes, int access, int flags, int file, off_t offset) {
  if (SPOILT(mmap)) return errno = ENOMEM, MAP_FAILED;
  void *start = REAL(mmap)(at, bytes, access, flags, file, offset);
  if (FROM_CUHOLD && start != MAP_FAILED) shim_mapped_bytes += bytes;
  return start;
}

int munmap(void *start, size_t bytes) {
  if (FROM_CUHOLD) shim_mapped_bytes -= bytes;
  return REAL(munmap)(start, bytes);
}

#define FAILS_WITH(code, result, name, parameters, ...) \
  result name parameters { return SPOILT(name) ? FAILURE(code) : REAL(name)(__VA_ARGS__); }

FAILS_WITH(EINVAL, int, madvise, (void *start, size_t bytes, int advice), start, bytes, advice)
FAILS_WITH(ENOMEM, int, ftruncate64, (int file, off64_t bytes), file, bytes)
FAILS_WITH(EMFILE, int, socketpair, (int domain, int type, int protocol, int ends[2]), domain, type, protocol, ends)
FAILS_WITH(EMFILE, int, pipe2, (int ends[2], int flags), ends, flags)
FAILS_WITH(ENOBUFS, ssize_t, sendmsg, (int to, const struct msghdr *message, int flags), to, message, flags)
FAILS_WITH(ENOBUFS, ssize_t, send, (int to, const void *data, size_t bytes, int flags), to, data, bytes, flags)
FAILS_WITH(ENOSPC, ssize_t, pwrite64, (int to, const void *data, size_t bytes, off64_t at), to, data, bytes, at)
FAILS_WITH(ENOMEM, ssize_t, pread64, (int from, void *data, size_t bytes, off64_t at), from, data, bytes, at)
FAILS_WITH(ENOSPC, int, mkdir, (const char *path, mode_t mode), path, mode)
FAILS_WITH(ENOSPC, int, rename, (const char *from, const char *to), from, to)

// A process that has too many descriptors gets the message without the one that came with it.
ssize_t recvmsg(int from, struct msghdr *message, int flags) {
  if (SPOILT(recvmsg)) message->msg_controllen = 0;
  return REAL(recvmsg)(from, message, flags);
}

pid_t fork(void) {
  if (SPOILT(fork)) return FAILURE(EAGAIN);
  pid_t child = REAL(fork)();
  if (child == 0 && is_helper) shim_plan->latest_worker = getpid();
  return child;
}

int posix_spawnp(pid_t *child, const char *program, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const arguments[], char *const variables[]) {
  return SPOILT(posix_spawnp) ? EAGAIN : REAL(posix_spawnp)(child, program, actions, attributes, arguments, variables);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *context) {
  return SPOILT(pthread_create) ? EAGAIN : REAL(pthread_create)(thread, attributes, run, context);
}

// Reads the most arguments that any of the functions below takes. Those that were not passed are passed on unused.
#define READ_ARGUMENTS(last)                                     \
  long a[6];                                                     \
  va_list list;                                                  \
  va_start(list, last);                                          \
  for (int i = 0; i < 6; i++) a[i] = va_arg(list, long);         \
  va_end(list)

int open64(const char *path, int flags, ...) {
  READ_ARGUMENTS(flags);
  return SPOILT(open64) ? FAILURE(EMFILE) : REAL(open64)(path, flags, a[0]);
}

int fcntl(int file, int command, ...) {
  READ_ARGUMENTS(command);
  return SPOILT(fcntl) ? FAILURE(command == F_DUPFD_CLOEXEC ? EMFILE : ENOMEM) : REAL(fcntl)(file, command, a[0]);
}

long syscall(long number, ...) {
  READ_ARGUMENTS(number);
  if ((number == SYS_memfd_create && SPOILT(memfd_create)) || (number == SYS_pidfd_open && SPOILT(pidfd_open)))
    return FAILURE(EMFILE);
  return REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

int memfd_create(const char *name, unsigned flags) {
  return SPOILT(memfd_create) ? FAILURE(EMFILE) : REAL(memfd_create)(name, flags);
}
