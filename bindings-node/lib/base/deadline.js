'use strict';

const { clockMs, setImmediate } = require('./builtins');
const { MAX_U32 } = require('./check');
const { CuholdError, invalid, show } = require('./errors');
const { track, untrack } = require('./timeouts');

/** The longest that a timer can be. */
const MAX_MS = 2 ** 31 - 1;

const DEADLINE_OPTIONS = ['timeoutMs', 'signal'];
const INTERRUPTED = Symbol('interrupted');

/**
 * Goes by its shape, because a signal may come from another realm or from a test environment.
 * @param {AbortSignal} signal
 */
function isSignal(signal) {
  const methods = [signal?.addEventListener, signal?.removeEventListener];
  return typeof signal?.aborted === 'boolean' && methods.every((method) => typeof method === 'function');
}

/** @param {AbortSignal | undefined} signal */
function throwIfAborted(signal) {
  if (signal?.aborted) throw signal.reason;
}

/** The `timeoutMs` and `signal` of one call. They cost nothing until the call has to wait. */
class Deadline {
  #what;
  #timeoutMs;
  #end;
  #signal;

  /**
   * Throws the signal's reason if it is aborted already.
   * @param {string} what What the call waits for, for the message of a timeout.
   * @param {import('../cuhold').WaitOptions} options
   * @param {number} defaultMs
   */
  constructor(what, options, defaultMs) {
    const { timeoutMs = defaultMs, signal } = options;
    if (typeof timeoutMs !== 'number' || !(timeoutMs === Infinity || (timeoutMs >= 0 && timeoutMs <= MAX_MS))) {
      throw invalid(`timeoutMs must be a number from 0 to ${MAX_MS}, or Infinity; not ${show(timeoutMs)}`);
    }
    if (signal !== undefined && !isSignal(signal)) {
      throw invalid(`signal must be an AbortSignal, not ${show(signal)}`);
    }
    throwIfAborted(signal);
    this.#what = what;
    this.#timeoutMs = timeoutMs;
    this.#end = clockMs() + timeoutMs;
    this.#signal = signal;
  }

  /** When the call times out, on the clock of `clockMs()`. */
  get end() {
    return this.#end;
  }

  get signal() {
    return this.#signal;
  }

  /** The time left, as the C ABI takes it. */
  get leftMs() {
    return Math.min(Math.max(Math.ceil(this.#end - clockMs()), 0), MAX_U32);
  }

  timeout() {
    return new CuholdError('CUHOLD_ERR_TIMEOUT', `${this.#what} did not finish within ${this.#timeoutMs} ms`);
  }

  /**
   * Whether `error` is a timeout, or this signal's reason.
   * @param {unknown} error
   */
  caused(error) {
    if (this.#signal?.aborted && error === this.#signal.reason) return true;
    return error instanceof CuholdError && error.code === 'CUHOLD_ERR_TIMEOUT';
  }

  /** Throws if the call should stop. */
  check() {
    throwIfAborted(this.#signal);
    if (this.leftMs === 0) throw this.timeout();
  }

  /**
   * Resolves as `promise` does, unless the call should stop first.
   * @template T
   * @param {Promise<T>} promise It never rejects.
   * @returns {Promise<T>}
   */
  async race(promise) {
    const signal = this.#signal;
    throwIfAborted(signal);
    /** @type {(result: T | typeof INTERRUPTED) => void} */
    let settle;
    /** @type {Promise<T | typeof INTERRUPTED>} */
    const first = new Promise((resolve) => {
      settle = resolve;
      promise.then(resolve);
    });
    const interrupt = () => settle(INTERRUPTED);
    // Timers run before results are delivered, so one that came while the loop was busy gets a last chance.
    const tracking = track({ deadline: this, expire: () => setImmediate(interrupt), stop: interrupt });
    const result = await first;
    untrack(tracking);
    if (result !== INTERRUPTED) return /** @type {T} */ (result);
    throw signal?.aborted ? signal.reason : this.timeout();
  }
}

const NO_DEADLINE = new Deadline('', {}, Infinity);

module.exports = { DEADLINE_OPTIONS, Deadline, MAX_MS, NO_DEADLINE };
