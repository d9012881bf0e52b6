'use strict';
// Has the library check the arrays of a job against the types that its kernels point to.

const { Placeholder, leavesOf } = require('./arguments');
const { checkInput, checkOutput } = require('./arrays');
const { elementOf } = require('./element');
const { native } = require('./native');
const { TYPE_CODES, elementCode } = require('./pack');

/** Checks each array that a job's runs give, unless the run before gave the same class of array there. */
class Accepted {
  /** @type {(string | undefined)[]} */
  #inputs = [];
  /** @type {(string | undefined)[]} */
  #outputs = [];
  #job;

  /** @param {bigint} job */
  constructor(job) {
    this.#job = job;
  }

  /** @type {(given: unknown, index: number) => ReturnType<typeof checkInput>} */
  input = (given, index) => {
    this.#check(TYPE_CODES.input, index, given, this.#inputs);
    return checkInput(given);
  };

  /** @type {(given: unknown, index: number) => ReturnType<typeof checkOutput>} */
  output = (given, index) => {
    this.#check(TYPE_CODES.output, index, given, this.#outputs);
    return checkOutput(given);
  };

  /**
   * @param {number} role
   * @param {number} index
   * @param {unknown} array
   * @param {(string | undefined)[]} accepted
   */
  #check(role, index, array, accepted) {
    const element = elementOf(array);
    if (element === accepted[index]) return;
    native.checkElement(this.#job, role, index, elementCode(element));
    accepted[index] = element;
  }
}

/**
 * @param {bigint} job
 * @param {unknown[]} args Those of all its steps.
 */
function checkConstants(job, args) {
  for (const arg of args.flatMap(leavesOf)) {
    if (!(arg instanceof Placeholder) || arg.role !== 'constant') continue;
    native.checkElement(job, TYPE_CODES.constant, arg.index, elementCode(Placeholder.element(arg)));
  }
}

module.exports = { Accepted, checkConstants };
