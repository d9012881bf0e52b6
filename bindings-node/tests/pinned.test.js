'use strict';
// Pinned arrays, in copies and launches. Each test runs again as it would where external buffers are forbidden.

const { once } = require('node:events');
const { readFileSync } = require('node:fs');
const { after, before, describe, test } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');
const { native } = require('../lib/addon/native');
const support = require('./support');

const { LARGE, ONE, PTX, ROOT, SAMPLE, SPIN_NS } = support;
const { assert, block, blockFor, cuhold, failure, flood, isolated, pattern, setUp } = support;

support.useCompiler();

async function pinnedInts(gpu, ...values) {
  const array = await gpu.allocPinned(Int32Array, values.length);
  array.set(values);
  return array;
}

/** A buffer that a refused write has spoilt. */
async function spoiltBuffer(gpu) {
  const buffer = await gpu.alloc(8);
  buffer.write('not bytes');
  await assert.rejects(gpu.wait(), /nobody awaited/);
  return buffer;
}

function abortAndAwaitRestart(gpu) {
  const restarted = once(gpu, 'restart');
  gpu.abort();
  return restarted;
}

function commonTests() {
  test('a pinned array is a zeroed array of its type, and a handle', async (t) => {
    const { cuda, gpu } = await setUp(t);
    const array = await gpu.allocPinned(Float64Array, 3);
    assert.deepEqual(array, new Float64Array(3));
    assert.equal(array.label('input'), array);
    const { kind, label, bytes } = cuda.handles().find(({ id }) => id === array.id);
    assert.deepEqual([kind, label, bytes, array.valid], ['pinned', 'input', 24, true]);
    assert(Buffer.isBuffer(await gpu.allocPinned(Buffer, 1)));
    await (await gpu.upload(await gpu.allocPinned(Uint8Array, 0))).read(Uint8Array);
    await assert.rejects(gpu.allocPinned(64), failure('INVALID_ARGUMENT', /type of array/));
    await assert.rejects(gpu.allocPinned(Int32Array, -1), failure('INVALID_ARGUMENT', /length/));
    await assert.rejects(gpu.allocPinned(Int32Array, 2 ** 52), failure('INVALID_ARGUMENT', /length/));
  });

  test('copies take any view of it', async (t) => {
    const { gpu } = await setUp(t);
    const expected = pattern(1 << 20);
    const [from, to] = await Promise.all([0, 1].map(() => gpu.allocPinned(Uint8Array, expected.length)));
    from.set(expected);
    const buffer = await gpu.upload(from.buffer);
    await buffer.readInto(new DataView(to.buffer, 6, 100), { byteOffset: 6 });
    assert(expected.subarray(6, 106).equals(to.subarray(6, 106)) && to[4] === 0 && to[108] === 0);
    await buffer.write(new Uint16Array(from.buffer, 400, 4), { byteOffset: 8 });
    assert.equal(await buffer.readInto(to), to);
    expected.copy(expected, 8, 400, 408);
    assert(expected.equals(to));
  });

  test('kernels and functions read and write any view of it', async (t) => {
    const { gpu, add } = await setUp(t);
    const values = await pinnedInts(gpu, 1, 2, 3, 4);
    add.launch({ grid: 1, block: 4 }, values, 10, 4);
    add.launch({ grid: 1, block: 2 }, values.subarray(2), 100, 2);
    await gpu.wait();
    assert.deepEqual([...values], [11, 12, 113, 114]);
    const library = await gpu.loadLibrary(SAMPLE);
    await library.function('copy').call({}, values.subarray(3), values);
    library.function('add').launch({}, values.subarray(1), 1, 1);
    await gpu.wait();
    assert.deepEqual([...values], [114, 13, 113, 114]);
  });

  test('unawaited copies and launches use it in the order of their calls, on any stream', async (t) => {
    const opened = await setUp(t);
    const { gpu, add } = opened;
    const [values, stream] = await Promise.all([pinnedInts(gpu, 0), gpu.createStream()]);
    const [first, last] = await Promise.all([gpu.upload(Int32Array.of(40)), gpu.alloc(4)]);
    const release = await block(opened, stream);
    flood(opened, stream);
    first.readInto(values, { stream });
    add.launch(ONE, values, 2, 1);
    last.write(values);
    const reading = last.read(Int32Array);
    await release();
    assert.deepEqual([...(await reading)], [42]);
  });

  test('an unawaited upload takes what it holds before later calls change that', async (t) => {
    const { gpu, add } = await setUp(t);
    const [values, other] = await Promise.all([pinnedInts(gpu, 40), gpu.upload(Int32Array.of(7))]);
    const first = gpu.upload(values);
    add.launch(ONE, values, 2, 1);
    const second = gpu.upload(values);
    await other.readInto(values);
    assert.deepEqual([...(await (await first).read(Int32Array)), ...(await (await second).read(Int32Array))], [40, 42]);
  });

  test('an upload that cannot allocate holds up no later call', async (t) => {
    const { gpu, add } = await isolated(t, { memoryLimit: 4 });
    const values = await pinnedInts(gpu, 40, 0);
    const uploading = gpu.upload(values);
    add.launch(ONE, values, 2, 1);
    await assert.rejects(uploading, failure('OUT_OF_MEMORY'));
    await gpu.wait();
    assert.equal(values[0], 42);
  });

  test('an upload of a view that is then detached takes no other bytes in its place', async (t) => {
    const { gpu } = await setUp(t);
    const values = await pinnedInts(gpu, 1, 2);
    const uploading = gpu.upload(values.subarray(1));
    // This detaches any ArrayBuffer, and Node.js 20 has no `transfer`.
    new ReadableStream({ type: 'bytes', start: (stream) => stream.enqueue(new Uint8Array(values.buffer)) });
    assert.equal(values.length, 0);
    const outcome = await uploading.then((buffer) => buffer.read(Int32Array)).catch((error) => [error.code]);
    assert([2, 'CUHOLD_ERR_INVALID_ARGUMENT'].includes(outcome[0]), `it gave ${outcome}`);
  });

  test('a launch on one stream follows a copy into it on another, even one that is in the backlog', async (t) => {
    const opened = await setUp(t);
    const { gpu, add } = opened;
    const [copying, computing] = await Promise.all([gpu.createStream(), gpu.createStream()]);
    const values = await pinnedInts(gpu, 0);
    const forty = await gpu.upload(Int32Array.of(40));
    const release = await block(opened, copying);
    flood(opened, copying);
    const reading = forty.readInto(values, { stream: copying });
    add.launch({ ...ONE, stream: computing }, values, 2, 1);
    await release();
    await Promise.all([reading, computing.wait()]);
    assert.equal(values[0], 42);
  });

  test('launches on several streams write their own parts of it, and in a struct it is a pointer', async (t) => {
    const { gpu } = await setUp(t);
    const source = `struct Cell { int *row; int column; };
      extern "C" __global__ void bump(Cell cell) { cell.row[cell.column] += 1; }`;
    const bump = (await gpu.compile(source)).kernel('bump');
    const row = await pinnedInts(gpu, 10, 20, 30);
    const streams = await Promise.all(Array.from(row, () => gpu.createStream()));
    for (const [column, stream] of streams.entries()) {
      bump.launch({ ...ONE, stream }, cuhold.struct({ row, column }));
      // The kernel has time to run, but no timer does before the next launch.
      await Promise.resolve().then(() => blockFor(20));
    }
    await gpu.wait();
    assert.deepEqual([...row], [11, 21, 31]);
  });

  test('a launch checks its type, its GPU and that it is open', async (t) => {
    const { gpu, add } = await setUp(t);
    const other = await setUp(t);
    const floats = await gpu.allocPinned(Float32Array, 1);
    const typed = (await gpu.loadLibrary(SAMPLE)).function('add');
    assert.throws(() => typed.launch({}, floats, 1, 1), failure('INVALID_ARGUMENT', /index 0.*f32/));
    assert.throws(() => other.add.launch(ONE, floats, 1, 1), failure('INVALID_ARGUMENT', /another GPU/));
    assert.deepEqual([...(await (await other.gpu.upload(floats.fill(7))).read(Float32Array))], [7]);
    floats.close();
    assert.throws(() => add.launch(ONE, floats.subarray(0), 1, 1), failure('CLOSED', /pinned array/));
    await assert.rejects(gpu.upload(floats), failure('CLOSED', /pinned array/));
  });

  test('a close lets earlier calls finish, and leaves the contents', async (t) => {
    const opened = await setUp(t);
    const { gpu, add, cuda } = opened;
    const values = await pinnedInts(gpu, 40);
    const release = await block(opened);
    flood(opened);
    add.launch(ONE, values, 2, 1);
    const uploading = gpu.upload(values);
    values.close();
    await release();
    assert.deepEqual([...(await (await uploading).read(Int32Array))], [42]);
    assert(!values.valid && !cuda.handles().some(({ kind }) => kind === 'pinned'));
    await cuda.shutdown();
    assert.equal(++values[0], 43);
  });

  test('a read of a spoilt buffer fails once, and leaves the array usable', async (t) => {
    const { gpu } = await setUp(t);
    const [values, spoilt] = [await pinnedInts(gpu, 0), await spoiltBuffer(gpu)];
    await assert.rejects(spoilt.readInto(values), /spoilt/);
    values[0] = 5;
    assert.deepEqual([...(await (await gpu.upload(values)).read(Int32Array))], [5]);
    await gpu.wait();
  });

  test('a launch that writes to it from a spoilt buffer fails the next wait', async (t) => {
    const { gpu } = await setUp(t);
    const mean = (await gpu.load(readFileSync(`${ROOT}/kernels/mean.ptx`))).kernel('mean');
    const [result, spoilt] = [await gpu.allocPinned(Float64Array, 1), await spoiltBuffer(gpu)];
    mean.launch(ONE, spoilt, spoilt, result, 1);
    await assert.rejects(gpu.wait(), /pinned memory that it writes is spoilt/);
    mean.launch(ONE, result.fill(4), result, result, 1);
    await gpu.wait();
  });

  test('what is written from it after such a launch is spoilt too', async (t) => {
    const { gpu } = await setUp(t);
    const mean = (await gpu.load(readFileSync(`${ROOT}/kernels/mean.ptx`))).kernel('mean');
    const [result, copy] = await Promise.all([gpu.allocPinned(Float64Array, 1), gpu.alloc(8)]);
    const spoilt = await spoiltBuffer(gpu);
    mean.launch(ONE, spoilt, spoilt, result, 1);
    copy.write(result);
    await assert.rejects(copy.read(Float64Array), /spoilt/);
    await assert.rejects(gpu.wait(), /pinned memory that it writes is spoilt/);
  });

  test('after a restart, unawaited copies still use it in the order of their calls', async (t) => {
    const { gpu } = await isolated(t);
    const values = await pinnedInts(gpu, 0);
    gpu.abort();
    await gpu.restart();
    const [first, last] = await Promise.all([gpu.upload(Int32Array.of(40)), gpu.alloc(4)]);
    const reading = first.readInto(values);
    last.write(values);
    const [uploaded] = await Promise.all([gpu.upload(values), reading]);
    assert.deepEqual([...(await last.read(Int32Array)), ...(await uploaded.read(Int32Array))], [40, 40]);
  });

  for (const [where, fillsQueue] of [['the library', false], ['the backlog', true]]) {
    test(`a wait after a restart says once that a launch in ${where} never wrote to it`, async (t) => {
      const opened = await isolated(t, { autoRestart: true });
      const { gpu } = opened;
      const add = (await gpu.load(PTX, { durable: true })).kernel('add');
      const durable = await gpu.createStream({ durable: true });
      for (const [stream, waiter] of [[undefined, gpu], [undefined, gpu.defaultStream], [durable, durable]]) {
        const [values, module] = await Promise.all([pinnedInts(gpu, 40), gpu.load(PTX)]);
        module.kernel('spin').launch({ ...ONE, stream }, SPIN_NS);
        if (fillsQueue) flood({ gpu, nothing: module.kernel('nothing') }, stream);
        add.launch({ ...ONE, stream }, values, 2, 1);
        await sleep(1);
        await abortAndAwaitRestart(gpu);
        await assert.rejects(waiter.wait(), failure('STALE', /write to pinned memory was dropped/));
        await waiter.wait();
        assert.equal(values[0], 40);
      }
    });
  }

  test('it says so of an array that was closed after the launch too', async (t) => {
    const { gpu } = await isolated(t, { autoRestart: true });
    const [values, module] = await Promise.all([pinnedInts(gpu, 40), gpu.load(PTX)]);
    module.kernel('spin').launch(ONE, SPIN_NS);
    module.kernel('add').launch(ONE, values, 2, 1);
    values.close();
    await sleep(1);
    await abortAndAwaitRestart(gpu);
    await assert.rejects(gpu.wait(), failure('STALE', /write to pinned memory was dropped/));
    assert.equal(values[0], 40);
  });

  test('a wait after a restart says nothing of a launch that had finished, or of a loss that is known', async (t) => {
    const { gpu } = await isolated(t, { autoRestart: true });
    const module = await gpu.load(PTX, { durable: true });
    const [add, spin] = [module.kernel('add'), module.kernel('spin')];
    add.launch(ONE, await pinnedInts(gpu, 40), 2, 1);
    await (await gpu.alloc(4)).read(Int32Array);
    await abortAndAwaitRestart(gpu);
    await gpu.wait();

    const dropLaunch = async () => {
      const values = await pinnedInts(gpu, 40);
      spin.launch(ONE, SPIN_NS);
      add.launch(ONE, values, 2, 1);
      await sleep(1);
    };
    await dropLaunch();
    await Promise.all([assert.rejects(gpu.wait(), failure('DEVICE_LOST')), abortAndAwaitRestart(gpu)]);
    await gpu.wait();
    await dropLaunch();
    gpu.abort();
    await gpu.restart();
    await gpu.wait();
    let tries = 0;
    const failsOnce = async () => {
      if (++tries > 1) return gpu.wait();
      await dropLaunch();
      gpu.abort();
      await gpu.alloc(4);
    };
    await gpu.retry(failsOnce, { tries: 2 });
  });

  test('it keeps its contents through a loss, and copies can still use it', async (t) => {
    const opened = await isolated(t);
    const { gpu } = opened;
    const [values, buffer] = await Promise.all([pinnedInts(gpu, 7), gpu.alloc(4)]);
    await block(opened);
    const reading = buffer.readInto(values);
    gpu.abort();
    await assert.rejects(reading, failure('DEVICE_LOST'));
    await gpu.restart();
    assert.deepEqual([...(await (await gpu.upload(values)).read(Int32Array))], [7]);
    const add = (await gpu.load(PTX)).kernel('add');
    assert.throws(() => add.launch(ONE, values, 1, 1), failure('STALE'));
  });
}

