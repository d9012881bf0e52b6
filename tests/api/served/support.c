#include "served.h"

#include <inttypes.h>
#include <sys/mman.h>

// That of a new farm.
enum { BIAS = 500000 };

const char *new_path(void) { return text("%s/pool", scratch_folder()); }

cuhold_status listen_at(const farm *f, const char *path, const cuhold_listen_options *terms) {
  return cuhold_pool_listen(f->pool, path, JOBS({"farm", f->job}), terms);
}

owner open_owner(const cuhold_options *options, cuhold_pool_options *pool, const cuhold_listen_options *terms) {
  owner o = {open_farm(options, pool), new_path()};
  OK(listen_at(&o.f, o.path, terms));
  return o;
}

void pause_pool(const owner *o) { stop_process(member_worker(o->f.pool, 0)); }

void resume_pool(const owner *o) { EQUAL(kill(member_worker(o->f.pool, 0), SIGCONT), 0); }

static client client_of(cuhold_instance instance, cuhold_remote remote, uint32_t bias) {
  return (client){{.instance = instance, .job = job_named(remote, "farm"), .bias = bias}, remote};
}

client connect_to(const owner *o) {
  cuhold_remote remote;
  OK(cuhold_connect(o->f.instance, o->path, PATIENCE_MS, &remote));
  return client_of(o->f.instance, remote, o->f.bias);
}

client connect_inherited(const owner *o) {
  cuhold_remote remote;
  OK(cuhold_pool_connect(o->f.instance, o->f.pool, PATIENCE_MS, &remote));
  return client_of(o->f.instance, remote, o->f.bias);
}

client connect_afresh(const char *path) {
  return connect_to(&(owner){{.instance = new_instance(), .bias = BIAS}, path});
}

cuhold_status try_connect(cuhold_instance instance, const char *path) {
  cuhold_remote remote = {1};
  cuhold_status status = cuhold_connect(instance, path, PATIENCE_MS, &remote);
  if (status == CUHOLD_OK) OK(cuhold_close(remote.id));
  else EQUAL(remote.id, 0);
  return status;
}

void disconnect(client c) {
  OK(cuhold_close(c.f.job.id));
  OK(cuhold_close(c.remote.id));
}

cuhold_job job_named(cuhold_remote remote, const char *name) {
  cuhold_job job;
  OK(cuhold_remote_job(remote, name, &job));
  return job;
}

cuhold_ticket start_run(cuhold_job job, const cuhold_run *run) {
  cuhold_ticket ticket;
  OK(cuhold_job_submit(job, run, PATIENCE_MS, &ticket));
  return ticket;
}

cuhold_watch watch_for(uint64_t id, uint32_t when, outcome *told) {
  cuhold_watch made;
  OK(cuhold_watch_callback(id, when, keep_outcome, told, &made));
  return made;
}

static void count_client(void *count, const cuhold_client_info *info) { *(unsigned *)count += info->number > 0; }

unsigned client_count(const owner *o) {
  unsigned count = 0;
  OK(cuhold_pool_list_clients(o->f.pool, count_client, &count));
  return count;
}

static void keep_if_wanted(void *context, const cuhold_client_info *info) {
  cuhold_client_info *wanted = context;
  if (info->number == wanted->number) *wanted = *info;
}

cuhold_client_info client_info(const owner *o, uint64_t number) {
  cuhold_client_info info = {.number = number};
  OK(cuhold_pool_list_clients(o->f.pool, keep_if_wanted, &info));
  EQUAL(info.struct_size, sizeof info);
  return info;
}

pid_t start_child(void (*run)(void *), void *context) {
  pid_t child = fork();
  CHECK(child >= 0);
  if (child > 0) return child;
  run(context);
  exit(verdict());
}

int await_child(pid_t child) {
  int status;
  EQUAL(waitpid(child, &status, 0), child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void kill_child(pid_t child) {
  EQUAL(kill(child, SIGKILL), 0);
  EQUAL(await_child(child), 128 + SIGKILL);
}

void *shared_memory(size_t bytes) {
  void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

static void *stand_by(void *context) {
  bystander *b = context;
  for (; !b->is_stopping; b->rounds++) check_runs(&b->c.f, 4);
  return NULL;
}

bystander *start_bystander(const owner *o) {
  bystander *b = calloc(1, sizeof *b);
  b->c = connect_to(o);
  b->thread = start_thread(stand_by, b);
  await_progress(b);
  return b;
}

void await_progress(bystander *b) {
  unsigned before = b->rounds;
  EVENTUALLY(b->rounds >= before + 2);
}

void stop_bystander(bystander *b) {
  await_progress(b);
  b->is_stopping = true;
  join_thread(b->thread);
  disconnect(b->c);
  free(b);
}

size_t shared_mappings(mapping *found, size_t most) {
  char line[4096];
  size_t count = 0;
  FILE *maps = fopen("/proc/self/maps", "re");
  CHECK(maps);
  while (fgets(line, sizeof line, maps)) {
    uintptr_t start, end;
    uint64_t inode;
    if (!strstr(line, "/memfd:cuhold ")) continue;
    EQUAL(sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %*s %*s %*s %" SCNu64, &start, &end, &inode), 3);
    if (count < most) found[count] = (mapping){(uint8_t *)start, end - start, inode};
    count++;
  }
  fclose(maps);
  return count;
}
