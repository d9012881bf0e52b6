// Finding the driver. Copies of the simulated driver stand in for installed ones.
#include "../../harness/support.h"

#include <dlfcn.h>
#include <elf.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define WSL_DRIVER "/usr/lib/wsl/lib/libcuda.so.1"

static void search_in(const char *folders) {
  unsetenv("CUHOLD_DRIVER");
  setenv("LD_LIBRARY_PATH", folders, 1);
}

static void require_no_installed_driver(void) {
  if (dlopen("libcuda.so.1", RTLD_LAZY) || dlopen("libcuda.so", RTLD_LAZY) || access(WSL_DRIVER, F_OK) == 0)
    skip("needs a machine with no CUDA driver");
}

static const char *folder_with_driver(const char *name) {
  const char *folder = scratch_folder();
  write_file(text("%s/%s", folder, name), read_file(SIM_LIBRARY));
  return folder;
}

static const char *folder_with_stub(const char *name) {
  const char *folder = scratch_folder();
  const char *source = "tests/api/suite/fixtures/stub.c";
  EQUAL(shell(text("cc -shared -fPIC -Wl,-soname,libcuda.so.1 %s -o '%s/%s'", source, folder, name)), 0);
  return folder;
}

TEST(computes, HOST) {
  uint32_t count;
  OK(cuhold_device_count(&count));
  EQUAL(count, 1);
  rig gpu = open_rig();
  CHECK(strstr(properties_of(gpu.device).name, "simulated"));
  check_usable(&gpu);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

static void check_no_driver(const char *fact, const char *another) {
  cuhold_device_info info = CUHOLD_DEVICE_INFO_INIT;
  cuhold_instance instance = new_instance();
  cuhold_device device;
  uint32_t count;
  FAILS(CUHOLD_ERR_NO_DRIVER, cuhold_device_count(&count), fact, another);
  FAILS(CUHOLD_ERR_NO_DRIVER, cuhold_device_describe(0, &info), fact, another);
  FAILS(CUHOLD_ERR_NO_DRIVER, cuhold_device_open(instance, 0, &device), fact, another);
  OK(cuhold_shutdown(instance, PATIENCE_MS));
}

TEST(finds_only_a_stub, HOST) { check_no_driver("toolkit's stub", getenv("LD_LIBRARY_PATH")); }

TEST(with_no_driver_the_error_lists_what_was_tried, SIM) {
  require_no_installed_driver();
  unsetenv("CUHOLD_DRIVER");
  check_no_driver("libcuda.so.1", WSL_DRIVER);
}

static void check_named_driver_is_refused(void *path) {
  setenv("CUHOLD_DRIVER", path, 1);
  check_no_driver("CUHOLD_DRIVER", path);
}

TEST(a_named_driver_that_is_none_is_refused_with_no_fallback, ANY) {
  EQUAL(run_child(check_named_driver_is_refused, "/absent/libcuda.so.1"), 0);
  EQUAL(run_child(check_named_driver_is_refused, realpath(MEAN, NULL)), 0);
  EQUAL(run_child(check_named_driver_is_refused, "libm.so.6"), 0);
}

TEST(a_driver_is_found_under_its_versioned_name_alone, SIM) {
  const char *driver = folder_with_driver("libcuda.so.1");
  search_in(driver);
  EQUAL(run_host("loading/computes"), 0);
  search_in(text("%s:%s", folder_with_stub("libcuda.so"), driver));
  EQUAL(run_host("loading/computes"), 0);
}

TEST(a_stub_is_passed_over_and_called_a_stub, SIM) {
  require_no_installed_driver();
  const char *stub = folder_with_stub("libcuda.so.1");
  search_in(stub);
  EQUAL(run_host("loading/finds_only_a_stub"), 0);
  search_in(text("%s:%s", stub, folder_with_driver("libcuda.so")));
  EQUAL(run_host("loading/computes"), 0);
}

TEST(the_driver_is_found_where_wsl_keeps_it, SIM) {
  require_no_installed_driver();
  const char *layer = scratch_folder(), *stub = folder_with_stub("libcuda.so.1");
  CHECK(mkdir(text("%s/wsl", layer), 0700) == 0);
  CHECK(rename(folder_with_driver("libcuda.so.1"), text("%s/wsl/lib", layer)) == 0);
  // A read-only overlay, which only this process and its children see.
  if ((unshare(CLONE_NEWNS) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) ||
      mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
      mount("overlay", "/usr/lib", "overlay", MS_RDONLY, text("lowerdir=%s:/usr/lib", layer)) != 0)
    skip("needs a private mount namespace");
  search_in("");
  EQUAL(run_host("loading/computes"), 0);
  search_in(stub);
  EQUAL(run_host("loading/computes"), 0);
}

// Makes an exported symbol local, so that dlsym cannot find it.
static void hide_symbol(blob library, const char *name) {
  const Elf64_Ehdr *header = (void *)library.data;
  const Elf64_Shdr *sections = (void *)(library.data + header->e_shoff), *table = sections;
  while (table->sh_type != SHT_DYNSYM) CHECK(++table < sections + header->e_shnum);
  Elf64_Sym *symbols = (void *)(library.data + table->sh_offset);
  const char *names = library.data + sections[table->sh_link].sh_offset;
  for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++)
    if (strcmp(names + symbols[i].st_name, name) == 0) symbols[i].st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
}

