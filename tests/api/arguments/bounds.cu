// Kernels that limit the shapes of their launches, and variables of each kind. bounds.sh makes the images beside it.
__constant__ unsigned weights[4];
namespace inner {
__constant__ unsigned bias = 3;
}
__device__ unsigned counter;

extern "C" {
// Gives the grid's width in blocks, the block's threads and the cluster's blocks.
__device__ static void report(unsigned *out) {
  out[0] = gridDim.x;
  out[1] = blockDim.x * blockDim.y * blockDim.z;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(out[2]));
}

__global__ void __block_size__((32, 2, 1)) sized(unsigned *out) { report(out); }
__global__ void __block_size__((32, 2, 1), (2, 2, 1)) sized_in_fours(unsigned *out) { report(out); }
__global__ void __launch_bounds__(128, 1, 4) bounded(unsigned *out) { report(out); }
__global__ void __cluster_dims__() clustered(unsigned *out) { report(out); }

struct __align__(64) Line {
  unsigned words[16];
};
__global__ void aligned(char first, Line line, unsigned *out) { *out = first + line.words[15]; }

struct Page {
  unsigned words[5000];
};
__global__ void large(char first, Page page, unsigned *out) { *out = first + page.words[4999]; }

__global__ void count() { counter += weights[1] + inner::bias; }
}
