'use strict';
// Graphs: what is particular to Node.js. tests/api/graphs has the rest.

const path = require('node:path');
const { test } = require('node:test');
const { load } = require('cuhold/blas');
const { ONE, SAMPLE, assert, block, cuhold, failure, flood, isolated, setUp } = require('./support');

const { f32, i32, input, output, scalar, scratch } = cuhold;

const COUNTING = path.join(path.dirname(SAMPLE), 'libcounting.so');

const ints = async (buffer, options) => [...(await buffer.read(Int32Array, options))];
const handles = (cuda) => cuda.handles().map(({ id }) => id);

test('recording runs nothing, and each launch runs it all with its own scalars', async (t) => {
  const { gpu, add } = await setUp(t);
  const [values, copy, stream] = await Promise.all([gpu.upload(Int32Array.of(1, 2)), gpu.alloc(8), gpu.createStream()]);
  const graph = await gpu.record(() => {
    add.launch({ grid: 1, block: 2 }, values, scalar(0), 2);
    copy.copyFrom(values, { stream });
    values.fill(i32(10), { byteLength: 4 });
    add.launch({ ...ONE, stream }, copy, scalar(1), 1);
  });
  assert.deepEqual([await ints(values), await ints(copy), graph.durable], [[1, 2], [0, 0], false]);
  graph.launch({}, 5, 100);
  graph.launch({ stream }, 1, i32(1000));
  assert.deepEqual([await ints(values), await ints(copy)], [[10, 8], [1011, 8]]);
  assert.throws(() => graph.launch(), failure('INVALID_ARGUMENT', /takes 2 scalars, but got 0/));
  assert.throws(() => graph.launch({}, 0.5, 1), failure('INVALID_ARGUMENT', /scalar 0 as argument 2 of 3.*"add"/));
  assert.throws(() => graph.launch({}, 1, 'x'), failure('INVALID_ARGUMENT', /argument 2 \(index 1\) to the graph/));
  assert.throws(() => add.launch(ONE, values, scalar(0), 1), failure('INVALID_ARGUMENT', /being recorded/));
});

test('products are recorded, and one may take its size from a scalar', async (t) => {
  const { gpu, scale } = await setUp(t);
  const blas = await load(gpu);
  const [x, w] = await Promise.all([gpu.upload(Float32Array.of(1, 2, 3, 4)), gpu.upload(Float32Array.of(1, 1, 0, 1))]);
  const [hidden, y] = await Promise.all([gpu.alloc(16), gpu.alloc(16)]);
  const graph = await gpu.record(() => {
    blas.matmul({ type: 'f32', m: 2, n: 2, k: 2 }, x, w, hidden);
    scale.launch({ grid: 1, block: 4 }, hidden, 2, 4);
    y.fill(f32(-1));
    blas.matmul({ type: 'f32', m: scalar(0), n: 2, k: 2 }, hidden, w, y);
  });
  for (const handle of [blas, w, hidden, scale]) handle.close();
  graph.launch({}, 1);
  assert.deepEqual([...(await y.read(Float32Array))], [2, 8, -1, -1]);
  x.write(Float32Array.of(0, 1, 1, 0));
  graph.launch({}, 2);
  assert.deepEqual([...(await y.read(Float32Array))], [0, 2, 2, 4]);
});

test('a whole request is one launch, from a pinned array to a pinned array', async (t) => {
  const { gpu, add } = await setUp(t);
  const [host, value] = await Promise.all([gpu.allocPinned(Int32Array, 4), gpu.alloc(4)]);
  const [from, to, counter] = [0, 1, 2].map((at) => host.subarray(at, at + 1));
  const fixed = await gpu.record(() => {
    value.write(from);
    add.launch(ONE, value, 10, 1);
    add.launch(ONE, counter, 1, 1);
    return value.readInto(to);
  });
  const sizes = { inputs: [4], outputs: [4] };
  const passed = await gpu.record(() => add.launch(ONE, output(0), scalar(0), 1), sizes);
  assert.deepEqual([...host], [0, 0, 0, 0]);
  for (const n of [1, 2]) {
    from[0] = n;
    fixed.launch();
    passed.launch({}, from, host.subarray(3), 100 * n);
    await gpu.wait();
    assert.deepEqual([...host], [n, n + 10, n, 100 * n]);
  }
  assert.throws(() => passed.launch({}, from, host.subarray(1, 1), 1), failure('INVALID_ARGUMENT', /has 0 bytes/));
});

