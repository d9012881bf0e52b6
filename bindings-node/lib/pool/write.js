'use strict';
// One write to a constant. It stays at the head of the pool's backlog until the library has its last piece, so that no
// run of this thread's comes between two of them. The library does the same for clients' runs.

const { Deadline, NO_DEADLINE } = require('../base/deadline');
const { SMALL_BYTES } = require('../device/transfer');
const { checkUndamaged } = require('./asset');
const { Pieces } = require('./pieces');

/** @import { Asset } from './asset' */
/** @import { PoolQueue } from './queue' */

/** It is a `PoolCall` of `queue.js`. */
class Write {
  #queue;
  #constant;
  #pieces;
  /** @type {(() => void) | undefined} While it is in the backlog: takes it out. */
  #withdraw;
  /** @type {(failure?: { error: unknown }) => void} */
  #endPlacing = () => {};

  /**
   * @param {PoolQueue} queue
   * @param {Asset} constant
   * @param {number} offset
   * @param {ArrayBufferView} array
   */
  constructor(queue, constant, offset, array) {
    this.#queue = queue;
    this.#constant = constant;
    this.#pieces = new Pieces(constant, offset, array, array.byteLength).inOneTurn();
  }

  get isRun() {
    return false;
  }

  /** @param {Deadline} deadline It withdraws a write that has not begun. One that has goes on. */
  async run(deadline) {
    const constant = this.#constant;
    const writing = this.#write();
    const written = Promise.allSettled([constant.written, writing]).then(() => {
      if (constant.written === written) constant.written = undefined;
    });
    constant.written = written;
    try {
      await deadline.race(Promise.allSettled([writing]));
    } catch (error) {
      this.#abandon(error);
      throw error;
    }
    await writing;
  }

  async #write() {
    const [constant, pieces, { pool }] = [this.#constant, this.#pieces, this.#queue];
    constant.hold();
    pool.hold();
    pool.gpu.instance.beginCall();
    try {
      const isSmall = pieces.array.byteLength <= SMALL_BYTES;
      if (!isSmall || this.#queue.hasBacklog || !pieces.step()) {
        this.#withdraw = this.#queue.defer(this, isSmall ? [pieces.array] : []);
        const failure = await new Promise((resolve) => (this.#endPlacing = resolve));
        if (failure) throw failure.error;
      }
      await pieces.finish(NO_DEADLINE);
    } catch (error) {
      this.#noteFailure(error);
      throw error;
    } finally {
      pieces.close();
      constant.release();
      pool.release();
      pool.gpu.instance.endCall();
    }
  }

  /** @param {ArrayBufferView[]} copies That of a small array. */
  place([copy]) {
    checkUndamaged([this.#constant]);
    if (copy !== undefined) this.#pieces.array = copy;
    if (!this.#pieces.step()) return false;
    this.#withdraw = undefined;
    this.#endPlacing();
    return true;
  }

  /** @param {AbortSignal} signal */
  wait(signal) {
    return this.#pieces.wait(new Deadline('', { signal }, Infinity));
  }

  /** @param {unknown} error */
  fail(error) {
    // First, since later runs go ahead as soon as it is withdrawn.
    this.#noteFailure(error);
    this.#pieces.close();
    this.#withdraw?.();
    this.#withdraw = undefined;
    this.#endPlacing({ error });
  }

  /** @param {unknown} cause */
  #noteFailure(cause) {
    if (this.#pieces.hasBegun && this.#pieces.areSeveral) this.#constant.damage ??= { cause };
  }

  /** @param {unknown} reason */
  #abandon(reason) {
    if (this.#withdraw === undefined) return;
    if (!this.#pieces.hasBegun) return this.fail(reason);
    try {
      this.#pieces.copyRest();
    } catch (error) {
      this.fail(error);
    }
  }
}

module.exports = { Write };
