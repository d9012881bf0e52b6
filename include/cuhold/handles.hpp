// Part of cuhold.hpp: errors, and handles with and without an owner.

#ifndef CUHOLD_HANDLES_HPP
#define CUHOLD_HANDLES_HPP

#include <atomic>
#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "../cuhold.h"

namespace cuhold {

// The deadline of a method that is given none.
constexpr uint32_t default_timeout_ms = 60'000;

class Error : public std::runtime_error {
public:
  Error(cuhold_status status, const char *message) : std::runtime_error(message), status_(status) {}
  cuhold_status status() const noexcept { return status_; }

private:
  cuhold_status status_;
};

// Throws unless a C call succeeded.
inline void check(cuhold_status status) {
  if (status != CUHOLD_OK) throw Error(status, cuhold_last_error());
}

// A handle that someone else closes. It converts to and from the C handle.
template <class Handle> class Ref {
public:
  using handle_type = Handle;

  constexpr Ref() noexcept = default;
  constexpr Ref(Handle handle) noexcept : handle_(handle) {}
  constexpr operator Handle() const noexcept { return handle_; }
  constexpr explicit operator bool() const noexcept { return handle_.id != 0; }
  constexpr uint64_t id() const noexcept { return handle_.id; }
  // cuhold_check: OK, or what using the handle would give.
  cuhold_status status() const noexcept { return cuhold_check(handle_.id); }
  // cuhold_handle_label
  void label(const std::string &text) const;

protected:
  Handle handle_{};
};

namespace detail {

// Calls a C function whose last parameter is its output.
template <class Out, class Function, class... Inputs> Out output(Function function, Inputs... inputs) {
  Out out{};
  check(function(inputs..., &out));
  return out;
}

// The same for an output that starts with struct_size.
template <class Out, class Function, class... Inputs> Out record(Function function, Inputs... inputs) {
  Out out{};
  out.struct_size = sizeof out;
  check(function(inputs..., &out));
  return out;
}

// Calls a C function that gives each `Item` to a callback, and collects what `convert` makes of them.
template <class Item, class Function, class Handle, class Convert>
auto list(Function function, Handle handle, Convert convert) {
  struct Listing {
    Convert convert;
    std::vector<decltype(convert(Item{}))> items{};
    std::exception_ptr failure{};
  } listing{convert};
  auto add = [](void *context, Item item) noexcept {
    auto &to = *static_cast<Listing *>(context);
    try {
      to.items.push_back(to.convert(item));
    } catch (...) {
      to.failure = std::current_exception();
    }
  };
  check(function(handle, add, &listing));
  if (listing.failure) std::rethrow_exception(listing.failure);
  return std::move(listing.items);
}

template <class Handle> void drop(Handle handle) noexcept { cuhold_close(handle.id); }

// The wait is short because the main thread's thread-locals are destroyed before exit can be noticed.
inline void drop(cuhold_instance instance) noexcept {
  if (cuhold_shutdown(instance, 800) == CUHOLD_ERR_WOULD_DEADLOCK) cuhold_shutdown(instance, 0);
}

// C would see only the part before a NUL.
inline const char *c_text(const std::string &text) {
  if (text.find('\0') == text.npos) return text.c_str();
  const std::string start = text.c_str();
  throw Error(CUHOLD_ERR_INVALID_ARGUMENT, ("cuhold: a name or option has a NUL after \"" + start + '"').c_str());
}

// In a catch block of a callback. pthread_exit unwinds a thread by an exception that is not C++'s, and aborts the
// process if that is swallowed or meets noexcept. So it goes on to the library, which deals with it.
inline void pass_thread_exit() {
  if (!std::current_exception()) throw;
}

// In a catch block of a callback: makes the exception's text the last error, and gives the code to return.
inline int32_t failure() {
  pass_thread_exit();
  try {
    throw;
  } catch (const std::exception &error) {
    cuhold_set_last_error(error.what());
  } catch (...) {
    cuhold_set_last_error("an exception that is not a std::exception");
  }
  return -1;
}

inline void *to_pointer(uint64_t address) noexcept { return reinterpret_cast<void *>(uintptr_t{address}); }

} // namespace detail

template <class Handle> void Ref<Handle>::label(const std::string &text) const {
  check(cuhold_handle_label(handle_.id, detail::c_text(text)));
}

// While it lives, another thread can cancel this thread's waiting calls by setting the flag. They do not nest.
class Cancellable {
public:
  explicit Cancellable(const std::atomic<uint32_t> &flag) {
    static_assert(sizeof flag == sizeof(uint32_t));
    check(cuhold_set_cancel_flag(reinterpret_cast<const uint32_t *>(&flag)));
  }
  Cancellable(const std::atomic<uint32_t> &&) = delete;
  Cancellable(const Cancellable &) = delete;
  Cancellable &operator=(const Cancellable &) = delete;
  ~Cancellable() { cuhold_set_cancel_flag(nullptr); }
};

// Owns a handle, and has the methods of its Ref. Empty by default, and after a move.
template <class Base> class Owner : public Base {
  using Handle = typename Base::handle_type;

public:
  constexpr Owner() noexcept = default;
  constexpr explicit Owner(Handle handle) noexcept : Base(handle) {}
  // The handle of a Ref, or of another owner, is not there to be taken.
  Owner(const Ref<Handle> &) = delete;
  Owner(const Owner &) = delete;
  Owner(Owner &&other) noexcept : Base(other.release()) {}
  Owner &operator=(Owner other) noexcept { return std::swap(this->handle_, other.handle_), *this; }
  ~Owner() { close(); }

  // Never blocks, except that an instance is shut down, with a deadline of 800 ms. Harmless when empty.
  void close() noexcept {
    if (*this) detail::drop(release());
  }
  // Gives up the handle without closing it.
  [[nodiscard]] Handle release() noexcept { return std::exchange(this->handle_, Handle{}); }
};

} // namespace cuhold

#endif
