'use strict';
// The main job, as a user of the package would write it. The mode comes from CUHOLD_MODE.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const process = require('node:process');

const LENGTH = 1000;

module.exports = async ({ devices, init, input, output, i32 }) => {
  const ptx = fs.readFileSync('mean.ptx');
  const x = new Float64Array(LENGTH).map((_, i) => i);
  const y = x.map((value) => value + 3);
  const expected = x.map((value) => value + 1.5);
  const shape = { grid: Math.ceil(LENGTH / 256), block: 256 };

  assert((await devices()).length > 0);
  const cuda = init();
  const gpu = await cuda.open(0);
  const [a, b, c] = await Promise.all([gpu.upload(x), gpu.upload(y), gpu.alloc(x.byteLength)]);
  (await gpu.load(ptx)).kernel('mean').launch(shape, a, b, c, LENGTH);
  assert.deepEqual(await c.read(Float64Array), expected);

  const pool = await cuda.createPool({ ordinals: [0] });
  await pool.load(ptx);
  const job = pool.createJob([{ kernel: 'mean', ...shape, args: [input(0), input(1), output(0), i32(LENGTH)] }]);
  assert.deepEqual(await job.run({ inputs: [x, y], outputs: [new Float64Array(LENGTH)] }), [expected]);

  const where = gpu.health().mode;
  assert.equal(where, process.env.CUHOLD_MODE);
  await cuda.shutdown();
  console.log(`right, ${where}`);
};
