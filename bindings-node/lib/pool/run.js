'use strict';
// One run of a job, from its submission to its result. There may be 100,000 a second, so each has just one promise.

const { holdEventLoop, releaseEventLoop, toError } = require('../addon/completions');
const { native } = require('../addon/native');
const { Watch } = require('../addon/watch');
const { copyOfPacked } = require('../arguments/pack');
const { CuholdError } = require('../base/errors');
const { nextSlice, sliceLeftUs } = require('../base/slice');
const { track, trackedWaiters, untrack } = require('../base/timeouts');
const { areSmall, freeOutputs, readAtOnce, readInPieces } = require('./arrays');
const { checkUndamaged } = require('./asset');

/** @import { Failure } from '../addon/exports' */
/** @import { Deadline } from '../base/deadline' */
/** @import { Tracking } from '../base/timeouts' */
/** @import { Resource } from '../state/resource' */
/** @import { Output } from './arrays' */
/** @import { Asset } from './asset' */
/** @import { PoolQueue } from './queue' */

/** It is a `Waiter` of `timeouts.js`, and a `PoolCall` of `queue.js`. */
class Run {
  /** @type {'unplaced' | 'placed' | 'copying' | 'settled'} */
  #state = 'unplaced';
  /** @type {ArrayBuffer | undefined} Its packed form, until the library has it. */
  #packed;
  /** Its C handle, once the library has it. */
  #ticket = 0n;
  /** @type {(() => void) | undefined} Takes it out of the backlog, if it went there. */
  #withdraw;
  /** @type {Watch | undefined} */
  #watch;
  /** @type {Tracking | undefined} */
  #tracking;
  #job;
  #assets;
  #outputs;
  /** @type {(outputs: unknown[]) => void} */
  #resolve = ignore;
  /** @type {(error: unknown) => void} */
  #reject = ignore;

  /**
   * @param {PoolQueue} queue
   * @param {Resource} job
   * @param {Asset[]} assets The job's constants and objects.
   * @param {Output[]} outputs
   * @param {Deadline} deadline
   */
  constructor(queue, job, assets, outputs, deadline) {
    this.queue = queue;
    this.#job = job;
    this.#assets = assets;
    this.#outputs = outputs;
    this.deadline = deadline;
  }

  get isRun() {
    return true;
  }

  /**
   * Gives the run to the library, or else to the backlog.
   * @param {ArrayBuffer} packed What `pack.js` has just packed.
   * @param {ArrayBufferView[]} inputs
   * @returns {Promise<unknown[]>}
   */
  start(packed, inputs) {
    this.#packed = packed;
    if (this.queue.hasBacklog || !this.place(inputs)) {
      this.#packed = copyOfPacked();
      this.#withdraw = this.queue.defer(this, inputs);
    }
    this.#job.hold();
    this.#job.gpu.instance.beginCall();
    this.#tracking = track(this);
    return new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  /**
   * Gives the run to the library. False if the pool has no room.
   * @param {ArrayBufferView[]} inputs
   */
  place(inputs) {
    checkUndamaged(this.#assets);
    const ticket = native.submitRun(/** @type {ArrayBuffer} */ (this.#packed), inputs);
    if (ticket === null) return false;
    this.#packed = undefined;
    this.#ticket = ticket;
    this.#state = 'placed';
    this.queue.poller.add(this);
    return true;
  }

  /** @param {AbortSignal} signal */
  wait(signal) {
    return this.queue.waitForRoom(signal);
  }

  /** Takes the result from the library. False if it has the run, and no result yet. It never throws. */
  takeResult() {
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

  /** Has the result taken when there is one, without polling. It never throws. */
  watch() {
    try {
      this.#watch = new Watch(this.#ticket, 'done', ({ failure }) => this.#onDone(failure), this.#job.gpu.instance);
      holdEventLoop();
    } catch (error) {
      this.fail(error);
    }
  }

  /** @param {Failure | undefined} failure */
  #onDone(failure) {
    this.queue.poller.noteResult();
    if (failure) this.fail(toError(failure));
    else this.takeResult();
  }

  /** At the deadline. A result that the library has, but that has not been taken yet, still counts. */
  expire() {
    this.takeResult();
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
    this.#withdraw?.();
    this.#end();
    this.#reject(reason);
  }

  #end() {
    if (this.#state === 'settled') return;
    this.#state = 'settled';
    if (this.#watch !== undefined) {
      this.#watch.close();
      releaseEventLoop();
    }
    untrack(/** @type {Tracking} */ (this.#tracking));
    this.#job.release();
    this.#job.gpu.instance.endCall();
  }
}

/**
 * Cancels a pool's unfinished runs. The newest go first, so that stopping one does not make room for the next.
 * @param {PoolQueue} queue
 */
function cancelRuns(queue) {
  const why = `${queue.pool.kind}.cancel() was called`;
  for (const waiter of trackedWaiters().reverse()) {
    if (waiter instanceof Run && waiter.queue === queue) waiter.stop(cancelled(why));
  }
}

/** @param {string} why */
function cancelled(why) {
  return new CuholdError('CUHOLD_ERR_CANCELLED', `the run was cancelled: ${why}`);
}

function ignore() {}

module.exports = { Run, cancelRuns };
