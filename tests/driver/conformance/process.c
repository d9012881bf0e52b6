/* Initialisation, finding devices, exit and fork. */
#include "conformance.h"

#include <pthread.h>
#include <sys/mman.h>

static void *shared_page(void) {
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    OK(page == MAP_FAILED);
    return page;
}

CASE(devices_are_described_only_after_init) {
    int value, count;
    const char *text;
    OK(cuDriverGetVersion(&value));
    CHECK(value >= 12000);
    OK(cuGetErrorName(ILLEGAL_ADDRESS, &text));
    EXPECT(strcmp(text, "CUDA_ERROR_ILLEGAL_ADDRESS"), 0);
    OK(cuGetErrorString(OUT_OF_MEMORY, &text));
    EXPECT(strcmp(text, "out of memory"), 0);
    EXPECT(cuGetErrorName(54321, &text), INVALID_VALUE);
    CHECK(text == NULL);
    EXPECT(cuDeviceGetCount(&count), NOT_INITIALIZED);

    OK(cuInit(0));
    OK(cuDeviceGetCount(&count));
    EXPECT(cuDeviceGet(&value, count), INVALID_DEVICE);
    char name[256];
    OK(cuDeviceGetName(name, sizeof name, 0));
    EXPECT(strstr(name, "simulated") != NULL, sim_count != NULL);
    /* Threads, block and grid extents, shared memory, warp size and unified addressing: the same on every GPU. */
    const int limits[][2] = {{1, 1024},  {2, 1024},  {3, 1024},  {4, 64},  {5, INT32_MAX},
                             {6, 65535}, {7, 65535}, {8, 49152}, {10, 32}, {41, 1}};
    for (size_t i = 0; i < LENGTH(limits); i++) {
        OK(cuDeviceGetAttribute(&value, limits[i][0], 0));
        EXPECT(value, limits[i][1]);
    }
    EXPECT(cuDeviceGetAttribute(&value, 9999, 0), INVALID_VALUE);
}

static struct listing {
    CUresult result;
    int count;
    unsigned char uuid[16];
} *listing;

static void list_devices(void) {
    listing->result = cuInit(0);
    if (listing->result != 0) return;
    OK(cuDeviceGetCount(&listing->count));
    OK(cuDeviceGetUuid_v2(listing->uuid, 0));
}

static void expect_visible(const char *variable, CUresult wanted) {
    setenv("CUDA_VISIBLE_DEVICES", variable, 1);
    OK(in_child(list_devices));
    if (!EXPECT(listing->result, wanted)) fprintf(stderr, "  with CUDA_VISIBLE_DEVICES='%s'\n", variable);
}

CASE(visible_devices_are_parsed_leniently) {
    listing = shared_page();
    unsetenv("CUDA_VISIBLE_DEVICES");
    OK(in_child(list_devices));
    OK(listing->result);
    if (listing->count != 1) skip("needs exactly one GPU");

    char both[64] = "0,GPU-", *uuid = both + 2;
    for (int i = 0; i < 16; i++)
        sprintf(uuid + strlen(uuid), i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", listing->uuid[i]);
    const char *shown[] = {"00", " 0", "0abc", "0,1", "0,x", uuid, both}, *hidden[] = {"", "-1", "1,0", "all"};
    for (size_t i = 0; i < LENGTH(shown); i++) expect_visible(shown[i], 0);
    for (size_t i = 0; i < LENGTH(hidden); i++) expect_visible(hidden[i], NO_DEVICE);
    expect_visible("0,0", INVALID_DEVICE);
    uuid[12] = '\0';
    expect_visible(uuid, 0);
    memcpy(uuid, "gpu", 3);
    expect_visible(uuid, NO_DEVICE);
}

static void registered_after_init(void) {
    EXPECT(cuMemFree_v2(allocate(64)), 0);
}

static void registered_before_init(void) {
    CUdeviceptr address;
    MISUSE(cuMemAlloc_v2(&address, 64), DEINITIALIZED);
    MISUSE(cuDevicePrimaryCtxRelease_v2(0), DEINITIALIZED);
    if (sim_count) EXPECT(sim_count("late_calls", -1), 2);
    _exit(verdict());
}

CASE(teardown_at_exit_is_registered_by_init) {
    atexit(registered_before_init);
    open_context();
    atexit(registered_after_init);
    /* Only the first handler can make this a pass. */
    exit(1);
}

static void *load_a_module(void *context) {
    CUmodule module;
    OK(cuCtxSetCurrent(context));
    OK(cuModuleLoadData(&module, kernels_ptx));
    return NULL;
}

static void expect_one_violation(void) {
    VIOLATIONS(1);
    _exit(verdict());
}

/* The real driver's compiler crashes. */
SIMULATED_CASE(teardown_while_a_module_is_compiled_is_a_violation) {
    pthread_t loader;
    atexit(expect_one_violation);
    open_context();
    sim_inject("cuModuleLoadData", 1, 0, CUHOLD_SIM_HANG);
    OK(pthread_create(&loader, NULL, load_a_module, gpu.context));
    EVENTUALLY(sim_count("injected", -1) == 1);
    exit(1);
}

static struct signals *survivor;

static void leave_a_kernel_running(void) {
    open_gpu();
    OK(cuMemHostRegister_v2(survivor, 4096, 0));
    gpu.signals = survivor;
    hold(gpu.stream, 2000);
}

CASE(exit_does_not_wait_for_a_kernel) {
    need_driver(12040);
    survivor = shared_page();
    EXPECT(in_child(leave_a_kernel_running), 0);
    EXPECT(survivor->started, 1);
    EXPECT(survivor->finished, 0);
}

static CUdeviceptr inherited;
static int *registered;

static void use_what_was_inherited(void) {
    int count;
    gpu.signals->go = *registered = 7;
    MISUSE(cuMemFree_v2(inherited), NOT_INITIALIZED);
    MISUSE(cuDevicePrimaryCtxRelease_v2(0), NOT_INITIALIZED);
    MISUSE(cuStreamSynchronize(gpu.stream), 0);
    EXPECT(cuDeviceGetCount(&count), NOT_INITIALIZED);
    _exit(verdict());
}

static void fail_to_init(void) {
    EXPECT(cuInit(0), NOT_INITIALIZED);
    _exit(verdict());
}

CASE(a_fork_is_spoilt_by_init_and_by_nothing_earlier) {
    need_driver(12040);
    EXPECT(in_child(open_context), 0);

    open_gpu();
    inherited = allocate(64);
    registered = aligned_alloc(4096, 4096);
    gpu.signals->go = *registered = 0;
    OK(cuMemHostRegister_v2(registered, 4096, 0));
    EXPECT(in_child(use_what_was_inherited), 0);
    EXPECT(gpu.signals->go, 7);
    EXPECT(*registered, 0);

    OK(cuDevicePrimaryCtxRelease_v2(0));
    EXPECT(in_child(fail_to_init), 0);
}
