'use strict';
// The events of a pool, and of a connection to one.

const { EventEmitter } = require('node:events');
const { toError } = require('../addon/completions');
const { native } = require('../addon/native');
const { Watch } = require('../addon/watch');
const { soon } = require('../base/builtins');
const { CuholdError } = require('../base/errors');

/** @import { Failure } from '../addon/exports' */
/** @import { Resource } from '../state/resource' */

const LOST = 'CUHOLD_ERR_DEVICE_LOST';

/**
 * A watch fires once, and more may happen before the next is made. So watches only say when to look, and the pool's
 * counts say what to emit.
 */
class PoolEvents {
  names = ['lost', 'restart'];
  emitter = new EventEmitter();
  #pool;
  /** @type {Map<'lost' | 'restarted', Watch>} */
  #watches = new Map();
  /** The counts that events have been emitted for. */
  #losses = 0;
  #restarts = 0;

  /** @param {Resource} pool */
  constructor(pool) {
    this.#pool = pool;
  }

  /** Emits what happens from now on. */
  start() {
    if (this.#watches.size > 0) return;
    this.#watch('lost');
    this.#watch('restarted');
    ({ losses: this.#losses, restarts: this.#restarts } = native.poolInfo(this.#pool.id));
  }

  stop() {
    for (const watch of this.#watches.values()) watch.close();
    this.#watches.clear();
  }

  /** @param {'lost' | 'restarted'} condition */
  #watch(condition) {
    // Listeners often refer to their pool, so a watch that kept them would keep it from the collector.
    const events = new WeakRef(this);
    const watch = new Watch(this.#pool.id, condition, ({ failure }) => events.deref()?.noteFired(condition, failure));
    this.#watches.set(condition, watch);
  }

  /**
   * @param {'lost' | 'restarted'} condition
   * @param {Failure | undefined} failure
   */
  noteFired(condition, failure) {
    const { id, gpu } = this.#pool;
    if (gpu.instance.closed || failure?.code === 'CUHOLD_ERR_CLOSED' || native.checkHandle(id)) return this.stop();
    // Asking comes before looking, so that nothing can fall between them.
    this.#watch(condition);
    const { losses, restarts } = native.poolInfo(id);
    // The other watch is about to bring the cause.
    if (condition === 'restarted' && losses > this.#losses) return;
    for (let cause = failure; this.#losses < losses; cause = undefined) {
      this.#losses++;
      this.#emit('lost', cause ? toError(cause) : this.#laterLoss());
      this.#emitRestarts(Math.min(restarts, this.#restarts + 1));
    }
    this.#emitRestarts(restarts);
  }

  /** The error for a loss that no watch was there for. */
  #laterLoss() {
    const { id } = this.#pool;
    const causes = Array.from({ length: native.poolInfo(id).members }, (_, at) => native.poolHealth(id, at).cause);
    return new CuholdError(LOST, `a member was lost; the latest causes are: ${causes.filter(Boolean).join('; ')}`);
  }

  /** @param {number} count */
  #emitRestarts(count) {
    for (; this.#restarts < count; this.#restarts++) this.#emit('restart');
  }

  /**
   * @param {string} name
   * @param {unknown[]} args
   */
  #emit(name, ...args) {
    soon(() => this.emitter.emit(name, ...args));
  }
}

/** A connection is lost only once, when its owner goes. */
class RemoteEvents {
  names = ['lost'];
  emitter = new EventEmitter();
  #remote;
  /** @type {Watch | undefined} */
  #watch;

  /** @param {Resource} remote */
  constructor(remote) {
    this.#remote = remote;
  }

  /** An owner that has gone already counts too. */
  start() {
    if (this.#watch !== undefined) return;
    const events = new WeakRef(this);
    const { id, gpu } = this.#remote;
    this.#watch = new Watch(id, 'lost', ({ failure }) => events.deref()?.noteFired(failure), gpu.instance);
  }

  stop() {
    this.#watch?.close();
  }

  /** @param {Failure | undefined} failure */
  noteFired(failure) {
    if (failure?.code !== 'CUHOLD_ERR_DISCONNECTED' || this.#remote.gpu.instance.closed) return;
    // So that a later listener hears of it too.
    this.#watch = undefined;
    const listeners = /** @type {Function[]} */ (this.emitter.listeners('lost'));
    this.emitter.removeAllListeners('lost');
    for (const listener of listeners) soon(() => listener(toError(failure)));
  }
}

module.exports = { PoolEvents, RemoteEvents };
