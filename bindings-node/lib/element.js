'use strict';
// What a buffer is known to hold, so that a launch can refuse doubles where its kernel takes floats.

/** @import { Slot } from './slot' */

const nameOf = /** @type {() => string | undefined} */ (
  Object.getOwnPropertyDescriptor(Object.getPrototypeOf(Uint8Array.prototype), Symbol.toStringTag)?.get
);

/**
 * The name of a typed array's built-in class, such as 'Float64Array'. Undefined for any other value.
 * @param {unknown} data
 */
function elementOf(data) {
  return nameOf.call(data);
}

/**
 * Notes that `bytes` of a buffer are being replaced. One that holds a mixture is not known to hold anything.
 * @param {Slot} buffer
 * @param {number} bytes
 * @param {string | undefined} element
 */
function noteElement(buffer, bytes, element) {
  if (bytes === buffer.bytes) buffer.element = element;
  else if (bytes > 0 && element !== buffer.element) buffer.element = undefined;
}

module.exports = { elementOf, noteElement };
