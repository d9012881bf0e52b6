// Kernels that pass an address on through memory, and one whose types show that it cannot.
__global__ void keep(int **table, int *buffer) { *table = buffer; }

__global__ void bump(int *const *table) { **table += 1; }

__global__ void plain(int *buffer) { *buffer += 1; }
