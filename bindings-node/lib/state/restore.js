'use strict';
// What a restart waits for JavaScript to do: make new default streams, and run the restore hook.

const { AsyncLocalStorage } = require('node:async_hooks');
const { call } = require('../addon/calls');
const { native } = require('../addon/native');
const { NO_DEADLINE } = require('../base/deadline');
const { endSpan } = require('../order/usage');
const { waitForDevice } = require('../order/wait');

/** @import { Device, InitOptions } from '../cuhold' */
/** @import { Resource } from './resource' */

/** @param {Resource} resource */
const isStale = ({ id }) => native.checkHandle(id)?.code === 'CUHOLD_ERR_STALE';

/**
 * Gives a device a new default stream, if a restart has taken its old one.
 * @param {Resource} device
 */
async function renewStream(device) {
  const { stream, gpu } = device;
  if (!isStale(stream)) return;
  device.hold();
  try {
    // What was backlogged before the loss must fail on the old stream. A wait would succeed on the new one.
    await stream.lastEntry?.whenPlaced();
    endSpan(stream);
    for (const resource of gpu.failures.keys()) {
      if (resource === device || isStale(resource)) gpu.failures.delete(resource);
    }
    const id = await call(NO_DEADLINE, (queue, callId) => native.createStream(queue, callId, device.id));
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
   * Resolves once the hook and the work that it submitted have finished.
   * @param {Resource} resource
   * @param {Device} device
   */
  async run(resource, device) {
    const restore = this.#restore;
    const inside = new AsyncLocalStorage();
    this.#inside = inside;
    try {
      await inside.run(true, async () => {
        await restore(device);
        if (!resource.closed) await waitForDevice(resource, NO_DEADLINE);
      });
    } finally {
      if (this.#inside === inside) this.abandon();
    }
  }

  /** From now on, the calls of a hook that is still running are like any others. */
  abandon() {
    this.#inside?.disable();
    this.#inside = undefined;
  }
}

module.exports = { Hook, isStale, renewStream };
