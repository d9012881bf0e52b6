// What the Node.js contenders share: their side of the protocol in contender.js, and the jobs, which are those of the
// same names in calls.h, copies.h and small.h.
'use strict';

const { randomInt } = require('node:crypto');
const readline = require('node:readline');
const { setTimeout: sleep } = require('node:timers/promises');

/** @typedef {(size: number) => Promise<(number | 'each')[]>} Job */
/** @typedef {(input: Int32Array, output: Int32Array) => unknown} SmallJob Either blocks, or gives a promise. */
/**
 * A way to drive one stream. `wait`, `upload` and `download` either block, or give a promise.
 * @template Memory
 * @typedef {object} Backend
 * @property {(bytes: number) => Memory | Promise<Memory>} newBuffer
 * @property {(to: Memory, from: ArrayBufferView) => unknown} upload
 * @property {(to: ArrayBufferView, from: Memory) => unknown} download
 * @property {(values: Memory, amount: number, length: number) => () => void} adder Prepares a launch.
 * @property {(a: Memory, b: Memory, c: Memory, length: number) => () => void} averager Prepares a launch.
 * @property {() => unknown} wait
 * @property {() => unknown} [ready] Waits for room in the stream.
 */

const KERNELS = 'tests/harness/kernels/kernels.ptx';
const MEAN_KERNEL = 'kernels/mean.ptx';
const BURSTS = 10;
const SMALL_LENGTH = 1024;
const SMALL_AMOUNTS = [1, 2, 3];
const SMALL_SUM = 6;
const OUTSTANDING = 64;

const now = () => performance.now() / 1000;

/** @param {number} threads */
const shapeOf = (threads) => ({ grid: Math.ceil(threads / 256), block: Math.min(threads, 256) });

/**
 * The answer for operations that were timed one by one.
 * @param {number[]} seconds
 * @returns {(number | 'each')[]}
 */
const each = (seconds) => [seconds.reduce((sum, one) => sum + one) / seconds.length, 'each', ...seconds];

/**
 * How late each tick of a 1 ms timer is while `work` runs.
 * @param {() => Promise<unknown>} work
 */
async function delaysDuring(work) {
  /** @type {number[]} */
  const delays = [];
  let last = now();
  const timer = setInterval(() => {
    const time = now();
    delays.push(Math.max(0, time - last - 1e-3));
    last = time;
  }, 1);
  try {
    await work();
    await sleep(2); // Lets the tick that the work's end held up be counted.
  } finally {
    clearInterval(timer);
  }
  return each(delays);
}

/**
 * A job that is prepared the first time that it runs at a size.
 * @param {(size: number) => Promise<() => ReturnType<Job>>} prepare
 * @returns {Job}
 */
function prepared(prepare) {
  /** @type {Record<number, () => ReturnType<Job>>} */
  const rounds = {};
  return async (size) => (rounds[size] ??= await prepare(size))();
}

/** @param {Float64Array} array */
function randomise(array) {
  for (let i = 0; i < array.length; i++) array[i] = Math.random();
}

/**
 * Fills an array with a sequence that it has not held before.
 * @param {Int32Array} array
 */
function refill(array) {
  const first = randomInt(2 ** 30);
  for (let i = 0; i < array.length; i++) array[i] = first + i;
  return array;
}

/**
 * @param {Int32Array} source
 * @param {Int32Array} target
 */
function checkCopy(source, target) {
  const same = Buffer.from(source.buffer).equals(Buffer.from(target.buffer));
  if (!same) throw new Error('wrong result: other bytes came down than went up');
}

/**
 * @param {Float64Array} x
 * @param {Float64Array} y
 * @param {Float64Array} result
 */
function checkAverage(x, y, result) {
  for (let i = 0; i < result.length; i++) {
    if (result[i] !== (x[i] + y[i]) / 2) throw new Error(`wrong result: element ${i} is ${result[i]}`);
  }
}

/**
 * A job of many small runs, which `time` performs. Each run has its own data, and all are checked afterwards.
 * @param {(runs: { input: Int32Array, output: Int32Array }[]) => ReturnType<Job>} time
 */
const smallRuns = (time) =>
  prepared(async (count) => {
    const [inputs, outputs] = [0, 1].map(() => new Int32Array(count * SMALL_LENGTH));
    const runs = Array.from({ length: count }, (_, i) => ({
      input: inputs.subarray(i * SMALL_LENGTH, (i + 1) * SMALL_LENGTH),
      output: outputs.subarray(i * SMALL_LENGTH, (i + 1) * SMALL_LENGTH),
    }));
    return async () => {
      refill(inputs);
      const answer = await time(runs);
      for (let i = 0; i < inputs.length; i++) {
        if (outputs[i] !== inputs[i] + SMALL_SUM) throw new Error(`wrong result: element ${i} is ${outputs[i]}`);
      }
      return answer;
    };
  });

/**
 * Here and below, an untimed run first takes the GPU back from other processes.
 * @param {SmallJob} perform
 */
