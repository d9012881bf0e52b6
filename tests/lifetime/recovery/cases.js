'use strict';
// Workers, the watchdog and restarts. Each case names its own modes.

const assert = require('node:assert/strict');

module.exports = ({ driver, byExitCode, listed }) => {
  function showingFigures(result) {
    const outcome = byExitCode(result);
    assert.match(result.stdout, /^survived 100 faults, 20 stuck kernels, 10 stopped workers and 10 killed/);
    if (driver !== 'sim') console.log(`\n${result.stdout.trim()}`);
    return outcome;
  }
  const cases = listed('recovery', { once: true, sharesSimulator: true });
  return cases.map((test) => (test.name.includes('/endurance/') ? { ...test, judge: showingFigures } : test));
};
