#include "host.h"

static int32_t load_my_modules(void *loads, cuhold_device device) {
  ++*(int *)loads;
  cuhold_buffer table;
  return cuhold_buffer_alloc(device, 4, &table);
}

int main(void) {
  cuhold_instance instance;
  cuhold_device device;
  int state = 0;
  // SAMPLE cuhold_device_auto_restart
  nothing_has_failed();

  must(cuhold_device_abort(device));
  must(cuhold_device_restart(device, timeout_ms));
  assert(state >= 2);
}
