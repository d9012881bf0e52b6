'use strict';
// Follows one instance's use of one GPU through losses and restarts.
//
// The library makes the tries of a restart, and decides when to give up. What is left for JavaScript is to emit events,
// to restore when a watch says so, and to hold other calls back meanwhile. An automatic restart is also begun from
// here, so that no call can reach the new device before JavaScript has seen the loss.

const { call } = require('../addon/calls');
const { failureOf, native, openDevices } = require('../addon/native');
const { Watch } = require('../addon/watch');
const { soon } = require('../base/builtins');
const { MAX_U32 } = require('../base/check');
const { NO_DEADLINE } = require('../base/deadline');
const { CuholdError, messageOf } = require('../base/errors');
const { Hook, isStale, renewStream } = require('./restore');

/** @import { EventEmitter } from 'node:events' */
/** @import { Deadline } from '../base/deadline' */
/** @import * as api from '../cuhold' */
/** @import { InstanceState } from './instance-state' */
/** @import { Resource } from './resource' */

const LOST = 'CUHOLD_ERR_DEVICE_LOST';
const TIMEOUT = 'CUHOLD_ERR_TIMEOUT';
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
  /** @type {Watch | undefined} */
  #lossWatch;
  /** @type {Watch | undefined} While there is one, every restart waits for JavaScript, even another addon's. */
  #restoringWatch;
  /** @type {string | undefined} From when a loss is noticed until a restart has succeeded. */
  #cause;
  /** @type {Promise<Error | undefined> | undefined} The restart under way. It resolves to its failure. */
  #attempt;
  /** @type {Error | undefined} Why the latest restart gave up. */
  #failure;
  /** @type {ErrorOptions | undefined} What the latest try at restoring threw, as its `cause`. */
  #thrown;
  /** How many tries at restoring have begun, and the number of the latest that is over. */
  #restoresBegun = 0;
  #restoresEnded = 0;

  /** @param {InstanceState} instance */
  constructor(instance) {
    this.#instance = instance;
    this.#hook = instance.policy.restore && new Hook(instance.policy.restore);
  }

  /** @param {Resource} resource */
  add(resource) {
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
    // Another addon has restarted it while nobody here was listening, and it has no default stream yet.
    return health.state === 'healthy' && isStale(resource.stream) ? { ...health, state: 'lost' } : health;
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
    this.#lossWatch?.close();
    this.#lossWatch = undefined;
    this.#watchRestoring();
    if (this.#attempt) return;
    // With no device left, the next open restarts the GPU.
    if (this.#devices.size === 0) this.#cause = this.#failure = undefined;
    const resource = [...this.#followed.keys()].find(isOpen);
    if (resource === undefined) return;
    // Asking comes before looking, so that no loss can fall between them.
    if (this.#cause === undefined) this.#lossWatch = new Watch(resource.id, 'lost', () => this.#watch());
    if (this.health(resource).state === 'healthy') return;
    this.#noteLoss(resource);
    const isAnothers = ['restarting', 'healthy'].includes(native.health(resource.id).state);
    if (!this.#failure && (isAnothers || this.#instance.policy.autoRestart)) this.#beginUnasked(resource);
  }

  /** Keeps a watch for restoring while a restart is under way, or anyone here would hear of one. */
  #watchRestoring() {
    const candidates = this.#attempt ? [...this.#devices] : [...this.#followed.keys()];
    const resource = this.#instance.closed ? undefined : candidates.find(isOpen);
    if (resource === undefined) {
      this.#restoringWatch?.close();
      // It may have fired already.
      this.#restoringWatch?.reportRestored();
      this.#restoringWatch = undefined;
    } else if (this.#restoringWatch === undefined) {
      const watch = new Watch(resource.id, 'restoring', ({ failure }) => {
        this.#restoringWatch = undefined;
        if (!failure) this.#restore(watch);
      });
      this.#restoringWatch = watch;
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

  /**
   * Begins a restart, or joins the one that the library is making.
   * @param {Resource} resource
   */
  #begin(resource) {
    this.#noteLoss(resource);
    resource.hold();
    // The restart comes after this call, so that it finds the watch for restoring.
    const restarted = Promise.resolve().then(() => this.#awaitRestart(resource));
    const end = (/** @type {Error | undefined} */ failure) => {
      resource.release();
      this.#end(failure);
      return this.#failure;
    };
    const attempt = restarted.then(() => end(undefined), end);
    this.#attempt = attempt;
    this.#watch();
    return attempt;
  }

  /** @param {Resource} resource */
  async #beginUnasked(resource) {
    const failure = await this.#begin(resource);
    if (failure && !this.#instance.closed) process.emitWarning(failure);
  }

  /** @param {Resource} resource */
  async #awaitRestart(resource) {
    this.#instance.checkOpen();
    while (!(await this.#waitForLibrary(resource)));
    // This is left to do only after another addon's restart that did not wait for JavaScript.
    for (const device of this.#devices) await renewStream(device);
    this.#instance.checkOpen();
  }

  /**
   * Gives false if the wait timed out while JavaScript was taking part in the restart. Each try has its own deadline.
   * @param {Resource} resource
   */
  async #waitForLibrary({ id }) {
    const before = this.#restoresEnded;
    const timeoutMs = Math.min(this.#instance.callTimeoutMs, MAX_U32);
    try {
      await call(NO_DEADLINE, (queue, callId) => native.restartDevice(queue, callId, id, timeoutMs));
      return true;
    } catch (error) {
      if (error instanceof CuholdError && error.code === TIMEOUT && this.#restoresBegun > before) return false;
      throw error;
    }
  }

  /** @param {Error | undefined} failure */
  #end(failure) {
    if (failure instanceof CuholdError && failure.code === LOST) {
      // The library gives up on a hook that is still running only at its deadline.
      if (this.#hook?.isRunning) failure = new CuholdError(TIMEOUT, failure.message);
      else if (this.#thrown) failure = new CuholdError(LOST, failure.message, this.#thrown);
    }
    this.#hook?.abandon();
    this.#restoresEnded = this.#restoresBegun;
    this.#attempt = undefined;
    this.#thrown = undefined;
    this.#failure = failure;
    if (!failure) {
      this.#cause = undefined;
      this.#emit('restart');
    }
    this.#watch();
  }

  /**
   * JavaScript's part in one try of a restart.
   * @param {Watch} watch The one that has fired.
   */
  async #restore(watch) {
    const resource = [...this.#devices].find(isOpen);
    if (resource && !this.#attempt) this.#beginUnasked(resource);
    const attempt = this.#attempt;
    const number = ++this.#restoresBegun;
    this.#thrown = undefined;
    try {
      // For the next try, should this one fail. It also starts this try's deadline.
      this.#watchRestoring();
      for (const device of this.#devices) await renewStream(device);
      for (const [followed, { device }] of [...this.#followed]) {
        if (!followed.closed && this.#attempt === attempt) await this.#hook?.run(followed, device);
      }
      if (this.#attempt !== attempt) throw new Error('it was taken for part of an earlier restart');
      watch.reportRestored();
    } catch (error) {
      if (this.#attempt === attempt) this.#thrown = { cause: error };
      watch.reportRestored(messageOf(error));
    }
    this.#restoresEnded = Math.max(this.#restoresEnded, number);
  }
}

/**
 * Lost or not.
 * @param {Resource} device
 */
function isOpen({ id }) {
  return [undefined, LOST].includes(native.checkHandle(id)?.code);
}

module.exports = { Recovery };
