'use strict';
// A pool's runs. There may be 100,000 a second, so each has one promise, and no timer or listener of its own.

const { forget, subscribe, toError, watch } = require('../addon/completions');
const { native } = require('../addon/native');
const { begin, copyOfPacked, end, putArgument, putGrid, putId, putNumber, release } = require('../arguments/pack');
const { checkArray, checkInteger, checkOptions } = require('../base/check');
const { DEADLINE_OPTIONS, Deadline } = require('../base/deadline');
const { CuholdError, within } = require('../base/errors');
const { nextSlice, sliceLeftUs } = require('../base/slice');
const { guard, guarded, unguard } = require('../base/timeouts');
const { openResourceOf } = require('../state/handle');
const { areSmall, freeOutputs, readAtOnce, readInPieces } = require('./arrays');
const { Backlog } = require('./backlog');
const { Poller } = require('./poller');

/** @import { Completion } from '../addon/exports' */
/** @import * as api from '../cuhold' */
/** @import { Resource } from '../state/resource' */
/** @import { Output } from './arrays' */
/** @import { ElementChecker } from './element-checks' */

const OPTIONS = ['inputs', 'outputs', 'scratch', 'scalars', 'grids', ...DEADLINE_OPTIONS];
/** @type {readonly never[]} */
const NONE = [];

class Run {
  /** @type {import('./poller').Run | undefined} */
  next = undefined;
  /** @type {import('../base/timeouts').Run | undefined} */
  older = undefined;
  /** @type {import('../base/timeouts').Run | undefined} */
  newer = undefined;
  /** @type {ArrayBuffer | undefined} Its packed form, until the library has it. */
  packed = undefined;
  /** The ticket, once the library has the run. */
  #ticket = 0n;
  /** @type {number | undefined} Its watch's, once it has one. */
  #callId;
  /** @type {'unplaced' | 'placed' | 'copying' | 'settled'} */
  #state = 'unplaced';
  #job;
  #outputs;
  /** @type {(outputs: unknown[]) => void} */
  #resolve = ignore;
  /** @type {(error: unknown) => void} */
  #reject = ignore;

  /**
   * @param {RunQueue} queue
   * @param {Resource} job
   * @param {Output[]} outputs
   * @param {Deadline} deadline
   */
  constructor(queue, job, outputs, deadline) {
    this.queue = queue;
    this.#job = job;
    this.#outputs = outputs;
    this.deadline = deadline;
    this.watcher = job.gpu.instance;
  }

  get isRun() {
    return true;
  }

  /**
   * Gives the run to the library. False if the pool has no room.
   * @param {ArrayBufferView[]} inputs
   */
  place(inputs) {
    const ticket = native.submitRun(/** @type {ArrayBuffer} */ (this.packed), inputs);
    if (ticket === null) return false;
    this.packed = undefined;
    this.#ticket = ticket;
    this.#state = 'placed';
    this.queue.poller.add(this);
    return true;
  }

  /** @param {AbortSignal} signal */
  wait(signal) {
    return this.queue.waitForRoom(signal);
  }

