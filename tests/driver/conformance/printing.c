#include "conformance.h"

#include <sys/mman.h>

/* The kernel prints the `struct values` at its argument, in the format "%d %5.2f %llx %c%%". */
static const char ptx[] =
    ".version 8.0\n.target sm_70\n.address_size 64\n"
    ".extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);\n"
    ".global .b8 format[19] = {37,100,32,37,53,46,50,102,32,37,108,108,120,32,37,99,37,37};\n"
    ".visible .entry say(.param .u64 values) { .reg .b64 %format, %values;\n"
    "  mov.u64 %format, format; cvta.global.u64 %format, %format; ld.param.u64 %values, [values];\n"
    "  { .param .b64 p0; .param .b64 p1; .param .b32 r; st.param.b64 [p0], %format; st.param.b64 [p1], %values;\n"
    "    call.uni (r), vprintf, (p0, p1); } }\n";

struct values {
    int number;
    double real;
    uint64_t wide;
    int letter;
};
#define LINE "-7  1.50 123456789a x%"

/* How much has reached `file`. */
static off_t size_of(int file) { return lseek(file, 0, SEEK_END); }

CASE(printf_arrives_at_a_synchronize_and_not_at_a_query) {
    open_gpu();
    CUmodule module;
    CUfunction say;
    OK(cuModuleLoadData(&module, ptx));
    OK(cuModuleGetFunction(&say, module, "say"));
    OK(cuFuncLoad(say));
    CUdeviceptr values = allocate(sizeof(struct values));
    OK(cuMemcpyHtoD_v2(values, &(struct values){-7, 1.5, 0x123456789a, 'x'}, sizeof(struct values)));
    OK(cuCtxSynchronize());
    CUevent event = create_event(2 /* without timing */);
    int file = memfd_create("output", 0), before = dup(STDOUT_FILENO);
    dup2(file, STDOUT_FILENO);

    off_t sizes[4];
    for (int round = 0; round < 2; round++) {
        /* The context's first kernel that can print waits for the others, and later ones do not. */
        hold(gpu.other, round == 0 ? 300 : 3000);
        OK(cuLaunchKernel(say, 1, 1, 1, 1, 1, 1, 0, gpu.stream, (void *[]){&values}, NULL));
        OK(cuEventRecord(event, gpu.stream));
        EVENTUALLY(cuEventQuery(event) == 0 && cuStreamQuery(gpu.stream) == 0);
        sizes[2 * round] = size_of(file);
        OK(round == 0 ? cuEventSynchronize(event) : cuStreamSynchronize(gpu.stream));
        sizes[2 * round + 1] = size_of(file);
        EXPECT(gpu.signals->finished, round == 0);
        let_go();
    }
    dup2(before, STDOUT_FILENO);

    for (int i = 0; i < 4; i++) EXPECT(sizes[i], (i + 1) / 2 * strlen(LINE));
    char printed[128] = "";
    CHECK(pread(file, printed, sizeof printed - 1, 0) > 0 && strcmp(printed, LINE LINE) == 0);
}
