'use strict';
// The time that cuhold may take from one turn of the event loop. Copies, backlogs and promises that settle without
// waiting all draw on it, so together they cannot starve timers and I/O.

const { clockMs, setImmediate } = require('./builtins');

const SLICE_MS = 2;

/** @type {number | undefined} When the slice ends, once it has begun. */
let end;
/** @type {((value?: unknown) => void)[]} */
let waiting = [];

function renew() {
  const woken = waiting;
  waiting = [];
  end = undefined;
  // The first to wake may use the whole slice, so the order is rotated by one each time.
  for (let i = 1; i <= woken.length; i++) woken[i % woken.length]();
}

/** Microseconds left in this turn's slice, which begins when first asked about. */
function sliceLeftUs() {
  const now = clockMs();
  if (end === undefined) {
    end = now + SLICE_MS;
    setImmediate(renew);
  }
  return Math.max(Math.ceil((end - now) * 1000), 0);
}

/** Resolves in the next turn. Call it only when `sliceLeftUs` has just given 0. */
function nextSlice() {
  return new Promise((resolve) => waiting.push(resolve));
}

module.exports = { nextSlice, sliceLeftUs };
