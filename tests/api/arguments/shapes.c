// Kernels' properties, occupancy, large shared memory, and cooperative and cluster launches.
#include "arguments.h"

static cuhold_kernel_info info_of(cuhold_kernel kernel) {
  cuhold_kernel_info info = CUHOLD_KERNEL_INFO_INIT;
  OK(cuhold_kernel_properties(kernel, &info));
  return info;
}

static uint32_t blocks_of(cuhold_kernel kernel, uint32_t threads, uint32_t shared_bytes) {
  uint32_t same, blocks;
  OK(cuhold_kernel_occupancy(kernel, threads, shared_bytes, &same, &blocks));
  EQUAL(same, threads);
  return blocks;
}

TEST(properties_and_occupancy_follow_the_kernel, ANY) {
  rig gpu = open_rig();
  cuhold_module module = compile_file(&gpu, "kernels.cu");
  cuhold_kernel tiled = new_kernel(module, "with_tile"), shared = new_kernel(module, "through_shared");
  cuhold_device_info device = properties_of(gpu.device);
  cuhold_kernel_info info = info_of(tiled);
  uint32_t threads, blocks, most = info_of(shared).max_dynamic_shared_bytes;
  EQUAL(info.max_block_threads, 128);
  EQUAL(info.static_shared_bytes, 4096);
  EQUAL(info.max_dynamic_shared_bytes, device.max_shared_bytes - 4096);
  BETWEEN(info.registers, 1, 255);
  EQUAL(info.local_bytes, 0);
  // The simulated driver does not count it.
  if (!simulated) BETWEEN(info_of(new_kernel(module, "weigh")).constant_bytes, 16, 64 * KiB);

  OK(cuhold_kernel_occupancy(tiled, 0, 0, &threads, &blocks));
  BETWEEN(threads, device.warp_size, 128);
  EQUAL(blocks, blocks_of(tiled, threads, 0));
  EQUAL(blocks_of(shared, 32, most), device.multiprocessors);
  CHECK(blocks_of(shared, 128, 0) > blocks_of(shared, 1024, 0));
  INVALID(cuhold_kernel_occupancy(tiled, 129, 0, &threads, &blocks), "129", "128");
  INVALID(cuhold_kernel_occupancy(shared, 0, most + 1, &threads, &blocks), "shared memory");
  INVALID(cuhold_kernel_occupancy(shared, 0, 0, NULL, &blocks), "out_threads");
  INVALID(cuhold_kernel_properties(tiled, &(cuhold_kernel_info){0}), "struct_size");
  finish(gpu.instance);
}

TEST(a_block_may_have_all_the_shared_memory_and_no_more, ANY) {
  rig gpu = open_rig();
  cuhold_kernel kernel = new_kernel(compile_file(&gpu, "kernels.cu"), "through_shared");
  cuhold_buffer out = new_buffer(gpu.device, 4);
  cuhold_launch_config config = cuhold_launch_1d(64, 64);
  config.shared_bytes = info_of(kernel).max_dynamic_shared_bytes;
  if (config.shared_bytes <= 48 * KiB) skip("needs more than 48 KiB of shared memory");
  uint64_t words = config.shared_bytes / 4;
  OK(cuhold_launch(gpu.stream, kernel, &config, ARGS(cuhold_arg_buffer(out), cuhold_arg_u32(words))));
  EQUAL((uint32_t)first_int(gpu.stream, out), (uint32_t)(words * (words - 1) / 2));
  config.shared_bytes++;
  INVALID(cuhold_launch(gpu.stream, kernel, &config, ARGS(cuhold_arg_buffer(out), cuhold_arg_u32(1))),
          text("%u bytes", config.shared_bytes), "\"through_shared\"");
  finish(gpu.instance);
}

