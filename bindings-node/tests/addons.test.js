'use strict';
// Sharing handles, and the context, with another addon.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { ONE, assertReleased, failure, inChild, otherAddon, setUp } = require('./support');

const other = otherAddon();

test('another addon works on a stream and a buffer by their ids, in order', async (t) => {
  const { gpu, add } = await setUp(t);
  const buffer = await gpu.upload(Int32Array.of(1));
  add.launch(ONE, buffer, 100, 1);
  assert.equal(other.fill(gpu.defaultStream.id, buffer.id, 40n), 'CUHOLD_OK');
  add.launch(ONE, buffer, 2, 1);
  assert.deepEqual([...(await buffer.read(Int32Array))], [42]);
});

test('both sides see whether a handle is still valid', async (t) => {
  const { cuda, gpu, add } = await setUp(t);
  const [ours, theirs] = await Promise.all([gpu.alloc(4), gpu.alloc(4)]);
  for (const object of [cuda, gpu, gpu.defaultStream, add, ours, theirs]) {
    assert.deepEqual([object.valid, other.check(object.id)], [true, 'CUHOLD_OK']);
  }
  ours.close();
  assert.equal(other.close(theirs.id), 'CUHOLD_OK');
  assert.throws(() => add.launch(ONE, theirs, 1, 1), failure('CLOSED'));
  for (const object of [ours, theirs]) {
    assert.deepEqual([object.valid, other.check(object.id)], [false, 'CUHOLD_ERR_CLOSED']);
  }
  theirs.close();
  const finishing = cuda.shutdown();
  assert.deepEqual([cuda.valid, gpu.valid], [false, false]);
  await finishing;
  assert.equal(other.check(cuda.id), 'CUHOLD_ERR_CLOSED');
});

test('the report counts adopted objects that were destroyed, and those that were abandoned', async () => {
  const result = await inChild(async ({ IN_PROCESS, ONE, assert, countThreads, open, otherAddon, until }) => {
    const [orderly, late] = [await open(IN_PROCESS), await open(IN_PROCESS)];
    otherAddon().adopt(orderly.gpu.id, 1n, orderly.module.id);
    otherAddon().adopt(orderly.gpu.id, 2n, orderly.module.id);
    otherAddon().adopt(late.gpu.id, 3n, late.module.id);
    const { adopted, abandoned } = await orderly.cuda.shutdown();
    assert.deepEqual([adopted, abandoned], [2, 0]);

    late.spin.launch(ONE, 200e6);
    assert(late.cuda.shutdownSync({ timeoutMs: 0 }).remaining > 0);
    const report = await late.cuda.shutdown();
    assert.deepEqual([report.adopted, report.abandoned, report.remaining], [0, 1, 0]);
    await until(() => countThreads('cuhold-link') === 0, "cuhold's threads end");
  });
  assert.equal(result.stdout, 'destroyed 2: CUHOLD_OK\ndestroyed 1: CUHOLD_OK\nfinished\n');
  assertReleased(result);
});

test('after another library destroys the context, a restart keeps only devices and their default streams', () =>
  inChild(async ({ IN_PROCESS, LARGE, ONE, PTX, assert, failure, open, otherAddon }) => {
    const { cuda, gpu, module, add } = await open(IN_PROCESS);
    const [twin, buffer, stream] = await Promise.all([cuda.open(0), gpu.alloc(4), gpu.createStream()]);
    const { defaultStream } = gpu;
    const event = gpu.createEvent();
    await gpu.restart();
    assert.deepEqual([...(await buffer.read(Int32Array))], [0], 'a healthy device is left alone');
    await gpu.wait();

    assert.equal(otherAddon().destroyContext(), 'destroyed');
    await assert.rejects(gpu.alloc(4), failure('DEVICE_LOST', /destroyed/));
    assert.deepEqual([gpu.valid, buffer.valid], [false, false]);
    const restarts = [gpu.restart(), twin.restart()];
    await assert.rejects(gpu.alloc(4), failure('DEVICE_LOST', /being restarted/));
    await Promise.all(restarts);

    const stale = failure('STALE', /restarted/);
    const fresh = await gpu.upload(Int32Array.of(1));
    const addAgain = (await twin.load(PTX)).kernel('add');
    assert.throws(() => add.launch({ ...ONE, stream: defaultStream }, fresh, 1, 1), stale);
    assert.throws(() => addAgain.launch(ONE, buffer, 1, 1), stale);
    assert.throws(() => module.kernel('add'), stale);
    assert.throws(() => event.record(), stale);
    await assert.rejects(buffer.read(Int32Array), stale);
    await assert.rejects(stream.wait(), stale);
    const backlogged = (await gpu.alloc(LARGE)).write(new Uint8Array(LARGE));
    assert.throws(() => fresh.copyFrom(buffer), stale);
    await backlogged;
    for (const old of [module, add, buffer, stream, event]) {
      assert(!old.valid);
      old.close();
    }

    assert(gpu.valid && defaultStream.valid && gpu.defaultStream === defaultStream);
    addAgain.launch({ ...ONE, stream: defaultStream }, fresh, 2, 1);
    assert.deepEqual([...(await fresh.read(Int32Array))], [3]);
    assert.equal((await cuda.shutdown()).remaining, 0);
  }));

test('restart() works before any call has met the loss, and after a restart that another addon made', () =>
  inChild(async ({ IN_PROCESS, assert, cuhold, otherAddon }) => {
    const gpu = await cuhold.init(IN_PROCESS).open(0);
    for (const restarts of [1, 2]) {
      // Freeing the buffer would call the driver, perhaps while the context is being destroyed.
      const kept = await gpu.upload(Int32Array.of(restarts));
      assert.deepEqual([...(await kept.read(Int32Array))], [restarts]);
      otherAddon().destroyContext();
      if (restarts === 2) assert.equal(otherAddon().restart(gpu.id), 'CUHOLD_OK');
      await gpu.restart();
      assert.deepEqual([gpu.health().restarts, kept.valid, gpu.defaultStream.valid], [restarts, false, true]);
    }
  }));
