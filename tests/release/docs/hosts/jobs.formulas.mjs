/* eslint no-unused-vars: off -- The samples use them. */
import { init, input, output, scalar } from 'cuhold';

const pool = await init().createPool();
await pool.compile(`
  extern "C" __global__ void scale(const float *in, float *out, float by, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] * by;
  }`);
// SAMPLE pool.createJob