describe('in pinned memory', () => {
  commonTests();

  test('copies use no staging, and a running kernel sees what the host stores', async (t) => {
    const { gpu, await_flag } = await setUp(t);
    const [flags, large, buffer] = await Promise.all([
      pinnedInts(gpu, 0, 0),
      gpu.allocPinned(Uint8Array, LARGE),
      gpu.alloc(LARGE),
    ]);
    await_flag.launch(ONE, flags, SPIN_NS);
    // Staging could not hold this, and so the write would stay in the backlog.
    const writing = buffer.write(large);
    await gpu.defaultStream.ready();
    flags[0] = 1;
    await writing;
    assert.equal(flags[1], 1);
  });

  test('a write that times out spoils its buffer, since the array may change under it', async (t) => {
    const opened = await setUp(t);
    const [values, buffer] = await Promise.all([pinnedInts(opened.gpu, 1), opened.gpu.alloc(4)]);
    const release = await block(opened);
    await assert.rejects(buffer.write(values, { timeoutMs: 10 }), failure('TIMEOUT'));
    await release();
    await assert.rejects(buffer.read(Int32Array), failure('CANCELLED', /spoilt/));
  });
});

describe('where external buffers are forbidden', () => {
  const { pinnedMemory } = native;
  before(() => (native.pinnedMemory = () => null));
  after(() => (native.pinnedMemory = pinnedMemory));
  commonTests();

  test('a large array is copied for a launch over several turns of the event loop', async (t) => {
    const { gpu, add } = await setUp(t);
    const values = await gpu.allocPinned(Int32Array, 1 << 20);
    const [{ copyMirror }, turns] = [native, new Set()];
    let turn = 0;
    t.mock.method(native, 'copyMirror', (...args) => {
      turns.add(turn);
      setImmediate(() => turn++);
      blockFor(5);
      copyMirror(...args);
    });
    add.launch(ONE, values.fill(40), 2, 1);
    await gpu.wait();
    assert.deepEqual([values[0], values.at(-1)], [42, 40]);
    assert(turns.size > 2);
  });
});
