// A host that changes its variables or its directory under a running instance.
#include "../../api/pools/pools.h"

#include <locale.h>

#define SOURCE "extern \"C\" __global__ void empty() {}"

static void check_restart_keeps_the_gpu(rig *gpu) {
  cuhold_device_info before = properties_of(gpu->device);
  OK(cuhold_device_abort(gpu->device));
  recover(gpu);
  cuhold_device_info after = properties_of(gpu->device);
  SAME_BYTES(after.uuid, before.uuid, sizeof before.uuid);
  EQUAL(after.ordinal, before.ordinal);
}

static void restart_member(const farm *f) {
  uint64_t restarts = member_health(f->pool, 0).restarts;
  EQUAL(kill(member_worker(f->pool, 0), SIGKILL), 0);
  EVENTUALLY(member_health(f->pool, 0).restarts > restarts);
  check_runs(f, 2);
}

static void check_compiles(cuhold_device device) {
  cuhold_module module;
  OK(cuhold_module_compile(device, SOURCE, strlen(SOURCE), NULL, &module));
}

TEST(variables_that_change_reach_only_later_instances, ANY) {
  setenv("CUHOLD_CACHE", scratch_folder(), 1);
  rig gpu = OPEN_ISOLATED(.flags = CUHOLD_STANDBY);
  farm f = open_farm(NULL, POOL());
  setenv("CUDA_VISIBLE_DEVICES", "-1", 1);
  cuhold_instance later = new_instance();
  const char *driver = text("%s", getenv("CUHOLD_DRIVER") ?: "libcuda.so.1");
  setenv("CUHOLD_DRIVER", "/absent/libcuda.so", 1);
  setenv("CUHOLD_PROGRAM", "/absent/cuhold", 1);
  setenv("CUHOLD_NVRTC", "/absent", 1);
  // The second standby is started after the change.
  for (int i = 0; i < 2; i++) check_restart_keeps_the_gpu(&gpu);
  restart_member(&f);
  check_compiles(gpu.device);

  uint32_t count;
  cuhold_device_info info = CUHOLD_DEVICE_INFO_INIT;
  OK(cuhold_instance_device_describe(gpu.instance, 0, &info));
  SAME_BYTES(info.uuid, properties_of(gpu.device).uuid, sizeof info.uuid);
  OK(cuhold_instance_device_count(later, &count));
  EQUAL(count, 0);
  FAILS(CUHOLD_ERR_NO_DEVICE, cuhold_instance_device_describe(later, 0, &info), "CUDA_VISIBLE_DEVICES=\"-1\"");
  OK(cuhold_shutdown(later, PATIENCE_MS));
  FAILS(CUHOLD_ERR_CLOSED, cuhold_instance_device_count(later, &count));
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  setenv("CUHOLD_DRIVER", driver, 1);
  unsetenv("CUDA_VISIBLE_DEVICES");
  close_farm(&f);
}

static void open_the_second_gpu(void *parent) {
  const rig *gpu = parent;
  cuhold_device_info second = CUHOLD_DEVICE_INFO_INIT;
  OK(cuhold_device_describe(1, &second));
  setenv("CUDA_VISIBLE_DEVICES", "1", 1);
  SAME_BYTES(properties_of(new_device(gpu->instance, 0)).uuid, second.uuid, sizeof second.uuid);
  OK(cuhold_shutdown(gpu->instance, PATIENCE_MS));
}

TEST(a_forked_child_chooses_its_own_gpu_for_an_instance_that_it_inherits, TWO_GPUS) {
  unsetenv("CUDA_VISIBLE_DEVICES");
  rig gpu = OPEN_ISOLATED();
  EQUAL(run_child(open_the_second_gpu, &gpu), 0);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

// The driver in the host reads the variable when it starts, which here is after the instance has taken its copy.
TEST(a_device_keeps_its_gpu_when_it_moves_to_a_worker, TWO_GPUS) {
  unsetenv("CUDA_VISIBLE_DEVICES");
  cuhold_device_info first = CUHOLD_DEVICE_INFO_INIT;
  OK(cuhold_device_describe(0, &first));
  rig gpu = {0};
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_AUTO), &gpu.instance));
  OK(cuhold_instance_read_environment(gpu.instance));
  setenv("CUDA_VISIBLE_DEVICES", "1,0", 1);
  gpu.device = new_device(gpu.instance, 1);
  SAME_BYTES(properties_of(gpu.device).uuid, first.uuid, sizeof first.uuid);
  for (int i = 0; i < 2; i++) check_restart_keeps_the_gpu(&gpu);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

