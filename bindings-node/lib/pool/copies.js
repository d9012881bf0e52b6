'use strict';
// The copies that a pool's backlogged calls keep of their arrays. Calls that give the same bytes share one.

const { Buffer } = require('node:buffer');
const { isUint8Array } = require('node:util').types;
const { native } = require('../addon/native');
const { checkBytes } = require('../base/check');
const { CuholdError } = require('../base/errors');
const { backlogIsFull } = require('../order/backlog');

/** @typedef {{ view: ArrayBufferView, users: number }} Copy Its view is emptied when it has no users. */

/** The copies may take this share of the process's memory. One call may take them past it. */
const MEMORY_SHARE = 1 / 4;
const EMPTY = new Uint8Array(0);

class ArrayCopies {
  /** @type {WeakMap<ArrayBufferLike, Copy>} The latest that was made from each ArrayBuffer. */
  #latest = new WeakMap();
  #bytes = 0;
  #maxBytes = MEMORY_SHARE * Math.min(native.machineBytes(), containerBytes() || Infinity);

  /**
   * Copies one call's arrays, until the result is given to `release`.
   * @param {ArrayBufferView[]} arrays
   */
  take(arrays) {
    if (this.#bytes >= this.#maxBytes) throw backlogIsFull('pool', `${this.#bytes} bytes of arrays`);
    /** @type {Copy[]} */
    const copies = [];
    try {
      for (const array of arrays) copies.push(this.#copy(array));
    } catch (error) {
      this.release(copies);
      throw error;
    }
    return copies;
  }

  /** @param {Copy[]} copies */
  release(copies) {
    for (const copy of copies) {
      if (--copy.users > 0) continue;
      this.#bytes -= copy.view.byteLength;
      copy.view = EMPTY;
    }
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

/** The container's limit on memory, if any. Deno is not asked, because it would want a permission. */
function containerBytes() {
  return 'Deno' in globalThis ? undefined : process.constrainedMemory?.();
}

module.exports = { ArrayCopies };
