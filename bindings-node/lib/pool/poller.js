'use strict';
// Finds a pool's finished runs. A watch costs several times what the rest of a short run does, and its wake-up passes
// through two threads. So while results keep coming, the oldest run is polled in each turn of the event loop.

const { isAnyCompletionAwaited } = require('../addon/completions');
const { POLL_MS } = require('../addon/poll');
const { clockMs, setImmediate } = require('../base/builtins');
const { List } = require('../base/list');
const { nextSlice, sliceLeftUs } = require('../base/slice');

/** @import { Run } from './run' */

/** After this many results their callers get to run, and so to refill the pool before it is empty. */
const BATCH = 8;
/**
 * How long a run that is awaited singly is polled, if the last took no longer. A watch would deliver it so late that
 * the pool's threads had gone to sleep, which would make the next run miss a short poll too.
 */
const SINGLE_POLL_MS = 1;

class Poller {
  /** @type {List<Run>} The runs that have no watch, oldest first. */
  #runs = new List();
  /** @type {number | undefined} When a poll first found nothing, since the latest result. */
  #since;
  #areResultsSlow = false;

  /** @param {Run} run */
  add(run) {
    const wasIdle = this.#runs.first === undefined;
    this.#runs.append(run);
    if (!wasIdle) return;
    this.#since = undefined;
    setImmediate(this.#poll);
  }

  /** A watch has delivered a result, so polling is worthwhile again. */
  noteResult() {
    this.#areResultsSlow = clockMs() - (this.#since ?? -Infinity) > SINGLE_POLL_MS;
    this.#since = undefined;
  }

  #poll = async () => {
    for (let count = 1; this.#runs.first !== undefined; count++) {
      // The run stays in the list until it has been dealt with, so that `add` starts no second loop.
      const node = this.#runs.first;
      if (count % BATCH === 0) {
        if (sliceLeftUs() === 0) await nextSlice();
        else await Promise.resolve();
      }
      // Each turn makes garbage, and collecting that would stall one run in a few hundred.
      if (count === 1 && this.#isSingleAndBrief()) node.value.spin();
      if (node.value.takeResult()) {
        this.#since = undefined;
      } else if (this.#mayGoOnPolling()) {
        setImmediate(this.#poll);
        return;
      } else {
        node.value.watch();
      }
      this.#runs.remove(node);
    }
  };

  #mayGoOnPolling() {
    const now = clockMs();
    this.#since ??= now;
    return now - this.#since < (this.#isSingleAndBrief() ? SINGLE_POLL_MS : POLL_MS);
  }

  #isSingleAndBrief() {
    return this.#runs.first?.next === undefined && !isAnyCompletionAwaited() && !this.#areResultsSlow;
  }
}

module.exports = { Poller };
