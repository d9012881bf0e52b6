/* Order within and between streams. */
#include "conformance.h"

#include <pthread.h>

CASE(streams_are_independent_but_for_the_default_one) {
    open_gpu();
    CUdeviceptr word = allocate(8);
    CUstream blocking = create_stream(0);
    hold(blocking, 2000);
    OK(launch("store", gpu.other, word, 1));
    OK(cuStreamSynchronize(gpu.other));
    OK(launch("store", blocking, word, 10));
    OK(launch("add", NULL, word, 2));
    EXPECT(cuStreamQuery(NULL), NOT_READY);
    /* A destroyed stream still finishes its work. */
    OK(cuStreamDestroy_v2(blocking));
    EXPECT(gpu.signals->finished, 0);
    let_go();
    EXPECT(read_word(word), 12);
}

CASE(a_wait_is_for_the_record_current_at_the_call) {
    open_gpu();
    CUdeviceptr word = allocate(8);
    CUstream idle = create_stream(STREAM_NON_BLOCKING);
    CUevent event = create_event(EVENT_DISABLE_TIMING);
    EXPECT(cuEventQuery(event), 0);
    hold(gpu.stream, 2000);
    OK(launch("store", gpu.stream, word, 10));
    OK(cuEventRecord(event, gpu.stream));
    EXPECT(cuEventQuery(event), NOT_READY);
    OK(cuStreamWaitEvent(gpu.other, event, 0));
    OK(launch("add", gpu.other, word, 2));

    OK(cuEventRecord(event, idle));
    OK(cuEventSynchronize(event));
    OK(cuEventDestroy_v2(event));
    EXPECT(cuStreamQuery(gpu.other), NOT_READY);
    let_go();
    EXPECT(read_word(word), 12);
}

CASE(events_time_the_work_between_them) {
    open_gpu();
    CUevent start = create_event(0), end = create_event(0), untimed = create_event(EVENT_DISABLE_TIMING);
    float milliseconds = 0;
    EXPECT(cuEventElapsedTime(&milliseconds, start, end), INVALID_HANDLE);
    OK(cuEventRecord(start, gpu.stream));
    hold(gpu.stream, 2000);
    OK(cuEventRecord(end, gpu.stream));
    OK(cuEventRecord(untimed, gpu.stream));
    EXPECT(cuEventElapsedTime(&milliseconds, start, end), NOT_READY);
    usleep(50000);
    let_go();
    OK(cuEventElapsedTime(&milliseconds, start, end));
    CHECK(milliseconds > 45 && milliseconds < 30000);
    EXPECT(cuEventElapsedTime(&milliseconds, start, untimed), INVALID_HANDLE);
}

static void *add_up(void *total) {
    OK(cuCtxSetCurrent(gpu.context));
    CUstream stream = create_stream(STREAM_NON_BLOCKING);
    CUevent event = create_event(EVENT_DISABLE_TIMING);
    for (int i = 1; i <= 2000; i++) {
        OK(launch("add", stream, *(CUdeviceptr *)total, i));
        OK(cuEventRecord(event, stream));
        while (i % 100 == 0 && cuEventQuery(event) == NOT_READY) continue;
    }
    return NULL;
}

CASE(threads_launch_at_the_same_time) {
    open_gpu();
    CUdeviceptr total = allocate(8);
    OK(launch("store", gpu.stream, total, 0));
    OK(cuStreamSynchronize(gpu.stream));
    pthread_t threads[4];
    for (size_t i = 0; i < LENGTH(threads); i++) OK(pthread_create(&threads[i], NULL, add_up, &total));
    for (size_t i = 0; i < LENGTH(threads); i++) OK(pthread_join(threads[i], NULL));
    EXPECT(read_word(total), 4 * (2000 * 2001 / 2));
}
