#include "support.h"

#include <dirent.h>
#include <dlfcn.h>
#include <glob.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

blob read_file(const char *path) {
  struct stat status;
  FILE *file = fopen(path, "rb");
  if (!file || fstat(fileno(file), &status) != 0) fail_at(__FILE__, __LINE__, "cannot read %s", path);
  blob contents = {calloc(status.st_size + 1, 1), status.st_size};
  CHECK(contents.data && fread(contents.data, 1, contents.bytes, file) == contents.bytes);
  fclose(file);
  return contents;
}

void write_file(const char *path, blob contents) {
  FILE *file = fopen(path, "wb");
  CHECK(file && fwrite(contents.data, 1, contents.bytes, file) == contents.bytes && fclose(file) == 0);
}

const char *new_script(const char *name, const char *body) {
  char *path = text("%s/%s", scratch_folder(), name), *source = text("#!/bin/sh\n%s\n", body);
  write_file(path, (blob){source, strlen(source)});
  EQUAL(chmod(path, 0700), 0);
  return path;
}

static char *scratch;
static pid_t scratch_owner;

static void remove_scratch(void) {
  if (getpid() == scratch_owner) shell(text("rm -rf '%s'", scratch));
}

const char *scratch_folder(void) {
  if (!scratch) {
    scratch = mkdtemp(text("%s/cuhold-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp"));
    scratch_owner = getpid();
    CHECK(scratch && atexit(remove_scratch) == 0);
  }
  char *folder = mkdtemp(text("%s/XXXXXX", scratch));
  CHECK(folder);
  return folder;
}

static int exit_code(int status) { return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status); }

int shell(const char *command) { return exit_code(system(command)); }

uint8_t *noise(size_t bytes, uint64_t seed) {
  size_t count = bytes / sizeof(uint64_t) + 1;
  uint64_t *words = malloc(count * sizeof *words), state = (seed + 1) * 0x9e3779b97f4a7c15;
  CHECK(words);
  for (size_t i = 0; i < count; i++) {
    state ^= state << 13;
    state ^= state >> 7;
    words[i] = state ^= state << 17;
  }
  return (uint8_t *)words;
}

bool all_bytes_are(const void *memory, uint8_t value, size_t bytes) {
  const uint8_t *start = memory;
  return bytes == 0 || (start[0] == value && memcmp(start, start + 1, bytes - 1) == 0);
}

pthread_t start_thread(void *(*run)(void *), void *context) {
  pthread_t thread;
  EQUAL(pthread_create(&thread, NULL, run, context), 0);
  return thread;
}

void join_thread(pthread_t thread) { EQUAL(pthread_join(thread, NULL), 0); }

typedef struct {
  void (*run)(void *, unsigned);
  void *context;
  atomic_uint next_index;
  pthread_barrier_t start;
} team;

static void *join_team(void *context) {
  team *t = context;
  pthread_barrier_wait(&t->start);
  t->run(t->context, t->next_index++);
  return NULL;
}

void run_threads(unsigned count, void (*run)(void *, unsigned), void *context) {
  team t = {.run = run, .context = context};
  pthread_t threads[count];
  pthread_barrier_init(&t.start, NULL, count);
  for (unsigned i = 0; i < count; i++) threads[i] = start_thread(join_team, &t);
  for (unsigned i = 0; i < count; i++) join_thread(threads[i]);
  pthread_barrier_destroy(&t.start);
}

int run_child(void (*run)(void *), void *context) {
  int status;
  // A child whose parent has not touched the simulated driver starts with counters and injections of its own.
  bool is_fresh = getenv("CUHOLD_SIM_SHARED") && !dlopen(SIM_LIBRARY, RTLD_NOW | RTLD_NOLOAD);
  const char *shared = is_fresh ? text("%s/shared", scratch_folder()) : NULL;
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    if (shared) setenv("CUHOLD_SIM_SHARED", shared, 1);
    run(context);
    exit(verdict());
  }
  EQUAL(waitpid(child, &status, 0), child);
  return exit_code(status);
}

static void become_host(void *name) { EQUAL(execl("/proc/self/exe", "suite", name, NULL), 0); }

int run_host(const char *name) { return run_child(become_host, (void *)name); }

static int entry_count(const char *path, bool (*ignored)(const char *name)) {
  int count = 0;
  DIR *folder = opendir(path);
  CHECK(folder);
  for (struct dirent *entry; (entry = readdir(folder));)
    count += entry->d_name[0] != '.' && !(ignored && ignored(entry->d_name));
  closedir(folder);
  return count;
}

static bool is_simulated_gpu(const char *thread) {
  char path[300], name[16] = "";
  snprintf(path, sizeof path, "/proc/self/task/%s/comm", thread);
  FILE *file = fopen(path, "r");
  bool is = file && fgets(name, sizeof name, file) && strcmp(name, "sim-gpu\n") == 0;
  if (file) fclose(file);
  return is;
}

int thread_count(void) { return entry_count("/proc/self/task", is_simulated_gpu); }

int descriptor_count(void) { return entry_count("/proc/self/fd", NULL); }

int64_t resident_bytes(void) {
  long pages;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(file && fscanf(file, "%*s %ld", &pages) == 1);
  fclose(file);
  return pages * sysconf(_SC_PAGESIZE);
}

bool is_mapped(void *page) { return mincore(page, 1, &(unsigned char){0}) == 0; }

static bool has_stopped(pid_t pid) {
  char pattern[64];
  glob_t threads;
  snprintf(pattern, sizeof pattern, "/proc/%d/task/*/stat", pid);
  CHECK(glob(pattern, 0, NULL, &threads) == 0);
  char state = 'T';
  for (size_t i = 0; i < threads.gl_pathc && state == 'T'; i++) {
    FILE *file = fopen(threads.gl_pathv[i], "r");
    if (!file || fscanf(file, "%*[^)]) %c", &state) != 1) state = 0;
    if (file) fclose(file);
  }
  globfree(&threads);
  return state == 'T';
}

void stop_process(pid_t pid) {
  EQUAL(kill(pid, SIGSTOP), 0);
  EVENTUALLY(has_stopped(pid));
}
