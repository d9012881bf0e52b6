'use strict';
// When a write takes its array, and what becomes of one that fails.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { setImmediate: nextTurn } = require('node:timers/promises');
const { CuholdError, i32 } = require('../..');
const { native } = require('../lib/addon/native');
const { MAX_BACKLOG } = require('../lib/order/backlog');
const { LARGE, ONE, SIMULATED_ONLY, block, failure, flood, inChild, isolated, setUp } = require('./support');

const SMALL = 64 << 10;
const first = async (buffer, options) => (await buffer.read(Int32Array, { byteLength: 4, ...options }))[0];

async function assertSpoilt(buffer, code, message) {
  for (let reads = 0; reads < 2; reads++) await assert.rejects(first(buffer), failure(code, message));
}

test('one small array serves for many writes and uploads, however busy the stream', async (t) => {
  const fixture = await setUp(t);
  const [count, array] = [1000, new Int32Array(1)];
  const all = await fixture.gpu.alloc(4 * count);
  const release = await block(fixture);
  const uploads = [];
  for (let i = 0; i < count; i++) {
    array[0] = i;
    all.write(array, { byteOffset: 4 * i });
    if (i % 100 === 0) uploads.push(fixture.gpu.upload(array));
  }
  array[0] = -1;
  await release();
  assert.deepEqual(await all.read(Int32Array), Int32Array.from({ length: count }, (_, i) => i));
  for (const [i, buffer] of (await Promise.all(uploads)).entries()) assert.equal(await first(buffer), 100 * i);
});

test('an array is used at the same time whether the stream is idle or busy', async (t) => {
  const fixture = await setUp(t);
  const buffer = await fixture.gpu.alloc(SMALL + 4);
  for (const isBusy of [false, true]) {
    for (const [bytes, expected] of [[SMALL, 1], [SMALL + 4, 2]]) {
      const release = isBusy ? await block(fixture) : () => nextTurn();
      if (isBusy) flood(fixture);
      else await release();
      const array = new Int32Array(bytes / 4).fill(1);
      const pending = [buffer.write(array), fixture.gpu.upload(array)];
      array.fill(2);
      await release();
      const [, uploaded] = await Promise.all(pending);
      assert.deepEqual([await first(buffer), await first(uploaded)], [expected, expected]);
    }
  }
  for (let tries = 0; tries < 100; tries++) {
    const target = new Int32Array(1);
    const read = buffer.readInto(target);
    assert.equal(target[0], 0);
    assert.equal((await read)[0], 2);
  }
});

test("a getter among a call's options may make calls, and close or detach what the call uses", async (t) => {
  const { gpu, add } = await setUp(t);
  const [buffer, stream] = await Promise.all([gpu.alloc(4), gpu.createStream()]);
  const doing = (name, action, value) => Object.defineProperty({}, name, { get: () => (action(), value) });
  await buffer.write(Int32Array.of(5), doing('timeoutMs', () => buffer.fill(i32(1), { stream })));
  buffer.copyFrom(await gpu.alloc(0), doing('byteOffset', () => add.launch({ ...ONE, stream }, buffer, 2, 1)));
  assert.equal(await first(buffer), 7);

  const array = Int32Array.of(9);
  const detach = () => structuredClone(array.buffer, { transfer: [array.buffer] });
  await assert.rejects(buffer.write(array, doing('byteOffset', detach)), failure('INVALID_ARGUMENT', /its memory/));

  // These all hold the default stream, which must outlive them.
  for (let i = 0; i < 100; i++) {
    const doomed = await gpu.alloc(4);
    const Closing = class extends Int32Array {
      constructor(length) {
        super(length);
        doomed.close();
      }
    };
    await assert.rejects(doomed.read(Closing), failure('CLOSED'));
  }
  assert.equal(await first(buffer), 7);
});

test('a write that nobody awaits on a lost device ends nothing, and a read says why', async (t) => {
  const { gpu, poke } = await isolated(t);
  const [buffer, other] = await Promise.all([gpu.alloc(4), gpu.alloc(4)]);
  poke.launch(ONE, 8);
  await assert.rejects(gpu.wait(), failure('DEVICE_LOST'));
  buffer.write(Int32Array.of(1));
  buffer.copyAcross(other);
  await assert.rejects(buffer.write(Int32Array.of(1)), failure('DEVICE_LOST'));
  await assert.rejects(first(buffer), failure('DEVICE_LOST'));
  const restarted = gpu.restart();
  buffer.write(Int32Array.of(1));
  await restarted;
  await assert.rejects(first(buffer), failure('STALE'));
  await gpu.wait();
});

