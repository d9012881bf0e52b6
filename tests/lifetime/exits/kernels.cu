// The kernels of the exit matrix. Those that spin give up after `ns` nanoseconds.
__device__ static unsigned long long now() {
  unsigned long long ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}

extern "C" __global__ void count(int *value) { atomicAdd(value, 1); }

// Shows that it has started.
extern "C" __global__ void spin(volatile int *started, unsigned long long ns) {
  *started = 1;
  __threadfence_system();
  for (unsigned long long start = now(); now() - start < ns;) {}
}

// Faults once `go` is set.
extern "C" __global__ void fault(volatile int *go, unsigned long long ns) {
  for (unsigned long long start = now(); !*go && now() - start < ns;) {}
  *(volatile int *)8 = 1;
}
