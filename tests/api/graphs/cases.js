'use strict';
// Graphs, and the functions that a pool's jobs capture.

const NAMES_ITS_MODES = /^graphs\/(losses|durable|jobs)\//;

module.exports = ({ listed }) =>
  listed('graphs', { sharesSimulator: true }).map((test) => ({ ...test, once: NAMES_ITS_MODES.test(test.name) }));
