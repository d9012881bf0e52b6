/* What a kernel declares of its launches, and the limit of a cooperative grid. The cases print what they find. */
#include "conformance.h"

enum { MULTIPROCESSORS = 16, COMPUTE_MAJOR = 75, MAX_SHARED_OPT_IN = 97 };
enum { FUNCTION_MAX_THREADS = 0, FUNCTION_NEEDS_CLUSTER = 10, FUNCTION_CLUSTER_WIDTH = 11, FUNCTION_CLUSTER_HEIGHT };

/* Pinned. Most kernels of bounds.cu put in it the grid's width, the block's threads and the cluster's blocks. */
static unsigned *out;

static int device_attribute(int attribute) {
    int value;
    OK(cuDeviceGetAttribute(&value, attribute, 0));
    return value;
}

static int function_attribute(const char *name, int attribute) {
    int value;
    OK(cuFuncGetAttribute(&value, attribute, kernel(name)));
    return value;
}

static void prepare(void) {
    static char text[1 << 14];
    need_driver(13000);
    open_context();
    if (device_attribute(COMPUTE_MAJOR) != 9) skip("needs compute capability 9.0");
    FILE *file = fopen("tests/api/arguments/bounds.ptx", "r");
    OK(!file || !fread(text, 1, sizeof text - 1, file) || fclose(file));
    OK(cuModuleLoadData(&gpu.module, text));
    OK(cuMemHostAlloc((void **)&out, 12, 0));
}

static launch_config shape(unsigned grid, unsigned block_x, unsigned block_y) {
    return (launch_config){.grid = {grid, 1, 1}, .block = {block_x, block_y, 1}};
}

static launch_config with(launch_config config, launch_attribute *attributes, unsigned count) {
    config.attributes = attributes, config.count = count;
    return config;
}

static CUresult run(const char *name, launch_config config) {
    memset(out, 0, 12);
    CUresult result = cuLaunchKernelEx(&config, kernel(name), (void *[]){&out}, NULL);
    OK(cuCtxSynchronize());
    return result;
}

static void expect_seen(const char *how, CUresult result, unsigned width, unsigned threads, unsigned cluster) {
    printf("%s: result %u, width %u, threads %u, cluster %u\n", how, result, out[0], out[1], out[2]);
    CHECK(result == 0 && out[0] == width && out[1] == threads && out[2] == cluster);
    memset(out, 0, 12);
}

/* Runs a graph of one node, which is made as `first` and then updated to `second`. */
static CUresult run_as_graph(kernel_node first, kernel_node second) {
    CUgraph graph;
    CUgraphNode node;
    CUgraphExec executable;
    OK(cuGraphCreate(&graph, 0));
    CUresult result = cuGraphAddKernelNode_v2(&node, graph, NULL, 0, &first);
    if (!result) result = cuGraphInstantiateWithFlags(&executable, graph, 0);
    if (!result) result = cuGraphExecKernelNodeSetParams_v2(executable, node, &second);
    if (!result) result = cuGraphLaunch(executable, NULL);
    OK(cuCtxSynchronize());
    return result;
}

CASE(parameters_are_aligned_in_a_bank_where_they_start_at_0x210) {
    prepare();
    const size_t wanted[] = {0, 0x240 - 0x210, 0x280 - 0x210};
    for (size_t i = 0, offset, size; i < LENGTH(wanted); i++) {
        OK(cuFuncGetParamInfo(kernel("aligned"), i, &offset, &size));
        EXPECT(offset, wanted[i]);
    }
    unsigned line[16] = {[15] = 7000};
    OK(cuLaunchKernel(kernel("aligned"), 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&(char){1}, line, &out}, NULL));
    OK(cuCtxSynchronize());
    EXPECT(out[0], 7001);

    kernel_node first = {kernel("aligned"), {1, 1, 1}, {1, 1, 1}, .params = (void *[]){&(char){2}, line, &out}};
    kernel_node second = first;
    second.params = (void *[]){&(char){3}, line, &out};
    OK(run_as_graph(first, second));
    EXPECT(out[0], 7003);
}

