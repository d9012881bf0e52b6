'use strict';

const { checkOptions } = require('../base/check');
const { DEADLINE_OPTIONS } = require('../base/deadline');
const { checkListener } = require('../base/listeners');
const { nextSlice, sliceLeftUs } = require('../base/slice');
const { Handle, openResourceOf } = require('../state/handle');
const { cancelRuns } = require('./run');

/** @import * as api from '../cuhold' */
/** @import { PoolQueue } from './queue' */
/** @typedef {(...args: any[]) => void} Listener */

/** The base of a pool, and of a connection to one. */
class QueueHandle extends Handle {
  #queue;

  /** @param {PoolQueue} queue */
  constructor(queue) {
    super(queue.pool);
    this.#queue = queue;
  }

  close() {
    this.#queue.events.stop();
    super.close();
  }

  /**
   * @param {string} name
   * @param {Listener} listener
   */
  on(name, listener) {
    this.#emitterFor(name, listener).on(name, listener);
    return this;
  }

  /**
   * @param {string} name
   * @param {Listener} listener
   */
  once(name, listener) {
    this.#emitterFor(name, listener).once(name, listener);
    return this;
  }

  /**
   * @param {string} name
   * @param {Listener} listener
   */
  off(name, listener) {
    const { events } = this.#queue;
    checkListener(name, listener, events.names);
    events.emitter.off(name, listener);
    return this;
  }

  /**
   * @param {string} name
   * @param {Listener} listener
   */
  removeListener(name, listener) {
    return this.off(name, listener);
  }

  /**
   * @param {string} name
   * @param {Listener} listener
   */
  #emitterFor(name, listener) {
    const { events, pool } = this.#queue;
    openResourceOf(this, pool.kind);
    checkListener(name, listener, events.names);
    events.start();
    return events.emitter;
  }

  /** @param {api.WaitOptions} options */
  async ready(options = {}) {
    const queue = this.#queue;
    const { instance } = openResourceOf(this, queue.pool.kind).gpu;
    checkOptions(options, DEADLINE_OPTIONS);
    const deadline = instance.deadline('the wait for room in the pool', options);
    if (queue.drained) await deadline.race(queue.drained);
    if (queue.copied) await deadline.race(queue.copied);
    else if (sliceLeftUs() === 0) await nextSlice();
  }

  cancel() {
    cancelRuns(this.#queue);
  }
}

module.exports = { QueueHandle };
