// SAMPLE std::vector<double> average

#include <fstream>
#include <future>
#include <mutex>

#include "host.h"

static const char source[] = R"(
  template <class T> __global__ void sum(T *x) {
  #ifdef TILE
  #include "step.h"
    *x += TILE + STEP;
  #endif
  }
  __device__ void count(int *blocks) { if (threadIdx.x + threadIdx.y == 0) atomicAdd(blocks, 1); }
  extern "C" __global__ void product(int *a, int *, int *) { count(a); }
  extern "C" __global__ void stencil(int *a) { count(a); }
  extern "C" __global__ void __launch_bounds__(32) solve(int *a) { count(a); }
  extern "C" __global__ void weigh(float *to, const float *x, const float *weights, int n) {
    if (threadIdx.x < n) to[threadIdx.x] = x[threadIdx.x] * weights[threadIdx.x];
  }
  extern "C" __global__ void total(float *to, const float *x, float by, int n) {
    if (threadIdx.x < n) atomicAdd(to, x[threadIdx.x] * by);
  })";

static void compiling(cuhold::DeviceRef gpu, cuhold::StreamRef stream) {
  // SAMPLE options.instantiations
  auto x = gpu.alloc(sizeof(float));
  stream.launch(sum, cuhold_launch_1d(1, 1), x);
  assert(first_float(stream, x) == 18);
}

static void launches(cuhold::DeviceRef gpu, cuhold::StreamRef stream) {
  auto module = gpu.compile(source);
  auto product = module.kernel("product"), stencil = module.kernel("stencil"), solve = module.kernel("solve");
  auto a = gpu.alloc(4), b = gpu.alloc(4), c = gpu.alloc(4);
  uint32_t columns = 2, rows = 3, counted;
  // SAMPLE with_cluster
  stream.download(a, 0, &counted, sizeof counted);
  assert(counted == columns * rows + 64 + blocks);
}

static void recovery(cuhold::DeviceRef gpu) {
  struct State {
    std::promise<cuhold_status> down;
    void mark_down(cuhold_status status) { down.set_value(status); }
  };
  struct Model {
    std::string ptx = ".version 8.0\n.target sm_52\n.address_size 64\n.visible .entry predict() { ret; }\n";
    std::mutex lock;
    cuhold::Kernel predict;
  };
  auto state = std::make_shared<State>();
  auto model = std::make_shared<Model>();
  auto down = state->down.get_future();
  // SAMPLE CUHOLD_WHEN_LOST
  // SAMPLE auto_restart([model]
  gpu.abort();
  assert(down.get() == CUHOLD_ERR_DEVICE_LOST);
  gpu.restart();
  must(model->predict.status());
}

static void durable(cuhold::DeviceRef gpu) {
  const std::string ptx = ".version 8.0\n.target sm_52\n.address_size 64\n.visible .entry predict() { ret; }\n";
  const float data[] = {7};
  const size_t bytes = sizeof data;
  // SAMPLE alloc_durable
  gpu.abort();
  gpu.restart();
  must(predict.status());
  assert(first_float(requests, weights) == 7);
}

template <class Instance> static void jobs(Instance &cuda) {
  std::vector<float> table{1, 2, 3}, x{4, 5, 6};
  int n = 3;
  // SAMPLE create_pool
  assert(total == 16);

  const size_t row_bytes = n * sizeof(float);
  // SAMPLE constant_alloc
  auto weighed = second.submit({run.inputs, {row_bytes}});
  weighed.wait();
  weighed.read(0, 2 * sizeof(float), &total, sizeof total);
  assert(total == 18);

  // SAMPLE pool.listen
  // SAMPLE cuda.connect
  answer.read(0, 0, &total, sizeof total);
  assert(total == 16);
}

int main() {
  std::string ptx;
  std::getline(std::ifstream("kernels/mean.ptx"), ptx, '\0');
  assert((average(ptx, {1, 2}, {3, 6}) == std::vector<double>{2, 4}));

  // SAMPLE CUHOLD_MODE_ISOLATED
  auto gpu = cuda.open(0);
  auto stream = gpu.create_stream();
  compiling(gpu, stream);
  launches(gpu, stream);
  recovery(gpu);
  durable(gpu);
  jobs(cuda);
}
