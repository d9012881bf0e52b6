'use strict';
// Polls briefly before a wait, since short work ends sooner than another thread could wake this one. While any other
// call waits for a completion there is no polling, so many waits cost no more than one.

const { clockMs } = require('../base/builtins');
const { sliceLeftUs } = require('../base/slice');
const { isAnyCompletionAwaited } = require('./completions');

/** About what a wake-up from another thread costs. */
const POLL_MS = 0.05;
/** Beyond this a wake-up adds under a tenth to a wait. */
const LONG_POLL_MS = 10 * POLL_MS;
/** A long poll needs so many brief waits first, as on a busy machine it may itself keep the work from ending. */
const BRIEF_WAITS = 8;

/** When the latest poll that found nothing began. */
let missedSince = -Infinity;
/** How many waits in a row have slept, and ended so soon that a long poll would have done. */
let briefWaits = 0;

/**
 * Calls `attempt` at least once, and until it gives true or the time for polling is over.
 * @param {() => boolean} attempt
 */
function poll(attempt) {
  if (attempt()) return true;
  if (isAnyCompletionAwaited()) return false;
  const start = clockMs();
  const isLong = briefWaits >= BRIEF_WAITS && sliceLeftUs() > 0;
  const end = start + (isLong ? LONG_POLL_MS : POLL_MS);
  while (clockMs() < end) {
    if (attempt()) return true;
  }
  missedSince = start;
  if (isLong) briefWaits = 0;
  return false;
}

/** A watch has ended a wait. */
function noteWakeUp() {
  briefWaits = clockMs() - missedSince < LONG_POLL_MS ? briefWaits + 1 : 0;
}

/** For how many microseconds a call may poll inside the addon. */
function pollUs() {
  return isAnyCompletionAwaited() ? 0 : Math.min(1000 * POLL_MS, sliceLeftUs());
}

module.exports = { POLL_MS, noteWakeUp, poll, pollUs };
