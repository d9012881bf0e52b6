/* The kernels of compiled.cu as NVRTC 13 compiles them, and the ways to launch them that go beyond cuLaunchKernel. */
#include "conformance.h"

#define ARGUMENTS(...) ((void *[]){__VA_ARGS__})

/* Pinned, so that kernels and checks use it in place. */
static union {
    unsigned words[4096];
    int integers[4096];
    float singles[4096];
    double doubles[2048];
} *memory;

static int device_attribute(int attribute) {
    int value;
    OK(cuDeviceGetAttribute(&value, attribute, 0));
    return value;
}

static void prepare(void) {
    static char text[1 << 17];
    need_driver(13000);
    open_context();
    if (device_attribute(75) < 9) skip("needs compute capability 9.0");
    FILE *file = fopen("tests/driver/conformance/compiled.ptx", "r");
    OK(!file || !fread(text, 1, sizeof text - 1, file) || fclose(file));
    OK(cuModuleLoadData(&gpu.module, text));
    OK(cuMemHostAlloc((void **)&memory, sizeof *memory, 0));
}

static CUresult run_with(launch_config config, const char *name, void **arguments) {
    CUresult result = cuLaunchKernelEx(&config, kernel(name), arguments, NULL);
    OK(cuCtxSynchronize());
    return result;
}

static launch_config line(unsigned blocks, unsigned threads) {
    return (launch_config){.grid = {blocks, 1, 1}, .block = {threads, 1, 1}};
}

static void expect_doubles(const double *wanted, size_t count, double error) {
    for (size_t i = 0; i < count; i++)
        if (!CHECK(memory->doubles[i] >= wanted[i] - error && memory->doubles[i] <= wanted[i] + error))
            fprintf(stderr, "  value %zu is %.17g, not %.17g\n", i, memory->doubles[i], wanted[i]);
}

static void pass_every_kind_of_argument(void) {
    struct {
        char tag;
        double scale;
        short steps[3];
        const int *numbers;
    } mixed = {7, 0.5, {10, 20, -30}, &memory->integers[100]};
    memory->integers[100] = 1000;
    void **arguments =
        ARGUMENTS(&memory, &(int8_t){-3}, &(uint8_t){200}, &(int16_t){-300}, &(uint16_t){60000}, &(int32_t){-70000},
                  &(uint32_t){4000000000}, &(int64_t){-5000000000}, &(bool){true}, &(uint16_t){0xc100}, &mixed);
    OK(run_with(line(1, 1), "arguments", arguments));
    expect_doubles((double[]){-3, 200, -300, 60000, -70000, 4e9, -5e9, 1, -2.5, 992}, 10, 0);
}

static void compute_numbers(void) {
    OK(run_with(line(1, 1), "numbers", ARGUMENTS(&memory, &(float){2.5f}, &(uint64_t){3ull << 40})));
    const double wanted[] = {12.182494, 0.9162907, 0.6324555, 0.5984721, 0.9866143, 7.25,  -0.9500044,
                             2050,      957.25,    258,       9 << 16,   220241,    55};
    expect_doubles(wanted, LENGTH(wanted), 1e-5);
}

static void sum_through_warps_and_shared_memory(void) {
    int count = 300, *integers = memory->integers + 2;
    double *doubles = memory->doubles + 1;
    for (int i = -1; i < count; i++) doubles[i] = i < 0 ? 0 : i + 0.5;
    OK(run_with(line(3, 128), "_Z3sumIdEvPKT_iPS0_", ARGUMENTS(&doubles, &count, &memory)));
    expect_doubles((double[]){45000}, 1, 0);
    for (int i = -2; i < count; i++) integers[i] = i < 0 ? 0 : -i;
    OK(run_with(line(5, 64), "_Z3sumIiEvPKT_iPS0_", ARGUMENTS(&integers, &count, &memory)));
    EXPECT(memory->integers[0], -44850);
}

