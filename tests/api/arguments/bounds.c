// What kernels declare of their launches, in each form of image: blocks, clusters, and parameters' alignment.
#include "arguments.h"

// The simulated driver runs only the first two. Of the fatbin it runs the PTX, while cuhold reads the cubin.
static const char *const IMAGES[] = {"bounds.ptx", "bounds.fatbin", "bounds.cubin", "bounds-lz4.fatbin",
                                     "bounds-zstd.fatbin"};

static void for_each_image(void (*check)(const rig *gpu, const char *path)) {
  rig gpu = open_rig();
  cuhold_device_info device = properties_of(gpu.device);
  if (device.compute_major != 9 || device.driver_version < 13000) skip("needs compute capability 9.0 and CUDA 13");
  for (size_t i = 0; i < (simulated ? 2 : COUNT(IMAGES)); i++) check(&gpu, text("tests/api/arguments/%s", IMAGES[i]));
  finish(gpu.instance);
}

static cuhold_launch_config shape(uint32_t grid, uint32_t block_x, uint32_t block_y) {
  cuhold_launch_config config = CUHOLD_LAUNCH_CONFIG_INIT;
  config.grid[0] = grid, config.block[0] = block_x, config.block[1] = block_y;
  return config;
}

static cuhold_launch_config in_clusters(cuhold_launch_config config, uint32_t x, uint32_t y) {
  config.cluster[0] = x, config.cluster[1] = y, config.cluster[2] = 1;
  return config;
}

static cuhold_launch_config cooperative(cuhold_launch_config config) {
  config.flags = CUHOLD_LAUNCH_COOPERATIVE;
  return config;
}

static void check_refused(const rig *gpu, cuhold_kernel kernel, cuhold_launch_config config, const char *why) {
  INVALID(cuhold_launch(gpu->stream, kernel, &config, ARGS(cuhold_arg_null())), why);
}

// `seen` is the grid's width in blocks, the block's threads and the cluster's blocks.
static void check_runs(const rig *gpu, cuhold_kernel kernel, cuhold_launch_config config, const uint32_t seen[3]) {
  cuhold_buffer out = new_buffer(gpu->device, 12);
  OK(cuhold_launch(gpu->stream, kernel, &config, ARGS(cuhold_arg_buffer(out))));
  check_contents(gpu->stream, out, 0, seen, 12);
}

static void check_bounds(const rig *gpu, const char *path) {
  cuhold_module module = new_module(gpu->device, path);
  cuhold_kernel sized = new_kernel(module, "sized"), bounded = new_kernel(module, "bounded");
  cuhold_kernel clustered = new_kernel(module, "clustered");
  uint32_t threads, blocks;
  check_refused(gpu, sized, shape(1, 32, 1), "requires [32, 2, 1]");
  check_refused(gpu, sized, shape(1, 64, 1), "requires [32, 2, 1]");
  check_refused(gpu, bounded, shape(1, 43, 3), "allows 128");
  check_refused(gpu, bounded, in_clusters(shape(5, 1, 1), 5, 1), "1 to 4 blocks");
  check_refused(gpu, clustered, shape(2, 1, 1), "must give a cluster");
  check_runs(gpu, sized, shape(3, 32, 2), (uint32_t[]){3, 64, 1});
  check_runs(gpu, bounded, in_clusters(shape(8, 16, 8), 4, 1), (uint32_t[]){8, 128, 4});
  check_runs(gpu, clustered, in_clusters(shape(6, 1, 1), 3, 1), (uint32_t[]){6, 1, 3});
  OK(cuhold_kernel_occupancy(sized, 0, 0, &threads, &blocks));
  EQUAL(threads, 64);
  OK(cuhold_kernel_occupancy(clustered, 32, 0, &threads, &blocks));
}

TEST(the_call_refuses_a_block_or_cluster_that_the_kernel_does_not_allow, ANY) { for_each_image(check_bounds); }

static void check_grid_of_clusters(const rig *gpu, const char *path) {
  cuhold_kernel fours = new_kernel(new_module(gpu->device, path), "sized_in_fours");
  const uint32_t seen[] = {6, 64, 4};
  check_runs(gpu, fours, shape(3, 32, 2), seen);
  check_runs(gpu, fours, shape(3, 1, 1), seen);
  check_runs(gpu, fours, in_clusters(shape(3, 32, 2), 2, 2), seen);
  check_runs(gpu, fours, cooperative(shape(3, 32, 2)), seen);
  check_refused(gpu, fours, in_clusters(shape(3, 32, 2), 1, 1), "requires [2, 2, 1]");

  cuhold_launch_config tall = shape(1, 32, 2);
  tall.grid[1] = 32767;
  OK(cuhold_launch_check(gpu->stream, fours, &tall, ARGS(cuhold_arg_null())));
  tall.grid[1]++;
  check_refused(gpu, fours, tall, "at most [1073741823, 32767, 65535]");

  uint32_t threads, blocks;
  OK(cuhold_kernel_occupancy(fours, 0, 0, &threads, &blocks));
  check_refused(gpu, fours, cooperative(shape(blocks / 4 + 1, 1, 1)), text("at most %u at once with 64", blocks));
}

