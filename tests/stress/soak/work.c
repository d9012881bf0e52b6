// Copies, launches, events and pinned memory on one device, with results that the CPU works out.
#include "soak.h"

atomic_ulong results, launches, copied_bytes;

#define TRY(call)                            \
  do {                                       \
    cuhold_status tried_ = call;             \
    if (tried_ != CUHOLD_OK) return tried_;  \
  } while (0)

typedef struct {
  cuhold_stream first, second;
  cuhold_event event;
  cuhold_module module;
  cuhold_kernel add;
  cuhold_buffer x, y;
  cuhold_pinned pinned;
  uint32_t words, *expected, *actual;
} bench;

static cuhold_status set_up(bench *b, cuhold_device device) {
  uint64_t bytes = 4 * b->words;
  blob image = read_file(KERNELS);
  cuhold_status loaded = cuhold_module_load(device, image.data, image.bytes, &b->module);
  free(image.data);
  TRY(loaded);
  TRY(cuhold_module_kernel(b->module, "add", &b->add));
  TRY(cuhold_stream_create(device, &b->first));
  TRY(cuhold_stream_create(device, &b->second));
  TRY(cuhold_event_create(device, &b->event));
  TRY(cuhold_buffer_alloc(device, bytes, &b->x));
  TRY(cuhold_buffer_alloc_uninit(device, bytes, &b->y));
  TRY(cuhold_pinned_alloc(device, bytes, &b->pinned));
  TRY(cuhold_download(b->second, b->x, 0, b->actual, bytes, PATIENCE_MS));
  CHECK(all_bytes_are(b->actual, 0, bytes));
  return CUHOLD_OK;
}

static cuhold_status add_some(bench *b, uint64_t *random) {
  uint32_t most = simulated && b->words > 64 ? 64 : b->words, count = 1 + below(random, most), total = 0;
  for (uint32_t left = 1 + below(random, 20); left; left--, launches++) {
    total += left;
    TRY(launch(b->first, b->add, count, ARGS(cuhold_arg_buffer(b->x), cuhold_arg_i32(left), cuhold_arg_i32(count))));
  }
  for (uint32_t i = 0; i < count; i++) b->expected[i] += total;
  return CUHOLD_OK;
}

// Up and through kernels on one stream; then a copy, a fill and down on the other.
static cuhold_status pass(bench *b, uint64_t *random) {
  uint64_t bytes = 4 * b->words;
  void *pinned;
  TRY(cuhold_pinned_data(b->pinned, &pinned));
  for (uint32_t i = 0, start = below(random, 1u << 30); i < b->words; i++) b->expected[i] = start + i;
  if (below(random, 2)) {
    TRY(cuhold_upload(b->first, b->x, 0, b->expected, bytes, PATIENCE_MS));
  } else {
    memcpy(pinned, b->expected, bytes);
    TRY(cuhold_upload_pinned(b->first, b->x, 0, b->pinned, 0, bytes));
  }
  TRY(add_some(b, random));
  TRY(cuhold_event_record(b->event, b->first));
  TRY(below(random, 4) ? cuhold_stream_wait_event(b->second, b->event) : cuhold_event_wait(b->event, PATIENCE_MS));
  TRY(cuhold_copy(b->second, b->y, 0, b->x, 0, bytes));
  uint32_t at = below(random, b->words);
  b->expected[at] = ~at;
  TRY(cuhold_fill(b->second, b->y, 4 * at, 4, &b->expected[at], 4));
  if (below(random, 2)) {
    TRY(cuhold_download(b->second, b->y, 0, b->actual, bytes, PATIENCE_MS));
    SAME_BYTES(b->actual, b->expected, bytes);
  } else {
    TRY(cuhold_download_pinned(b->second, b->y, 0, b->pinned, 0, bytes));
    TRY(cuhold_stream_wait(b->second, PATIENCE_MS));
    SAME_BYTES(pinned, b->expected, bytes);
  }
  results++;
  copied_bytes += 2 * bytes;
  return CUHOLD_OK;
}

static cuhold_status compute(bench *b, cuhold_device device, uint64_t *random) {
  TRY(set_up(b, device));
  for (uint32_t left = 1 + below(random, b->words > 64 * KiB ? 2 : 30); left; left--) TRY(pass(b, random));
  // The handles are closed under this work.
  return add_some(b, random);
}

cuhold_status work(cuhold_device device, uint64_t *random, bool untidy) {
  // Now and then, large enough to go in pieces and to be shared among the copiers.
  bench b = {.words = 1 + below(random, below(random, 16) ? 4 * KiB : 3 * MiB)};
  b.expected = malloc(4 * b.words), b.actual = malloc(4 * b.words);
  CHECK(b.expected && b.actual);
  cuhold_status status = compute(&b, device, random);
  free(b.expected), free(b.actual);
  uint64_t ids[] = {b.first.id, b.second.id, b.event.id, b.module.id, b.add.id, b.x.id, b.y.id, b.pinned.id};
  for (uint32_t left = untidy ? 0 : COUNT(ids); left; left--) {
    uint32_t chosen = below(random, left);
    OK(cuhold_close(ids[chosen]));
    ids[chosen] = ids[left - 1];
  }
  return status;
}
