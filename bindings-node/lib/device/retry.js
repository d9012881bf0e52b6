'use strict';
// Runs a function again after a loss.
//
// The driver does not say whose kernel faulted, so every function that was running is suspected. Their further tries
// take turns, and new functions wait for those. So the guilty one loses the device alone, and uses up only its own
// tries.

const { clearTimeout, setTimeout } = require('../base/builtins');
const { isLoss } = require('../base/errors');
const { Try, currentTry } = require('../state/tries');

/** @import { Deadline } from '../base/deadline' */
/** @import { Gpu } from '../state/instance-state' */
/** @import { Resource } from '../state/resource' */

/** How often to look whether a try is leaving the GPU idle. It then loses its turn: it may be waiting for another. */
const IDLE_CHECK_MS = 250;

/** @type {WeakMap<Gpu, Promise<void>>} While there are turns: resolves at the end of the last. */
const lastTurns = new WeakMap();

class Turn {
  /** Resolves when the turns before it have ended. */
  start;
  #device;
  #resolve = () => {};
  /** @type {NodeJS.Timeout | undefined} */
  #timer;

  /** @param {Resource} device */
  constructor(device) {
    const { gpu } = device;
    this.#device = device;
    this.start = lastTurns.get(gpu) ?? Promise.resolve();
    const ended = new Promise((resolve) => (this.#resolve = () => resolve(undefined)));
    const last = Promise.all([this.start, ended]).then(() => {
      if (lastTurns.get(gpu) === last) lastTurns.delete(gpu);
    });
    lastTurns.set(gpu, last);
  }

  endOnceIdle() {
    const device = this.#device;
    this.#timer = setTimeout(() => {
      const health = device.gpu.instance.closed ? undefined : device.gpu.recovery.health(device);
      if (health?.busyStreams || health?.state === 'restarting') this.#timer?.refresh();
      else this.end();
    }, IDLE_CHECK_MS);
  }

  end() {
    clearTimeout(this.#timer);
    this.#resolve();
  }
}

/**
 * Resolves when the device works, and it is the caller's turn or, for a first try, nobody's.
 * @param {Resource} device
 * @param {Turn | undefined} turn
 * @param {Deadline} deadline
 */
async function waitToTry(device, turn, deadline) {
  const { gpu } = device;
  if (turn) await deadline.race(turn.start);
  for (;;) {
    gpu.instance.checkOpen();
    const others = turn ? undefined : lastTurns.get(gpu);
    if (others) await deadline.race(others);
    else if (gpu.recovery.isWorking(device)) return;
    else await gpu.recovery.recover(device, deadline);
    deadline.check();
  }
}

/**
 * The caller holds the device.
 * @template T
 * @param {Resource} device
 * @param {() => T | PromiseLike<T>} action
 * @param {number} tries
 * @param {Deadline} deadline
 * @returns {Promise<T>}
 */
async function retry(device, action, tries, deadline) {
  const { gpu } = device;
  const { recovery } = gpu;
  // The outer function has the turn, and is the one to run again.
  if (currentTry()?.gpu === gpu || recovery.isInHook) return action();
  let isAwaited = true;
  /** @type {Turn | undefined} */
  let turn;
  try {
    for (let tried = 1; ; tried++) {
      await waitToTry(device, turn, deadline);
      turn?.endOnceIdle();
      const { losses } = recovery;
      const running = new Try(gpu).run(action, () => isAwaited);
      const [outcome] = await deadline.race(Promise.allSettled([running]));
      if (outcome.status === 'fulfilled') return outcome.value;
      if (tried === tries || !isLoss(outcome.reason) || gpu.instance.closed) throw outcome.reason;
      if (recovery.losses === losses && recovery.isWorking(device)) throw outcome.reason;
      gpu.droppedWrites.noteTold(device);
      turn?.end();
      turn = new Turn(device);
    }
  } finally {
    isAwaited = false;
    turn?.end();
  }
}

module.exports = { retry };
