// The C host. It tidies up from exit handlers, registered before and after init, and from an ELF destructor.
// Built as a plugin, it shuts down from a handler, which both `dlclose` and `exit` run.
#include "host.h"

#include <stdlib.h>

void adopt_thread(void) {}

static void close_early_handles(void) {
  close_handle(gpu.device.id);
  close_handle(gpu.count.id);
}

static void close_late_handles(void) {
  close_handle(gpu.stream.id);
  close_handle(gpu.module.id);
}

static void register_late_handlers(void) {
  atexit(close_late_handles);
#ifdef PLUGIN
  atexit(shut_down);
#endif
}

#ifdef PLUGIN
#define main plugin_main
#else
__attribute__((destructor)) static void shut_down_last(void) { shut_down(); }
#endif

int main(int argc, char **argv) {
  cuhold_instance instance;
  (void)argc;
  atexit(close_early_handles);
  expect(cuhold_init(NULL, &instance), CUHOLD_OK);
  return run_cell(argv + 1, instance, register_late_handlers);
}
