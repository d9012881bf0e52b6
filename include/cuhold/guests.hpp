// Part of cuhold.hpp: entering and adoption, for the host's own CUDA code.

#ifndef CUHOLD_GUESTS_HPP
#define CUHOLD_GUESTS_HPP

#include <memory>
#include <type_traits>

#include "handles.hpp"

namespace cuhold {

namespace detail {

template <class T, class = void> struct minds_loss : std::false_type {};
template <class T> struct minds_loss<T, decltype(void(std::declval<T *>()->on_device_lost()))> : std::true_type {};

// What cuhold holds of an adopted object.
template <class T, class Deleter> struct Ward {
  T *object;
  Deleter deleter;

  static void destroy(void *context, cuhold_status state) {
    try {
      std::unique_ptr<Ward> ward(static_cast<Ward *>(context));
      if (state != CUHOLD_OK) {
        if constexpr (minds_loss<T>::value) ward->object->on_device_lost();
        else return;
      }
      ward->deleter(ward->object);
    } catch (...) { // There is no caller to tell.
      pass_thread_exit();
    }
  }
};

// The deleter of the shared_ptr that stands for an adopted object.
struct Closer {
  cuhold_adopted handle;
  void operator()(const volatile void *) const noexcept { drop(handle); }
};

} // namespace detail

// Keeps a device's context current on this thread, and holds up its shutdown, until the end of the scope.
class Entered {
public:
  explicit Entered(cuhold_device device) : device_(device) { check(cuhold_enter(device)); }
  Entered(const Entered &) = delete;
  Entered &operator=(const Entered &) = delete;
  ~Entered() { cuhold_leave(device_); }

private:
  cuhold_device device_;
};

// The handle behind a pointer from adopt. Its status() says whether the object can still be used.
template <class T> Ref<cuhold_adopted> handle_of(const std::shared_ptr<T> &adopted) {
  if (auto *closer = std::get_deleter<detail::Closer>(adopted)) return closer->handle;
  throw Error(CUHOLD_ERR_INVALID_ARGUMENT, "cuhold::handle_of: the shared_ptr is empty, or did not come from adopt");
}

// Something that an adopted object needs: a handle, or a pointer from adopt.
struct Need {
  template <class Handle> Need(const Ref<Handle> &handle) noexcept : id(handle.id()) {}
  template <class T> Need(const std::shared_ptr<T> &adopted) : id(handle_of(adopted).id()) {}
  uint64_t id;
};

} // namespace cuhold

#endif
