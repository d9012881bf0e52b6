/* Stream capture, and which calls from which threads spoil it. */
#include "conformance.h"

#include <pthread.h>

static int capture_status(CUstream stream) {
    int status = -1;
    OK(cuStreamIsCapturing(stream, &status));
    return status;
}

static void capture_two_streams_and_replay(void) {
    CUdeviceptr word = allocate(8);
    CUevent event = create_event(EVENT_DISABLE_TIMING);
    CUgraph graph;
    CUgraphExec executable;
    uint64_t *pinned;
    size_t nodes;
    OK(cuMemHostAlloc((void **)&pinned, 16, 0));
    pinned[0] = pinned[1] = 0;

    OK(cuStreamBeginCapture_v2(gpu.stream, CAPTURE_GLOBAL));
    OK(cuMemcpyHtoDAsync_v2(word, pinned, 8, gpu.stream));
    OK(cuEventRecord(event, gpu.stream));
    OK(cuStreamWaitEvent(gpu.other, event, 0));
    EXPECT(capture_status(gpu.other), 1);
    OK(launch("add", gpu.other, word, 10));
    OK(launch("add", gpu.stream, word, 100));
    OK(cuEventRecord(event, gpu.other));
    OK(cuStreamWaitEvent(gpu.stream, event, 0));
    OK(cuMemcpyDtoHAsync_v2(pinned + 1, word, 8, gpu.stream));
    OK(cuStreamEndCapture(gpu.stream, &graph));
    EXPECT(capture_status(gpu.other), 0);
    OK(cuGraphGetNodes(graph, NULL, &nodes));
    EXPECT(nodes, 4);
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    OK(cuCtxSynchronize());
    EXPECT(pinned[1], 0);

    for (pinned[0] = 1; pinned[0] <= 2; pinned[0]++) {
        OK(cuGraphLaunch(executable, gpu.other));
        OK(cuStreamSynchronize(gpu.other));
        EXPECT(pinned[1], 110 + pinned[0]);
    }
    OK(cuGraphExecDestroy(executable));
    if (sim_count) EXPECT(sim_count("graphs", 0), 0);
}

static void expect_spoilt(CUstream stream, CUresult ending) {
    CUgraph graph;
    EXPECT(cuStreamEndCapture(stream, &graph), ending);
    EXPECT(capture_status(stream), 0);
}

/* No mode allows these. */
static void conflict_with_a_capture(void) {
    CUevent event = create_event(EVENT_DISABLE_TIMING);
    CUstream blocking = create_stream(0);
    expect_spoilt(gpu.stream, ILLEGAL_STATE);

    OK(cuStreamBeginCapture_v2(gpu.stream, CAPTURE_RELAXED));
    EXPECT(cuStreamSynchronize(gpu.stream), CAPTURE_UNSUPPORTED);
    EXPECT(capture_status(gpu.stream), 2);
    EXPECT(launch("nothing", gpu.stream, 0, 0), CAPTURE_INVALIDATED);
    expect_spoilt(gpu.stream, CAPTURE_INVALIDATED);

    OK(cuStreamBeginCapture_v2(gpu.stream, CAPTURE_RELAXED));
    EXPECT(cuCtxSynchronize(), CAPTURE_UNSUPPORTED);
    expect_spoilt(gpu.stream, CAPTURE_INVALIDATED);

    OK(cuStreamBeginCapture_v2(gpu.stream, CAPTURE_RELAXED));
    OK(cuEventRecord(event, gpu.stream));
    EXPECT(cuEventQuery(event), CAPTURED_EVENT);
    expect_spoilt(gpu.stream, CAPTURE_INVALIDATED);

    OK(cuStreamBeginCapture_v2(blocking, CAPTURE_RELAXED));
    EXPECT(launch("nothing", NULL, 0, 0), CAPTURE_IMPLICIT);
    expect_spoilt(blocking, CAPTURE_INVALIDATED);

    OK(cuStreamBeginCapture_v2(gpu.stream, CAPTURE_RELAXED));
    OK(cuEventRecord(event, gpu.stream));
    OK(cuStreamWaitEvent(gpu.other, event, 0));
    OK(launch("nothing", gpu.other, 0, 0));
    expect_spoilt(gpu.stream, CAPTURE_UNJOINED);
}

