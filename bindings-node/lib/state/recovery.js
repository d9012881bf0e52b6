'use strict';
// Follows one instance's use of one GPU through losses and restarts.

const { call } = require('../addon/calls');
const { failureOf, native, openDevices } = require('../addon/native');
const { Watch } = require('../addon/watch');
const { sleep, soon } = require('../base/builtins');
const { NO_DEADLINE } = require('../base/deadline');
const { CuholdError, messageOf } = require('../base/errors');
const { Hook, renewStream } = require('./restart');

/** @import { EventEmitter } from 'node:events' */
/** @import { Deadline } from '../base/deadline' */
/** @import * as api from '../cuhold' */
/** @import { InstanceState } from './instance-state' */
/** @import { Resource } from './resource' */

/** The pauses after the failed tries at restoring. There is one try more than there are pauses. */
const PAUSES_MS = [50, 100, 200, 400];
const LOST = 'CUHOLD_ERR_DEVICE_LOST';
const RESTORING_ADVICE =
  "It is being restarted, and takes only the restore hook's calls. If this is one, made from an event's listener, " +
  'wrap the listener in AsyncResource.bind(), or await the event first. Other code must wait for the hook to finish';

class Recovery {
  #instance;
  #hook;
  /** @type {Set<Resource>} The open devices. */
  #devices = new Set();
  /** @type {Map<Resource, { device: api.Device, events: EventEmitter }>} Those that need to hear of a loss. */
  #followed = new Map();
  /** @type {(() => void) | undefined} */
  #unwatch;
  /** How many of the library's restarts have been followed up. Another addon may make one too. */
  #restarts = 0;
  /** @type {string | undefined} From when a loss is noticed until a restart has succeeded. */
  #cause;
  /** @type {Promise<Error | undefined> | undefined} The restart under way. It resolves to its failure. */
  #attempt;
  /** @type {Error | undefined} Why the latest restart gave up. */
  #failure;

  /** @param {InstanceState} instance */
  constructor(instance) {
    this.#instance = instance;
    this.#hook = instance.policy.restore && new Hook(instance.policy.restore);
  }

