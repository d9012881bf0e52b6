#include "host.h"

int main(void) {
  const char *source = "extern \"C\" __global__ void scale(const float *in, float *out, float by) {\n"
                       "  int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
                       "  out[i] = in[i] * by;\n"
                       "}\n";
  cuhold_instance cuda;
  cuhold_pool pool;
  cuhold_job job;
  cuhold_ticket ticket;
  float in[1024], out[1024];
  for (int i = 0; i < 1024; i++) in[i] = i;
  must(cuhold_init(NULL, &cuda));
  // SAMPLE cuhold_pool_create
  nothing_has_failed();
  for (int i = 0; i < 1024; i++) assert(out[i] == 2 * i);
}