TEST(the_grid_of_a_kernel_with_a_block_size_counts_clusters, ANY) { for_each_image(check_grid_of_clusters); }

static cuhold_pool pool_with(cuhold_instance instance, const char *path) {
  cuhold_pool_options options = {.struct_size = sizeof options, .ordinals = &(uint32_t){0}, .ordinal_count = 1};
  cuhold_pool pool;
  blob image = read_file(path);
  OK(cuhold_pool_create(instance, &options, &pool));
  OK(cuhold_pool_load(pool, image.data, image.bytes));
  free(image.data);
  return pool;
}

// Runs a job that has one output, and gives its first word.
static uint32_t first_word_of(cuhold_job job, cuhold_run run) {
  cuhold_ticket ticket;
  uint32_t word;
  run.struct_size = sizeof run, run.output_bytes = (uint64_t[]){12}, run.output_count = 1;
  OK(cuhold_job_submit(job, &run, PATIENCE_MS, &ticket));
  OK(cuhold_ticket_wait(ticket, PATIENCE_MS));
  OK(cuhold_ticket_read(ticket, 0, 0, &word, sizeof word));
  return word;
}

static void check_job(const rig *gpu, const char *path) {
  cuhold_pool pool = pool_with(gpu->instance, path);
  cuhold_job job;
  cuhold_launch_config config = shape(3, 32, 1);
  const cuhold_step step = {"sized_in_fours", &config, ARGS(cuhold_arg_output(0))};
  INVALID(cuhold_job_create(pool, &step, 1, &job), "requires [32, 2, 1]");
  config = cooperative(shape(100000, 32, 2));
  INVALID(cuhold_job_create(pool, &step, 1, &job), "cooperative", "400000 blocks");
  config = shape(3, 32, 2);
  OK(cuhold_job_create(pool, &step, 1, &job));
  EQUAL(first_word_of(job, (cuhold_run){0}), 6);
  EQUAL(first_word_of(job, (cuhold_run){.grids = (uint32_t[]){5, 1, 1}, .grid_count = 1}), 10);
  OK(cuhold_close(job.id));
  OK(cuhold_close(pool.id));
}

TEST(a_step_of_a_job_is_checked_and_launched_as_its_kernel_declares, ANY) { for_each_image(check_job); }

// The driver marks the end with an error, which compute-sanitizer reports.
TEST(a_load_of_a_cubin_never_asks_for_a_parameter_past_the_last, SIM) {
  rig gpu = open_rig();
  int64_t before = sim_count("calls:cuFuncGetParamInfo");
  new_module(gpu.device, MEAN_FATBIN);
  EQUAL(sim_count("calls:cuFuncGetParamInfo") - before, 4);
  finish(gpu.instance);
}

#define ALIGNED "tests/api/arguments/aligned.ptx"

static void pass_aligned_parameters(void) {
  rig gpu = open_rig();
  cuhold_kernel kernel = new_kernel(new_module(gpu.device, ALIGNED), "aligned");
  cuhold_buffer out = new_buffer(gpu.device, 4);
  const uint32_t words[16] = {[15] = 7000};
  const cuhold_arg line = cuhold_arg_struct(words, sizeof words, NULL, 0);
  const cuhold_launch_config one = shape(1, 1, 1), configs[] = {one, cooperative(one), in_clusters(one, 1, 1)};
  for (uint8_t i = 0; i < (properties_of(gpu.device).compute_major >= 9 ? 3 : 2); i++) {
    OK(cuhold_launch(gpu.stream, kernel, &configs[i], ARGS(cuhold_arg_u8(i + 1), line, cuhold_arg_buffer(out))));
    EQUAL(first_int(gpu.stream, out), 7001 + i);
  }

  // The first run makes a graph, and the later ones update it.
  cuhold_job job;
  const cuhold_step step = {"aligned", &one, ARGS(cuhold_arg_scalar(0), line, cuhold_arg_output(0))};
  OK(cuhold_job_create(pool_with(gpu.instance, ALIGNED), &step, 1, &job));
  for (uint8_t i = 1; i <= 20; i++)
    EQUAL(first_word_of(job, (cuhold_run){.scalars = (cuhold_arg[]){cuhold_arg_u8(i)}, .scalar_count = 1}), 7000 + i);
  if (simulated) EQUAL(sim_count("calls:cuGraphLaunch"), 20);
  if (simulated) CHECK(sim_count("calls:cuGraphExecKernelNodeSetParams_v2") > 0);
  finish(gpu.instance);
}

TEST(a_parameter_aligned_above_16_bytes_arrives, ANY) { pass_aligned_parameters(); }

TEST(a_parameter_aligned_above_16_bytes_arrives_under_a_driver_that_gives_no_offsets, SIM) {
  setenv("CUHOLD_SIM_VERSION", "12000", 1);
  pass_aligned_parameters();
}
