// The jobs of the row `frames` in Node.js: the filter example's kernel over a stream of RGB frames. A job's size is
// their height, and it answers with frames a second and with its seconds.
'use strict';

const assert = require('node:assert/strict');
const { randomFillSync } = require('node:crypto');
const fs = require('node:fs');
const { now, prepared } = require('./peer.js');

/** @typedef {import('..').Device} Device */
/** @typedef {import('./peer.js').Job} Job */
/** @typedef {(input: Uint8Array, output: Uint8Array) => Promise<unknown>} Filter */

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
 * @param {Device} gpu It filters each input once beforehand, which gives what is expected.
 * @param {(bytes: number) => Uint8Array | Promise<Uint8Array>} newArray
 * @param {(height: number) => Promise<Filter>} newFilter Called for each frame that is to be in flight.
 */
const timeFrames = (gpu, newArray, newFilter) =>
  prepared(async (height) => {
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
    async function filterAll(count) {
      let begun = 0;
      const keepBusy = async (/** @type {(typeof lanes)[0]} */ lane) => {
        while (begun++ < count) {
          const { input, expected } = frames[++lane.turns % frames.length];
          await lane.filter(input, lane.output);
          for (let at = 0; at < bytes; at += CHECK_STRIDE) assert.equal(lane.output[at], expected[at], 'wrong result');
        }
      };
      await Promise.all(lanes.map(keepBusy));
    }

    return async () => {
      await filterAll(IN_FLIGHT);
      const [count, start] = [2 * height, now()];
      await filterAll(count);
      const seconds = now() - start;
      for (const { turns, output } of lanes) {
        assert(frames[turns % frames.length].expected.equals(output), 'wrong result');
      }
      return [count / seconds, seconds];
    };
  });

/**
 * @param {Device} gpu
 * @returns {Record<string, Job>}
 */
function frameJobs(gpu) {
  const onStream = (/** @type {number} */ height) => filterOnStream(gpu, height);
  return {
    frames: timeFrames(gpu, (bytes) => new Uint8Array(bytes), onStream),
    'frames-pinned': timeFrames(gpu, (bytes) => gpu.allocPinned(Uint8Array, bytes), onStream),
  };
}

module.exports = { frameJobs };
