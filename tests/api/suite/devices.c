// Listing, describing and choosing GPUs.
#include "../../harness/support.h"

static cuhold_device_info describe(uint32_t ordinal) {
  cuhold_device_info info = CUHOLD_DEVICE_INFO_INIT;
  OK(cuhold_device_describe(ordinal, &info));
  return info;
}

static uint32_t count_devices(void) {
  uint32_t count;
  OK(cuhold_device_count(&count));
  return count;
}

static int attribute(int number, uint32_t ordinal) {
  int value;
  EQUAL(DRIVER(cuDeviceGetAttribute, &value, number, ordinal), 0);
  return value;
}

static void check_against_driver(const cuhold_device_info *info) {
  // The driver's CUdevice_attribute numbers.
  enum {
    BLOCK_THREADS = 1,
    BLOCK_X,
    GRID_X = 5,
    SHARED = 97,
    WARP = 10,
    MULTIPROCESSORS = 16,
    MAJOR = 75,
    MINOR

  };
  uint32_t ordinal = info->ordinal;
  char name[sizeof info->name], uuid[sizeof info->uuid] = "GPU";
  uint8_t bytes[16];
  size_t total;
  int version;
  EQUAL(DRIVER(cuDeviceGetName, name, (int)sizeof name, ordinal), 0);
  EQUAL(DRIVER(cuDeviceGetUuid_v2, bytes, ordinal), 0);
  EQUAL(DRIVER(cuDeviceTotalMem_v2, &total, ordinal), 0);
  EQUAL(DRIVER(cuDriverGetVersion, &version), 0);
  for (int i = 0; i < 16; i++) sprintf(uuid + strlen(uuid), i % 2 || i == 2 || i > 10 ? "%02x" : "-%02x", bytes[i]);
  SAME_BYTES(info->name, name, strlen(name) + 1);
  SAME_BYTES(info->uuid, uuid, strlen(uuid) + 1);
  EQUAL(strstr(name, "simulated") != NULL, simulated);
  EQUAL(info->memory_bytes, total);
  EQUAL(info->driver_version, version);
  EQUAL(info->compute_major, attribute(MAJOR, ordinal));
  EQUAL(info->compute_minor, attribute(MINOR, ordinal));
  EQUAL(info->multiprocessors, attribute(MULTIPROCESSORS, ordinal));
  EQUAL(info->warp_size, attribute(WARP, ordinal));
  EQUAL(info->max_block_threads, attribute(BLOCK_THREADS, ordinal));
  EQUAL(info->max_shared_bytes, attribute(SHARED, ordinal));
  for (int axis = 0; axis < 3; axis++) {
    EQUAL(info->max_block[axis], attribute(BLOCK_X + axis, ordinal));
    EQUAL(info->max_grid[axis], attribute(GRID_X + axis, ordinal));
  }
}

TEST(the_listing_and_an_open_device_agree_with_the_driver, ANY) {
  setenv("CUHOLD_SIM_DEVICES", "3", 1);
  uint32_t count = count_devices(), by_driver;
  cuhold_instance instance = new_instance();
  cuhold_device device = new_device(instance, count - 1);
  cuhold_device_info info = properties_of(device);
  CHECK(new_device(instance, count - 1).id != device.id);
  EQUAL(info.ordinal, count - 1);
  EQUAL(DRIVER(cuInit, 0), 0);
  check_against_driver(&info);
  EQUAL(DRIVER(cuDeviceGetCount, &by_driver), 0);
  EQUAL(count, by_driver);
  for (uint32_t i = 0; i < count; i++) {
    info = describe(i);
    EQUAL(info.ordinal, i);
    check_against_driver(&info);
  }

  FAILS(CUHOLD_ERR_NO_DEVICE, cuhold_device_describe(count, &info), text("%u", count));
  FAILS(CUHOLD_ERR_NO_DEVICE, cuhold_device_open(instance, 77, &device), "77", text("%u", count - 1));
  FAILS(CUHOLD_ERR_NO_DEVICE, cuhold_device_open(instance, UINT32_MAX, &device));
  EQUAL(device.id, 0);
  if (simulated) EQUAL(sim_count("contexts_created"), 1);
  finish(instance);
}

static void check_none_visible(void *value) {
  cuhold_device_info info = CUHOLD_DEVICE_INFO_INIT;
  cuhold_device device;
  const char *quoted = text("\"%s\"", (char *)value);
  setenv("CUDA_VISIBLE_DEVICES", value, 1);
  cuhold_instance instance = new_instance();
  EQUAL(count_devices(), 0);
  FAILS(CUHOLD_ERR_NO_DEVICE, cuhold_device_describe(0, &info), "CUDA_VISIBLE_DEVICES", quoted);
  FAILS(CUHOLD_ERR_NO_DEVICE, cuhold_device_open(instance, 0, &device), "CUDA_VISIBLE_DEVICES", quoted);
  finish(instance);
}

// Sets CUDA_VISIBLE_DEVICES, and checks that GPU 0 then has this UUID.
static void check_first_visible(const char *value, uint32_t count, const char *uuid) {
  setenv("CUDA_VISIBLE_DEVICES", value, 1);
  EQUAL(count_devices(), count);
  SAME_BYTES(describe(0).uuid, uuid, strlen(uuid) + 1);
}

TEST(hidden_gpus_give_an_error_that_quotes_the_variable, ANY) {
  cuhold_device_info first = describe(0);
  EQUAL(run_child(check_none_visible, ""), 0);
  EQUAL(run_child(check_none_visible, "none"), 0);
  check_first_visible(first.uuid, 1, first.uuid);
  rig gpu = open_rig();
  check_usable(&gpu);
  finish(gpu.instance);
}

TEST(reordered_gpus_come_in_the_drivers_order, TWO_GPUS) {
  unsetenv("CUDA_VISIBLE_DEVICES");
  cuhold_device_info first = describe(0), second = describe(1);
  CHECK(strcmp(first.uuid, second.uuid) != 0);
  check_first_visible("1", 1, second.uuid);
  check_first_visible("0,x,1", 1, first.uuid);
  check_first_visible(text("%s,%s", second.uuid, first.uuid), 2, second.uuid);
  check_first_visible("1,0", 2, second.uuid);
  cuhold_instance instance = new_instance();
  SAME_BYTES(properties_of(new_device(instance, 1)).uuid, first.uuid, sizeof first.uuid);
  finish(instance);
}
