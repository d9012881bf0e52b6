// An addon that is built against the npm package. It fills a buffer that JavaScript made, given the ids of a stream and
// the buffer.
#include <cuhold.hpp>
#include <node_api.h>

static napi_value fail(napi_env env, const char *message) {
  napi_throw_error(env, nullptr, message);
  return nullptr;
}

static napi_value fill(napi_env env, napi_callback_info info) {
  size_t count = 2;
  napi_value args[2];
  cuhold_stream stream;
  cuhold_buffer buffer;
  bool lossless;
  if (napi_get_cb_info(env, info, &count, args, nullptr, nullptr) ||
      napi_get_value_bigint_uint64(env, args[0], &stream.id, &lossless) ||
      napi_get_value_bigint_uint64(env, args[1], &buffer.id, &lossless)) {
    return fail(env, "fill takes two ids");
  }
  int32_t value = 42;
  return cuhold_fill(stream, buffer, 0, 8, &value, sizeof value) ? fail(env, cuhold_last_error()) : nullptr;
}

NAPI_MODULE_INIT() {
  if (cuhold_version_check(CUHOLD_VERSION)) return fail(env, cuhold_last_error());
  return napi_create_function(env, "fill", NAPI_AUTO_LENGTH, fill, nullptr, &exports) ? nullptr : exports;
}
