// What kernels, workers and helpers say, and a standard error that does not take it.
#include "../../api/pools/pools.h"

#include <fcntl.h>

#define SOURCE                                                                                \
  "extern \"C\" __global__ void say(int *out, int n) { printf(\"said %d;\", n); *out = n; }\n" \
  "extern \"C\" __global__ void guard(int row) { printf(\"row %d;\", row); assert(row < 4); }\n"

// Sends a standard stream to the descriptor `to`, or with -1 to a new file, whose name it gives. The harness goes on
// printing where it did.
static const char *redirect(int stream, int to) {
  if (stream == STDERR_FILENO) setvbuf(stderr = fdopen(fcntl(stream, F_DUPFD_CLOEXEC, 3), "a"), NULL, _IONBF, 0);
  const char *path = text("%s/output", scratch_folder());
  // Node.js leaves its streams close-on-exec.
  EQUAL(dup3(to >= 0 ? to : open(path, O_WRONLY | O_CREAT | O_APPEND, 0600), stream, O_CLOEXEC), stream);
  return path;
}

static cuhold_kernel compiled(cuhold_device device, const char *name) {
  cuhold_module module;
  OK(cuhold_module_compile(device, SOURCE, strlen(SOURCE), NULL, &module));
  return new_kernel(module, name);
}

#define HOLDS(path, expected) SAME_BYTES(read_file(path).data, expected, sizeof expected)

static void check_printf_arrives(uint32_t mode) {
  setenv("CUHOLD_CACHE", scratch_folder(), 1);
  const char *output = redirect(STDOUT_FILENO, -1);
  rig gpu = OPEN(.mode = mode);
  cuhold_kernel say = compiled(gpu.device, "say");
  cuhold_buffer out = new_buffer(gpu.device, 4);
  // The text does not wait for another stream's kernel.
  hold held = hold_stream(&gpu, new_stream(gpu.device));
  OK(launch(gpu.stream, say, 1, ARGS(cuhold_arg_buffer(out), cuhold_arg_i32(1))));
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  HOLDS(output, "said 1;");
  release(held);

  OK(launch(gpu.stream, say, 1, ARGS(cuhold_arg_buffer(out), cuhold_arg_i32(2))));
  EQUAL(first_int(gpu.stream, out), 2);
  HOLDS(output, "said 1;said 2;");

  outcome done = {0};
  OK(launch(gpu.stream, say, 1, ARGS(cuhold_arg_buffer(out), cuhold_arg_i32(3))));
  OK(cuhold_watch_callback(gpu.stream.id, CUHOLD_WHEN_DONE, keep_outcome, &done, &(cuhold_watch){0}));
  EVENTUALLY(done.fired);
  HOLDS(output, "said 1;said 2;said 3;");
  finish(gpu.instance);
}

TEST(printf_has_arrived_at_a_wait_a_read_and_a_watch_in_the_host, ANY) { check_printf_arrives(CUHOLD_MODE_IN_PROCESS); }

TEST(printf_has_arrived_at_a_wait_a_read_and_a_watch_from_a_worker, ANY) { check_printf_arrives(CUHOLD_MODE_ISOLATED); }

