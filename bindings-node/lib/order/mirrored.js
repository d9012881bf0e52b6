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
 * @param {Work} work
 * @param {DeferredCall} launch
 * @returns {DeferredCall}
 */
function withMirrors({ stream, resources }, launch) {
  const mirrors = /** @type {Mirror[]} */ (resources.filter((resource) => resource.isMirror));
  /** @type {number | null | undefined} Null if the launch has gone with its device. */
  let end;
  return {
    attempt() {
      if (end === undefined) {
        for (const mirror of mirrors) mirror.copy(false);
        if (!launch.attempt()) return false;
        end = native.streamPosition(stream.id);
      }
      const position = end;
      if (position !== null && !poll(() => native.hasReached(stream.id, position))) return false;
      for (const mirror of mirrors) mirror.copy(true);
      return true;
    },
    // A watch would take the report of a failure from the program's own wait.
    wait: () => (end === undefined ? launch.wait() : sleep(1)),
    fail: launch.fail,
  };
}

module.exports = { withMirrors };
