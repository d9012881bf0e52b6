'use strict';
// One run of a job, from its submission to its result. There may be 100,000 a second, so each has just one promise.

const { holdEventLoop, releaseEventLoop, toError } = require('../addon/completions');
const { native } = require('../addon/native');
const { Watch } = require('../addon/watch');
const { copyOfPacked } = require('../arguments/pack');
const { CuholdError } = require('../base/errors');
const { nextSlice, sliceLeftUs } = require('../base/slice');
const { track, trackedWaiters, untrack } = require('../base/timeouts');
const { areSmall, readAtOnce, readInPieces } = require('./arrays');
const { checkUndamaged } = require('./asset');
const { Bulk } = require('./bulk');

/** @import { Failure } from '../addon/exports' */
/** @import { Deadline } from '../base/deadline' */
/** @import { Tracking } from '../base/timeouts' */
/** @import { Resource } from '../state/resource' */
/** @import { Output } from './arrays' */
/** @import { Asset } from './asset' */
/** @import { PoolQueue } from './queue' */

const SPIN_POLLS = 128;

/** It is a `Waiter` of `timeouts.js`, and a `PoolCall` of `queue.js`. */
class Run {
  /** @type {'unplaced' | 'placed' | 'copying' | 'stopping' | 'settled'} */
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
  /** @type {Bulk | undefined} */
  #bulk;
  /** Whether the pool had no room at the latest try. */
  #wasRefused = false;
  /** @type {unknown} While it is stopping: what it will reject with. */
  #reason;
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

  get hasInputsToCopy() {
    return this.#bulk?.hasInputsToCopy ?? false;
  }

  /**
   * Gives the run to the library, or else to the backlog.
   * @param {ArrayBuffer} packed What `pack.js` has just packed.
   * @param {ArrayBufferView[]} inputs
   * @returns {Promise<unknown[]>}
   */
  start(packed, inputs) {
    this.#packed = packed;
    this.#bulk = Bulk.of(this.queue.pool, inputs, this.#outputs);
    // A large input is left alone until the call has returned, even by an idle pool, so that a program which changes
    // it too soon does not go wrong only under load.
    const mustWait = this.#bulk ? this.queue.hasBacklog || this.hasInputsToCopy : this.queue.holdsUpSmallRuns;
    if (mustWait || !this.place(inputs)) {
      this.#packed = copyOfPacked();
      this.#withdraw = this.queue.defer(this, inputs);
    }
    this.#bulk?.resources.forEach((resource) => resource.hold());
    this.#job.hold();
    this.#job.gpu.instance.beginCall();
    this.#tracking = track(this);
    return new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  /**
   * Gives the run to the library. False if the pool has no room, or the slice has ended first.
   * @param {ArrayBufferView[]} inputs
   */
  place(inputs) {
    checkUndamaged(this.#assets);
    const packed = this.#packed;
    const bulk = this.#bulk;
    if (packed !== undefined) {
      const ticket = bulk ? native.beginRun(packed, inputs, bulk.places) : native.submitRun(packed, inputs);
      this.#wasRefused = ticket === null;
      if (ticket === null) return false;
      this.#packed = undefined;
      this.#ticket = ticket;
    }
    if (bulk?.copyInputs(this.#ticket) === false) return false;
    this.#state = 'placed';
    this.queue.poller.add(this);
    return true;
  }

  /** @param {AbortSignal} signal */
  async wait(signal) {
    if (this.#wasRefused) await this.queue.waitForRoom(signal);
  }

  /** Takes the result from the library. False if it has the run, and no result yet. It never throws. */
  takeResult() {
    if (this.#state !== 'placed') return true;
    try {
      if (areSmall(this.#outputs)) {
        const results = readAtOnce(this.#ticket, this.#outputs);
        if (results === undefined) return false;
        this.#succeed(results);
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

  /** Returns when the library has its result, or after some tens of microseconds. It never throws. */
  spin() {
    try {
      for (let polls = 0; polls < SPIN_POLLS && this.#state === 'placed' && !native.pollRun(this.#ticket); ) polls++;
    } catch {
      // `takeResult` gets the same error.
    }
  }

  /** Has the result taken when there is one, without polling. It never throws. */
  watch() {
    try {
      this.#watch = new Watch(this.#ticket, 'done', ({ failure }) => this.#onDone(failure), this.#job.gpu.instance);
      holdEventLoop();
    } catch (error) {
      if (this.#state === 'stopping') this.#giveUp(this.#reason);
      else this.fail(error);
    }
  }

  /** @param {Failure | undefined} failure */
  #onDone(failure) {
    this.queue.poller.noteResult();
    if (this.#state === 'stopping') this.#endStopping();
    else if (failure) this.fail(toError(failure));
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
        native.close(this.#ticket);
        this.#succeed(value);
      }
    } catch (error) {
      this.fail(error);
    }
  }

  /** @param {unknown[]} results */
  #succeed(results) {
    this.#bulk?.checkOutputs();
    this.#end();
    this.#resolve(results);
  }

  /** @param {unknown} error */
  fail(error) {
    const wasShutDown = error instanceof CuholdError && error.code === 'CUHOLD_ERR_CLOSED';
    this.stop(wasShutDown ? cancelled('its instance was shut down') : error);
  }

  /**
   * Cancels the run, unless it has finished, and rejects its promise: at once, or when its pinned outputs have stopped
   * changing.
   * @param {unknown} reason
   */
  stop(reason) {
    if (this.#state === 'stopping') return;
    if (this.#state !== 'placed' || !this.#bulk?.hasPinnedOutputs) {
      this.#giveUp(reason);
      return;
    }
    this.#state = 'stopping';
    this.#reason = reason;
    if (native.cancelRun(this.#ticket)) this.#endStopping();
    else if (this.#watch === undefined) this.watch();
  }

  /** A loss is given before any other reason, since it may say that the pinned outputs could still change. */
  #endStopping() {
    let reason = this.#reason;
    try {
      native.pollRun(this.#ticket);
    } catch (error) {
      if (error instanceof CuholdError && error.code === 'CUHOLD_ERR_DEVICE_LOST') reason = error;
    }
    this.#giveUp(reason);
  }

  /** @param {unknown} reason */
  #giveUp(reason) {
    native.close(this.#ticket);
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
    this.#bulk?.resources.forEach((resource) => resource.release());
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
