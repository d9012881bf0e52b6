'use strict';
// Hands an array to the library in pieces, as writes to a constant. The library copies each piece, so they are small
// enough for a slice, and only a few are unfinished at once.

const { native } = require('../addon/native');
const { waitUntil } = require('../addon/watch');
const { invalid } = require('../base/errors');
const { nextSlice, sliceLeftUs } = require('../base/slice');

/** @import { Deadline } from '../base/deadline' */
/** @import { Asset } from './asset' */

const PIECE_BYTES = 2 << 20;
const MAX_UNFINISHED = 4;

class Pieces {
  hasBegun = false;
  #constant;
  /** Where the rest begins in the constant and in the array, and its size. */
  #to;
  #from = 0;
  #bytesLeft;
  /** @type {bigint[]} Oldest first. */
  #tickets = [];
  #foundNoRoom = false;
  /** Whether the library is to give all the pieces one turn; and the ticket of that turn. */
  #takesOneTurn = false;
  /** @type {bigint | undefined} */
  #whole;

  /**
   * @param {Asset} constant
   * @param {number} offset
   * @param {ArrayBufferView} array
   * @param {number} bytes Its size at the call. It may have been detached since.
   */
  constructor(constant, offset, array, bytes) {
    this.#constant = constant;
    this.#to = offset;
    this.#bytesLeft = bytes;
    this.array = array;
    this.areSeveral = bytes > PIECE_BYTES;
  }

  /** Lets no run come between the pieces, not even a client's, and none follow if they stop half-way. */
  inOneTurn() {
    this.#takesOneTurn = this.areSeveral;
    return this;
  }

  /** Places the next piece, if it can. True once the library has them all; until then, `wait` after each. */
  step() {
    const tickets = this.#tickets;
    while (tickets.length > 0 && native.pollRun(tickets[0])) native.close(/** @type {bigint} */ (tickets.shift()));
    if (this.#bytesLeft === 0) return true;
    const { pool, index } = this.#constant;
    const bytes = Math.min(this.#bytesLeft, PIECE_BYTES);
    if (this.#takesOneTurn) this.#whole ??= native.poolBeginWrite(pool.id, index);
    const ticket = native.poolWriteConstant(pool.id, index, this.#to, this.array, this.#from, bytes);
    this.#foundNoRoom = ticket === null;
    if (ticket === null) return false;
    this.hasBegun = true;
    tickets.push(ticket);
    this.#to += bytes;
    this.#from += bytes;
    this.#bytesLeft -= bytes;
    if (this.#bytesLeft > 0) return false;
    if (this.#takesOneTurn) native.poolEndWrite(pool.id, index);
    return true;
  }

  /**
   * Resolves when another step is worthwhile.
   * @param {Deadline} deadline
   */
  async wait(deadline) {
    const { pool } = this.#constant;
    if (this.#tickets.length >= MAX_UNFINISHED) await waitUntil(pool, this.#tickets[0], 'done', deadline);
    else if (this.#foundNoRoom) await waitUntil(pool, pool.id, 'room', deadline);
    if (sliceLeftUs() === 0) await nextSlice();
  }

  /**
   * Resolves when every GPU has the pieces that were placed.
   * @param {Deadline} deadline
   */
  async finish(deadline) {
    for (const ticket of this.#tickets) {
      if (!native.pollRun(ticket)) await waitUntil(this.#constant.pool, ticket, 'done', deadline);
    }
  }

  /** Goes on from a copy of the rest, so that the caller can have its array back. */
  copyRest() {
    const { buffer, byteOffset, byteLength } = this.array;
    if (byteLength < this.#from + this.#bytesLeft) throw invalid('the array was detached, transferred or shrunk');
    this.array = new Uint8Array(buffer, byteOffset + this.#from, this.#bytesLeft).slice();
    this.#from = 0;
  }

  close() {
    for (const ticket of this.#tickets.splice(0)) native.close(ticket);
    if (this.#whole !== undefined) native.close(this.#whole);
    this.#whole = undefined;
  }
}

module.exports = { Pieces };
