'use strict';

const { test } = require('node:test');
const { assertReleased, inChild } = require('./support');

/** A simulated GPU's memory is the host's, and has to be zeroed by it. */
const env = { CUHOLD_SIM_MEMORY: `${128 << 20}` };

test("ten times the GPU's memory can be allocated with close(); without, running out can be caught", async () => {
  const main = async ({ assert, cuhold }) => {
    for (const closing of [true, false]) {
      const { memory } = (await cuhold.devices())[0];
      // The limit leaves room for other tests on a real GPU.
      const cuda = cuhold.init({ memoryLimit: Math.floor(memory / 8) });
      const gpu = await cuda.open(0);
      const bytes = Math.ceil(memory / 64);
      let made = 0;
      for (let attempts = 0; made < 640; attempts++) {
        assert(attempts < 5000, `stuck after ${made} buffers`);
        try {
          const buffer = await gpu.alloc(bytes);
          if (closing) buffer.close();
          made++;
        } catch (error) {
          if (closing || error.code !== 'CUHOLD_ERR_OUT_OF_MEMORY') throw error;
          globalThis.gc();
        }
      }
      await cuda.shutdown();
    }
  };
  assertReleased(await inChild(main, { env }));
});

test('the collector closes what was dropped, but not what pending work needs', async () => {
  const result = await inChild(async ({ ONE, assert, block, cuhold, flood, open, until }) => {
    const fixture = await open();
    const collect = (condition, what) => until(() => (globalThis.gc(), condition()), what);
    const release = await block(fixture);
    let collected = 0;
    const registry = new FinalizationRegistry(() => collected++);
    const start = async () => {
      const [buffer, add] = [await fixture.gpu.alloc(1000), fixture.module.kernel('add')];
      for (const object of [buffer, add, await fixture.gpu.alloc(1 << 20)]) registry.register(object);
      flood(fixture);
      add.launch(ONE, buffer, 6, 1);
      return { read: buffer.read(Int32Array) };
    };
    const { read } = await start();
    await collect(() => collected >= 2, 'the objects are collected');
    await new Promise(setImmediate);
    await release();
    assert.equal((await read)[0], 6);
    await collect(async () => (await fixture.gpu.memory()).bufferBytes === 0, 'the buffers are freed');

    // An instance lasts for as long as anything that it made.
    const orphan = await (await cuhold.init().open(0)).upload(Int32Array.of(8));
    await collect(() => collected++ > 10, 'the collector has run');
    assert.deepEqual([...(await orphan.read(Int32Array))], [8]);
  });
  assertReleased(result);
});

test('an instance that is dropped is shut down', () =>
  inChild(async ({ assert, countThreads, cuhold, until }) => {
    await (async () => {
      const gpu = await cuhold.init().open(0);
      assert(gpu.valid && countThreads('cuhold-link') === 1);
    })();
    await until(() => (globalThis.gc(), countThreads('cuhold-link') === 0), "the instance's threads end");
  }));

test('the collector is told of device memory, in steps of 16 MiB, until it is closed', () =>
  inChild(async ({ assert, cuhold }) => {
    const { native } = Object.values(require.cache).find(({ id }) => id.endsWith('lib/addon/native.js')).exports;
    const told = [];
    native.adjustExternalMemory = (bytes) => told.push(bytes / 2 ** 20);
    const gpu = await cuhold.init().open(0);
    const buffers = await Promise.all(Array.from({ length: 5 }, () => gpu.alloc(8 << 20, { zeroed: false })));
    for (const buffer of [...buffers, ...buffers]) buffer.close();
    assert.deepEqual(told, [16, 16, -16, -16]);
  }));

test('a huge buffer is not reported in full to V8, some releases of which abort at 32 GiB', async () => {
  const main = async ({ assert, cuhold }) => {
    const { native } = Object.values(require.cache).find(({ id }) => id.endsWith('lib/addon/native.js')).exports;
    const [adjust, told] = [native.adjustExternalMemory, []];
    native.adjustExternalMemory = (bytes) => told.push(bytes) && adjust(bytes);
    const gpu = await cuhold.init().open(0);
    (await gpu.alloc(2 ** 35, { zeroed: false })).close();
    assert.deepEqual(told, [2 ** 29, -(2 ** 29)]);
  };
  await inChild(main, { env: { CUHOLD_DRIVER: 'sim', CUHOLD_SIM_MEMORY: `${2 ** 36}` } });
});
