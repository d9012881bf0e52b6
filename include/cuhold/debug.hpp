// Part of cuhold.hpp: the list of open handles.

#ifndef CUHOLD_DEBUG_HPP
#define CUHOLD_DEBUG_HPP

#include <vector>

#include "handles.hpp"

namespace cuhold {

// A cuhold_handle_info that owns its texts.
struct HandleInfo {
  uint64_t id;
  std::string kind, label;
  uint64_t bytes;
  int32_t ordinal;
  bool is_stale, is_durable;
};

namespace detail {

inline std::vector<HandleInfo> list_handles(cuhold_instance instance) {
  return list<const cuhold_handle_info *>(cuhold_handle_list, instance, [](auto *one) {
    const bool is_stale = one->is_stale != 0, is_durable = one->is_durable != 0;
    return HandleInfo{one->id, one->kind, one->label, one->bytes, one->ordinal, is_stale, is_durable};
  });
}

} // namespace detail

} // namespace cuhold

#endif
