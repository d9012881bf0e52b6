// Ordinary kernels, for compiled.c. docs/testing.md says how compiled.ptx is made from this file.
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace cg = cooperative_groups;

#define KERNEL extern "C" __global__ void

struct Mixed {
    char tag;
    double scale;
    short steps[3];
    const int *numbers;
};

KERNEL arguments(double *out, signed char a, unsigned char b, short c, unsigned short d, int e, unsigned f, long long g,
                 bool h, __half i, Mixed j) {
    double values[] = {(double)a, (double)b, (double)c, (double)d, (double)e, (double)f, (double)g, h ? 1.0 : 0.0};
    for (int k = 0; k < 8; k++) out[k] = values[k];
    out[8] = __half2float(i);
    out[9] = j.tag + j.scale * j.steps[b % 3] + (j.numbers ? *j.numbers : -1);
}

template <typename T> __device__ T warp_sum(T value) {
    for (int by = 16; by > 0; by /= 2) value += __shfl_down_sync(~0u, value, by);
    return value;
}

template <typename T> __global__ void sum(const T *in, int count, T *total) {
    __shared__ T partial[32];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    T value = warp_sum(i < count ? in[i] : T());
    if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = value;
    __syncthreads();
    if (threadIdx.x >= warpSize) return;
    value = warp_sum(threadIdx.x < blockDim.x / warpSize ? partial[threadIdx.x] : T());
    if (threadIdx.x == 0) atomicAdd(total, value);
}
template __global__ void sum<int>(const int *, int, int *);
template __global__ void sum<double>(const double *, int, double *);

KERNEL lanes(unsigned *out) {
    unsigned t = threadIdx.x, *mine = out + 10 * t;
    mine[0] = __shfl_sync(~0u, t, 3, 8);
    mine[1] = __shfl_up_sync(~0u, t, 2, 16);
    mine[2] = __shfl_xor_sync(~0u, t, 5);
    mine[3] = __ballot_sync(~0u, t % 3 == 0);
    mine[4] = __any_sync(~0u, t == 40) + 2 * __all_sync(~0u, t < 40);
    mine[5] = __match_any_sync(~0u, t / 4);
    mine[6] = __reduce_max_sync(~0u, t * t);
    mine[7] = __syncthreads_count(t % 5 == 0);
    mine[8] = t % 2 ? __shfl_sync(0xaaaaaaaa, t, 1) : __shfl_sync(0x55555555, t, 30);
    __syncwarp();
    mine[9] = cg::tiled_partition<4>(cg::this_thread_block()).shfl(t, 2);
}

KERNEL product(const float *a, const float *b, float *c, int n) {
    __shared__ float left[8][8], right[8][8];
    int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * 8 + x, row = blockIdx.y * 8 + y;
    float total = 0;
    for (int tile = 0; tile < n; tile += 8) {
        left[y][x] = row < n && tile + x < n ? a[row * n + tile + x] : 0;
        right[y][x] = column < n && tile + y < n ? b[(tile + y) * n + column] : 0;
        __syncthreads();
        for (int k = 0; k < 8; k++) total += left[y][k] * right[k][x];
        __syncthreads();
    }
    if (row < n && column < n) c[row * n + column] = total;
}

__constant__ float weights[3];
__device__ unsigned pixels_done = 1000;

KERNEL blur(const uchar4 *in, uchar4 *out, int width) {
    int x = threadIdx.x;
    float red = 0;
    for (int k = -1; k <= 1; k++) red += weights[k + 1] * __ldg(&in[min(max(x + k, 0), width - 1)]).x;
    out[x] = make_uchar4(__float2int_rn(fminf(red, 255)), in[x].w, 255 - in[x].z, x);
    atomicAdd(&pixels_done, 1);
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

KERNEL numbers(double *out, float x, unsigned long long big) {
    __half h = __float2half(x);
    __half2 pair = __hfma2(__floats2half2_rn(x, 3), __half2half2(h), __floats2half2_rn(1, 2));
    out[0] = expf(x), out[1] = logf(x), out[2] = rsqrtf(x), out[3] = __sinf(x), out[4] = tanhf(x);
    out[5] = __saturatef(x) + floorf(x) + roundf(x) + __fdividef(x, 2);
    out[6] = sin((double)big);
    out[7] = __half2float(__hadd(h, __float2half(2048)));
    out[8] = __low2float(pair) + 100 * __high2float(pair);
    out[9] = __bfloat162float(__float2bfloat16(x * 103));
    out[10] = (unsigned long long)(((unsigned __int128)big * big + ~0ull) >> 64);
    out[11] = __ffsll(big) + 100 * __popcll(big) + 10000 * __clzll(big);
    out[12] = fibonacci(4 * x);
}

KERNEL reverse(unsigned *out, unsigned count) {
    extern __shared__ unsigned words[];
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) words[i] = i;
    __syncthreads();
    out[threadIdx.x] = words[count - 1 - threadIdx.x];
}

// Each block reads what the next one wrote.
KERNEL across_the_grid(unsigned *out) {
    cg::grid_group grid = cg::this_grid();
    if (threadIdx.x == 0) out[blockIdx.x] = 7 * blockIdx.x;
    grid.sync();
    unsigned next = out[(blockIdx.x + 1) % gridDim.x];
    grid.sync();
    if (threadIdx.x == 0) out[blockIdx.x] = next;
}

// The same within each cluster, through shared memory.
KERNEL across_the_cluster(unsigned *out) {
    __shared__ unsigned mine;
    cg::cluster_group cluster = cg::this_cluster();
    if (threadIdx.x == 0) mine = 7 * blockIdx.x;
    cluster.sync();
    unsigned next = *cluster.map_shared_rank(&mine, (cluster.block_rank() + 1) % cluster.num_blocks());
    cluster.sync();
    if (threadIdx.x == 0) out[blockIdx.x] = next;
}

KERNEL __cluster_dims__(2, 1, 1) in_pairs(unsigned *out) {
    out[blockIdx.x] = 10 * cg::this_grid().cluster_rank() + cg::this_cluster().block_rank();
}
