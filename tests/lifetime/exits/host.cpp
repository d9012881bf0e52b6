// The C++ host. Globals, function statics and thread-locals own its handles, and their destructors close them.
#include "host.h"

#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <unistd.h>

namespace {

struct Owner {
  const char *kind;
  uint64_t id = 0;

  explicit Owner(const char *kind) : kind(kind) {}
  Owner(const Owner &) = delete;
  ~Owner() {
    close_handle(id);
    dprintf(STDOUT_FILENO, "destroyed %s\n", kind);
  }
};

struct Library {
  cuhold_instance instance;

  Library() { expect(cuhold_init(nullptr, &instance), CUHOLD_OK); }
  ~Library() { shut_down(); }
};

Owner device("a global made before init");
Library library;
Owner module("a global made after init");

void own_handles() {
  static Owner stream("a function's static");
  device.id = gpu.device.id;
  module.id = gpu.module.id;
  stream.id = gpu.stream.id;
}

} // namespace

#ifdef PLUGIN
// The loader does not unload a library while a thread-local of its waits to be destroyed.
void adopt_thread() {}
#define MAIN extern "C" int plugin_main
#else
void adopt_thread() {
  thread_local Owner event("a thread-local");
  cuhold_event made;
  // There is no event to own while the device is being opened, or is lost.
  if (cuhold_event_create(gpu.device, &made) == CUHOLD_OK) event.id = made.id;
}
#define MAIN int main
#endif

MAIN(int, char **argv) {
  int code = run_cell(argv + 1, library.instance, own_handles);
  if (std::strcmp(plan.ending, "exception") == 0) throw std::runtime_error("from the host");
  return code;
}
