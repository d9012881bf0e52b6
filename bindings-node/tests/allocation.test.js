'use strict';
// Buffers that are made at once, from one that has just been closed.

const { test } = require('node:test');
const { native } = require('../lib/addon/native');
const { assert, setUp } = require('./support');

test('a loop of allocations that never wait lets timers run', async (t) => {
  const { gpu } = await setUp(t);
  const { id } = await gpu.alloc(4);
  t.mock.method(native, 'allocAtOnce', () => id);
  let hasRun = false;
  setTimeout(() => (hasRun = true), 1);
  for (let count = 0; !hasRun; count++) {
    assert(count < 1e5);
    await gpu.alloc(4);
  }
});

test('a buffer that takes the place of a closed one is zeroed', async (t) => {
  const { gpu } = await setUp(t);
  for (let round = 0; round < 20; round++) {
    const buffer = await gpu.alloc(4);
    assert.equal((await buffer.read(Int32Array))[0], 0);
    buffer.fill(Int32Array.of(7));
    await gpu.wait();
    buffer.close();
  }
});
