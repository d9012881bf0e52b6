'use strict';
// Finds a pool's finished runs. A watch costs several times what the rest of a short run does, and its wake-up passes
// through two threads. So while results keep coming, the oldest run is polled in each turn of the event loop.

const { POLL_MS } = require('../addon/completions');
const { clockMs, setImmediate } = require('../base/builtins');
const { nextSlice, sliceLeftUs } = require('../base/slice');

/**
 * Its methods never throw.
 * @typedef {object} Run
 * @property {Run | undefined} next The collector's own.
 * @property {() => boolean} collect Takes the result. False if there is none yet.
 * @property {() => void} watch Has the result delivered when there is one.
 */

/** After this many results their callers get to run, and so to refill the pool before it is empty. */
const BATCH = 8;

class Poller {
  /** @type {Run | undefined} The runs that have no watch, oldest first. */
  #first;
  /** @type {Run | undefined} */
  #last;
  /** @type {number | undefined} When polling ends, once a poll has found nothing. */
  #end;

  /** @param {Run} run */
  add(run) {
    if (this.#last !== undefined) {
      this.#last = this.#last.next = run;
      return;
    }
    this.#first = this.#last = run;
    this.#end = undefined;
    setImmediate(this.#look);
  }

  /** For a result that a watch has delivered. */
  noteResult() {
    this.#end = undefined;
  }

  #look = async () => {
    // The first run stays in the list until it has been dealt with, so that `add` starts no second look.
    for (let run = this.#first, count = 1; run !== undefined; run = this.#shift(run), count++) {
      if (count % BATCH === 0) await (sliceLeftUs() === 0 ? nextSlice() : undefined);
      if (run.collect()) this.#end = undefined;
      else if (this.#isPatient()) return void setImmediate(this.#look);
      else run.watch();
    }
  };

  #isPatient() {
    const now = clockMs();
    return now < (this.#end ??= now + POLL_MS);
  }

  /** @param {Run} first */
  #shift(first) {
    this.#first = first.next;
    first.next = undefined;
    if (this.#first === undefined) this.#last = undefined;
    return this.#first;
  }
}

module.exports = { Poller };
