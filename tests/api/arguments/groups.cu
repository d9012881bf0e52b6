// Kernels whose blocks work together. Clusters need compute capability 9.0.
#include <cooperative_groups.h>
namespace cg = cooperative_groups;

// Each block reads what the next one wrote.
extern "C" __global__ void rotate(unsigned *values) {
  if (threadIdx.x == 0) values[blockIdx.x] = 100 + blockIdx.x;
  cg::this_grid().sync();
  if (threadIdx.x == 0) values[gridDim.x + blockIdx.x] = values[(blockIdx.x + 1) % gridDim.x];
}

// These three differ in what limits the blocks that are resident.
extern "C" __global__ void with_many_registers(volatile unsigned *values) {
  unsigned kept[90];
#pragma unroll
  for (int i = 0; i < 90; i++) kept[i] = values[i];
#pragma unroll
  for (int i = 0; i < 90; i++) values[i] = kept[89 - i];
}

extern "C" __global__ void with_static_shared(unsigned *values) {
  __shared__ unsigned tile[2345];
  tile[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = tile[values[0]];
}

extern "C" __global__ void __launch_bounds__(100) with_odd_bounds(unsigned *values) { values[threadIdx.x] = 1; }

#if __CUDA_ARCH__ >= 900
// Each block reads the shared memory of the next in its cluster.
__device__ static void read_neighbour(unsigned *out) {
  __shared__ unsigned own;
  cg::cluster_group cluster = cg::this_cluster();
  own = blockIdx.x;
  cluster.sync();
  out[blockIdx.x] = *cluster.map_shared_rank(&own, (cluster.block_rank() + 1) % cluster.num_blocks());
  cluster.sync();
}

extern "C" __global__ void neighbours(unsigned *out) { read_neighbour(out); }
extern "C" __global__ void __cluster_dims__(2, 1, 1) pairs(unsigned *out) { read_neighbour(out); }
#endif
