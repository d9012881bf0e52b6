/* global gpu, mean */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { init } from 'cuhold';

Object.assign(globalThis, { init, ptx: readFileSync('kernels/mean.ptx') });

// SAMPLE autoRestart: true
const before = mean;
gpu.abort();
await new Promise((resolve) => {
  const alive = setInterval(() => {}, 1000);
  gpu.once('restart', () => resolve(clearInterval(alive)));
});
assert(!before.valid && mean.valid);
