// Finds the row that is nearest to `query`. `table` holds every row's first number, then every row's second, and so on.
//
// `*best` starts as 0. A row's key is its squared distance above its id, inverted so that the nearest has the greatest.
extern "C" __global__ void nearest(const float *table, const int *ids, int rows, int dimensions, const float *query,
                                   unsigned long long *best) {
  unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (int i = 0; i < dimensions; i++) {
    float difference = table[(size_t)i * rows + row] - query[i];
    sum += difference * difference;
  }
  unsigned long long key = ~((unsigned long long)__float_as_uint(sum) << 32 | (unsigned)ids[row]);
  if (key > *best) atomicMax(best, key);
}
