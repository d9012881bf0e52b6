#include <cstdio>

#include <cuhold.hpp>

int main() try {
  cuhold::Instance cuda = cuhold::init();
  cuhold::Device gpu = cuda.open(0);
  std::puts("opened");
} catch (const cuhold::Error &error) {
  std::puts(error.what());
  return 1;
}
