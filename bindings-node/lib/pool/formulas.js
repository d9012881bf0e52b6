'use strict';
// Gathers a job's formulas, which the library reads and checks.

const abi = require('../addon/constants');
const { checkArray, checkInteger, checkOptions } = require('../base/check');

/** @import * as api from '../cuhold' */
/** @typedef {{ of: number, index: number, text: string }} Formula */

const SUBJECTS = /** @type {const} */ ([
  ['scalars', abi.CUHOLD_OF_SCALAR],
  ['inputs', abi.CUHOLD_OF_INPUT],
  ['outputs', abi.CUHOLD_OF_OUTPUT],
  ['scratch', abi.CUHOLD_OF_SCRATCH],
]);
const NAMES = SUBJECTS.map(([name]) => name);
const MAX_INDEXES = 256;

/**
 * @param {api.JobFormulas} given
 * @returns {Formula[]}
 */
function readFormulas(given) {
  checkOptions(given, NAMES);
  return SUBJECTS.flatMap(([name, of]) => {
    const list = checkArray(given[name] ?? [], name);
    const length = checkInteger(list.length, `the number of ${name}`, 0, MAX_INDEXES);
    return Array.from({ length }, (_, index) => list[index]).flatMap((item, index) => {
      if (item === null || item === undefined) return [];
      const text = typeof item === 'string' ? item : `${checkInteger(item, `an item of ${name} that is no formula`)}`;
      return [{ of, index, text }];
    });
  });
}

/**
 * Moves the formulas in a step's grid to `formulas`, and gives the grid that is left.
 * @param {api.FormulaStep['grid']} grid
 * @param {number} step
 * @param {Formula[]} formulas
 */
function takeGridFormulas(grid, step, formulas) {
  const take = (/** @type {number | string} */ size, /** @type {number} */ axis) => {
    if (typeof size !== 'string') return size;
    formulas.push({ of: abi.CUHOLD_OF_GRID_X + axis, index: step, text: size });
    return 1;
  };
  if (typeof grid === 'string') return take(grid, 0);
  return Array.isArray(grid) && grid.length <= 3 ? Array.from(grid, take) : /** @type {number} */ (grid);
}

module.exports = { readFormulas, takeGridFormulas };
