/* cuhold: CUDA's lifetime, for programs that do not control their own threads, exit or forks.
 * Generated from src/ffi by `make header`. Do not edit.
 *
 * These hold for every call, and are not repeated below.
 *
 * Results   A call that can fail returns a status, and cuhold_last_error() then says why. Outputs come last. After a
 *           failure an output handle holds id 0, which is never valid.
 * Handles   An id is never valid twice. Any thread may use or close any handle. The handles in one call belong to one
 *           instance and one GPU. A handle that was closed gives CLOSED; one of the wrong kind, INVALID_ARGUMENT.
 * Threads   Any call works from any thread, though not from a signal handler. Only cuhold_enter,
 *           cuhold_leave and the calls that take a raw stream or event call the CUDA driver on the caller's thread.
 *           Only the first two leave its current context changed.
 * Waiting   A call that may wait returns TIMEOUT at its deadline: its own timeout_ms, or else the instance's
 *           call_timeout_ms. A timeout of 0 only polls. A create that times out makes nothing, and work that times
 *           out waiting for room in a stream is not queued.
 * Order     Work in a stream runs in the order of the calls. A buffer's allocation, and the latest copy or fill into
 *           it, come before later work on any stream. Kernels on different streams are ordered only by events.
 * Loss      After a fault, a hang, an abort, a worker's death, or another library destroying the context, every call on
 *           the device gives DEVICE_LOST with the first cause. Close, shutdown, health and restart still work.
 * Exit      Once the process has begun to exit, close and shutdown succeed without doing anything, and other calls
 *           give EXITING.
 * Fork      In a forked child, instances stay usable. Their other inherited handles give FORKED, and close without
 *           effect.
 * Structs   A struct that starts with struct_size grows at its end. Start from its CUHOLD_*_INIT. A larger one than
 *           the library knows is accepted as an input if the unknown part is zero; as an output, that part is zeroed.
 */

#ifndef CUHOLD_H
#define CUHOLD_H

#include <stddef.h>
#include <stdint.h>

// This header's version: 1,000,000 * major + 1,000 * minor + patch.
#define CUHOLD_VERSION 2000

// As a timeout: wait without a deadline.
#define CUHOLD_FOREVER UINT32_MAX

// The mode that the variable CUHOLD_MODE names, or else auto.
#define CUHOLD_MODE_DEFAULT 0

// In-process, unless there is a watchdog or CUDA cannot be used in this process: after a fault, a hang, or a fork that
// followed its initialisation. Then as isolated.
#define CUHOLD_MODE_AUTO 1

// GPUs are driven from threads of the host process, which can share their contexts with CUDA code of its own.
#define CUHOLD_MODE_IN_PROCESS 2

// Each GPU is driven from a worker process, which a restart replaces. The host process never loads the driver.
#define CUHOLD_MODE_ISOLATED 3

// In an instance's flags: keep a spare worker for each open GPU, so that a restart need not wait for a new context.
// It costs the memory of a context. Not for in-process mode.
#define CUHOLD_STANDBY 1

// All of the transfer is in its stream: work submitted from now on comes after it.
#define CUHOLD_TRANSFER_QUEUED 1

// The transfer has finished with the caller's memory. Close it.
#define CUHOLD_TRANSFER_DONE 2

// The transfer needs the GPU to advance first. A watch on it says when to step again.
#define CUHOLD_TRANSFER_BLOCKED 4

// Any other parameter: a struct, a `__nv_bfloat16`, or one of which only the size is known.
#define CUHOLD_PARAMETER_OPAQUE 0

// An integer of either sign or, at 8 bytes, a pointer.
#define CUHOLD_PARAMETER_INTEGER 1

// A floating-point number.
#define CUHOLD_PARAMETER_FLOAT 2

// Whether a kernel would have more shared memory, more L1 cache, or as much of each.
#define CUHOLD_CACHE_NONE 0

#define CUHOLD_CACHE_SHARED 1

#define CUHOLD_CACHE_L1 2

#define CUHOLD_CACHE_EQUAL 3

// What an array holds. This one is for bytes or a mixture, and suits every pointer. Of the others, integers of one
// size suit each other, and U16 suits the floats of 2 bytes.
#define CUHOLD_ELEMENT_ANY 0

#define CUHOLD_ELEMENT_I16 1

#define CUHOLD_ELEMENT_U16 2

#define CUHOLD_ELEMENT_I32 3

#define CUHOLD_ELEMENT_U32 4

#define CUHOLD_ELEMENT_I64 5

#define CUHOLD_ELEMENT_U64 6

#define CUHOLD_ELEMENT_F16 7

#define CUHOLD_ELEMENT_BF16 8

#define CUHOLD_ELEMENT_F32 9

#define CUHOLD_ELEMENT_F64 10

// In a tensor's flags: the function only reads it, so a failure does not spoil it.
#define CUHOLD_TENSOR_READ_ONLY 1

// In a compile's flags: neither read nor write the disk cache.
#define CUHOLD_NO_CACHE 1

// In a compile's flags: cuhold_module_compile loads it as cuhold_module_load_durable does.
#define CUHOLD_DURABLE 2

// In a compile's flags: cuhold_compile gives an object, to be an input of later compiles. It is a relocatable cubin or
// PTX, or LTO-IR with the option "-dlto", and cannot be loaded.
#define CUHOLD_NO_LINK 4

// In a launch's flags: all the blocks run at once, so the grid can synchronise. cuhold_kernel_occupancy says how many
// fit; a launch of more gives INVALID_ARGUMENT.
#define CUHOLD_LAUNCH_COOPERATIVE 1

// The kinds of values. This one is for `void`, a status of CUDA's that was success, and TVM-FFI's `None`.
#define CUHOLD_VALUE_NOTHING 0

#define CUHOLD_VALUE_BOOL 1

#define CUHOLD_VALUE_SIGNED 2

#define CUHOLD_VALUE_UNSIGNED 3

#define CUHOLD_VALUE_FLOAT 4

#define CUHOLD_VALUE_TEXT 5

// A struct, or TVM-FFI's bytes.
#define CUHOLD_VALUE_BYTES 6

#define CUHOLD_VALUE_OBJECT 7

// Only TVM-FFI functions return one.
#define CUHOLD_VALUE_LIST 8

// In an array's flags: its depth counts layers of one or two dimensions.
#define CUHOLD_ARRAY_LAYERED 1

// Its depth counts faces: 6, or 6 for each layer.
#define CUHOLD_ARRAY_CUBEMAP 4

// It is for `tex2Dgather`.
#define CUHOLD_ARRAY_GATHER 8

// What a texture gives outside its edges. Wrapping and mirroring need normalized coordinates.
#define CUHOLD_ADDRESS_CLAMP 0

#define CUHOLD_ADDRESS_WRAP 1

#define CUHOLD_ADDRESS_MIRROR 2

#define CUHOLD_ADDRESS_BORDER 3

// In a texture's flags: interpolate between texels, in place of taking the nearest.
#define CUHOLD_TEXTURE_LINEAR 1

// Coordinates run from 0 to 1.
#define CUHOLD_TEXTURE_NORMALIZED_COORDINATES 2

// Integers of 8 or 16 bits are read as floats up to 1.
#define CUHOLD_TEXTURE_NORMALIZED_VALUES 4

// Those are also converted from sRGB.
#define CUHOLD_TEXTURE_SRGB 8

// In a tensor map's flags: what lies outside the tensor is read as NaN, and not as 0.
#define CUHOLD_TENSOR_MAP_FILL_NAN 1

// In a recording's flags: each restart makes the graph again. All that it uses must be durable, or else its own.
#define CUHOLD_RECORD_DURABLE 1

// For a stream or a device: the work submitted so far has finished. For an event: it is reached. For a transfer: a
// step can advance it. For a ticket: its run has a result. For a function's result: waiting for it would not block.
#define CUHOLD_WHEN_DONE 1

// For a stream or a pool, remote or not: at least half of its queue is free, unless more has been submitted since.
#define CUHOLD_WHEN_ROOM 2

// For a device: it is lost, or already was. For a pool: a member is next lost. The status is DEVICE_LOST, or CLOSED if
// shutdown or the pool's end comes first. For a remote pool: its owner has gone, and the status is DISCONNECTED.
#define CUHOLD_WHEN_LOST 3

// For a device, lost or not: the restart under way, or else the next, has ended. The status is that of
// cuhold_device_restart, or CLOSED if shutdown comes first. A loss alone does not fire it. For a pool: a member
// next comes back.
#define CUHOLD_WHEN_RESTARTED 4

// For a device, lost or not: a try of a restart has replaced it, and now waits for the host to reload what was lost
// and call cuhold_watch_restored. This is the restore hook of a host with an event loop. The status is OK, or CLOSED
// if shutdown comes first.
#define CUHOLD_WHEN_RESTORING 5

// The device takes work.
#define CUHOLD_STATE_HEALTHY 1

// The device is lost, and can be restarted.
#define CUHOLD_STATE_LOST 2

// A restart, or its restore hook, is under way.
#define CUHOLD_STATE_RESTARTING 3

// The device is lost, and the latest restart gave up. If it restarts automatically, it will try again later.
#define CUHOLD_STATE_FAILED 4

// The scalar with that index. Those that have formulas come last, and a run gives only the others.
#define CUHOLD_OF_SCALAR 1

// The bytes that the input with that index must have.
#define CUHOLD_OF_INPUT 2

// The same for an output.
#define CUHOLD_OF_OUTPUT 3

// The same for a scratch buffer. If they all have formulas, a run may leave them out.
#define CUHOLD_OF_SCRATCH 4

// The x of the grid of the step with that index, in place of that in its `config`.
#define CUHOLD_OF_GRID_X 5

// The same for y.
#define CUHOLD_OF_GRID_Y 6

// The same for z.
#define CUHOLD_OF_GRID_Z 7

// A DLManagedTensorVersioned of DLPack 1, which Python keeps in a capsule named "dltensor_versioned".
#define CUHOLD_DLPACK_VERSIONED 0

// The older DLManagedTensor, in a capsule named "dltensor".
#define CUHOLD_DLPACK_UNVERSIONED 1

// A device was lost, or could not be restarted.
#define CUHOLD_LOG_ERROR 1

// Something failed, and cuhold goes on.
#define CUHOLD_LOG_WARN 2

// Opens, workers, restarts, compiles and shutdowns.
#define CUHOLD_LOG_INFO 3

// Each request to the driver, and each handle left open at a shutdown.
#define CUHOLD_LOG_DEBUG 4

// Each command of each stream.
#define CUHOLD_LOG_TRACE 5

// `CUHOLD_OK` or one of `CUHOLD_ERR_*`. Later releases may add more.
typedef int32_t cuhold_status;

// An instance's settings. Zero is the default for each.
typedef struct {
  size_t struct_size;
  // One of `CUHOLD_MODE_*`.
  uint32_t mode;
  // The device is lost when one kernel, copy or driver call has taken this long. Waiting for another stream's event
  // does not count, but waiting for room on a GPU that other kernels fill does. A module's load has until its own
  // deadline. 0: no watchdog.
  uint32_t hang_timeout_ms;
  // The most bytes of buffers that the instance may hold on each GPU. 0: no limit.
  uint64_t memory_limit;
  // The deadline of calls that have no timeout of their own. 0: 60,000.
  uint32_t call_timeout_ms;
  // CUHOLD_STANDBY, or 0.
  uint32_t flags;
  // The path of the `cuhold` program, which runs the workers. NULL: what the variable CUHOLD_PROGRAM names, or else
  // the one installed with the library.
  const char *program;
  // The least that each GPU is to have for kernels, also after a restart and in pools: the stack of each thread, the
  // launches that kernels may have pending, the heap of `malloc` and `new`, and the buffer of `printf`. 0: CUDA's
  // default. cuhold_device_attribute reads them.
  //
  // In-process they are the whole context's, so none is ever lowered. To raise one, an open waits for running kernels,
  // and gives INVALID_ARGUMENT if they have used the heap or `printf` already.
  uint32_t stack_bytes;
  uint32_t pending_launches;
  uint64_t heap_bytes;
  uint64_t printf_bytes;
} cuhold_options;

// One user of the library: a program, a plugin or a Node.js Worker.
typedef struct {
  uint64_t id;
} cuhold_instance;

// What a shutdown found and did.
typedef struct {
  size_t struct_size;
  // Handles that the host had not closed.
  uint64_t left_open;
  // GPUs whose context the instance has let go of.
  uint64_t contexts;
  // Streams destroyed. Like the counts below, it includes those closed earlier that were waiting for work to end.
  uint64_t streams;
  // Recorded events destroyed.
  uint64_t events;
  // Modules unloaded.
  uint64_t modules;
  // Buffers freed.
  uint64_t buffers;
  // Their total size.
  uint64_t buffer_bytes;
  // Pinned buffers freed.
  uint64_t pinned;
  // Their total size.
  uint64_t pinned_bytes;
  // Adopted objects destroyed.
  uint64_t adopted;
  // What will never be destroyed: adopted objects passed over because a deadline had passed; a context
  // that hung in-process, with all that is in it; and each block of GPU memory that the driver refused to free.
  // The last two count also if the device has been restarted since.
  uint64_t abandoned;
  // Things and contexts that still remained at the deadline. 0 when the shutdown succeeded.
  uint64_t remaining;
} cuhold_report;

