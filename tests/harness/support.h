// What the cases share.
#ifndef SUPPORT_H
#define SUPPORT_H

#include "harness.h"

#include "../../sim-driver/cuhold_sim.h"

// support_process.c: files, threads, children and what the process holds.

typedef struct {
  char *data; // Followed by a NUL.
  size_t bytes;
} blob;

blob read_file(const char *path);
void write_file(const char *path, blob contents);
// Writes an executable shell script of this name in a scratch folder, and gives its path.
const char *new_script(const char *name, const char *body);
// An empty folder, which is removed when the case ends.
const char *scratch_folder(void);
// Runs a shell command, and gives its exit code.
int shell(const char *command);
// Bytes that differ for each seed.
uint8_t *noise(size_t bytes, uint64_t seed);
bool all_bytes_are(const void *memory, uint8_t value, size_t bytes);

pthread_t start_thread(void *(*run)(void *), void *context);
void join_thread(pthread_t thread);
// Runs `run` on `count` threads at once, and waits for them.
void run_threads(unsigned count, void (*run)(void *context, unsigned index), void *context);

// Runs `run` in a forked child, and gives its exit code, or 128 plus the signal that ended it.
int run_child(void (*run)(void *), void *context);
// The same for a HOST case in a new process, whose loader reads the environment afresh.
int run_host(const char *name);

// Leaves out the threads that stand in for a simulated GPU.
int thread_count(void);
int descriptor_count(void);
int64_t resident_bytes(void);
bool is_mapped(void *page);
// Sends SIGSTOP, and waits until each of the process's threads has stopped.
void stop_process(pid_t pid);

// support_driver.c: going behind cuhold's back.

#define SIM_LIBRARY "dist/lib/cuhold/libcuhold_sim.so"

// Calls a function of the driver in use, as another library in the process would.
#define DRIVER(function, ...) ((int (*)())driver_symbol(#function))(__VA_ARGS__)
void *driver_symbol(const char *name);
// Retains a GPU's primary context, as another library would.
void *retain_context(int ordinal);
void *current_context(void);
// Destroys an idle device's context by releasing it once too often. Nothing but cuhold may have retained it.
void destroy_context(cuhold_device device);
// Device memory of another library's, in the current context, that holds one word.
uint64_t new_foreign_word(uint64_t value);
uint64_t word_at(uint64_t address);

// A counter of the simulated driver, over all its GPUs or for one.
int64_t sim_count(const char *name);
int64_t sim_count_on(const char *name, int ordinal);
// Makes the nth call from now of `function`, or of any function if that is NULL, fail or hang.
void sim_inject(const char *function, uint64_t nth, uint32_t result, uint32_t how);
// Ends every hang and injection.
void sim_release(void);
// On the simulated driver, checks that everything made was destroyed, and that no rule was broken.
void check_no_leaks(void);

// support_gpu.c: an open GPU with the test kernels.

typedef struct {
  cuhold_instance instance;
  cuhold_device device;
  cuhold_stream stream;
  cuhold_module module;
  cuhold_kernel nothing, add, spin, await_flag, set_flag, poke;
} rig;

#define OPTIONS(...) (&(cuhold_options){.struct_size = sizeof(cuhold_options), __VA_ARGS__})
rig open_rig(void);
rig open_rig_with(const cuhold_options *options, uint32_t ordinal);
// Gives a rig that has its device a new stream and kernels, as it needs after a restart.
void equip(rig *gpu);
// Shuts the instance down, and checks for leaks.
void finish(cuhold_instance instance);
// Uploads, computes and downloads on the rig's stream, and checks the result.
void check_usable(const rig *gpu);

cuhold_instance new_instance(void);
cuhold_device new_device(cuhold_instance instance, uint32_t ordinal);
// Opens GPU 0 in a new instance with this call_timeout_ms.
enum { IMPATIENCE_MS = 200 };
cuhold_device new_impatient_device(cuhold_instance *instance);
cuhold_stream new_stream(cuhold_device device);
cuhold_event new_event(cuhold_device device);
cuhold_buffer new_buffer(cuhold_device device, uint64_t bytes);
cuhold_pinned new_pinned(cuhold_device device, uint64_t bytes);
cuhold_module new_module(cuhold_device device, const char *path);
cuhold_kernel new_kernel(cuhold_module module, const char *name);
uint8_t *pinned_data(cuhold_pinned pinned);
cuhold_memory_info memory_of(cuhold_device device);
cuhold_device_info properties_of(cuhold_device device);

