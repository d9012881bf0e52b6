// A small query on a large table: adds up one of its lists. A block must be whole warps.
struct Query {
  unsigned long long list, salt, faults;
};

extern "C" __global__ void query(const ulonglong2 *table, unsigned pairs, const Query *asked, unsigned long long *sum) {
  const Query query = *asked;
  if (query.faults) *(volatile int *)8 = 1;
  unsigned long long own = 0;
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < pairs; i += gridDim.x * blockDim.x) {
    const ulonglong2 pair = table[query.list * pairs + i];
    own += pair.x + pair.y + query.salt;
  }
  for (int lanes = 16; lanes > 0; lanes /= 2) own += __shfl_xor_sync(~0u, own, lanes);
  if (threadIdx.x % 32 == 0) atomicAdd(sum, own);
}

// Each word of the table is its own index.
extern "C" __global__ void fill_table(unsigned long long *table, unsigned long long words) {
  for (unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x; i < words; i += gridDim.x * blockDim.x) table[i] = i;
}
