#include "scenarios.h"

enum { LENGTH = 64, BYTES = LENGTH * sizeof(double) };

struct circumstances circumstances = {.deadline_ms = PATIENCE_MS};
_Thread_local cuhold_status failure;
_Thread_local char failure_message[4096];
static _Thread_local double call_began;
static blob ptx, source;
static double a[LENGTH], b[LENGTH], means[LENGTH];

void prepare_scenarios(void) {
  ptx = read_file(MEAN), source = read_file("kernels/mean.cu");
  for (int i = 0; i < LENGTH; i++) a[i] = i + 1, b[i] = 0.5 * i * i, means[i] = (a[i] + b[i]) / 2;
}

cuhold_instance instance_for(const scenario *s) {
  cuhold_instance instance;
  uint32_t hang_ms = s->traits & WATCHES_FOR_HANGS ? DEADLINE / 2 : 0;
  OK(cuhold_init(OPTIONS(.mode = s->mode, .flags = s->flags, .call_timeout_ms = DEADLINE, .hang_timeout_ms = hang_ms),
                 &instance));
  return instance;
}

static void close_handle(void *unused, const cuhold_handle_info *handle) { (void)unused, cuhold_close(handle->id); }

void close_all(cuhold_instance instance) { OK(cuhold_handle_list(instance, close_handle, NULL)); }

bool has_no_children(void) { return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) != 0; }

void begin_call(void) { call_began = now_ms(); }

bool end_call(cuhold_status status) {
  // No deadline here is longer than PATIENCE_MS.
  CHECK(now_ms() - call_began < 2 * PATIENCE_MS);
  if (circumstances.between_calls) circumstances.between_calls();
  if (status == CUHOLD_OK) return true;
  const char *message = strcpy(failure_message, cuhold_last_error());
  bool blames_installation = strstr(message, "install") || strstr(message, "panic");
  if (!(circumstances.allowed & 1u << status) || blames_installation || strncmp(message, "cuhold_", 7) != 0)
    fail_at(__FILE__, __LINE__, "this does not fit the cause: %s, %s", cuhold_status_name(status), message);
  failure = status;
  return false;
}

typedef struct {
  cuhold_stream stream;
  cuhold_kernel mean;
} tools;

static bool equip_with(cuhold_device device, blob image, tools *t) {
  cuhold_module module;
  TRY(cuhold_stream_create(device, &t->stream));
  TRY(cuhold_module_load(device, image.data, image.bytes, &module));
  TRY(cuhold_module_kernel(module, "mean", &t->mean));
  return WENT(cuhold_close(module.id));
}

static cuhold_status launch_mean(tools t, cuhold_arg x, cuhold_arg y, cuhold_arg z) {
  return launch(t.stream, t.mean, LENGTH, ARGS(x, y, z, cuhold_arg_i32(LENGTH)));
}

// One input goes through pinned memory and another stream. Some handles are closed, and the rest left to shutdown.
static bool average_with(cuhold_device device, tools t) {
  cuhold_buffer x, y, z;
  cuhold_stream side;
  cuhold_pinned pinned;
  cuhold_event uploaded;
  void *data;
  double result[LENGTH] = {0};
  TRY(cuhold_buffer_alloc(device, BYTES, &x));
  TRY(cuhold_buffer_alloc_uninit(device, BYTES, &y));
  TRY(cuhold_buffer_alloc(device, BYTES, &z));
  TRY(cuhold_stream_create(device, &side));
  TRY(cuhold_event_create(device, &uploaded));
  TRY(cuhold_pinned_alloc(device, BYTES, &pinned));
  TRY(cuhold_pinned_data(pinned, &data));
  memcpy(data, b, BYTES);
  TRY(cuhold_upload_pinned(side, y, 0, pinned, 0, BYTES));
  TRY(cuhold_event_record(uploaded, side));
  TRY(cuhold_close(pinned.id));
  TRY(cuhold_close(side.id));
  TRY(cuhold_upload(t.stream, x, 0, a, BYTES, DEADLINE));
  TRY(cuhold_stream_wait_event(t.stream, uploaded));
  TRY(launch_mean(t, cuhold_arg_buffer(x), cuhold_arg_buffer(y), cuhold_arg_buffer(z)));
  TRY(cuhold_close(x.id));
  TRY(cuhold_download(t.stream, z, 0, result, BYTES, DEADLINE));
  SAME_BYTES(result, means, BYTES);
  return true;
}

static bool average_from(cuhold_instance instance, blob image) {
  cuhold_device device;
  tools t;
  TRY(cuhold_device_open(instance, 0, &device));
  return equip_with(device, image, &t) && average_with(device, t);
}

