// The contender that uses cuhold from Node.js, in the mode that CUHOLD_MODE names.
'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const { i32, init, input, output } = require('..');
const { frameJobs } = require('./filtering.js');
const { graphJobs } = require('./graphs.js');
const { KERNELS, MEAN_KERNEL, SMALL_LENGTH, checkCopy, now, refill, serve, shapeOf } = require('./peer.js');
const { delaysDuring, sharedJobs, timeInFlight, timeSingly } = require('./peer.js');
const { productJobs } = require('./products.js');

/** @typedef {import('..').Device} Device */
/** @typedef {import('./peer.js').Job} Job */

const COUNTER_LIBRARY = 'build/benches/libcounter.so';
const STUCK_NS = 3e9;

/**
 * Jobs that answer with the event loop's delays.
 * @param {Device} gpu
 * @returns {Record<string, Job>}
 */
function loopJobs(gpu) {
  return {
    async 'loop-copy'(bytes) {
      const buffer = await gpu.alloc(bytes);
      const source = refill(new Int32Array(bytes / 4));
      const target = new Int32Array(bytes / 4).fill(-1);
      const delays = await delaysDuring(async () => {
        for (let trip = 0; trip < 4; trip++) {
          await buffer.write(source);
          await buffer.readInto(target);
        }
      });
      buffer.close();
      checkCopy(source, target);
      return delays;
    },

    async 'loop-compile'(count) {
      const value = await gpu.alloc(4);
      const delays = await delaysDuring(async () => {
        for (let amount = 1; amount <= count; amount++) {
          const source = `extern "C" __global__ void bump(int *value) { *value += ${amount}; }`;
          (await gpu.compile(source, { cache: false })).kernel('bump').launch(shapeOf(1), value);
        }
      });
      assert.equal((await value.read(Int32Array))[0], (count * (count + 1)) / 2, 'wrong result');
      return delays;
    },

    // From the launch of a stuck kernel to the end of the restart.
    async 'loop-hang'(hangTimeoutMs) {
      const cuda = init({ mode: 'isolated', hangTimeoutMs });
      const watched = await cuda.open(0);
      const spin = (await watched.load(fs.readFileSync(KERNELS))).kernel('spin');
      const delays = await delaysDuring(async () => {
        spin.launch(shapeOf(1), STUCK_NS);
        await assert.rejects(watched.wait(), { code: 'CUHOLD_ERR_DEVICE_LOST' });
        await watched.restart();
      });
      await cuda.shutdown();
      return delays;
    },
  };
}

/**
 * The small job in a pool with one member, which is made when first needed.
 * @param {import('..').Instance} cuda
 * @returns {Record<string, Job>}
 */
function poolJobs(cuda) {
  /** @type {import('..').Job} */
  let job;

  async function describe() {
    const pool = await cuda.createPool({ ordinals: [0] });
    for (const file of [KERNELS, 'benches/add_into.ptx']) await pool.load(fs.readFileSync(file));
    const [shape, length] = [shapeOf(SMALL_LENGTH), i32(SMALL_LENGTH)];
    return pool.createJob([
      { kernel: 'add_into', ...shape, args: [input(0), output(0), i32(1), length] },
      { kernel: 'add', ...shape, args: [output(0), i32(2), length] },
      { kernel: 'add', ...shape, args: [output(0), i32(3), length] },
    ]);
  }

  /** @type {import('./peer.js').SmallJob} */
  const perform = (from, to) => job.run({ inputs: [from], outputs: [to] });

  /** @type {(time: Job) => Job} */
  const inPool = (time) => async (count) => {
    job ??= await describe();
    return time(count);
  };
  return { 'small-pool': inPool(timeSingly(perform)), 'flight-pool': inPool(timeInFlight(perform)) };
}

/**
 * The function of counter.cpp, which is loaded when first needed.
 * @param {Device} gpu
 * @param {import('..').DeviceBuffer} counter
 * @param {(count: number, perform: () => unknown) => ReturnType<Job>} timeWaits
 * @returns {Record<string, Job>}
 */
function functionJobs(gpu, counter, timeWaits) {
  /** @type {import('..').LibraryFunction} */
  let addToCounter;

  function launchAndWait() {
    addToCounter.launch({}, counter, 1);
    return gpu.defaultStream.wait();
  }

  /** @type {(perform: () => unknown) => Job} */
  const time = (perform) => async (count) => {
    addToCounter ??= (await gpu.loadLibrary(COUNTER_LIBRARY)).function('add_to_counter');
    return timeWaits(count, perform);
  };
  return { function: time(launchAndWait), 'function-call': time(() => addToCounter.call({}, counter, 1)) };
}

async function main() {
  const cuda = init({ hangTimeoutMs: Number(process.env.BENCH_HANG_TIMEOUT_MS) || undefined });
  const gpu = await cuda.open(0);
  const stream = gpu.defaultStream;
  const kernels = await gpu.load(fs.readFileSync(KERNELS));
  const [add, spin] = ['add', 'spin'].map((name) => kernels.kernel(name));
  const mean = (await gpu.load(fs.readFileSync(MEAN_KERNEL))).kernel('mean');

  const { jobs, wake, counter, timeWaits, averaging } = await sharedJobs({
    newBuffer: (bytes) => gpu.alloc(bytes),
    upload: (to, from) => to.write(from),
    download: (to, from) => from.readInto(to),
    wait: () => stream.wait(),
    ready: () => stream.ready(),
    adder(values, amount, length) {
      const shape = shapeOf(length);
      return () => add.launch(shape, values, amount, length);
    },
    averager: (a, b, c, length) => () => mean.launch(shapeOf(length), a, b, c, length),
  });

  await serve(`Node.js ${process.versions.node}`, {
    ...jobs,
    ...loopJobs(gpu),
    ...poolJobs(cuda),
    ...functionJobs(gpu, counter, timeWaits),
    ...productJobs(gpu),
    ...frameJobs(cuda, gpu),
    // The read comes after the writes, so only that is awaited.
    'average-pinned': averaging(
      (length) => gpu.allocPinned(Float64Array, length),
      (to, from) => void to.write(from),
    ),
    ...(await graphJobs(gpu, add, wake)),
    staging: async () => [(await gpu.memory()).stagingBytes],
    worker: async () => [gpu.health().workerPid ?? 0],

    async allocate(count) {
      await wake();
      (await gpu.alloc(1 << 20, { zeroed: false })).close();
      const start = now();
      for (let i = 0; i < count; i++) (await gpu.alloc(1 << 20, { zeroed: false })).close();
      await stream.wait();
      return [(now() - start) / count];
    },

    async wait(ms) {
      await wake();
      const start = now();
      spin.launch(shapeOf(1), ms * 1e6);
      await stream.wait();
      const waited = now() - start;
      if (waited < ms * 0.99e-3) throw new Error(`the wait for a kernel of ${ms} ms ended after ${waited} s`);
      return [waited];
    },
  });
  await cuda.shutdown();
}

main();
