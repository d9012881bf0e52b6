'use strict';
// Borrowing another library's memory, and giving and taking DLPack tensors.

const { isMainThread } = require('node:worker_threads');
const { listen, newCallId, queue: ownQueue, stopListening } = require('../addon/completions');
const { CUHOLD_DLPACK_UNVERSIONED, CUHOLD_DLPACK_VERSIONED } = require('../addon/constants');
const { native } = require('../addon/native');
const { packTensor } = require('../arguments/functions');
const { checkTensor } = require('../arguments/values');
const { soon } = require('../base/builtins');
const { checkInteger, checkOptions, checkType } = require('../base/check');
const { DEADLINE_OPTIONS } = require('../base/deadline');
const { invalid } = require('../base/errors');
const { FIELDS, ifPossible } = require('../base/printing');
const { Work } = require('../order/work');
const { resourceOf, streamFor } = require('../state/handle');
const { IS_NODE } = require('../state/pinned');
const { Resource, holding } = require('../state/resource');
const { DeviceBuffer } = require('./buffer');
const { checkNoFailure, checkPointer, checkRawStream, inStreamOrder } = require('./foreign');
const { regionOf } = require('./part');

/** @import * as api from '../cuhold' */
/**
 * It names its instance by id, so that it does not keep that from the collector.
 * @typedef {Pick<api.BorrowOptions, 'owner' | 'release'> & { instanceId: bigint }} Loan
 */

const OPTIONS = ['foreignStream', 'stream', ...DEADLINE_OPTIONS];
const BORROW_OPTIONS = ['owner', 'release', ...OPTIONS];
const DLPACK_OPTIONS = ['versioned', ...OPTIONS];

/** @type {Map<number, Loan>} Memory that has not been given back. Work that hung may never let it be. */
const loans = new Map();

/** @implements {api.TensorBuffer} */
class TensorBuffer extends DeviceBuffer {
  #type;
  #shape;

  /**
   * @param {Resource} resource
   * @param {{ type: string, shape: number[] }} layout
   */
  constructor(resource, { type, shape }) {
    super(resource);
    this.#type = type;
    this.#shape = Object.freeze(shape);
  }

  get type() {
    return this.#type;
  }

  get shape() {
    return this.#shape;
  }

