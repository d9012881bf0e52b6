'use strict';

const { call } = require('../addon/calls');
const { CUHOLD_TRANSFER_BLOCKED, CUHOLD_TRANSFER_DONE, CUHOLD_TRANSFER_QUEUED } = require('../addon/constants');
const { native } = require('../addon/native');
const { poll } = require('../addon/poll');
const { waitUntil } = require('../addon/watch');
const { NO_DEADLINE } = require('../base/deadline');
const { nextSlice, sliceLeftUs } = require('../base/slice');
const { BacklogEntry } = require('../order/backlog');
const { Crossing } = require('../order/crossing');
const { spoil } = require('../order/spoil');
const { spoilInOrder } = require('../order/submit');
const { Work } = require('../order/work');
const { Mirror } = require('../state/pinned');
const { promiseOfWrite } = require('./unawaited');

/** @import { Deadline } from '../base/deadline' */
/** @import { PinnedView } from '../state/pinned' */
/** @import { Resource } from '../state/resource' */
/** @import { Rows } from './part' */
/** @typedef {{ memory: Resource, offset: number, isStaged: boolean }} PinnedEnd */

/** An array of up to this size is read before its call returns. */
const SMALL_BYTES = 64 << 10;

/**
 * A copy of a small array, so that the caller may change its own. A large one is returned as it is.
 * @param {ArrayBufferView} array
 */
function copyIfSmall(array) {
  const { buffer, byteOffset, byteLength } = array;
  return byteLength > SMALL_BYTES ? array : new Uint8Array(buffer, byteOffset, byteLength).slice();
}

/**
 * Where a copy's array lies in the GPU's own pinned memory. That of another GPU is ordinary memory to it. That from
 * before a restart goes through staging too, but its copies still take turns, as a mirror's do.
 * @param {PinnedView | undefined} view
 * @param {Resource['gpu']} gpu
 * @returns {PinnedEnd | undefined}
 */
function pinnedEndOf(view, gpu) {
  if (view?.resource.gpu !== gpu) return undefined;
  const isStaged = native.checkHandle(view.resource.id) !== null;
  const memory = isStaged || view.isMirrored ? new Mirror(view) : view.resource;
  return { memory, offset: view.array.byteOffset, isStaged };
}

/**
 * A copy between an array and a buffer. For ordinary memory it runs in slices on this thread, since a script can detach
 * the array. The GPU reaches pinned memory itself.
 */
class Transfer {
  #work;
  #offset;
  /** What it spans of the array. */
  #bytes;
  #rows;
  #array;
  #deadline;
  #entry;
  /** @type {PinnedEnd | undefined} Where the GPU finds the array. */
  #pinned;
  #id = 0n;
  #flags = 0;

  /**
   * @param {Work} work A write if it has a target, and otherwise a read.
   * @param {{ offset: number, bytes: number, rows?: Rows }} range Of the buffer.
   * @param {ArrayBufferView} array As `checkView` gives it.
   * @param {Deadline} deadline
   * @param {PinnedEnd | undefined} pinned
   * @param {BacklogEntry} [entry] Its position in the order, if it has taken that already.
   */
  constructor(work, { offset, bytes, rows }, array, deadline, pinned, entry) {
    if (pinned !== undefined) {
      const { memory, isStaged } = pinned;
      work = new Work(work.stream, work.isNamed, [...work.resources, memory], work.target);
      work.destination ??= memory;
      // A mirror is written by way of its pinned memory, which a launch may have spoilt.
      if (!isStaged && (!memory.isMirror || work.target)) this.#pinned = pinned;
    }
    this.#work = work;
    this.#offset = offset;
    this.#bytes = rows?.[work.target ? 'from' : 'to'] ?? bytes;
    this.#rows = rows;
    this.#array = array;
    this.#deadline = deadline;
    this.#entry = entry ?? BacklogEntry.of(work);
  }