test('parts of buffers and pitched copies are recorded', async (t) => {
  const { gpu } = await setUp(t);
  const [host, first, second] = await Promise.all([gpu.allocPinned(Int32Array, 8), gpu.alloc(12), gpu.alloc(16)]);
  const rows = { rowBytes: 4, rows: 2 };
  const graph = await gpu.record(() => {
    first.at(4).write(host, { pitched: { ...rows, fromPitch: 8 } });
    second.copyFrom(first.at(4), { pitched: { ...rows, toPitch: 12 } });
    second.at(4, 4).fill(i32(9));
    second.readInto(host.subarray(4));
  });
  host.set([1, 2, 3, 4]);
  graph.launch();
  await gpu.wait();
  assert.deepEqual([...host], [1, 2, 3, 4, 1, 9, 0, 3]);
});

test('a call that cannot be recorded is refused by name, and the recording leaves nothing behind', async (t) => {
  const { cuda, gpu, add } = await setUp(t);
  const [buffer, library] = await Promise.all([gpu.upload(Int32Array.of(7)), gpu.loadLibrary(SAMPLE)]);
  const [event, first] = [gpu.createEvent(), library.function('first')];
  const other = await setUp(t);
  const before = handles(cuda);
  const refusals = [
    [() => buffer.write(Int32Array.of(1)), /buffer\.write\(\)/],
    [() => buffer.read(Int32Array), /buffer\.read\(\) cannot be recorded/],
    [() => gpu.wait(), /gpu\.wait\(\)/],
    [() => gpu.alloc(4), /gpu\.alloc\(\)/],
    [() => gpu.record(() => {}), /gpu\.record\(\)/],
    [() => event.record(), /event\.record\(\)/],
    [() => gpu.defaultStream.waitEvent(event), /stream\.waitEvent\(\)/],
    [() => first.call({}, buffer), /function\.call\(\)/],
    [() => first.launch({}, buffer), /the function "first" cannot be recorded, as it waits/, 'UNSUPPORTED'],
    [() => other.nothing.launch(ONE), /another GPU or instance/],
    [() => cuda.createPool().catch(() => {}), /pool.* cannot be recorded/],
    [() => assert.throws(() => buffer.accept()), /buffer\.accept\(\)/],
  ];
  for (const [call, message, code = 'INVALID_ARGUMENT'] of refusals) {
    const recording = gpu.record(() => {
      add.launch(ONE, buffer, 1, 1);
      call();
    });
    await assert.rejects(recording, failure(code, message));
  }
  const mine = new Error('mine');
  await assert.rejects(gpu.record(() => assert.fail(mine)), mine);
  for (const body of [async () => add.launch(ONE, buffer, 1, 1), () => Promise.resolve()]) {
    await assert.rejects(gpu.record(body), failure('INVALID_ARGUMENT', /synchronous/));
  }
  await assert.rejects(gpu.record(() => {}), failure('INVALID_ARGUMENT', /nothing was recorded/));
  await assert.rejects(gpu.record(() => {}, { scratch: [-1] }), failure('INVALID_ARGUMENT', /scratch\[0\]/));
  await gpu.wait();
  assert.deepEqual([await ints(buffer), handles(cuda)], [[7], before]);
});

test('a launch is ordered with other uses of its buffers, also in the backlog', async (t) => {
  const opened = await setUp(t);
  const { gpu, add } = opened;
  const [value, copy] = await Promise.all([gpu.alloc(4), gpu.alloc(4)]);
  const [busy, idle] = await Promise.all([gpu.createStream(), gpu.createStream()]);
  const graph = await gpu.record(() => {
    add.launch(ONE, value, scalar(0), 1);
    copy.copyFrom(value);
  });
  for (const isFlooded of [false, true]) {
    value.fill(0);
    await gpu.wait();
    const unblock = await block(opened, busy);
    if (isFlooded) flood(opened, busy);
    graph.launch({ stream: busy }, 3);
    assert.throws(() => graph.launch({ stream: busy }, 0.5), failure('INVALID_ARGUMENT'));
    // A call that names another stream follows only copies, as it would outside a graph.
    const reads = Promise.all([ints(copy, { stream: idle }), ints(value)]);
    await unblock();
    assert.deepEqual(await reads, [[3], [3]]);
    copy.fill(0);
  }
});

