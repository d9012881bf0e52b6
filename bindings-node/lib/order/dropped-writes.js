'use strict';
// A pinned array is read without a call, so only a wait can say that a loss has dropped a launch that was to write it.
// After an automatic restart, a wait on a device or a default stream would succeed as if that had run. So would one on
// a durable stream, if the launch was still in the backlog.

const { failureOf, native } = require('../addon/native');
const { isLoss } = require('../base/errors');

/** @import { Resource } from '../state/resource' */
/** @import { Work } from './work' */

const MESSAGE = 'a write to pinned memory was dropped when its device was lost; make it again';

/** One GPU's streams that have dropped such a write, until the program has been told. */
class DroppedWrites {
  /** @type {Set<Resource>} */
  #untold = new Set();
  /** @type {Set<Resource>} Streams and devices that have told of a loss which JavaScript has not caught up with. */
  #told = new Set();
  /** The library's count, at the latest restart. */
  #count = 0;

  /**
   * For a call that has failed in the backlog.
   * @param {Work} work
   * @param {unknown} error
   */
  noteFailure({ stream, isLaunch, resources }, error) {
    if (isLaunch && isLoss(error) && resources.some(({ kind }) => kind === 'pinned')) this.#note(stream);
  }

  /** @param {Resource} stream */
  #note(stream) {
    if (![...this.#told].some((teller) => covers(teller, stream))) this.#untold.add(stream);
  }

  /**
   * After a restart, once the backlog has failed. The library does not say which streams had the writes.
   * @param {Resource} device
   */
  catchUp({ id, gpu }) {
    const count = native.droppedWrites(id);
    if (count !== this.#count) for (const stream of gpu.defaultStreams) this.#note(stream);
    this.#count = count;
    this.#told.clear();
  }

  /**
   * Notes that the program knows of a loss.
   * @param {Resource} teller A stream, or a device for all of them.
   */
  noteTold(teller) {
    const { defaultStreams, recovery } = teller.gpu;
    if (recovery.isInHook) return;
    for (const stream of this.#untold) if (covers(teller, stream)) this.#untold.delete(stream);
    if (defaultStreams.some(({ id }) => native.checkHandle(id) !== null)) this.#told.add(teller);
  }

  /**
   * Throws if a wait on the stream or the device has one to tell of. It comes last, since the library may tell first.
   * @param {Resource} resource
   */
  check(resource) {
    if (this.#untold.size === 0 || resource.gpu.recovery.isInHook) return;
    if ([...this.#untold].some((stream) => covers(resource, stream))) throw failureOf('CUHOLD_ERR_STALE', MESSAGE);
  }
}

/**
 * @param {Resource} resource
 * @param {Resource} stream
 */
function covers(resource, stream) {
  return resource === stream || resource.kind === 'device';
}

/**
 * For what a program's wait is about to throw, which it gives.
 * @param {Resource | undefined} resource
 * @param {unknown} error
 */
function toldByWait(resource, error) {
  if (isLoss(error)) resource?.gpu.droppedWrites.noteTold(resource);
  return error;
}

module.exports = { DroppedWrites, toldByWait };
