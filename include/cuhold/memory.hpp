// Part of cuhold.hpp: buffers, their parts, and the rows of pitched copies.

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

// A range of a buffer, which a stream copies and fills as a whole. It does not keep the buffer open.
struct BufferPart {
  cuhold_buffer buffer;
  uint64_t offset, bytes;

  BufferPart part(uint64_t start, uint64_t size) const {
    if (start > bytes || size > bytes - start) {
      throw Error(CUHOLD_ERR_INVALID_ARGUMENT, "the part does not fit in its buffer");
    }
    return {buffer, offset + start, size};
  }
};

// A cuhold_pitched, built in one expression: Pitched(row_bytes, rows).to(pitch).from(pitch).
struct Pitched : cuhold_pitched {
  Pitched(uint64_t bytes_of_row, uint64_t row_count, uint64_t layer_count = 1) noexcept
      : cuhold_pitched{sizeof(cuhold_pitched), bytes_of_row, row_count, 0, 0, layer_count, 0, 0} {}
  [[nodiscard]] Pitched to(uint64_t pitch, uint64_t layer_rows = 0) const noexcept {
    Pitched pitched = *this;
    pitched.to_pitch = pitch, pitched.to_layer_rows = layer_rows;
    return pitched;
  }
  [[nodiscard]] Pitched from(uint64_t pitch, uint64_t layer_rows = 0) const noexcept {
    Pitched pitched = *this;
    pitched.from_pitch = pitch, pitched.from_layer_rows = layer_rows;
    return pitched;
  }
};

struct BufferRef : Ref<cuhold_buffer> {
  using Ref::Ref;
  uint64_t size() const { return detail::output<uint64_t>(cuhold_buffer_size, handle_); }
  // As a kernel argument: a pointer this many bytes into the buffer, to any type.
  cuhold_arg at(uint64_t offset) const noexcept { return cuhold_arg_buffer_at(handle_, offset); }
  BufferPart part(uint64_t offset, uint64_t bytes) const { return BufferPart{handle_, 0, size()}.part(offset, bytes); }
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
