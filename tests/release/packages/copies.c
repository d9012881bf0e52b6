// Loads each library that it is given, and prints what cuhold_init and cuhold_version_check say in it.
#include <dlfcn.h>
#include <stdio.h>

#include <cuhold.h>

#define FIND(name) ((__typeof__(name) *)dlsym(library, #name))

int main(int count, char **files) {
  for (int i = 1; i < count; i++) {
    void *library = dlopen(files[i], RTLD_NOW);
    if (!library) return puts(dlerror()), 1;
    cuhold_instance cuda;
    puts(FIND(cuhold_init)(NULL, &cuda) ? FIND(cuhold_last_error)() : "ok");
    puts(FIND(cuhold_version_check)(FIND(cuhold_version)()) ? FIND(cuhold_last_error)() : "ok");
  }
  return 0;
}
