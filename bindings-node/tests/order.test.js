'use strict';

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { CuholdError, f64, i32 } = require('../..');
const { native } = require('../lib/addon/native');
const { LARGE, ONE, block, failure, flood, setUp } = require('./support');

const first = async (buffer, options) => (await buffer.read(Int32Array, { byteLength: 4, ...options }))[0];
const stillWaiting = (waitable) => assert.rejects(waitable.wait({ timeoutMs: 20 }), failure('TIMEOUT'));

test('calls that are not awaited take effect in order, close included', async (t) => {
  const { gpu, add } = await setUp(t);
  const buffer = await gpu.alloc(LARGE);
  const written = buffer.write(new Int32Array(LARGE / 4).fill(1));
  buffer.copyFrom(buffer, { sourceByteOffset: LARGE - 4 });
  add.launch(ONE, buffer, 10, 1);
  const read = buffer.read(Int32Array);
  buffer.fill(i32(5));
  const filled = first(buffer);
  buffer.close();
  add.close();
  gpu.close();
  await written;
  assert.equal((await read).findIndex((value, i) => value !== (i === 0 ? 11 : 1)), -1);
  assert.equal(await filled, 5);
});

test('a launch does not overtake a backlogged read', async (t) => {
  const fixture = await setUp(t);
  const [large, small] = await Promise.all([fixture.gpu.alloc(LARGE), fixture.gpu.alloc(4)]);
  const release = await block(fixture);
  const pending = [first(small), large.write(new Uint8Array(LARGE)), first(small)];
  fixture.add.launch(ONE, small, 1, 1);
  await release();
  assert.deepEqual(await Promise.all([...pending, first(small)]), [0, undefined, 0, 1]);
});

test('a full queue spills to the backlog, and every call runs once, in order', async (t) => {
  const fixture = await setUp(t);
  const buffer = await fixture.gpu.alloc(4);
  const release = await block(fixture);
  for (let i = 0; i < 5000; i++) fixture.add.launch(ONE, buffer, 1000, 1);
  const pattern = Int32Array.of(7);
  buffer.fill(pattern);
  pattern[0] = 0;
  for (let i = 1; i <= 5000; i++) fixture.add.launch(ONE, buffer, i, 1);
  await assert.rejects(fixture.gpu.defaultStream.ready({ timeoutMs: 20 }), failure('TIMEOUT'));
  await release();
  assert.equal(await first(buffer), 7 + (5000 * 5001) / 2);
});

test('past the bound a call throws, and after ready() there is room', async (t) => {
  const fixture = await setUp(t);
  const buffer = await fixture.gpu.alloc(4);
  const release = await block(fixture);
  const full = failure('OUT_OF_MEMORY', /backlog is full.*ready\(\)/);
  let accepted = 0;
  assert.throws(() => {
    for (; accepted < 100_000; accepted++) fixture.add.launch(ONE, buffer, 1, 1);
  }, full);
  await assert.rejects(buffer.write(Int32Array.of(0)), full);
  await release();
  await fixture.gpu.defaultStream.ready();
  fixture.add.launch(ONE, buffer, 1, 1);
  assert.equal(await first(buffer), accepted + 1);
});

test('a bad call is refused at once even when it would be backlogged', async (t) => {
  const fixture = await setUp(t);
  const buffer = await fixture.gpu.alloc(1024);
  const foreign = await (await setUp(t)).gpu.alloc(4);
  const release = await block(fixture);
  flood(fixture);
  const invalid = failure('INVALID_ARGUMENT');
  assert.throws(() => fixture.narrow.launch({ grid: 1, block: 65 }, buffer), invalid);
  assert.throws(() => buffer.copyFrom(foreign), invalid);
  assert.throws(() => fixture.scale.launch(ONE, buffer, f64(1), 1), invalid);
  assert.throws(() => buffer.fill(i32(1), { byteOffset: 2, byteLength: 4 }), invalid);
  assert.throws(() => buffer.copyFrom(buffer, { byteOffset: 1, byteLength: 2 }), invalid);
  await release();
  await fixture.gpu.wait();
});

test('work on another stream comes after a backlogged write to its buffer', async (t) => {
  const fixture = await setUp(t);
  const [buffer, copy] = await Promise.all([fixture.gpu.alloc(4), fixture.gpu.alloc(4)]);
  const [stream, third] = await Promise.all([fixture.gpu.createStream(), fixture.gpu.createStream()]);
  const release = await block(fixture);
  flood(fixture);
  const written = buffer.write(Int32Array.of(40));
  copy.copyFrom(buffer, { stream: third });
  fixture.add.launch({ ...ONE, stream }, buffer, 2, 1);
  await release();
  await written;
  assert.equal(await first(buffer, { stream }), 42);
  assert([40, 42].includes(await first(copy)));
});

