'use strict';
// Launches that are given pinned arrays where external buffers are forbidden, as in Electron. Such an array only mirrors
// its pinned memory. It is copied there before the launch and back afterwards, and the launch stays in the backlog all
// that time, so every later call and wait comes after the copy back.

const { native } = require('../addon/native');
const { poll } = require('../addon/poll');
const { sleep } = require('../base/builtins');

/** @import { Mirror } from '../state/pinned' */
/** @import { DeferredCall } from './backlog' */
/** @import { Work } from './work' */

/**
 * Yields what to wait for before it can go on.
 * @param {Work} work
 * @param {DeferredCall} launch
 * @returns {Generator<() => Promise<unknown>, void>}
 */
function* stepsOf({ stream, resources }, launch) {
  const mirrors = /** @type {Mirror[]} */ (resources.filter((resource) => resource.isMirror));
  for (const mirror of mirrors) yield* mirror.copy(false);
  while (!launch.attempt()) yield launch.wait;
  const end = native.streamPosition(stream.id);
  // A watch would take the report of a failure from the program's own wait.
  while (end !== null && !poll(() => native.hasReached(stream.id, end))) yield () => sleep(1);
  for (const mirror of mirrors) yield* mirror.copy(true);
}

/**
 * @param {Work} work
 * @param {DeferredCall} launch
 * @returns {DeferredCall}
 */
function withMirrors(work, launch) {
  const steps = stepsOf(work, launch);
  /** @type {(() => Promise<unknown>) | void} */
  let wait;
  return {
    attempt: () => (wait = steps.next().value) === undefined,
    wait: async () => void (await wait?.()),
    fail: launch.fail,
  };
}

module.exports = { withMirrors };
