// One measured quantity: its statistics, and how it compares. All of it is saved in the JSON.
'use strict';

/** How many of each unit make one of what contenders answer in: seconds, bytes, bytes or operations a second, cores. */
const SCALES = {
  ms: 1e3,
  µs: 1e6,
  MiB: 2 ** -20,
  'GB/s': 1e-9,
  'TFLOP/s': 1e-12,
  'a second': 1,
  '% of a core': 100,
  threads: 1,
  runs: 1,
  requests: 1,
};

/** @typedef {keyof typeof SCALES} Unit */
/** @typedef {{ atLeast?: number, atMost?: number }} Bounds */
/**
 * @typedef {object} Comparison
 * @property {'ratio' | 'speedup' | 'median' | 'p99'} kind
 * @property {number | null} value Null if a figure is missing.
 * @property {string} [against]
 * @property {Bounds} [target]
 * @property {boolean} [met] Absent without a target or a value.
 */

/**
 * @param {number[]} values
 * @param {number} scale
 */
const sorted = (values, scale) => Float64Array.from(values, (value) => value * scale).sort();

class Figure {
  peer = false;
  /** @type {Comparison[]} */
  comparisons = [];
  /** @type {string | undefined} */
  note;

  /**
   * @param {string} name
   * @param {Unit} unit
   * @param {number[]} samples One for each round. With none, the statistics are NaN.
   * @param {number[]} each The times of single operations, where those were taken.
   */
  constructor(name, unit, samples, each = []) {
    this.name = name;
    this.unit = unit;
    this.samples = samples.map((sample) => sample * SCALES[unit]);
    const rounds = sorted(samples, SCALES[unit]);
    this.median = (rounds[(rounds.length - 1) >> 1] + rounds[rounds.length >> 1]) / 2;
    this.least = rounds[0];
    this.most = rounds[rounds.length - 1];
    /** @type {number | undefined} */
    this.p99 = sorted(each, SCALES[unit])[Math.ceil(each.length * 0.99) - 1];
  }

  /**
   * Compares as this figure over the other.
   * @param {Figure} other
   * @param {Bounds} [target]
   */
  relativeTo(other, target) {
    return this.#compare('ratio', this.median / other.median, other.name, target);
  }

  /**
   * Compares times as the other's over this one.
   * @param {Figure} other
   * @param {Bounds} [target]
   */
  fasterThan(other, target) {
    return this.#compare('speedup', other.median / this.median, other.name, target);
  }

  /**
   * Sets a target for the figure itself.
   * @param {Bounds} target
   * @param {'median' | 'p99'} statistic
   */
  within(target, statistic = 'median') {
    return this.#compare(statistic, this[statistic] ?? NaN, undefined, target);
  }

  /**
   * @param {Comparison['kind']} kind
   * @param {number} value
   * @param {string | undefined} against
   * @param {Bounds | undefined} target
   */
  #compare(kind, value, against, target) {
    const known = Number.isFinite(value);
    const met = target && known ? (target.atLeast ?? 0) <= value && value <= (target.atMost ?? Infinity) : undefined;
    if (known || target) this.comparisons.push({ kind, value: known ? value : null, against, target, met });
    return this;
  }
}

module.exports = { Figure };
