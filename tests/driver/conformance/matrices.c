/* The tensor cores' instructions: which lane holds which element, and what they compute. */
#include "conformance.h"

/* Each lane loads a `struct lane`, and stores its results there. */
#define KERNEL(name, instruction)                                                                                      \
    ".visible .entry " name "(.param .u64 lanes) {\n"                                                                  \
    "  .reg .b32 %lane, %a<4>, %b<2>; .reg .f32 %c<4>; .reg .b64 %at;\n"                                               \
    "  ld.param.u64 %at, [lanes]; mov.u32 %lane, %tid.x; mad.wide.u32 %at, %lane, 48, %at;\n"                          \
    "  ld.v4.b32 {%a0, %a1, %a2, %a3}, [%at]; ld.v4.f32 {%c0, %c1, %c2, %c3}, [%at+16];\n"                             \
    "  ld.v2.b32 {%b0, %b1}, [%at+32];\n" instruction ";\n"                                                            \
    "  st.v4.f32 [%at+16], {%c0, %c1, %c2, %c3}; st.b32 [%at+32], %b0; }\n"
#define MMA(shape, a, b)                                                                                               \
    "mma.sync.aligned." shape ".row.col.f32.f16.f16.f32 {%c0, %c1, %c2, %c3}, " a ", " b ", {%c0, %c1, %c2, %c3}"

static const char ptx[] = ".version 8.0\n.target sm_80\n.address_size 64\n"
    KERNEL("k8", MMA("m16n8k8", "{%a0, %a1}", "{%b0}"))
    KERNEL("k16", MMA("m16n8k16", "{%a0, %a1, %a2, %a3}", "{%b0, %b1}"))
    KERNEL("transpose", "movmatrix.sync.aligned.m8n8.trans.b16 %b0, %a0");

static struct lane {
    uint16_t a[8];
    float c[4];
    uint16_t b[4], unused[4];
} *lanes;

/* Small integers, so that every sum is exact. */
static int a_at(int row, int k) { return (row * row + 3 * k + row * k) % 9 - 4; }
static int b_at(int k, int column) { return (k * k + 5 * column + k * column) % 7 - 3; }
static int c_at(int row, int column) { return 1000 * row + 100 * column; }

static uint16_t half_of(int value) {
    static const uint16_t sizes[] = {0, 0x3c00, 0x4000, 0x4200, 0x4400};
    return sizes[abs(value)] | (value < 0) << 15;
}

static void run(const char *name) {
    int major;
    open_context();
    OK(cuDeviceGetAttribute(&major, 75, 0));
    if (major < 8) skip("needs compute capability 8.0");
    OK(cuModuleLoadData(&gpu.module, ptx));
    OK(cuMemHostAlloc((void **)&lanes, 32 * sizeof *lanes, 0));
    for (int lane = 0; lane < 32; lane++) {
        const int group = lane / 4, pair = lane % 4 * 2;
        for (int i = 0; i < 8; i++) lanes[lane].a[i] = half_of(a_at(group + i / 2 % 2 * 8, pair + i % 2 + i / 4 * 8));
        for (int i = 0; i < 4; i++) lanes[lane].b[i] = half_of(b_at(pair + i % 2 + i / 2 * 8, group));
        for (int i = 0; i < 4; i++) lanes[lane].c[i] = c_at(group + i / 2 * 8, pair + i % 2);
    }
    OK(cuLaunchKernel(kernel(name), 1, 1, 1, 32, 1, 1, 0, NULL, (void *[]){&lanes}, NULL));
    OK(cuCtxSynchronize());
}

static void expect_product(int depth) {
    for (int lane = 0; lane < 32; lane++) {
        for (int i = 0; i < 4; i++) {
            const int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
            int wanted = c_at(row, column);
            for (int k = 0; k < depth; k++) wanted += a_at(row, k) * b_at(k, column);
            EXPECT(lanes[lane].c[i], wanted);
        }
    }
}

CASE(a_warp_multiplies_matrices_of_depth_8) {
    run("k8");
    expect_product(8);
}

CASE(a_warp_multiplies_matrices_of_depth_16) {
    run("k16");
    expect_product(16);
}

CASE(a_warp_transposes_a_matrix) {
    run("transpose");
    for (int lane = 0; lane < 32; lane++)
        for (int i = 0; i < 2; i++) EXPECT(lanes[lane].b[i], half_of(a_at(lane % 4 * 2 + i, lane / 4)));
}
