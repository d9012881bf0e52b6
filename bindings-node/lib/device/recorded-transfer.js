'use strict';
// A write or a read of a pinned array in a graph. Each launch makes the copy, and a wait for the launch covers it.

const { native } = require('../addon/native');
const { elementOf, noteElement } = require('../arguments/element');
const { checkOptions } = require('../base/check');
const { checkNotRecording, currentRecording } = require('../order/recording');
const { submit } = require('../order/submit');
const { Work } = require('../order/work');
const { streamFor } = require('../state/handle');
const { pinnedViewOf, resourceOfView } = require('../state/pinned');
const { rangeForArray, regionOf, rowsOf } = require('./part');

/** @import * as api from '../cuhold' */

/**
 * @param {boolean} isWrite
 * @param {api.DeviceBuffer | api.BufferPart} owner
 * @param {api.Bytes} data
 * @param {api.TransferOptions} options
 */
function recordTransfer(isWrite, owner, data, options = {}) {
  checkOptions(options, ['byteOffset', 'stream', 'pitched']);
  const { byteOffset, stream: named } = options;
  const rows = rowsOf(options.pitched);
  const region = regionOf(owner);
  const { buffer } = region;
  const view = pinnedViewOf(data);
  if (view?.resource.gpu !== buffer.gpu) {
    return checkNotRecording(`buffer.${isWrite ? 'write' : 'readInto'}() with an array that is not pinned for its GPU`);
  }
  const { offset, bytes } = rangeForArray(region, byteOffset, view.array, rows, isWrite);
  const pinned = resourceOfView(view);
  const work = new Work(streamFor(buffer, named), false, [buffer, pinned]);
  work.destination = isWrite ? buffer : pinned;
  submit(work, () => {
    const end = { stream: work.stream.id, buffer: buffer.id, offset };
    native.recordTransfer(end, pinned.id, view.array.byteOffset, bytes, rows?.shape, isWrite);
    return true;
  });
  if (isWrite) noteElement(buffer, rows?.bytes ?? bytes, elementOf(data));
  return currentRecording()?.promiseOf(isWrite ? undefined : data);
}

module.exports = { recordTransfer };
