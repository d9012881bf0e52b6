// What the C and C++ hosts share.
#ifndef HOST_H
#define HOST_H

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cuhold.h>

enum { timeout_ms = 30000 };

static inline void must(cuhold_status status) {
  if (status == CUHOLD_OK) return;
  fprintf(stderr, "%s\n", cuhold_last_error());
  exit(1);
}

// Fragments leave statuses unchecked, but a call that failed has left its message.
static inline void nothing_has_failed(void) { must(*cuhold_last_error() ? CUHOLD_ERR_INTERNAL : CUHOLD_OK); }

typedef struct {
  cuhold_instance cuda;
  cuhold_device device;
  cuhold_stream stream;
} rig;

static inline rig open_rig(void) {
  rig made;
  must(cuhold_init(NULL, &made.cuda));
  must(cuhold_device_open(made.cuda, 0, &made.device));
  must(cuhold_stream_create(made.device, &made.stream));
  return made;
}

// A buffer that starts with `first`, and is otherwise zero.
static inline cuhold_buffer floats(rig gpu, size_t count, float first) {
  cuhold_buffer buffer;
  must(cuhold_buffer_alloc(gpu.device, count * sizeof first, &buffer));
  must(cuhold_upload(gpu.stream, buffer, 0, &first, sizeof first, timeout_ms));
  return buffer;
}

static inline float first_float(cuhold_stream stream, cuhold_buffer buffer) {
  float first;
  must(cuhold_download(stream, buffer, 0, &first, sizeof first, timeout_ms));
  return first;
}

#endif
