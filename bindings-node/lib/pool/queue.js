'use strict';
// What a pool's calls share on this thread: its backlog, its events, polling for results, and copying large outputs.
//
// The backlog has the runs that found no room or whose large inputs are being copied, sets of a variable that the
// members have yet to find, writes to constants that the library does not have all of, and all that came after any of
// those.

const { waitUntil } = require('../addon/watch');
const { Deadline } = require('../base/deadline');
const { track, untrack } = require('../base/timeouts');
const { BacklogEntry, MAX_BACKLOG, backlogIsFull } = require('../order/backlog');
const { ArrayCopies } = require('./copies');
const { Poller } = require('./poller');

/** @import { Resource } from '../state/resource' */
/** @import { PoolEvents, RemoteEvents } from './events' */
/**
 * @typedef {object} PoolCall
 * @property {boolean} isRun
 * @property {boolean} [hasInputsToCopy] It is a run that small runs need not wait for.
 * @property {(arrays: ArrayBufferView[]) => boolean} place Gives it to the library. False if it must wait.
 * @property {(signal: AbortSignal) => Promise<void>} wait Resolves when `place` is worth another try, or at the signal.
 * @property {(error: unknown) => void} fail Takes what `place` or `wait` threw. It must withdraw the call.
 */

class PoolQueue {
  poller = new Poller();
  backloggedRuns = 0;
  /** @type {Promise<void> | undefined} While there is a backlog: resolves when it is empty. */
  drained = undefined;
  /** @type {Promise<void> | undefined} While outputs are being copied: resolves at the end of the latest copy. */
  copied = undefined;
  #resolveDrained = () => {};
  /** How many calls in the backlog are not such runs, or are waiting for room. */
  #obstacles = 0;
  #copies = new ArrayCopies();

  /**
   * @param {Resource} pool Or a connection to one.
   * @param {PoolEvents | RemoteEvents} events
   */
  constructor(pool, events) {
    this.pool = pool;
    this.events = events;
  }

  get hasBacklog() {
    return this.pool.lastEntry !== undefined;
  }

  /** Whether a small run must go to the backlog. It may overtake runs that are there only to have inputs copied. */
  get holdsUpSmallRuns() {
    return this.#obstacles > 0;
  }

  /**
   * Puts a call in the backlog, with copies of its arrays. Gives a function that withdraws it, if it is still there.
   * @param {PoolCall} call
   * @param {ArrayBufferView[]} arrays
   */
  defer(call, arrays) {
    if (call.isRun && this.backloggedRuns >= MAX_BACKLOG) throw backlogIsFull('pool', `${MAX_BACKLOG} runs`);
    const copies = this.#copies.take(arrays);
    const entry = new BacklogEntry([this.pool], []);
    if (call.isRun) this.backloggedRuns++;
    const isObstacle = !call.hasInputsToCopy;
    if (isObstacle) this.#obstacles++;
    this.drained ??= new Promise((resolve) => (this.#resolveDrained = resolve));

    let isWithdrawn = false;
    /** @type {AbortController | undefined} Ends the wait under way, which would keep Node.js alive. */
    let waiting;
    const withdraw = () => {
      if (isWithdrawn) return;
      isWithdrawn = true;
      entry.withdraw();
      waiting?.abort();
      this.#copies.release(copies);
      if (call.isRun) this.backloggedRuns--;
      if (isObstacle) this.#obstacles--;
      if (this.hasBacklog) return;
      this.drained = undefined;
      this.#resolveDrained();
    };
    const attempt = () => {
      if (!call.place(copies.map(({ view }) => view))) return false;
      withdraw();
      return true;
    };
    const wait = async () => {
      waiting = new AbortController();
      await call.wait(waiting.signal);
      waiting = undefined;
    };
    // A call with none before it may be here because it has just been refused, so it begins by waiting.
    entry.placeLater({ attempt, wait, fail: (error) => call.fail(error) }, entry.earlier ?? wait());
    return withdraw;
  }

  /**
   * Defers a call that is done as soon as it is placed, and resolves then. Its deadline withdraws it.
   * @param {Pick<PoolCall, 'place' | 'wait'>} call
   * @param {ArrayBufferView[]} arrays
   * @param {Deadline} deadline
   * @returns {Promise<void>}
   */
  inTurn(call, arrays, deadline) {
    return new Promise((resolve, reject) => {
      let hasEnded = false;
      const end = () => {
        if (hasEnded) return;
        hasEnded = true;
        withdraw();
        untrack(tracking);
      };
      /** @param {unknown} reason */
      const fail = (reason) => {
        end();
        reject(reason);
      };
      /** @param {ArrayBufferView[]} copies */
      const place = (copies) => {
        if (!call.place(copies)) return false;
        end();
        resolve();
        return true;
      };
      const withdraw = this.defer({ isRun: false, place, wait: call.wait, fail }, arrays);
      const tracking = track({ deadline, expire: () => fail(deadline.timeout()), stop: fail });
    });
  }

  /** @param {AbortSignal} signal */
  async waitForRoom(signal) {
    this.#obstacles++;
    try {
      await waitUntil(this.pool, this.pool.id, 'room', new Deadline('', { signal }, Infinity));
    } catch {
      // Either the run was withdrawn, or the pool has failed, which the run's next attempt will find.
    }
    // The library does not count finished runs, so their outputs could pile up faster than they are copied.
    if (this.copied) await this.copied;
    this.#obstacles--;
  }

  /**
   * Starts copying a run's outputs once the earlier copies have ended.
   * @param {() => Promise<void>} copy It never rejects.
   */
  queueCopy(copy) {
    const copied = (this.copied?.then(copy) ?? copy()).then(() => {
      if (this.copied === copied) this.copied = undefined;
    });
    this.copied = copied;
  }
}

module.exports = { PoolQueue };