test('an event orders streams, whether its record is placed or backlogged', async (t) => {
  const fixture = await setUp(t);
  for (const backlogged of [false, true]) {
    const [buffer, stream] = await Promise.all([fixture.gpu.alloc(4), fixture.gpu.createStream()]);
    const event = fixture.gpu.createEvent();
    const release = await block(fixture);
    if (backlogged) flood(fixture);
    fixture.add.launch(ONE, buffer, 3, 1);
    event.record();
    stream.waitEvent(event);
    const read = first(buffer, { stream });
    await stillWaiting(event);
    event.close();
    await release();
    assert.equal(await read, 3);
  }
});

test('recording an event again does not affect a backlogged wait for it', async (t) => {
  const fixture = await setUp(t);
  const [waiter, idle] = await Promise.all([fixture.gpu.createStream(), fixture.gpu.createStream()]);
  const event = fixture.gpu.createEvent();
  const releaseRecorder = await block(fixture);
  const releaseWaiter = await block(fixture, waiter);
  event.record();
  flood(fixture, waiter);
  waiter.waitEvent(event);
  event.record({ stream: idle });
  await releaseWaiter();
  await waiter.ready();
  await assert.rejects(waiter.wait({ timeoutMs: 200 }), failure('TIMEOUT'));
  await releaseRecorder();
  await waiter.wait();
});

test('recording an event again does not change a time that was asked for', async (t) => {
  const { gpu, spin } = await setUp(t);
  const [start, end] = [gpu.createEvent(), gpu.createEvent()];
  start.record();
  spin.launch(ONE, 20e6);
  end.record();
  const elapsed = end.elapsedSince(start);
  start.record();
  end.record();
  assert((await elapsed) >= 19);
});

test('waiting for the GPU covers a backlog, and a backlog holds up no other stream', async (t) => {
  const fixture = await setUp(t);
  const [buffer, stream] = await Promise.all([fixture.gpu.alloc(LARGE), fixture.gpu.createStream()]);
  let written = false;
  buffer.write(new Uint8Array(LARGE), { stream }).then(() => (written = true));
  await fixture.gpu.wait();
  assert(written);

  const release = await block(fixture, stream);
  flood(fixture, stream);
  await stillWaiting(fixture.gpu);
  fixture.add.launch(ONE, buffer, 1, 1);
  await fixture.gpu.wait({ stream: fixture.gpu.defaultStream });
  await release();
});

test('a copy that is aborted in the backlog does not let later calls jump ahead', async (t) => {
  const fixture = await setUp(t);
  const buffer = await fixture.gpu.alloc(4);
  const release = await block(fixture);
  flood(fixture);
  buffer.fill(i32(1));
  const controller = new AbortController();
  const aborted = buffer.write(Int32Array.of(100), { signal: controller.signal });
  controller.abort();
  await assert.rejects(aborted, { name: 'AbortError' });
  const stream = await fixture.gpu.createStream();
  buffer.accept({ stream });
  const read = first(buffer, { stream });
  await release();
  assert.equal(await read, 1);
});

test('shutdown lets backlogged calls and copies finish first', async (t) => {
  const fixture = await setUp(t);
  const buffer = await fixture.gpu.alloc(4);
  fixture.spin.launch(ONE, 100e6);
  flood(fixture);
  fixture.add.launch(ONE, buffer, 9, 1);
  const [value, { remaining }] = await Promise.all([first(buffer), fixture.cuda.shutdown()]);
  assert.deepEqual([value, remaining], [9, 0]);
});

test('a call that fails in the backlog is reported once, by the next wait or else at shutdown', async (t) => {
  const fixture = await setUp(t);
  const buffer = await fixture.gpu.alloc(4);
  // The library accepts whatever has passed its checks, so only a stand-in can refuse this late.
  const refusal = new CuholdError('CUHOLD_ERR_DRIVER', 'refused');
  const failLater = () => {
    const fill = t.mock.method(native, 'fill', () => {
      fill.mock.restore();
      throw refusal;
    });
    fill.mock.mockImplementationOnce(() => false);
    buffer.fill(0);
  };
  for (const wait of [() => fixture.gpu.defaultStream.wait(), () => fixture.gpu.defaultStream.ready()]) {
    failLater();
    await assert.rejects(wait(), refusal);
    await wait();
  }
  failLater();
  await new Promise(setImmediate);
  await assert.rejects(fixture.gpu.wait(), refusal);

  const warn = t.mock.method(process, 'emitWarning', () => {});
  failLater();
  await fixture.cuda.shutdown();
  assert.deepEqual(warn.mock.calls.map((call) => call.arguments), [[refusal]]);
});
