'use strict';
// The calls that a pool cannot take yet, in the order they were made: runs that found no room, sets of a variable that
// the members have yet to find, and all that came after either. Each has its own copy of its arrays.

const { Buffer } = require('node:buffer');
const { isUint8Array } = require('node:util').types;
const { native } = require('../addon/native');
const { checkBytes } = require('../base/check');
const { CuholdError } = require('../base/errors');
const { nextSlice, sliceLeftUs } = require('../base/slice');

/**
 * @typedef {object} Call
 * @property {boolean} isRun
 * @property {(arrays: ArrayBufferView[]) => boolean} place Gives it to the library. False if it must wait.
 * @property {(signal: AbortSignal) => Promise<void>} wait Until `place` is worth another try. It never rejects.
 * @property {(error: unknown) => void} fail It calls `withdraw`.
 */
/** @typedef {{ view: ArrayBufferView, users: number }} Copy Its view is emptied when it has no users. */

const MAX_RUNS = 16384;
/** The copies may take this share of the process's memory. One call may take them past it. */
const MEMORY_SHARE = 1 / 4;
const EMPTY = new Uint8Array(0);

class Backlog {
  /** @type {Promise<void> | undefined} While it has calls. */
  drained = undefined;
  /** How many of its calls are runs. */
  runs = 0;
  /** @type {Map<Call, Copy[]>} */
  #calls = new Map();
  /** @type {WeakMap<ArrayBufferLike, Copy>} The latest from each ArrayBuffer, for calls that have the same bytes. */
  #latest = new WeakMap();
  #bytes = 0;
  #maxBytes = MEMORY_SHARE * Math.min(native.machineBytes(), containerBytes() || Infinity);
  /** @type {{ call: Call, controller: AbortController } | undefined} The wait, which keeps Node.js alive. */
  #waiting;

  get size() {
    return this.#calls.size;
  }

  /**
   * @param {Call} call
   * @param {ArrayBufferView[]} arrays
   */
  add(call, arrays) {
    if (call.isRun && this.runs >= MAX_RUNS) throw full(`${MAX_RUNS} runs`);
    if (this.#bytes >= this.#maxBytes) throw full(`${this.#bytes} bytes of arrays`);
    /** @type {Copy[]} */
    const copies = [];
    try {
      for (const array of arrays) copies.push(this.#copy(array));
    } catch (error) {
      this.#release(copies);
      throw error;
    }
    this.#calls.set(call, copies);
    if (call.isRun) this.runs++;
    this.drained ??= this.#drain();
  }

  /** @param {Call} call */
  withdraw(call) {
    const copies = this.#calls.get(call);
    if (copies === undefined) return;
    this.#calls.delete(call);
    if (call.isRun) this.runs--;
    this.#release(copies);
    if (this.#waiting?.call === call) this.#waiting.controller.abort();
  }

  /** @param {ArrayBufferView} array */
  #copy(array) {
    const view = checkBytes(array, 'an array');
    let copy = this.#latest.get(view.buffer);
    if (copy === undefined || !areSame(copy.view, view)) {
      copy = { view: copyOf(view), users: 0 };
      this.#latest.set(view.buffer, copy);
      this.#bytes += copy.view.byteLength;
    }
    copy.users++;
    return copy;
  }

  /** @param {Copy[]} copies */
  #release(copies) {
    for (const copy of copies) {
      if (--copy.users > 0) continue;
      this.#bytes -= copy.view.byteLength;
      copy.view = EMPTY;
    }
  }

  async #drain() {
    while (this.#calls.size > 0) {
      const [call] = this.#calls.keys();
      this.#waiting = { call, controller: new AbortController() };
      await call.wait(this.#waiting.controller.signal);
      this.#waiting = undefined;
      while (!this.#place()) await nextSlice();
    }
    this.drained = undefined;
  }

  /** Places calls until there are none, or one must wait. False if the turn's time ran out first. */
  #place() {
    for (const [call, copies] of this.#calls) {
      if (sliceLeftUs() === 0) return false;
      try {
        if (!call.place(copies.map(({ view }) => view))) break;
        this.withdraw(call);
      } catch (error) {
        call.fail(error);
      }
    }
    return true;
  }
}

/** @param {string} contents */
function full(contents) {
  const message = `the pool's backlog is full, with ${contents}; await pool.ready() before making more calls`;
  return new CuholdError('CUHOLD_ERR_OUT_OF_MEMORY', message);
}

/**
 * @param {ArrayBufferView} a
 * @param {ArrayBufferView} b
 */
function areSame(a, b) {
  return isUint8Array(a) && isUint8Array(b) && a.length === b.length && Buffer.compare(a, b) === 0;
}

/** @param {ArrayBufferView} view A typed array. */
function copyOf(view) {
  try {
    return /** @type {Uint8Array} */ (view).slice();
  } catch (cause) {
    throw new CuholdError('CUHOLD_ERR_OUT_OF_MEMORY', `cannot copy an array of ${view.byteLength} bytes`, { cause });
  }
}

/** Deno would want a permission for it. */
function containerBytes() {
  return 'Deno' in globalThis ? undefined : process.constrainedMemory?.();
}

module.exports = { Backlog };
