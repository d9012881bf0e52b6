// Exports the functions of a shared library, so that cuhold can load it and call them. docs/libraries.md is the manual.
//
//   void scale(float *x, float by, int n, cudaStream_t stream);
//   CUHOLD_EXPORT(scale)
//   CUHOLD_EXPORT_AS(sum_f32, math::sum<float>)
//
// It needs C++17 and no header of the CUDA toolkit, and the library does not link libcuhold.

#ifndef CUHOLD_EXPORT_HPP
#define CUHOLD_EXPORT_HPP

#if __cplusplus < 201703L
#error "cuhold/export.hpp needs C++17. Build with -std=c++17, or use cuhold/export.h."
#endif

#include <array>
#include <functional>
#include <stdexcept>
#include <utility>

#include "export_types.hpp"

// Exports a function under its own name.
#define CUHOLD_EXPORT(function) CUHOLD_EXPORT_AS(function, function)

// Exports under `name` a function, a member function or a lambda that captures nothing.
#define CUHOLD_EXPORT_AS(name, ...) CUHOLD_EXPORT_WITH_(name, 0, __VA_ARGS__)

// The same two, for a function that only issues work to its stream, and the same work for the same arguments. A pool
// may then capture one call as a CUDA graph, and launch that in place of later calls.
#define CUHOLD_EXPORT_CAPTURABLE(function) CUHOLD_EXPORT_CAPTURABLE_AS(function, function)
#define CUHOLD_EXPORT_CAPTURABLE_AS(name, ...) CUHOLD_EXPORT_WITH_(name, CUHOLD_EXPORT_MAY_CAPTURE, __VA_ARGS__)

