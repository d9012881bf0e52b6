'use strict';
// The steps of a restart that follow the library's own: new default streams, and the restore hook.

const { AsyncLocalStorage } = require('node:async_hooks');
const { NO_DEADLINE } = require('./deadline');
const { call } = require('./inbox');
const { native } = require('./native');
const { endSpan } = require('./usage');
const { waitForDevice } = require('./wait');

/** @import { Device, InitOptions } from './cuhold' */
/** @import { Slot } from './slot' */

/** @param {Slot} slot */
const isStale = ({ id }) => native.checkHandle(id)?.code === 'CUHOLD_ERR_STALE';

/**
 * Gives a device a new default stream, if a restart has taken its old one.
 * @param {Slot} device
 */
async function renewStream(device) {
  const { stream, gpu } = device;
  if (!isStale(stream)) return;
  device.hold();
  try {
    // What was backlogged before the loss must fail on the old stream. A wait would succeed on the new one.
    await stream.last;
    endSpan(stream);
    for (const slot of gpu.failures.keys()) if (slot === device || isStale(slot)) gpu.failures.delete(slot);
    const id = await call(NO_DEADLINE, (inbox, ticket) => native.createStream(inbox, ticket, device.id));
    native.close(stream.id);
    stream.id = id;
  } finally {
    device.release();
  }
}

/** A restore hook, and a way to tell its calls from everyone else's. */
class Hook {
  #restore;
  /** @type {AsyncLocalStorage<true> | undefined} Only while the hook runs, because it slows every promise. */
  #inside;

  /** @param {NonNullable<InitOptions['restore']>} restore */
  constructor(restore) {
    this.#restore = restore;
  }

  get isRunning() {
    return this.#inside !== undefined;
  }

  get isCaller() {
    return this.#inside?.getStore() === true;
  }

  /**
   * Resolves once the hook and the work that it submitted have finished, to its failure if any. Rejects at the
   * deadline, after which the hook's calls are like any others.
   * @param {Slot} slot
   * @param {Device} device
   * @returns {Promise<{ error: unknown } | void>}
   */
  async run(slot, device) {
    const deadline = slot.gpu.owner.deadline('the restore hook', {});
    const restore = this.#restore;
    const work = async () => {
      await restore(device);
      if (!slot.closed) await waitForDevice(slot, deadline);
    };
    const inside = (this.#inside = new AsyncLocalStorage());
    try {
      return await deadline.race(inside.run(true, work).catch((error) => ({ error })));
    } finally {
      this.#inside = undefined;
      inside.disable();
    }
  }
}

module.exports = { Hook, renewStream };
