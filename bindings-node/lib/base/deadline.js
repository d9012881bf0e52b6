'use strict';

const { clearTimeout, clockMs, setImmediate, setTimeout } = require('./builtins');
const { CuholdError, invalid, show } = require('./errors');

/** The longest that a timer can be. */
const MAX_MS = 2 ** 31 - 1;

const DEADLINE_OPTIONS = ['timeoutMs', 'signal'];

/**
 * It may be another realm's, or a test environment's.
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
   * @param {string} what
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

  /** By `clockMs()`. */
  get end() {
    return this.#end;
  }

  get signal() {
    return this.#signal;
  }

  /** The time left, as the C ABI takes it. */
  get leftMs() {
    return Math.min(Math.max(Math.ceil(this.#end - clockMs()), 0), 2 ** 32 - 1);
  }

  timeout() {
    return new CuholdError('CUHOLD_ERR_TIMEOUT', `${this.#what} did not finish within ${this.#timeoutMs} ms`);
  }

  /**
   * Whether `error` only says that the call stopped.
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
    const stop = Symbol();
    /** @type {() => void} */
    let interrupt = () => {};
    /** @type {Promise<T | typeof stop>} */
    const first = new Promise((resolve) => {
      interrupt = () => resolve(stop);
      promise.then(resolve);
    });
    // Timers run before results are delivered, so one that came while the loop was busy gets a last chance.
    const timer = this.#end === Infinity ? undefined : setTimeout(() => setImmediate(interrupt), this.leftMs);
    signal?.addEventListener('abort', interrupt);
    const result = await first;
    clearTimeout(timer);
    signal?.removeEventListener('abort', interrupt);
    if (result !== stop) return /** @type {T} */ (result);
    throw signal?.aborted ? signal.reason : this.timeout();
  }
}

const NO_DEADLINE = new Deadline('', {}, Infinity);

module.exports = { DEADLINE_OPTIONS, Deadline, MAX_MS, NO_DEADLINE };
