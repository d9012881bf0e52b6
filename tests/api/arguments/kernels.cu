// Kernels that write back what they were given. They are compiled by each case, to a cubin on a real GPU.
extern "C" {

__global__ void integers(long long *out, signed char a, unsigned char b, short c, bool d, unsigned short e, int f,
                         unsigned g, long long h, unsigned long long i) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f, out[6] = g, out[7] = h, out[8] = i;
}

__global__ void reals(double *out, float a, double b) { out[0] = a, out[1] = b; }

__global__ void first_or(int *out, const int *in, int otherwise) { *out = in ? *in : otherwise; }

struct mixed { char tag; double weight; short counts[3]; };
struct alignas(16) quad { int values[4]; };
struct view { int count; const int *in; int *out; };
struct large { int values[1000]; };

__global__ void structs(double *out, char before, mixed m, char between, quad q) {
  out[0] = before, out[1] = m.tag, out[2] = m.weight, out[3] = m.counts[2], out[4] = between, out[5] = q.values[3];
}

__global__ void sum_view(view v) {
  int sum = 0;
  for (int i = 0; v.in && i < v.count; i++) sum += v.in[i];
  *v.out = sum;
}

__global__ void ends(int *out, large l) { *out = l.values[0] + l.values[999]; }

__constant__ int weights[4] = {1, 2, 3, 4};
__device__ int counter = 40;

__global__ void weigh(int *out, int index) { *out = weights[index]; }
__global__ void count() { counter++; }

// Passes each index through dynamic shared memory, and adds them up.
__global__ void through_shared(unsigned *out, unsigned words) {
  extern __shared__ unsigned tile[];
  for (unsigned i = threadIdx.x; i < words; i += blockDim.x) tile[i] = i;
  __syncthreads();
  unsigned sum = 0;
  for (unsigned i = threadIdx.x; i < words; i += blockDim.x) sum += tile[words - 1 - i];
  atomicAdd(out, sum);
}

__global__ void __launch_bounds__(128) with_tile(int *out) {
  __shared__ int tile[1024];
  tile[out[threadIdx.x] % 1024] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x];
}
}