// What a GPU is, and its limits.
typedef struct {
  size_t struct_size;
  // Ends with a NUL.
  char name[256];
  // As CUDA_VISIBLE_DEVICES accepts it for a whole GPU; for a MIG instance, ask `nvidia-smi -L`. Ends with a NUL.
  char uuid[48];
  uint64_t memory_bytes;
  uint32_t ordinal;
  // The compute capability.
  uint32_t compute_major;
  uint32_t compute_minor;
  uint32_t multiprocessors;
  uint32_t warp_size;
  uint32_t max_block_threads;
  uint32_t max_block[3];
  uint32_t max_grid[3];
  // Shared memory for one block, static and dynamic together.
  uint32_t max_shared_bytes;
  // The driver's CUDA version: 12040 is 12.4.
  uint32_t driver_version;
  // 1 in exclusive-process compute mode, in which only one process at a time can use the GPU.
  uint32_t is_exclusive;
  // 1 under NVIDIA's Multi-Process Service, where a fault reaches other processes. Drivers say so since CUDA 12.3.
  uint32_t has_mps;
} cuhold_device_info;

// An instance's use of one GPU.
typedef struct {
  uint64_t id;
} cuhold_device;

// How a GPU's memory is used.
typedef struct {
  size_t struct_size;
  uint64_t total_bytes;
  // What no process holds, plus what this instance keeps for reuse.
  uint64_t free_bytes;
  // This instance's buffers on the GPU, with those that are closed but still waiting for work to end.
  uint64_t buffer_bytes;
  // This instance's pinned buffers for the GPU, counted in the same way.
  uint64_t pinned_bytes;
  // Pinned memory that this instance keeps for copies between the GPU and ordinary memory.
  uint64_t staging_bytes;
} cuhold_memory_info;

// A sequence of work on a device.
typedef struct {
  uint64_t id;
} cuhold_stream;

// Zero is the default for each.
typedef struct {
  size_t struct_size;
  // As in CUDA, a lower number is more urgent: the GPU starts that stream's blocks first. The driver takes the nearest
  // that it has, between the device's attributes GREATEST_ and LEAST_STREAM_PRIORITY.
  int32_t priority;
  // Not 0 for what cuhold_stream_create_durable makes. It keeps its priority.
  uint32_t is_durable;
} cuhold_stream_options;

// A point in a stream, for ordering and timing.
typedef struct {
  uint64_t id;
} cuhold_event;

// Memory on a device.
typedef struct {
  uint64_t id;
} cuhold_buffer;

// Host memory that a device copies to and from directly.
typedef struct {
  uint64_t id;
} cuhold_pinned;

// A copy between the host's memory and a buffer that the caller advances in steps.
typedef struct {
  uint64_t id;
} cuhold_transfer;

// The rows of a pitched copy, which leaves the gaps between them alone. The call's offsets and addresses are those of
// the first byte. It is ordered as a plain copy is. It clears nothing that is spoilt, and a failure spoils its gaps too.
typedef struct {
  size_t struct_size;
  // The bytes to copy of each row.
  uint64_t row_bytes;
  // The rows to copy of each layer.
  uint64_t rows;
  // Bytes from the start of one row to that of the next, below 2^31. 0 means `row_bytes`.
  uint64_t to_pitch;
  uint64_t from_pitch;
  // For three dimensions. 0 means 1.
  uint64_t layers;
  // Rows from the start of one layer to that of the next. 0 means `rows`.
  uint64_t to_layer_rows;
  uint64_t from_layer_rows;
} cuhold_pitched;

// Something that a library's function has made, and that lives with the library.
typedef struct {
  uint64_t id;
} cuhold_object;

// Code loaded on a device.
typedef struct {
  uint64_t id;
} cuhold_module;

// A function of a module.
typedef struct {
  uint64_t id;
} cuhold_kernel;

// Devices that share the runs of jobs, and recover by themselves.
typedef struct {
  uint64_t id;
} cuhold_pool;

// A kernel's attributes.
typedef struct {
  size_t struct_size;
  uint32_t max_block_threads;
  // The most that a launch's shared_bytes may be.
  uint32_t max_dynamic_shared_bytes;
  uint32_t static_shared_bytes;
  uint32_t constant_bytes;
  // These two are for each thread.
  uint32_t local_bytes;
  uint32_t registers;
} cuhold_kernel_info;

// A sequence of launches, described once and run many times.
typedef struct {
  uint64_t id;
} cuhold_job;

// An argument of a kernel or a function. Made only by `cuhold_arg_*`.
typedef struct {
  uint64_t opaque[3];
} cuhold_arg;

// A part of a struct that cuhold fills in, such as a pointer to a buffer.
typedef struct {
  size_t offset;
  // Anything but a struct or a job's scalar.
  cuhold_arg value;
} cuhold_field;

// A part of a struct that cuhold lays out.
typedef struct {
  // As in the kernel's source; or NULL for all of a struct's members, which are then taken in order.
  const char *name;
  // Anything but a job's scalar.
  cuhold_arg value;
} cuhold_member;

// A buffer with a type and a shape, for a TVM-FFI function, a tensor map or DLPack. It is checked against the
// buffer's size.
typedef struct {
  size_t struct_size;
  // A buffer, a part of one, or one of a job's.
  cuhold_arg data;
  // "bool", "i8" to "u64", "f8e4m3", "f8e5m2", "f16", "bf16", "f32", "f64", "c64" or "c128"; or PyTorch's name.
  const char *element;
  // `rank` sizes, at most 32.
  const int64_t *shape;
  // In elements; or NULL for row-major with no gaps.
  const int64_t *strides;
  uint32_t rank;
  // CUHOLD_TENSOR_READ_ONLY, or 0.
  uint32_t flags;
} cuhold_tensor;

// A header in memory. It is found before any file.
typedef struct {
  // Exactly as `#include` spells it.
  const char *name;
  const char *text;
  uint64_t bytes;
} cuhold_header;

// Is given the compiler's whole log, in UTF-8, which is valid only during the call.
typedef void (*cuhold_log_function)(void *context, const char *log);

// Something to link with a source: CUDA C++, PTX, a cubin, a fatbin, LTO-IR, a host's object or an archive. Its bytes
// tell which. Compiled code must be relocatable.
typedef struct {
  // Its name in messages. A source's `#include "..."` looks first in its folder. NULL: "inputs[0]" and so on.
  const char *name;
  const void *data;
  uint64_t bytes;
} cuhold_link_input;

// How to compile. Zero is the default for each. A list may be NULL when its count is 0.
typedef struct {
  size_t struct_size;
  // The source's name in messages. `#include "..."` looks first in its folder. NULL: "source.cu".
  const char *name;
  // Such as "sm_90" or "sm_90a" for a cubin, or "compute_90" for PTX. NULL: the best for the device.
  const char *architecture;
  // NVRTC's options, such as "-DTILE=16" or "--use_fast_math", one in each element. "-dlto" optimises across the
  // inputs, and "-Xnvlink=OPTION" gives nvJitLink an option.
  const char *const *options;
  size_t option_count;
  const cuhold_header *headers;
  size_t header_count;
  // Folders to search for headers. CUDA's own come after them, if they are installed near NVRTC.
  const char *const *include_paths;
  size_t include_path_count;
  // Instances of the source's templates, such as "sum<float, 256>". Each can be found by this text too.
  const char *const *instantiations;
  size_t instantiation_count;
  // If the compiler reported warnings or errors, this is called once, on the caller's thread, before the call
  // returns. An image from the cache has the log that it was compiled with.
  cuhold_log_function log;
  void *log_context;
  // The whole call's deadline. 0: the instance's call_timeout_ms.
  uint32_t timeout_ms;
  // Any of CUHOLD_NO_CACHE, CUHOLD_DURABLE and CUHOLD_NO_LINK.
  uint32_t flags;
  // To be linked with the source, which may then be empty. Sources among them get the same options and headers.
  const cuhold_link_input *inputs;
  size_t input_count;
} cuhold_compile_options;

// Compiled code that belongs to an instance, and to no device.
typedef struct {
  uint64_t id;
} cuhold_image;

// The shape of a launch.
typedef struct {
  size_t struct_size;
  // Blocks along each axis, each at least 1. For a kernel with `__block_size__` it counts clusters, as in CUDA.
  uint32_t grid[3];
  // Threads of a block along each axis, each at least 1. With `__block_size__`, all 1 means as the kernel declares.
  uint32_t block[3];
  // Dynamic shared memory for each block. More than 48 KiB needs nothing else, on a GPU that has it.
  uint32_t shared_bytes;
  // CUHOLD_LAUNCH_COOPERATIVE, or 0.
  uint32_t flags;
  // Blocks of a cluster along each axis: at most 8 in all, and dividing the grid. All 0: as the kernel declares.
  uint32_t cluster[3];
  // Must be 0.
  uint32_t reserved;
} cuhold_launch_config;

// What a function returned. The fields that its kind does not use are zero.
typedef struct {
  // One of CUHOLD_VALUE_*.
  uint32_t kind;
  // How many bytes `data` has, at most 65,536; or how many `items` there are.
  uint32_t count;
  // A bool, an integer or an enum. Cast an UNSIGNED to uint64_t.
  int64_t integer;
  // A float, or the nearest to `integer`.
  double number;
  // The caller closes it.
  cuhold_object object;
  // A TEXT or BYTES, followed by a NUL. Copy a struct out, as it may not be aligned.
  char *data;
  // A LIST's: an array of cuhold_value.
  void *items;
} cuhold_value;

// A shared library of the user's, loaded wherever its device is driven from.
typedef struct {
  uint64_t id;
} cuhold_library;

// A function that a library exports.
typedef struct {
  uint64_t id;
} cuhold_function;

// One call of a library's function, and then what it returned.
typedef struct {
  uint64_t id;
} cuhold_result;

// The shape of a CUDA array.
typedef struct {
  size_t struct_size;
  // Each channel's type: "u8", "i8", "u16", "i16", "u32", "i32", "f16" or "f32".
  const char *element;
  // 1, 2 or 4 for each texel. 0: 1.
  uint32_t channels;
  // In texels. The height and the depth are 0 if it has no such dimension.
  uint32_t width;
  uint32_t height;
  uint32_t depth;
  // Any of `CUHOLD_ARRAY_*`.
  uint32_t flags;
  uint32_t reserved;
} cuhold_array_options;

// Zero is the default for each.
typedef struct {
  size_t struct_size;
  // Any of `CUHOLD_TEXTURE_*`.
  uint32_t flags;
  // One of `CUHOLD_ADDRESS_*` for each dimension, and what CUHOLD_ADDRESS_BORDER gives.
  uint32_t address[3];
  float border[4];
  // The rest is only for a buffer that is not an array. These two are as for an array, and `element` must be given.
  const char *element;
  uint32_t channels;
  // 0 for a line of texels, which `tex1Dfetch` reads. Otherwise `tex2D` does.
  uint32_t height;
  // In texels. For a line, 0 is as many as the buffer holds.
  uint64_t width;
  // In bytes: where the texels start, which is a multiple of the device's TEXTURE_ALIGNMENT; and the distance between
  // rows, which is one of its TEXTURE_PITCH_ALIGNMENT. A pitch of 0 leaves no gaps.
  uint64_t offset;
  uint64_t pitch;
} cuhold_texture_options;

// A way for kernels to sample a buffer.
typedef struct {
  uint64_t id;
} cuhold_texture;

// A way for kernels to read and write an array.
typedef struct {
  uint64_t id;
} cuhold_surface;

// Dimensions are in the tensor's order, with the innermost last. A kernel's coordinates run the other way, as in CUDA.
typedef struct {
  size_t struct_size;
  // What one copy moves: for each dimension, 1 to 256 elements. The last must be a multiple of 16 bytes.
  const uint32_t *box_shape;
  // For each dimension, a copy takes every so many elements, from 1 to 8; for the last, 1. NULL: all of them.
  const uint32_t *steps;
  // The span within which shared memory is swizzled: 32, 64 or 128, and at least a box's row. 0: it is not.
  uint32_t swizzle_bytes;
  // What the L2 cache fetches at a time: 64, 128 or 256. 0: its default.
  uint32_t prefetch_bytes;
  // CUHOLD_TENSOR_MAP_FILL_NAN, or 0.
  uint32_t flags;
  uint32_t reserved;
} cuhold_tensor_map_options;

// A way for kernels to copy boxes of a tensor to and from shared memory.
typedef struct {
  uint64_t id;
} cuhold_tensor_map;

// A graph may have buffers of its own, which its calls name by cuhold_arg_input, _output and _scratch. Each launch
// copies its inputs in, zeroes its outputs and scratch, and copies its outputs out. An array may be NULL when its
// count is 0.
typedef struct {
  size_t struct_size;
  // CUHOLD_RECORD_DURABLE, or 0.
  uint32_t flags;
  // Must be 0.
  uint32_t reserved;
  const uint64_t *input_bytes;
  size_t input_count;
  const uint64_t *output_bytes;
  size_t output_count;
  const uint64_t *scratch_bytes;
  size_t scratch_count;
} cuhold_record_options;

// Launches, calls, copies and fills that were recorded once, and are launched as one.
typedef struct {
  uint64_t id;
} cuhold_graph;

// Called with OK, or with the status that a wait would have given; cuhold_last_error() then says why.
typedef void (*cuhold_callback)(void *context, cuhold_status status);

// A request to be told when something has happened.
typedef struct {
  uint64_t id;
} cuhold_watch;

// A stream that had unfinished work when its device was lost. The driver does not say which kernel was at fault.
typedef struct {
  // The id of its handle, which may be closed; or 0 for cuhold's own, which zeroes new buffers.
  uint64_t stream;
  // For how long its first unfinished work had been with the GPU.
  uint64_t running_ms;
  // Its first unfinished kernel, by its C++ name; empty if it had only other work. Ends with a NUL.
  char kernel[256];
  // The stream's label. Ends with a NUL.
  char label[256];
} cuhold_suspect;

