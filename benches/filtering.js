// The jobs of the rows in frames.js in Node.js: the filter example's kernel over a stream of RGB frames. A job's size
// is their height.
'use strict';

const assert = require('node:assert/strict');
const { randomFillSync } = require('node:crypto');
const fs = require('node:fs');
const { input, output } = require('..');
const { delaysDuring, now, prepared } = require('./peer.js');

/** @typedef {import('..').Device} Device */
/** @typedef {import('./peer.js').Job} Job */
/** @typedef {(input: Uint8Array, output: Uint8Array) => Promise<unknown>} Filter */
/** @typedef {(count: number, inFlight?: number) => Promise<void>} FilterAll */
/** @typedef {(filterAll: FilterAll, height: number) => ReturnType<Job>} Timer */

const SOURCE = 'bindings-node/examples/filter/cartoon.cu';
const OPTIONS = ['-DLEVELS=6', '-DEDGE=600'];
/** Frames in flight. There is one more input than that, so that each output changes with every frame. */
const IN_FLIGHT = 4;
/** Of every frame, bytes this far apart are checked. Of the last ones, all are. */
const CHECK_STRIDE = 400_009;

/** @param {number} height */
function frameOf(height) {
  const width = Math.round((height * 16) / 9);
  const shape = { grid: [Math.ceil(width / 16), Math.ceil(height / 16)], block: [16, 16] };
  return { width, height, bytes: 3 * width * height, shape };
}

/**
 * A way to filter one frame at a time, on a stream of its own.
 * @param {Device} gpu
 * @param {number} height
 * @returns {Promise<Filter>}
 */
async function filterOnStream(gpu, height) {
  const { width, bytes, shape } = frameOf(height);
  const cartoon = (await gpu.compile(fs.readFileSync(SOURCE), { options: OPTIONS })).kernel('cartoon');
  const [from, to, stream] = await Promise.all([gpu.alloc(bytes), gpu.alloc(bytes), gpu.createStream()]);
  const launching = { ...shape, stream };
  return (input, output) => {
    from.write(input, { stream });
    cartoon.launch(launching, from, to, width, height);
    return to.readInto(output, { stream });
  };
}

/**
 * A way to filter any number of frames at a time.
 * @param {import('..').Pool} pool It has the kernel.
 * @param {number} height
 * @returns {Filter}
 */
function filterInPool(pool, height) {
  const { width, shape } = frameOf(height);
  const job = pool.createJob([{ kernel: 'cartoon', ...shape, args: [input(0), output(0), width, height] }]);
  return (from, to) => job.run({ inputs: [from], outputs: [to] });
}

/**
 * Answers with frames a second, and with its seconds.
 * @param {(height: number) => number} countFor
 * @returns {Timer}
 */
const rate = (countFor, inFlight = IN_FLIGHT) => async (filterAll, height) => {
  const [count, start] = [countFor(height), now()];
  await filterAll(count, inFlight);
  const seconds = now() - start;
  return [count / seconds, seconds];
};

/** @type {Record<string, Timer>} */
const TIMERS = {
  frames: rate((height) => 2 * height),
  'few-frames': rate((height) => Math.ceil(height / 8)),
  'single-frames': rate((height) => Math.ceil(height / 16), 1),
  'loop-frames': (filterAll, height) => delaysDuring(() => filterAll(height)),
};

/**
 * Gives a job for each of TIMERS.
 * @param {string} suffix Of their names.
 * @param {Device} gpu It filters each input once beforehand, which gives what is expected.
 * @param {(bytes: number) => Uint8Array | Promise<Uint8Array>} newArray
 * @param {(height: number) => Promise<Filter>} newFilter Called for each frame that is to be in flight.
 */
function timeFrames(suffix, gpu, newArray, newFilter) {
  /** @type {Timer} That of the present round. */
  let timer;
  const round = prepared(async (height) => {
    const { bytes } = frameOf(height);
    const reference = await filterOnStream(gpu, height);
    /** @type {{ input: Uint8Array, expected: Buffer }[]} */
    const frames = [];
    for (let index = 0; index <= IN_FLIGHT; index++) {
      const [picture, expected] = [randomFillSync(Buffer.alloc(bytes)), Buffer.alloc(bytes)];
      const input = await newArray(bytes);
      await reference(picture, expected);
      input.set(picture);
      frames.push({ input, expected });
    }
    const newLane = async () => ({ filter: await newFilter(height), output: await newArray(bytes), turns: 0 });
    const lanes = await Promise.all(Array.from({ length: IN_FLIGHT }, newLane));

    /** @param {number} count */
    async function filterAll(count, inFlight = IN_FLIGHT) {
      let begun = 0;
      const keepBusy = async (/** @type {(typeof lanes)[0]} */ lane) => {
        while (begun++ < count) {
          const { input, expected } = frames[++lane.turns % frames.length];
          await lane.filter(input, lane.output);
          for (let at = 0; at < bytes; at += CHECK_STRIDE) assert.equal(lane.output[at], expected[at], 'wrong result');
        }
      };
      await Promise.all(lanes.slice(0, inFlight).map(keepBusy));
    }

    return async () => {
      await filterAll(IN_FLIGHT);
      const answer = await timer(filterAll, height);
      for (const { turns, output } of lanes) {
        assert(frames[turns % frames.length].expected.equals(output), 'wrong result');
      }
      return answer;
    };
  });
  /** @type {(chosen: Timer) => Job} */
  const jobOf = (chosen) => (height) => {
    timer = chosen;
    return round(height);
  };
  return Object.fromEntries(Object.entries(TIMERS).map(([name, chosen]) => [name + suffix, jobOf(chosen)]));
}

/**
 * @param {import('..').Instance} cuda
 * @param {Device} gpu
 * @returns {Record<string, Job>}
 */
function frameJobs(cuda, gpu) {
  /** @type {Promise<import('..').Pool> | undefined} */
  let made;
  async function makePool() {
    const pool = await cuda.createPool({ ordinals: [0] });
    await pool.compile(fs.readFileSync(SOURCE), { options: OPTIONS });
    return pool;
  }
  const pool = () => (made ??= makePool());
  const ordinary = (/** @type {number} */ bytes) => new Uint8Array(bytes);
  const onStream = (/** @type {number} */ height) => filterOnStream(gpu, height);
  const inPool = async (/** @type {number} */ height) => filterInPool(await pool(), height);
  return {
    ...timeFrames('', gpu, ordinary, onStream),
    ...timeFrames('-pinned', gpu, (bytes) => gpu.allocPinned(Uint8Array, bytes), onStream),
    ...timeFrames('-pool', gpu, ordinary, inPool),
    ...timeFrames('-pinnedPool', gpu, async (bytes) => (await pool()).allocPinned(Uint8Array, bytes), inPool),
  };
}

module.exports = { frameJobs };
