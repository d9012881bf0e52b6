// The rows of the benchmark, in the order that they run.
'use strict';

const { CLUSTER } = require('./cluster.js');
const { COSTS, staging } = require('./costs.js');
const { DURABLE } = require('./durable.js');
const { FRAMES } = require('./frames.js');
const { GRAPHS } = require('./graphs.js');
const { LIBRARIES } = require('./libraries.js');
const { SERVED } = require('./served.js');
const { SEARCH } = require('./search.js');
const { SPEED } = require('./speed.js');

/** @typedef {import('./figure.js').Figure} Figure */
/** @typedef {typeof import('./sizes.js').SIZES.real} Sizes */
/** @typedef {Record<string, Figure[] | Record<string, Figure>>} Groups Figures of one unit, by subtitle. */
/**
 * @typedef {object} Row
 * @property {string} title
 * @property {import('./field.js').Way[]} ways
 * @property {(field: import('./field.js').Field, sizes: Sizes) => Promise<Groups>} measure
 */

/** @type {Record<string, Row>} Staging is first, because the driver would also count later rows' pinned arrays. */
const ROWS = {
  staging,
  ...SPEED,
  ...GRAPHS,
  ...FRAMES,
  ...LIBRARIES,
  ...SEARCH,
  ...COSTS,
  ...DURABLE,
  ...SERVED,
  ...CLUSTER,
};

module.exports = { ROWS };
