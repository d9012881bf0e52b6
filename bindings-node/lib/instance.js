'use strict';

const { isMainThread } = require('node:worker_threads');
const { call } = require('./addon/calls');
const { compile } = require('./addon/compile');
const { failListeners, listen, newCallId, queue } = require('./addon/completions');
const { native } = require('./addon/native');
const { MAX_U32, checkInteger, checkOptions, checkType } = require('./base/check');
const { DEADLINE_OPTIONS, Deadline, MAX_MS, NO_DEADLINE } = require('./base/deadline');
const { FIELDS, printByFields } = require('./base/printing');
const { hasLoans } = require('./device/loans');
const { openDevice } = require('./device/open');
const { createPool } = require('./pool/pool');
const { connect } = require('./pool/remote');
const { stopAllListening } = require('./pool/serving');
const { InstanceState } = require('./state/instance-state');

/** @import * as api from './cuhold' */

const INIT_OPTIONS = [
  'mode',
  'hangTimeoutMs',
  'memoryLimit',
  'callTimeoutMs',
  'standby',
  'program',
  'autoRestart',
  'restore',
  'stackBytes',
  'heapBytes',
  'printfBytes',
  'pendingLaunches',
];
const CALL_TIMEOUT_MS = 60_000;
/** The deadline of a shutdown as a thread ends. It keeps what cuhold adds to an exit under a second. */
const EXIT_SHUTDOWN_MS = 800;

native.shutDownAtEnd();
process.once('exit', () => {
  native.noteExit(EXIT_SHUTDOWN_MS, isMainThread);
  // No shutdown follows `process.exit()`, and the operating system would leave the sockets' files.
  stopAllListening();
});

/** @type {FinalizationRegistry<bigint>} */
const collected = new FinalizationRegistry((id) => {
  // Past a deadline the library finishes by itself, but gives no borrowed memory back.
  const timeoutMs = hasLoans(id) ? MAX_U32 : EXIT_SHUTDOWN_MS;
  const callId = newCallId();
  try {
    native.shutdown(queue, callId, id, timeoutMs);
    // There is nobody to tell, so this does not keep Node.js alive.
    listen(callId, () => {});
  } catch {
    // No thread could be started. The end of this one still shuts the instance down.
  }
});

/**
 * @param {bigint} id
 * @param {number} timeoutMs
 */
function shutDown(id, timeoutMs) {
  return call(NO_DEADLINE, (queue, callId) => native.shutdown(queue, callId, id, timeoutMs));
}

/**
 * Ends what a shutdown has left waiting, and warns of the failures that no call has reported.
 * @param {InstanceState} state
 */
function afterShutdown(state) {
  failListeners(state);
  for (const { failures } of state.gpus.values()) {
    for (const error of failures.values()) process.emitWarning(/** @type {Error} */ (error));
    failures.clear();
  }
}

/** @implements {api.Instance} */
class Instance {
  #state;

  /** @param {InstanceState} state */
  constructor(state) {
    this.#state = state;
    collected.register(state, state.id, state);
  }

  get id() {
    return this.#state.id;
  }

  get valid() {
    return !this.#state.closed && native.checkHandle(this.#state.id) === null;
  }

  /**
   * @param {number} ordinal
   * @param {api.WaitOptions} options
   */
  async open(ordinal, options = {}) {
    const state = this.#state;
    state.checkOpen();
    checkInteger(ordinal, "a GPU's ordinal", 0, MAX_U32);
    checkOptions(options, DEADLINE_OPTIONS);
    return openDevice(state, ordinal, state.deadline(`opening GPU ${ordinal}`, options));
  }

  /**
   * @param {string | api.Bytes} source
   * @param {api.CompileOptions & { architecture: string }} options
   */
  async compile(source, options) {
    const state = this.#state;
    state.checkOpen();
    const { value, log } = await compile(state, source, options ?? {}, (queue, callId, request) =>
      native.compileImage(queue, callId, state.id, request),
    );
    // Nothing may be awaited between this check and the copy: a shutdown frees the bytes.
    state.checkOpen();
    try {
      return { image: native.imageBytes(value), log };
    } finally {
      native.close(value);
    }
  }