#define KERNELS "tests/harness/kernels/kernels.ptx"
#define MEAN "kernels/mean.ptx"
#define MEAN_CUBIN "tests/harness/kernels/mean.cubin"
#define MEAN_FATBIN "tests/harness/kernels/mean.fatbin"

// The last two arguments of a launch.
#define ARGS(...) (cuhold_arg[]){__VA_ARGS__}, COUNT(((cuhold_arg[]){__VA_ARGS__}))
cuhold_status launch(cuhold_stream stream, cuhold_kernel kernel, uint64_t threads, const cuhold_arg *args,
                     size_t count);
// Queues the adding of `amount` to the buffer's first int.
cuhold_status add_to(const rig *gpu, cuhold_stream stream, cuhold_buffer buffer, int32_t amount);
cuhold_status spin_for(const rig *gpu, cuhold_stream stream, uint64_t ms);
int32_t first_int(cuhold_stream stream, cuhold_buffer buffer);
void check_contents(cuhold_stream stream, cuhold_buffer buffer, uint64_t offset, const void *expected, uint64_t bytes);
// Runs a kernel from kernels/mean.cu, and checks its result.
void check_mean(cuhold_device device, cuhold_stream stream, cuhold_kernel mean);

cuhold_graph record_copy(cuhold_device device, cuhold_buffer to, cuhold_buffer from, uint64_t bytes);
// One over all the ints of a buffer.
cuhold_texture new_line_texture(cuhold_buffer buffer);

// A kernel that blocks its stream until it is released by a launch on another.
typedef struct {
  const rig *gpu;
  cuhold_stream releaser;
  cuhold_buffer flags;
  cuhold_event ended;
} hold;

// When a kernel that holds a stream gives up: after 3 seconds on a real GPU.
uint64_t hold_limit_ns(void);
// Do little before the release, because of that limit.
hold hold_stream(const rig *gpu, cuhold_stream stream);
// Ends the kernel, and checks that it had not given up.
void release(hold held);

// Runs a kernel that faults, and waits until the device is lost.
void fault(const rig *gpu);
#define FAULT_CAUSE "CUDA_ERROR_ILLEGAL_ADDRESS"

// support_guests.c: the host's own code, for cuhold to run.

// What a destructor or a stream function saw.
typedef struct {
  void (*then)(void *context); // If this is set, it is called between `starts` and `runs` rising.
  void *context;
  int32_t code; // What a stream function returns.
  atomic_uint starts, runs;
  unsigned turn; // Rises with each visit in the process.
  cuhold_status state;
  pthread_t thread;
  void *current; // The current context, if the state was OK.
  void *raw_stream;
} visit;

void destructor_visit(void *visit, cuhold_status state);
int32_t stream_visit(void *visit, cuhold_status state, void *raw_stream, const uint64_t *pointers);

// What a watch was told.
typedef struct {
  atomic_bool fired;
  cuhold_status status;
  char *message;
} outcome;

void keep_outcome(void *outcome, cuhold_status status);

// For a visit's `then`. The first waits for an atomic_bool, and the second fails the case.
void await_true(void *flag);
void must_not_happen(void *what);

// The last two arguments of new_adopted.
#define NEEDS(...) (uint64_t[]){__VA_ARGS__}, COUNT(((uint64_t[]){__VA_ARGS__}))
cuhold_adopted new_adopted(cuhold_device device, visit *object, const uint64_t *needs, size_t count);
void queue_visit(cuhold_stream stream, visit *call);
uint64_t pointer_of(cuhold_buffer buffer);

// support_calls.c: every call that takes a handle, for the rules that hold for all of them.

enum { DEVICE, STREAM, EVENT, BUFFER, PINNED, TRANSFER, MODULE, KERNEL, TEXTURE, SURFACE, KINDS };

// A handle of each kind. The event is recorded, the transfer is an upload not yet stepped, and the kernel is `add`.
// The buffer has 64 bytes, and the texture and the surface share an array of 1.
typedef struct {
  uint64_t id[KINDS];
} handles;

// Groups of calls: those that take one kind of handle, and those with one manner.
#define TAKES(kind) (1u << (kind))
enum { WAITS = TAKES(KINDS), QUEUES = WAITS << 1, STARTS = WAITS << 2, ASKS = WAITS << 3, WATCHES = WAITS << 4 };
enum { EVERY_CALL = WAITS | QUEUES | STARTS | ASKS | WATCHES };

handles new_handles(const rig *gpu);
// Each call in any of the groups fails with `status`, says `fact`, and gives id 0 for the handle it would have made.
void check_calls_fail(const handles *with, unsigned groups, cuhold_status status, const char *fact);

#endif
