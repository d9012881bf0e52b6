// A C contender's side of the protocol that contender.js describes.
#ifndef BENCHES_SERVE_H
#define BENCHES_SERVE_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// Ends at once, without flushing half an answer.
#define FAIL(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), _Exit(1))

typedef struct {
  const char *name;
  // Runs one round, and calls answer() for each figure.
  void (*run)(size_t size);
} job;

static inline void answer(double figure) { printf(" %.9g", figure); }

// Answers with the mean of operations that were timed one by one, and then with each time. Frees `seconds`.
static inline void answer_each(double *seconds, size_t count) {
  double total = 0;
  for (size_t i = 0; i < count; i++) total += seconds[i];
  answer(total / count);
  printf(" each");
  for (size_t i = 0; i < count; i++) printf(" %.4g", seconds[i]);
  free(seconds);
}

// Runs jobs until standard input ends. `jobs` ends with a zeroed entry.
static inline void serve(const char *gpu, const job *jobs) {
  static char output[1 << 16];
  setvbuf(stdout, output, _IOLBF, sizeof output);
  printf("ready %s\n", gpu);
  char name[32];
  size_t size;
  while (scanf("%31s %zu", name, &size) == 2) {
    const job *found = jobs;
    while (found->name && strcmp(found->name, name) != 0) found++;
    if (!found->name) FAIL("no job is named %s", name);
    printf("done");
    found->run(size);
    printf("\n");
  }
}

static inline double seconds_on(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static inline double now(void) { return seconds_on(CLOCK_MONOTONIC); }

// Ordinary, pageable memory.
static inline void *allocate(size_t bytes) {
  void *memory = malloc(bytes);
  if (!memory) FAIL("cannot allocate %zu bytes", bytes);
  return memory;
}

// The file's contents with a final NUL, for the caller to free.
static inline char *read_text(const char *path) {
  FILE *file = fopen(path, "r");
  char *text = NULL;
  size_t capacity = 0;
  if (!file || getdelim(&text, &capacity, '\0', file) < 0) FAIL("cannot read %s", path);
  fclose(file);
  return text;
}

static uint64_t random_state;

// A forked child would otherwise repeat its parent's numbers.
static inline void reseed(void) { random_state = (uint64_t)(now() * 1e9); }

// SplitMix64.
static inline uint64_t random_bits(void) {
  if (!random_state) reseed();
  uint64_t bits = random_state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

#endif
