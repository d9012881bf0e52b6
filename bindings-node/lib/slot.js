'use strict';

const { CuholdError } = require('./errors');
const { native } = require('./native');

/** @import { Gpu } from './owner' */
/** @typedef {'device' | 'stream' | 'event' | 'buffer' | 'module' | 'kernel' | 'variables' | 'pool' | 'job'} Kind */

/** Every later call reports these by itself. */
const LASTING = ['CUHOLD_ERR_DEVICE_LOST', 'CUHOLD_ERR_CLOSED', 'CUHOLD_ERR_STALE'];
/** The most of a buffer that the collector is told of. Some releases of V8 abort the process at 32 GiB. */
const MOST_TOLD_BYTES = 512 << 20;

/**
 * The state behind a public object. The C handle stays open until the object is closed or collected, and every call
 * that was made before then has let go of it.
 */
class Slot {
  closed = false;
  #holds = 1;
  /** @type {Promise<void> | undefined} The backlogged call that any later use of this must follow. */
  last = undefined;
  /** @type {Set<Promise<void>> | undefined} For an event: the backlogged calls that need it to stay where it is. */
  readers = undefined;
  /** For a stream: how many calls are in its backlog. */
  backlog = 0;
  /** @type {Slot | undefined} For a kernel or a global: what stands in the order for all its module's variables. */
  variables = undefined;
  /** @type {string | undefined} For a buffer: the class of typed array that it was filled from, as 'Float64Array'. */
  element = undefined;

  /**
   * @param {Kind} kind
   * @param {bigint} id
   * @param {Gpu} gpu
   * @param {Slot} [stream] The default stream, which this keeps open. A stream is its own; a job's is its pool.
   * @param {number} [bytes] The device memory that it stands for.
   */
  constructor(kind, id, gpu, stream, bytes = 0) {
    this.kind = kind;
    this.id = id;
    this.gpu = gpu;
    /** @type {Slot} */
    this.stream = stream ?? this;
    this.bytes = bytes;
    stream?.hold();
    if (bytes > 0) native.adjustExternalMemory(Math.min(bytes, MOST_TOLD_BYTES));
  }

  hold() {
    this.#holds++;
  }

  release() {
    if (--this.#holds > 0) return;
    native.close(this.id);
    if (this.bytes > 0) native.adjustExternalMemory(-Math.min(this.bytes, MOST_TOLD_BYTES));
    if (this.stream !== this) this.stream.release();
  }

  close() {
    if (this.closed) return;
    this.closed = true;
    if (this.kind === 'device') this.gpu.recovery.remove(this);
    this.release();
  }

  /**
   * Keeps a failure that has no caller to go to, for the next wait. The first is the cause of any that follow.
   * @param {unknown} error
   */
  keepFailure(error) {
    if (error instanceof CuholdError && LASTING.includes(error.code)) return;
    if (!this.gpu.failures.has(this)) this.gpu.failures.set(this, error);
  }

  /** Throws the failure that was kept, once. */
  reportFailure() {
    const { failures } = this.gpu;
    if (failures.size === 0 || !failures.has(this)) return;
    const error = failures.get(this);
    failures.delete(this);
    throw error;
  }
}

/**
 * Keeps handles open while `work` runs.
 * @template T
 * @param {Slot[]} slots
 * @param {() => Promise<T>} work
 */
async function holding(slots, work) {
  for (const slot of slots) slot.hold();
  try {
    return await work();
  } finally {
    for (const slot of slots) slot.release();
  }
}

module.exports = { Slot, holding };