test("a write that nobody awaits during a restart spoils the hook's buffer, and does not fail the hook", async (t) => {
  let table, finish, made;
  let restores = 0;
  const isMade = new Promise((resolve) => (made = resolve));
  const restore = async (gpu) => {
    restores++;
    table = await gpu.alloc(4);
    await new Promise((resolve) => ((finish = resolve), made()));
  };
  const { gpu } = await isolated(t, { restore });
  gpu.abort();
  const restarted = gpu.restart({ timeoutMs: 20_000 });
  await isMade;
  table.write(Int32Array.of(1));
  finish();
  await restarted;
  assert.equal(restores, 1);
  await assertSpoilt(table, 'CANCELLED', /being restarted/);
});

test('a copy that nobody awaits from a lost device spoils its target', async (t) => {
  const [here, there] = [await setUp(t), await isolated(t)];
  const [to, from] = await Promise.all([here.gpu.alloc(4), there.gpu.alloc(4)]);
  there.gpu.abort();
  to.copyAcross(from);
  await assertSpoilt(to, 'CANCELLED', /abort/);
  await assert.rejects(here.gpu.wait(), failure('CANCELLED', /nobody awaited/));
});

test('a refused write does no harm if it is awaited, and otherwise spoils its buffer', async (t) => {
  const { gpu } = await setUp(t);
  const [buffer, closed] = await Promise.all([gpu.upload(Int32Array.of(5)), gpu.createStream()]);
  closed.close();
  const refusals = [
    ['INVALID_ARGUMENT', /do not fit/, () => buffer.write(new Int32Array(2))],
    ['INVALID_ARGUMENT', /one buffer/, () => buffer.copyAcross(buffer)],
    ['CANCELLED', /stream was closed/, () => buffer.write(Int32Array.of(1), { stream: closed })],
    ['CANCELLED', /too late/, () => buffer.write(Int32Array.of(1), { signal: AbortSignal.abort('too late') })],
  ];
  for (const [code, message, write] of refusals) {
    await assert.rejects(write());
    assert.equal(await first(buffer), 5);
    await gpu.wait();
    write();
    await assertSpoilt(buffer, code, message);
    await assert.rejects(gpu.wait(), failure(code, message));
    await gpu.wait();
    buffer.accept();
    assert.equal(await first(buffer), 5);
  }
});

test('writes that nobody awaits past the end of the backlog spoil their buffer', async (t) => {
  const fixture = await setUp(t);
  const buffer = await fixture.gpu.alloc(4);
  const release = await block(fixture);
  for (let i = 0; i < MAX_BACKLOG + 2000; i++) buffer.write(Int32Array.of(i));
  await release();
  await assert.rejects(fixture.gpu.defaultStream.ready(), failure('OUT_OF_MEMORY', /nobody awaited.*backlog is full/));
  await assertSpoilt(buffer, 'OUT_OF_MEMORY', /backlog is full/);
});

test('a write that is aborted halfway spoils its buffer until it is overwritten', async (t) => {
  const fixture = await setUp(t);
  const [buffer, other] = await Promise.all([fixture.gpu.alloc(LARGE), fixture.gpu.alloc(4)]);
  const release = await block(fixture);
  const controller = new AbortController();
  const writing = buffer.write(new Uint8Array(LARGE).fill(1), { signal: controller.signal });
  await nextTurn();
  controller.abort(new Error('the client left'));
  await assert.rejects(writing, /the client left/);
  await release();
  await assertSpoilt(buffer, 'CANCELLED', /the client left.*accept/);
  assert.equal(await first(other), 0);
  await fixture.gpu.wait();
  buffer.fill(i32(3));
  assert.equal(await first(buffer), 3);
});

