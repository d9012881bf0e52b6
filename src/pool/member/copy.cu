// Moves a run's data between pinned memory and the GPU: copies `copied` units, and zeroes the rest up to `total`.
// In a graph, a small kernel costs much less than a copy node.
extern "C" __global__ void cuhold_copy_run(uint4 *to, const uint4 *from, size_t copied, size_t total) {
  size_t stride = (size_t)gridDim.x * blockDim.x;
#pragma unroll 1
  for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < total; i += stride)
    to[i] = i < copied ? from[i] : make_uint4(0, 0, 0, 0);
}