// How a device is.
typedef struct {
  size_t struct_size;
  // One of `CUHOLD_STATE_*`.
  uint32_t state;
  // Where the GPU is driven from: CUHOLD_MODE_IN_PROCESS or CUHOLD_MODE_ISOLATED.
  uint32_t mode;
  // The worker's process id, or 0 if there is none.
  uint32_t worker_pid;
  // The standby's process id once it is ready and has the durable things, or else 0.
  uint32_t standby_pid;
  // Restarts that have succeeded.
  uint64_t restarts;
  // As in cuhold_memory_info.
  uint64_t buffer_bytes;
  uint64_t pinned_bytes;
  // Streams with unfinished work, and their unfinished launches, copies and other commands. 0 on a lost device.
  uint64_t busy_streams;
  uint64_t unfinished_commands;
  // The first cause of the latest loss, with the work suspected of it; empty before any loss. Ends with a NUL.
  char cause[1024];
  // The same suspects, longest running first.
  uint64_t suspect_count;
  cuhold_suspect suspects[3];
  // The part of `buffer_bytes` that is durable.
  uint64_t durable_bytes;
} cuhold_health;

// Reloads what a restart has lost. `device` is valid during the call. Returns 0, or a code of the host's choosing for
// a failure, which is reported with any last error that the hook left.
typedef int32_t (*cuhold_restore)(void *context, cuhold_device device);

// Frees a context that cuhold has finished with.
typedef void (*cuhold_release)(void *context);

// A pool's settings. Zero is the default for each.
typedef struct {
  size_t struct_size;
  // The GPUs to use. With a count of 0: all of them.
  const uint32_t *ordinals;
  size_t ordinal_count;
  // Members on each GPU. With more than one, a loss interrupts only some of its runs. 0: 1. At most 64 in all.
  uint32_t workers_per_gpu;
  // Runs that a member has in flight, at most 256. 0: 16, or up to 64 short ones if there is no hang timeout.
  uint32_t in_flight;
  // Unfinished runs that the pool accepts, at most 1,048,576. 0: 1,024. The queue is also full while their buffers
  // and their variables' values come to 1 GiB.
  uint32_t queue_limit;
  // A run fails when it has lost its device this many times while running alone. 0: 3.
  uint32_t tries;
} cuhold_pool_options;

// What a pool is doing, and has done. Cancelled runs are counted neither as succeeded nor as failed.
typedef struct {
  size_t struct_size;
  uint32_t members;
  // Members that kept failing. Each is tried again after a pause, which grows from 2 s to a minute.
  uint32_t left_out;
  uint64_t waiting;
  uint64_t running;
  uint64_t succeeded;
  uint64_t failed;
  // How often a run has been put back to run again.
  uint64_t retried;
  // How often a member has been lost, and has come back.
  uint64_t losses;
  uint64_t restarts;
} cuhold_pool_info;

// One run of a job, and then its result.
typedef struct {
  uint64_t id;
} cuhold_ticket;

// One launch or call of a job.
typedef struct {
  // The name of a kernel or a function that the pool has loaded.
  const char *kernel;
  // NULL for a function, whose result is dropped. If it fails, so does the run, and its later steps are left out.
  const cuhold_launch_config *config;
  // Values; what stands for each run's own: cuhold_arg_input, _output, _scratch and _scalar; _constant; or
  // _pool_object.
  const cuhold_arg *args;
  size_t count;
} cuhold_step;

// Bytes of the caller's.
typedef struct {
  const void *data;
  uint64_t bytes;
} cuhold_input;

// Where an input or an output of a run starts, in memory from cuhold_pool_pinned_alloc. All zeros for one that is not
// pinned.
typedef struct {
  cuhold_pinned pinned;
  uint64_t offset;
} cuhold_place;

// What one run of a job has of its own. Each count is one more than the highest index that the job's steps name, and
// an array may be NULL when its count is 0.
typedef struct {
  size_t struct_size;
  const cuhold_input *inputs;
  size_t input_count;
  const uint64_t *output_bytes;
  size_t output_count;
  const uint64_t *scratch_bytes;
  size_t scratch_count;
  // Numbers, or structs that hold no buffer.
  const cuhold_arg *scalars;
  size_t scalar_count;
  // Three numbers for each step, in place of any grid. `grid_count` is the number of steps, or 0.
  const uint32_t *grids;
  size_t grid_count;
  // NULL, or one for each input. For a pinned input, `data` is ignored.
  const cuhold_place *pinned_inputs;
  // NULL, or one for each output. The ticket does not keep a pinned output.
  const cuhold_place *pinned_outputs;
} cuhold_run;

// Something that a job works out for each run.
typedef struct {
  // One of CUHOLD_OF_*.
  uint32_t of;
  uint32_t index;
  // Such as "ceil(scalar(0) / 256)". It may have integers, `scalar(i)`, `input(i)` for an input's size in bytes,
  // `+`, `-`, `*`, brackets, `ceil(a / b)`, `floor(a / b)`, `min(a, b)` and `max(a, b)`.
  const char *text;
} cuhold_formula;

// One of a pool's jobs, as its clients know it.
typedef struct {
  // UTF-8, of 1 to 255 bytes.
  const char *name;
  cuhold_job job;
} cuhold_named_job;

// Who may connect to a pool, and what each may take. Zero is the default for each.
typedef struct {
  size_t struct_size;
  // The name or the number of a group whose users may connect too. NULL: only this process's user.
  const char *group;
  // At most 4,096. 0: 256.
  uint32_t max_clients;
  // Unfinished runs that each client may have, at most 4,096. 0: 64.
  uint32_t client_runs;
  // Bytes that those runs may have in all their buffers, at most 64 GiB. 0: 64 MiB.
  uint64_t client_bytes;
} cuhold_listen_options;

// A client of a pool's. The library fills it, and may add fields at its end.
typedef struct {
  size_t struct_size;
  // It counts the pool's connections from 1.
  uint64_t number;
  // The process that connected, or 0 if that is in another namespace; and its user.
  uint32_t pid;
  uint32_t uid;
  uint64_t connected_ms;
  // Its runs.
  uint64_t unfinished;
  uint64_t succeeded;
  uint64_t failed;
  uint64_t cancelled;
  // How often one of them has lost a member while it ran alone.
  uint64_t losses;
  // From each finished run's arrival to its answer: the sum, and the longest.
  uint64_t waited_us;
  uint64_t longest_wait_us;
} cuhold_client_info;

// `client` is valid only during the call.
typedef void (*cuhold_client_function)(void *context, const cuhold_client_info *client);

// A connection to a pool that another process serves.
typedef struct {
  uint64_t id;
} cuhold_remote;

// `name` is valid only during the call.
typedef void (*cuhold_name_function)(void *context, const char *name);

// Destroys an adopted object.
typedef void (*cuhold_destructor)(void *object, cuhold_status state);

// An object of the host's that cuhold destroys in its turn.
typedef struct {
  uint64_t id;
} cuhold_adopted;

// Issues the host's own work to `raw_stream`, a CUstream or cudaStream_t that is valid only during the call.
// `pointers` holds the named buffers' device addresses. Returns 0, or a code of the host's choosing for a failure.
//
// With `state` OK, the device's context is current. With DEVICE_LOST, `raw_stream` is NULL: free host memory only.
typedef int32_t (*cuhold_stream_function)(void *context, cuhold_status state, void *raw_stream, const uint64_t *pointers);

// What a DLPack tensor holds.
typedef struct {
  size_t struct_size;
  // As cuhold_tensor names it. Ends with a NUL.
  char element[8];
  uint32_t rank;
  uint32_t ordinal;
  int64_t shape[32];
} cuhold_dlpack_info;

// `message` is UTF-8 for people, with no final newline, and is valid only during the call.
typedef void (*cuhold_listener)(void *context, uint32_t level, const char *message);

// An open handle. The library fills it, and may add fields at its end.
typedef struct {
  size_t struct_size;
  uint64_t id;
  // Its type's name without `cuhold_`, such as "buffer" or "pinned".
  const char *kind;
  // Without a label, a kernel has its name and any other handle "".
  const char *label;
  // The size of a buffer, a pinned buffer or an image. 0 for other kinds, and for a stale buffer.
  uint64_t bytes;
  // Its GPU, or -1 if it belongs to none.
  int32_t ordinal;
  // 1 if it was made before its device was restarted, else 0.
  uint32_t is_stale;
  // 1 if it outlives a restart, else 0.
  uint64_t is_durable;
} cuhold_handle_info;

// `handle` and its texts are valid only during the call.
typedef void (*cuhold_handle_function)(void *context, const cuhold_handle_info *handle);

// Success.
#define CUHOLD_OK 0

// NULL, out of range, the wrong kind of handle, or the wrong kernel arguments.
#define CUHOLD_ERR_INVALID_ARGUMENT 1

// The handle was closed, or its instance was shut down.
#define CUHOLD_ERR_CLOSED 2

// No usable CUDA driver was found. The message lists what was tried.
#define CUHOLD_ERR_NO_DRIVER 3

// There is no GPU with that ordinal.
#define CUHOLD_ERR_NO_DEVICE 4

// Memory, or another resource with a limit, ran out.
#define CUHOLD_ERR_OUT_OF_MEMORY 5

// A source did not compile, or a module image was refused.
#define CUHOLD_ERR_COMPILE 6

// The deadline passed. Nothing is lost by that alone.
#define CUHOLD_ERR_TIMEOUT 7

// The device can do no more work. The message gives the first cause.
#define CUHOLD_ERR_DEVICE_LOST 8

// The handle, or CUDA itself, belongs to the process that this one was forked from.
#define CUHOLD_ERR_FORKED 9

// The process is exiting.
#define CUHOLD_ERR_EXITING 10

// This library, driver or device cannot do that.
#define CUHOLD_ERR_UNSUPPORTED 11

// Any other driver error. Its name and number are in the message.
#define CUHOLD_ERR_DRIVER 12

// A fault in cuhold or in its installation.
#define CUHOLD_ERR_INTERNAL 13

// A call that may wait was made inside a cuhold callback.
#define CUHOLD_ERR_WOULD_DEADLOCK 14

// The handle was made before its device was restarted.
#define CUHOLD_ERR_STALE 15

// A job's run was cancelled, or a buffer is spoilt by a copy that was not finished.
#define CUHOLD_ERR_CANCELLED 16

// A library's function threw, or failed in another way. The device is still usable.
#define CUHOLD_ERR_FUNCTION 17

// The owner of a served pool is not there, or has gone. Connect again.
#define CUHOLD_ERR_DISCONNECTED 18

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The status's name, such as "CUHOLD_ERR_TIMEOUT", or "CUHOLD_ERR_UNKNOWN". The text is static.
const char *cuhold_status_name(cuhold_status status);

// Why this thread's latest failing call failed, in UTF-8: the function's name, a colon, and the reason.
// Never NULL. Valid until this thread's next failing call.
const char *cuhold_last_error(void);

// Makes a copy of `message` this thread's last error; NULL clears it. A stream function or a restore hook calls this
// before it returns a failure, to say why.
void cuhold_set_last_error(const char *message);

// The loaded library's version, in the form of CUHOLD_VERSION.
uint32_t cuhold_version(void);

// Pass CUHOLD_VERSION. The macro cuhold_init does so; code that only borrows another's handles should call it itself.
//
// UNSUPPORTED: the library has another major version than the header, or an earlier minor one; or another copy of
// cuhold was loaded before this one, and the two would mistake each other's handles.
cuhold_status cuhold_version_check(uint32_t header_version);

// OK if a handle of any kind can be used now; otherwise what using it would give, such as CLOSED, STALE, FORKED,
// DEVICE_LOST, DISCONNECTED or EXITING. Never waits.
cuhold_status cuhold_check(uint64_t id);

// Drops the caller's reference to any handle but an instance. Never blocks.
//
// The handle is dead at once. The thing lives until nothing needs it (a kernel needs its module) and the work
// submitted before the close has finished. Closing a device leaves its streams, buffers and modules usable.
//
// A buffer waits only for the work that could use it: the commands that name it; later launches and calls, once it has
// been given to a function, a stream call or a kernel that could store its address; and all of them, once
// cuhold_buffer_pointer has given its address.
//
// Id 0 gives OK. A second close gives CLOSED, and is harmless.
cuhold_status cuhold_close(uint64_t id);

// Makes an instance. Touches no driver, starts no thread and never waits, so a library's constructor may call it.
// Each plugin, and each Node.js Worker, should have its own. It fails as cuhold_version_check does.
cuhold_status cuhold_init(const cuhold_options *options_or_null, cuhold_instance *out);

// Drops all of an instance's references. Its handles are dead at once. The work already submitted finishes; then each
// thing is destroyed before what it needs and otherwise newest first, each context is released, and the threads stop.
// Modules, pinned buffers and arrays are passed over until the GPU is idle, since destroying one would stall its work.
// A buffer that another library has as a tensor is passed over until that is deleted. If it is itself borrowed, with
// no release, then all that is older waits too.
//
// OK: teardown is complete, and no callback is running or will run, so the caller may be unloaded. Shutting down
// again gives OK too. It waits for threads that have entered a device to leave and, in-process, for a moment when no
// instance has work running on the GPU.
// TIMEOUT: no callback will start, but one may be running; workers are killed, and cuhold frees its own objects in the
// background. Calling again waits again.
cuhold_status cuhold_shutdown(cuhold_instance instance, uint32_t timeout_ms);

// cuhold_shutdown, which also fills `out` when it gives OK or TIMEOUT. The counts cover the whole teardown so far;
// they are zero once an earlier shutdown has succeeded.
cuhold_status cuhold_shutdown_report(cuhold_instance instance, uint32_t timeout_ms, cuhold_report *out);

