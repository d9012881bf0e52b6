echo 'template <typename T> __global__ void scale(T *x, T by) { x[threadIdx.x] *= by; }' >scale.cu
# SAMPLE cuhold compile scale.cu
tail -n 1 scale.cubin | cmp - note.txt
run scale.c
