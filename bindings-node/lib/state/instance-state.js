'use strict';

const { Deadline } = require('../base/deadline');
const { CuholdError } = require('../base/errors');
const { DroppedWrites } = require('../order/dropped-writes');
const { checkNotRecording } = require('../order/recording');
const { Recovery } = require('./recovery');

/** @import { InitOptions, WaitOptions } from '../cuhold' */
/** @import { Range } from '../order/spoil' */
/** @import { Resource } from './resource' */

/**
 * An instance's use of one GPU, which all its Device objects for that GPU share.
 * @typedef {object} Gpu
 * @property {InstanceState} instance
 * @property {Set<Resource>} streams Those whose C handles are open.
 * @property {Resource[]} defaultStreams Those of them that belong to a device, which may have been closed.
 * @property {number} generation How often JavaScript has caught up with a restart.
 * @property {Map<Resource, Range[]>} dropped Durable buffers to be spoilt after the restart. It holds each.
 * @property {DroppedWrites} droppedWrites
 * @property {Set<Resource>} backlogged The streams that have a backlog.
 * @property {Map<Resource, unknown>} failures Failures that no call has reported yet.
 * @property {Recovery} recovery
 */

/** The state behind an Instance. Everything that the instance made refers to it, and so keeps it alive. */
class InstanceState {
  closed = false;
  /** @type {Map<number, Gpu>} */
  gpus = new Map();
  #calls = 0;
  /** @type {((value?: unknown) => void)[]} */
  #onCallsEnded = [];

  /**
   * @param {bigint} id
   * @param {number} callTimeoutMs
   * @param {Pick<InitOptions, 'autoRestart' | 'restore'>} policy
   */
  constructor(id, callTimeoutMs, policy) {
    this.id = id;
    this.callTimeoutMs = callTimeoutMs;
    this.policy = policy;
  }

  /** Refuses new calls. */
  close() {
    this.closed = true;
    for (const { recovery } of this.gpus.values()) recovery.stop();
  }

  checkOpen() {
    if (this.closed) throw new CuholdError('CUHOLD_ERR_CLOSED', 'the instance was shut down');
  }

  /** @param {number} ordinal */
  gpu(ordinal) {
    let gpu = this.gpus.get(ordinal);
    if (gpu === undefined) {
      gpu = this.newGpu();
      this.gpus.set(ordinal, gpu);
    }
    return gpu;
  }

  /**
   * A pool's resources have one of these to themselves.
   * @returns {Gpu}
   */
  newGpu() {
    return {
      instance: this,
      streams: new Set(),
      defaultStreams: [],
      generation: 0,
      dropped: new Map(),
      droppedWrites: new DroppedWrites(),
      backlogged: new Set(),
      failures: new Map(),
      recovery: new Recovery(this),
    };
  }

  /**
   * @param {string} what
   * @param {WaitOptions} options
   */
  deadline(what, options) {
    checkNotRecording(what);
    return new Deadline(what, options, this.callTimeoutMs);
  }

  /** Counts a call that a shutdown must let finish. */
  beginCall() {
    this.#calls++;
  }

  endCall() {
    if (--this.#calls > 0 || !this.closed) return;
    for (const resolve of this.#onCallsEnded.splice(0)) resolve();
  }

  /** For a closed instance: resolves once no counted call is left. */
  async callsEnded() {
    if (this.#calls > 0) await new Promise((resolve) => this.#onCallsEnded.push(resolve));
  }
}

module.exports = { InstanceState };
