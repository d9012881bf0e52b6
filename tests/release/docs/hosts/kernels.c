#include "host.h"

static const char SOURCE[] =
    "__constant__ float weights[2];\n"
    "extern \"C\" __global__ void scale(float *x, float by, int n) { if (threadIdx.x < n) x[threadIdx.x] *= by; }\n"
    "extern \"C\" __global__ void weigh(float *x) { *x = weights[1]; }\n";

int main(void) {
  rig gpu = open_rig();
  cuhold_stream stream = gpu.stream;
  cuhold_module module;
  cuhold_kernel scale, weigh;
  must(cuhold_module_compile(gpu.device, SOURCE, sizeof SOURCE, NULL, &module));
  must(cuhold_module_kernel(module, "scale", &scale));
  must(cuhold_module_kernel(module, "weigh", &weigh));
  {
    int count = 4;
    cuhold_buffer values = floats(gpu, count, 6);
    // SAMPLE cuhold_launch_1d
    assert(first_float(stream, values) == 3);
  }
  float values[] = {2, 3};
  // SAMPLE cuhold_module_global
  cuhold_buffer buffer = floats(gpu, 1, 0);
  cuhold_arg arg = cuhold_arg_buffer(buffer);
  cuhold_launch_config one = cuhold_launch_1d(1, 1);
  must(cuhold_launch(stream, weigh, &one, &arg, 1));
  assert(first_float(stream, buffer) == 3);
  nothing_has_failed();
}
