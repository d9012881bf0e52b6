'use strict';
// Follows one instance's use of one GPU through losses and restarts.

const { sleep, soon } = require('./builtins');
const { NO_DEADLINE } = require('./deadline');
const { CuholdError, messageOf } = require('./errors');
const { call, notify } = require('./inbox');
const { failureOf, native, suspectSources } = require('./native');
const { Hook, renewStream } = require('./restart');

/** @import { EventEmitter } from 'node:events' */
/** @import * as api from './cuhold' */
/** @import { Deadline } from './deadline' */
/** @import { Owner } from './owner' */
/** @import { Slot } from './slot' */

/** The pauses after the failed tries at restoring. There is one try more than there are pauses. */
const PAUSES_MS = [50, 100, 200, 400];
const LOST = 'CUHOLD_ERR_DEVICE_LOST';
const RESTORING_ADVICE =
  "It is being restarted, and takes only the restore hook's calls. If this is one, made from an event's listener, " +
  'wrap the listener in AsyncResource.bind(), or await the event first. Other code must wait for the hook to finish';

class Recovery {
  #owner;
  #hook;
  /** @type {Set<Slot>} The open devices. */
  #devices = new Set();
  /** @type {Map<Slot, { device: api.Device, events: EventEmitter }>} Those that need to hear of a loss. */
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

  /** @param {Owner} owner */
  constructor(owner) {
    this.#owner = owner;
    this.#hook = owner.policy.restore && new Hook(owner.policy.restore);
  }

  /** @param {Slot} slot */
  add(slot) {
    if (this.#devices.size === 0) this.#restarts = native.health(slot.id).restarts;
    this.#devices.add(slot);
    suspectSources.add(slot.id);
  }

  /**
   * Gives the device its events and restores from now on, and so keeps it from the collector.
   * @param {Slot} slot
   * @param {api.Device} device
   * @param {EventEmitter} events
   */
  follow(slot, device, events) {
    if (this.#followed.has(slot)) return;
    this.#followed.set(slot, { device, events });
    this.#watch();
  }

  /** @param {Slot} slot */
  remove(slot) {
    this.#devices.delete(slot);
    suspectSources.delete(slot.id);
    this.#followed.delete(slot);
    this.#watch();
  }

  /** For a shutdown. */
  stop() {
    this.#followed.clear();
    for (const { id } of this.#devices) suspectSources.delete(id);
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
   * @param {Slot} slot
   * @returns {api.Health}
   */
  health(slot) {
    const health = native.health(slot.id);
    if (this.#attempt) return { ...health, state: 'restarting' };
    if (this.#failure) return { ...health, state: 'failed', failure: this.#failure.message };
    return health.state === 'healthy' && health.restarts > this.#restarts ? { ...health, state: 'lost' } : health;
  }

  /** @param {Slot} slot */
  abort(slot) {
    native.abort(slot.id);
    this.#watch();
  }

  /**
   * @param {Slot} slot
   * @param {Deadline} deadline It ends only this caller's wait.
   */
  async restart(slot, deadline) {
    if (this.#hook?.isCaller) {
      throw new CuholdError('CUHOLD_ERR_WOULD_DEADLOCK', 'a restore hook cannot wait for a restart; throw instead');
    }
    const { state, mode } = this.health(slot);
    if (state === 'healthy' && mode === 'in-process') {
      // That another library has destroyed the context comes to light only when the driver is asked something.
      await call(deadline, (inbox, ticket) => native.deviceMemory(inbox, ticket, slot.id)).catch((error) => {
        if (deadline.caused(error)) throw error;
      });
    }
    if (this.health(slot).state === 'healthy') return;
    const failure = await deadline.race(this.#attempt ?? this.#begin(slot));
    if (failure) throw failure;
  }

  /** Acts on what has happened, and asks to be called at the next change. */
  #watch() {
    this.#unwatch?.();
    this.#unwatch = undefined;
    if (this.#attempt) return;
    // With no device left, the next open restarts the GPU.
    if (this.#devices.size === 0) this.#cause = this.#failure = undefined;
    const slot = [...this.#followed.keys()].find(({ id }) => [undefined, LOST].includes(native.checkHandle(id)?.code));
    if (slot === undefined) return;
    // Asking comes before looking, so that no change can fall between them.
    this.#unwatch = notify(slot.id, this.#cause === undefined ? 'lost' : 'restarted', () => this.#watch());
    const { state, restarts } = native.health(slot.id);
    const wasRestarted = restarts > this.#restarts;
    if (this.#cause === undefined) {
      if (state === 'healthy' && !wasRestarted) return;
      this.#noteLoss(slot);
      this.#watch();
    } else if (wasRestarted || (this.#owner.policy.autoRestart && !this.#failure)) {
      this.#begin(slot).then((failure) => failure && !this.#owner.closed && process.emitWarning(failure));
    }
  }

  /** @param {Slot} slot */
  #noteLoss(slot) {
    if (this.#cause !== undefined) return;
    this.#cause = native.health(slot.id).cause ?? 'the device was lost';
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

  /** @param {Slot} slot */
  #begin(slot) {
    this.#noteLoss(slot);
    slot.hold();
    const end = (/** @type {Error | undefined} */ failure) => {
      slot.release();
      this.#attempt = undefined;
      this.#failure = failure;
      if (!failure) {
        this.#cause = undefined;
        this.#emit('restart');
      }
      this.#watch();
      return failure;
    };
    const attempt = (this.#attempt = this.#tryRepeatedly(slot).then(end, end));
    this.#watch();
    return attempt;
  }

  /**
   * The library makes its own tries at restarting, so only what follows that is tried again here.
   * @param {Slot} slot
   * @returns {Promise<undefined>}
   */
  async #tryRepeatedly(slot) {
    const owner = this.#owner;
    for (let tries = 1; ; tries++) {
      const { leftMs } = owner.deadline('the restart', {});
      await call(NO_DEADLINE, (inbox, ticket) => native.restartDevice(inbox, ticket, slot.id, leftMs));
      this.#restarts = native.health(slot.id).restarts;
      const failure = await this.#restore();
      owner.checkOpen();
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
      for (const slot of this.#devices) await renewStream(slot);
    } catch (error) {
      return { error };
    }
    for (const [slot, { device }] of [...this.#followed]) {
      const failure = !slot.closed && (await this.#hook?.run(slot, device));
      if (failure) return failure;
    }
  }
}

module.exports = { Recovery };
