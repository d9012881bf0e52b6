#include <node_api.h>

#include <cuhold.hpp>

#include "host.h"

static void say(const char *word) { printf("%s ", word), fflush(stdout); }

struct Blas {
  ~Blas() { say("blas"); }
};

struct Model {
  explicit Model(Blas &) {}
  ~Model() { say("model"); }
};

static std::shared_ptr<Blas> blas;
static std::shared_ptr<Model> model;

static napi_value setup(napi_env env, napi_callback_info info) {
  size_t count = 1;
  napi_value argument;
  uint64_t id;
  bool lossless;
  napi_get_cb_info(env, info, &count, &argument, nullptr, nullptr);
  napi_get_value_bigint_uint64(env, argument, &id, &lossless);
  // SAMPLE cuhold::DeviceRef
  auto entered = gpu.enter();
  // SAMPLE gpu.adopt
  return nullptr;
}

NAPI_MODULE_INIT() {
  napi_value function;
  napi_create_function(env, "setup", NAPI_AUTO_LENGTH, setup, nullptr, &function);
  napi_set_named_property(env, exports, "setup", function);
  return exports;
}
