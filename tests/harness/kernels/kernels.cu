// The kernels that the C and Node.js tests share. Those that spin give up after `ns` nanoseconds.
__device__ static unsigned long long now() {
  unsigned long long ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}

extern "C" __global__ void nothing() {}

extern "C" __global__ void add(int *values, int amount, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) values[i] += amount;
}

extern "C" __global__ void scale(float *values, float factor, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) values[i] *= factor;
}

// Writes each argument back as 8 bytes: two as long long, then two as double.
extern "C" __global__ void echo(long long *out, int a, long long b, float c, double d) {
  out[0] = a;
  out[1] = b;
  ((double *)out)[2] = c;
  ((double *)out)[3] = d;
}

// Reverses a block's values through dynamic shared memory.
extern "C" __global__ void reverse(int *values) {
  extern __shared__ int tile[];
  tile[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}

extern "C" __global__ void __launch_bounds__(64) narrow(int *out) { out[threadIdx.x] = threadIdx.x; }

extern "C" __global__ void spin(unsigned long long ns) {
  for (unsigned long long start = now(); now() - start < ns;) {}
}

// Spins until flags[0] is set, then writes to flags[1]: 1 if it was, 2 if it gave up.
extern "C" __global__ void await_flag(volatile int *flags, unsigned long long ns) {
  for (unsigned long long start = now(); !flags[0] && now() - start < ns;) {}
  flags[1] = flags[0] ? 1 : 2;
}

extern "C" __global__ void set_flag(volatile int *flags) { flags[0] = 1; }

// Faults, given an address such as 8.
extern "C" __global__ void poke(unsigned long long address) { *(volatile int *)address = 1; }

// Writes the grid's and then the block's three sizes, and adds each thread to out[6].
extern "C" __global__ void shape(unsigned *out) {
  out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z;
  out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;
  atomicAdd(&out[6], 1);
}
