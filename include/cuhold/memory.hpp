// Part of cuhold.hpp: buffers.

#ifndef CUHOLD_MEMORY_HPP
#define CUHOLD_MEMORY_HPP

#include <cstdint>
#include <type_traits>

#include "handles.hpp"

namespace cuhold {

namespace detail {

// The CUHOLD_ELEMENT_* type of an array of T.
template <class T> constexpr uint32_t element_of() noexcept {
  using Element = std::remove_cv_t<std::remove_all_extents_t<T>>;
  constexpr bool is_signed = std::is_signed_v<Element>;
  if constexpr (std::is_same_v<Element, float>) return CUHOLD_ELEMENT_F32;
  else if constexpr (std::is_same_v<Element, double>) return CUHOLD_ELEMENT_F64;
  else if constexpr (!std::is_integral_v<Element>) return CUHOLD_ELEMENT_ANY;
  else if constexpr (sizeof(Element) == 2) return is_signed ? CUHOLD_ELEMENT_I16 : CUHOLD_ELEMENT_U16;
  else if constexpr (sizeof(Element) == 4) return is_signed ? CUHOLD_ELEMENT_I32 : CUHOLD_ELEMENT_U32;
  else if constexpr (sizeof(Element) == 8) return is_signed ? CUHOLD_ELEMENT_I64 : CUHOLD_ELEMENT_U64;
  else return CUHOLD_ELEMENT_ANY;
}

} // namespace detail

struct BufferRef : Ref<cuhold_buffer> {
  using Ref::Ref;
  uint64_t size() const { return detail::output<uint64_t>(cuhold_buffer_size, handle_); }
  // As a kernel argument: a pointer this many bytes into the buffer, to any type.
  cuhold_arg at(uint64_t offset) const noexcept { return cuhold_arg_buffer_at(handle_, offset); }
  void *pointer() const { return detail::to_pointer(detail::output<uint64_t>(cuhold_buffer_pointer, handle_)); }
};

struct PinnedRef : Ref<cuhold_pinned> {
  using Ref::Ref;
  void *data() const { return detail::output<void *>(cuhold_pinned_data, handle_); }
  // As a kernel argument: a pointer this many bytes into the host's memory.
  cuhold_arg at(uint64_t offset) const noexcept { return cuhold_arg_pinned(handle_, offset); }
};

using Buffer = Owner<BufferRef>;
using Pinned = Owner<PinnedRef>;

} // namespace cuhold

#endif
