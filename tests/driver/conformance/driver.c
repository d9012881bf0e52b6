#include "conformance.h"

#include <dlfcn.h>

#define DEFINE(name, ...) CUresult (*name)(__VA_ARGS__);
DRIVER_FUNCTIONS(DEFINE)
__typeof__(sim_count) sim_count;
__typeof__(sim_inject) sim_inject;
__typeof__(sim_release) sim_release;

bool load_driver(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        return false;
    }
#define LOAD(name, ...) name = dlsym(library, #name);
    DRIVER_FUNCTIONS(LOAD)
    sim_count = dlsym(library, "cuhold_sim_count");
    sim_inject = dlsym(library, "cuhold_sim_inject");
    sim_release = dlsym(library, "cuhold_sim_release");
    return true;
}
