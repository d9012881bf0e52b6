// Picks each query's best documents.

struct Hit {
  float score;
  int id;
};

__device__ bool beats(Hit a, Hit b) { return a.score > b.score || (a.score == b.score && a.id < b.id); }

// Gives each lane the best of its warp's hits.
__device__ Hit best_in_warp(Hit hit) {
  for (int step = 1; step < 32; step *= 2) {
    const Hit other = {__shfl_xor_sync(0xffffffff, hit.score, step), __shfl_xor_sync(0xffffffff, hit.id, step)};
    if (beats(other, hit)) hit = other;
  }
  return hit;
}

// A block of 8 warps takes a row of `scores`, and writes its best `wanted` in order. When there are no more, the id
// is -1. A removed document scores NaN, which beats nothing.
extern "C" __global__ void pick_best(const float *scores, int row_length, int documents, int wanted, Hit *hits) {
  __shared__ Hit of_warps[8];
  const float *row = scores + (size_t)blockIdx.x * row_length;
  const auto best_after = [&](Hit last) {
    Hit best = {-3e38f, -1};
#pragma unroll 16
    for (int id = threadIdx.x; id < documents; id += blockDim.x) {
      const Hit hit = {row[id], id};
      if (beats(last, hit) && beats(hit, best)) best = hit;
    }
    return best;
  };

  // Each thread offers the best of its share, and looks again only when that has been taken.
  Hit offer = best_after({3e38f, -1});
  for (int rank = 0; rank < wanted; rank++) {
    const Hit of_warp = best_in_warp(offer);
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = of_warp;
    __syncthreads();
    Hit best = of_warps[0];
    for (Hit other : of_warps) best = beats(other, best) ? other : best;
    if (threadIdx.x == 0) hits[blockIdx.x * wanted + rank] = best;
    if (best.id == offer.id) offer = best_after(best);
    __syncthreads();
  }
}
