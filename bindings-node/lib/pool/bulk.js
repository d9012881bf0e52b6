'use strict';
// A run's arrays that are not copied at the call: the pool's pinned arrays, which the GPU reaches itself, and large
// inputs, which are copied in slices.

const { native } = require('../addon/native');
const { invalid } = require('../base/errors');
const { sliceLeftUs } = require('../base/slice');
const { pinnedViewOf } = require('../state/pinned');
const { PIECE_BYTES } = require('./arrays');

/** @import { Place } from '../addon/exports' */
/** @import { Resource } from '../state/resource' */
/** @import { Output } from './arrays' */
/** @typedef {{ index: number, array: Uint8Array, bytes: number, copied: number, sample: number }} LargeInput */

/** An ordinary input of up to this size is copied at the call. */
const AT_ONCE_BYTES = 1 << 20;
/** A served pool leaves so many bytes of outputs where they can be read in slices, if it is told that they will be. */
const SLICED_OUTPUT_BYTES = 512 << 10;
/** How many of a large input's first bytes are sampled, and how many of the rest. */
const SAMPLES = 128;
const EMPTY = new Uint8Array(0);
/** @type {Place} */
const IN_PIECES = { pinned: 0n, offset: 0 };

class Bulk {
  /** @type {(Place | null)[]} For each input, and then each output. */
  places = [];
  hasPinnedOutputs = false;
  /** @type {Resource[]} The pinned memory, which must stay open until the library has the run. */
  resources = [];
  /** @type {LargeInput[]} Those that the library does not have all of. */
  #large = [];
  #outputs;

  /**
   * Undefined for a run that has no such array. Otherwise it empties the inputs that it takes care of.
   * @param {Resource} pool
   * @param {ArrayBufferView[]} inputs
   * @param {Output[]} outputs
   */
  static of(pool, inputs, outputs) {
    for (let i = 0; i < inputs.length; i++) {
      if (inputs[i].byteLength > AT_ONCE_BYTES || pinnedViewOf(inputs[i])) return new Bulk(pool, inputs, outputs);
    }
    let total = 0;
    for (let i = 0; i < outputs.length; i++) {
      total += outputs[i].bytes;
      if (total >= SLICED_OUTPUT_BYTES || pinnedViewOf(outputs[i].view)) return new Bulk(pool, inputs, outputs);
    }
    return undefined;
  }

  /**
   * @param {Resource} pool
   * @param {ArrayBufferView[]} inputs
   * @param {Output[]} outputs
   */
  constructor(pool, inputs, outputs) {
    this.#outputs = outputs;
    for (const [index, input] of inputs.entries()) {
      const place = this.#placeOf(input, pool) ?? this.#takeIfLarge(input, index);
      if (place !== null) inputs[index] = EMPTY;
      this.places.push(place);
    }
    for (const output of outputs) {
      const place = this.#placeOf(output.view, pool);
      output.isPinned = place !== null;
      this.hasPinnedOutputs ||= output.isPinned;
      this.places.push(place);
    }
  }

  /**
   * Any other pinned memory is ordinary to the pool.
   * @param {ArrayBufferView | undefined} array
   * @param {Resource} pool
   */
  #placeOf(array, pool) {
    const view = pinnedViewOf(array);
    if (view === undefined || view.isMirrored || view.resource.gpu !== pool.gpu) return null;
    this.resources.push(view.resource);
    return { pinned: view.resource.id, offset: view.array.byteOffset };
  }

  /**
   * @param {ArrayBufferView} input
   * @param {number} index
   */
  #takeIfLarge({ buffer, byteOffset, byteLength: bytes }, index) {
    if (bytes <= AT_ONCE_BYTES) return null;
    const array = new Uint8Array(buffer, byteOffset, bytes);
    this.#large.push({ index, array, bytes, copied: 0, sample: sampleOf(array) });
    return IN_PIECES;
  }

  get hasInputsToCopy() {
    return this.#large.length > 0;
  }

  /**
   * Copies large inputs for the rest of the slice. Says whether the library has them all.
   * @param {bigint} ticket
   */
  copyInputs(ticket) {
    while (this.hasInputsToCopy) {
      if (sliceLeftUs() === 0) return false;
      const input = this.#large[0];
      const { index, array, bytes, copied } = input;
      // The last piece also takes what would be too small to share among threads.
      const isLast = bytes - copied < PIECE_BYTES + AT_ONCE_BYTES;
      if (isLast && array.length === bytes && sampleOf(array) !== input.sample) {
        throw invalid(`input ${index} was changed before it had been copied; leave it alone until the promise settles`);
      }
      const piece = isLast ? bytes - copied : PIECE_BYTES;
      native.writeInput(ticket, index, array, bytes, copied, piece);
      input.copied += piece;
      if (isLast) this.#large.shift();
    }
    return true;
  }

  /** The GPU has written to the memory, wherever that has gone. */
  checkOutputs() {
    const index = this.#outputs.findIndex(({ view, bytes, isPinned }) => isPinned && view?.byteLength !== bytes);
    if (index < 0) return;
    throw invalid(`output ${index} was detached or transferred; leave it alone until the promise settles`);
  }
}

/**
 * A hash of a few of its bytes. It tells of a program that fills the array again too soon, though not of every change.
 * @param {Uint8Array} array
 */
function sampleOf(array) {
  const stride = Math.floor(array.length / SAMPLES / 2) * 2 - 1;
  let hash = 0;
  for (let i = 0; i < SAMPLES; i++) {
    hash = Math.imul(hash ^ array[i] ^ (array[array.length - 1 - i * stride] << 8), 0x01000193);
  }
  return hash;
}

module.exports = { Bulk };
