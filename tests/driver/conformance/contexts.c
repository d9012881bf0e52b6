/* The life of contexts, and what a kernel's fault does to them. */
#include "conformance.h"

#include <pthread.h>

static CUcontext current(void) {
    CUcontext context;
    OK(cuCtxGetCurrent(&context));
    return context;
}

static int active(void) {
    unsigned flags;
    int is_active;
    OK(cuDevicePrimaryCtxGetState(0, &flags, &is_active));
    return is_active;
}

static void *use_no_context(void *unused) {
    CUdeviceptr address;
    CHECK(current() == NULL);
    MISUSE(cuMemAlloc_v2(&address, 64), INVALID_CONTEXT);
    EXPECT(cuStreamQuery(gpu.stream), 0);
    return unused;
}

CASE(each_thread_has_a_stack_of_contexts) {
    open_gpu();
    pthread_t thread;
    OK(pthread_create(&thread, NULL, use_no_context, NULL));
    OK(pthread_join(thread, NULL));

    CUcontext own, popped;
    int device = -1;
    OK(cuCtxCreate_v2(&own, 0, 0));
    CHECK(current() == own);
    OK(cuCtxGetDevice(&device));
    EXPECT(device, 0);
    CUevent foreign = create_event(0);
    OK(cuCtxPushCurrent_v2(gpu.context));
    MISUSE(cuEventRecord(foreign, gpu.stream), INVALID_HANDLE);
    OK(cuCtxPopCurrent_v2(&popped));
    CHECK(popped == gpu.context && current() == own);
    OK(cuCtxDestroy_v2(own));
    CHECK(current() == gpu.context);
    OK(cuCtxSetCurrent(NULL));
    MISUSE(cuCtxPopCurrent_v2(&popped), INVALID_CONTEXT);
}

CASE(the_last_release_waits_for_kernels_and_destroys_the_context) {
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxSetFlags_v2(0, CTX_BLOCKING_SYNC));
    EXPECT(active(), 0);
    open_gpu();
    CUcontext again;
    unsigned flags;
    int is_active;
    OK(cuDevicePrimaryCtxRetain(&again, 0));
    CHECK(again == gpu.context);
    OK(cuDevicePrimaryCtxRelease_v2(0));
    OK(cuDevicePrimaryCtxGetState(0, &flags, &is_active));
    EXPECT(flags & 7, CTX_BLOCKING_SYNC);
    EXPECT(is_active, 1);

    /* Unlike the context's own pinned memory, this can be read afterwards. */
    gpu.signals = aligned_alloc(4096, 4096);
    OK(cuMemHostRegister_v2(gpu.signals, 4096, 0));
    hold(gpu.stream, 500);
    OK(cuDevicePrimaryCtxRelease_v2(0));
    EXPECT(gpu.signals->finished, 1);
    EXPECT(active(), 0);
}

CASE(only_its_id_tells_a_new_primary_context_from_a_destroyed_one) {
    open_context();
    unsigned long long first, second;
    OK(cuCtxGetId(gpu.context, &first));
    CUdeviceptr old = allocate(MIB), address;
    CUevent event = create_event(0);
    OK(cuDevicePrimaryCtxRelease_v2(0));

    EXPECT(cuCtxSetCurrent(gpu.context), 0);
    EXPECT(cuCtxGetId(gpu.context, &second), CONTEXT_IS_DESTROYED);
    MISUSE(cuMemAlloc_v2(&address, MIB), CONTEXT_IS_DESTROYED);
    MISUSE(cuMemFree_v2(old), CONTEXT_IS_DESTROYED);
    MISUSE(cuEventQuery(event), CONTEXT_IS_DESTROYED);
    MISUSE(cuDevicePrimaryCtxRelease_v2(0), INVALID_CONTEXT);

    CUcontext again;
    OK(cuDevicePrimaryCtxRetain(&again, 0));
    CHECK(again == gpu.context);
    OK(cuCtxGetId(again, &second));
    CHECK(second != first);
    EXPECT(allocate(MIB), old);
}

/* Whichever of the two calls reports it, a new context is of no use. */
static CUresult first_use(CUresult created, const CUcontext *context) {
    CUdeviceptr address;
    if (created != 0) return created;
    OK(cuCtxSetCurrent(*context));
    return cuMemAlloc_v2(&address, 64);
}

CASE(an_illegal_address_is_sticky_for_the_process) {
    open_gpu();
    CUevent event = create_event(0);
    CUdeviceptr address = allocate(64);
    unsigned long long id;
    hold(gpu.stream, 2000);
    OK(launch("store", gpu.stream, 8, 1));
    OK(launch("store", gpu.stream, (uintptr_t)gpu.signals, 0));
    OK(cuEventRecord(event, gpu.stream));
    gpu.signals->go = 1;

    EVENTUALLY(cuEventQuery(event) != NOT_READY);
    EXPECT(cuEventQuery(event), ILLEGAL_ADDRESS);
    EXPECT(gpu.signals->go, 1); /* The store queued behind the fault never ran. */
    EXPECT(cuStreamSynchronize(gpu.other), ILLEGAL_ADDRESS);
    EXPECT(cuMemFree_v2(address), ILLEGAL_ADDRESS);
    EXPECT(cuEventDestroy_v2(event), ILLEGAL_ADDRESS);
    EXPECT(cuStreamDestroy_v2(gpu.other), ILLEGAL_ADDRESS);
    EXPECT(cuCtxGetId(gpu.context, &id), 0);
    EXPECT(cuDevicePrimaryCtxRelease_v2(0), 0);
    if (sim_count) EXPECT(sim_count("allocations", 0) + sim_count("streams", 0) + sim_count("leaked", 0), 0);

    CUcontext context;
    EXPECT(first_use(cuDevicePrimaryCtxRetain(&context, 0), &context), ILLEGAL_ADDRESS);
    EXPECT(first_use(cuCtxCreate_v2(&context, 0, 0), &context), ILLEGAL_ADDRESS);
}

static void expect_fault(const char *name, unsigned offset, CUresult wanted) {
    open_gpu();
    OK(launch(name, gpu.stream, allocate(64) + offset, 0));
    EXPECT(cuStreamSynchronize(gpu.stream), wanted);
    EXPECT(cuStreamQuery(gpu.other), wanted);
}

static void trap(void) { expect_fault("stop", 0, LAUNCH_FAILED); }
static void fail_an_assertion(void) { expect_fault("fail", 0, ASSERT); }
static void store_misaligned(void) { expect_fault("store", 4, MISALIGNED_ADDRESS); }

CASE(each_kind_of_fault_has_its_code) {
    need_driver(12040);
    EXPECT(in_child(trap), 0);
    EXPECT(in_child(fail_an_assertion), 0);
    EXPECT(in_child(store_misaligned), 0);
}