test('a write that times out in the backlog spoils its buffer in its turn, and what is copied from it', async (t) => {
  const fixture = await setUp(t);
  const [buffer, copy, other] = await Promise.all([4, 4, 4].map((bytes) => fixture.gpu.alloc(bytes)));
  for (const write of [(options) => buffer.write(Int32Array.of(2), options), (o) => buffer.copyAcross(other, o)]) {
    const release = await block(fixture);
    flood(fixture);
    buffer.fill(i32(1));
    const before = first(buffer);
    write({ timeoutMs: 1 });
    await assert.rejects(other.read(Int32Array, { timeoutMs: 20 }), failure('TIMEOUT'));
    copy.copyFrom(buffer);
    await release();
    assert.deepEqual([await before, await first(other)], [1, 0]);
    for (const spoilt of [buffer, copy]) await assertSpoilt(spoilt, 'CANCELLED', /did not finish within 1 ms/);
    await assert.rejects(fixture.gpu.wait(), failure('CANCELLED', /nobody awaited/));
    await fixture.gpu.wait();
  }
});

test('a failed write that is awaited late is not also reported by a wait', async (t) => {
  const fixture = await setUp(t);
  const buffer = await fixture.gpu.alloc(4);
  const writing = buffer.write(new Int32Array(2));
  await assertSpoilt(buffer, 'INVALID_ARGUMENT');
  await assert.rejects(writing, failure('INVALID_ARGUMENT'));
  await fixture.gpu.wait();
});

test('a launch, fill or copy that fails in the backlog spoils only what it was to write', async (t) => {
  const fixture = await setUp(t);
  const [buffer, source] = await Promise.all([fixture.gpu.alloc(4), fixture.gpu.alloc(4)]);
  const calls = {
    launch: () => fixture.add.launch(ONE, buffer, 1, 1),
    fill: () => buffer.fill(0),
    copy: () => buffer.copyFrom(source),
  };
  for (const [name, call] of Object.entries(calls)) {
    // The library accepts whatever has passed its checks, so only a stand-in can refuse this late.
    const refusal = new CuholdError('CUHOLD_ERR_DRIVER', `no ${name}`);
    const { mock } = t.mock.method(native, name, () => {
      throw refusal;
    });
    mock.mockImplementationOnce(() => false);
    call();
    assert.equal(await first(source), 0);
    await assertSpoilt(buffer, 'DRIVER', new RegExp(refusal.message));
    await assert.rejects(fixture.gpu.wait(), refusal);
    mock.restore();
    buffer.accept();
    assert.equal(await first(buffer), 0);
  }
});

test('a launch that the driver refuses fails the reads of its own buffer, and no others', SIMULATED_ONLY, () =>
  inChild(
    async ({ ONE, assert, failure, open }) => {
      const { gpu, add } = await open();
      const [good, bad] = await Promise.all([gpu.alloc(4), gpu.alloc(4)]);
      add.launch(ONE, good, 7, 1);
      add.launch(ONE, bad, 9, 1);
      assert.deepEqual([...(await good.read(Int32Array))], [7]);
      for (let reads = 0; reads < 2; reads++) await assert.rejects(bad.read(Int32Array), failure('DRIVER', /accept/));
      await assert.rejects(gpu.wait(), failure('DRIVER'));
      await bad.write(Int32Array.of(1));
      assert.deepEqual([...(await bad.read(Int32Array))], [1]);
    },
    { env: { CUHOLD_SIM_INJECT: 'cuLaunchKernel:2:701:once' } },
  ),
);

test('the failed writes of many closed streams fail one wait on the device', async (t) => {
  const { gpu } = await setUp(t);
  for (let request = 0; request < 5; request++) {
    const [stream, buffer] = await Promise.all([gpu.createStream(), gpu.alloc(4)]);
    buffer.write(Int32Array.of(1), { stream, signal: AbortSignal.abort() });
    await assert.rejects(first(buffer, { stream }), failure('CANCELLED'));
    stream.close();
  }
  await assert.rejects(gpu.wait(), /nobody awaited/);
  await gpu.wait();
});

test('a write to a closed variable that nobody awaits is an unhandled rejection', () =>
  inChild(async ({ assert, open }) => {
    const { gpu } = await open();
    const ptx = require('node:fs').readFileSync('tests/harness/kernels/failing.ptx');
    const total = await (await gpu.load(ptx)).global('total');
    total.close();
    total.write(Int32Array.of(2));
    const [error] = await require('node:events').once(process, 'unhandledRejection');
    assert.equal(error.code, 'CUHOLD_ERR_CLOSED');
  }));
