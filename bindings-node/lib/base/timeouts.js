'use strict';
// Stops runs at their deadlines and signals. They share one timer, and one listener on each signal.

const { clearTimeout, clockMs, setTimeout } = require('./builtins');

/** @import { Deadline } from './deadline' */
/**
 * @typedef {object} Run
 * @property {Deadline} deadline
 * @property {(reason: unknown) => void} stop It calls `unguard`.
 * @property {() => void} expire So does this.
 * @property {Run | undefined} older This module's own.
 * @property {Run | undefined} newer So is this.
 */

/**
 * The unfinished runs are a linked list. A Set that changes this fast has V8 promote every run it held.
 * @type {Run | undefined}
 */
let newest;
/** @type {WeakMap<AbortSignal, { runs: Set<Run>, listener: () => void }>} */
const bySignal = new WeakMap();
/** @type {NodeJS.Timeout | undefined} */
let timer;
let timerEnd = Infinity;

/** @param {Run} run */
function guard(run) {
  const { end, signal } = run.deadline;
  run.older = newest;
  if (newest !== undefined) newest.newer = run;
  newest = run;
  if (end < timerEnd) setTimer(end);
  if (signal !== undefined) (bySignal.get(signal) ?? listen(signal)).runs.add(run);
}

/** @param {Run} run */
function unguard(run) {
  const { older, newer } = run;
  if (older !== undefined) older.newer = newer;
  if (newer !== undefined) newer.older = older;
  if (newest === run) newest = older;
  run.older = run.newer = undefined;

  const { signal } = run.deadline;
  const entry = signal && bySignal.get(signal);
  if (!entry?.runs.delete(run) || entry.runs.size > 0) return;
  signal?.removeEventListener('abort', entry.listener);
  bySignal.delete(/** @type {AbortSignal} */ (signal));
}

/** Newest first, so that stopping one does not make room for the next. */
function guarded() {
  const runs = [];
  for (let run = newest; run !== undefined; run = run.older) runs.push(run);
  return runs;
}

/** @param {AbortSignal} signal */
function listen(signal) {
  /** @type {Set<Run>} */
  const runs = new Set();
  const entry = { runs, listener: () => runs.forEach((run) => run.stop(signal.reason)) };
  signal.addEventListener('abort', entry.listener);
  bySignal.set(signal, entry);
  return entry;
}

/** @param {number} end */
function setTimer(end) {
  clearTimeout(timer);
  timerEnd = end;
  if (end === Infinity) return;
  timer = setTimeout(sweep, Math.max(end - clockMs(), 1)).unref();
}

function sweep() {
  const now = clockMs();
  let next = Infinity;
  for (const run of guarded()) {
    if (run.deadline.end <= now) run.expire();
    else next = Math.min(next, run.deadline.end);
  }
  setTimer(next);
}

module.exports = { guard, guarded, unguard };
