// Declaring cases and checking results. Include this before any system header.
#ifndef HARNESS_H
#define HARNESS_H

#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuhold.h"

#define KiB ((uint64_t)1 << 10)
#define MiB ((uint64_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))

// The limit for something that must happen, and the time given to something that must not.
enum { PATIENCE_MS = 30000, MOMENT_MS = 50 };

// What a case needs.
enum {
  ANY = 0,
  SIM = 1,         // The simulated driver.
  REAL = 2,        // Real hardware.
  TWO_GPUS = 4,    // Two GPUs or more. The simulated driver is given two.
  ALONE = 8,       // No other process on a real GPU.
  IN_PROCESS = 16, // The GPU is driven from this process: instances that name no mode get that one.
  HOST = 32,       // Not a case: a program that a case starts with run_host.
};

#define TEST(name, needs)                                                                               \
  static void name(void);                                                                               \
  __attribute__((constructor)) static void add_##name(void) { add_case(__FILE__, #name, needs, name); } \
  static void name(void)

// These end the process when they fail.
#define CHECK(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, "%s is false", #condition))
#define EQUAL(actual, expected) check_equal(__FILE__, __LINE__, #actual, actual, expected)
#define BETWEEN(actual, least, most) check_between(__FILE__, __LINE__, #actual, actual, least, most)
#define SAME_BYTES(actual, expected, bytes) check_bytes(__FILE__, __LINE__, #actual, actual, expected, bytes)
#define OK(call) check_ok(__FILE__, __LINE__, #call, call)
#define EVENTUALLY(condition)                                                               \
  do {                                                                                      \
    for (double end_ = now_ms() + PATIENCE_MS; !(condition); sleep_ms(1))                   \
      if (now_ms() > end_) fail_at(__FILE__, __LINE__, "%s never became true", #condition); \
  } while (0)

// The call gives this status, with a message that names the function and holds each of the texts that follow.
// The case goes on after a mismatch, so that one run shows them all, and fails at its end.
#define FAILS(status, call, ...) \
  check_failure(__FILE__, __LINE__, #call, call, status, (const char *[]){"", ##__VA_ARGS__, NULL})

// Whether the driver is the simulated one.
extern bool simulated;

_Noreturn void skip(const char *reason);
// 1 once a FAILS has not matched, else 0.
int verdict(void);

// Like sprintf, into memory that lasts as long as the process.
__attribute__((format(printf, 1, 2))) char *text(const char *format, ...);
double now_ms(void);
void sleep_ms(unsigned ms);

void add_case(const char *file, const char *name, unsigned needs, void (*run)(void));
__attribute__((format(printf, 3, 4))) _Noreturn void fail_at(const char *file, int line, const char *format, ...);
void check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected);
void check_between(const char *file, int line, const char *what, int64_t actual, int64_t least, int64_t most);
void check_bytes(const char *file, int line, const char *what, const void *actual, const void *expected, size_t bytes);
void check_ok(const char *file, int line, const char *call, cuhold_status status);
void check_failure(const char *file, int line, const char *call, cuhold_status status, cuhold_status expected,
                   const char **facts);

#endif