static void exchange_between_lanes(void) {
    OK(run_with(line(1, 64), "lanes", ARGUMENTS(&memory)));
    for (unsigned t = 0; t < 64; t++) {
        const unsigned wanted[] = {t / 8 * 8 + 3,
                                   t % 16 < 2 ? t : t - 2,
                                   t ^ 5,
                                   t < 32 ? 0x49249249 : 0x92492492,
                                   t < 32 ? 2 : 1,
                                   0xfu << (t & 28),
                                   (t | 31) * (t | 31),
                                   13,
                                   (t & 32) + (t % 2 ? 1 : 30),
                                   t / 4 * 4 + 2};
        for (size_t i = 0; i < LENGTH(wanted); i++) EXPECT(memory->words[10 * t + i], wanted[i]);
    }
}

static void multiply_in_tiles(void) {
    int n = 13, wrong = 0;
    float *a = memory->singles, *b = a + n * n, *c = b + n * n;
    for (int i = 0; i < 2 * n * n; i++) a[i] = i * i % 11 - 5;
    OK(run_with((launch_config){.grid = {2, 2, 1}, .block = {8, 8, 1}}, "product", ARGUMENTS(&a, &b, &c, &n)));
    for (int i = 0; i < n * n; i++) {
        float wanted = 0;
        for (int k = 0; k < n; k++) wanted += a[i / n * n + k] * b[k * n + i % n];
        wrong += c[i] != wanted;
    }
    EXPECT(wrong, 0);
}

static void filter_with_module_variables(void) {
    CUdeviceptr weights, counter;
    size_t size;
    unsigned *out = memory->words + 3, done;
    EXPECT(cuModuleGetGlobal_v2(&weights, &size, gpu.module, "missing"), NOT_FOUND);
    OK(cuModuleGetGlobal_v2(&weights, &size, gpu.module, "weights"));
    EXPECT(size, 12);
    OK(cuModuleGetGlobal_v2(&counter, NULL, gpu.module, "pixels_done"));
    OK(cuMemcpyHtoD_v2(weights, (float[]){0.25f, 0.5f, 1}, size));
    memcpy(memory, (unsigned[]){0x01020010, 0x03040040, 0x050600f0}, 12);
    OK(run_with(line(1, 3), "blur", ARGUMENTS(&memory, &out, &(int){3})));
    EXPECT(out[0], 0x00fd014c);
    EXPECT(out[1], 0x01fb03ff);
    EXPECT(out[2], 0x02f905ff);
    OK(cuMemcpyDtoH_v2(&done, counter, sizeof done));
    EXPECT(done, 1003);
}

CASE(compiled_kernels_compute_what_the_host_does) {
    prepare();
    pass_every_kind_of_argument();
    compute_numbers();
    sum_through_warps_and_shared_memory();
    exchange_between_lanes();
    multiply_in_tiles();
    filter_with_module_variables();
}

static int resident(const char *name, int threads, size_t shared) {
    int blocks;
    OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel(name), threads, shared));
    return blocks;
}

static size_t shared_for(int threads) { return 400 * (size_t)threads; }

static void opt_in_to_more_shared_memory(void) {
    CUfunction reverse = kernel("reverse");
    int most = device_attribute(97), value, blocks, threads;
    unsigned count = most / 4;
    launch_config config = line(1, 64);
    config.shared = most;
    OK(cuFuncGetAttribute(&value, FUNCTION_MAX_DYNAMIC_SHARED, reverse));
    EXPECT(value, 48 << 10);
    EXPECT(run_with(config, "reverse", ARGUMENTS(&memory, &count)), INVALID_VALUE);
    EXPECT(resident("reverse", 64, most), 0);
    EXPECT(resident("reverse", 256, 0), device_attribute(39) / 256);

    OK(cuOccupancyMaxPotentialBlockSize(&blocks, &threads, reverse, NULL, 0, 512));
    EXPECT(threads, 512);
    EXPECT(blocks, resident("reverse", 512, 0) * device_attribute(16));
    OK(cuOccupancyMaxPotentialBlockSize(&blocks, &threads, reverse, shared_for, 0, 0));
    CHECK(threads > 0 && shared_for(threads) <= 48 << 10);

    EXPECT(cuFuncSetAttribute(reverse, FUNCTION_MAX_DYNAMIC_SHARED, most + 1), INVALID_VALUE);
    OK(cuFuncSetAttribute(reverse, FUNCTION_MAX_DYNAMIC_SHARED, most));
    EXPECT(resident("reverse", 64, most), 1);
    OK(run_with(config, "reverse", ARGUMENTS(&memory, &count)));
    EXPECT(memory->words[63], count - 64);
}