// Lets another thread cancel this thread's calls, until this is called again. Never waits.
//
// Once `*flag_or_null` is not 0, a call that is waiting gives CANCELLED within 100 ms, with the effects of a timeout.
// Restart and shutdown are not cancelled. Write the flag atomically, and keep it valid until it is replaced.
cuhold_status cuhold_set_cancel_flag(const uint32_t *flag_or_null);

// For a host that opens GPUs on one thread and changes its environment on another. Never waits.
//
// An instance copies the environment and the working directory at each cuhold_device_open, cuhold_pool_create and
// cuhold_compile until it has a GPU or a pool, and then keeps that copy. This call makes the copy instead, on the same
// terms, and those calls then never do.
cuhold_status cuhold_instance_read_environment(cuhold_instance instance);

// How many GPUs the driver shows. A driver with no GPU gives OK and 0; no driver gives NO_DRIVER.
//
// Never initialises CUDA in the caller's process: a helper process answers, within 30 seconds. The answer is kept
// until a variable that affects it, such as CUDA_VISIBLE_DEVICES, changes.
cuhold_status cuhold_device_count(uint32_t *out);

// Describes the GPU with this ordinal without opening it, in the same way as cuhold_device_count.
cuhold_status cuhold_device_describe(uint32_t ordinal, cuhold_device_info *out);

// cuhold_device_count, with the variables and the program that an instance took last. It does not read the
// environment, so it is safe while another thread changes that.
cuhold_status cuhold_instance_device_count(cuhold_instance instance, uint32_t *out);

// cuhold_device_describe, in the same way as cuhold_instance_device_count.
cuhold_status cuhold_instance_device_describe(cuhold_instance instance, uint32_t ordinal, cuhold_device_info *out);

// Opens a GPU, and gives a new handle each time. May wait.
//
// The process's first open of a GPU retains its primary context, which other CUDA libraries share. The instance
// keeps its use of the context until cuhold_shutdown, so opening the same GPU again costs almost nothing.
//
// A lost device gives DEVICE_LOST while the instance has a handle to restart it with, and is otherwise restarted here.
cuhold_status cuhold_device_open(cuhold_instance instance, uint32_t ordinal, cuhold_device *out);

// Describes an open device. Never waits.
cuhold_status cuhold_device_properties(cuhold_device device, cuhold_device_info *out);

// Says how the device's memory is used. May wait, though not for kernels.
cuhold_status cuhold_device_memory(cuhold_device device, cuhold_memory_info *out);

// Waits for all the work that this instance has so far submitted to the GPU, on any stream.
cuhold_status cuhold_device_wait(cuhold_device device, uint32_t timeout_ms);

// Makes a stream. May wait, though not for kernels. An instance may have 4,096 on each GPU.
cuhold_status cuhold_stream_create(cuhold_device device, cuhold_stream *out);

// cuhold_stream_create, with options.
cuhold_status cuhold_stream_create_with(cuhold_device device, const cuhold_stream_options *options, cuhold_stream *out);

// The priority that the driver gave the stream. May wait, though not for kernels.
cuhold_status cuhold_stream_priority(cuhold_stream stream, int32_t *out);

// Waits for the work submitted to the stream before this call.
//
// If a command failed, such as a launch that the driver refused, the first wait or watch that covers it reports that,
// once, and the commands after it still run. What it could have written is spoilt: see cuhold_buffer_accept. If the
// driver refuses a copy, a fill or an event, the device is lost.
cuhold_status cuhold_stream_wait(cuhold_stream stream, uint32_t timeout_ms);

// Sets how long a launch, fill, event call or copy between buffers waits for room when the stream's queue is full. A
// queue holds 128 KiB of unfinished commands, which is about 2,000 launches.
//
// It starts as the instance's call_timeout_ms. With 0 those calls never wait, and work inside callbacks: a full queue
// gives TIMEOUT, and a watch for CUHOLD_WHEN_ROOM says when to try again.
cuhold_status cuhold_stream_set_timeout(cuhold_stream stream, uint32_t timeout_ms);

// Makes an event. Never waits. Until it is recorded, it counts as reached.
cuhold_status cuhold_event_create(cuhold_device device, cuhold_event *out);

// Places the event after the work so far in the stream. Recording again moves it, without affecting earlier waits.
cuhold_status cuhold_event_record(cuhold_event event, cuhold_stream stream);

// Makes later work in the stream start only after the event is reached. The caller does not wait for the event.
cuhold_status cuhold_stream_wait_event(cuhold_stream stream, cuhold_event event);

// Waits until the event is reached. It reports failed commands as cuhold_stream_wait does. Those since the stream's
// previous event it reports every time, unless a wait had reported them before it was recorded.
cuhold_status cuhold_event_wait(cuhold_event event, uint32_t timeout_ms);

// Waits until both events are reached, and gives the milliseconds from `start` to `end` by the GPU's clock. Both must
// have been recorded. The time is asked of the driver, so a timeout of 0 is too short.
cuhold_status cuhold_event_elapsed(cuhold_event start, cuhold_event end, uint32_t timeout_ms, double *out);

// Gives the position of the end of the stream's work so far. Never waits.
//
// A position orders streams as an event does, but has no time, takes no room in the queue, and is not closed. One
// from before a restart gives STALE.
cuhold_status cuhold_stream_position(cuhold_stream stream, uint64_t *out);

// Makes later work in `stream` start only after `other` has reached `position`. `other` is a stream of the same
// instance and GPU, and may have been closed since. Waits only for room in the queue.
cuhold_status cuhold_stream_follow(cuhold_stream stream, cuhold_stream other, uint64_t position);

// Gives 1 if the stream's work before `position` has ended, or else 0. The stream may have been closed since. Never
// waits, and leaves failed commands for a wait to report.
cuhold_status cuhold_stream_has_reached(cuhold_stream stream, uint64_t position, uint32_t *out);

// Allocates zeroed memory on the device. A size of 0 is allowed. May wait.
//
// When memory is short, it first waits for closed buffers that work is still using. OUT_OF_MEMORY gives the sizes
// asked for, in use and free.
cuhold_status cuhold_buffer_alloc(cuhold_device device, uint64_t bytes, cuhold_buffer *out);

// cuhold_buffer_alloc without the zeroing: the buffer may hold what an earlier one held.
cuhold_status cuhold_buffer_alloc_uninit(cuhold_device device, uint64_t bytes, cuhold_buffer *out);

// cuhold_buffer_alloc, or its uninit form if `is_zeroed` is 0, for a host that must not wait. It gives id 0, and OK,
// unless a buffer of this size has just been closed and can be used again.
cuhold_status cuhold_buffer_alloc_at_once(cuhold_device device, uint64_t bytes, uint32_t is_zeroed, cuhold_buffer *out);

// The size that the buffer was allocated with. Never waits.
cuhold_status cuhold_buffer_size(cuhold_buffer buffer, uint64_t *out);

// Gives the driver back the GPU memory that this instance keeps for reuse, so that other instances, libraries and
// processes can have it. May wait, though not for kernels: a closed buffer that work may still use is left for later.
//
// This happens by itself to memory that has been unused for two seconds.
cuhold_status cuhold_device_trim(cuhold_device device);

// Allocates zeroed, page-aligned host memory that the device's copies and kernels reach without the CPU. May wait,
// though not for kernels. Pinning is slow, so keep and reuse it.
cuhold_status cuhold_pinned_alloc(cuhold_device device, uint64_t bytes, cuhold_pinned *out);

// The pinned buffer's address. Never waits. The memory is the caller's to read and write until the handle is closed
// or its instance shut down, even if the device is lost. A forked child sees zeros there.
cuhold_status cuhold_pinned_data(cuhold_pinned pinned, void **out);

// The same address, of memory that now also outlives the handle's close and its instance's shutdown, until
// cuhold_pinned_release. It is for a host whose garbage collector decides when memory goes. Never waits.
cuhold_status cuhold_pinned_keep(cuhold_pinned pinned, void **out);

// Undoes one cuhold_pinned_keep, given the address that it gave. The memory goes once its handle, and the work that
// uses it, have gone too. Never waits.
cuhold_status cuhold_pinned_release(void *data);

// Copies from ordinary memory into a buffer, in stream order. Returns once it has read all of `from`, which may be
// before the GPU has it; the caller's memory is never touched afterwards.
//
// If it fails once begun, as by a timeout, it spoils the buffer: see cuhold_buffer_accept.
cuhold_status cuhold_upload(cuhold_stream stream,
                            cuhold_buffer to,
                            uint64_t offset,
                            const void *from,
                            uint64_t bytes,
                            uint32_t timeout_ms);

// Copies from a buffer into ordinary memory, in stream order, and returns once the bytes are there. The caller's
// memory is never touched afterwards, even after a timeout.
//
// If the buffer is spoilt, it fails with the first cause: see cuhold_buffer_accept. It does not report the stream's
// other failures. After a failure the destination range is unspecified.
cuhold_status cuhold_download(cuhold_stream stream,
                              cuhold_buffer from,
                              uint64_t offset,
                              void *to,
                              uint64_t bytes,
                              uint32_t timeout_ms);

// Queues a copy from a pinned buffer. Leave that range of it unchanged until the stream has passed this point.
cuhold_status cuhold_upload_pinned(cuhold_stream stream,
                                   cuhold_buffer to,
                                   uint64_t to_offset,
                                   cuhold_pinned from,
                                   uint64_t from_offset,
                                   uint64_t bytes);

// Queues a copy into a pinned buffer. The bytes are there once the stream has passed this point.
//
// If `from` is spoilt, this is a failed command, which the first wait or watch that covers it reports. Until then,
// what is uploaded from that range of `to` is spoilt too.
cuhold_status cuhold_download_pinned(cuhold_stream stream,
                                     cuhold_buffer from,
                                     uint64_t from_offset,
                                     cuhold_pinned to,
                                     uint64_t to_offset,
                                     uint64_t bytes);

// Queues a copy between two buffers of one GPU, or between two ranges of one buffer that do not overlap.
cuhold_status cuhold_copy(cuhold_stream stream,
                          cuhold_buffer to,
                          uint64_t to_offset,
                          cuhold_buffer from,
                          uint64_t from_offset,
                          uint64_t bytes);

// Queues the filling of `bytes` bytes of a buffer with a value of 1, 2, 4 or 8 bytes, which is read during the call.
// `offset` and `bytes` are multiples of `value_bytes`.
cuhold_status cuhold_fill(cuhold_stream stream,
                          cuhold_buffer to,
                          uint64_t offset,
                          uint64_t bytes,
                          const void *value,
                          size_t value_bytes);

// Copies between buffers of two GPUs, or of two instances: a download in the order of `from_stream`, and an upload in
// the order of `to_stream`. It returns as cuhold_upload does. From 4 MiB on, it goes straight from one GPU to the other
// where the driver allows that; otherwise it passes through host memory. If `from` is spoilt, it fails, and spoils `to`.
cuhold_status cuhold_copy_across(cuhold_stream to_stream,
                                 cuhold_buffer to,
                                 uint64_t to_offset,
                                 cuhold_stream from_stream,
                                 cuhold_buffer from,
                                 uint64_t from_offset,
                                 uint64_t bytes,
                                 uint32_t timeout_ms);

// Starts what cuhold_upload does, for an event loop to advance with cuhold_transfer_step. Never waits.
//
// Nothing is queued until the first step. Keep the stream and the buffer open until the transfer is done. Closing the
// transfer before it is QUEUED abandons it, and spoils the buffer: see cuhold_buffer_accept.
cuhold_status cuhold_upload_begin(cuhold_stream stream,
                                  cuhold_buffer to,
                                  uint64_t offset,
                                  uint64_t bytes,
                                  cuhold_transfer *out);

// Starts what cuhold_download does, in the same way as cuhold_upload_begin.
cuhold_status cuhold_download_begin(cuhold_stream stream,
                                    cuhold_buffer from,
                                    uint64_t offset,
                                    uint64_t bytes,
                                    cuhold_transfer *out);

// cuhold_upload_pinned as a transfer, which is DONE once the GPU has read the pinned buffer. Closing it before then
// spoils the buffer, and does not stop the copy. Its steps need no `memory`.
cuhold_status cuhold_upload_pinned_begin(cuhold_stream stream,
                                         cuhold_buffer to,
                                         uint64_t to_offset,
                                         cuhold_pinned from,
                                         uint64_t from_offset,
                                         uint64_t bytes,
                                         cuhold_transfer *out);

// cuhold_download_pinned as a transfer, which is DONE once the bytes are there. A step fails if `from` is spoilt, and
// does not report the stream's other failures. Closing it does not stop the copy. Its steps need no `memory`.
cuhold_status cuhold_download_pinned_begin(cuhold_stream stream,
                                           cuhold_buffer from,
                                           uint64_t from_offset,
                                           cuhold_pinned to,
                                           uint64_t to_offset,
                                           uint64_t bytes,
                                           cuhold_transfer *out);

// Advances a transfer until it is done, it is blocked, or about `slice_us` microseconds have passed, and gives its
// `CUHOLD_TRANSFER_*` flags. With neither DONE nor BLOCKED, step again when convenient. Never sleeps waiting for the
// GPU. A step moves at least one piece, of up to 4 MiB, if it can.
//
// `memory` is the start of the caller's whole range, not of what remains. It may move between steps, and is touched
// only during the call. One thread steps a transfer at a time.
cuhold_status cuhold_transfer_step(cuhold_transfer transfer, void *memory, uint32_t slice_us, uint32_t *out);

// Checks the rows, and gives the bytes that they span at each end, from the first to the last. Never waits.
cuhold_status cuhold_pitched_extents(const cuhold_pitched *pitched, uint64_t *out_to, uint64_t *out_from);

