// Part of cuhold.hpp: graphs.

#ifndef CUHOLD_GRAPH_HPP
#define CUHOLD_GRAPH_HPP

#include <array>
#include <vector>

#include "stream.hpp"

namespace cuhold {

// The sizes are those of the graph's own buffers, as in cuhold_record_options.
struct RecordOptions {
  bool durable = false;
  std::vector<uint64_t> input_bytes{}, output_bytes{}, scratch_bytes{};
};

struct GraphRef : Ref<cuhold_graph> {
  using Ref::Ref;
  // The arguments are its inputs, its outputs and its scalars.
  template <class... Arguments> void launch(cuhold_stream stream, const Arguments &...arguments) const {
    const std::array<cuhold_arg, sizeof...(Arguments)> all{detail::argument(arguments)...};
    check(cuhold_graph_launch(stream, handle_, all.data(), all.size()));
  }
};

using Graph = Owner<GraphRef>;

namespace detail {

inline Stream begin_recording(cuhold_device device, const RecordOptions &options) {
  cuhold_record_options given = CUHOLD_RECORD_OPTIONS_INIT;
  given.flags = options.durable ? uint32_t{CUHOLD_RECORD_DURABLE} : 0;
  given.input_bytes = options.input_bytes.data();
  given.input_count = options.input_bytes.size();
  given.output_bytes = options.output_bytes.data();
  given.output_count = options.output_bytes.size();
  given.scratch_bytes = options.scratch_bytes.data();
  given.scratch_count = options.scratch_bytes.size();
  return Stream(output<cuhold_stream>(cuhold_record_begin, device, &given));
}

} // namespace detail

} // namespace cuhold

#endif