static launch_config with(launch_attribute *attribute, unsigned blocks) {
    launch_config config = line(blocks, 32);
    config.attributes = attribute, config.count = 1;
    return config;
}

static void expect_rotated(unsigned blocks, unsigned ring) {
    unsigned wrong = 0;
    for (unsigned i = 0; i < blocks; i++) wrong += memory->words[i] != 7 * (i / ring * ring + (i + 1) % ring);
    EXPECT(wrong, 0);
    memset(memory, 0, sizeof *memory);
}

static void synchronise_a_grid(void) {
    launch_attribute cooperative = {LAUNCH_COOPERATIVE, {1}};
    unsigned processors = device_attribute(16), most = resident("across_the_grid", 32, 0) * processors;
    EXPECT(run_with(with(&cooperative, most + 1), "across_the_grid", ARGUMENTS(&memory)), COOPERATIVE_LAUNCH_TOO_LARGE);
    OK(run_with(with(&cooperative, 2 * processors), "across_the_grid", ARGUMENTS(&memory)));
    expect_rotated(2 * processors, 2 * processors);

    CUgraph graph;
    CUgraphNode node;
    CUgraphExec executable;
    kernel_node launch = {kernel("across_the_grid"), {5, 1, 1}, {32, 1, 1}, .params = ARGUMENTS(&memory)};
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddKernelNode_v2(&node, graph, NULL, 0, &launch));
    OK(cuGraphKernelNodeSetAttribute(node, cooperative.kind, cooperative.value));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(cuGraphLaunch(executable, NULL));
    OK(cuCtxSynchronize());
    expect_rotated(5, 5);
}

static void synchronise_clusters(void) {
    launch_attribute fours = {LAUNCH_CLUSTER, {4, 1, 1}}, huge = {LAUNCH_CLUSTER, {16, 1, 1}};
    CHECK(run_with(with(&fours, 6), "across_the_cluster", ARGUMENTS(&memory)) != 0);
    CHECK(run_with(with(&huge, 16), "across_the_cluster", ARGUMENTS(&memory)) != 0);
    OK(run_with(with(&fours, 12), "across_the_cluster", ARGUMENTS(&memory)));
    expect_rotated(12, 4);

    CHECK(run_with(with(&fours, 4), "in_pairs", ARGUMENTS(&memory)) != 0);
    OK(run_with(line(6, 1), "in_pairs", ARGUMENTS(&memory)));
    for (unsigned i = 0; i < 6; i++) EXPECT(memory->words[i], i / 2 * 10 + i % 2);
}

CASE(launches_take_more_shared_memory_whole_grids_and_clusters) {
    prepare();
    opt_in_to_more_shared_memory();
    synchronise_a_grid();
    synchronise_clusters();
}

/* On hardware the outcome is undefined. */
SIMULATED_CASE(a_grid_that_was_not_launched_as_a_whole_traps_where_it_would_synchronise) {
    prepare();
    OK(cuLaunchKernel(kernel("across_the_grid"), 2, 1, 1, 32, 1, 1, 0, NULL, ARGUMENTS(&memory), NULL));
    CHECK(cuCtxSynchronize() != 0);
}