static bool average(cuhold_instance instance) { return average_from(instance, ptx); }

// A kernel faults, which in auto mode moves the device to a worker.
static bool restart(cuhold_instance instance) {
  cuhold_device device;
  tools t;
  TRY(cuhold_device_open(instance, 0, &device));
  if (!equip_with(device, ptx, &t)) return false;
  TRY(launch_mean(t, cuhold_arg_null(), cuhold_arg_null(), cuhold_arg_null()));
  cuhold_status status = cuhold_stream_wait(t.stream, DEADLINE);
  CHECK(status != CUHOLD_OK);
  if (status != CUHOLD_ERR_DEVICE_LOST) return end_call(status);
  TRY(cuhold_device_restart(device, DEADLINE));
  return equip_with(device, ptx, &t) && average_with(device, t);
}

static int32_t restore(void *context, cuhold_device device) {
  cuhold_module module;
  tools t;
  bool failed = cuhold_stream_create(device, &t.stream) || cuhold_module_load(device, ptx.data, ptx.bytes, &module) ||
                cuhold_module_kernel(module, "mean", &t.mean);
  if (!failed) *(tools *)context = t;
  return failed;
}

static bool standby(cuhold_instance instance) {
  static tools restored;
  cuhold_device device;
  TRY(cuhold_device_open(instance, 0, &device));
  TRY(cuhold_device_auto_restart(device, restore, NULL, &restored));
  TRY(cuhold_device_abort(device));
  TRY(cuhold_device_restart(device, DEADLINE));
  // Another loss may restart the device at any moment, and then the hook's handles change.
  circumstances.allowed |= circumstances.allowed & STATUS(DEVICE_LOST) ? STATUS(STALE) : 0;
  return average_with(device, restored);
}

// Replaces the job with a client's.
static bool serve(cuhold_instance instance, cuhold_pool pool, cuhold_job *job) {
  cuhold_remote remote;
  TRY(cuhold_pool_listen(pool, NULL, &(cuhold_named_job){"mean", *job}, 1, NULL));
  TRY(cuhold_pool_connect(instance, pool, DEADLINE, &remote));
  // The owner falls asleep, so that the first run must wake it.
  sleep_ms(4 * MOMENT_MS);
  return WENT(cuhold_remote_job(remote, "mean", job));
}

static bool pool_of(cuhold_instance instance, uint32_t members, bool is_served) {
  cuhold_pool_options options = CUHOLD_POOL_OPTIONS_INIT;
  cuhold_launch_config config = cuhold_launch_1d(LENGTH, LENGTH);
  cuhold_pool pool;
  cuhold_job job;
  cuhold_ticket tickets[4];
  uint32_t constant;
  options.ordinals = &(uint32_t){0}, options.ordinal_count = 1;
  options.workers_per_gpu = members, options.in_flight = 2;
  TRY(cuhold_pool_create(instance, &options, &pool));
  TRY(cuhold_pool_load(pool, ptx.data, ptx.bytes));
  TRY(cuhold_pool_constant(pool, b, BYTES, &constant));
  cuhold_step step = {"mean", &config,
                      ARGS(cuhold_arg_input(0), cuhold_arg_constant(constant), cuhold_arg_output(0),
                           cuhold_arg_scalar(0))};
  TRY(cuhold_job_create(pool, &step, 1, &job));
  if (is_served && !serve(instance, pool, &job)) return false;
  // Each run averages one element fewer.
  for (size_t i = 0; i < COUNT(tickets); i++) {
    cuhold_run run = CUHOLD_RUN_INIT;
    run.inputs = &(cuhold_input){a, BYTES}, run.output_bytes = &(uint64_t){BYTES};
    run.scalars = (cuhold_arg[]){cuhold_arg_i32(LENGTH - i)};
    run.input_count = run.output_count = run.scalar_count = 1;
    TRY(cuhold_job_submit(job, &run, DEADLINE, &tickets[i]));
  }
  for (size_t i = 0; i < COUNT(tickets); i++) {
    double result[LENGTH];
    if (circumstances.runs_survive && members > 1) OK(cuhold_ticket_wait(tickets[i], DEADLINE));
    TRY(cuhold_ticket_wait(tickets[i], DEADLINE));
    TRY(cuhold_ticket_read(tickets[i], 0, 0, result, BYTES));
    SAME_BYTES(result, means, (LENGTH - i) * sizeof(double));
    CHECK(all_bytes_are(result + LENGTH - i, 0, i * sizeof(double)));
  }
  return true;
}