// Gives 1 if a copy of the rows between these offsets in one buffer would write a byte that it also reads, which
// cuhold_copy_pitched refuses; and otherwise 0. Never waits.
cuhold_status cuhold_pitched_overlaps(const cuhold_pitched *pitched,
                                      uint64_t to_offset,
                                      uint64_t from_offset,
                                      uint32_t *out);

// cuhold_upload, of rows.
cuhold_status cuhold_upload_pitched(cuhold_stream stream,
                                    cuhold_buffer to,
                                    uint64_t offset,
                                    const void *from,
                                    const cuhold_pitched *pitched,
                                    uint32_t timeout_ms);

// cuhold_download, of rows.
cuhold_status cuhold_download_pitched(cuhold_stream stream,
                                      cuhold_buffer from,
                                      uint64_t offset,
                                      void *to,
                                      const cuhold_pitched *pitched,
                                      uint32_t timeout_ms);

// cuhold_upload_pinned, of rows.
cuhold_status cuhold_upload_pinned_pitched(cuhold_stream stream,
                                           cuhold_buffer to,
                                           uint64_t to_offset,
                                           cuhold_pinned from,
                                           uint64_t from_offset,
                                           const cuhold_pitched *pitched);

// cuhold_download_pinned, of rows.
cuhold_status cuhold_download_pinned_pitched(cuhold_stream stream,
                                             cuhold_buffer from,
                                             uint64_t from_offset,
                                             cuhold_pinned to,
                                             uint64_t to_offset,
                                             const cuhold_pitched *pitched);

// cuhold_copy, of rows. Within one buffer, those that are written may lie in the gaps of those that are read.
cuhold_status cuhold_copy_pitched(cuhold_stream stream,
                                  cuhold_buffer to,
                                  uint64_t to_offset,
                                  cuhold_buffer from,
                                  uint64_t from_offset,
                                  const cuhold_pitched *pitched);

// Has a transfer of any kind copy rows, in place of the size that it was begun with. Call it before the first step.
// Never waits.
cuhold_status cuhold_transfer_set_pitched(cuhold_transfer transfer, const cuhold_pitched *pitched);

// Queues the acceptance of a buffer's contents as they are, so that it is no longer spoilt. It is ordered as a fill
// is, and does nothing to a buffer that is not spoilt.
//
// A command that fails spoils the buffers that it could have written: a launch that the driver refuses, a stream call
// that fails, an upload that times out or is abandoned. So does a command that reads a spoilt buffer, on any stream.
// A launch may write through each pointer that is not known to be to const, and to its module's variables that are
// not `__constant__`. Each download of a spoilt buffer fails with the first cause, until copies or fills have
// overwritten all that the failure could have reached, or it is accepted.
cuhold_status cuhold_buffer_accept(cuhold_stream stream, cuhold_buffer buffer);

// The same for a library's object, and all that it needs. A launch that fails spoils the objects that it may change.
cuhold_status cuhold_object_accept(cuhold_stream stream, cuhold_object object);

// Spoils a buffer, after the work so far in the stream, because work of the host's own that was to write `bytes` bytes
// of it at `offset` has failed. Never waits.
//
// Reads give the start of `message`, and `status`; but CANCELLED in place of one that would be untrue of the read
// itself, such as TIMEOUT, CLOSED or DEVICE_LOST. Waits do not report it.
cuhold_status cuhold_buffer_spoil(cuhold_stream stream,
                                  cuhold_buffer buffer,
                                  uint64_t offset,
                                  uint64_t bytes,
                                  cuhold_status status,
                                  const char *message);

// Loads PTX (with or without a final NUL), a cubin or a fatbin, of at most 2 GiB, with all its kernels. The image is
// copied, and its extents are checked against `bytes`; the code is trusted. COMPILE carries the driver's log.
//
// The driver stalls every launch while it loads, so this waits for a moment when cuhold's streams on the GPU are idle.
cuhold_status cuhold_module_load(cuhold_device device, const void *image, uint64_t bytes, cuhold_module *out);

// Finds a kernel by its symbol or its C++ name, such as "ns::f", "f(float *, int)" or "sum<float, 256>". Namespaces, a
// template's arguments and parameters may be left out if only one kernel fits. Never waits. A name that fits none or
// several gives INVALID_ARGUMENT, and a list to choose from. The kernel keeps its module loaded.
cuhold_status cuhold_module_kernel(cuhold_module module, const char *name, cuhold_kernel *out);

// How many parameters the kernel has. Never waits.
//
// UNSUPPORTED if neither the image nor the driver can say, which may be so for a strange cubin under a driver older
// than CUDA 12.4. Such a kernel can be launched, but its arguments are not checked.
cuhold_status cuhold_kernel_parameter_count(cuhold_kernel kernel, size_t *out);

// The `CUHOLD_PARAMETER_*` kind and the size of the parameter at `index`, counted from 0. Never waits.
cuhold_status cuhold_kernel_parameter(cuhold_kernel kernel, size_t index, uint32_t *out_kind, uint32_t *out_bytes);

// Writes the name of the parameter at `index`, cut to fit `bytes` with its NUL. It is empty unless cuhold compiled the
// kernel. Never waits.
cuhold_status cuhold_kernel_parameter_name(cuhold_kernel kernel, size_t index, char *out, size_t bytes);

// cuhold_kernel_parameter_name, for a kernel that the pool has loaded.
cuhold_status cuhold_pool_parameter_name(cuhold_pool pool, const char *kernel, size_t index, char *out, size_t bytes);

// Gives a `__device__` or `__constant__` variable as a buffer, which keeps its module loaded. The latest copy or fill
// into any of a module's variables comes before later launches of its kernels, on any stream. Waits as a load does.
cuhold_status cuhold_module_global(cuhold_module module, const char *name, cuhold_buffer *out);

// Describes a kernel. Never waits.
cuhold_status cuhold_kernel_properties(cuhold_kernel kernel, cuhold_kernel_info *out);

// Says how many blocks of `threads` threads and `shared_bytes` of dynamic shared memory the whole GPU runs at once.
// With `threads` 0 it suggests the size that keeps the GPU fullest. May wait, though not for kernels.
cuhold_status cuhold_kernel_occupancy(cuhold_kernel kernel,
                                      uint32_t threads,
                                      uint32_t shared_bytes,
                                      uint32_t *out_threads,
                                      uint32_t *out_blocks);

// Says how the kernel would have a multiprocessor divide its memory: the percentage that is to be shared memory, or -1
// for no wish; and one of `CUHOLD_CACHE_*`. They are hints, which change no result. They hold for every handle to the
// kernel, and a durable one keeps them through a restart. May wait, though not for kernels.
cuhold_status cuhold_kernel_prefer(cuhold_kernel kernel, int32_t shared_percent, uint32_t cache);

// Writes the kernel's parameters for people to read, such as "(const float *from, int count)", cut to fit `bytes` with
// its NUL. Where their C++ types are not known, it gives those of PTX: "(b64, f32)". Never waits.
cuhold_status cuhold_kernel_signature(cuhold_kernel kernel, char *out, size_t bytes);

// Reads a CU_DEVICE_ATTRIBUTE_* or a CU_LIMIT_*, or LEAST_ or GREATEST_STREAM_PRIORITY. Case, underscores and the
// prefix do not matter, so "l2CacheSize" serves. May wait, though not for kernels.
//
// INVALID_ARGUMENT: there is no such name. UNSUPPORTED: this GPU or its driver does not have it.
cuhold_status cuhold_device_attribute(cuhold_device device, const char *name, int64_t *out);

// Reads a CU_FUNC_ATTRIBUTE_*, in the same way.
cuhold_status cuhold_kernel_attribute(cuhold_kernel kernel, const char *name, int64_t *out);

// The full names that those two know, as static strings; NULL past the last. A kernel's start with CU_FUNC_.
const char *cuhold_attribute_name(size_t index);

// Says which CUHOLD_ELEMENT_* type the buffer holds, until the next upload, copy or fill into it. Meanwhile
// cuhold_arg_buffer is refused for a pointer to another type. Never waits.
cuhold_status cuhold_buffer_set_element(cuhold_buffer buffer, uint32_t element);

// Gives INVALID_ARGUMENT if a step passes `buffer` for a pointer to another type than this CUHOLD_ELEMENT_*. `buffer`
// is from cuhold_arg_input, _output, _scratch or _constant. Never waits.
cuhold_status cuhold_job_check_element(cuhold_job job, cuhold_arg buffer, uint32_t element);

// A null pointer.
cuhold_arg cuhold_arg_null(void);

// A `bool`, which is true unless `value` is 0.
cuhold_arg cuhold_arg_bool(int32_t value);

// A `signed char`.
cuhold_arg cuhold_arg_i8(int8_t value);

// An `unsigned char`.
cuhold_arg cuhold_arg_u8(uint8_t value);

// A `short`.
cuhold_arg cuhold_arg_i16(int16_t value);

// An `unsigned short`, or the bits of any other type of 2 bytes.
cuhold_arg cuhold_arg_u16(uint16_t value);

// An `int`.
cuhold_arg cuhold_arg_i32(int32_t value);

// An `unsigned`.
cuhold_arg cuhold_arg_u32(uint32_t value);

// A `long long`.
cuhold_arg cuhold_arg_i64(int64_t value);

// An `unsigned long long` or a `size_t`; or an address, for a pointer.
cuhold_arg cuhold_arg_u64(uint64_t value);

// The `__half` nearest to `value`.
cuhold_arg cuhold_arg_f16(float value);

// The `__nv_bfloat16` nearest to `value`.
cuhold_arg cuhold_arg_bf16(float value);

// A `float`.
cuhold_arg cuhold_arg_f32(float value);

// A `double`.
cuhold_arg cuhold_arg_f64(double value);

// A number of the type that the kernel declares. It is refused if an integer cannot hold it exactly, or it is 2^53 or
// more there; if a float would overflow; for a pointer; and if the type is not known.
cuhold_arg cuhold_arg_number(double value);

// An integer of the size and sign that the kernel declares, if that holds it.
cuhold_arg cuhold_arg_integer(int64_t value);

// cuhold_arg_integer, for values up to 2^64 - 1.
cuhold_arg cuhold_arg_unsigned(uint64_t value);

// In a job: a pointer to the run's input with this index.
cuhold_arg cuhold_arg_input(uint32_t index);

// In a job: a pointer to the run's output with this index, which starts zeroed.
cuhold_arg cuhold_arg_output(uint32_t index);

// In a job: a pointer to the run's scratch buffer with this index, which starts zeroed.
cuhold_arg cuhold_arg_scratch(uint32_t index);

// In a job: a pointer to the pool's constant with this index.
cuhold_arg cuhold_arg_constant(uint32_t index);

// The same for a constant that holds this CUHOLD_ELEMENT_* type, and so is refused for a pointer to another.
cuhold_arg cuhold_arg_constant_of(uint32_t index, uint32_t element);

// In a job: a pointer `offset` bytes into a constant, as cuhold_arg_buffer_at is into a buffer.
cuhold_arg cuhold_arg_constant_at(uint32_t index, uint64_t offset);

// In a job: the run's scalar with this index.
cuhold_arg cuhold_arg_scalar(uint32_t index);

// A buffer, for a pointer parameter.
cuhold_arg cuhold_arg_buffer(cuhold_buffer buffer);

// A buffer that holds this CUHOLD_ELEMENT_* type, and so is refused for a pointer to another.
cuhold_arg cuhold_arg_buffer_of(cuhold_buffer buffer, uint32_t element);

// A pointer `offset` bytes into a buffer, at most to its end. The caller sees to its alignment. It suits a pointer to
// any type, whatever the buffer holds, and an integer of 8 bytes too.
cuhold_arg cuhold_arg_buffer_at(cuhold_buffer buffer, uint64_t offset);

// The same for a part of `bytes` bytes. Its size is what a function's span gets, and what a tensor is checked against.
cuhold_arg cuhold_arg_buffer_part(cuhold_buffer buffer, uint64_t offset, uint64_t bytes);

// A pointer `offset` bytes into a pinned buffer, at most to its end. The kernel or function reads and writes the host's
// memory itself, across the bus, after earlier copies into it. Leave that memory alone until the stream has passed the
// launch. If the launch is given a spoilt buffer and may write here, it is a failed command.
cuhold_arg cuhold_arg_pinned(cuhold_pinned pinned, uint64_t offset);

// The same for a part of `bytes` bytes, as cuhold_arg_buffer_part is. It holds this CUHOLD_ELEMENT_* type, and so is
// refused for a pointer to another.
cuhold_arg cuhold_arg_pinned_part(cuhold_pinned pinned, uint64_t offset, uint64_t bytes, uint32_t element);

// A struct by value: a copy of `bytes` bytes, with each of `fields` written over it. A buffer among them is ordered
// like any argument. `fields` may be NULL when `count` is 0.
//
// Both pointers are read by the call that gets the argument, and must stay valid until then.
cuhold_arg cuhold_arg_struct(const void *value, size_t bytes, const cuhold_field *fields, size_t count);

// A struct by value, for a host that does not have its layout: cuhold puts each member where the compiler did. All
// must be given, or one of each union.
//
// If the kernel's image does not have the layout, the members are taken in order, and refused if they could lie in
// two ways. `members` and what it points to must stay valid until the call that gets the argument.
cuhold_arg cuhold_arg_members(const cuhold_member *members, size_t count);

// In a struct: `bytes` bytes of numbers of one CUHOLD_ELEMENT_* type, for an array or a vector. They must stay valid
// until the call that gets the argument.
cuhold_arg cuhold_arg_array(const void *data, size_t bytes, uint32_t element);

// For a function's `std::string`: `bytes` bytes, which must stay valid until the call that gets the argument.
cuhold_arg cuhold_arg_text(const char *text, size_t bytes);

