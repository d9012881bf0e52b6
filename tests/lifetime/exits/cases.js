'use strict';
// The known ways in which CUDA hosts fail at exit, and then each cell of the exit matrix once.

const assert = require('node:assert/strict');
const path = require('node:path');
const { CELLS, HELD_CALLS, nameOf, obstacle, plugin, prepare } = require('./matrix.js');

module.exports = ({ driver, expecting }) => {
  const simulated = driver === 'sim';

  function runs(name, cell, { check, env, ...settings } = {}) {
    const reason = obstacle(cell);
    if (reason) return { name: `exits/${name}`, command: ['true'], judge: () => ({ skipped: 1, reason }) };
    // A real GPU takes over 200 ms to open, and this pause reaches into cuInit.
    const run = prepare(cell, driver, { pauseUs: simulated ? 1000 : 30_000, ...settings });
    const judge = (result) => {
      run.judge(result);
      check?.(result);
      return { passed: 1 };
    };
    return { name: `exits/${name}`, command: run.command, env: { ...run.env, ...env }, judge };
  }

  function scenario(name, cellName, settings) {
    const [host, ending, state] = cellName.split('/');
    return runs(name, { host, ending, state }, settings);
  }

  const inPlugin = (status) => ({
    program: plugin('c'),
    check: ({ stdout }) => assert.match(stdout, new RegExp(`^shutdown gave CUHOLD_${status}$`, 'm')),
  });
  const repeats = simulated ? 1000 : 8;

  const scenarios = [
    {
      name: 'exits/main_returns_while_pool_threads_launch_and_close',
      command: [process.execPath, `${__dirname}/soak.js`, '--exits', `${repeats}`, '--seed', '1', 'c/return/busy'],
      judge: expecting(0, ({ stdout }) => assert.match(stdout, new RegExp(`^${repeats} exits .* 0 failed`, 'm'))),
    },
    scenario('static_destructors_close_handles_made_before_and_after_init', 'cpp/return/idle'),
    scenario('a_python_host_ends_with_no_shutdown', 'python/return/idle'),
    scenario('shutdown_in_a_librarys_exit_handler_does_not_wait', 'c/exit/kernel', inPlugin('OK')),
    // Off the main thread this handler runs before cuhold's, so the shutdown is a real one.
    scenario('shutdown_in_a_librarys_exit_handler_times_out', 'c/exit_on_thread/kernel', inPlugin('ERR_TIMEOUT')),
    scenario('process_exit_does_not_wait_for_a_workers_kernel', 'worker/process_exit/kernel'),
    scenario('bun_ends_with_live_handles', 'bun/return/idle', { code: 0 }),
    scenario('bun_ends_with_no_gpu', 'bun/return/no_gpu', { code: 0, env: { CUDA_VISIBLE_DEVICES: '' } }),
    scenario('bun_ends_with_no_driver', 'bun/return/no_gpu', {
      code: 0,
      env: { CUHOLD_DRIVER: path.resolve('build/absent/libcuda.so') },
    }),
  ];
  if (process.env.CUHOLD_TEST_MATRIX === '0') return scenarios;

  // The held call alternates from one ending to the next.
  const openings = CELLS.filter(({ state }) => state === 'opening');
  const cells = CELLS.map((cell) => runs(nameOf(cell), cell, { heldCall: HELD_CALLS[openings.indexOf(cell) & 1] }));
  return [...scenarios, ...cells];
};
