// What the process, its workers and the GPU hold, and whether that stays flat.
#include "soak.h"

#include <glob.h>
#include <malloc.h>

enum { HEAP, RESIDENT, WORKERS, GPU, MAPPINGS, THREADS, DESCRIPTORS, PROCESSES, DRIVER_OBJECTS, GAUGES };

// The slack is for what fills lazily: staging, the allocators' spare blocks, and threads that start on first use. On
// hardware it is also for the driver's own heap, and is less than one context. It does not grow with the duration.
static const struct {
  const char *name;
  int64_t simulated_slack, real_slack;
} GAUGE[GAUGES] = {
    [HEAP] = {"heap in use, KiB", 512, 16 << 10},
    [RESIDENT] = {"resident memory, MiB", 64, 96},
    [WORKERS] = {"workers' resident memory, MiB", 64, 192},
    [GPU] = {"GPU memory, MiB", 64, 256},
    [MAPPINGS] = {"mappings", 128, 256},
    [THREADS] = {"threads", 2, 2},
    [DESCRIPTORS] = {"descriptors", 4, 4},
    [PROCESSES] = {"processes", 0, 0},
    [DRIVER_OBJECTS] = {"simulated driver's objects", 256, 0},
};

static int64_t level[GAUGES], highest[GAUGES];
static bool has_grown;

// Otherwise glibc keeps up to 64 MiB of freed arrays in each thread's arena, which malloc_trim does not give back.
__attribute__((constructor)) static void map_large_blocks(void) { mallopt(M_MMAP_THRESHOLD, 128 * KiB); }

static int64_t mapping_count(void) {
  int64_t lines = 0;
  FILE *file = fopen("/proc/self/maps", "re");
  CHECK(file);
  for (int c; (c = getc(file)) != EOF;) lines += c == '\n';
  fclose(file);
  return lines;
}

static int64_t childrens_resident_kib(void) {
  glob_t found;
  int64_t total = 0;
  EQUAL(glob("/proc/[0-9]*/status", GLOB_NOSORT, NULL, &found), 0);
  for (char **path = found.gl_pathv; *path; path++)
    if (status_number(*path, "PPid:") == getpid()) total += status_number(*path, "VmRSS:");
  globfree(&found);
  return total;
}

static void measure(cuhold_device device, int64_t now[GAUGES]) {
  static const char *const objects[] = {"allocations", "streams", "events", "modules", "graphs", "registrations"};
  cuhold_memory_info gpu = memory_of(device);
  malloc_trim(0);
  struct mallinfo2 heap = mallinfo2();
  now[HEAP] = (heap.uordblks + heap.hblkhd) / KiB;
  now[RESIDENT] = resident_bytes() / MiB;
  now[WORKERS] = childrens_resident_kib() / 1024;
  now[GPU] = (gpu.total_bytes - gpu.free_bytes) / MiB;
  now[MAPPINGS] = mapping_count();
  now[THREADS] = thread_count();
  now[DESCRIPTORS] = descriptor_count();
  now[PROCESSES] = child_count();
  now[DRIVER_OBJECTS] = 0;
  for (size_t i = 0; simulated && i < COUNT(objects); i++) now[DRIVER_OBJECTS] += sim_count(objects[i]);
}

static int64_t ceiling(int gauge) {
  return level[gauge] + (simulated ? GAUGE[gauge].simulated_slack : GAUGE[gauge].real_slack);
}

static bool is_flat(const int64_t values[GAUGES]) {
  for (int i = 0; i < GAUGES; i++)
    if (values[i] > ceiling(i)) return false;
  return true;
}

void sample(cuhold_device device, bool warm_up) {
  int64_t now[GAUGES], *most = warm_up ? level : highest;
  // Closed things go in the background. The run goes on after a rise, so that its end shows how steep that is.
  for (double end = now_ms() + PATIENCE_MS; measure(device, now), !warm_up && !has_grown && !is_flat(now);) {
    has_grown = now_ms() > end;
    sleep_ms(MOMENT_MS);
  }
  for (int i = 0; i < GAUGES; i++) {
    if (now[i] > most[i]) most[i] = now[i];
    printf("%s%ld", i ? " " : warm_up ? "warm-up " : "sample  ", now[i]);
  }
  printf("\n");
}

bool report_gauges(void) {
  printf("%-32s %8s %8s %8s\n", "the samples' columns", "warm-up", "later", "allowed");
  for (int i = 0; i < GAUGES; i++)
    printf("%-32s %8ld %8ld %8ld%s\n", GAUGE[i].name, level[i], highest[i], ceiling(i),
           highest[i] > ceiling(i) ? "  GREW" : "");
  return is_flat(highest);
}