static void use_cuda_12_0(void *path) {
  setenv("CUHOLD_SIM_VERSION", "12000", 1);
  setenv("CUHOLD_DRIVER", path, 1);
  rig gpu = open_rig();
  size_t count;
  cuhold_kernel kernel;
  EQUAL(properties_of(gpu.device).driver_version, 12000);
  OK(cuhold_kernel_parameter_count(gpu.add, &count));
  EQUAL(count, 3);
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, launch(gpu.stream, gpu.add, 1, NULL, 0), "add");
  FAILS(CUHOLD_ERR_INVALID_ARGUMENT, cuhold_module_kernel(gpu.module, "absent", &kernel), "await_flag");
  kernel = new_kernel(new_module(gpu.device, MEAN_FATBIN), "mean");
  OK(cuhold_kernel_parameter_count(kernel, &count));
  EQUAL(count, 4);
  check_mean(gpu.device, gpu.stream, kernel);
  new_handles(&gpu);
  // The release is the first launch of its kernel, which would stall had the load not prepared it.
  release(hold_stream(&gpu, gpu.stream));
  check_usable(&gpu);
  EQUAL(sim_count("stalls"), 0);
  finish(gpu.instance);
}

TEST(a_cuda_12_0_driver_works_without_its_later_functions, SIM) {
  static const char *const later[] = {"cuFuncLoad", "cuFuncGetName", "cuFuncGetParamInfo", "cuModuleGetFunctionCount",
                                      "cuModuleEnumerateFunctions"};
  EQUAL(run_child(use_cuda_12_0, "sim"), 0);

  char *path = text("%s/libcuda.so.1", scratch_folder());
  blob library = read_file(SIM_LIBRARY);
  for (size_t i = 0; i < COUNT(later); i++) hide_symbol(library, later[i]);
  write_file(path, library);
  EQUAL(run_child(use_cuda_12_0, path), 0);
  void *older = dlopen(path, RTLD_NOW);
  CHECK(older && dlsym(older, "cuInit"));
  for (size_t i = 0; i < COUNT(later); i++) CHECK(!dlsym(older, later[i]));
}

TEST(lacks_its_helper, HOST) {
  uint32_t count;
  FAILS(CUHOLD_ERR_INTERNAL, cuhold_device_count(&count), "bin/cuhold");
}

TEST(a_library_installed_without_its_helper_says_so, SIM) {
  const char *folder = scratch_folder();
  write_file(text("%s/libcuhold.so.0", folder), read_file("dist/lib/libcuhold.so"));
  setenv("LD_LIBRARY_PATH", folder, 1);
  setenv("CUHOLD_DRIVER", realpath(SIM_LIBRARY, NULL), 1);
  EQUAL(run_host("loading/lacks_its_helper"), 0);
}
