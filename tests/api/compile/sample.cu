// The source of the stored images beside it.
template <typename T> __global__ void scale(T *values, T by) { values[threadIdx.x] *= by; }
