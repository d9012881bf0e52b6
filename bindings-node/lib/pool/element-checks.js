'use strict';
// Has the library check the arrays of a job against the types that its kernels point to.

const { native } = require('../addon/native');
const { arrayClassOf, elementOf } = require('../arguments/element');
const { Placeholder, leavesOf } = require('../arguments/values');
const { checkInput, checkOutput } = require('./arrays');

const { ArgumentType } = native;

/** Checks each array of a job's runs, unless the previous run gave the same class of array at that index. */
class ElementChecker {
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
    this.#check(ArgumentType.input, index, given, this.#inputs);
    return checkInput(given);
  };

  /** @type {(given: unknown, index: number) => ReturnType<typeof checkOutput>} */
  output = (given, index) => {
    this.#check(ArgumentType.output, index, given, this.#outputs);
    return checkOutput(given);
  };

  /**
   * @param {number} role
   * @param {number} index
   * @param {unknown} array
   * @param {(string | undefined)[]} accepted The class that last passed, by index.
   */
  #check(role, index, array, accepted) {
    const arrayClass = arrayClassOf(array);
    if (arrayClass === accepted[index]) return;
    native.checkElement(this.#job, role, index, elementOf(array));
    accepted[index] = arrayClass;
  }
}

/**
 * @param {bigint} job
 * @param {unknown[]} args Those of all its steps.
 */
function checkConstants(job, args) {
  for (const arg of args.flatMap(leavesOf)) {
    if (!(arg instanceof Placeholder) || arg.role !== 'constant') continue;
    native.checkElement(job, ArgumentType.constant, arg.index, Placeholder.element(arg));
  }
}

module.exports = { ElementChecker, checkConstants };
