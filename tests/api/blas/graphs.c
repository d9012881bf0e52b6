// Products in graphs.
#include "products.h"

// So long a sum wants a workspace, of the stand-in and on a large GPU.
enum { K = 4096, GRAPHS = 3 };

// The number of ones in `a`, times the number that fills `b`.
static cuhold_graph new_sum(const bench *b, cuhold_buffer ones, cuhold_buffer numbers, cuhold_buffer sum) {
  cuhold_stream recorder;
  cuhold_graph graph;
  const cuhold_arg none = cuhold_arg_null();
  OK(cuhold_record_begin(b->device, NULL, &recorder));
  OK(cuhold_function_launch(
      recorder, b->gemm[F32],
      GEMM(cuhold_arg_buffer(ones), cuhold_arg_buffer(numbers), none, cuhold_arg_buffer(sum), 1, 1, K, 1, 0)));
  OK(cuhold_record_end(recorder, &graph));
  return graph;
}

TEST(each_graph_has_a_workspace_of_its_own_for_as_long_as_it_lives, ANY) {
  const bench b = open_bench();
  const cuhold_buffer ones = new_buffer(b.device, 4 * K);
  cuhold_buffer numbers[GRAPHS], sums[GRAPHS];
  cuhold_stream streams[GRAPHS];
  cuhold_graph graphs[GRAPHS];
  OK(cuhold_fill(b.stream, ones, 0, 4 * K, &(float){1}, 4));
  const int64_t reservations = simulated ? sim_count("reservations") : 0;
  for (int i = 0; i < GRAPHS; i++) {
    numbers[i] = new_buffer(b.device, 4 * K), sums[i] = new_buffer(b.device, 4), streams[i] = new_stream(b.device);
    graphs[i] = new_sum(&b, ones, numbers[i], sums[i]);
  }
  if (uses_stand_in()) EQUAL(sim_count("reservations"), reservations + GRAPHS);

  for (int round = 0; round < 3; round++) {
    for (int i = 0; i < GRAPHS; i++) {
      OK(cuhold_fill(streams[i], numbers[i], 0, 4 * K, &(float){10 * round + i}, 4));
      OK(cuhold_graph_launch(streams[i], graphs[i], NULL, 0));
    }
    for (int i = 0; i < GRAPHS; i++) {
      OK(cuhold_stream_wait(streams[i], PATIENCE_MS));
      if (!uses_stand_in()) check_contents(streams[i], sums[i], 0, &(float){K * (10 * round + i)}, 4);
    }
  }
  for (int i = 0; i < GRAPHS; i++) OK(cuhold_close(graphs[i].id));
  if (simulated) EVENTUALLY(sim_count("reservations") == reservations);
  close_bench(&b);
}
