/* Where the simulator is stricter than the real driver, which would crash or carry on with corrupt data. */
#include "conformance.h"

#include <sys/mman.h>

SIMULATED_CASE(using_a_dead_or_foreign_object_is_a_violation) {
    setenv("CUHOLD_SIM_DEVICES", "2", 1);
    open_gpu();
    CUdeviceptr word = allocate(8), address;
    CUfunction function = kernel("nothing");
    CUevent event = create_event(0);
    CUmemoryPool pool = create_pool();

    CUcontext second;
    OK(cuDevicePrimaryCtxRetain(&second, 1));
    OK(cuCtxPushCurrent_v2(second));
    MISUSE(launch("nothing", NULL, 0, 0), INVALID_HANDLE);
    MISUSE(cuMemsetD8Async(word, 0, 8, gpu.stream), INVALID_HANDLE);
    MISUSE(cuMemsetD8Async(word, 0, 8, NULL), INVALID_VALUE);
    MISUSE(cuMemFree_v2(word), INVALID_VALUE);
    MISUSE(cuMemAllocFromPoolAsync(&address, 8, pool, NULL), INVALID_VALUE);
    MISUSE(cuModuleUnload(gpu.module), INVALID_HANDLE);
    MISUSE(cuCtxDestroy_v2(second), INVALID_CONTEXT);
    OK(cuCtxPopCurrent_v2(NULL));

    OK(cuEventDestroy_v2(event));
    MISUSE(cuEventQuery(event), INVALID_HANDLE);
    OK(cuMemPoolDestroy(pool));
    MISUSE(cuMemPoolTrimTo(pool, 0), INVALID_VALUE);
    hold(gpu.other, 30000);
    OK(cuStreamDestroy_v2(gpu.other));
    MISUSE(cuStreamQuery(gpu.other), INVALID_HANDLE);
    let_go();
    OK(cuModuleUnload(gpu.module));
    MISUSE(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL), INVALID_HANDLE);

    /* A stream, an allocation and pinned memory are still open. */
    OK(cuDevicePrimaryCtxRelease_v2(0));
    EXPECT(sim_count("leaked", 0), 3);
    EXPECT(sim_count("leaked", 1), 0);
    MISUSE(cuStreamDestroy_v2(gpu.stream), CONTEXT_IS_DESTROYED);
    EXPECT(msync(gpu.signals, 1, MS_ASYNC), -1);
}

SIMULATED_CASE(memory_used_out_of_order_or_out_of_bounds_is_a_violation) {
    open_gpu();
    CUmemoryPool pool = create_pool();
    CUdeviceptr word = allocate(8), early, late;
    char *pinned = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    OK(cuMemHostRegister_v2(pinned, 4096, 0));
    MISUSE(cuMemcpyHtoDAsync_v2(word, pinned, 9, gpu.stream), INVALID_VALUE);
    MISUSE(cuMemcpyDtoHAsync_v2(pinned + 4092, word, 8, gpu.stream), INVALID_VALUE);
    MISUSE(cuMemcpyDtoDAsync_v2(word, word + 2, 4, gpu.stream), INVALID_VALUE);

    OK(cuMemAllocFromPoolAsync(&early, 8, pool, gpu.stream));
    hold(gpu.stream, 30000);
    OK(launch("nothing", gpu.stream, word, early));
    OK(cuMemcpyDtoHAsync_v2(pinned, (uintptr_t)gpu.signals, 8, gpu.stream));
    MISUSE(cuMemFree_v2(word), INVALID_VALUE);
    MISUSE(cuMemHostUnregister(pinned), INVALID_VALUE);
    MISUSE(cuModuleUnload(gpu.module), INVALID_VALUE);
    /* These two overtake the held stream, and are found out when they take effect. */
    MISUSE(cuMemFreeAsync(early, gpu.other), 0);
    OK(cuMemAllocFromPoolAsync(&late, 8, pool, gpu.stream));
    MISUSE(cuMemsetD8Async(late, 0, 8, gpu.other) | cuStreamSynchronize(gpu.other), 0);
    OK(cuMemFreeAsync(late, gpu.stream));
    MISUSE(cuMemFreeAsync(late, gpu.stream), INVALID_VALUE);
    MISUSE(cuMemsetD8Async(late, 0, 8, gpu.stream), INVALID_VALUE);
    let_go();

    OK(munmap(pinned, 8192));
    MISUSE(cuMemHostUnregister(pinned), INVALID_VALUE);
    CHECK(read_word(word) != 0);
    /* One byte too far is a fault, and it stops the kernels in other streams. */
    hold(gpu.other, 30000);
    OK(launch("store", gpu.stream, allocate(7), 0));
    EXPECT(cuStreamSynchronize(gpu.other), ILLEGAL_ADDRESS);
    EXPECT(gpu.signals->finished, 0);
    EXPECT(sim_count("running", -1), 0);
}

static void store_to_freed_memory(void) {
    open_gpu();
    CUdeviceptr word = allocate(8);
    OK(cuMemFree_v2(word));
    OK(launch("store", gpu.stream, word, 0));
    EXPECT(cuCtxSynchronize(), ILLEGAL_ADDRESS);
}

static void store_before_the_allocation(void) {
    open_gpu();
    CUdeviceptr word;
    hold(gpu.stream, 30000);
    OK(cuMemAllocFromPoolAsync(&word, 8, create_pool(), gpu.stream));
    OK(launch("store", gpu.other, word, 0));
    EXPECT(cuStreamSynchronize(gpu.other), ILLEGAL_ADDRESS);
}

static void store_to_another_device(void) {
    setenv("CUHOLD_SIM_DEVICES", "2", 1);
    OK(cuInit(0));
    OK(cuCtxCreate_v2(&gpu.context, 0, 1));
    CUdeviceptr word = allocate(8);
    open_gpu();
    OK(launch("store", gpu.stream, word, 0));
    EXPECT(cuCtxSynchronize(), ILLEGAL_ADDRESS);
}

SIMULATED_CASE(a_kernel_faults_on_memory_that_is_not_its_to_use) {
    EXPECT(in_child(store_to_freed_memory), 0);
    EXPECT(in_child(store_before_the_allocation), 0);
    EXPECT(in_child(store_to_another_device), 0);
}
