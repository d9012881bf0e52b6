'use strict';
// What a test framework may replace later, with fake timers or a spy, as it was when the package was loaded.

const { performance } = require('node:perf_hooks');
const { clearTimeout, setImmediate, setTimeout } = require('node:timers');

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
  const rethrow = (/** @type {unknown} */ error) => () => {
    throw error;
  };
  Promise.resolve()
    .then(action)
    .catch((error) => setImmediate(rethrow(error)));
}

module.exports = { clearTimeout, clockMs, setImmediate, setTimeout, sleep, soon };
