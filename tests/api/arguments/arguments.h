// What the cases about arguments, variables and shapes share.
#ifndef ARGUMENTS_H
#define ARGUMENTS_H

#include "../../harness/support.h"

#include <stddef.h>

#define INVALID(...) FAILS(CUHOLD_ERR_INVALID_ARGUMENT, __VA_ARGS__)

// Compiles a file of this folder for the rig's GPU.
static inline cuhold_module compile_file(const rig *gpu, const char *name) {
  blob source = read_file(text("tests/api/arguments/%s", name));
  cuhold_module module;
  OK(cuhold_module_compile(gpu->device, source.data, source.bytes, NULL, &module));
  free(source.data);
  return module;
}

#endif
