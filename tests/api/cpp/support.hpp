// What the cases share. Each has a process of its own.
#ifndef SUPPORT_HPP
#define SUPPORT_HPP

#include "cuhold.hpp"

#include <atomic>
#include <dlfcn.h>
#include <functional>
#include <string>
#include <thread>
#include <unistd.h>

#define TEST(name)                                                \
  static void name();                                             \
  static const bool has_##name = add_case(__FILE__, #name, name); \
  static void name()

// These end the process when they fail.
#define CHECK(...) ((__VA_ARGS__) ? void() : fail(__FILE__, __LINE__, #__VA_ARGS__ " is false"))
#define EVENTUALLY(...) CHECK(eventually([&] { return bool(__VA_ARGS__); }))
#define THROWS(status, text, ...) check_throws(__FILE__, __LINE__, status, text, [&] { (void)(__VA_ARGS__); })

// Calls the driver in use, as the host's own CUDA code would. The arguments must have the types that it declares.
#define DRIVER(function, ...) call_driver(#function, __VA_ARGS__)

bool add_case(const char *file, const char *name, void (*run)());
[[noreturn]] void fail(const char *file, int line, const std::string &message);
bool eventually(const std::function<bool()> &condition);
void check_throws(const char *file, int line, cuhold_status status, const char *text, const std::function<void()> &run);
// Gives what must not happen the time to.
void pause_a_moment();
// Runs `run` in a forked child, and gives its exit code, or -1 after a signal.
int run_child(const std::function<void()> &run);

void *driver_symbol(const char *name);
template <class... Arguments> int call_driver(const char *name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(driver_symbol(name))(arguments...);
}
void *current_context();

// tests/harness/kernels/kernels.ptx
std::string test_kernels();
// Options that leave the user's cache alone.
cuhold::CompileOptions uncached();

// An open GPU with tests/harness/kernels loaded. Raw CUDA needs it to be in-process.
struct Rig {
  explicit Rig(uint32_t mode = CUHOLD_MODE_IN_PROCESS);
  template <class T> T read(cuhold_buffer buffer) const {
    T value;
    stream.download(buffer, 0, &value, sizeof value);
    return value;
  }
  // Faults a kernel, and waits until the device is lost.
  void lose() const;

  cuhold::Instance cuda;
  cuhold::Device gpu;
  cuhold::Stream stream;
  cuhold::Module module;
};

constexpr cuhold_launch_config one_thread = CUHOLD_LAUNCH_CONFIG_INIT;

#endif
