'use strict';
// examples-c/library on a real GPU. CUDA's runtime cannot run on the simulated driver.
//
// LIBRARY_LOSSES is how often each language's host loses its device (default 100). The failures that keep the device
// come on top of that. LIBRARY_HANG_MS is those hosts' hang timeout (default 1,000; at most 3,000).

const assert = require('node:assert/strict');

const HERE = 'tests/stress/library';
const LOSSES = Number(process.env.LIBRARY_LOSSES) || 100;
const HANG_MS = Number(process.env.LIBRARY_HANG_MS) || 1000;
/** The most for one case, so that it ends well within the runner's limit. */
const LOSSES_IN_A_CASE = 25;
const SKIPPED = { command: ['true'], judge: () => ({ skipped: 1, reason: "needs a real GPU, for CUDA's runtime" }) };

const c = (name) => ['build/tests/library', name];
const node = (name) => [process.execPath, `${HERE}/host.js`, name];

/** A name, a command, and its exit code. */
const ENDINGS = [
  ['returning_from_main', c('endings/returning_from_main'), 0],
  ...[
    'exit_with_work_in_flight',
    'exit_on_another_thread',
    'exit_while_cuda_compiles_a_kernel',
    'exit_after_a_fault',
  ].map((name) => [name, c(`endings/${name}`), 7]),
  ...['a_natural_end', 'process_exit', 'a_natural_end_after_a_fault'].map((name) => [`node/${name}`, node(name), 7]),
  ['node/an_uncaught_exception', node('an_uncaught_exception'), 1],
];

/** Prints how often a rotation survived each mishap. */
function count(name, { stdout }) {
  const survived = stdout.match(/(?<=^survived )\w+$/gm);
  assert(survived, 'it met no mishap');
  const each = [...new Set(survived)].sort().map((it) => `${survived.filter((other) => other === it).length} ${it}`);
  console.log(`\nlibrary/${name}: right after each of ${survived.length} mishaps: ${each.join(', ')}`);
}

function checkExampleHost({ stdout }) {
  assert.match(stdout, /^median 2, class 1\n.*CUDA_ERROR_ILLEGAL_ADDRESS.*"scale".*\nmedian 2, class 1\n$/);
}

module.exports = ({ driver, byExitCode, expecting, listed }) => {
  const test = (name, command, judge, more) => ({ name: `library/${name}`, command, judge, ...more });

  function rotations(language, command) {
    return Array.from({ length: Math.ceil(LOSSES / LOSSES_IN_A_CASE) }, (_, part) => {
      const before = part * LOSSES_IN_A_CASE;
      const losses = Math.min(LOSSES_IN_A_CASE, LOSSES - before);
      const name = `${language}_computes_after_losses_${before + 1}_to_${before + losses}`;
      const judge = expecting(0, (result) => count(name, result));
      return test(name, command, judge, { env: { FIRST: 2 * part, LOSSES: losses, HANG_MS }, once: true });
    });
  }

  function ending([name, command, code]) {
    const judge = expecting(code, ({ stdout }) => assert.equal(stdout, 'ending\n'));
    // Beside other cases, CUDA may not have begun to compile by the time that exit looks.
    return test(`endings/${name}_keeps_the_exit_code`, command, judge, { alone: name.includes('compiles') });
  }

  function exampleHost(language, command) {
    const name = `the_${language}_example_survives_a_fault`;
    return test(name, [...command, 'build/library/libmodel.so'], expecting(0, checkExampleHost), { once: true });
  }

  /** The cases of loading.c name their own mode, and say how long a load took. */
  function withTimes(each) {
    if (!each.name.startsWith('library/loading/')) return each;
    const judge = expecting(0, ({ stdout }) => console.log(`\nlibrary/loading: ${stdout.trim()}`));
    return { ...each, once: true, judge };
  }

  function afterBuilding(each) {
    if (driver === 'sim') return { ...each, ...SKIPPED };
    return {
      ...each,
      command: ['sh', '-c', `${HERE}/build.sh && ulimit -c 0 && exec "$@"`, 'sh', ...each.command],
      judge: (result) => (result.code === 77 ? byExitCode : each.judge)(result),
    };
  }

  return [
    ...rotations('c', c('mishaps/rotation')),
    ...rotations('node', node('rotation')),
    ...listed('library').map(withTimes),
    test('node_computes_in_process', node('in_process'), byExitCode, { inProcess: true }),
    exampleHost('c', ['build/examples-c/library_host']),
    exampleHost('node', [process.execPath, 'bindings-node/examples/library/host.js']),
    ...ENDINGS.map(ending),
  ].map(afterBuilding);
};
