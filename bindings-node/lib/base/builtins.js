'use strict';
// The clock and the timers, saved as the package loads, so that a test framework's fake ones do not affect cuhold.

const { performance } = require('node:perf_hooks');
const { clearInterval, clearTimeout, setImmediate, setInterval, setTimeout } = require('node:timers');

const clockMs = performance.now.bind(performance);

/**
 * @param {number} ms
 * @returns {Promise<void>}
 */
function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/**
 * Calls the host's code once the present code has finished. What it throws is uncaught.
 * @param {() => void} action
 */
function soon(action) {
  Promise.resolve()
    .then(action)
    .catch((error) => {
      setImmediate(() => {
        throw error;
      });
    });
}

module.exports = { clearInterval, clearTimeout, clockMs, setImmediate, setInterval, setTimeout, sleep, soon };
