'use strict';
// Polls briefly before a wait, since short work ends sooner than another thread could wake this one. While any other
// call waits for a completion there is no polling, so many waits cost no more than one.

const { clockMs } = require('../base/builtins');
const { sliceLeftUs } = require('../base/slice');
const { isAnyCompletionAwaited } = require('./completions');

/** About what a wake-up from another thread costs. */
const POLL_MS = 0.05;

/**
 * Calls `attempt` at least once, and until it gives true or the time for polling is over.
 * @param {() => boolean} attempt
 */
function poll(attempt) {
  if (attempt()) return true;
  if (isAnyCompletionAwaited()) return false;
  const end = clockMs() + POLL_MS;
  while (clockMs() < end) {
    if (attempt()) return true;
  }
  return false;
}

/** For how many microseconds a call may poll inside the addon. */
function pollUs() {
  return isAnyCompletionAwaited() ? 0 : Math.min(1000 * POLL_MS, sliceLeftUs());
}

module.exports = { POLL_MS, poll, pollUs };