  /**
   * Writes a caller's array. A small one is taken now. A large one is left alone until the call has returned, even on
   * an idle stream, so that a program which changes it too soon does not go wrong only under load. A pinned one
   * is read in the stream's order, whatever its size, since earlier work may write it.
   */
  write() {
    const isSmall = this.#array.byteLength <= SMALL_BYTES && this.#pinned === undefined && !this.#work.hasMirrors;
    const writing = this.run(isSmall || this.#pinned !== undefined);
    if (this.#flags & CUHOLD_TRANSFER_DONE) return writing;
    if (isSmall) this.#array = copyIfSmall(this.#array);
    return promiseOfWrite(this.#work, writing);
  }

  /** @param {boolean} mayBeginNow Whether it may touch the array before it returns. */
  async run(mayBeginNow) {
    const work = this.#work;
    const entry = this.#entry;
    const deadline = this.#deadline;
    const { stream, target } = work;
    let endsEntry = true;
    try {
      if (entry.earlier) await deadline.race(entry.earlier);
      else if (!mayBeginNow) await Promise.resolve();
      const memory = this.#pinned?.memory;
      if (memory instanceof Mirror) for (const wait of memory.copy(false)) await deadline.race(wait());
      while (!work.addWaits()) await waitUntil(stream, stream.id, 'room', deadline);
      this.#id = this.#begin(this.#rows ? 0 : this.#bytes);
      if (this.#rows) native.setPitched(this.#id, this.#rows.shape);
      while (!(this.#flags & CUHOLD_TRANSFER_DONE)) {
        if (sliceLeftUs() === 0) {
          await nextSlice();
          deadline.check();
        } else if (!poll(() => this.#step())) {
          await waitUntil(stream, this.#id, 'done', deadline);
        }
      }
    } catch (error) {
      if (target !== undefined && !(this.#flags & CUHOLD_TRANSFER_QUEUED)) {
        if (this.#id !== 0n) {
          // Closing the transfer would spoil its range too, but without the cause.
          spoil(work, error);
        } else {
          endsEntry = false;
          spoilInOrder(entry, work, error);
        }
      }
      throw error;
    } finally {
      native.close(this.#id);
      if (endsEntry) entry.end();
    }
  }

  /** @param {number} bytes */
  #begin(bytes) {
    const { stream, resources, target } = this.#work;
    const [buffer, isUpload, pinned] = [resources[0].id, target !== undefined, this.#pinned];
    if (pinned === undefined) return native.beginTransfer(stream.id, buffer, this.#offset, bytes, isUpload);
    return native.beginPinnedTransfer(stream.id, buffer, this.#offset, bytes, isUpload, pinned.memory.id, pinned.offset);
  }

  /** Gives false if it must wait for the GPU. */
  #step() {
    const before = this.#flags;
    if (this.#pinned !== undefined) this.#flags = native.stepPinnedTransfer(this.#id);
    else this.#flags = native.stepTransfer(this.#id, this.#array, this.#bytes, sliceLeftUs());
    const newFlags = this.#flags & ~before;
    if (newFlags & CUHOLD_TRANSFER_QUEUED) {
      this.#work.recordUses();
      // Later calls copy from a mirror, and so must wait until it has been filled.
      if (!this.#work.hasMirrors) this.#entry.markPlaced();
    }
    return !(this.#flags & CUHOLD_TRANSFER_BLOCKED);
  }
}

/**
 * Copies between GPUs, on the addon's threads.
 * @param {Work} to It has a target.
 * @param {Work} from
 * @param {number} fromOffset
 * @param {Deadline} deadline
 */
async function transferAcross(to, from, fromOffset, deadline) {
  const { buffer, offset, bytes } = /** @type {NonNullable<Work['target']>} */ (to.target);
  const crossing = new Crossing(to, from, deadline);
  const { toEntry, fromEntry } = crossing;
  try {
    for (const entry of [toEntry, fromEntry]) if (entry?.earlier) await crossing.race(entry.earlier);
    for (const end of [to, from]) {
      while (!end.addWaits()) await waitUntil(end.stream, end.stream.id, 'room', crossing);
    }
  } catch (error) {
    crossing.leave();
    spoilInOrder(toEntry, to, error);
    throw error;
  }
  const target = { stream: to.stream.id, buffer: buffer.id, offset };
  const source = { stream: from.stream.id, buffer: from.resources[0].id, offset: fromOffset };
  // A signal does not stop the copy, so later calls must still follow it. A restart must too, if the target is durable.
  const copy = call(NO_DEADLINE, (queue, callId) => {
    native.copyAcross(queue, callId, target, source, bytes, deadline.leftMs);
    crossing.whenLost.then(() => native.cancelCall(queue, callId));
  })
    .then(() => [to, from].forEach((end) => end.recordUses()))
    .catch((failure) => {
      const error = crossing.loss ?? failure;
      spoil(to, error);
      return error;
    })
    .finally(() => {
      crossing.leave();
      toEntry.end();
    });
  const failure = await deadline.race(copy);
  if (failure) throw failure;
}

module.exports = { SMALL_BYTES, Transfer, copyIfSmall, pinnedEndOf, transferAcross };
