// The suite's entry point, which lists the cases or runs one, and the checks.
#include "harness.h"

#include <inttypes.h>
#include <stdarg.h>
#include <time.h>

enum { EXIT_USAGE = 2, EXIT_SKIPPED = 77 };

typedef struct test_case {
  const char *name;
  unsigned needs;
  void (*run)(void);
  struct test_case *next;
} test_case;

bool simulated;
static test_case *cases, **cases_end = &cases;
static atomic_bool mismatched;

void add_case(const char *file, const char *name, unsigned needs, void (*run)(void)) {
  const char *topic = basename(file);
  test_case *added = malloc(sizeof *added);
  CHECK(added);
  *added = (test_case){text("%.*s/%s", (int)strcspn(topic, "."), topic, name), needs, run, NULL};
  *cases_end = added;
  cases_end = &added->next;
}

char *text(const char *format, ...) {
  char *result;
  va_list arguments;
  va_start(arguments, format);
  CHECK(vasprintf(&result, format, arguments) >= 0);
  va_end(arguments);
  return result;
}

double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

void sleep_ms(unsigned ms) { usleep(ms * 1000); }

void skip(const char *reason) {
  fprintf(stderr, "%s\n", reason);
  _exit(EXIT_SKIPPED);
}

int verdict(void) { return mismatched; }

void fail_at(const char *file, int line, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  flockfile(stderr);
  fprintf(stderr, "%s:%d: ", file, line);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  // Not exit: checks also run in exit handlers and on other threads.
  _exit(EXIT_FAILURE);
}

void check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected) {
  if (actual != expected) fail_at(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
}

void check_between(const char *file, int line, const char *what, int64_t actual, int64_t least, int64_t most) {
  if (actual < least || actual > most)
    fail_at(file, line, "%s is %" PRId64 ", not from %" PRId64 " to %" PRId64, what, actual, least, most);
}

void check_bytes(const char *file, int line, const char *what, const void *actual, const void *expected, size_t bytes) {
  if (memcmp(actual, expected, bytes) == 0) return;
  const uint8_t *a = actual, *b = expected;
  size_t at = 0;
  while (at < bytes - 1 && a[at] == b[at]) at++;
  fail_at(file, line, "byte %zu of %zu in %s is %#x, not %#x", at, bytes, what, a[at], b[at]);
}

void check_ok(const char *file, int line, const char *call, cuhold_status status) {
  if (status != CUHOLD_OK)
    fail_at(file, line, "%s gave %s\n  %s", call, cuhold_status_name(status), cuhold_last_error());
}

static void mismatch(const char *file, int line, const char *call, const char *problem, const char *message) {
  fprintf(stderr, "%s:%d: %s %s\n  %s\n", file, line, call, problem, message);
  mismatched = true;
}

void check_failure(const char *file, int line, const char *call, cuhold_status status, cuhold_status expected,
                   const char **facts) {
  const char *message = status == CUHOLD_OK ? "" : cuhold_last_error();
  if (status != expected) {
    mismatch(file, line, call, text("gave %s, not %s", cuhold_status_name(status), cuhold_status_name(expected)),
             message);
    return;
  }
  // The macro cuhold_init may have been expanded.
  if (strstr(call, "cuhold_init_checked_(") == call) call = "cuhold_init";
  size_t name = strcspn(call, "(");
  bool direct = strncmp(call, "cuhold_", strlen("cuhold_")) == 0;
  if (direct && (strncmp(message, call, name) != 0 || message[name] != ':'))
    mismatch(file, line, call, "is not named by its message", message);
  for (; *facts; facts++)
    if (!strstr(message, *facts)) mismatch(file, line, call, text("does not say \"%s\"", *facts), message);
}

static void list_cases(void) {
  for (const test_case *c = cases; c; c = c->next)
    if (!(c->needs & HOST))
      printf("%s%s%s%s%s%s\n", c->name, c->needs & SIM ? " sim" : "", c->needs & REAL ? " real" : "",
             c->needs & TWO_GPUS ? " two-gpus" : "", c->needs & ALONE ? " alone" : "",
             c->needs & IN_PROCESS ? " in-process" : "");
}

static void require(unsigned needs) {
  if (needs & SIM && !simulated) skip("needs the simulated driver");
  if (needs & REAL && simulated) skip("needs a real GPU");
  if (needs & IN_PROCESS) setenv("CUHOLD_MODE", "in-process", 1);
  if (needs & TWO_GPUS) {
    uint32_t count;
    if (simulated) setenv("CUHOLD_SIM_DEVICES", "2", 1);
    OK(cuhold_device_count(&count));
    if (count < 2) skip("needs two GPUs");
  }
}

int main(int argc, char **argv) {
  const char *driver = getenv("CUHOLD_DRIVER");
  simulated = driver && strcmp(driver, "sim") == 0;
  if (argc == 2 && strcmp(argv[1], "--list") == 0) {
    list_cases();
    return 0;
  }
  for (const test_case *c = cases; c && argc == 2; c = c->next) {
    if (strcmp(c->name, argv[1]) != 0) continue;
    require(c->needs);
    c->run();
    return verdict();
  }
  fprintf(stderr, "usage, from the repository's root: %s --list | CASE\n", argv[0]);
  return EXIT_USAGE;
}
