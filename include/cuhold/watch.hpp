// Part of cuhold.hpp: being told when something has happened.

#ifndef CUHOLD_WATCH_HPP
#define CUHOLD_WATCH_HPP

#include <memory>

#include "handles.hpp"

namespace cuhold {

// A function that is waiting to be called. Destroying the watch cancels it, and release() lets it go on.
class [[nodiscard]] Watch : public Ref<cuhold_watch> {
public:
  constexpr Watch() noexcept = default;
  // Takes over a watch from the C API.
  constexpr explicit Watch(cuhold_watch handle) noexcept : Ref(handle) {}
  Watch(const Ref<cuhold_watch> &) = delete;
  Watch(const Watch &) = delete;
  Watch(Watch &&other) noexcept { swap(other); }
  Watch &operator=(Watch other) noexcept { return swap(other), *this; }
  ~Watch() { close(); }

  // Never blocks. True if this cancelled it: the function has been destroyed uncalled. Otherwise it may be running.
  bool close() noexcept {
    void *function = function_;
    auto destroy = destroy_;
    const uint64_t watch = release().id;
    // At exit and in a forked child a close succeeds without doing anything, even if the watch has fired.
    if (!watch || cuhold_close(watch) != CUHOLD_OK || cuhold_check(watch) != CUHOLD_ERR_CLOSED) return false;
    if (destroy) destroy(function);
    return true;
  }
  // For a watch for CUHOLD_WHEN_RESTORING that has fired: lets the restart go on, or fails this try of it.
  void restored(const char *failure_or_null = nullptr) const { check(cuhold_watch_restored(handle_, failure_or_null)); }
  cuhold_watch release() noexcept { return std::exchange(handle_, cuhold_watch{}); }

private:
  template <class> friend struct Watchable;

  template <class Function> Watch(uint64_t watched, uint32_t when, std::unique_ptr<Function> function) {
    check(cuhold_watch_callback(watched, when, fire<Function>, function.get(), &handle_));
    function_ = function.release();
    destroy_ = [](void *context) noexcept { delete static_cast<Function *>(context); };
  }
  template <class Function> static void fire(void *context, cuhold_status status) {
    try {
      (*std::unique_ptr<Function>(static_cast<Function *>(context)))(status);
    } catch (...) { // There is no caller to tell.
      detail::pass_thread_exit();
    }
  }
  void swap(Watch &other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(function_, other.function_);
    std::swap(destroy_, other.destroy_);
  }

  // Whichever comes first destroys the function: its call, or a close that cancels it.
  void *function_ = nullptr;
  void (*destroy_)(void *) = nullptr;
};

template <class Handle> struct Watchable : Ref<Handle> {
  using Ref<Handle>::Ref;
  // cuhold_watch_callback: calls function(cuhold_status) once, on a cuhold thread. An exception from it is dropped.
  template <class Function> Watch watch(uint32_t when, Function function) const {
    return Watch(this->id(), when, std::make_unique<Function>(std::move(function)));
  }
};

} // namespace cuhold

#endif
