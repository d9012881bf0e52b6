#include "support.hpp"

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <sys/wait.h>

static std::map<std::string, void (*)()> &cases() {
  static std::map<std::string, void (*)()> all;
  return all;
}

bool add_case(const char *file, const char *name, void (*run)()) {
  const char *topic = basename(file);
  return cases().emplace(std::string(topic, strcspn(topic, ".")) + "/" + name, run).second;
}

void fail(const char *file, int line, const std::string &message) {
  fprintf(stderr, "%s:%d: %s\n", file, line, message.c_str());
  _exit(1); // Not exit: checks also run in destructors and on other threads.
}

bool eventually(const std::function<bool()> &condition) {
  for (int ms = 0; ms < 30'000; ms++, usleep(1000))
    if (condition()) return true;
  return false;
}

void check_throws(const char *file, int line, cuhold_status status, const char *text,
                  const std::function<void()> &run) {
  try {
    run();
  } catch (const cuhold::Error &error) {
    if (error.status() == status && strstr(error.what(), text)) return;
    fail(file, line, std::string("threw ") + cuhold_status_name(error.status()) + ": " + error.what());
  }
  fail(file, line, "threw nothing");
}

void pause_a_moment() { usleep(50'000); }

int run_child(const std::function<void()> &run) {
  pid_t child = fork();
  if (child == 0) {
    run();
    _exit(0);
  }
  int status;
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void *driver_symbol(const char *name) {
  const char *path = getenv("CUHOLD_DRIVER");
  if (!path || !*path) path = "libcuda.so.1";
  // By the name that cuhold used, the loader finds it without opening a file.
  char resolved[PATH_MAX];
  if (strcmp(path, "sim") == 0) CHECK((path = realpath("dist/lib/cuhold/libcuhold_sim.so", resolved)));
  void *library = dlopen(path, RTLD_NOW);
  void *symbol = library ? dlsym(library, name) : nullptr;
  if (!symbol) fail(__FILE__, __LINE__, dlerror());
  return symbol;
}

void *current_context() {
  void *context;
  CHECK(DRIVER(cuCtxGetCurrent, &context) == 0);
  return context;
}

std::string test_kernels() {
  std::string ptx;
  CHECK(std::getline(std::ifstream("tests/harness/kernels/kernels.ptx"), ptx, '\0'));
  return ptx;
}

cuhold::CompileOptions uncached() {
  cuhold::CompileOptions options;
  options.flags = CUHOLD_NO_CACHE;
  return options;
}

Rig::Rig(uint32_t mode) {
  cuhold_options options = CUHOLD_OPTIONS_INIT;
  options.mode = mode;
  cuda = cuhold::init(options);
  gpu = cuda.open(0);
  stream = gpu.create_stream();
  module = gpu.load(test_kernels());
}

void Rig::lose() const {
  stream.launch(module.kernel("poke"), one_thread, uint64_t{8});
  THROWS(CUHOLD_ERR_DEVICE_LOST, "", stream.wait());
}

int main(int argc, char **argv) {
  std::string asked = argc == 2 ? argv[1] : "";
  if (asked == "--list") {
    for (const auto &each : cases()) puts(each.first.c_str());
  } else if (cases().count(asked)) {
    cases()[asked]();
  } else {
    fprintf(stderr, "usage, from the repository's root: %s --list | CASE\n", argv[0]);
    return 2;
  }
}