TEST(a_cooperative_grid_synchronises_and_too_large_a_one_is_refused_by_the_call, ANY) {
  rig gpu = open_rig();
  cuhold_kernel rotate = new_kernel(compile_file(&gpu, "groups.cu"), "rotate");
  uint32_t most = blocks_of(rotate, 32, 0), blocks = simulated ? 6 : most, expected[blocks];
  cuhold_buffer values = new_buffer(gpu.device, 8 * (most + 1));
  cuhold_launch_config config = cuhold_launch_1d(32 * (most + 1), 32);
  config.flags = CUHOLD_LAUNCH_COOPERATIVE;
  INVALID(cuhold_launch(gpu.stream, rotate, &config, ARGS(cuhold_arg_buffer(values))), "\"rotate\"",
          text("has %u blocks", most + 1), text("at most %u ", most));

  config.grid[0] = blocks;
  for (uint32_t i = 0; i < blocks; i++) expected[i] = 100 + (i + 1) % blocks;
  OK(cuhold_launch(gpu.stream, rotate, &config, ARGS(cuhold_arg_buffer(values))));
  check_contents(gpu.stream, values, sizeof expected, expected, sizeof expected);
  finish(gpu.instance);
}

// Whether the call takes a cooperative grid of as many blocks as the driver says are resident, and refuses one more.
static bool has_exact_limit(const rig *gpu, cuhold_kernel kernel, uint32_t threads, uint32_t shared_bytes) {
  cuhold_launch_config config = cuhold_launch_1d(threads * blocks_of(kernel, threads, shared_bytes), threads);
  config.shared_bytes = shared_bytes, config.flags = CUHOLD_LAUNCH_COOPERATIVE;
  cuhold_status at_limit = cuhold_launch_check(gpu->stream, kernel, &config, ARGS(cuhold_arg_null()));
  config.grid[0]++;
  cuhold_status past_limit = cuhold_launch_check(gpu->stream, kernel, &config, ARGS(cuhold_arg_null()));
  if (at_limit == CUHOLD_OK && past_limit == CUHOLD_ERR_INVALID_ARGUMENT) return true;
  fprintf(stderr, "%u threads and %u shared bytes: the driver says %u blocks. %s\n", threads, shared_bytes,
          config.grid[0] - 1, past_limit == CUHOLD_OK ? "One more was taken" : cuhold_last_error());
  return false;
}

// The most dynamic shared memory with which this many blocks of one thread are resident.
static uint32_t most_shared_for(cuhold_kernel kernel, uint32_t blocks) {
  uint32_t enough = 0, too_much = info_of(kernel).max_dynamic_shared_bytes + 1;
  while (too_much - enough > 1) {
    uint32_t middle = (enough + too_much) / 2;
    if (blocks_of(kernel, 1, middle) >= blocks)
      enough = middle;
    else
      too_much = middle;
  }
  return enough;
}

TEST(the_limit_of_a_cooperative_grid_is_the_drivers_for_any_block_and_shared_memory, ANY) {
  rig gpu = open_rig();
  cuhold_module module = compile_file(&gpu, "groups.cu");
  const char *names[] = {"rotate", "with_many_registers", "with_static_shared", "with_odd_bounds"};
  uint32_t multiprocessors = properties_of(gpu.device).multiprocessors;
  for (size_t i = 0; i < COUNT(names); i++) {
    cuhold_kernel kernel = new_kernel(module, names[i]);
    cuhold_kernel_info info = info_of(kernel);
    for (uint32_t threads = 1; threads <= info.max_block_threads; threads++)
      CHECK(has_exact_limit(&gpu, kernel, threads, 0));
    // Each side of each size at which a multiprocessor holds one block fewer.
    for (uint32_t blocks = blocks_of(kernel, 1, 0); blocks > 0; blocks -= multiprocessors) {
      uint32_t bytes = most_shared_for(kernel, blocks);
      for (uint32_t threads = 1; threads <= info.max_block_threads; threads += 97) {
        CHECK(has_exact_limit(&gpu, kernel, threads, bytes));
        CHECK(bytes == info.max_dynamic_shared_bytes || has_exact_limit(&gpu, kernel, threads, bytes + 1));
      }
    }
  }
  finish(gpu.instance);
}

