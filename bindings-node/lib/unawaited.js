'use strict';
// The promises of writes, which need not be awaited. A failure that nobody handles is no unhandled rejection: later
// reads of the buffer report it, and so does the stream's next wait.

const { setImmediate } = require('./builtins');
const { peek } = require('./handle');
const { native } = require('./native');
const { Turn, spoilInTurn } = require('./order');
const { reportOf } = require('./spoil');
const { Work } = require('./usage');

/** @import { Slot } from './slot' */

/**
 * A promise that knows whether anyone has asked for its outcome. `await` calls the `then` of a subclass.
 * @extends {Promise<void>}
 */
class Outcome extends Promise {
  #isHandled = false;
  /** @type {(() => void)[]} */
  #listeners = [];

  static get [Symbol.species]() {
    return Promise;
  }

  /** @param {Promise<void>} promise */
  static of(promise) {
    const outcome = new Outcome((resolve, reject) => promise.then(resolve, reject));
    Promise.prototype.then.call(outcome, undefined, () => {});
    return outcome;
  }

  get isHandled() {
    return this.#isHandled;
  }

  /** @param {() => void} listener */
  whenHandled(listener) {
    this.#listeners.push(listener);
  }

  /** @type {Promise<void>['then']} */
  then(onFulfilled, onRejected) {
    this.#isHandled = true;
    for (const listener of this.#listeners.splice(0)) listener();
    return super.then(onFulfilled, onRejected);
  }
}

/**
 * Leaves a failure for the stream's next wait, for as long as nobody handles it.
 * @param {Outcome} outcome
 * @param {Work} work
 * @param {unknown} error
 */
function keepUnlessHandled(outcome, { stream, slots: [buffer] }, error) {
  // A wait says by itself that the device is lost, and a restore hook's wait is not the one to tell.
  if (outcome.isHandled || !stream.gpu.recovery.admits() || native.checkHandle(stream.id) !== null) return;
  if (native.checkHandle(buffer.id)?.code === 'CUHOLD_ERR_DEVICE_LOST') return;
  const report = reportOf('a write that nobody awaited', error);
  stream.keepFailure(report);
  outcome.whenHandled(() => stream.dropFailure(report));
}

/**
 * The promise for a write that is under way.
 * @param {Work} work
 * @param {Promise<void>} writing If it fails, it spoils its range.
 * @returns {Promise<void>}
 */
function promiseOf(work, writing) {
  const outcome = Outcome.of(writing);
  writing.catch((error) => keepUnlessHandled(outcome, work, error));
  return outcome;
}

/**
 * @typedef {object} Refusal
 * @property {Turn} turn
 * @property {Work} work
 * @property {Map<Outcome, unknown>} unhandled Each with its error.
 * @property {() => void} decide
 */

/** @type {WeakMap<Slot, Refusal>} By buffer, the latest whose turn may still be joined. */
const refusals = new WeakMap();

/**
 * The promise for a write that was refused. A caller who handles it within this turn of the event loop has lost
 * nothing. Otherwise the program goes on as if it had written, and so the buffer is spoilt.
 * @param {unknown} target The buffer that was to be written.
 * @param {unknown} named The `stream` option.
 * @param {unknown} error
 * @returns {Promise<void>}
 */
function refuse(target, named, error) {
  const buffer = peek(target);
  // A closed variable is still read by its module's kernels, and there is no handle to spoil it through.
  if (buffer?.kind !== 'buffer' || (buffer.closed && buffer.usage.rival !== undefined)) return Promise.reject(error);
  const outcome = Outcome.of(Promise.reject(error));
  // Nothing can be read from it any more.
  if (buffer.closed || buffer.gpu.owner.closed || native.checkHandle(buffer.id) !== null) return outcome;

  const { unhandled, decide } = refusalFor(buffer, usableStream(buffer, named));
  unhandled.set(outcome, error);
  outcome.whenHandled(() => {
    if (unhandled.delete(outcome) && unhandled.size === 0) decide();
  });
  return outcome;
}

/**
 * @param {Slot} buffer
 * @param {unknown} named
 */
function usableStream(buffer, named) {
  const stream = peek(named);
  const isUsable = stream?.kind === 'stream' && stream.gpu === buffer.gpu && !stream.closed;
  return isUsable && native.checkHandle(stream.id) === null ? stream : undefined;
}

/**
 * Holds the place of refused writes until it is known whether they are handled. A full backlog does not stop this, so
 * those that come one after another share a place.
 * @param {Slot} buffer
 * @param {Slot | undefined} named
 * @returns {Refusal}
 */
function refusalFor(buffer, named) {
  const stream = named ?? buffer.stream;
  const isNamed = named !== undefined;
  const latest = refusals.get(buffer);
  if (latest?.turn.isLast && latest.work.stream === stream && latest.work.isNamed === isNamed) return latest;

  const work = new Work(stream, isNamed, [buffer], { buffer, offset: 0, bytes: buffer.bytes });
  const turn = Turn.of(work);
  /** @type {Refusal['unhandled']} */
  const unhandled = new Map();
  let isDecided = false;
  const decide = () => {
    if (isDecided || turn.earlier) return;
    isDecided = true;
    if (refusals.get(buffer)?.turn === turn) refusals.delete(buffer);
    const [first] = unhandled;
    if (first === undefined) return turn.end();
    keepUnlessHandled(first[0], work, first[1]);
    spoilInTurn(turn, work, first[1]);
  };
  Promise.resolve(turn.earlier).then(() => setImmediate(decide));
  const refusal = { turn, work, unhandled, decide };
  refusals.set(buffer, refusal);
  return refusal;
}

module.exports = { promiseOf, refuse };