// For a function's `T &`.
cuhold_arg cuhold_arg_object(cuhold_object object);

// In a job, or for another of a pool's objects: the pool's object with this index.
cuhold_arg cuhold_arg_pool_object(uint32_t index);

// For a TVM-FFI function. `tensor` and what it points to must stay valid until the call that gets the argument.
cuhold_arg cuhold_arg_tensor(const cuhold_tensor *tensor);

// For a TVM-FFI function's array or shape; or a struct's members in order. `items` may be NULL when `count` is 0. They
// must stay valid until the call that gets the argument.
cuhold_arg cuhold_arg_list(const cuhold_arg *items, size_t count);

// Compiles CUDA C++ with NVRTC, for the architecture that the options must name. Needs no GPU or driver. May wait.
//
// NVRTC runs in a helper process, which is killed at the deadline, at the instance's shutdown and at exit. Results are
// kept in a disk cache. The source is UTF-8, or UTF-16 with a byte-order mark, with or without a final NUL: with its
// headers and inputs, at most 1 GiB. nvJitLink links the inputs, and a source whose kernels launch kernels.
//
// COMPILE carries the log, or its first errors if it is long. UNSUPPORTED: no suitable NVRTC or nvJitLink was found,
// and the message says how to get one.
cuhold_status cuhold_compile(cuhold_instance instance,
                             const char *source,
                             uint64_t bytes,
                             const cuhold_compile_options *options,
                             cuhold_image *out);

// An image's bytes, which last until it is closed or its instance shut down. Never waits.
//
// They are a cubin or PTX, followed by a line that holds its kernels' signatures and instantiations' names. They may
// be stored: cuhold_module_load reads that line in this and every later release, and CUDA's own tools ignore it,
// except after LTO-IR.
cuhold_status cuhold_image_data(cuhold_image image, const void **out_data, uint64_t *out_bytes);

// Compiles for a device as cuhold_compile does, and loads the result as cuhold_module_load does. May wait.
cuhold_status cuhold_module_compile(cuhold_device device,
                                    const char *source,
                                    uint64_t bytes,
                                    const cuhold_compile_options *options_or_null,
                                    cuhold_module *out);

// Queues a kernel. Waits only if the stream's queue is full. `args` may be NULL when `count` is 0.
//
// The arguments are checked against the kernel's parameters, and the shape against the kernel's and the device's
// limits. A launch that is refused leaves the stream as it was.
cuhold_status cuhold_launch(cuhold_stream stream,
                            cuhold_kernel kernel,
                            const cuhold_launch_config *config,
                            const cuhold_arg *args,
                            size_t count);

// Makes the checks of cuhold_launch and queues nothing, for a host that holds launches back. Never waits.
cuhold_status cuhold_launch_check(cuhold_stream stream,
                                  cuhold_kernel kernel,
                                  const cuhold_launch_config *config,
                                  const cuhold_arg *args,
                                  size_t count);

// Frees a value's `data` and `items`, and zeroes it. It leaves an object open. It is needed only for TEXT, BYTES and
// LIST, and is harmless for any other value and for NULL.
void cuhold_value_free(cuhold_value *value);

// Loads a shared library that exports functions by cuhold/export.hpp, cuhold/export.h or Apache TVM-FFI. Its code is
// trusted, and runs wherever the device is driven from. `path` is taken from the working directory, and not searched
// for; "cuhold/blas" is the library of cuhold/blas.h.
//
// A file that cannot be loaded gives INVALID_ARGUMENT, and one that is too new UNSUPPORTED. A worker that crashes
// while it loads, or is still loading at the deadline, is lost. A library stays loaded for as long as its process.
cuhold_status cuhold_library_load(cuhold_device device, const char *path, cuhold_library *out);

// Finds a function by the name that it was exported under. Never waits. An unknown name gives INVALID_ARGUMENT, and a
// list of those that exist.
cuhold_status cuhold_library_function(cuhold_library library, const char *name, cuhold_function *out);

// cuhold_kernel_parameter_name, for a function. It is empty unless the library gives it, as one in C may.
cuhold_status cuhold_function_parameter_name(cuhold_function function, size_t index, char *out, size_t bytes);

// Queues a function as cuhold_launch queues a kernel, and drops its result. Leave its stream out of `args`.
//
// It is called on a thread of the stream's own, once the earlier work has been issued; or has finished, if it takes no
// stream. It follows the calls on other streams that take the same object, unless both only read that. If it fails,
// the first wait that covers it says so, and the buffers that it may write are spoilt.
cuhold_status cuhold_function_launch(cuhold_stream stream,
                                     cuhold_function function,
                                     const cuhold_arg *args,
                                     size_t count);

// Queues a function, waits for it and its work, and gives what it returned: cuhold_function_submit, cuhold_result_wait
// and cuhold_close in one. After TIMEOUT the call goes on, and any object that it makes is destroyed.
cuhold_status cuhold_function_call(cuhold_stream stream,
                                   cuhold_function function,
                                   const cuhold_arg *args,
                                   size_t count,
                                   uint32_t timeout_ms,
                                   cuhold_value *out_or_null);

// Like cuhold_function_launch, but what it returns is kept, and its failure goes to `out` alone. A watch for
// CUHOLD_WHEN_DONE on the result says when cuhold_result_wait need not wait.
//
// A function that makes an object needs this or cuhold_function_call. The object needs the buffers and objects among
// `args`, which may be closed at any time: it is destroyed before them, once its handle is closed and its calls have
// finished. After a fault in this process, its destructor is not run.
cuhold_status cuhold_function_submit(cuhold_stream stream,
                                     cuhold_function function,
                                     const cuhold_arg *args,
                                     size_t count,
                                     cuhold_result *out);

// Makes the checks of cuhold_function_launch if `for_result` is 0, of cuhold_function_submit if it is 1, and of
// cuhold_function_submit_durable if it is 2. It queues nothing, and is for a host that holds calls back. Never waits.
cuhold_status cuhold_function_check(cuhold_stream stream,
                                    cuhold_function function,
                                    const cuhold_arg *args,
                                    size_t count,
                                    int32_t for_result);

// Waits for a function and its work, and gives what it returned, or its failure. A function that was given a spoilt
// buffer is not called, and fails. Like any wait, this also reports an earlier failure in the stream, once.
//
// Each wait gives the same handle for an object. If none has given it, closing the result destroys the object.
cuhold_status cuhold_result_wait(cuhold_result result, uint32_t timeout_ms, cuhold_value *out);

// Allocates a zeroed CUDA array: a buffer that the GPU lays out in its own way, for textures and surfaces. May wait.
//
// Uploads, downloads and copies see its texels row after row with no gaps, and move any range of whole texels. It
// cannot be a pointer, be filled, have a pitched copy, or be copied straight to another array. Its memory is freed at a
// moment when the GPU's streams are idle. memory_limit counts its texels, though a narrow one takes more.
cuhold_status cuhold_buffer_alloc_array(cuhold_device device, const cuhold_array_options *options, cuhold_buffer *out);

// Makes a texture over an array, or over an ordinary buffer. May wait, though not for kernels.
//
// It keeps the buffer alive, and is durable if that is. A launch that is given it follows the latest copy or fill into
// the buffer, and only reads that. An option that CUDA would ignore gives INVALID_ARGUMENT.
cuhold_status cuhold_texture_create(cuhold_buffer buffer, const cuhold_texture_options *options, cuhold_texture *out);

// Makes a surface over an array, which it keeps alive. May wait, though not for kernels. A launch that is given it
// follows the latest copy into the array, and spoils that if it fails.
cuhold_status cuhold_surface_create(cuhold_buffer array, cuhold_surface *out);

// For a `cudaTextureObject_t`. It is not for a pool's job.
cuhold_arg cuhold_arg_texture(cuhold_texture texture);

// For a `cudaSurfaceObject_t`. It is not for a pool's job.
cuhold_arg cuhold_arg_surface(cuhold_surface surface);

// Makes a tiled `CUtensorMap`, on compute capability 9.0 or later. May wait, though not for kernels.
//
// The tensor lies in a buffer, and has 1 to 5 dimensions. Its last stride is 1, and its offset and other strides are
// multiples of 16 bytes. The map keeps the buffer alive, and is durable if that is. A launch that is given the map
// follows the latest copy or fill into the buffer, and spoils that if it fails.
cuhold_status cuhold_tensor_map_create(const cuhold_tensor *tensor,
                                       const cuhold_tensor_map_options *options,
                                       cuhold_tensor_map *out);

// For a `const __grid_constant__ CUtensorMap`. It is not for a pool's job.
cuhold_arg cuhold_arg_tensor_map(cuhold_tensor_map map);

// Gives a recorder, which stands in for a stream. Never waits.
//
// cuhold_launch, cuhold_function_launch, cuhold_fill, cuhold_copy and the pinned copies check what they are given, add
// it to the recorder, and run nothing. Their arguments may be cuhold_arg_scalar. Any other call gives
// INVALID_ARGUMENT. A call that is refused leaves the recorder as it was. cuhold_close gives the recording up.
cuhold_status cuhold_record_begin(cuhold_device device,
                                  const cuhold_record_options *options_or_null,
                                  cuhold_stream *out);

// Makes a graph of the 1 to 8192 calls that were recorded, which keeps all that they use alive. It closes the
// recorder, also if it fails. May wait, for a moment when no library's function is running.
//
// Each function's host code runs here, and not at a launch, unless it takes a scalar. One that waits for the GPU or
// allocates gives UNSUPPORTED.
cuhold_status cuhold_record_end(cuhold_stream recorder, cuhold_graph *out);

// Queues a graph as cuhold_launch queues a kernel. It follows the graph's earlier launches on any stream, and whatever
// its calls would. hang_timeout_ms applies to all of it.
//
// `args` are a buffer or pinned memory for each of its inputs, then the same for each output, then its scalars.
cuhold_status cuhold_graph_launch(cuhold_stream stream, cuhold_graph graph, const cuhold_arg *args, size_t count);

// Makes the checks of cuhold_graph_launch and queues nothing, for a host that holds launches back. Never waits.
cuhold_status cuhold_graph_check(cuhold_stream stream, cuhold_graph graph, const cuhold_arg *args, size_t count);

// Gives INVALID_ARGUMENT if the graph passes `buffer` for a pointer to another type than this CUHOLD_ELEMENT_*. A
// launch checks that for the type given to cuhold_buffer_set_element. Never waits.
cuhold_status cuhold_graph_check_element(cuhold_graph graph, cuhold_buffer buffer, uint32_t element);

// Calls `callback` once, when the condition `when` holds for the handle `id` or its device is lost. Never waits.
//
// The callback runs on a cuhold thread that feeds no stream, with no lock held, perhaps before this call returns. A
// device's watches are served one at a time, so keep it short. Inside it, a call that may wait gives WOULD_DEADLOCK.
// A shutdown lets it run, until the shutdown's deadline. It never starts at exit or in a forked child.
//
// The watch closes itself as it fires. Closing it earlier cancels it: OK means that the callback will never run, and
// CLOSED that it was too late.
cuhold_status cuhold_watch_callback(uint64_t id,
                                    uint32_t when,
                                    cuhold_callback callback,
                                    void *context,
                                    cuhold_watch *out);

// The same as cuhold_watch_callback, for poll or epoll. The descriptor becomes readable when the watch fires, and a
// read then gives one cuhold_status. If the watch is cancelled, a read gives end of file.
//
// The descriptor is the caller's, to close at any time. It is non-blocking and close-on-exec; -1 after a failure.
cuhold_status cuhold_watch_descriptor(uint64_t id, uint32_t when, int *out_descriptor, cuhold_watch *out);

// Ends the restoring that a watch for CUHOLD_WHEN_RESTORING began. Never waits. Call it once the work that reloads the
// device has finished, with NULL or else why that failed.
//
// A failure fails that try of the restart, as a hook's does: the next try has a fresh context, and waits only for a
// new watch, so make that first. If this call does not come within the instance's call_timeout_ms of that, the
// restart gives up, and this then gives CLOSED.
//
// While the restart waits, every thread can use the device, so the host must hold its other work back. On the thread
// that made the watch, cuhold_device_restart returns OK as soon as the restoring is due.
cuhold_status cuhold_watch_restored(cuhold_watch watch, const char *failure_or_null);

// Says how a device is, lost or not. Never waits, and never calls the driver.
cuhold_status cuhold_device_health(cuhold_device device, cuhold_health *out);

// A count that grows whenever a restart finds a launch or a copy into a pinned buffer that was unfinished, or whose
// failure no wait had reported. A wait on the device does not cover those. Transfers, which fail by themselves, do not
// count. Never waits.
cuhold_status cuhold_device_dropped_writes(cuhold_device device, uint64_t *out);

// Loses the device now, as a hang would, without waiting for its work. Never waits. On a lost device it does nothing.
//
// A worker is killed. In-process, every instance's in-process device on that GPU is lost. Nothing can stop a kernel
// there: unless the work ends within a second, the GPU's context is never released or used again.
cuhold_status cuhold_device_abort(cuhold_device device);

// Makes a lost device usable again. Only devices and durable things survive: other handles give STALE, and close
// normally.
//
// Concurrent calls share one restart, which goes on after a TIMEOUT. On a healthy device it does nothing. A restart
// makes up to five tries, with growing pauses, and then gives DEVICE_LOST and the reason.
//
// In auto mode a fault, a hang or an abort in the host process moves the device to a worker, as does a restart that
// fails there. In in-process mode neither a fault nor a hang can be cured.
cuhold_status cuhold_device_restart(cuhold_device device, uint32_t timeout_ms);