  /** @param {api.PoolOptions} options */
  async createPool(options = {}) {
    this.#state.checkOpen();
    return createPool(this.#state, options);
  }

  /**
   * @param {string | URL | bigint} where
   * @param {api.WaitOptions} options
   */
  async connect(where, options = {}) {
    this.#state.checkOpen();
    return connect(this.#state, where, options);
  }

  handles() {
    this.#state.checkOpen();
    return native.listHandles(this.#state.id);
  }

  /**
   * @param {{ timeoutMs?: number }} options
   * @returns {Promise<api.Report>}
   */
  async shutdown(options = {}) {
    const state = this.#state;
    checkOptions(options, ['timeoutMs']);
    const deadline = state.deadline('the shutdown', options);
    state.close();
    stopAllListening(state);
    // Backlogged calls, copies under way and runs come first, because the library's shutdown would refuse them.
    const timeout = await deadline.race(state.callsEnded()).catch((/** @type {Error} */ error) => error);
    try {
      const report = await shutDown(state.id, deadline.leftMs);
      collected.unregister(state);
      if (timeout) throw Object.assign(timeout, { report });
      return report;
    } finally {
      afterShutdown(state);
    }
  }

  /** @param {{ timeoutMs?: number }} options */
  shutdownSync(options = {}) {
    const state = this.#state;
    checkOptions(options, ['timeoutMs']);
    const deadline = new Deadline('the shutdown', options, EXIT_SHUTDOWN_MS);
    state.close();
    stopAllListening(state);
    const report = native.shutdownSync(state.id, deadline.leftMs);
    collected.unregister(state);
    afterShutdown(state);
    return report;
  }

  async [Symbol.asyncDispose]() {
    await this.shutdown();
  }

  [FIELDS]() {
    return this.valid ? { ordinals: [...this.#state.gpus.keys()] } : { state: 'closed' };
  }
}

printByFields(Instance);

/**
 * @param {api.InitOptions} options
 * @returns {api.Instance}
 */
function init(options = {}) {
  checkOptions(options, INIT_OPTIONS);
  const { mode, hangTimeoutMs, memoryLimit, callTimeoutMs = CALL_TIMEOUT_MS } = options;
  const { standby = false, program, autoRestart, restore } = options;
  const { stackBytes = 0, heapBytes = 0, printfBytes = 0, pendingLaunches = 0 } = options;
  checkType(mode, 'mode', 'string');
  checkType(standby, 'standby', 'boolean');
  checkType(program, 'program', 'string');
  checkType(autoRestart, 'autoRestart', 'boolean');
  checkType(restore, 'restore', 'function');
  const id = native.init({
    mode,
    hangTimeoutMs: hangTimeoutMs === undefined ? 0 : checkInteger(hangTimeoutMs, 'hangTimeoutMs', 1, MAX_MS),
    memoryLimit: memoryLimit === undefined ? 0 : checkInteger(memoryLimit, 'memoryLimit', 1),
    callTimeoutMs: callTimeoutMs === Infinity ? MAX_U32 : checkInteger(callTimeoutMs, 'callTimeoutMs', 1, MAX_MS),
    standby,
    program,
    stackBytes: checkInteger(stackBytes, 'stackBytes', 0, MAX_U32),
    heapBytes: checkInteger(heapBytes, 'heapBytes'),
    printfBytes: checkInteger(printfBytes, 'printfBytes'),
    pendingLaunches: checkInteger(pendingLaunches, 'pendingLaunches', 0, MAX_U32),
  });
  return new Instance(new InstanceState(id, callTimeoutMs, { autoRestart, restore }));
}

/**
 * @param {api.WaitOptions} options
 * @returns {Promise<api.DeviceProperties[]>}
 */
async function devices(options = {}) {
  checkOptions(options, DEADLINE_OPTIONS);
  return call(new Deadline('listing the GPUs', options, CALL_TIMEOUT_MS), native.listDevices);
}

module.exports = { devices, init };
