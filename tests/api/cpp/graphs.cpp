// Graphs.
#include "support.hpp"

TEST(a_graph_keeps_temporary_kernels_and_takes_its_scalars_as_their_types) {
  Rig rig(CUHOLD_MODE_AUTO);
  const cuhold::Buffer value = rig.gpu.alloc(4);
  const cuhold::Graph graph = rig.gpu.record([&](cuhold::StreamRef recorder) {
    recorder.launch(rig.module.kernel("add"), one_thread, value, cuhold::scalar(0), 1);
    recorder.launch(rig.module.kernel("add"), one_thread, value, 1, 1);
  });
  CHECK(rig.read<int>(value) == 0);
  graph.launch(rig.stream, 10);
  graph.launch(rig.stream, 30);
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "scalar 0", graph.launch(rig.stream, 0.5));
  CHECK(rig.read<int>(value) == 42);
}

TEST(a_recording_that_throws_leaves_no_handle) {
  Rig rig(CUHOLD_MODE_AUTO);
  const size_t handles = rig.cuda.handles().size();
  THROWS(CUHOLD_ERR_INVALID_ARGUMENT, "cuhold_stream_wait: this call cannot be recorded",
         rig.gpu.record([](cuhold::StreamRef recorder) { recorder.wait(); }));
  CHECK(rig.cuda.handles().size() == handles);
}

TEST(a_durable_graph_with_buffers_of_its_own_outlives_a_restart) {
  Rig rig(CUHOLD_MODE_ISOLATED);
  const cuhold::Library library = rig.gpu.load_library_durable("build/tests/so/libsample.so");
  const auto steps = [&](cuhold::StreamRef recorder) {
    library.function("copy").launch(recorder, cuhold::input(0), cuhold::scratch(0));
    library.function("add").launch(recorder, cuhold::scratch(0), 42, 1);
    library.function("copy").launch(recorder, cuhold::scratch(0), cuhold::output(0));
  };
  const cuhold::Graph graph = rig.gpu.record(steps, {true, {4}, {4}, {4}});
  rig.lose();
  rig.gpu.restart();
  rig.stream = rig.gpu.create_stream();
  const cuhold::Buffer value = rig.gpu.alloc(4);
  graph.launch(rig.stream, value, value);
  CHECK(rig.read<int>(value) == 42);
}
