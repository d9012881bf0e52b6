// Kernels for the tests of failed commands. Their names are mangled, and so say which pointers are to const.
__device__ int total;
__constant__ int step = 1;

__global__ void next(const int *from, int *to) { *to = *from + 1; }

// The driver refuses this one: it sets aside local memory for every thread that the GPU can hold, and has not so much.
__global__ void greedy(const int *from, int *to) {
  volatile int local[125000];
  local[*from] = 1;
  *to = local[*to];
}

__global__ void count(int *out) { *out = total += step; }
