// The GPU work of the plugin: the mean of two arrays. Each function gives NULL, or why it failed.
#ifndef MEAN_H
#define MEAN_H

#include <stdio.h>

#include <cuhold.h>

#define MEAN_FILE "kernels/mean.ptx"
enum { MEAN_TIMEOUT_MS = 60000 };

typedef struct {
  cuhold_device device;
  cuhold_stream stream;
  cuhold_kernel kernel;
} mean_gpu;

// What this opens stays open until the instance is shut down.
static const char *mean_open(cuhold_instance cuda, mean_gpu *gpu) {
  char ptx[1 << 14];
  FILE *file = fopen(MEAN_FILE, "rb");
  if (!file) return "cannot read " MEAN_FILE "; run this from the repository's root";
  size_t bytes = fread(ptx, 1, sizeof ptx, file);
  fclose(file);

  // CUHOLD_OK is 0, so the chain stops at the first failure.
  cuhold_module module;
  int failed = cuhold_device_open(cuda, 0, &gpu->device) || cuhold_stream_create(gpu->device, &gpu->stream) ||
               cuhold_module_load(gpu->device, ptx, bytes, &module) ||
               cuhold_module_kernel(module, "mean", &gpu->kernel);
  return failed ? cuhold_last_error() : NULL;
}

static const char *mean_run(const mean_gpu *gpu, const double *a, const double *b, double *out, int count) {
  uint64_t bytes = count * sizeof *a;
  cuhold_launch_config config = cuhold_launch_1d(count, 256);
  cuhold_buffer x = {0}, y = {0}, z = {0};
  int failed = cuhold_buffer_alloc(gpu->device, bytes, &x) || cuhold_buffer_alloc(gpu->device, bytes, &y) ||
               cuhold_buffer_alloc(gpu->device, bytes, &z);
  cuhold_arg args[] = {cuhold_arg_buffer(x), cuhold_arg_buffer(y), cuhold_arg_buffer(z), cuhold_arg_i32(count)};
  failed = failed || cuhold_upload(gpu->stream, x, 0, a, bytes, MEAN_TIMEOUT_MS) ||
           cuhold_upload(gpu->stream, y, 0, b, bytes, MEAN_TIMEOUT_MS) ||
           cuhold_launch(gpu->stream, gpu->kernel, &config, args, 4) ||
           cuhold_download(gpu->stream, z, 0, out, bytes, MEAN_TIMEOUT_MS);
  // Closing id 0 succeeds, and a call that succeeds leaves the last error as it was.
  cuhold_close(x.id);
  cuhold_close(y.id);
  cuhold_close(z.id);
  return failed ? cuhold_last_error() : NULL;
}

#endif
