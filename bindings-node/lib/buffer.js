'use strict';

const { BufferPart } = require('./arguments');
const { checkBytes, checkOptions, checkRange, checkView } = require('./check');
const { DEADLINE_OPTIONS } = require('./deadline');
const { elementOf, noteElement } = require('./element');
const { CuholdError, invalid, show } = require('./errors');
const { Handle, slotOf, streamFor } = require('./handle');
const { native } = require('./native');
const { submit } = require('./order');
const { Scalar, bytesOf } = require('./scalars');
const { transfer, transferAcross } = require('./transfer');

/** @import * as api from './cuhold' */
/** @import { Slot } from './slot' */

const TRANSFER_OPTIONS = ['byteOffset', 'stream', ...DEADLINE_OPTIONS];
const READ_OPTIONS = ['byteLength', ...TRANSFER_OPTIONS];
const ACROSS_OPTIONS = ['sourceByteOffset', 'sourceStream', ...READ_OPTIONS];

/** @implements {api.DeviceBuffer} */
class DeviceBuffer extends Handle {
  #byteLength;

  /** @param {Slot} slot */
  constructor(slot) {
    super(slot);
    this.#byteLength = slot.bytes;
  }

  get byteLength() {
    return this.#byteLength;
  }

  /** @param {number} byteOffset */
  at(byteOffset) {
    return new BufferPart(this, checkRange(this.#byteLength, byteOffset ?? null, 0).offset);
  }

  /**
   * @param {api.Bytes} data
   * @param {api.TransferOptions} options
   */
  async write(data, options = {}) {
    const buffer = slotOf(this, 'buffer');
    checkOptions(options, TRANSFER_OPTIONS);
    await transferRange('up', buffer, checkView(data, 'the data'), options, elementOf(data));
  }

  /**
   * @template {api.Bytes} T
   * @param {T} target
   * @param {api.TransferOptions} options
   */
  async readInto(target, options = {}) {
    const buffer = slotOf(this, 'buffer');
    checkOptions(options, TRANSFER_OPTIONS);
    await transferRange('down', buffer, checkView(target, 'the target'), options);
    return target;
  }

  /**
   * @template {ArrayBufferView} T
   * @param {api.ArrayType<T>} Type
   * @param {api.ReadOptions} options
   */
  async read(Type, options = {}) {
    const buffer = slotOf(this, 'buffer');
    checkOptions(options, READ_OPTIONS);
    const array = newArray(Type, checkRange(buffer.bytes, options.byteOffset, options.byteLength).bytes);
    await transferRange('down', buffer, checkBytes(array, 'the result'), options);
    return array;
  }

  /**
   * @param {0 | api.Scalar | api.Bytes} value
   * @param {api.FillOptions} options
   */
  fill(value, options = {}) {
    const buffer = slotOf(this, 'buffer');
    checkOptions(options, ['byteOffset', 'byteLength', 'stream']);
    const stream = streamFor(buffer, options.stream);
    const { offset, bytes } = checkRange(buffer.bytes, options.byteOffset, options.byteLength);
    const pattern = patternOf(value);
    if (offset % pattern.length !== 0 || bytes % pattern.length !== 0) {
      throw invalid(`${bytes} bytes at offset ${offset} are not a whole number of ${pattern.length}-byte values`);
    }
    submit([stream, buffer], [], () => native.fill(stream.id, buffer.id, offset, bytes, pattern));
    // Zeros are the same in every type.
    if (pattern.some((byte) => byte !== 0)) noteElement(buffer, bytes, elementOf(value));
  }

  /**
   * @param {api.DeviceBuffer} source
   * @param {api.CopyOptions} options
   */
  copyFrom(source, options = {}) {
    const to = slotOf(this, 'buffer');
    const from = slotOf(source, 'buffer', to);
    checkOptions(options, ['byteOffset', 'sourceByteOffset', 'byteLength', 'stream']);
    const stream = streamFor(to, options.stream);
    const { offset: fromOffset, bytes } = checkRange(from.bytes, options.sourceByteOffset, options.byteLength);
    const { offset } = checkRange(to.bytes, options.byteOffset, bytes);
    if (from === to && Math.abs(offset - fromOffset) < bytes) {
      throw invalid(`the ${bytes} bytes at offsets ${fromOffset} and ${offset} overlap; copy through another buffer`);
    }
    submit([stream, to], [from], () => native.copy(stream.id, to.id, offset, from.id, fromOffset, bytes));
    noteElement(to, bytes, from.element);
  }

  /**
   * @param {api.DeviceBuffer} source
   * @param {api.CopyAcrossOptions} options
   */
  async copyAcross(source, options = {}) {
    const [to, from] = [slotOf(this, 'buffer'), slotOf(source, 'buffer')];
    checkOptions(options, ACROSS_OPTIONS);
    if (from === to) throw invalid('both ends are in one buffer; use copyFrom()');
    const { offset: fromOffset, bytes } = checkRange(from.bytes, options.sourceByteOffset, options.byteLength);
    const { offset } = checkRange(to.bytes, options.byteOffset, bytes);
    noteElement(to, bytes, from.element);
    await transferAcross(
      { stream: streamFor(to, options.stream), buffer: to, offset },
      { stream: streamFor(from, options.sourceStream), buffer: from, offset: fromOffset },
      bytes,
      to.gpu.owner.deadline('the copy', options),
    );
  }
}

/**
 * @param {'up' | 'down'} direction
 * @param {Slot} buffer
 * @param {ArrayBufferView} array
 * @param {api.TransferOptions} options
 * @param {string} [element] What a write's array holds.
 */
function transferRange(direction, buffer, array, options, element) {
  const stream = streamFor(buffer, options.stream);
  const range = checkRange(buffer.bytes, options.byteOffset, array.byteLength);
  const deadline = buffer.gpu.owner.deadline(direction === 'up' ? 'the write' : 'the read', options);
  if (direction === 'up') noteElement(buffer, range.bytes, element);
  return transfer(direction, stream, buffer, range, array, deadline);
}

/**
 * @template {ArrayBufferView} T
 * @param {api.ArrayType<T>} Type
 * @param {number} bytes
 * @returns {T}
 */
function newArray(Type, bytes) {
  const width = typeof Type === 'function' ? Type.BYTES_PER_ELEMENT : undefined;
  if (!width) throw invalid(`read() takes a type of array, such as Float32Array, not ${show(Type)}`);
  if (bytes % width !== 0) throw invalid(`${bytes} bytes are not a whole number of ${Type.name} elements`);
  try {
    // Node.js warns of `new Buffer`.
    return Object.is(Type, Buffer) ? /** @type {any} */ (Buffer.alloc(bytes)) : new Type(bytes / width);
  } catch (cause) {
    const message = `cannot make a ${Type.name} of ${bytes} bytes; read it in parts`;
    throw new CuholdError('CUHOLD_ERR_OUT_OF_MEMORY', message, { cause });
  }
}

/**
 * A copy of the bytes to fill with, which the caller may then change.
 * @param {unknown} value
 */
function patternOf(value) {
  if (Object.is(value, 0)) return new Uint8Array(1);
  if (value instanceof Scalar) return bytesOf(value);
  if (typeof value !== 'object') throw invalid(`fill() needs the type of ${show(value)}; name it, as in f32(1)`);
  const { buffer, byteOffset, byteLength } = checkBytes(value, 'the value');
  if (![1, 2, 4, 8].includes(byteLength)) throw invalid(`the value must have 1, 2, 4 or 8 bytes, not ${byteLength}`);
  return new Uint8Array(buffer, byteOffset, byteLength).slice();
}

module.exports = { DeviceBuffer };
