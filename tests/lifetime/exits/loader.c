// A host that knows nothing of cuhold. It runs a plugin, unloads it, and lives on for a moment.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

enum { BROKEN = 99, AFTERLIFE_US = 20000 };

int main(int argc, char **argv) {
  void *plugin = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
  int (*plugin_main)(int, char **) = plugin ? dlsym(plugin, "plugin_main") : NULL;
  if (!plugin_main) {
    fprintf(stderr, "%s\n", argc > 1 ? dlerror() : "usage: loader PLUGIN ARGUMENTS...");
    return BROKEN;
  }
  int code = plugin_main(argc - 1, argv + 1);
  if (dlclose(plugin) != 0 || dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD)) {
    fprintf(stderr, "%s was not unloaded\n", argv[1]);
    return BROKEN;
  }
  // A thread that was left in unmapped code would crash now.
  usleep(AFTERLIFE_US);
  return code;
}
