'use strict';
// While `gpu.record` runs its function, calls go to a recorder in place of their streams, and all others are refused.

const { CuholdError } = require('../base/errors');

/** @import { Resource } from '../state/resource' */
/** @import { Work } from './work' */

/** @type {Recording | undefined} The function is synchronous, so a thread has only one. */
let current;

/**
 * What a recorded write or read gives. It is resolved already, so what waits for it would run outside the recording.
 * @extends {Promise<unknown>}
 */
class RecordedCopy extends Promise {
  isAwaited = false;

  static get [Symbol.species]() {
    return Promise;
  }

  /** @type {Promise<unknown>['then']} */
  then(onFulfilled, onRejected) {
    this.isAwaited ||= typeof onFulfilled === 'function';
    return super.then(onFulfilled, onRejected);
  }
}

class Recording {
  /** @type {Set<Promise<unknown>>} What its writes and reads have given. */
  promises = new Set();
  /** @type {Set<Resource>} All that its calls use. */
  needs = new Set();
  /** @type {Map<Resource, number>} What its copies and fills write, each with the element that it had before. */
  written = new Map();
  /** @type {CuholdError | undefined} The first call that could not be recorded. Catching that does not save it. */
  refusal = undefined;

  /** @param {Resource} recorder */
  constructor(recorder) {
    this.recorder = recorder;
  }

  /** Whether its function has left work to be done after a write or a read. */
  get isAwaited() {
    return [...this.promises].some((promise) => promise instanceof RecordedCopy && promise.isAwaited);
  }

  /** @param {unknown} result That of a write or a read. */
  promiseOf(result) {
    const promise = RecordedCopy.resolve(result);
    this.promises.add(promise);
    return promise;
  }

  /**
   * Gives what the function returns.
   * @param {() => unknown} action
   */
  run(action) {
    current = this;
    try {
      return action();
    } finally {
      current = undefined;
      for (const [buffer, element] of this.written) buffer.element = element;
    }
  }

  /**
   * @param {Work} work
   * @param {() => unknown} attempt Gives it to the recorder.
   */
  add({ resources, destination }, attempt) {
    attempt();
    for (const resource of resources) this.needs.add(resource);
    if (destination && !this.written.has(destination)) this.written.set(destination, destination.element);
  }
}

function currentRecording() {
  return current;
}

/**
 * Fails the recording, if there is one, and throws.
 * @param {string} what
 */
function checkNotRecording(what) {
  if (current === undefined) return;
  const allowed = 'a graph holds only launches, fills, copyFrom(), and writes and reads of pinned arrays';
  const error = new CuholdError('CUHOLD_ERR_INVALID_ARGUMENT', `${what} cannot be recorded; ${allowed}`);
  current.refusal ??= error;
  throw error;
}

/**
 * Has a method call `instead` during a recording, with its object and its arguments.
 * @template {object} T
 * @param {T} prototype
 * @param {keyof T & string} name
 * @param {(self: T, ...args: any[]) => unknown} instead
 */
function whileRecording(prototype, name, instead) {
  const method = /** @type {Function} */ (prototype[name]);
  /** @type {(this: T, ...args: unknown[]) => unknown} */
  const either = function (...args) {
    return current === undefined ? method.apply(this, args) : instead(this, ...args);
  };
  Object.defineProperties(either, { name: { value: name }, length: { value: method.length } });
  Object.defineProperty(prototype, name, { value: either });
}

/**
 * Has methods throw during a recording, even those that return promises. The function that is being recorded cannot
 * await one, so its rejection would be an unhandled one.
 * @template {object} T
 * @param {T} prototype
 * @param {string} noun
 * @param {(keyof T & string)[]} names
 */
function refuseToRecord(prototype, noun, names) {
  for (const name of names) whileRecording(prototype, name, () => checkNotRecording(`${noun}.${name}()`));
}

module.exports = { Recording, checkNotRecording, currentRecording, refuseToRecord, whileRecording };
