// A worker that writes garbage to the memory that it shares. The host plays that part, through mappings of its own.
#include "recovery.h"

#include <sys/mman.h>

enum { SEEDS = 150, MOST_REGIONS = 32, BRIEF_MS = 2 };

typedef struct {
  uint64_t *words;
  size_t bytes;
} region;

// Maps the board and the queues a second time, so that they stay whatever cuhold unmaps. Larger regions hold only data.
static size_t find_regions(region *regions) {
  char line[4096];
  size_t count = 0, start, end;
  FILE *maps = fopen("/proc/self/maps", "r");
  CHECK(maps);
  while (fgets(line, sizeof line, maps) && count < MOST_REGIONS)
    if (strstr(line, "memfd:cuhold") && sscanf(line, "%zx-%zx", &start, &end) == 2 && end - start < MiB)
      regions[count++] = (region){(uint64_t *)start, end - start};
  fclose(maps);
  size_t kept = 0;
  for (size_t i = 0; i < count; i++) {
    void *again = mremap(regions[i].words, 0, regions[i].bytes, MREMAP_MAYMOVE);
    if (again != MAP_FAILED) regions[kept++] = (region){again, regions[i].bytes};
  }
  return kept;
}

// Wholly random words are refused at once, so most damage is slight, and falls on words that are in use.
static void damage(region to, unsigned *state) {
  size_t words = to.bytes / sizeof *to.words, manner = rand_r(state) % 16;
  if (manner == 0) {
    uint8_t *garbage = noise(to.bytes, rand_r(state));
    memcpy(to.words, garbage, to.bytes);
    free(garbage);
    return;
  }
  for (size_t i = 0; i < words; i++) {
    uint64_t old = to.words[i];
    if ((old == 0 && i > 512) || rand_r(state) % (old ? 8 : 64 * manner) != 0) continue;
    uint64_t near = rand_r(state) % 64, bit = (uint64_t)1 << near;
    const uint64_t values[] = {0, ~near, near, old + 8 * near, old - 8 * near, old + near, old ^ bit, bit};
    to.words[i] = values[rand_r(state) % COUNT(values)];
  }
}

// A corrupt worker can make a call fail in any way, but INTERNAL from a panic is a fault of the host's side.
static void survive(cuhold_status status) {
  if (status != CUHOLD_OK && strstr(cuhold_last_error(), "panic")) OK(status);
}

// Makes the calls that have no timeout of their own, until the device is lost.
static void *keep_asking(void *context) {
  const rig *gpu = context;
  blob ptx = read_file(MEAN);
  while (cuhold_check(gpu->device.id) == CUHOLD_OK) {
    cuhold_memory_info memory = CUHOLD_MEMORY_INFO_INIT;
    cuhold_buffer buffer;
    cuhold_module module;
    survive(cuhold_buffer_alloc(gpu->device, 64, &buffer));
    survive(cuhold_device_memory(gpu->device, &memory));
    survive(cuhold_module_load(gpu->device, ptx.data, ptx.bytes, &module));
    OK(cuhold_close(buffer.id));
    OK(cuhold_close(module.id));
  }
  free(ptx.data);
  return NULL;
}

// Gives whether cuhold noticed.
static bool corrupt_and_use(rig *gpu, unsigned seed) {
  region regions[MOST_REGIONS];
  cuhold_buffer buffer = new_buffer(gpu->device, 4 * KiB);
  cuhold_event event = new_event(gpu->device);
  uint8_t data[4 * KiB] = {0};
  OK(cuhold_stream_set_timeout(gpu->stream, BRIEF_MS));
  size_t count = find_regions(regions);
  CHECK(count >= 5);
  if (seed % 3 == 0) EQUAL(kill(worker_of(gpu->device), SIGSTOP), 0);
  pthread_t asking = start_thread(keep_asking, gpu);
  for (int round = 0; round < 4; round++) {
    survive(add_to(gpu, gpu->stream, buffer, 1));
    survive(cuhold_event_record(event, gpu->stream));
    damage(regions[rand_r(&seed) % count], &seed);
    survive(cuhold_upload(gpu->stream, buffer, 0, data, sizeof data, BRIEF_MS));
    survive(cuhold_download(gpu->stream, buffer, 0, data, sizeof data, BRIEF_MS));
    survive(cuhold_event_wait(event, BRIEF_MS));
    survive(cuhold_device_wait(gpu->device, BRIEF_MS));
    health_of(gpu->device);
  }
  bool noticed = health_of(gpu->device).state == CUHOLD_STATE_LOST;
  OK(cuhold_device_abort(gpu->device));
  join_thread(asking);
  for (size_t i = 0; i < count; i++) munmap(regions[i].words, regions[i].bytes);
  EQUAL(health_of(gpu->device).state, CUHOLD_STATE_LOST);
  return noticed;
}

// Not on hardware, where the worker would hand the garbage to a GPU that others share.
TEST(garbage_in_shared_memory_never_crashes_or_hangs_the_host, SIM) {
  unsigned noticed = 0;
  // A worker that reads garbage breaks the driver's rules.
  setenv("CUHOLD_SIM_REPORT", "/dev/null", 1);
  unsetenv("CUHOLD_SIM_SHARED");
  become_subreaper();
  int descriptors = descriptor_count();
  for (unsigned seed = 0; seed < SEEDS; seed++) {
    printf("seed %u\n", seed), fflush(stdout);
    rig gpu = OPEN_ISOLATED(.hang_timeout_ms = seed % 2 * PATIENCE_MS, .call_timeout_ms = CUHOLD_FOREVER);
    noticed += corrupt_and_use(&gpu, seed);
    if (seed % 4 < 2) recover(&gpu);
    OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  }
  CHECK(noticed > SEEDS / 10);
  EQUAL(child_count(), 0);
  EQUAL(descriptor_count(), descriptors);
}

TEST(a_queue_that_claims_to_be_endless_is_not_read_for_ever, SIM) {
  region regions[MOST_REGIONS];
  rig gpu = OPEN_ISOLATED();
  cuhold_stream stream = new_stream(gpu.device);
  cuhold_buffer buffer;
  OK(cuhold_buffer_alloc_uninit(gpu.device, 4 * KiB, &buffer));
  // The whole ring then holds sound records, none of them a launch.
  for (int i = 0; i < 20000; i++) OK(cuhold_fill(stream, buffer, 0, 64, &(char){1}, 1));
  OK(cuhold_stream_wait(stream, PATIENCE_MS));
  pid_t worker = worker_of(gpu.device);
  stop_process(worker);
  // A queue starts with its tail.
  for (size_t i = find_regions(regions); i-- > 0;)
    if (regions[i].bytes > 128 * KiB) regions[i].words[0] = (uint64_t)1 << 62;
  EQUAL(kill(worker, SIGKILL), 0);
  await_loss(gpu.device, "killed");
  finish(gpu.instance);
}
