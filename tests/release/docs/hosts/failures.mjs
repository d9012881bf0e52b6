import assert from 'node:assert/strict';
import { init } from 'cuhold';

const gpu = await init().open(0);
const module = await gpu.compile(`extern "C" __global__ void copy(const float *x, float *y) { *y = *x; }`);
Object.assign(globalThis, { kernel: module.kernel('copy'), shape: { grid: 1, block: 1 } });
const [x, y] = [await gpu.alloc(1 << 20), await gpu.alloc(4)];
// A large write reads its array only after the call has returned, so taking the array away now always fails it.
const array = new Float32Array(1 << 18);
const writing = x.write(array);
structuredClone(array, { transfer: [array.buffer] });
await assert.rejects(writing);

// SAMPLE y.fill(0)
assert.deepEqual(await y.read(Float32Array), Float32Array.of(0));
