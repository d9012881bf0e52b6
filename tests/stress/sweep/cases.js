'use strict';
// The fault sweep. Each case names its own mode, and reads the simulated driver's report of each of its runs.

const { env } = require('../../api/compile/cases.js');

/** Calls at which a mistake is easy to make, and that a sample must not miss. */
const ALWAYS = [
  ['average_isolated/killed_in_system', 'fork:1'],
  ['average_isolated/killed_in_system', 'sendmsg:1'],
  ['average_isolated/system_hangs', 'sendmsg:1'],
  ['listing/system_fails_for_good', 'send:1'],
  ['served/system_fails_once', 'sendmsg:3'],
  ['durable/driver_fails_once', 'cuMemExportToShareableHandle:1'],
  ['durable/driver_fails_once', 'cuMemImportFromShareableHandle:1'],
  ['durable/driver_fails_for_good', 'cuMemImportFromShareableHandle:1'],
  ['durable/driver_fails_once', 'cuMemSetAccess:2'],
  ['durable/driver_fails_once', 'cuMemUnmap:1'],
  ['durable/fork', 'cuMemExportToShareableHandle:1'],
  ['graph/driver_fails_once', 'cuStreamEndCapture:1'],
  ['graph/driver_fails_once', 'cuGraphInstantiateWithFlags:2'],
  ['graph/driver_fails_once', 'cuGraphUpload:1'],
  ['durable_standby/driver_hangs', 'cuMemImportFromShareableHandle:1'],
  ['durable_standby/killed_in_driver', 'cuMemExportToShareableHandle:1'],
  ['durable_standby/killed_in_driver', 'cuMemImportFromShareableHandle:1'],
];

module.exports = ({ byExitCode, listed }) => {
  function showingCounts(result) {
    if (process.env.SWEEP === 'all') console.log(`\n${result.stdout.trim().split('\n').pop()}`);
    return byExitCode(result);
  }
  const cases = listed('sweep', { env, once: true, sharesSimulator: false });
  const at = ([name, call]) => ({
    name: `sweep/${name}/${call}`,
    command: ['build/tests/sweep', name],
    env: { SWEEP: call },
    once: true,
    judge: byExitCode,
  });
  return [...cases.map((test) => ({ ...test, judge: showingCounts })), ...ALWAYS.map(at)];
};