CASE(a_capture_records_work_and_refuses_what_cannot_be_recorded) {
    open_gpu();
    capture_two_streams_and_replay();
    conflict_with_a_capture();
}

static CUdeviceptr spare;
static CUevent recorded;
static CUmemoryPool pool;

static CUresult allocate_some(void) { return cuMemAlloc_v2(&spare, 64); }
static CUresult free_some(void) { return cuMemFree_v2(spare); }
static CUresult wait_for_a_stream(void) { return cuStreamSynchronize(gpu.other); }
static CUresult query_an_event(void) { return cuEventQuery(recorded); }
static CUresult launch_elsewhere(void) { return launch("nothing", gpu.other, 0, 0); }

static CUresult use_a_pool(void) {
    CUdeviceptr address;
    CUresult result = cuMemAllocFromPoolAsync(&address, 64, pool, gpu.other);
    return result ? result : cuMemFreeAsync(address, gpu.other);
}

struct attempt {
    CUresult (*call)(void), result;
    int mode;
};

static void *attempt_from_thread(void *argument) {
    struct attempt *attempt = argument;
    int mode = attempt->mode;
    OK(cuCtxSetCurrent(gpu.context));
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    EXPECT(mode, CAPTURE_GLOBAL);
    attempt->result = attempt->call();
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    EXPECT(mode, attempt->mode);
    return NULL;
}

/* Whether a call by a thread in `thread_mode` spoils a capture that this thread began in `capture_mode`. */
static bool spoils(CUresult (*call)(void), int thread_mode, int capture_mode, bool same_thread) {
    struct attempt attempt = {call, 0, thread_mode};
    pthread_t thread;
    CUgraph graph;
    spare = allocate(64);
    OK(cuStreamBeginCapture_v2(gpu.stream, capture_mode));
    OK(launch("nothing", gpu.stream, 0, 0));
    if (same_thread) attempt_from_thread(&attempt);
    else OK(pthread_create(&thread, NULL, attempt_from_thread, &attempt) || pthread_join(thread, NULL));
    CUresult ending = cuStreamEndCapture(gpu.stream, &graph);
    if (ending == 0) OK(cuGraphDestroy(graph));
    EXPECT(attempt.result, ending == CAPTURE_INVALIDATED ? CAPTURE_UNSUPPORTED : ending);
    return ending != 0;
}

CASE(an_unsafe_call_spoils_a_capture_unless_its_thread_is_relaxed) {
    open_gpu();
    pool = create_pool();
    recorded = create_event(0);
    OK(cuEventRecord(recorded, gpu.other));
    OK(cuStreamSynchronize(gpu.other));

    CHECK(spoils(allocate_some, CAPTURE_GLOBAL, CAPTURE_GLOBAL, false));
    CHECK(spoils(free_some, CAPTURE_GLOBAL, CAPTURE_GLOBAL, false));
    CHECK(spoils(wait_for_a_stream, CAPTURE_GLOBAL, CAPTURE_GLOBAL, false));
    CHECK(spoils(query_an_event, CAPTURE_GLOBAL, CAPTURE_GLOBAL, false));
    CHECK(!spoils(launch_elsewhere, CAPTURE_GLOBAL, CAPTURE_GLOBAL, false));

    CHECK(!spoils(allocate_some, CAPTURE_RELAXED, CAPTURE_GLOBAL, false));
    CHECK(!spoils(free_some, CAPTURE_RELAXED, CAPTURE_GLOBAL, false));
    CHECK(!spoils(wait_for_a_stream, CAPTURE_RELAXED, CAPTURE_GLOBAL, false));
    CHECK(!spoils(query_an_event, CAPTURE_RELAXED, CAPTURE_GLOBAL, false));
    CHECK(!spoils(use_a_pool, CAPTURE_RELAXED, CAPTURE_GLOBAL, false));

    CHECK(!spoils(allocate_some, CAPTURE_THREAD_LOCAL, CAPTURE_GLOBAL, false));
    CHECK(!spoils(allocate_some, CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL, false));
    CHECK(spoils(allocate_some, CAPTURE_THREAD_LOCAL, CAPTURE_THREAD_LOCAL, true));
    CHECK(!spoils(allocate_some, CAPTURE_GLOBAL, CAPTURE_RELAXED, true));
    CHECK(!spoils(allocate_some, CAPTURE_RELAXED, CAPTURE_GLOBAL, true));
}
