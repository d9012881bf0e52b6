'use strict';
// Stops waiting calls at their deadlines and when their signals are aborted. There may be 100,000 calls a second, so
// they all share one timer, and one listener on each signal.

const { clearTimeout, clockMs, setTimeout } = require('./builtins');
const { List } = require('./list');

/** @import { Deadline } from './deadline' */
/**
 * @typedef {object} Waiter
 * @property {Deadline} deadline
 * @property {() => void} expire Called once the deadline has passed.
 * @property {(reason: unknown) => void} stop Called when the signal is aborted.
 */
/** @typedef {import('./list').ListNode<Waiter>} Tracking */

/** @type {List<Waiter>} */
const waiters = new List();
/** How many of them have a finite deadline. The timer keeps Node.js alive only while there are any. */
let timedWaiters = 0;
/** @type {WeakMap<AbortSignal, { waiters: Set<Waiter>, listener: () => void }>} */
const bySignal = new WeakMap();
/** @type {NodeJS.Timeout | undefined} */
let timer;
/** When the timer fires: no later than the earliest deadline. */
let timerEnd = Infinity;

/**
 * Applies the waiter's deadline and signal, until the result is given to `untrack`.
 * @param {Waiter} waiter
 * @returns {Tracking}
 */
function track(waiter) {
  const { end, signal } = waiter.deadline;
  if (signal !== undefined) addToSignal(signal, waiter);
  if (end < timerEnd) setTimer(end);
  if (end !== Infinity && timedWaiters++ === 0) timer?.ref();
  return waiters.append(waiter);
}

/** @param {Tracking} tracking Give each only once. */
function untrack(tracking) {
  waiters.remove(tracking);
  const { end, signal } = tracking.value.deadline;
  if (end !== Infinity && --timedWaiters === 0) timer?.unref();
  if (signal !== undefined) removeFromSignal(signal, tracking.value);
}

/** Oldest first. */
function trackedWaiters() {
  return waiters.toArray();
}

/**
 * @param {AbortSignal} signal
 * @param {Waiter} waiter
 */
function addToSignal(signal, waiter) {
  let shared = bySignal.get(signal);
  if (shared === undefined) {
    /** @type {Set<Waiter>} */
    const waiters = new Set();
    shared = { waiters, listener: () => waiters.forEach((each) => each.stop(signal.reason)) };
    signal.addEventListener('abort', shared.listener);
    bySignal.set(signal, shared);
  }
  shared.waiters.add(waiter);
}

/**
 * @param {AbortSignal} signal
 * @param {Waiter} waiter
 */
function removeFromSignal(signal, waiter) {
  const shared = bySignal.get(signal);
  shared?.waiters.delete(waiter);
  if (shared?.waiters.size !== 0) return;
  signal.removeEventListener('abort', shared.listener);
  bySignal.delete(signal);
}

/** @param {number} end */
function setTimer(end) {
  clearTimeout(timer);
  timerEnd = end;
  timer = end === Infinity ? undefined : setTimeout(expireOverdue, Math.max(end - clockMs(), 1));
}

function expireOverdue() {
  const now = clockMs();
  const overdue = [];
  let nextEnd = Infinity;
  for (const waiter of waiters.toArray()) {
    if (waiter.deadline.end <= now) overdue.push(waiter);
    else nextEnd = Math.min(nextEnd, waiter.deadline.end);
  }
  setTimer(nextEnd);
  overdue.sort((a, b) => a.deadline.end - b.deadline.end);
  for (const waiter of overdue) waiter.expire();
}

module.exports = { track, trackedWaiters, untrack };