// From now until shutdown, restarts this instance's device on the GPU whenever it is lost. Never waits.
//
// After eight quick losses, each restart first waits, for up to 10 s, unless cuhold_device_restart is called. Each
// half second of health forgives one loss. A restart that gives up is begun again after a pause of 2 to 60 s.
//
// `restore_or_null` replaces any earlier hook. It runs on a cuhold thread as the last step of each restart, and may
// make calls that wait, apart from restart and shutdown. Until it has returned and its work has finished, only its own
// thread can use the device: others get DEVICE_LOST, and cuhold_device_restart waits. If it fails, or the device is
// lost again meanwhile, so has that try of the restart. It never starts at exit, in a forked child, or after a
// shutdown has returned.
//
// If this succeeds with a hook, `release_or_null` is called once: inside the call that replaces the hook or begins the
// shutdown or, if the hook outlasts that call, when it has returned, on its thread and under its rules. It is never
// called at exit or in a forked child.
cuhold_status cuhold_device_auto_restart(cuhold_device device,
                                         cuhold_restore restore_or_null,
                                         cuhold_release release_or_null,
                                         void *context);

// Allocates zeroed memory that keeps its contents through a restart. May wait.
//
// Kernels and functions can only read it: one that writes to it faults. Copies and fills write it. cuhold_upload
// returns only once the GPU has the bytes. If a loss interrupts a write, the restart completes that or else leaves the
// buffer stale. So is one that was spoilt, or whose memory is damaged.
cuhold_status cuhold_buffer_alloc_durable(cuhold_device device, uint64_t bytes, cuhold_buffer *out);

// cuhold_module_load, for a module that each restart loads again. Its kernels and variables are durable too. A
// variable then holds what was last copied into it, and not what kernels wrote. A copy into one is completed as a
// durable buffer's is, or else leaves the whole module stale.
cuhold_status cuhold_module_load_durable(cuhold_device device, const void *image, uint64_t bytes, cuhold_module *out);

// cuhold_library_load, for a library that each restart loads again, from the file that is at `path` now. Its functions
// are durable too.
cuhold_status cuhold_library_load_durable(cuhold_device device, const char *path, cuhold_library *out);

// cuhold_stream_create, for a stream that is there again after a restart, with its timeout and label. The work that it
// had at the loss is dropped.
cuhold_status cuhold_stream_create_durable(cuhold_device device, cuhold_stream *out);

// cuhold_function_submit, for a function that makes an object. Each restart makes that again by the same call, from
// what its buffers hold then; a standby does so ahead of time. What later calls changed in it is gone.
//
// INVALID_ARGUMENT unless the function, and each buffer and object among `args`, is durable.
cuhold_status cuhold_function_submit_durable(cuhold_stream stream,
                                             cuhold_function function,
                                             const cuhold_arg *args,
                                             size_t count,
                                             cuhold_result *out);

// cuhold_function_submit_durable, cuhold_result_wait and cuhold_close in one. After TIMEOUT the object is destroyed.
cuhold_status cuhold_function_call_durable(cuhold_stream stream,
                                           cuhold_function function,
                                           const cuhold_arg *args,
                                           size_t count,
                                           uint32_t timeout_ms,
                                           cuhold_object *out);

// Makes a pool, and waits for its members to open. A GPU that is broken is left out, unless they all are.
//
// Each member is a worker of its own, apart from the instance's devices, with the instance's hang_timeout_ms,
// memory_limit and standby. Without a hang_timeout_ms, a run that hangs stays until 10 seconds after it is cancelled.
// In in-process mode the members are threads, and after a fault or a hang the runs fail. A pool lives until its jobs
// and tickets are closed.
cuhold_status cuhold_pool_create(cuhold_instance instance,
                                 const cuhold_pool_options *options_or_null,
                                 cuhold_pool *out);

// Loads a module on each member, as cuhold_module_load does, and again after each restart. Jobs name its
// kernels; if two modules have one of the same name, a new job gets the later. A module whose kernels have all been
// replaced in that way is unloaded once its jobs are closed. Its variables get the values that the pool has been
// given, and it is refused if one of those has another size.
//
// It copies its input, and waits for each member to finish the runs that it has in flight.
cuhold_status cuhold_pool_load(cuhold_pool pool, const void *image, uint64_t bytes);

// Compiles for the pool's GPUs as cuhold_compile does, and loads the result as cuhold_pool_load does.
cuhold_status cuhold_pool_compile(cuhold_pool pool,
                                  const char *source,
                                  uint64_t bytes,
                                  const cuhold_compile_options *options_or_null);

// Loads a library on each member, as cuhold_library_load does, and again after each restart, from the file that is at
// `path` now. Jobs name its functions. It waits, and replaces an earlier library, as cuhold_pool_load does.
cuhold_status cuhold_pool_load_library(cuhold_pool pool, const char *path);

// Has each member call a function that makes an object, and again after each restart, and gives the object's index for
// cuhold_arg_pool_object. `args` are values, and the pool's constants and objects. It waits as cuhold_pool_load does.
//
// A member's runs take turns with it, unless they all take it as `const`. What a run changes in it is that member's
// alone. It is made again, and that is gone, after a restart or a write to a constant that it needs.
cuhold_status cuhold_pool_object(cuhold_pool pool,
                                 const char *function,
                                 const cuhold_arg *args,
                                 size_t count,
                                 uint32_t *out_index);

// Closes the constant or the object with this index. It stays on the members for the jobs, objects and writes that use
// it, and is freed after the last of those. Never waits.
cuhold_status cuhold_pool_close_index(cuhold_pool pool, uint32_t index);

// The same, for the latest module or library that has a kernel or a function of this name.
cuhold_status cuhold_pool_unload(cuhold_pool pool, const char *name);

// Sets the whole of a `__constant__` or `__device__` variable, in every module of the pool that has it, for the runs
// submitted from now on. Earlier runs keep the value that they had, also if they are run again. A call that fails
// changes no value. It copies its input, and waits only as cuhold_pool_prepare_global does.
cuhold_status cuhold_pool_set_global(cuhold_pool pool, const char *name, const void *value, uint64_t bytes);

// Checks that some module of the pool has a variable of this name, and that it has this size in each that does. Once
// that has succeeded, neither this call nor cuhold_pool_set_global waits for that name. Until then, they wait for each
// member to finish the runs that it has in flight. It lets a thread that must not wait set variables.
cuhold_status cuhold_pool_prepare_global(cuhold_pool pool, const char *name, uint64_t bytes);

// Gives the driver back the GPU memory that the pool keeps for later runs. It does not wait for the runs in flight.
//
// This happens by itself to memory that has gone mostly unused for two seconds.
cuhold_status cuhold_pool_trim(cuhold_pool pool);

// Counts a pool's members and runs. Never waits.
cuhold_status cuhold_pool_describe(cuhold_pool pool, cuhold_pool_info *out);

// Says how a member is; one that is left out is FAILED. The members take the pool's GPUs in turn. Never waits.
cuhold_status cuhold_pool_health(cuhold_pool pool, uint32_t member, cuhold_health *out);

// Makes a constant with these contents, and gives its index for cuhold_arg_constant. It waits as cuhold_pool_load
// does.
//
// A constant is a durable buffer: each GPU has one copy, however many members it has, and the host has none. A run
// that writes to it faults. If its memory is damaged, the runs that need it give STALE.
cuhold_status cuhold_pool_constant(cuhold_pool pool, const void *data, uint64_t bytes, uint32_t *out_index);

// cuhold_pool_constant, for one that holds zeros.
cuhold_status cuhold_pool_constant_alloc(cuhold_pool pool, uint64_t bytes, uint32_t *out_index);

// Queues a write to part of a constant. Earlier runs see none of it, also if they are run again, and later runs see
// all of it. No loss interrupts it for good, and it cannot be cancelled. Its ticket has a result once every GPU has
// it.
//
// `data` is copied, and counts towards the queue's limits until then. `timeout_ms` is how long to wait for room in a
// full queue; after TIMEOUT nothing is written.
cuhold_status cuhold_pool_constant_write(cuhold_pool pool,
                                         uint32_t index,
                                         uint64_t offset,
                                         const void *data,
                                         uint64_t bytes,
                                         uint32_t timeout_ms,
                                         cuhold_ticket *out_or_null);

// Begins a write in parts, for data that is too large to be copied at once. Until cuhold_pool_constant_end_write, the
// constant's writes all take this call's turn: earlier runs see none of them, and later ones, also those of clients,
// wait and see them all. Four parts have room even in a full queue. Never waits.
//
// The ticket has a result once the write has been ended and every GPU has it. Closing or cancelling it before the end
// gives the write up. If it had a part by then, or a part fails, the runs that need the constant give STALE.
cuhold_status cuhold_pool_constant_begin_write(cuhold_pool pool, uint32_t index, cuhold_ticket *out);

// Says that a write in parts has had its last one. Never waits.
cuhold_status cuhold_pool_constant_end_write(cuhold_pool pool, uint32_t index);

// What cuhold_kernel_parameter says, for a kernel that the pool has loaded. Never waits.
cuhold_status cuhold_pool_parameter(cuhold_pool pool,
                                    const char *kernel,
                                    size_t index,
                                    uint32_t *out_kind,
                                    uint32_t *out_bytes);

// Describes a job: 1 to 256 steps, which run in order and are checked as a launch is. Never waits.
//
// A run may be started more than once, on any member, so its steps must change nothing but its own buffers.
cuhold_status cuhold_job_create(cuhold_pool pool, const cuhold_step *steps, size_t count, cuhold_job *out);

// Allocates zeroed, page-aligned host memory that the pool's runs read and write without the CPU: see cuhold_place.
// cuhold_pinned_data gives its address. It outlives any loss, and after its close it is freed when the runs that use
// it have ended. A member pins it when a run first needs it there, which is slow, so keep and reuse it.
cuhold_status cuhold_pool_pinned_alloc(cuhold_pool pool, uint64_t bytes, cuhold_pinned *out);

// Queues a run, with a copy of all that `run` points to. Waits only if the pool's queue is full; a watch for
// CUHOLD_WHEN_ROOM on the pool says when to try again. Runs may finish in any order.
//
// Pinned inputs and outputs are not copied. Leave them alone until cuhold_ticket_wait gives the run's status. A pinned
// output that overlaps anything of this run's, or of an unfinished one's, is refused. The call also waits while a
// cancelled run is still writing there.
//
// The run gets exactly one result or one error. If its device is lost it runs again, and it fails with DEVICE_LOST
// only if it is found to be the cause, or the pool has no member left. hang_timeout_ms applies to the whole run.
cuhold_status cuhold_job_submit(cuhold_job job, const cuhold_run *run, uint32_t timeout_ms, cuhold_ticket *out);

// cuhold_job_submit for an event loop, which must not make a long copy in one step. An ordinary input whose `data` is
// NULL is left for cuhold_ticket_write. The run takes its place among runs, writes and variables when it is whole.
//
// On a served pool, a ticket with large outputs counts against the client's share until it is closed.
cuhold_status cuhold_job_begin(cuhold_job job, const cuhold_run *run, uint32_t timeout_ms, cuhold_ticket *out);

// Copies the next `bytes` bytes of an input that cuhold_job_begin left out. The last of all queue the run.
// Never waits.
cuhold_status cuhold_ticket_write(cuhold_ticket ticket, uint32_t index, const void *from, uint64_t bytes);

// Waits for a run, and gives its status: the same each time, once it has one. TIMEOUT only means that it has none yet.
// For a run with pinned memory, the thread's cancel flag gives that too, and not CANCELLED.
cuhold_status cuhold_ticket_wait(cuhold_ticket ticket, uint32_t timeout_ms);

// Copies `bytes` bytes from `offset` in an output, which the ticket keeps until it is closed. Never waits: unless the
// run has succeeded, it gives what a wait with a timeout of 0 would.
cuhold_status cuhold_ticket_read(cuhold_ticket ticket, uint32_t index, uint64_t offset, void *to, uint64_t bytes);

// Gives a run the status CANCELLED, unless it has one already. Never waits. A run that is in flight goes on, but its
// outputs are dropped and it is not run again. Closing the ticket cancels it too, and so does shutdown.
//
// If its pinned outputs are already crossing the bus, it gets that status when they have. So wait for the ticket
// before you touch them.
cuhold_status cuhold_ticket_cancel(cuhold_ticket ticket);

// cuhold_job_create, for a job whose grids, sizes or scalars follow from the rest of each run. A run of it cannot give
// grids, and is refused if a size differs from its formula's. `formulas` may be NULL when `formula_count` is 0.
cuhold_status cuhold_job_create_with_formulas(cuhold_pool pool,
                                              const cuhold_step *steps,
                                              size_t count,
                                              const cuhold_formula *formulas,
                                              size_t formula_count,
                                              cuhold_job *out);

// Publishes up to 256 of the pool's jobs, and lets other processes run them: by cuhold_connect, at a Unix socket that
// it makes at `path`; and children that are forked from now on by cuhold_pool_connect, for which `path` may be NULL.
//
// It replaces a socket at which nothing listens, and refuses any other file. Closing the pool's handle, or a shutdown,
// removes the socket and disconnects the clients. A published job stays so if its own handle is closed.
//
// It waits for the members to make the streams and the memory that small runs need. Without a hang_timeout_ms, a
// client's run that is on the GPU for 10 seconds is taken to have hung.
cuhold_status cuhold_pool_listen(cuhold_pool pool,
                                 const char *path_or_null,
                                 const cuhold_named_job *jobs,
                                 size_t count,
                                 const cuhold_listen_options *options_or_null);

// Removes the socket and disconnects the clients, as closing the pool would. The pool stays usable, and may listen
// again. It does nothing to one that does not listen. Never waits.
cuhold_status cuhold_pool_stop_listening(cuhold_pool pool);