TEST(a_cooperative_launch_is_checked_without_the_driver, SIM) {
  rig gpu = open_rig();
  cuhold_launch_config config = cuhold_launch_1d(100000, 1);
  config.flags = CUHOLD_LAUNCH_COOPERATIVE;
  int64_t before = sim_count("calls:cuOccupancyMaxActiveBlocksPerMultiprocessor");
  hold held = hold_stream(&gpu, gpu.stream);
  INVALID(cuhold_launch(gpu.stream, gpu.nothing, &config, NULL, 0), "at most 4224 ");
  config.grid[0] = 4224;
  OK(cuhold_launch(gpu.stream, gpu.nothing, &config, NULL, 0));
  release(held);
  OK(cuhold_stream_wait(gpu.stream, PATIENCE_MS));
  EQUAL(sim_count("calls:cuOccupancyMaxActiveBlocksPerMultiprocessor"), before);
  finish(gpu.instance);
}

static cuhold_status launch_clusters(const rig *gpu, cuhold_kernel kernel, uint32_t blocks, uint32_t cluster,
                                     cuhold_buffer out) {
  cuhold_launch_config config = cuhold_launch_1d(blocks, 1);
  config.cluster[0] = cluster, config.cluster[1] = config.cluster[2] = cluster != 0;
  return cuhold_launch(gpu->stream, kernel, &config, ARGS(cuhold_arg_buffer(out)));
}

TEST(blocks_of_a_cluster_share_memory_as_launched_or_as_declared, ANY) {
  rig gpu = open_rig();
  if (properties_of(gpu.device).compute_major < 9) skip("needs compute capability 9.0");
  cuhold_module module = compile_file(&gpu, "groups.cu");
  cuhold_kernel any = new_kernel(module, "neighbours"), pairs = new_kernel(module, "pairs");
  cuhold_buffer out = new_buffer(gpu.device, 64);
  OK(launch_clusters(&gpu, any, 8, 4, out));
  check_contents(gpu.stream, out, 0, (uint32_t[]){1, 2, 3, 0, 5, 6, 7, 4}, 32);
  OK(launch_clusters(&gpu, pairs, 4, 0, out));
  check_contents(gpu.stream, out, 0, (uint32_t[]){1, 0, 3, 2}, 16);
  OK(launch_clusters(&gpu, any, 8, 8, out));
  check_contents(gpu.stream, out, 0, (uint32_t[]){1, 2, 3, 4, 5, 6, 7, 0}, 32);
  OK(launch_clusters(&gpu, pairs, 4, 2, out));
  check_contents(gpu.stream, out, 0, (uint32_t[]){1, 0, 3, 2}, 16);

  INVALID(launch_clusters(&gpu, any, 6, 4, out), "[6, 1, 1]", "not a multiple");
  INVALID(launch_clusters(&gpu, any, 9, 9, out), "1 to 8 blocks");
  INVALID(launch_clusters(&gpu, pairs, 4, 4, out), "\"pairs\"", "requires [2, 1, 1]");
  INVALID(launch_clusters(&gpu, pairs, 3, 0, out), "not a multiple");
  cuhold_launch_config partly_zero = cuhold_launch_1d(2, 1);
  partly_zero.cluster[0] = 2;
  INVALID(cuhold_launch(gpu.stream, any, &partly_zero, ARGS(cuhold_arg_buffer(out))), "[2, 0, 0]");
  check_usable(&gpu);
  finish(gpu.instance);
}

TEST(a_config_of_the_first_size_is_read_no_further_and_unknown_parts_are_refused, ANY) {
  rig gpu = open_rig();
  cuhold_buffer values = new_buffer(gpu.device, 12);
  const cuhold_arg args[] = {cuhold_arg_buffer(values), cuhold_arg_i32(5), cuhold_arg_i32(3)};
  cuhold_launch_config config = cuhold_launch_1d(3, 1);
  config.struct_size = 40;
  memset((char *)&config + 40, 0xff, sizeof config - 40);
  OK(cuhold_launch(gpu.stream, gpu.add, &config, args, 3));
  check_contents(gpu.stream, values, 0, (int32_t[]){5, 5, 5}, 12);
  config.struct_size = 32;
  INVALID(cuhold_launch(gpu.stream, gpu.add, &config, args, 3), "struct_size");
  config = cuhold_launch_1d(3, 1);
  config.flags = 2;
  INVALID(cuhold_launch(gpu.stream, gpu.add, &config, args, 3), "flags");
  config.flags = 0, config.reserved = 1;
  INVALID(cuhold_launch(gpu.stream, gpu.add, &config, args, 3), "reserved");
  finish(gpu.instance);
}
