'use strict';
// Pools, jobs and tickets. Auto and isolated mode both give a pool workers, so the second mode here is in-process.

const assert = require('node:assert/strict');

const NEEDS_NO_WORKER = /^pools\/(runs|assets|input|refusals|variables|large|pinned)\/|\/short_runs_go_in_batches/;

module.exports = ({ driver, byExitCode, listed }) => {
  function showingFigures(result) {
    const outcome = byExitCode(result);
    assert.match(result.stdout, /^\d+ runs from 8 threads/);
    if (driver !== 'sim') console.log(`\n${result.stdout.trim()}`);
    return outcome;
  }
  const cases = listed('pools', { once: true, sharesSimulator: true, env: { CUHOLD_MODE: 'auto' } });
  const inProcess = { inProcess: true, env: { CUHOLD_MODE: 'in-process' } };
  return cases.flatMap((test) => {
    if (test.name.includes('/endurance/')) return { ...test, judge: showingFigures };
    if (!NEEDS_NO_WORKER.test(test.name)) return test;
    return [test, { ...test, ...inProcess, name: `${test.name} [in-process]` }];
  });
};