  [FIELDS]() {
    return super[FIELDS]({ type: this.#type, shape: this.#shape });
  }
}

/**
 * @param {Resource} device
 * @param {api.ExchangeOptions} options
 */
function readOptions(device, options) {
  const { foreignStream, stream: named } = options;
  return {
    rawStream: checkRawStream(foreignStream, 'foreignStream'),
    stream: streamFor(device, named),
    isNamed: named !== undefined,
    deadline: device.gpu.instance.deadline('the exchange of memory', options),
  };
}

/** @param {api.DLPackOptions} options */
function formOf({ versioned = true }) {
  checkType(versioned, 'versioned', 'boolean');
  return versioned ? CUHOLD_DLPACK_VERSIONED : CUHOLD_DLPACK_UNVERSIONED;
}

/**
 * Has the library take memory, and keeps the owner until that is given back. Gives the buffer's id.
 * @param {Loan} loan
 * @param {(terms: { returnId: number, isFinalizedEarly: boolean }) => Promise<bigint>} take
 */
async function takeOnLoan(loan, take) {
  const { release } = loan;
  const returnId = newCallId();
  loans.set(returnId, loan);
  // It shuts the instances down, so it goes after the program's own listeners.
  if (release && !isMainThread) process.off('exit', releaseAtExit).on('exit', releaseAtExit);
  listen(returnId, ({ failure }) => {
    loans.delete(returnId);
    if (release) soon(() => release(failure !== undefined));
  });
  try {
    return await take({ returnId, isFinalizedEarly: IS_NODE });
  } catch (error) {
    stopListening(returnId);
    loans.delete(returnId);
    throw error;
  }
}

/**
 * The addon waits for a Worker's loans as that ends, but no JavaScript can run by then. So this does it earlier.
 * No other completion is delivered, since a promise that rejected now could change the exit code.
 */
function releaseAtExit() {
  if (![...loans.values()].some(({ release }) => release)) return;
  native.giveAllBack();
  const errors = [];
  for (const taken of native.takeCompletions(ownQueue)) {
    const { callId, failure } = typeof taken === 'number' ? { callId: taken, failure: undefined } : taken;
    const release = loans.get(callId)?.release;
    try {
      release?.(failure !== undefined);
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw errors[0];
}

/** @param {bigint} instanceId */
function hasLoans(instanceId) {
  return [...loans.values()].some((loan) => loan.instanceId === instanceId);
}

/**
 * @param {api.Device} gpu
 * @param {bigint} address
 * @param {number} bytes
 * @param {api.BorrowOptions} options
 */
async function borrow(gpu, address, bytes, options) {
  const device = resourceOf(gpu, 'device');
  checkPointer(address, 'the address');
  checkInteger(bytes, 'byteLength');
  checkOptions(options, BORROW_OPTIONS);
  const { owner, release } = options;
  checkType(release, 'release', 'function');
  if (owner === undefined && release === undefined) {
    throw invalid('borrow() needs the owner to keep, or a release to call; if the memory is never freed, owner: null');
  }
  const { rawStream, stream, deadline } = readOptions(device, options);
  return holding([device], async () => {
    const id = await takeOnLoan({ instanceId: device.gpu.instance.id, owner, release }, (terms) =>
      inStreamOrder(stream, deadline, (queue, callId) =>
        native.borrow(queue, callId, stream.id, { address, bytes, rawStream, ...terms }),
      ),
    );
    return new DeviceBuffer(new Resource('buffer', id, device.gpu, device.stream, bytes));
  });
}

/**
 * Nothing may throw once the library has the tensor, since a rejection leaves it with the caller.
 * @param {api.Device} gpu
 * @param {bigint} tensor
 * @param {api.DLPackOptions} options
 */
async function fromDLPack(gpu, tensor, options) {
  const device = resourceOf(gpu, 'device');
  checkPointer(tensor, 'the tensor');
  checkOptions(options, DLPACK_OPTIONS);
  const form = formOf(options);
  const { rawStream, stream, deadline } = readOptions(device, options);
  const layout = native.describeDlpack(tensor, form);
  return holding([device], async () => {
    const id = await takeOnLoan({ instanceId: device.gpu.instance.id }, (terms) =>
      inStreamOrder(stream, deadline, (queue, callId) =>
        native.fromDlpack(queue, callId, stream.id, { tensor, form, rawStream, ...terms }),
      ),
    );
    // If it is closed or lost already, so is every use of it.
    const bytes = ifPossible(() => native.bufferSize(id)) ?? 0;
    return new TensorBuffer(new Resource('buffer', id, device.gpu, device.stream, bytes), layout);
  });
}

/**
 * @param {api.Device} gpu
 * @param {api.Tensor<api.DeviceBuffer | api.BufferPart>} tensor
 * @param {api.DLPackOptions} options
 * @returns {Promise<bigint>}
 */
async function toDLPack(gpu, tensor, options) {
  const device = resourceOf(gpu, 'device');
  checkOptions(options, DLPACK_OPTIONS);
  const form = formOf(options);
  const { rawStream, stream, isNamed, deadline } = readOptions(device, options);
  const { buffer } = regionOf(checkTensor(tensor).data, device);
  const packed = packTensor(tensor, device);
  /** @type {import('../addon/calls').Start} */
  const start = (queue, callId) => {
    checkNoFailure(stream);
    return native.toDlpack(queue, callId, stream.id, packed, form, rawStream, deadline.leftMs);
  };
  return inStreamOrder(stream, deadline, start, new Work(stream, isNamed, [buffer]));
}

module.exports = { borrow, fromDLPack, hasLoans, toDLPack };
