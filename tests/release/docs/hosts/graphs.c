#include "host.h"

int main(void) {
  const char *source = "extern \"C\" __global__ void scale(float *x, float by) { *x *= by; }";
  rig gpu = open_rig();
  cuhold_device device = gpu.device;
  cuhold_stream stream = gpu.stream;
  cuhold_module module;
  cuhold_kernel scale;
  must(cuhold_module_compile(device, source, strlen(source), NULL, &module));
  must(cuhold_module_kernel(module, "scale", &scale));
  cuhold_launch_config config = CUHOLD_LAUNCH_CONFIG_INIT;
  cuhold_buffer x = floats(gpu, 1, 4), y = floats(gpu, 1, 0);
  // SAMPLE cuhold_record_begin
  nothing_has_failed();
  assert(first_float(stream, y) == 40);
}