const timeSingly = (perform) =>
  smallRuns(async (runs) => {
    const seconds = [];
    await perform(runs[0].input, runs[0].output);
    for (const { input, output } of runs) {
      const start = now();
      await perform(input, output);
      seconds.push(now() - start);
    }
    return each(seconds);
  });

/** @param {SmallJob} perform */
const timeInFlight = (perform) =>
  smallRuns(async (runs) => {
    const remaining = runs.values();
    async function takeTurns() {
      for (const { input, output } of remaining) await perform(input, output);
    }
    await perform(runs[0].input, runs[0].output);
    const start = now();
    await Promise.all(Array.from({ length: OUTSTANDING }, takeTurns));
    return [(now() - start) / runs.length];
  });

/**
 * @template Memory
 * @param {Backend<Memory>} backend
 */
async function sharedJobs({ newBuffer, upload, download, adder, averager, wait, ready }) {
  const counter = await newBuffer(4);
  const countOne = adder(counter, 1, 1);
  const values = await newBuffer(4 * SMALL_LENGTH);
  const smallLaunches = SMALL_AMOUNTS.map((amount) => adder(values, amount, SMALL_LENGTH));

  // Zeroes the counter, and keeps the GPU's switch from another process out of the figures.
  async function wake() {
    await upload(counter, Int32Array.of(-1));
    countOne();
    await wait();
  }

  /** @param {number} expected */
  async function expectCount(expected) {
    const counted = new Int32Array(1);
    await download(counted, counter);
    if (counted[0] !== expected) throw new Error(`wrong result: ${counted[0]} launches ran, not ${expected}`);
  }

  /**
   * @param {number} count
   * @param {() => unknown} perform Adds 1 to the counter and waits for that. Either blocks, or gives a promise.
   */
  async function timeWaits(count, perform) {
    const seconds = [];
    await wake();
    for (let i = 0; i < count; i++) {
      const start = now();
      await perform();
      seconds.push(now() - start);
    }
    await expectCount(count);
    return each(seconds);
  }

  /**
   * @param {(length: number) => Float64Array | Promise<Float64Array>} newArray
   * @param {(to: Memory, from: ArrayBufferView) => unknown} send What it gives is awaited.
   */
  const averaging = (newArray, send) =>
    prepared(async (length) => {
      const [result, ...inputs] = await Promise.all([length, length, length, length].map(newArray));
      inputs.forEach(randomise);
      const [a, b, c] = await Promise.all(inputs.map(() => newBuffer(result.byteLength)));
      const launch = averager(a, b, c, length);
      let passes = 0;
      return async () => {
        const x = inputs[passes++ % 3];
        const y = inputs[passes % 3];
        await wake();
        const start = now();
        await send(a, x);
        await send(b, y);
        for (let i = 0; i < 10; i++) launch();
        await download(result, c);
        const seconds = now() - start;
        checkAverage(x, y, result);
        return [seconds];
      };
    });

  function launchAndWait() {
    countOne();
    return wait();
  }

  /** @type {Record<string, Job>} */
  const jobs = {
    launch: (count) => timeWaits(count, launchAndWait),

    async burst(count) {
      const seconds = [];
      await wake();
      for (let burst = 0; burst < BURSTS; burst++) {
        const start = now();
        for (let i = 0; i < count; i++) countOne();
        seconds.push((now() - start) / count);
        await wait();
      }
      await expectCount(BURSTS * count);
      return each(seconds);
    },

    async sustained(count) {
      await wake();
      const start = now();
      for (let i = 1; i <= count; i++) {
        countOne();
        if (i % 1000 === 0) await ready?.();
      }
      await wait();
      const seconds = now() - start;
      await expectCount(count);
      return [seconds / count];
    },

    small: timeSingly(async (input, output) => {
      await upload(values, input);
      for (const launch of smallLaunches) launch();
      await download(output, values);
    }),

    copy: prepared(async (bytes) => {
      const buffer = await newBuffer(bytes);
      const [source, target] = [0, 1].map(() => new Int32Array(bytes / 4));
      return async () => {
        refill(source);
        await wake();
        const start = now();
        await upload(buffer, source);
        await wait();
        const middle = now();
        await download(target, buffer);
        const end = now();
        checkCopy(source, target);
        return [bytes / (middle - start), bytes / (end - middle)];
      };
    }),

    average: averaging((length) => new Float64Array(length), upload),
  };
  return { jobs, wake, counter, timeWaits, averaging };
}

/**
 * Runs jobs until standard input ends.
 * @param {string} description
 * @param {Record<string, Job>} jobs
 */
async function serve(description, jobs) {
  console.log(`ready ${description}`);
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [name, size] = line.split(' ');
    try {
      console.log(`done ${(await jobs[name](Number(size))).join(' ')}`);
    } catch (error) {
      console.log(`failed ${String(error).replaceAll('\n', ' ')}`);
    }
  }
}

module.exports = {
  BURSTS, KERNELS, MEAN_KERNEL, SMALL_LENGTH,
  checkCopy, delaysDuring, each, now, prepared, refill, serve, shapeOf, sharedJobs, timeInFlight, timeSingly,
};
