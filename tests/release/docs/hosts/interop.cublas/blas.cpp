#include <cublas_v2.h>

#include <cuhold.hpp>

#include "host.h"

static int solvers;

struct Solver {
  Solver(cublasHandle_t, void *) { solvers++; }
  ~Solver() { solvers--; }
};

int main() {
  cuhold_options options = CUHOLD_OPTIONS_INIT;
  options.mode = CUHOLD_MODE_IN_PROCESS;
  auto cuda = cuhold::init(options);
  auto gpu = cuda.open(0);
  auto stream = gpu.create_stream();
  const int n = 2;
  double x[n] = {3, 4};
  auto buffer = gpu.alloc(sizeof x);
  stream.upload(buffer, 0, x, sizeof x);
  {
    // SAMPLE cublasCreate
    // SAMPLE cublasDscal
    stream.download(buffer, 0, x, sizeof x);
    assert(x[0] == 6 && x[1] == 8 && solvers == 1);
  }
  cuda.shutdown();
  assert(solvers == 0);
}