static bool pool(cuhold_instance instance) { return pool_of(instance, 2, false); }
static bool pool_in_process(cuhold_instance instance) { return pool_of(instance, 1, false); }
static bool served(cuhold_instance instance) { return pool_of(instance, 1, true); }

// An adopted object, and a stream call that fills the buffer which the object needs.
typedef struct {
  int (*fill)(uint64_t to, uint8_t value, size_t bytes, void *stream);
  atomic_uint calls_queued, calls_made, destructions;
} library;

atomic_int undestroyed;

static int32_t library_fill(void *context, cuhold_status state, void *stream, const uint64_t *pointers) {
  library *l = context;
  EQUAL(l->destructions, 0);
  EQUAL(l->calls_made++, 0);
  return state == CUHOLD_OK ? l->fill(pointers[0], 7, BYTES, stream) : 0;
}

static void library_destroy(void *context, cuhold_status state) {
  library *l = context;
  EQUAL(l->destructions++, 0);
  CHECK(l->calls_made >= l->calls_queued);
  if (state == CUHOLD_OK && simulated) CHECK(sim_count("own:allocations") > 0);
  undestroyed--;
}

static bool guests(cuhold_instance instance) {
  cuhold_device device;
  cuhold_stream stream;
  cuhold_buffer buffer;
  cuhold_adopted adopted;
  uint8_t result[BYTES];
  library *l = calloc(1, sizeof *l);
  TRY(cuhold_device_open(instance, 0, &device));
  l->fill = driver_symbol("cuMemsetD8Async");
  TRY(cuhold_stream_create(device, &stream));
  TRY(cuhold_buffer_alloc(device, BYTES, &buffer));
  TRY(cuhold_adopt(device, library_destroy, l, NEEDS(buffer.id, stream.id), &adopted));
  undestroyed++;
  TRY(cuhold_stream_call(stream, library_fill, l, &buffer, 1));
  l->calls_queued++;
  TRY(cuhold_download(stream, buffer, 0, result, BYTES, DEADLINE));
  CHECK(all_bytes_are(result, 7, BYTES));
  return WENT(cuhold_close(buffer.id));
}

static bool listing(cuhold_instance unused) {
  (void)unused;
  uint32_t count;
  cuhold_device_info info = CUHOLD_DEVICE_INFO_INIT;
  TRY(cuhold_device_count(&count));
  CHECK(count > 0);
  TRY(cuhold_device_describe(count - 1, &info));
  CHECK(info.name[0] && strlen(info.uuid) == 40 && info.memory_bytes > 0 && info.warp_size == 32);
  return true;
}

// The second compile may come from the cache.
static bool compile(cuhold_instance instance) {
  cuhold_compile_options options = CUHOLD_COMPILE_OPTIONS_INIT;
  cuhold_image image;
  const void *data;
  uint64_t bytes;
  options.architecture = "compute_75";
  TRY(cuhold_compile(instance, source.data, source.bytes, &options, &image));
  TRY(cuhold_compile(instance, source.data, source.bytes, &options, &image));
  TRY(cuhold_image_data(image, &data, &bytes));
  return average_from(instance, (blob){(char *)data, bytes});
}

const scenario scenarios[] = {
    [AVERAGE] = {"average", average, CUHOLD_MODE_AUTO, 0, 0},
    [AVERAGE_ISOLATED] = {"average_isolated", average, CUHOLD_MODE_ISOLATED, 0, HAS_WORKERS},
    [RESTART] = {"restart", restart, CUHOLD_MODE_AUTO, 0, 0},
    [STANDBY] = {"standby", standby, CUHOLD_MODE_ISOLATED, CUHOLD_STANDBY, HAS_WORKERS | WATCHES_FOR_HANGS},
    [POOL] = {"pool", pool, CUHOLD_MODE_AUTO, 0, HAS_WORKERS | WATCHES_FOR_HANGS},
    [POOL_IN_PROCESS] = {"pool_in_process", pool_in_process, CUHOLD_MODE_IN_PROCESS, 0, NEEDS_OWN_CONTEXT},
    [GUESTS] = {"guests", guests, CUHOLD_MODE_IN_PROCESS, 0, NEEDS_OWN_CONTEXT},
    [LISTING] = {"listing", listing, CUHOLD_MODE_AUTO, 0, HAS_HELPERS},
    [COMPILE] = {"compile", compile, CUHOLD_MODE_AUTO, 0, HAS_HELPERS},
};

const scenario served_scenario = {"served", served, CUHOLD_MODE_IN_PROCESS, 0, NEEDS_OWN_CONTEXT};