static void check_assertion(uint32_t mode, const char *fact) {
  setenv("CUHOLD_CACHE", scratch_folder(), 1);
  const char *output = redirect(STDOUT_FILENO, -1), *errors = redirect(STDERR_FILENO, -1);
  // The driver in this process may print through the C library's stream.
  FILE *harness = stderr;
  setvbuf(stderr = fdopen(STDERR_FILENO, "a"), NULL, _IONBF, 0);
  rig gpu = OPEN(.mode = mode);
  OK(launch(gpu.stream, compiled(gpu.device, "guard"), 1, ARGS(cuhold_arg_i32(9))));
  cuhold_status status = cuhold_stream_wait(gpu.stream, PATIENCE_MS);
  stderr = harness;
  FAILS(CUHOLD_ERR_DEVICE_LOST, status, "CUDA_ERROR_ASSERT", fact, "guard");
  SAYS(health_of(gpu.device).cause, fact);
  SAYS(read_file(errors).data, "Assertion `row < 4` failed");
  HOLDS(output, "row 9;");
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

TEST(an_assertion_in_a_worker_is_in_the_error, ANY) { check_assertion(CUHOLD_MODE_ISOLATED, "`row < 4` failed"); }

TEST(an_assertion_in_the_host_is_where_the_error_says, ANY) {
  check_assertion(CUHOLD_MODE_IN_PROCESS, "to standard error");
}

TEST(the_last_words_of_a_worker_or_a_helper_are_in_the_error, ANY) {
  setenv("CUHOLD_CACHE", scratch_folder(), 1);
  const char *errors = redirect(STDERR_FILENO, -1);
  // It says more than a pipe holds.
  const char *program = new_script("cuhold", "seq 30000 >&2; printf 'the %s is done for' $1 >&2; kill -KILL $$");
  cuhold_compile_options options = CUHOLD_COMPILE_OPTIONS_INIT;
  cuhold_instance instance;
  uint32_t count;
  options.architecture = "compute_75";
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_ISOLATED, .program = program), &instance));
  FAILS(CUHOLD_ERR_INTERNAL, cuhold_device_open(instance, 0, &(cuhold_device){0}), "SIGKILL", "worker is done for");
  FAILS(CUHOLD_ERR_INTERNAL, cuhold_instance_device_count(instance, &count), "SIGKILL", "probe is done for");
  FAILS(CUHOLD_ERR_INTERNAL, cuhold_compile(instance, "", 0, &options, &(cuhold_image){0}), "nvrtc is done for");
  SAYS(read_file(errors).data, "\n30000\nthe worker is done for1\n2\n");
  SAYS(read_file(errors).data, "\n30000\nthe nvrtc is done for");
  OK(cuhold_shutdown(instance, PATIENCE_MS));

  rig gpu = OPEN_ISOLATED();
  pid_t worker = worker_of(gpu.device);
  int workers_errors = open(text("/proc/%d/fd/2", worker), O_WRONLY);
  CHECK(dprintf(workers_errors, "free(): invalid pointer\n") > 0);
  EQUAL(kill(worker, SIGKILL), 0);
  await_loss(gpu.device, "free(): invalid pointer");
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

// Makes standard error a pipe that is full, and gives the end to read, which does not block.
static int block_standard_error(void) {
  int ends[2];
  EQUAL(pipe2(ends, O_NONBLOCK | O_CLOEXEC), 0);
  while (write(ends[1], "\n", 1) == 1) continue;
  EQUAL(fcntl(ends[1], F_SETFL, 0), 0);
  redirect(STDERR_FILENO, ends[1]);
  return ends[0];
}

static bool has_given(int reader, const char *fact) {
  static char all[4 << 20];
  static size_t bytes;
  for (ssize_t more; (more = read(reader, all + bytes, sizeof all - 1 - bytes)) > 0;) bytes += more;
  return strstr(all, fact);
}

TEST(a_blocked_standard_error_holds_up_no_call_and_loses_nothing, ANY) {
  setenv("CUHOLD_LOG", "trace", 1);
  int reader = block_standard_error();
  rig gpu = OPEN(.mode = CUHOLD_MODE_AUTO);
  check_usable(&gpu);
  fault(&gpu);
  recover(&gpu);
  pid_t worker = worker_of(gpu.device);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  EVENTUALLY(has_given(reader, text("the worker, process %d, has ended", worker)));
  CHECK(has_given(reader, "opened GPU 0") && has_given(reader, text("cuhold[%d] trace: ", worker)));
}

TEST(a_flood_into_a_blocked_standard_error_is_cut_short_and_counted, ANY) {
  int reader = block_standard_error();
  const char *real = realpath("dist/bin/cuhold", NULL);
  rig gpu = OPEN_ISOLATED(.program = new_script("cuhold", text("seq 1000000 >&2; exec '%s' \"$@\"", real)));
  check_usable(&gpu);
  EVENTUALLY(has_given(reader, "bytes were dropped: standard error was blocked"));
  finish(gpu.instance);
}

static void log_and_exit(void *unused) {
  (void)unused;
  setenv("CUHOLD_LOG", "info", 1);
  block_standard_error();
  OK(cuhold_shutdown(new_instance(), PATIENCE_MS));
  exit(42);
}

static void log_to_no_reader(void *unused) {
  (void)unused;
  setenv("CUHOLD_LOG", "info", 1);
  signal(SIGPIPE, SIG_DFL);
  close(block_standard_error());
  OK(cuhold_shutdown(new_instance(), PATIENCE_MS));
  exit(42);
}

TEST(a_standard_error_that_is_blocked_or_broken_lets_the_host_exit, ANY) {
  EQUAL(run_child(log_and_exit, NULL), 42);
  EQUAL(run_child(log_to_no_reader, NULL), 42);
}
