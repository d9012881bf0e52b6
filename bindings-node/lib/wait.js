'use strict';
// Waiting for the work that was submitted before the call, whether it is in the library or still in a backlog.

const { poll, watch } = require('./inbox');
const { native } = require('./native');
const { Turn } = require('./order');
const { nextSlice, sliceLeftUs } = require('./slice');
const { endSpan } = require('./usage');

/** @import { Deadline } from './deadline' */
/** @import { Slot } from './slot' */

/**
 * @param {Turn} turn
 * @param {Slot} slot
 * @param {((id: bigint) => boolean) | undefined} isDone Undefined if it has just been polled.
 * @param {Deadline} deadline
 */
async function wait(turn, slot, isDone, deadline) {
  try {
    if (turn.earlier) await deadline.race(turn.earlier);
    endSpan(slot);
    const done = isDone && poll(() => isDone(slot.id)) ? undefined : watch(slot, slot.id, 'done', deadline);
    turn.place();
    if (done) await done;
    else if (sliceLeftUs() === 0) await nextSlice();
    slot.reportFailure();
  } finally {
    turn.end();
  }
}

/**
 * @param {Slot} stream
 * @param {Deadline} deadline
 */
async function waitForStream(stream, deadline) {
  if (stream.last !== undefined) return wait(new Turn([stream], []), stream, native.pollStream, deadline);
  endSpan(stream);
  // Short work is over before any later call can be made, and so needs no turn.
  if (!poll(() => native.pollStream(stream.id))) return wait(new Turn([stream], []), stream, undefined, deadline);
  if (sliceLeftUs() === 0) await nextSlice();
  stream.reportFailure();
}

/**
 * @param {Slot} event
 * @param {Deadline} deadline
 */
function waitForEvent(event, deadline) {
  return wait(new Turn([], [event]), event, native.pollEvent, deadline);
}

/**
 * @param {Slot} device
 * @param {Deadline} deadline
 */
async function waitForDevice(device, deadline) {
  const { backlogged, failures } = device.gpu;
  for (const stream of device.gpu.streams) endSpan(stream);
  const placed = wait(new Turn([], [device]), device, native.pollDevice, deadline);
  if (backlogged.size === 0) {
    await placed;
  } else {
    const streams = [...backlogged];
    const results = await Promise.allSettled([placed, ...streams.map((stream) => waitForStream(stream, deadline))]);
    const failed = results.flatMap((result, i) =>
      result.status === 'rejected' ? [{ slot: streams[i - 1] ?? device, error: result.reason }] : [],
    );
    // One failure is thrown. The others are kept, unless they only say that this call gave up.
    for (const { slot, error } of failed.slice(1)) if (!deadline.caused(error)) slot.keepFailure(error);
    if (failed.length > 0) throw failed[0].error;
  }
  if (failures.size > 0) [...failures.keys()][0].reportFailure();
}

module.exports = { waitForDevice, waitForEvent, waitForStream };
