// Another addon in the process, which is given cuhold's handles by id. It also plays a library that uses the driver.
// `otherAddon` in support.js compiles it. Every argument is a BigInt, and every result but an owner a string.
#define _GNU_SOURCE
#include <cuhold.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The part of Node-API's stable ABI that this needs, so that the tests can run without Node.js's headers.
typedef void *napi_env, *napi_value, *napi_callback_info;
typedef napi_value (*napi_callback)(napi_env, napi_callback_info);
int napi_get_cb_info(napi_env, napi_callback_info, size_t *count, napi_value *args, napi_value *self, void **data);
int napi_get_value_bigint_uint64(napi_env, napi_value, uint64_t *out, bool *lossless);
int napi_create_string_utf8(napi_env, const char *text, size_t length, napi_value *out);
int napi_create_function(napi_env, const char *name, size_t length, napi_callback, void *data, napi_value *out);
typedef void (*napi_finalize)(napi_env, void *data, void *hint);
int napi_create_external(napi_env, void *data, napi_finalize, void *hint, napi_value *out);
int napi_create_external_arraybuffer(napi_env, void *data, size_t bytes, napi_finalize, void *hint, napi_value *out);
int napi_set_named_property(napi_env, napi_value object, const char *name, napi_value value);

static const char *fill(const uint64_t *args) {
  int32_t value = (int32_t)args[2];
  return cuhold_status_name(cuhold_fill((cuhold_stream){args[0]}, (cuhold_buffer){args[1]}, 0, 4, &value, 4));
}

static const char *check(const uint64_t *args) { return cuhold_status_name(cuhold_check(args[0])); }

static const char *close_handle(const uint64_t *args) { return cuhold_status_name(cuhold_close(args[0])); }

static const char *restart(const uint64_t *args) {
  return cuhold_status_name(cuhold_device_restart((cuhold_device){args[0]}, 60000));
}

static void destroy(void *object, cuhold_status state) {
  dprintf(STDOUT_FILENO, "destroyed %d: %s\n", (int)(uintptr_t)object, cuhold_status_name(state));
}

// Takes a device, a number for the destructor to print, and a handle that the object needs.
static const char *adopt(const uint64_t *args) {
  cuhold_adopted adopted;
  return cuhold_status_name(cuhold_adopt((cuhold_device){args[0]}, destroy, (void *)args[1], &args[2], 1, &adopted));
}

static void *driver_function(const char *name) {
  void *driver = dlopen(DRIVER, RTLD_NOW);
  void *function = driver ? dlsym(driver, name) : NULL;
  if (!function) abort();
  return function;
}

// Destroys the first GPU's context, by releasing it once too often.
static const char *destroy_context(const uint64_t *args) {
  (void)args;
  int (*release)(int) = driver_function("cuDevicePrimaryCtxRelease_v2");
  return release(0) == 0 ? "destroyed" : "refused";
}

// Whether the simulated driver is holding a call, as CUHOLD_SIM_INJECT told it to.
static const char *is_hanging(const uint64_t *args) {
  (void)args;
  int64_t (*count)(const char *, int) = driver_function("cuhold_sim_count");
  return count("injected", -1) > 0 ? "yes" : "";
}

static const char *end_hang(const uint64_t *args) {
  (void)args;
  void (*release)(void) = driver_function("cuhold_sim_release");
  release();
  return "";
}

// Calls one of the driver's functions that take only integers and pointers, with a device's context current.
static int with_driver(uint64_t device, const char *name, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  int (*function)(uint64_t, uint64_t, uint64_t, uint64_t) = driver_function(name);
  if (cuhold_enter((cuhold_device){device})) abort();
  int result = function(a, b, c, d);
  cuhold_leave((cuhold_device){device});
  return result;
}

static const char *decimal(uint64_t number) {
  static _Thread_local char text[24];
  snprintf(text, sizeof text, "%llu", (unsigned long long)number);
  return text;
}

static const char *make(uint64_t device, const char *name, uint64_t argument) {
  uint64_t made;
  if (with_driver(device, name, (uintptr_t)&made, argument, 0, 0)) abort();
  return decimal(made);
}