  /** @returns {Promise<unknown[]>} */
  start() {
    this.#job.hold();
    this.watcher.beginCall();
    guard(this);
    return new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  /** Takes the result from the library. False if it has the run, and no result yet. */
  collect() {
    if (this.#state !== 'placed') return true;
    try {
      if (areSmall(this.#outputs)) {
        const results = readAtOnce(this.#ticket, this.#outputs);
        if (results === undefined) return false;
        this.#end();
        this.#resolve(results);
      } else {
        if (!native.pollRun(this.#ticket)) return false;
        this.#state = 'copying';
        this.queue.queueCopy(() => this.#copy());
      }
    } catch (error) {
      this.fail(error);
    }
    return true;
  }

  watch() {
    try {
      this.#callId = subscribe(this.#ticket, this);
    } catch (error) {
      this.fail(error);
    }
  }

  /** @param {Completion} completion */
  deliver({ failure }) {
    this.queue.poller.noteResult();
    if (failure) this.fail(toError(failure));
    else this.collect();
  }

  /** At the deadline. A result that has come, but has not had its turn yet, still counts. */
  expire() {
    this.collect();
    if (this.#state !== 'settled') this.stop(this.deadline.timeout());
  }

  /** Copies the outputs in slices, unless the run is stopped meanwhile. */
  async #copy() {
    const pieces = readInPieces(this.#ticket, this.#outputs);
    try {
      while (this.#state === 'copying') {
        if (sliceLeftUs() === 0) {
          await nextSlice();
          continue;
        }
        const { done, value } = pieces.next();
        if (!done) continue;
        freeOutputs(this.#ticket, this.#outputs);
        this.#end();
        this.#resolve(value);
      }
    } catch (error) {
      this.fail(error);
    }
  }

  /** @param {unknown} error */
  fail(error) {
    const wasShutDown = error instanceof CuholdError && error.code === 'CUHOLD_ERR_CLOSED';
    this.stop(wasShutDown ? cancelled('its instance was shut down') : error);
  }

  /**
   * Cancels the run, unless it has finished, and rejects its promise.
   * @param {unknown} reason
   */
  stop(reason) {
    if (this.#state === 'copying') freeOutputs(this.#ticket, this.#outputs);
    else native.close(this.#ticket);
    this.queue.backlog.withdraw(this);
    this.#end();
    this.#reject(reason);
  }

  #end() {
    this.#state = 'settled';
    if (this.#callId !== undefined) forget(this.#callId);
    unguard(this);
    this.#job.release();
    this.watcher.endCall();
  }
}

class RunQueue {
  poller = new Poller();
  backlog = new Backlog();
  /** @type {Promise<void> | undefined} While outputs are being copied: the end of the latest copy. */
  copied = undefined;
  #pool;

  /** @param {Resource} pool */
  constructor(pool) {
    this.#pool = pool;
  }

  /**
   * @param {api.Job} handle
   * @param {ElementChecker} elements
   * @param {api.RunOptions<any>} options
   */
  submit(handle, elements, options) {
    const job = openResourceOf(handle, 'job');
    checkOptions(options, OPTIONS);
    const deadline = job.gpu.instance.deadline('the run', options);
    const { inputs = NONE, outputs = NONE, scratch = NONE, scalars = NONE, grids = NONE } = options;
    const sources = mapAll(inputs, 'inputs', elements.input);
    const targets = mapAll(outputs, 'outputs', elements.output);
    const sizes = scratch === NONE ? NONE : mapAll(scratch, 'scratch', checkScratch);
    // A getter may change an array's length, so each is read once.
    const gridCount = checkArray(grids, 'grids').length;
    const scalarCount = checkArray(scalars, 'scalars').length;
    const interrupted = begin();
    try {
      putId(job.id);
      putNumber(sources.length);
      for (const source of sources) putNumber(source.byteLength);
      putNumber(targets.length);
      for (const target of targets) putNumber(target.bytes);
      putNumber(sizes.length);
      for (const size of sizes) putNumber(size);
      putNumber(3 * gridCount);
      for (let i = 0; i < gridCount; i++) putGrid(grids[i]);
      putNumber(scalarCount);
      for (let i = 0; i < scalarCount; i++) putScalar(scalars[i], i, this.#pool);

      const packed = end();
      // The caller's getters have all run by now, and one may have closed the job.
      openResourceOf(handle, 'job');
      const run = new Run(this, job, targets, deadline);
      run.packed = packed;
      if (this.backlog.size > 0 || !run.place(sources)) {
        run.packed = copyOfPacked();
        this.backlog.add(run, sources);
      }
      return run.start();
    } finally {
      release(interrupted);
    }
  }

  /** @param {AbortSignal} signal */
  async waitForRoom(signal) {
    // A failure is the pool's own, and so each run meets it for itself when it is placed.
    await watch(this.#pool, this.#pool.id, 'room', new Deadline('', { signal }, Infinity)).catch(ignore);
    // The library does not count finished runs, so their outputs could pile up faster than they are copied.
    if (this.copied) await this.copied;
  }

  /** @param {() => Promise<void>} copy It never rejects. */
  queueCopy(copy) {
    const copied = (this.copied?.then(copy) ?? copy()).then(() => {
      if (this.copied === copied) this.copied = undefined;
    });
    this.copied = copied;
  }

  cancel() {
    for (const run of /** @type {Run[]} */ (guarded())) {
      if (run.queue === this) run.stop(cancelled('pool.cancel() was called'));
    }
  }
}

function ignore() {}

/** @param {unknown} size */
function checkScratch(size) {
  return checkInteger(size, "a scratch buffer's size");
}

/** @param {string} why */
function cancelled(why) {
  return new CuholdError('CUHOLD_ERR_CANCELLED', `the run was cancelled: ${why}`);
}

/**
 * Unlike `map`, it visits holes, and gives an array that runs no code of the caller's when it is read.
 * @template T
 * @param {unknown} list
 * @param {string} name
 * @param {(item: unknown, index: number) => T} check
 * @returns {T[]}
 */
function mapAll(list, name, check) {
  const items = checkArray(list, name);
  const checked = new Array(items.length);
  for (let i = 0; i < checked.length; i++) checked[i] = check(items[i], i);
  return checked;
}

/**
 * @param {unknown} value
 * @param {number} index
 * @param {Resource} pool
 */
function putScalar(value, index, pool) {
  try {
    putArgument(value, pool);
  } catch (error) {
    throw within(`scalar ${index}`, error);
  }
}

module.exports = { RunQueue };
