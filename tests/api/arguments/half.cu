#include <cuda_fp16.h>

extern "C" __global__ void widen(float *out, char before, __half value) { *out = before + __half2float(value); }
