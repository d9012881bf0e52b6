'use strict';

const { CuholdError, invalid, show } = require('./errors');
const { native } = require('./native');

/** @import { Kind, Slot } from './slot' */

/** @type {FinalizationRegistry<Slot>} */
const collected = new FinalizationRegistry((slot) => slot.close());

/** @type {(value: unknown) => Slot | undefined} */
let peek;

/** The base of every public object but an instance. */
class Handle {
  #slot;

  static {
    peek = (value) => (typeof value === 'object' && value !== null && #slot in value ? value.#slot : undefined);
  }

  /** @param {Slot} slot */
  constructor(slot) {
    this.#slot = slot;
    collected.register(this, slot, slot);
  }

  get id() {
    return this.#slot.id;
  }

  get valid() {
    const { closed, gpu, id } = this.#slot;
    return !closed && !gpu.owner.closed && gpu.recovery.admits() && native.checkHandle(id) === null;
  }

  /** @param {string} text */
  label(text) {
    if (typeof text !== 'string') throw invalid(`a label must be a string, not ${show(text)}`);
    native.labelHandle(openSlotOf(this, this.#slot.kind).id, text);
    return this;
  }

  close() {
    collected.unregister(this.#slot);
    this.#slot.close();
  }

  [Symbol.dispose]() {
    this.close();
  }
}

/**
 * The state of an object that is open and of this kind, whatever has become of its GPU.
 * @param {unknown} value
 * @param {Kind} kind
 */
function openSlotOf(value, kind) {
  const slot = peek(value);
  if (slot?.kind !== kind) throw invalid(`expected a cuhold ${kind}, not ${show(value)}`);
  slot.gpu.owner.checkOpen();
  if (slot.closed) throw new CuholdError('CUHOLD_ERR_CLOSED', `the ${kind} was closed`);
  return slot;
}

/**
 * The same, for a call that gives the GPU work.
 * @param {unknown} value
 * @param {Kind} kind
 * @param {Slot} [peer] Something that must belong to the same instance and GPU.
 */
function slotOf(value, kind, peer) {
  const slot = openSlotOf(value, kind);
  slot.gpu.recovery.checkAdmits();
  if (peer !== undefined && slot.gpu !== peer.gpu) {
    const other = slot.gpu.owner === peer.gpu.owner ? 'GPU' : 'instance';
    throw invalid(`the ${kind} belongs to another ${other} than the ${peer.kind}`);
  }
  return slot;
}

/**
 * The stream that a call on `slot` goes to, given its `stream` option.
 * @param {Slot} slot
 * @param {unknown} stream
 */
function streamFor(slot, stream) {
  return stream === undefined ? slot.stream : slotOf(stream, 'stream', slot);
}

module.exports = { Handle, openSlotOf, peek, slotOf, streamFor };
