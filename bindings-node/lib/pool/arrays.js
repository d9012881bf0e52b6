'use strict';
// A run's inputs and outputs.

const { native } = require('../addon/native');
const { checkInteger, checkView } = require('../base/check');
const { CuholdError } = require('../base/errors');

/**
 * @typedef {object} Output
 * @property {unknown} given
 * @property {ArrayBufferView | undefined} view A size has none yet.
 * @property {number} bytes
 * @property {boolean} isPinned The GPU writes to it, so there is nothing to copy.
 */

/** Outputs of up to this size in all are copied without a look at the clock. */
const SMALL_BYTES = 16 << 10;
/** As a stream's. The library's copier threads share a smaller piece less well. */
const PIECE_BYTES = 4 << 20;

/** @param {unknown} given */
function checkInput(given) {
  return checkView(given, 'an input');
}

/**
 * @param {unknown} given
 * @returns {Output}
 */
function checkOutput(given) {
  if (typeof given === 'number') {
    return { given, view: undefined, bytes: checkInteger(given, "an output's size"), isPinned: false };
  }
  const view = checkView(given, 'an output that is not a size');
  return { given, view, bytes: view.byteLength, isPinned: false };
}

/**
 * Puts a new array in the place of a size.
 * @param {Output} output
 */
function makeArray(output) {
  try {
    output.view = new Uint8Array(output.bytes);
    output.given = output.view;
    return output.view;
  } catch (cause) {
    throw new CuholdError('CUHOLD_ERR_OUT_OF_MEMORY', `cannot make an output of ${output.bytes} bytes`, { cause });
  }
}

/** @param {Output[]} outputs */
function areSmall(outputs) {
  let total = 0;
  for (let index = 0; index < outputs.length; index++) total += outputs[index].isPinned ? 0 : outputs[index].bytes;
  return total <= SMALL_BYTES;
}

/**
 * Gives a run's results, and closes its ticket. Undefined if it has none yet.
 * @param {bigint} ticket
 * @param {Output[]} outputs
 */
function readAtOnce(ticket, outputs) {
  const results = new Array(outputs.length);
  for (let index = 0; index < outputs.length; index++) {
    const output = outputs[index];
    const to = output.view ?? makeArray(output);
    results[index] = output.given;
    if (output.isPinned) continue;
    if (!native.readOutput(ticket, index, to, output.bytes, index === outputs.length - 1)) return undefined;
  }
  if (outputs.length > 0 && !outputs[outputs.length - 1].isPinned) return results;
  if (!native.pollRun(ticket)) return undefined;
  native.close(ticket);
  return results;
}

/**
 * Gives a run's results, and pauses between pieces. The ticket stays open.
 * @param {bigint} ticket
 * @param {Output[]} outputs
 * @returns {Generator<void, unknown[]>}
 */
function* readInPieces(ticket, outputs) {
  const results = [];
  for (const [index, output] of outputs.entries()) {
    const { view: to = makeArray(output), bytes } = output;
    for (let offset = 0; offset < bytes && !output.isPinned; offset += PIECE_BYTES) {
      if (index > 0 || offset > 0) yield;
      native.readOutputPart(ticket, index, to, bytes, offset, Math.min(bytes - offset, PIECE_BYTES));
    }
    results.push(output.given);
  }
  return results;
}

module.exports = { PIECE_BYTES, areSmall, checkInput, checkOutput, readAtOnce, readInPieces };
