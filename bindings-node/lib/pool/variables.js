'use strict';
// Sets a pool's variables. A set takes its place among the runs at the call, and takes effect on this thread in one
// step. Only the members' search for the variable can wait, and that changes nothing, so a failed set has no effect.

const { call } = require('../addon/completions');
const { native } = require('../addon/native');
const { Deadline } = require('../base/deadline');
const { guard, unguard } = require('../base/timeouts');

/** @import { Resource } from '../state/resource' */
/** @import { Backlog } from './backlog' */

class Variables {
  /** @type {Set<string>} Those that the library sets without waiting. */
  prepared = new Set();

  /**
   * @param {Resource} pool
   * @param {Backlog} backlog
   */
  constructor(pool, backlog) {
    this.pool = pool;
    this.backlog = backlog;
  }

  /**
   * @param {string} name
   * @param {ArrayBufferView} value
   * @param {Deadline} deadline
   * @returns {Promise<void> | void}
   */
  set(name, value, deadline) {
    if (this.backlog.size === 0 && this.prepared.has(name)) {
      return native.poolSetGlobal(this.pool.id, name, value, value.byteLength);
    }
    const setting = new Setting(this, name, value.byteLength, deadline);
    this.backlog.add(setting, [value]);
    return setting.start();
  }
}

/** A set that waits in the backlog. */
class Setting {
  isRun = false;
  /** @type {import('../base/timeouts').Run | undefined} */
  older = undefined;
  /** @type {import('../base/timeouts').Run | undefined} */
  newer = undefined;
  #variables;
  #name;
  #bytes;
  /** @type {{ resolve: () => void, reject: (error: unknown) => void } | undefined} Until it has ended. */
  #promise;

  /**
   * @param {Variables} variables
   * @param {string} name
   * @param {number} bytes
   * @param {Deadline} deadline
   */
  constructor(variables, name, bytes, deadline) {
    this.#variables = variables;
    this.#name = name;
    this.#bytes = bytes;
    this.deadline = deadline;
  }

  /** @returns {Promise<void>} */
  start() {
    const { pool } = this.#variables;
    pool.hold();
    pool.gpu.instance.beginCall();
    guard(this);
    return new Promise((resolve, reject) => (this.#promise = { resolve, reject }));
  }

  /** @param {ArrayBufferView[]} arrays */
  place([value]) {
    const { pool, prepared } = this.#variables;
    if (!prepared.has(this.#name)) return false;
    native.poolSetGlobal(pool.id, this.#name, value, this.#bytes);
    this.#end()?.resolve();
    return true;
  }

  /** @param {AbortSignal} signal */
  async wait(signal) {
    const { pool, prepared } = this.#variables;
    try {
      const deadline = new Deadline('', { signal }, Infinity);
      await call(deadline, (queue, callId) =>
        native.poolPrepareGlobal(queue, callId, pool.id, this.#name, this.#bytes),
      );
      prepared.add(this.#name);
    } catch (error) {
      this.fail(error);
    }
  }

  expire() {
    this.stop(this.deadline.timeout());
  }

  /** @param {unknown} error */
  fail(error) {
    this.stop(error);
  }

  /** @param {unknown} reason */
  stop(reason) {
    this.#variables.backlog.withdraw(this);
    this.#end()?.reject(reason);
  }

  /** Gives the promise's functions, the first time. */
  #end() {
    const [promise, { pool }] = [this.#promise, this.#variables];
    if (promise === undefined) return undefined;
    this.#promise = undefined;
    unguard(this);
    pool.release();
    pool.gpu.instance.endCall();
    return promise;
  }
}

module.exports = { Variables };
