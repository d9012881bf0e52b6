/* The simulator's own interface: settings, counters, injection, the report, and what it costs. */
#include "conformance.h"

#include <pthread.h>
#include <time.h>

SIMULATED_CASE(the_environment_describes_the_machine) {
    setenv("CUHOLD_SIM_DEVICES", "3", 1);
    setenv("CUDA_VISIBLE_DEVICES", "2,0", 1);
    setenv("CUHOLD_SIM_MEMORY", "1048576", 1);
    setenv("CUHOLD_SIM_VERSION", "12000", 1);
    setenv("CUHOLD_SIM_POOLS", "0", 1);
    EXPECT(sim_count("initialised", -1), 0);
    EXPECT(sim_count("no such counter", -1), -1);
    open_context();
    EXPECT(sim_count("initialised", -1), 1);

    int value;
    char name[64];
    OK(cuDeviceGetCount(&value));
    EXPECT(value, 2);
    OK(cuDeviceGetName(name, sizeof name, 0));
    CHECK(strstr(name, "GPU 2"));

    CUdeviceptr address = allocate(MIB);
    EXPECT(sim_count("allocated_bytes", 0), MIB);
    EXPECT(sim_count("allocated_bytes", 1), 0);
    EXPECT(cuMemAlloc_v2(&address, 1), OUT_OF_MEMORY);
    OK(cuDeviceGetAttribute(&value, 115, 0));
    EXPECT(value, 0);
    CUmemoryPool pool;
    EXPECT(cuMemPoolCreate(&pool, &(CUmemPoolProps){.allocation_type = 1, .location_type = 1}), NOT_SUPPORTED);

    EXPECT(cuModuleLoadData(&gpu.module, ".version 8.1\n.target sm_70\n.address_size 64\n"), UNSUPPORTED_PTX_VERSION);
    EXPECT(cuModuleLoadData(&gpu.module, "\177ELF"), NO_BINARY_FOR_GPU);
    OK(cuModuleLoadData(&gpu.module, kernels_ptx));
    MISUSE(cuFuncLoad(kernel("nothing")), NOT_SUPPORTED);
}

static atomic_int hung_result = -1;

static void *count_devices(void *unused) {
    int count;
    hung_result = cuDeviceGetCount(&count);
    return unused;
}

SIMULATED_CASE(injected_calls_fail_or_hang) {
    setenv("CUHOLD_SIM_INJECT", "cuInit:1:999:once", 1);
    EXPECT(cuInit(0), 999);
    open_context();
    CUdeviceptr address;
    sim_inject("cuMemAlloc_v2", 2, OUT_OF_MEMORY, CUHOLD_SIM_ONCE);
    for (int i = 1; i <= 3; i++) EXPECT(cuMemAlloc_v2(&address, 8), i == 2 ? OUT_OF_MEMORY : 0);
    EXPECT(sim_count("calls:cuMemAlloc_v2", -1), 3);
    EXPECT(sim_count("allocations", -1), 2);

    sim_inject(NULL, 2, ILLEGAL_ADDRESS, CUHOLD_SIM_ALWAYS);
    for (int i = 1; i <= 3; i++) EXPECT(cuCtxSynchronize(), i >= 2 ? ILLEGAL_ADDRESS : 0);
    sim_release();
    EXPECT(sim_count("injected", -1), 4);

    pthread_t thread;
    sim_inject("cuDeviceGetCount", 1, 0, CUHOLD_SIM_HANG);
    OK(pthread_create(&thread, NULL, count_devices, NULL));
    EVENTUALLY(sim_count("injected", -1) == 5);
    EXPECT(cuCtxSynchronize(), 0);
    usleep(50000);
    EXPECT(hung_result, -1);
    sim_release();
    EVENTUALLY(hung_result == 0);
    sim_inject("cuMisspelt", 1, 1, CUHOLD_SIM_ONCE);
    VIOLATIONS(1);
}

static void release_twice(void) {
    open_context();
    OK(cuDevicePrimaryCtxRelease_v2(0));
    MISUSE(cuDevicePrimaryCtxRelease_v2(0), INVALID_CONTEXT);
}

SIMULATED_CASE(the_report_has_each_violation_and_a_summary) {
    FILE *report = tmpfile();
    char path[64], line[8192];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(report));
    setenv("CUHOLD_SIM_REPORT", path, 1);
    OK(in_child(release_twice));
    CHECK(fgets(line, sizeof line, report) && strstr(line, ",\"violation\":\"cuDevicePrimaryCtxRelease_v2: "));
    CHECK(fgets(line, sizeof line, report) && strncmp(line, "{\"pid\":", 7) == 0 && strstr(line, ",\"summary\":{"));
    CHECK(strstr(line, "\"retains\":1,") && strstr(line, "\"calls:cuInit\":1,"));
    CHECK(!fgets(line, sizeof line, report));
}

static long status_field(const char *name) {
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    long value = -1;
    while (fgets(line, sizeof line, status))
        if (strncmp(line, name, strlen(name)) == 0) value = atol(line + strlen(name));
    fclose(status);
    OK(value < 0);
    return value;
}

SIMULATED_CASE(memory_stays_flat_and_waiting_is_nearly_free) {
    long threads = status_field("Threads:");
    open_gpu();
    long kilobytes = status_field("VmRSS:");
    allocate(512 * MIB);
    for (int i = 0; i < 100000; i++) {
        CUstream stream = create_stream(STREAM_NON_BLOCKING);
        CUevent event = create_event(0);
        if (i % 10 == 0) OK(launch("nothing", stream, 0, 0));
        OK(cuEventRecord(event, stream));
        OK(cuStreamDestroy_v2(stream));
        OK(cuEventSynchronize(event));
        OK(cuEventDestroy_v2(event));
    }
    CHECK(status_field("VmRSS:") - kilobytes < 4096);
    EXPECT(sim_count("streams", -1) + sim_count("events", -1), 2);

    clock_t before = clock();
    hold(gpu.stream, 1000);
    EXPECT(sim_count("running", 0), 1);
    OK(cuStreamSynchronize(gpu.stream));
    CHECK(clock() - before < CLOCKS_PER_SEC / 4);

    OK(cuDevicePrimaryCtxRelease_v2(0));
    EVENTUALLY(status_field("Threads:") == threads);
}