test("a launch follows the graph's earlier one that is in another stream's backlog", async (t) => {
  const opened = await setUp(t);
  const { gpu, add, scale } = opened;
  const value = await gpu.upload(Float32Array.of(1));
  const [busy, idle] = await Promise.all([gpu.createStream(), gpu.createStream()]);
  const graph = await gpu.record(() => {
    scale.launch(ONE, value, 0, 1);
    add.launch(ONE, value, scalar(0), 1);
  });
  const unblock = await block(opened, busy);
  flood(opened, busy);
  graph.launch({ stream: busy }, 1);
  graph.launch({ stream: idle }, 2);
  await unblock();
  assert.deepEqual(await ints(value), [2]);
});

test('a recording has its objects as they are when it is asked for', async (t) => {
  const { gpu } = await setUp(t);
  const [library, value] = await Promise.all([gpu.loadLibrary(COUNTING), gpu.alloc(4)]);
  const [turn, addDial] = [library.function('turn'), library.function('add_dial')];
  const dial = await library.function('make_dial').call({}, 0, null);
  const recordings = [1, 10, 100].map((amount) => {
    turn.launch({}, dial, amount);
    return gpu.record(() => addDial.launch({}, dial, value));
  });
  for (const graph of await Promise.all(recordings)) graph.launch();
  assert.deepEqual(await ints(value), [111]);
});

test('a recording fails if its function calls one that awaits a copy', async (t) => {
  const { cuda, gpu, add } = await setUp(t);
  const [host, value] = await Promise.all([gpu.allocPinned(Int32Array, 1), gpu.alloc(4)]);
  const before = handles(cuda);
  const request = async () => {
    await value.write(host);
    add.launch(ONE, value, 1, 1);
  };
  for (const body of [request, () => value.write(host).then(() => add.launch(ONE, value, 1, 1))]) {
    await assert.rejects(gpu.record(() => void body()), failure('INVALID_ARGUMENT', /synchronous/));
  }
  assert.deepEqual(handles(cuda), before);
  await gpu.record(() => void value.write(host).catch(() => {}));
});

test('what a buffer holds is checked at each launch', async (t) => {
  const { gpu } = await setUp(t);
  const blas = await load(gpu);
  const [x, y, doubles] = await Promise.all([gpu.alloc(8), gpu.upload(Int32Array.of(0, 0)), gpu.alloc(8)]);
  const graph = await gpu.record(() => {
    y.fill(f32(1));
    blas.matmul({ type: 'f32', m: 1, n: 1, k: 1, bias: input(0) }, x, y, scratch(0));
  }, { inputs: [4], scratch: [4] });
  assert.throws(() => blas.matmul({ type: 'f32', m: 1, n: 1, k: 1 }, x, y, doubles), failure('INVALID_ARGUMENT'));
  graph.launch({}, doubles);
  await doubles.write(Float64Array.of(1));
  assert.throws(() => graph.launch({}, doubles), failure('INVALID_ARGUMENT', /input 0.*"bias".*holds f64/));
  await x.write(Float64Array.of(1));
  assert.throws(() => graph.launch({}, y), failure('INVALID_ARGUMENT', /"a".*holds f64/));
});

test('a durable graph serves after a restart, with new buffers for its inputs and outputs', async (t) => {
  const { gpu, poke } = await isolated(t);
  const durable = { durable: true };
  const [blas, w] = await Promise.all([load(gpu, durable), gpu.upload(Float32Array.of(1, 1, 0, 1), durable)]);
  const shape = { type: 'f32', m: 1, n: 2, k: 2 };
  const layers = () => {
    blas.matmul(shape, input(0), w, scratch(0));
    blas.matmul(shape, scratch(0), w, output(0));
  };
  const graph = await gpu.record(layers, { durable: true, inputs: [8], outputs: [8], scratch: [8] });
  const plain = await gpu.record(layers, { inputs: [8], outputs: [8], scratch: [8] });
  const [old, result] = await Promise.all([gpu.upload(Float32Array.of(1, 2)), gpu.alloc(8)]);
  await assert.rejects(gpu.record(() => old.fill(0), durable), failure('INVALID_ARGUMENT', /is not durable/));

  poke.launch(ONE, 8);
  await assert.rejects(gpu.wait(), failure('DEVICE_LOST'));
  await gpu.restart();
  assert.deepEqual([graph.durable, graph.valid, plain.valid], [true, true, false]);
  assert.throws(() => graph.launch({}, old, result), failure('STALE'));
  const [x, y] = await Promise.all([gpu.upload(Float32Array.of(1, 2)), gpu.alloc(8)]);
  assert.throws(() => plain.launch({}, x, y), failure('STALE'));
  graph.launch({}, x, y);
  assert.deepEqual([...(await y.read(Float32Array))], [1, 4]);
});
