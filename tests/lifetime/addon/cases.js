'use strict';
// bindings-node/examples/addon-at-close, on cuBLAS where there is a GPU.

const assert = require('node:assert/strict');

const EXAMPLE = 'bindings-node/examples/addon-at-close';
// The model's own vector goes with it, and then the rest, newest first.
const IN_ORDER = ['model', 'result', 'b', 'a', 'blas'].map((name) => `destroyed ${name}`);
const GLOBALS = 'destroyed the globals';

module.exports = ({ driver, byExitCode, expecting }) => {
  const flavour = driver === 'sim' ? 'sim' : 'cuda';
  const afterBuilding = `${EXAMPLE}/build.sh ${flavour} && ulimit -c 0 && exec "$@"`;
  const test = (name, args, code, check) => ({
    name: `addon/${name}`,
    command: ['sh', '-c', afterBuilding, 'sh', process.execPath, ...args],
    once: true,
    judge: (result) => (result.code === 77 ? byExitCode : expecting(code, check))(result),
  });
  // Teardown that the script did not ask for has a short deadline, which other processes on a real GPU could use up.
  const alone = (each) => ({ ...each, alone: true });
  const prints =
    (...lines) =>
    ({ stdout }) =>
      assert.deepEqual(stdout.trim().split('\n'), lines);
  const ending = (how) => [`${EXAMPLE}/run.js`, 'with', how];
  const host = (name, code, check) => test(name, ['tests/lifetime/addon/hosts.js', name], code, check);

  return [
    test(
      'shutdown_runs_each_destructor_once_in_order',
      ending('shutdown'),
      3,
      prints('computed', ...IN_ORDER, 'shut down 4 adopted objects', GLOBALS),
    ),
    alone(
      test('a_natural_end_runs_each_destructor_in_order', ending('end'), 3, prints('computed', ...IN_ORDER, GLOBALS)),
    ),
    test('process_exit_runs_no_gpu_destructor', ending('exit'), 7, prints('computed', GLOBALS)),
    test('an_uncaught_exception_runs_no_gpu_destructor', ending('throw'), 1, (result) => {
      prints('computed', GLOBALS)(result);
      assert.match(result.stderr, /nobody catches this/);
    }),
    host('globals_cleared_in_the_wrong_order_die_in_the_right_one', 0, prints(...IN_ORDER, GLOBALS)),
    host('misuse_and_use_after_shutdown_throw', 0, prints(...IN_ORDER, GLOBALS)),
    host('shutdown_sync_runs_each_destructor_on_process_exit', 7, prints(...IN_ORDER, GLOBALS)),
    alone(host('a_worker_that_ends_runs_each_destructor', 0, prints(...IN_ORDER, 'worker ended', GLOBALS))),
    alone(host('a_terminated_worker_runs_each_destructor', 0, prints(...IN_ORDER, GLOBALS))),
    {
      ...test('without_cuhold_is_recorded', ['tests/lifetime/addon/without.js'], 0, ({ stdout }) => {
        if (flavour === 'sim') assert.match(stdout, /^without cuhold: end: .* 5 of 5 GPU destructors failed/);
        else console.log(`\n${stdout.trim()}`);
      }),
      breaksRules: true,
    },
  ];
};
