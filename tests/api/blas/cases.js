'use strict';
// cuhold/blas. On the simulated driver the products run again with a stand-in for cuBLAS, as they would on a real GPU.

const assert = require('node:assert/strict');

module.exports = ({ driver, expecting, listed }) => {
  const cases = listed('blas', { sharesSimulator: true });
  const env = { CUHOLD_TEST_STAND_IN: '1' };
  const withStandIn = cases
    .filter(({ name }) => driver === 'sim' && /^blas\/(products|jobs|graphs)\//.test(name))
    .map((test) => ({ ...test, name: `${test.name} [stand-in]`, env }));
  const node = {
    name: 'blas/node',
    command: [process.execPath, '--test', '--test-reporter=tap', 'tests/api/blas/blas.test.js'],
    judge: expecting(0, ({ stdout }) => assert.match(stdout, /^# pass [1-9]/m)),
  };
  return [node, ...cases, ...withStandIn];
};