#define CUHOLD_EXPORT_WITH_(name, flags, ...)                                                                          \
  static constexpr auto cuhold_target_##name = ::cuhold::exporting::pointer_to(__VA_ARGS__);                           \
  CUHOLD_EXPORTED const cuhold_export *cuhold_exported_##name();                                                       \
  CUHOLD_EXPORTED const cuhold_export *cuhold_exported_##name() {                                                      \
    using Export = ::cuhold::exporting::Export<std::remove_const_t<decltype(cuhold_target_##name)>>;                   \
    static const cuhold_export described =                                                                             \
        Export::describe<flags>([](cuhold_export_call *call) { return Export::run(cuhold_target_##name, call); });     \
    return &described;                                                                                                 \
  }

// The CUDA runtime's, if the library has one. Otherwise they are null.
static int cuhold_get_last_error_() __attribute__((weakref("cudaGetLastError")));
static const char *cuhold_get_error_name_(int) __attribute__((weakref("cudaGetErrorName")));
static const char *cuhold_get_error_string_(int) __attribute__((weakref("cudaGetErrorString")));

#pragma GCC visibility push(hidden)
namespace cuhold::exporting {

template <class T> constexpr auto pointer_to(T target) {
  if constexpr (std::is_class_v<T>) return +target;
  else return target;
}

inline int32_t fail(cuhold_export_call *call, int32_t how, std::string_view text) {
  call->give(call, text.data(), text.size());
  return how;
}

inline std::string runtime_error_text(int code) {
  if (!cuhold_get_error_name_ || !cuhold_get_error_string_) return "cudaError " + std::to_string(code);
  const std::string name = cuhold_get_error_name_(code);
  return name + " (" + std::to_string(code) + "), " + cuhold_get_error_string_(code);
}

// Takes the error that the runtime has for this thread, so that the next call does not find it.
inline int take_last_error() { return cuhold_get_last_error_ ? cuhold_get_last_error_() : 0; }

inline int32_t check_last_error(cuhold_export_call *call) {
  const int code = take_last_error();
  return code == 0 ? 0 : fail(call, CUHOLD_EXPORT_FAILED, "it left the CUDA error " + runtime_error_text(code));
}

template <class Status> int32_t check_status(cuhold_export_call *call, Status status) {
  const int code = static_cast<int>(status);
  if (code == 0) return check_last_error(call);
  take_last_error();
  constexpr std::string_view type = name_of<Status>();
  const auto text = type == "cudaError" ? runtime_error_text(code) : std::string(type) + " " + std::to_string(code);
  return fail(call, CUHOLD_EXPORT_FAILED, "it returned " + text);
}

template <class Result> int32_t give(cuhold_export_call *call, Result &&result) {
  using B = Bare<Result>;
  if constexpr (is_status<B>()) {
    return check_status(call, result);
  } else {
    if (const int32_t failure = check_last_error(call)) return failure;
    if constexpr (is_text<B>) {
      call->give(call, result.data(), result.size());
    } else if constexpr (is_owner<B>) {
      if (!result) return fail(call, CUHOLD_EXPORT_FAILED, "it returned a null pointer");
      const void *object = result.release();
      call->give(call, &object, sizeof object);
    } else {
      call->give(call, std::addressof(result), sizeof result);
    }
    return 0;
  }
}

template <class Body> int32_t catching(cuhold_export_call *call, Body body) {
#ifdef __cpp_exceptions
  int32_t how;
  try {
    return body();
  } catch (const std::invalid_argument &error) {
    how = fail(call, CUHOLD_EXPORT_INVALID_ARGUMENT, error.what());
  } catch (const std::bad_alloc &error) {
    how = fail(call, CUHOLD_EXPORT_OUT_OF_MEMORY, error.what());
  } catch (const std::exception &error) {
    how = fail(call, CUHOLD_EXPORT_FAILED, error.what());
  } catch (const std::string &text) {
    how = fail(call, CUHOLD_EXPORT_FAILED, text);
  } catch (const char *text) {
    how = fail(call, CUHOLD_EXPORT_FAILED, text ? text : "");
  } catch (...) {
    how = fail(call, CUHOLD_EXPORT_FAILED, "it threw an exception that is not a std::exception");
  }
  take_last_error();
  return how;
#else
  return (void)call, body();
#endif
}

template <class Result, class... Parameters> struct Signature {
  static constexpr std::size_t streams = (0 + ... + is_stream<Parameters>);
  static constexpr std::size_t count = sizeof...(Parameters) - streams;
  static_assert(streams <= 1, "an exported function takes at most one stream");

  // The caller leaves the stream out, so the parameters after it move up.
  static constexpr std::size_t argument_of(std::size_t parameter) {
    constexpr bool skipped[] = {is_stream<Parameters>..., false};
    std::size_t argument = 0;
    for (std::size_t before = 0; before != parameter; before++) argument += !skipped[before];
    return argument;
  }

  template <class T> static void add(cuhold_export_type *&next) {
    if constexpr (!is_stream<T>) *next++ = describe_parameter<T>();
  }

  template <uint32_t asked> static cuhold_export describe(int32_t (*call)(cuhold_export_call *)) {
    static_assert(asked == 0 || streams != 0, "a function that may be captured must take a stream");
    static const auto parameters = [] {
      std::array<cuhold_export_type, count + 1> all{};
      [[maybe_unused]] cuhold_export_type *next = all.data();
      (add<Parameters>(next), ...);
      return all;
    }();
    void (*destroy)(void *) = nullptr;
    if constexpr (is_owner<Result>) {
      static_assert(std::is_empty_v<typename Result::deleter_type>, "an object's deleter must have no state");
      destroy = [](void *object) { Result(static_cast<typename Result::pointer>(object)).reset(); };
    }
    const uint32_t flags = streams != 0 ? CUHOLD_EXPORT_TAKES_STREAM | asked : 0;
    return {CUHOLD_EXPORT_ABI, flags, parameters.data(), count, describe_result<Result>(), call, destroy};
  }

  // The result may refer to an argument, and so is given while those are alive.
  template <class Target, class... Arguments>
  static int32_t invoke_with(Target target, cuhold_export_call *call, Arguments &&...arguments) {
    if constexpr (std::is_void_v<Result>) {
      return std::invoke(target, std::forward<Arguments>(arguments)...), check_last_error(call);
    } else {
      return exporting::give(call, std::invoke(target, std::forward<Arguments>(arguments)...));
    }
  }

  template <class Target, std::size_t... At>
  static int32_t invoke(Target target, cuhold_export_call *call, std::index_sequence<At...>) {
    [[maybe_unused]] const auto at = [call](std::size_t index) {
      return index != count ? call->arguments[index] : nullptr;
    };
    return invoke_with(target, call, read<Parameters>(at(argument_of(At)), call->stream)...);
  }

  template <class Target> static int32_t run(Target target, cuhold_export_call *call) {
    return catching(call, [&] { return invoke(target, call, std::index_sequence_for<Parameters...>{}); });
  }
};

template <class Target> struct Export {
  static_assert(sizeof(Target) == 0, "only a function, a member function or a lambda can be exported");
};
template <class R, class... P> struct Export<R (*)(P...)> : Signature<R, P...> {};
template <class R, class... P> struct Export<R (*)(P...) noexcept> : Signature<R, P...> {};
template <class R, class T, class... P> struct Export<R (T::*)(P...)> : Signature<R, T &, P...> {};
template <class R, class T, class... P> struct Export<R (T::*)(P...) noexcept> : Signature<R, T &, P...> {};
template <class R, class T, class... P> struct Export<R (T::*)(P...) const> : Signature<R, const T &, P...> {};
template <class R, class T, class... P> struct Export<R (T::*)(P...) const noexcept> : Signature<R, const T &, P...> {};

} // namespace cuhold::exporting
#pragma GCC visibility pop

#endif
