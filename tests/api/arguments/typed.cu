// Kernels whose parameters only their C++ types tell apart. The tests of C and of Node.js compile them.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

struct View { int n; float2 origin; float *out; };
struct Size { int width, height; };
struct Base { short low; };
enum Mode { Off, On };
struct Odd : Base {
  union { int whole; float real; };
  unsigned few : 3;
  int more : 5;
  float rows[2][2];
  Mode mode;
  __nv_bfloat16 brain;
  const Odd *next;
};
struct Count { size_t n; };

extern "C" {
__global__ void origin(View v) { v.out[0] = v.n, v.out[1] = v.origin.x, v.out[2] = v.origin.y; }
__global__ void area(Size size, int *out) { out[0] = size.width, out[1] = size.height; }
__global__ void count(float *out, size_t n, int delta) { *out = n + delta; }
__global__ void address(unsigned long long *out, unsigned long long where, Count count) { *out = where + count.n; }
__global__ void shorts(float *out, __half h, __nv_bfloat16 b) { out[0] = h, out[1] = b; }
__global__ void first(double *out, const float4 *from, int, const __half *halves, const void *any) { *out = from->x; }
__global__ void odd(float *out, Odd o) {
  out[0] = o.low, out[1] = o.real, out[2] = o.few, out[3] = o.more, out[4] = o.rows[1][0], out[5] = o.mode;
  out[6] = o.brain, out[7] = !o.next;
}
}

__global__ void mangled(float *out, unsigned n, float2 pair, __nv_bfloat16 b) { *out = n + pair.y + float(b); }
