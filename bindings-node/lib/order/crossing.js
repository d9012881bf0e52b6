'use strict';
// The position of a copy between GPUs in the order of each. A restart waits for its GPU's backlog to fail, so after a
// loss the copy must leave that without waiting for the other GPU, whose work may never end.

const { failureOf, native } = require('../addon/native');
const { clearInterval, setInterval } = require('../base/builtins');
const { BacklogEntry } = require('./backlog');
const { behindError, isBehind } = require('./behind');

/** @import { Deadline } from '../base/deadline' */
/** @import { Work } from './work' */

/** How often to look for a loss. A watch would need a device, and those of either end may have been closed. */
const LOSS_CHECK_MS = 10;

/** @param {Work} end */
function lossOf({ stream }) {
  if (isBehind(stream.gpu)) return behindError();
  const failure = native.checkHandle(stream.id);
  return failure ? failureOf(failure.code, failure.message) : undefined;
}

class Crossing {
  /** @type {Error | undefined} Why one of its ends cannot go on. */
  loss = undefined;
  /** @type {Promise<void>} Resolves once that is set. */
  whenLost;
  #deadline;
  #isOver = false;
  /** @type {NodeJS.Timeout | undefined} */
  #timer;

  /**
   * @param {Work} to
   * @param {Work} from
   * @param {Deadline} deadline
   */
  constructor(to, from, deadline) {
    const isWithinGpu = to.stream.gpu === from.stream.gpu;
    this.#deadline = deadline;
    // On one GPU, a second entry could follow the first, and so never have its turn.
    this.toEntry = isWithinGpu
      ? new BacklogEntry([...new Set([to.stream, from.stream])], [], [to, from])
      : BacklogEntry.of(to);
    this.fromEntry = isWithinGpu ? undefined : BacklogEntry.of(from);
    this.whenLost = new Promise((resolve) => this.#lookForLoss([to, from], resolve));
  }

  /**
   * As a deadline's, but a loss at either end stops it too.
   * @template T
   * @param {Promise<T>} promise It never rejects.
   */
  async race(promise) {
    const result = await this.#deadline.race(Promise.race([promise, this.whenLost]));
    if (this.loss) throw this.loss;
    return /** @type {T} */ (result);
  }

  /** Ends all but `toEntry`, which a copy that has failed still needs to spoil its target in order. */
  leave() {
    this.#isOver = true;
    clearInterval(this.#timer);
    this.fromEntry?.end();
  }

  /**
   * @param {[Work, Work]} ends
   * @param {() => void} notify
   */
  async #lookForLoss([to, from], notify) {
    if (this.fromEntry === undefined) return;
    // Until its turn comes at one end, it holds nothing up. So a stream has at most one timer, however many copies.
    await Promise.race([this.toEntry.earlier, this.fromEntry.earlier]);
    if (this.#isOver) return;
    const look = () => {
      this.loss ??= lossOf(to) ?? lossOf(from);
      if (this.loss) notify();
    };
    this.#timer = setInterval(look, LOSS_CHECK_MS);
    look();
  }
}

module.exports = { Crossing };
