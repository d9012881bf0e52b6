#include "host.h"

int main(void) {
  rig gpu = open_rig();
  cuhold_device device = gpu.device;
  // SAMPLE cuhold_module_compile
  nothing_has_failed();

  cuhold_buffer x = floats(gpu, 1, 3);
  cuhold_launch_config config = cuhold_launch_1d(1, 1);
  must(cuhold_launch(gpu.stream, scale, &config, (cuhold_arg[]){cuhold_arg_buffer(x), cuhold_arg_f32(2)}, 2));
  assert(first_float(gpu.stream, x) == 6);
}