// Replaces all the jobs that a listening pool has published. Never waits.
//
// A client's job follows its name, so its later runs go to the new job. They give STALE if that takes other types of
// inputs or outputs, and INVALID_ARGUMENT if the name has gone.
cuhold_status cuhold_pool_publish(cuhold_pool pool, const cuhold_named_job *jobs, size_t count);

// Calls `function` for each of the pool's clients, oldest first, on the caller's thread. The list is made first, so
// the function may make any call. Never waits.
cuhold_status cuhold_pool_list_clients(cuhold_pool pool, cuhold_client_function function, void *context);

// Connects to the pool that listens at `path`. It gives DISCONNECTED if none does. The client never loads the driver,
// and has no thread until it makes a watch. A child that it forks gets FORKED from its handles, and connects afresh.
//
// The connection lasts until it, its jobs and their tickets are closed. If the owner goes first, every unfinished run
// and later call gives DISCONNECTED, and a watch for CUHOLD_WHEN_LOST fires. Results that had come stay readable.
cuhold_status cuhold_connect(cuhold_instance instance, const char *path, uint32_t timeout_ms, cuhold_remote *out);

// The same with no path, in the pool's own process or in any that was forked from it, however indirectly, while it was
// listening. Such a process may have changed its user, but must not have closed the descriptors that it inherited.
cuhold_status cuhold_pool_connect(cuhold_instance instance, cuhold_pool pool, uint32_t timeout_ms, cuhold_remote *out);

// Gives the job that the owner has published under this name, for cuhold_job_submit. Never waits.
//
// It is the owner that checks a run, so a mistake in its counts, grids or scalars comes from its ticket. A submit
// waits while the client's share of the pool is full; a watch for CUHOLD_WHEN_ROOM on `remote` says when to try again.
cuhold_status cuhold_remote_job(cuhold_remote remote, const char *name, cuhold_job *out);

// Calls `function` with the name of each job that is published now, in order, on the caller's thread. Never waits.
cuhold_status cuhold_remote_list_jobs(cuhold_remote remote, cuhold_name_function function, void *context);

// Puts an object of the host's into the teardown order. Never waits. If it fails, the caller keeps the object.
//
// `destroy` runs at most once, on a cuhold thread: once the handle is closed, no other adopted object needs it, and
// the work submitted before has finished; or at shutdown. It runs before anything in `needs` is destroyed, which is up
// to 4,096 open handles of the same device, and may be NULL when `count` is 0. They may be closed in any order.
//
// With `state` OK, the device's context is current. With DEVICE_LOST, free host memory only, and make no CUDA call.
// It never runs at exit, in a forked child, or after a shutdown's deadline. Inside it, close works, and a call that
// may wait gives WOULD_DEADLOCK.
cuhold_status cuhold_adopt(cuhold_device device,
                           cuhold_destructor destroy,
                           void *object,
                           const uint64_t *needs,
                           size_t count,
                           cuhold_adopted *out);

// Makes the device's context current on the calling thread, for the host's own calls to the CUDA runtime, driver or
// libraries. It calls the driver on this thread, and so has no deadline. Calls may be nested 32 deep.
//
// An entered thread holds a reference until it leaves or ends, so shutdown waits for it. On the entered thread itself,
// shutdown gives WOULD_DEADLOCK. What the host launches here is not ordered with cuhold's streams.
cuhold_status cuhold_enter(cuhold_device device);

// Undoes this thread's latest cuhold_enter, which must have been for `device`, and puts the earlier context back. It
// succeeds even if the handle has been closed, the device is lost, or the process has forked or is exiting.
cuhold_status cuhold_leave(cuhold_device device);

// Queues a call to `function`, for cuBLAS and the like. What it issues to the raw stream runs after the work queued
// before, and before the work queued after. It is called as soon as that earlier work has been issued, perhaps before
// it has finished. Like a launch, it follows the allocation of each of `buffers` (up to 4,096), and the latest copy
// into it.
//
// If this succeeds, `function` is called once, on a cuhold thread; but never at exit, in a forked child, or after a
// shutdown's deadline. Other streams' calls, and a destructor, may be running at the same time. Inside it, a call that
// may wait gives WOULD_DEADLOCK. If it fails, the first wait or watch that covers it gives DRIVER, with its code and
// any last error that it left.
//
// All of `buffers` are then spoilt, as they are if one of them was: see cuhold_buffer_accept.
// One that fails and names no buffer spoils each that cuhold_buffer_pointer has given the address of.
cuhold_status cuhold_stream_call(cuhold_stream stream,
                                 cuhold_stream_function function,
                                 void *context,
                                 const cuhold_buffer *buffers,
                                 size_t count);

// The buffer's CUdeviceptr, which is 0 for an empty buffer. It may wait for the zeroing of a new buffer, even inside a
// callback, but for no other work.
//
// Outside a stream call, the host orders its own work: it waits for cuhold's work on the buffer before starting its
// own, and finishes its own before closing the buffer.
cuhold_status cuhold_buffer_pointer(cuhold_buffer buffer, uint64_t *out);

// Has the stream's later work wait, on the GPU, for the work so far in `raw_stream`. That is a CUstream or cudaStream_t
// of the same GPU's primary context, and NULL is CUDA's default stream. It waits only for room, as a launch does.
//
// This and the other calls that take a raw stream or event need in-process mode, and call the driver on this thread. A
// raw stream that is being captured into a graph gives UNSUPPORTED.
cuhold_status cuhold_stream_follow_foreign(cuhold_stream stream, void *raw_stream);

// The same for the latest record of a CUevent or cudaEvent_t, which may be recorded again or destroyed afterwards.
cuhold_status cuhold_stream_follow_foreign_event(cuhold_stream stream, void *raw_event);

// Has the later work of `raw_stream` wait, on the GPU, for the stream's work so far.
//
// It returns once the driver has been given that work, and does not wait for the GPU to do it. But the driver takes
// about 200 commands ahead, and what follows a function or a stream call is given to it only when that has returned.
//
// If one of those commands failed, and no wait has reported that, this gives the failure and orders nothing.
cuhold_status cuhold_stream_precede_foreign(cuhold_stream stream, void *raw_stream, uint32_t timeout_ms);

// The same, but it records `raw_event` after the stream's work so far.
cuhold_status cuhold_stream_precede_foreign_event(cuhold_stream stream, void *raw_event, uint32_t timeout_ms);

// Makes a buffer of another library's memory on the stream's GPU. Work on any stream that uses it first waits for the
// work so far in `raw_stream`, as with cuhold_stream_follow_foreign. It does not count towards memory_limit.
//
// If this succeeds, `release_or_null` is called as cuhold_adopt's destructor is: once the buffer has been closed or
// has gone stale, and no work uses it. Keep the memory until then. That holds after a loss too, so it is
// never called if work that hung or was aborted has not ended. Two buffers over the same memory are not ordered
// with each other across streams.
cuhold_status cuhold_buffer_borrow(cuhold_stream stream,
                                   uint64_t address,
                                   uint64_t bytes,
                                   void *raw_stream,
                                   cuhold_destructor release_or_null,
                                   void *owner,
                                   cuhold_buffer *out);

// Reads the type and the shape of a tensor whose form is one of `CUHOLD_DLPACK_*`. Never waits.
cuhold_status cuhold_dlpack_describe(const void *tensor, uint32_t form, cuhold_dlpack_info *out);

// cuhold_buffer_borrow for a tensor, whose deleter is its release. `raw_stream` is the one that its maker has made it
// ready on. The buffer is known to hold the tensor's type. If this fails, the caller keeps the tensor.
//
// A buffer has no strides and may be written, so a tensor that has gaps, is not row-major or is read-only is refused.
cuhold_status cuhold_buffer_from_dlpack(cuhold_stream stream,
                                        void *tensor,
                                        uint32_t form,
                                        void *raw_stream,
                                        cuhold_buffer *out);

// Gives a buffer, or a part of one, to another library as a tensor of this form. `raw_stream` is the one that the
// library will use it on, and must last as long. It is ordered as by cuhold_stream_precede_foreign, and after the
// latest copy into the buffer. A spoilt buffer gives its error.
//
// The memory stays until the tensor's deleter has been called, from any thread, and `raw_stream` has finished the work
// that it had then. A shutdown waits for that, and may meanwhile run a destructor that destroys the stream. If the
// stream is being captured then, the memory stays until the shutdown. A durable buffer is read-only, which only a
// versioned tensor can say.
cuhold_status cuhold_buffer_to_dlpack(cuhold_stream stream,
                                      const cuhold_tensor *tensor,
                                      uint32_t form,
                                      void *raw_stream,
                                      uint32_t timeout_ms,
                                      void **out);

// Gives `listener` this process's log, of all its instances, from CUHOLD_LOG_ERROR up to `level`. It replaces the
// instance's earlier listener; NULL only removes that. What the variable CUHOLD_LOG prints is not affected.
//
// The listener is called on a thread of cuhold's, one message at a time, a little after the event. It may make the
// calls that a watch's callback may. When it is 1,024 messages behind, more are dropped, and a warning counts them. It
// is not called at exit, after its instance's shutdown, or in a forked child.
//
// May wait. OK: the earlier listener has had its last message, and has returned. TIMEOUT: it may be running, but will
// not be called again, and the new one is in place.
cuhold_status cuhold_log_listen(cuhold_instance instance,
                                uint32_t level,
                                cuhold_listener listener_or_null,
                                void *context);

// Labels any handle but an instance, for cuhold_handle_list, the log and a stream's track in a timeline. The label is
// UTF-8 of at most 255 bytes, and is copied; "" removes it. Never waits.
cuhold_status cuhold_handle_label(uint64_t id, const char *label);

// Calls `function` for each of the instance's open handles, oldest first, on the caller's thread. The list is made
// first, so the function may make any call, and may close the handle. Works on lost devices too. Never waits.
cuhold_status cuhold_handle_list(cuhold_instance instance, cuhold_handle_function function, void *context);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* CUHOLD_H */


#ifndef CUHOLD_H_INLINE
#define CUHOLD_H_INLINE

#ifdef __cplusplus
#define CUHOLD_INIT_(type) ([] { type value_{}; value_.struct_size = sizeof value_; return value_; }())
#else
#define CUHOLD_INIT_(type) {.struct_size = sizeof(type)}
#endif
#define CUHOLD_OPTIONS_INIT CUHOLD_INIT_(cuhold_options)
#define CUHOLD_REPORT_INIT CUHOLD_INIT_(cuhold_report)
#define CUHOLD_DEVICE_INFO_INIT CUHOLD_INIT_(cuhold_device_info)
#define CUHOLD_KERNEL_INFO_INIT CUHOLD_INIT_(cuhold_kernel_info)
#define CUHOLD_STREAM_OPTIONS_INIT CUHOLD_INIT_(cuhold_stream_options)
#define CUHOLD_POOL_OPTIONS_INIT CUHOLD_INIT_(cuhold_pool_options)
#define CUHOLD_POOL_INFO_INIT CUHOLD_INIT_(cuhold_pool_info)
#define CUHOLD_LISTEN_OPTIONS_INIT CUHOLD_INIT_(cuhold_listen_options)
#define CUHOLD_RUN_INIT CUHOLD_INIT_(cuhold_run)
#define CUHOLD_PITCHED_INIT CUHOLD_INIT_(cuhold_pitched)
#define CUHOLD_RECORD_OPTIONS_INIT CUHOLD_INIT_(cuhold_record_options)
#define CUHOLD_TENSOR_INIT CUHOLD_INIT_(cuhold_tensor)
#define CUHOLD_ARRAY_OPTIONS_INIT CUHOLD_INIT_(cuhold_array_options)
#define CUHOLD_TEXTURE_OPTIONS_INIT CUHOLD_INIT_(cuhold_texture_options)
#define CUHOLD_TENSOR_MAP_OPTIONS_INIT CUHOLD_INIT_(cuhold_tensor_map_options)
#define CUHOLD_DLPACK_INFO_INIT CUHOLD_INIT_(cuhold_dlpack_info)
#define CUHOLD_COMPILE_OPTIONS_INIT CUHOLD_INIT_(cuhold_compile_options)
#define CUHOLD_HEALTH_INIT CUHOLD_INIT_(cuhold_health)
#define CUHOLD_MEMORY_INFO_INIT CUHOLD_INIT_(cuhold_memory_info)
/** One block of one thread. */
#define CUHOLD_LAUNCH_CONFIG_INIT {sizeof(cuhold_launch_config), {1, 1, 1}, {1, 1, 1}, 0, 0, {0, 0, 0}, 0}

/**
 * Enough blocks of `block` threads to cover `threads`. If there is no such grid, cuhold_launch refuses the result.
 */
static inline cuhold_launch_config cuhold_launch_1d(uint64_t threads, uint32_t block) {
  cuhold_launch_config config = CUHOLD_LAUNCH_CONFIG_INIT;
  uint64_t blocks = block ? threads / block + (threads % block != 0) : 1;
  config.grid[0] = blocks > UINT32_MAX ? UINT32_MAX : (uint32_t)blocks;
  config.block[0] = block;
  return config;
}

/** A call of cuhold_init first checks that the library suits this header. `(cuhold_init)` is the function itself. */
#define cuhold_init(...) cuhold_init_checked_(__VA_ARGS__)
static inline cuhold_status cuhold_init_checked_(const cuhold_options *options_or_null, cuhold_instance *out) {
  cuhold_status status = cuhold_version_check(CUHOLD_VERSION);
  if (status == CUHOLD_OK) return (cuhold_init)(options_or_null, out);
  if (out) out->id = 0;
  return status;
}

#endif  /* CUHOLD_H_INLINE */