CASE(a_kernel_with_a_block_size_is_launched_by_its_number_of_clusters) {
    prepare();
    const char *name = "sized_in_fours";
    launch_attribute cooperative = {LAUNCH_COOPERATIVE, {1}};
    EXPECT(function_attribute(name, FUNCTION_CLUSTER_WIDTH), 2);
    EXPECT(function_attribute(name, FUNCTION_CLUSTER_HEIGHT), 2);
    CHECK(function_attribute(name, FUNCTION_MAX_THREADS) >= 64);

    /* A block of 1 stands for the declared one. cuhold relies on these four. */
    expect_seen("cuLaunchKernelEx", run(name, shape(3, 1, 1)), 6, 64, 4);
    expect_seen("cooperative", run(name, with(shape(3, 1, 1), &cooperative, 1)), 6, 64, 4);
    CUresult result = cuLaunchKernel(kernel(name), 3, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&out}, NULL);
    OK(cuCtxSynchronize());
    expect_seen("cuLaunchKernel", result, 6, 64, 4);
    kernel_node first = {kernel(name), {3, 1, 1}, {1, 1, 1}, .params = (void *[]){&out}}, second = first;
    second.grid[0] = 5;
    expect_seen("graph", run_as_graph(first, second), 10, 64, 4);

    expect_seen("with the block given", run(name, shape(3, 32, 2)), 6, 64, 4);
    CHECK(run(name, shape(3, 64, 1)) != 0);
    launch_config tall = shape(1, 1, 1);
    tall.grid[1] = 32768;
    CHECK(run(name, tall) != 0);
}

CASE(a_kernel_may_bound_its_blocks_and_its_clusters_or_insist_on_clusters) {
    prepare();
    launch_attribute fours = {LAUNCH_CLUSTER, {4, 1, 1}}, fives = {LAUNCH_CLUSTER, {5, 1, 1}};
    EXPECT(function_attribute("bounded", FUNCTION_MAX_THREADS), 128);
    EXPECT(function_attribute("bounded", FUNCTION_NEEDS_CLUSTER), 0);
    expect_seen("within its bounds", run("bounded", with(shape(20, 16, 8), &fours, 1)), 20, 128, 4);
    CHECK(run("bounded", shape(20, 43, 3)) != 0);
    CHECK(run("bounded", with(shape(20, 1, 1), &fives, 1)) != 0);

    EXPECT(function_attribute("clustered", FUNCTION_NEEDS_CLUSTER), 1);
    expect_seen("in clusters", run("clustered", with(shape(20, 1, 1), &fives, 1)), 20, 1, 5);
    CHECK(run("clustered", shape(20, 1, 1)) != 0);
}

/* The blocks that the GPU holds, by the driver's occupancy. */
static unsigned resident(const char *name, launch_config config) {
    int blocks;
    OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel(name), config.block[0], config.shared));
    return blocks * device_attribute(MULTIPROCESSORS);
}

CASE(a_cooperative_grid_may_have_the_blocks_that_are_resident_and_no_more) {
    prepare();
    int most = device_attribute(MAX_SHARED_OPT_IN);
    OK(cuFuncSetAttribute(kernel("bounded"), FUNCTION_MAX_DYNAMIC_SHARED, most));
    /* With 1 KiB reserved for each block, 7 blocks of 32256 bytes fit in 228 KiB, and one byte more is 128. */
    const unsigned cases[][3] = {{1, 0, 32}, {65, 0, 21}, {1, 32256, 7}, {1, 32257, 6}, {1, most, 1}};
    launch_attribute cooperative = {LAUNCH_COOPERATIVE, {1}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        launch_config config = with(shape(1, cases[i][0], 1), &cooperative, 1);
        config.shared = cases[i][1];
        config.grid[0] = resident("bounded", config);
        EXPECT(config.grid[0], cases[i][2] * device_attribute(MULTIPROCESSORS));
        EXPECT(run("bounded", config), 0);
        config.grid[0]++;
        EXPECT(run("bounded", config), COOPERATIVE_LAUNCH_TOO_LARGE);
    }
}

/* Clusters may leave multiprocessors unused, so a GPU may take fewer. The simulated one does not. */
CASE(a_cooperative_grid_of_clusters_may_have_no_more_blocks_than_are_resident) {
    prepare();
    int most = device_attribute(MAX_SHARED_OPT_IN);
    OK(cuFuncSetAttribute(kernel("clustered"), FUNCTION_MAX_DYNAMIC_SHARED, most));
    const unsigned shared[] = {0, 70000, most};
    for (unsigned size = 1; size <= 8; size++) {
        for (size_t i = 0; i < LENGTH(shared); i++) {
            launch_attribute both[] = {{LAUNCH_COOPERATIVE, {1}}, {LAUNCH_CLUSTER, {size, 1, 1}}};
            launch_config config = with(shape(1, 1, 1), both, 2);
            config.shared = shared[i];
            unsigned limit = resident("clustered", config);
            config.grid[0] = limit / size * size + size;
            while (config.grid[0] > 0 && run("clustered", config) != 0) config.grid[0] -= size;
            printf("clusters of %u with %u shared bytes: %u blocks are taken, of %u\n", size, shared[i], config.grid[0],
                   limit);
            CHECK(config.grid[0] > 0 && config.grid[0] <= limit);
        }
    }
}
