'use strict';
// Numbers that name their C type, as `i32(1)` does.

const { invalid, show } = require('../base/errors');

/** @import { ScalarType } from '../cuhold' */

/** The least number that rounds to infinity as a half. */
const HALF_LIMIT = 65520;
/** The same for a bfloat16. */
const BFLOAT_LIMIT = 2 ** 128 - 2 ** 119;
const ARRAYS = {
  i8: Int8Array,
  u8: Uint8Array,
  i16: Int16Array,
  u16: Uint16Array,
  i32: Int32Array,
  u32: Uint32Array,
  f32: Float32Array,
  f64: Float64Array,
};

/**
 * Whether `value` is exactly an integer from `min` up to, but not including, `end`.
 * @param {unknown} value
 * @param {number} min
 * @param {number} end
 * @returns {value is number | bigint}
 */
function isIntegerIn(value, min, end) {
  const exact = typeof value === 'bigint' || (typeof value === 'number' && Number.isSafeInteger(value));
  return exact && value >= min && value < end;
}

/**
 * A float may round, but not overflow.
 * @param {unknown} value
 * @returns {value is number}
 */
function isFloat32(value) {
  return typeof value === 'number' && Number.isFinite(Math.fround(value)) === Number.isFinite(value);
}

class Scalar {
  /**
   * @param {ScalarType} type
   * @param {number | bigint} value A BigInt exactly when the type is a 64-bit integer.
   */
  constructor(type, value) {
    this.type = type;
    this.value = value;
    Object.freeze(this);
  }
}

/**
 * @param {ScalarType} type
 * @param {number} min
 * @param {number} end
 * @param {(value: number | bigint) => number | bigint} convert
 */
function integers(type, min, end, convert) {
  const advice = convert === BigInt ? ' (a BigInt, past 2^53)' : '';
  return (/** @type {unknown} */ value) => {
    if (isIntegerIn(value, min, end)) return new Scalar(type, convert(value));
    throw invalid(`${type}() takes an integer from ${BigInt(min)} to ${BigInt(end) - 1n}${advice}, not ${show(value)}`);
  };
}

const i8 = integers('i8', -(2 ** 7), 2 ** 7, Number);
const u8 = integers('u8', 0, 2 ** 8, Number);
const i16 = integers('i16', -(2 ** 15), 2 ** 15, Number);
const u16 = integers('u16', 0, 2 ** 16, Number);
const i32 = integers('i32', -(2 ** 31), 2 ** 31, Number);
const u32 = integers('u32', 0, 2 ** 32, Number);
const i64 = integers('i64', -(2 ** 63), 2 ** 63, BigInt);
const u64 = integers('u64', 0, 2 ** 64, BigInt);

/**
 * The exponent of a finite float. Those below the normal range share the least.
 * @param {number} value
 * @param {number} least
 */
function exponentOf(value, least) {
  return Math.max(Math.floor(Math.log2(Math.abs(value))), least);
}

/**
 * @param {ScalarType} type
 * @param {string} name
 * @param {number} limit
 * @param {number} leastExponent
 * @param {number} fractionBits
 */
function shortFloats(type, name, limit, leastExponent, fractionBits) {
  return (/** @type {unknown} */ value) => {
    if (typeof value !== 'number' || (Number.isFinite(value) && Math.abs(value) >= limit)) {
      throw invalid(`${type}() takes a number in the range of a ${name}, not ${show(value)}`);
    }
    if (!Number.isFinite(value)) return new Scalar(type, value);
    // Adding this makes the double's last bit worth as much as the short float's, so the sum rounds to nearest or even.
    const shift = 2 ** (exponentOf(value, leastExponent) + 52 - fractionBits);
    return new Scalar(type, Math.sign(value) * (Math.abs(value) + shift - shift));
  };
}

const f16 = shortFloats('f16', 'half', HALF_LIMIT, -14, 10);
const bf16 = shortFloats('bf16', 'bfloat16', BFLOAT_LIMIT, -126, 7);

/** @param {number} value As `f16` has rounded it. */
function halfBits(value) {
  const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 0x7e00 : sign | 0x7c00;
  const exponent = exponentOf(value, -14);
  return sign | ((exponent + 14) * 1024 + Math.abs(value) * 2 ** (10 - exponent));
}

/** @param {unknown} value */
function f32(value) {
  if (isFloat32(value)) return new Scalar('f32', Math.fround(value));
  throw invalid(`f32() takes a number in the range of a float, not ${show(value)}`);
}

/** @param {unknown} value */
function f64(value) {
  if (typeof value === 'number') return new Scalar('f64', value);
  throw invalid(`f64() takes a number, not ${show(value)}`);
}

/**
 * The scalar as the GPU stores it.
 * @param {Scalar} scalar
 */
function bytesOf({ type, value }) {
  if (type === 'i64' || type === 'u64') return new Uint8Array(BigUint64Array.of(BigInt(value)).buffer);
  if (type === 'f16') return new Uint8Array(Uint16Array.of(halfBits(Number(value))).buffer);
  if (type === 'bf16') return new Uint8Array(Float32Array.of(Number(value)).buffer.slice(2));
  return new Uint8Array(ARRAYS[type].of(Number(value)).buffer);
}

module.exports = { Scalar, bf16, bytesOf, f16, f32, f64, i8, i16, i32, i64, isIntegerIn, u8, u16, u32, u64 };
