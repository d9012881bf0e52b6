import assert from 'node:assert/strict';
import { init } from 'cuhold';

const gpu = await init().open(0);
const module = await gpu.compile(`extern "C" __global__ void copy(const float *x, float *y) { *y = *x; }`);
Object.assign(globalThis, { kernel: module.kernel('copy'), shape: { grid: 1, block: 1 } });
const [x, y] = [await gpu.alloc(1 << 20), await gpu.alloc(4)];
const controller = new AbortController();
const writing = x.write(new Float32Array(1 << 18), { signal: controller.signal });
controller.abort();
await assert.rejects(writing);

// SAMPLE y.fill(0)
assert.deepEqual(await y.read(Float32Array), Float32Array.of(0));