TEST(relative_paths_keep_their_meaning_when_the_directory_changes, ANY) {
  char *root = realpath(".", NULL), *folder = realpath(scratch_folder(), NULL), directory[4096] = "";
  cuhold_instance instance;
  EQUAL(chdir(folder), 0);
  EQUAL(symlink(text("%s/dist", root), "dist"), 0);
  setenv("CUHOLD_PROGRAM", "dist/bin/cuhold", 1);
  setenv("CUHOLD_CACHE", "cache", 1);
  if (simulated) setenv("CUHOLD_DRIVER", SIM_LIBRARY, 1);
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_ISOLATED), &instance));
  OK(cuhold_instance_read_environment(instance));
  EQUAL(chdir(scratch_folder()), 0);
  cuhold_device device = new_device(instance, 0);
  check_compiles(device);
  CHECK(readlink(text("/proc/%d/cwd", worker_of(device)), directory, sizeof directory - 1) > 0);
  CHECK(strcmp(directory, folder) == 0 && access(text("%s/cache/kernels", folder), F_OK) == 0);
  OK(cuhold_shutdown(instance, PATIENCE_MS));
}

// In a copy of the installation, which is deleted under it.
TEST(host_of_a_vanishing_installation, HOST) {
  setenv("CUHOLD_CACHE", scratch_folder(), 1);
  rig gpu = OPEN_ISOLATED();
  EQUAL(shell("rm -r \"$COPY\"/* && mkdir \"$COPY/bin\" && cp /bin/false \"$COPY/bin/cuhold\""), 0);
  check_restart_keeps_the_gpu(&gpu);
  check_compiles(gpu.device);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
}

TEST(an_upgrade_in_place_does_not_reach_a_running_host, ANY) {
  const char *copy = scratch_folder();
  setenv("COPY", copy, 1);
  EQUAL(shell("cp -r dist/bin dist/lib \"$COPY\""), 0);
  setenv("LD_LIBRARY_PATH", text("%s/lib:%s", copy, getenv("LD_LIBRARY_PATH") ?: "/absent"), 1);
  EQUAL(run_host("surroundings/host_of_a_vanishing_installation"), 0);
}

// Whatever reads the environment from now on crashes, as it may while another thread is writing it.
static char **poison_environment(void) {
  char **real = environ;
  environ = (char **)8;
  return real;
}

TEST(nothing_reads_the_environment_after_the_host_has_had_it_read, ANY) {
  setenv("CUHOLD_CACHE", scratch_folder(), 1);
  setenv("CUHOLD_TRACE", text("%s/trace.json", scratch_folder()), 1);
  // In such a locale the C library reads LANGUAGE to describe an error.
  setlocale(LC_ALL, "C.UTF-8");
  rig gpu = {0};
  cuhold_instance broken;
  cuhold_device device;
  cuhold_pool pool;
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_ISOLATED, .flags = CUHOLD_STANDBY), &gpu.instance));
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_ISOLATED, .program = "/absent/cuhold"), &broken));
  OK(cuhold_instance_read_environment(gpu.instance) || cuhold_instance_read_environment(broken));
  char **real = poison_environment();
  gpu.device = new_device(gpu.instance, 0);
  equip(&gpu);
  check_compiles(gpu.device);
  fault(&gpu);
  recover(&gpu);
  OK(cuhold_pool_create(gpu.instance, POOL(), &pool));
  FAILS(CUHOLD_ERR_NO_DEVICE, cuhold_device_open(gpu.instance, 63, &device), "CUDA_VISIBLE_DEVICES");
  FAILS(CUHOLD_ERR_INTERNAL, cuhold_device_open(broken, 0, &device), "No such file");
  OK(cuhold_shutdown(broken, PATIENCE_MS));
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  environ = real;
}

// The real driver reads variables of its own when it pleases.
TEST(nothing_reads_the_environment_once_the_driver_has_started_in_the_host, SIM) {
  rig gpu = OPEN(.mode = CUHOLD_MODE_AUTO);
  cuhold_device device;
  char **real = poison_environment();
  equip(&gpu);
  FAILS(CUHOLD_ERR_NO_DEVICE, cuhold_device_open(gpu.instance, 63, &device), "CUDA_VISIBLE_DEVICES");
  fault(&gpu);
  recover(&gpu);
  OK(cuhold_shutdown(gpu.instance, PATIENCE_MS));
  environ = real;
}

// The numbers of the files that cuhold holds then come to mean others, which must be neither run nor closed.
TEST(a_host_may_close_every_descriptor_as_a_daemon_does, SIM) {
  const char *program = text("%s/cuhold", scratch_folder());
  cuhold_instance instance;
  EQUAL(shell(text("cp dist/bin/cuhold '%s'", program)), 0);
  OK(cuhold_init(OPTIONS(.mode = CUHOLD_MODE_ISOLATED, .program = program), &instance));
  for (int number = 3; number < 64; number++) close(number);
  for (int number = 3; number < 64; number++) EQUAL(fileno(fopen("/bin/sh", "r")), number);
  EQUAL(unlink(program) || symlink(realpath("dist/bin/cuhold", NULL), program), 0);
  int descriptors = descriptor_count();
  new_device(instance, 0);
  OK(cuhold_shutdown(instance, PATIENCE_MS));
  EQUAL(descriptor_count(), descriptors);
}
