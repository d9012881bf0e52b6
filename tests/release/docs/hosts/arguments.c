#include "host.h"

static const char SOURCE[] = "struct Matrix { float *cells; int size; };\n"
                             "extern \"C\" __global__ void measure(Matrix m) { m.cells[0] = m.size; }\n";

int main(void) {
  rig gpu = open_rig();
  cuhold_module module;
  cuhold_kernel measure;
  must(cuhold_module_compile(gpu.device, SOURCE, sizeof SOURCE, NULL, &module));
  must(cuhold_module_kernel(module, "measure", &measure));
  cuhold_buffer buffer = floats(gpu, 1, 0);
  // SAMPLE cuhold_arg_struct
  cuhold_launch_config one = cuhold_launch_1d(1, 1);
  must(cuhold_launch(gpu.stream, measure, &one, &arg, 1));
  assert(first_float(gpu.stream, buffer) == matrix.size);
}
