// What the cases about served pools share: a farm that publishes its job as "farm", and clients of it.
#ifndef SERVED_H
#define SERVED_H

#include "../pools/pools.h"

#define LISTEN(...) (&(cuhold_listen_options){.struct_size = sizeof(cuhold_listen_options), __VA_ARGS__})
// Two arguments: a list of named jobs, and its length.
#define JOBS(...) (cuhold_named_job[]){__VA_ARGS__}, COUNT(((cuhold_named_job[]){__VA_ARGS__}))

typedef struct {
  farm f;
  const char *path;
} owner;

// Its farm has the remote job and no pool, and works with `submit` and `check_result`.
typedef struct {
  farm f;
  cuhold_remote remote;
} client;

// A path for a socket, in an empty folder.
const char *new_path(void);
cuhold_status listen_at(const farm *f, const char *path, const cuhold_listen_options *terms);
owner open_owner(const cuhold_options *options, cuhold_pool_options *pool, const cuhold_listen_options *terms);
// Holds up every run, by stopping the worker of a pool that has one.
void pause_pool(const owner *o);
void resume_pool(const owner *o);

// These connect in the owner's instance: by the path, and with none.
client connect_to(const owner *o);
client connect_inherited(const owner *o);
// This makes an instance.
client connect_afresh(const char *path);
cuhold_status try_connect(cuhold_instance instance, const char *path);
void disconnect(client c);
cuhold_job job_named(cuhold_remote remote, const char *name);
cuhold_ticket start_run(cuhold_job job, const cuhold_run *run);
cuhold_watch watch_for(uint64_t id, uint32_t when, outcome *told);

unsigned client_count(const owner *o);
// Fails the case unless the owner lists a client of this number.
cuhold_client_info client_info(const owner *o, uint64_t number);

// Like run_child, but it does not wait.
pid_t start_child(void (*run)(void *), void *context);
int await_child(pid_t child);
void kill_child(pid_t child);
// Zeroed memory that children share.
void *shared_memory(size_t bytes);

// A thread that keeps checking runs, with a connection of its own.
typedef struct {
  client c;
  pthread_t thread;
  atomic_uint rounds;
  atomic_bool is_stopping;
} bystander;

bystander *start_bystander(const owner *o);
// Returns when it has checked runs that it submitted after this call began.
void await_progress(bystander *b);
void stop_bystander(bystander *b);

// The mappings that this process could share with another.
typedef struct {
  uint8_t *start;
  size_t bytes;
  uint64_t inode;
} mapping;

// Gives their number, and the first `most` of them.
size_t shared_mappings(mapping *found, size_t most);

#endif
