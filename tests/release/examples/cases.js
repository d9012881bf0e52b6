'use strict';
// Runs the programs in examples-c/.

const assert = require('node:assert/strict');
const { spawnSync } = require('node:child_process');
const path = require('node:path');

const BUILT = 'build/examples-c';
const PYTHON = ['python3', 'examples-c/python_host.py'];
const NO_DRIVER = { env: { CUHOLD_DRIVER: path.resolve('build/absent/libcuda.so') } };

function checkPlugin({ stdout, stderr }) {
  const round = (number) => `host: round ${number} is correct`;
  const unloaded = (contexts) => `plugin: unloaded; contexts released: ${contexts}`;
  // At exit the destructor runs too, and nothing is destroyed.
  const expected = [round(1), unloaded(1), round(2), unloaded(1), round(3), 'host: exiting', unloaded(0)];
  assert.deepEqual(stdout.trimEnd().split('\n'), expected);
  assert.equal(stderr, '');
}

function checkServer({ stdout }) {
  const served = [...stdout.matchAll(/^child \d+: served (\d+)$/gm)].map((match) => Number(match[1]));
  assert.match(stdout, /^GPU 0: \S[^]*^the pool made 30 runs\n30 requests to 3 children, all correct$/m);
  assert.equal(served.length, 3);
  assert.equal(served[0] + served[1] + served[2], 30);
}

module.exports = ({ driver, byExitCode, expecting }) => {
  const example = (name, command, judge, more) => ({ name: `example/${name}`, command, judge, ...more });
  const prints = (pattern) => expecting(0, ({ stdout }) => assert.match(stdout, pattern));
  const fails = (code, pattern) => expecting(code, ({ stderr }) => assert.match(stderr, pattern));
  const skipped = (reason) => ({ command: ['true'], judge: () => ({ skipped: 1, reason }) });
  const needsPython = spawnSync('python3', ['-c', 'import ctypes']).status === 0 ? {} : skipped('needs Python 3');
  const namesTheDriver = fails(1, /absent\/libcuda\.so/);
  const plugin = [`${BUILT}/plugin_host`, `${BUILT}/plugin.so`];
  const sharedWithTorch = prints(/^PyTorch and cuhold work on the same memory\nPyTorch's memory outlives/);

  return [
    example(
      'python_shares_the_context_with_pytorch',
      [...PYTHON, '--torch'],
      (result) => (result.code === 0 ? sharedWithTorch(result) : byExitCode(result)),
      { inProcess: true, ...(driver === 'sim' ? skipped('needs a real GPU') : needsPython) },
    ),
    example('python_computes_and_ends_with_no_shutdown', PYTHON, prints(/^the means are correct$/m), needsPython),
    example('python_reports_a_missing_driver', PYTHON, namesTheDriver, { ...NO_DRIVER, ...needsPython }),
    example('average_runs_the_main_job', [`${BUILT}/average`], prints(/^50 passes .* correct/m)),
    example('average_takes_a_size_and_passes', [`${BUILT}/average`, '1001', '3'], prints(/^3 passes of 1001 /m)),
    example('average_refuses_a_bad_size', [`${BUILT}/average`, '0'], fails(2, /usage/), { once: true }),
    example('a_plugin_frees_all_at_each_unload_and_nothing_at_exit', plugin, expecting(0, checkPlugin)),
    example('a_plugin_reports_a_missing_driver', plugin, namesTheDriver, NO_DRIVER),
    example('a_server_forks_children_that_share_its_pool', [`${BUILT}/prefork`], expecting(0, checkServer)),
    example('a_server_reports_a_missing_driver', [`${BUILT}/prefork`], namesTheDriver, NO_DRIVER),
  ];
};
