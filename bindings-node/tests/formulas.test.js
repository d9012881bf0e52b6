'use strict';
// Runs once: a pool's members are workers in every mode but 'in-process'.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { cuhold, failure } = require('./support');

const { input, output, scalar, scratch } = cuhold;
const invalid = (message) => failure('INVALID_ARGUMENT', message);

async function setUp(t) {
  const cuda = cuhold.init();
  t.after(() => cuda.shutdown());
  const pool = await cuda.createPool({ ordinals: [0] });
  await pool.load(fs.readFileSync(path.join(__dirname, '../../tests/api/pools/kernels.ptx')));
  return pool;
}

test("a job works out its grids, scalars and scratch, and checks its runs' sizes", async (t) => {
  const pool = await setUp(t);
  const words = scalar(1);
  const grid = `ceil(${words} / 8)`;
  const job = pool.createJob(
    [
      { kernel: 'multiply', grid, block: 8, args: [input(0), scratch(0), words, scalar(0)] },
      { kernel: 'multiply', grid, block: 8, args: [scratch(0), output(0), words, 3] },
      { kernel: 'count_blocks', grid: [2, grid, 'scalar(0)'], block: 1, args: [output(1)] },
    ],
    { scalars: [null, 'floor(input(0) / 4)'], outputs: ['input(0)', 4], scratch: ['input(0)'] },
  );
  const run = (count, outputs = [new Uint32Array(count), new Uint32Array(1)]) =>
    job.run({ inputs: [new Uint32Array(count).fill(2)], outputs, scalars: [5] });
  for (const count of [1, 8, 9, 100]) {
    assert.deepEqual(await run(count), [new Uint32Array(count).fill(30), Uint32Array.of(10 * Math.ceil(count / 8))]);
  }
  await assert.rejects(run(3, [8, 4]), invalid(/output 0 has 8 bytes, but must have 12/));
  await assert.rejects(run(3, [12, 8]), invalid(/output 1 has 8 bytes, but must have 4/));
});

test('a mistake in the formulas is named when the job is made', async (t) => {
  const pool = await setUp(t);
  const create = (grid, formulas) => () =>
    pool.createJob([{ kernel: 'count_blocks', grid, block: 1, args: [output(0)] }], formulas);
  assert.throws(create('scalar(0) / 2'), invalid(/write a division as ceil/));
  assert.throws(create('1\0'), invalid(/a formula/));
  assert.throws(create(['1', '1', '1', '1']), invalid(/one to three/));
  assert.throws(create(1, { output: [4] }), invalid(/output/));
  assert.throws(create(1, { outputs: '4' }), invalid(/outputs must be an array/));
  assert.throws(create(1, { outputs: [1.5] }), invalid(/an item of outputs/));
  assert.throws(create(1, { outputs: new Array(2 ** 30) }), invalid(/the number of outputs/));
});
