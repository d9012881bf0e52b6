// The kernels of the tests of pools. Each adds to its output, so that a buffer that was not zeroed shows.
#define EACH(i, n) for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)

enum { NONE, FAULT, HANG };

__constant__ unsigned bias;
// These belong to one worker, and a restart clears them.
__device__ int runs_left;
__device__ unsigned pending;

__device__ static unsigned long long now() {
  unsigned long long ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}

// With no delay this run suffers the mishap, each time it is tried. Otherwise the run that the worker starts `delay`
// runs later does, once. A hang gives up after `ns`.
extern "C" __global__ void gamble(const unsigned *in, unsigned *out, unsigned n, unsigned mishap, int delay,
                                  unsigned long long ns) {
  EACH(i, n) out[i] += in[i] + 1;
  if (blockIdx.x || threadIdx.x) return;
  if (delay) {
    atomicExch(&pending, mishap);
    __threadfence();
    atomicExch(&runs_left, delay);
    return;
  }
  if (*(volatile int *)&runs_left > 0 && atomicSub(&runs_left, 1) == 1) mishap = atomicExch(&pending, NONE);
  if (mishap == FAULT) *(volatile int *)8 = 1;
  if (mishap == HANG)
    for (unsigned long long start = now(); now() - start < ns;) {}
}

extern "C" __global__ void multiply(const unsigned *in, unsigned *out, unsigned n, unsigned factor) {
  EACH(i, n) out[i] += in[i] * factor;
}

extern "C" __global__ void offset(const unsigned *in, unsigned *out, unsigned n, const unsigned *table) {
  EACH(i, n) out[i] += in[i] + table[i % 4] + bias;
}

extern "C" __global__ void count_blocks(unsigned *out) {
  if (threadIdx.x == 0) atomicAdd(out, 1);
}

struct line { unsigned slope, intercept; };
struct ends { const unsigned *in; unsigned *out; };

extern "C" __global__ void apply(ends at, line by) { at.out[0] = at.in[0] * by.slope + by.intercept; }
