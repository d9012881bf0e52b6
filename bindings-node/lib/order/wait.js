'use strict';
// Waiting for the work that was submitted before the call, whether it is in the library or still in a backlog.

const { native } = require('../addon/native');
const { poll } = require('../addon/poll');
const { waitUntil } = require('../addon/watch');
const { nextSlice, sliceLeftUs } = require('../base/slice');
const { BacklogEntry } = require('./backlog');
const { endSpan } = require('./usage');

/** @import { Deadline } from '../base/deadline' */
/** @import { Resource } from '../state/resource' */

/**
 * @param {BacklogEntry} entry
 * @param {Resource} resource
 * @param {((id: bigint) => boolean) | undefined} isDone Undefined if it has just been polled.
 * @param {Deadline} deadline
 */
async function wait(entry, resource, isDone, deadline) {
  try {
    if (entry.earlier) await deadline.race(entry.earlier);
    endSpan(resource);
    const done =
      isDone && poll(() => isDone(resource.id)) ? undefined : waitUntil(resource, resource.id, 'done', deadline);
    entry.markPlaced();
    if (done) await done;
    else if (sliceLeftUs() === 0) await nextSlice();
    resource.reportFailure();
  } finally {
    entry.end();
  }
}

/**
 * @param {Resource} stream
 * @param {Deadline} deadline
 */
async function waitForStream(stream, deadline) {
  if (stream.lastEntry !== undefined) return wait(new BacklogEntry([stream], []), stream, native.pollStream, deadline);
  endSpan(stream);
  // Short work is over before any later call can be made, and so needs no entry.
  if (!poll(() => native.pollStream(stream.id)))
    return wait(new BacklogEntry([stream], []), stream, undefined, deadline);
  if (sliceLeftUs() === 0) await nextSlice();
  stream.reportFailure();
}

/**
 * @param {Resource} event
 * @param {Deadline} deadline
 */
function waitForEvent(event, deadline) {
  return wait(new BacklogEntry([], [event]), event, native.pollEvent, deadline);
}

/**
 * @param {Resource} device
 * @param {Deadline} deadline
 */
async function waitForDevice(device, deadline) {
  const { backlogged, failures } = device.gpu;
  for (const stream of device.gpu.streams) endSpan(stream);
  const placed = wait(new BacklogEntry([], [device]), device, native.pollDevice, deadline);
  if (backlogged.size === 0) {
    await placed;
  } else {
    const streams = [...backlogged];
    const results = await Promise.allSettled([placed, ...streams.map((stream) => waitForStream(stream, deadline))]);
    const failed = results.flatMap((result, i) =>
      result.status === 'rejected' ? [{ resource: streams[i - 1] ?? device, error: result.reason }] : [],
    );
    // One failure is thrown. The others are kept, unless they only say that this call gave up.
    for (const { resource, error } of failed.slice(1)) if (!deadline.caused(error)) resource.keepFailure(error);
    if (failed.length > 0) throw failed[0].error;
  }
  if (failures.size > 0) [...failures.keys()][0].reportFailure();
}

module.exports = { waitForDevice, waitForEvent, waitForStream };