  /** @param {Resource} resource */
  add(resource) {
    if (this.#devices.size === 0) this.#restarts = native.health(resource.id).restarts;
    this.#devices.add(resource);
    openDevices.add(resource.id);
  }

  /**
   * Gives the device its events and restores from now on, and so keeps it from the collector.
   * @param {Resource} resource
   * @param {api.Device} device
   * @param {EventEmitter} events
   */
  follow(resource, device, events) {
    if (this.#followed.has(resource)) return;
    this.#followed.set(resource, { device, events });
    this.#watch();
  }

  /** @param {Resource} resource */
  remove(resource) {
    this.#devices.delete(resource);
    openDevices.delete(resource.id);
    this.#followed.delete(resource);
    this.#watch();
  }

  /** For a shutdown. */
  stop() {
    this.#followed.clear();
    for (const { id } of this.#devices) openDevices.delete(id);
    this.#watch();
  }

  /** Whether the GPU takes the caller's work, as far as restarts go. */
  admits() {
    return (this.#attempt === undefined && this.#failure === undefined) || this.#hook?.isCaller === true;
  }

  checkAdmits() {
    if (this.admits()) return;
    const advice = this.#hook?.isRunning ? RESTORING_ADVICE : 'It is being restarted; await gpu.restart()';
    throw failureOf(LOST, `${this.#cause}. ${this.#attempt ? advice : `That failed: ${this.#failure?.message}`}`);
  }

  /**
   * @param {Resource} resource
   * @returns {api.Health}
   */
  health(resource) {
    const health = native.health(resource.id);
    if (this.#attempt) return { ...health, state: 'restarting' };
    if (this.#failure) return { ...health, state: 'failed', failure: this.#failure.message };
    return health.state === 'healthy' && health.restarts > this.#restarts ? { ...health, state: 'lost' } : health;
  }

  /** @param {Resource} resource */
  abort(resource) {
    native.abort(resource.id);
    this.#watch();
  }

  /**
   * @param {Resource} resource
   * @param {Deadline} deadline It ends only this caller's wait.
   */
  async restart(resource, deadline) {
    if (this.#hook?.isCaller) {
      throw new CuholdError('CUHOLD_ERR_WOULD_DEADLOCK', 'a restore hook cannot wait for a restart; throw instead');
    }
    const { state, mode } = this.health(resource);
    if (state === 'healthy' && mode === 'in-process') {
      // That another library has destroyed the context comes to light only when the driver is asked something.
      await call(deadline, (queue, callId) => native.deviceMemory(queue, callId, resource.id)).catch((error) => {
        if (deadline.caused(error)) throw error;
      });
    }
    if (this.health(resource).state === 'healthy') return;
    const failure = await deadline.race(this.#attempt ?? this.#begin(resource));
    if (failure) throw failure;
  }

  /** Acts on what has happened, and asks to be called at the next change. */
  #watch() {
    this.#unwatch?.();
    this.#unwatch = undefined;
    if (this.#attempt) return;
    // With no device left, the next open restarts the GPU.
    if (this.#devices.size === 0) this.#cause = this.#failure = undefined;
    const resource = [...this.#followed.keys()].find(({ id }) =>
      [undefined, LOST].includes(native.checkHandle(id)?.code),
    );
    if (resource === undefined) return;
    // Asking comes before looking, so that no change can fall between them.
    const watch = new Watch(resource.id, this.#cause === undefined ? 'lost' : 'restarted', () => this.#watch());
    this.#unwatch = () => watch.close();
    const { state, restarts } = native.health(resource.id);
    const wasRestarted = restarts > this.#restarts;
    if (this.#cause === undefined) {
      if (state === 'healthy' && !wasRestarted) return;
      this.#noteLoss(resource);
      this.#watch();
    } else if (wasRestarted || (this.#instance.policy.autoRestart && !this.#failure)) {
      this.#begin(resource).then((failure) => failure && !this.#instance.closed && process.emitWarning(failure));
    }
  }

  /** @param {Resource} resource */
  #noteLoss(resource) {
    if (this.#cause !== undefined) return;
    this.#cause = native.health(resource.id).cause ?? 'the device was lost';
    this.#emit('lost', failureOf(LOST, this.#cause));
  }

  /**
   * Listeners run later, so that they neither see a change half made nor throw into one.
   * @param {string} name
   * @param {unknown[]} args
   */
  #emit(name, ...args) {
    for (const { events } of this.#followed.values()) soon(() => events.emit(name, ...args));
  }

  /** @param {Resource} resource */
  #begin(resource) {
    this.#noteLoss(resource);
    resource.hold();
    const end = (/** @type {Error | undefined} */ failure) => {
      resource.release();
      this.#attempt = undefined;
      this.#failure = failure;
      if (!failure) {
        this.#cause = undefined;
        this.#emit('restart');
      }
      this.#watch();
      return failure;
    };
    const attempt = (this.#attempt = this.#tryRepeatedly(resource).then(end, end));
    this.#watch();
    return attempt;
  }

  /**
   * The library makes its own tries at restarting, so only what follows that is tried again here.
   * @param {Resource} resource
   * @returns {Promise<undefined>}
   */
  async #tryRepeatedly(resource) {
    const instance = this.#instance;
    for (let tries = 1; ; tries++) {
      const { leftMs } = instance.deadline('the restart', {});
      await call(NO_DEADLINE, (queue, callId) => native.restartDevice(queue, callId, resource.id, leftMs));
      this.#restarts = native.health(resource.id).restarts;
      const failure = await this.#restore();
      instance.checkOpen();
      if (!failure) return;
      if (tries > PAUSES_MS.length) {
        const { error } = failure;
        const why = messageOf(error);
        throw new CuholdError(LOST, `the device could not be restored in ${tries} tries: ${why}`, { cause: error });
      }
      await sleep(PAUSES_MS[tries - 1]);
    }
  }

  /** Gives a failure that another try could cure, and throws any other. */
  async #restore() {
    try {
      for (const resource of this.#devices) await renewStream(resource);
    } catch (error) {
      return { error };
    }
    for (const [resource, { device }] of [...this.#followed]) {
      const failure = !resource.closed && (await this.#hook?.run(resource, device));
      if (failure) return failure;
    }
  }
}

module.exports = { Recovery };
