'use strict';
// A run's inputs and outputs.

const { queue, newCallId } = require('../addon/completions');
const { native } = require('../addon/native');
const { checkInteger, checkView } = require('../base/check');
const { CuholdError } = require('../base/errors');

/** @typedef {{ given: unknown, view: ArrayBufferView | undefined, bytes: number }} Output A size has no view yet. */

/** Outputs of up to this size in all are copied without a look at the clock. */
const SMALL_BYTES = 16 << 10;
const PIECE_BYTES = 256 << 10;
/** Freeing more than this may take a good part of a slice. */
const SLOW_TO_FREE_BYTES = 4 << 20;

/** @param {unknown} given */
function checkInput(given) {
  return checkView(given, 'an input');
}

/**
 * @param {unknown} given
 * @returns {Output}
 */
function checkOutput(given) {
  if (typeof given === 'number') return { given, view: undefined, bytes: checkInteger(given, "an output's size") };
  const view = checkView(given, 'an output that is not a size');
  return { given, view, bytes: view.byteLength };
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
function totalBytes(outputs) {
  let total = 0;
  for (let index = 0; index < outputs.length; index++) total += outputs[index].bytes;
  return total;
}

/** @param {Output[]} outputs */
function areSmall(outputs) {
  return totalBytes(outputs) <= SMALL_BYTES;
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
    if (!native.readOutput(ticket, index, to, output.bytes, index === outputs.length - 1)) return undefined;
    results[index] = output.given;
  }
  if (outputs.length > 0) return results;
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
    for (let offset = 0; offset < bytes; offset += PIECE_BYTES) {
      if (index > 0 || offset > 0) yield;
      native.readOutputPart(ticket, index, to, bytes, offset, Math.min(bytes - offset, PIECE_BYTES));
    }
    results.push(output.given);
  }
  return results;
}

/**
 * Closes the ticket of a run that has succeeded.
 * @param {bigint} ticket
 * @param {Output[]} outputs
 */
function freeOutputs(ticket, outputs) {
  try {
    if (totalBytes(outputs) > SLOW_TO_FREE_BYTES) {
      native.closeTicket(queue, newCallId(), ticket);
      return;
    }
  } catch {
    // No thread could be started, so this one does it.
  }
  native.close(ticket);
}

module.exports = { areSmall, checkInput, checkOutput, freeOutputs, readAtOnce, readInPieces };