// From here on, the first argument is a device. A stream is a non-blocking one.
static const char *allocate(const uint64_t *args) { return make(args[0], "cuMemAlloc_v2", args[1]); }
static const char *create_stream(const uint64_t *args) { return make(args[0], "cuStreamCreate", 1); }
static const char *create_event(const uint64_t *args) { return make(args[0], "cuEventCreate", 0); }

// Takes a stream, an address and a value.
static const char *set(const uint64_t *args) {
  return decimal(with_driver(args[0], "cuMemsetD32Async", args[2], args[3], 1, args[1]));
}

// Takes a stream, a target and a source.
static const char *copy(const uint64_t *args) {
  return decimal(with_driver(args[0], "cuMemcpyDtoDAsync_v2", args[2], args[3], 4, args[1]));
}

// Takes a stream and an address.
static const char *get(const uint64_t *args) {
  uint32_t value;
  if (with_driver(args[0], "cuMemcpyDtoHAsync_v2", (uintptr_t)&value, args[2], 4, args[1])) abort();
  if (with_driver(args[0], "cuStreamSynchronize", args[1], 0, 0, 0)) abort();
  return decimal(value);
}

// Takes an address. Gives a versioned DLPack tensor of one int there, with no deleter.
static const char *tensor_at(const uint64_t *args) {
  static int64_t one = 1;
  static struct {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags, data;
    int32_t device_type, ordinal, rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t offset;
  } tensor = {.major = 1, .device_type = 2, .rank = 1, .bits = 32, .lanes = 1, .shape = &one};
  tensor.data = args[0];
  return decimal((uintptr_t)&tensor);
}

static void finalize(napi_env env, void *args, void *hint) {
  (void)env, (void)hint;
  dprintf(STDOUT_FILENO, "finalized with %s\n", get(args));
  free(args);
}

// Takes what `get` does, and whether it is to be an ArrayBuffer. Its finalizer prints what `get` gives then.
static napi_value make_owner(napi_env env, const uint64_t *args) {
  void *kept = memcpy(malloc(3 * sizeof *args), args, 3 * sizeof *args);
  napi_value owner;
  if (args[3]) return napi_create_external_arraybuffer(env, kept, 1, finalize, NULL, &owner) ? NULL : owner;
  return napi_create_external(env, kept, finalize, NULL, &owner) ? NULL : owner;
}

typedef struct {
  const char *name;
  const char *(*run)(const uint64_t *args);
} entry;

static entry entries[] = {
    {"fill", fill},
    {"check", check},
    {"close", close_handle},
    {"restart", restart},
    {"adopt", adopt},
    {"isHanging", is_hanging},
    {"endHang", end_hang},
    {"destroyContext", destroy_context},
    {"allocate", allocate},
    {"createStream", create_stream},
    {"createEvent", create_event},
    {"set", set},
    {"copy", copy},
    {"get", get},
    {"tensorAt", tensor_at},
    {"makeOwner", NULL},
};

static napi_value dispatch(napi_env env, napi_callback_info info) {
  size_t count = 4;
  napi_value values[4], result;
  uint64_t args[4] = {0};
  void *called;
  bool lossless;
  if (napi_get_cb_info(env, info, &count, values, NULL, &called)) return NULL;
  for (size_t i = 0; i < count && i < 4; i++) {
    if (napi_get_value_bigint_uint64(env, values[i], &args[i], &lossless)) return NULL;
  }
  if (!((entry *)called)->run) return make_owner(env, args);
  return napi_create_string_utf8(env, ((entry *)called)->run(args), SIZE_MAX, &result) ? NULL : result;
}

napi_value napi_register_module_v1(napi_env env, napi_value exports) {
  for (size_t i = 0; i < sizeof entries / sizeof *entries; i++) {
    napi_value function;
    if (napi_create_function(env, entries[i].name, SIZE_MAX, dispatch, &entries[i], &function)) return NULL;
    if (napi_set_named_property(env, exports, entries[i].name, function)) return NULL;
  }
  return exports;
}
