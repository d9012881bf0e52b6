/* Graphs built node by node, and changed after they are instantiated. */
#include "conformance.h"

static uint64_t *pinned;
static CUdeviceptr words;

/* Fills a word with ones, adds `amount` to it, and copies it to `pinned[0]`. */
struct chain {
    CUgraph graph;
    CUgraphNode fill_at, add_at, copy_at;
    fill_node fill;
    kernel_node add;
    copy_node copy;
    uint64_t amount;
    void *params[2];
};

static void prepare(void) {
    open_gpu();
    words = allocate(16);
    OK(cuMemHostAlloc((void **)&pinned, 32, 0));
    memset(pinned, 0, 32);
}

static void build(struct chain *c, uint64_t amount) {
    *c = (struct chain){
        .fill = {.to = words, .value = 1, .size = 4, .count = 2, .height = 1},
        .add = {.function = kernel("add"), .grid = {1, 1, 1}, .block = {1, 1, 1}, .params = c->params},
        .copy = {.from = {.memory_type = MEMORY_DEVICE, .device = words},
                 .to = {.memory_type = MEMORY_HOST, .host = pinned},
                 .bytes = 8, .height = 1, .depth = 1},
        .amount = amount,
        .params = {&words, &c->amount},
    };
    OK(cuGraphCreate(&c->graph, 0));
    OK(cuGraphAddMemsetNode(&c->fill_at, c->graph, NULL, 0, &c->fill, gpu.context));
    OK(cuGraphAddKernelNode_v2(&c->add_at, c->graph, &c->fill_at, 1, &c->add));
    OK(cuGraphAddMemcpyNode(&c->copy_at, c->graph, &c->add_at, 1, &c->copy, gpu.context));
}

static CUgraphExec instantiate(CUgraph graph) {
    CUgraphExec executable;
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(cuGraphUpload(executable, gpu.stream));
    return executable;
}

static uint64_t replay(CUgraphExec executable) {
    OK(cuGraphLaunch(executable, gpu.stream));
    OK(cuStreamSynchronize(gpu.stream));
    return pinned[0];
}

static void update_node_by_node(void) {
    struct chain c;
    build(&c, 5);
    c.amount = 6; /* The node has its own copy. */
    CUgraphExec executable = instantiate(c.graph);
    EXPECT(replay(executable), 0x100000006);

    /* A launch keeps the parameters that it was made with, and follows the graph's last launch on any stream. */
    pinned[0] = 0;
    hold(gpu.stream, 2000);
    OK(cuGraphLaunch(executable, gpu.stream));
    c.fill.value = 2, c.add.grid[0] = 3, c.copy.to.host = pinned + 1, c.copy.bytes = 4;
    OK(cuGraphExecMemsetNodeSetParams(executable, c.fill_at, &c.fill, gpu.context));
    OK(cuGraphExecKernelNodeSetParams_v2(executable, c.add_at, &c.add));
    OK(cuGraphExecMemcpyNodeSetParams(executable, c.copy_at, &c.copy, gpu.context));
    OK(cuGraphLaunch(executable, gpu.other));
    usleep(20000);
    CHECK(pinned[1] == 0 || gpu.signals->finished);

    c.copy.bytes = 0;
    EXPECT(cuGraphExecMemcpyNodeSetParams(executable, c.copy_at, &c.copy, gpu.context), INVALID_VALUE);
    c.copy.bytes = 8, c.copy.to = (struct copy_end){.memory_type = MEMORY_DEVICE, .device = words + 8};
    EXPECT(cuGraphExecMemcpyNodeSetParams(executable, c.copy_at, &c.copy, gpu.context), INVALID_VALUE);
    OK(cuGraphExecDestroy(executable));
    let_go();
    EXPECT(pinned[0], 0x100000006);
    EXPECT(pinned[1], 2 + 3 * 6);
}

static void update_from_another_graph(void) {
    struct chain first, second;
    update_result verdict;
    CUgraphNode extra;
    build(&first, 5);
    build(&second, 7);
    CUgraphExec executable = instantiate(first.graph);
    OK(cuGraphExecUpdate_v2(executable, second.graph, &verdict));
    EXPECT(verdict.result, 0);
    EXPECT(replay(executable), 0x100000008);

    OK(cuGraphAddKernelNode_v2(&extra, first.graph, &first.copy_at, 1, &first.add));
    EXPECT(cuGraphExecUpdate_v2(executable, first.graph, &verdict), GRAPH_UPDATE_FAILURE);
    EXPECT(verdict.result, 2); /* The topology changed. */
    EXPECT(replay(executable), 0x100000008);
}

CASE(an_executable_graph_takes_new_parameters_for_later_launches) {
    prepare();
    update_node_by_node();
    update_from_another_graph();
}

SIMULATED_CASE(a_graph_shows_missing_edges_and_what_it_outlived) {
    prepare();
    struct chain c;
    CUgraphNode loose;
    build(&c, 5);
    c.amount = 100;
    OK(cuGraphAddKernelNode_v2(&loose, c.graph, NULL, 0, &c.add));
    CUgraphExec executable = instantiate(c.graph);
    EXPECT(replay(executable), 0x100000006);
    CHECK(read_word(words) == 0x100000006); /* Added last, it ran before the fill. */
    c.fill.count = 4;
    EXPECT(cuGraphExecMemsetNodeSetParams(executable, c.fill_at, &c.fill, gpu.context), INVALID_VALUE);
    c.copy.to.host = &c;
    MISUSE(cuGraphExecMemcpyNodeSetParams(executable, c.copy_at, &c.copy, gpu.context), INVALID_VALUE);

    hold(gpu.stream, 30000);
    OK(cuGraphLaunch(executable, gpu.stream));
    MISUSE(cuMemFree_v2(words), INVALID_VALUE);
    let_go();
    OK(cuMemFree_v2(words));
    MISUSE(cuGraphLaunch(executable, gpu.stream), INVALID_VALUE);
    OK(cuGraphDestroy(c.graph));
    MISUSE(cuGraphExecKernelNodeSetParams_v2(executable, c.add_at, &c.add), INVALID_VALUE);
    MISUSE(cuGraphDestroy((CUgraph)executable), INVALID_VALUE);
    EXPECT(sim_count("graphs", 0), 1);
}
