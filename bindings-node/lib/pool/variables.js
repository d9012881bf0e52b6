'use strict';
// Sets a pool's variables. A set takes its place among the runs at the call, and takes effect on this thread in one
// step. Only the members' search for the variable can wait, and that changes nothing, so a failed set has no effect.

const { call } = require('../addon/calls');
const { native } = require('../addon/native');
const { Deadline } = require('../base/deadline');

/** @import { PoolQueue } from './queue' */

class Variables {
  /** @type {Set<string>} Those that the members have found, which the library sets without waiting. */
  #prepared = new Set();
  #queue;

  /** @param {PoolQueue} queue */
  constructor(queue) {
    this.#queue = queue;
  }

  /**
   * @param {string} name
   * @param {ArrayBufferView} value
   * @param {Deadline} deadline
   * @returns {Promise<void> | void}
   */
  set(name, value, deadline) {
    if (this.#queue.hasBacklog || !this.#prepared.has(name)) return this.#setFromBacklog(name, value, deadline);
    native.poolSetGlobal(this.#queue.pool.id, name, value, value.byteLength);
  }

  /**
   * @param {string} name
   * @param {ArrayBufferView} value
   * @param {Deadline} deadline
   * @returns {Promise<void>}
   */
  #setFromBacklog(name, value, deadline) {
    const bytes = value.byteLength;
    /** @param {ArrayBufferView[]} arrays */
    const place = ([copy]) => {
      if (!this.#prepared.has(name)) return false;
      native.poolSetGlobal(this.#queue.pool.id, name, copy, bytes);
      return true;
    };
    return this.#queue.inTurn({ place, wait: (signal) => this.#prepare(name, bytes, signal) }, [value], deadline);
  }

  /**
   * Has the members find the variable.
   * @param {string} name
   * @param {number} bytes
   * @param {AbortSignal} signal
   */
  async #prepare(name, bytes, signal) {
    const { id } = this.#queue.pool;
    const deadline = new Deadline('', { signal }, Infinity);
    await call(deadline, (queue, callId) => native.poolPrepareGlobal(queue, callId, id, name, bytes));
    this.#prepared.add(name);
  }
}

module.exports = { Variables };
