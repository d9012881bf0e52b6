/* global gpu, mean */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import * as cuhold from 'cuhold';

let cuda;
Object.assign(globalThis, { init: (options) => (cuda = cuhold.init(options)), ptx: readFileSync('kernels/mean.ptx') });

// SAMPLE autoRestart: true
const before = mean;
gpu.abort();
await new Promise((resolve) => {
  const alive = setInterval(() => {}, 1000);
  gpu.once('restart', () => resolve(clearInterval(alive)));
});
assert(!before.valid && mean.valid);

// SAMPLE shutdownSync
process.on('exit', () => (process.exitCode = cuda.valid ? 1 : 0));
process.exit(2);
