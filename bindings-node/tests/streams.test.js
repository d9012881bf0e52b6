'use strict';
// The order of calls that use the same memory on different streams.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { i32, struct } = require('../..');
const { resourceOf } = require('../lib/state/handle');
const { LARGE, ONE, PTX, SIMULATED_ONLY } = require('./support');
const { block, failure, flood, isolated, setUp, until, useCompiler } = require('./support');

useCompiler();

const SOURCE = `
__device__ unsigned state;
struct Pair { unsigned *to; const unsigned *from; };
extern "C" __global__ void mix(unsigned *to, const unsigned *from) { *to = 3 * *to + *from + 1; }
extern "C" __global__ void mix_pair(Pair pair) { *pair.to = 3 * *pair.to + *pair.from + 1; }
extern "C" __global__ void idle() {}
extern "C" __global__ void stir() { state = 5 * state + 1; }`;

const first = async (buffer, options) => (await buffer.read(Uint32Array, { byteLength: 4, ...options }))[0];
const stillWaiting = (stream) => assert.rejects(stream.wait({ timeoutMs: 50 }), failure('TIMEOUT'));

test("a read through one open of a GPU follows another's launch", async (t) => {
  const fixture = await setUp(t);
  const buffer = await (await fixture.cuda.open(0)).alloc(4);
  fixture.spin.launch(ONE, 50e6);
  fixture.add.launch(ONE, buffer, 7, 1);
  assert.equal(await first(buffer), 7);
});

test('a read that names no stream follows a launch that names one, even one that has been closed', async (t) => {
  const { gpu, add, spin } = await setUp(t);
  for (const isClosed of [false, true]) {
    const [buffer, stream] = await Promise.all([gpu.alloc(4), gpu.createStream()]);
    spin.launch({ ...ONE, stream }, 50e6);
    add.launch({ ...ONE, stream }, buffer, 7, 1);
    if (isClosed) stream.close();
    assert.equal(await first(buffer), 7);
  }
});

test("the launches of a GPU's only stream are ordered with streams that have gone, and are yet to come", async (t) => {
  const fixture = await setUp(t);
  const { gpu, add, spin } = fixture;
  const [buffer, other, gone] = await Promise.all([gpu.alloc(4), gpu.alloc(4), gpu.createStream()]);
  spin.launch({ ...ONE, stream: gone }, 50e6);
  buffer.fill(i32(1), { stream: gone });
  spin.launch({ ...ONE, stream: gone }, 50e6);
  fixture.scale.launch({ ...ONE, stream: gone }, buffer.at(0), 0, 1);
  gone.close();
  add.launch(ONE, other, 1, 1);
  add.launch(ONE, buffer, 7, 1);
  spin.launch(ONE, 50e6);
  add.launch(ONE, other, 1, 1);
  const stream = await gpu.createStream();
  assert.equal(await first(other, { stream }), 2);
  assert.equal(await first(buffer), 7);
});

test('any two calls on a buffer keep their order if either names no stream, placed or backlogged', async (t) => {
  const fixture = await setUp(t);
  const { gpu, add } = fixture;
  const [stream, twin] = await Promise.all([gpu.createStream(), fixture.cuda.open(0)]);
  const [x, other] = await Promise.all([gpu.alloc(4), twin.alloc(4)]);
  const calls = {
    launch: (options) => add.launch({ ...ONE, ...options }, x.at(0), 1, 1),
    read: (options) => x.read(Int32Array, options),
    write: (options) => x.write(Int32Array.of(1), options),
    fill: (options) => x.fill(i32(1), options),
    accept: (options) => x.accept(options),
    copyInto: (options) => x.copyFrom(other, options),
    copyOutOf: (options) => other.copyFrom(x, options),
    across: (options) => x.copyAcross(other, { ...options, sourceStream: options.stream }),
  };
  // Where the first call goes and what it says, and then the second.
  const places = [
    [stream, { stream }, undefined, {}],
    [undefined, {}, stream, { stream }],
  ];
  const defaultOf = (name) => (name === 'copyOutOf' ? twin : gpu).defaultStream;
  const check = async (earlier, later, [held = defaultOf(earlier), a, waiter = defaultOf(later), b], isBacklogged) => {
    const release = await block(fixture, held);
    if (isBacklogged) flood(fixture, held);
    const pending = [calls[earlier](a), calls[later](b)];
    await assert.rejects(waiter.wait({ timeoutMs: 10 }), failure('TIMEOUT'), `${later} overtook ${earlier}`);
    await release();
    await Promise.all([...pending, gpu.wait()]);
  };
  for (const place of places) {
    for (const name of Object.keys(calls)) {
      for (const isBacklogged of [false, true]) {
        await check(name, 'launch', place, isBacklogged);
        await check('launch', name, place, isBacklogged);
      }
    }
  }
});

test('named streams wait neither for each other nor for unnamed work on other buffers', async (t) => {
  const fixture = await setUp(t);
  const { gpu, add, await_flag, set_flag } = fixture;
  const [busy, free] = await Promise.all([gpu.createStream(), gpu.createStream()]);
  const [shared, flags, unrelated] = await Promise.all([gpu.alloc(4), gpu.alloc(8), gpu.alloc(4)]);

  // The kernel that sets the flag shares a buffer and a module with the launches before the one that waits for it.
  add.launch(ONE, shared, 1, 1);
  await_flag.launch({ ...ONE, stream: gpu.defaultStream }, flags, 5e9);
  add.launch(ONE, unrelated, 1, 1);
  add.launch({ ...ONE, stream: free }, shared, 1, 1);
  set_flag.launch({ ...ONE, stream: free }, flags);
  assert.deepEqual([...(await flags.read(Int32Array)), await first(shared)], [1, 1, 2]);

  const release = await block(fixture, busy);
  add.launch({ ...ONE, stream: busy }, shared, 0, 1);
  flood(fixture, busy);
  add.launch({ ...ONE, stream: busy }, shared, 0, 1);
  shared.fill(i32(9), { stream: free });
  assert.deepEqual([await first(shared, { stream: free }), await first(unrelated)], [9, 1]);
  await release();
});

test('a call does not wait for what a stream was given after its buffer had been waited for', async (t) => {
  const fixture = await setUp(t);
  const { gpu, add } = fixture;
  const [buffer, stream, event] = [await gpu.alloc(4), await gpu.createStream(), gpu.createEvent()];
  const whenIdle = () => until(() => gpu.health().busyStreams === 0, 'the GPU is idle');
  const waits = [
    () => stream.wait(),
    () => whenIdle().then(() => stream.wait()),
    () => gpu.wait(),
    () => (event.record({ stream }), event.wait()),
  ];
  for (const [index, wait] of waits.entries()) {
    add.launch({ ...ONE, stream }, buffer, 1, 1);
    await wait();
    const release = await block(fixture, stream);
    assert.equal(await first(buffer), index + 1);
    await release();
  }
});

test("a module's variables are ordered with the launches of its kernels", async (t) => {
  const fixture = await setUp(t);
  const [module, stream] = await Promise.all([fixture.gpu.compile(SOURCE), fixture.gpu.createStream()]);
  const stir = module.kernel('stir');
  fixture.spin.launch({ ...ONE, stream }, 50e6);
  stir.launch({ ...ONE, stream });
  const state = await module.global('state');
  assert.equal(await first(state), 1);

  const release = await block(fixture);
  stir.launch(ONE);
  const read = first(state, { stream });
  await stillWaiting(stream);
  await release();
  assert.equal(await read, 6);
});

test("a variable follows its module's launches on each open's default stream, placed or backlogged", async (t) => {
  const fixture = await setUp(t);
  const [module, twin] = await Promise.all([fixture.gpu.compile(SOURCE), fixture.cuda.open(0)]);
  const [stir, idle] = [module.kernel('stir'), module.kernel('idle')];
  const [state, stream] = await Promise.all([module.global('state'), twin.createStream()]);
  const graph = await twin.record(() => stir.launch(ONE));
  for (const isBacklogged of [false, true]) {
    for (const options of [{}, { stream }]) {
      await state.write(Uint32Array.of(0));
      await fixture.gpu.wait();
      const release = await block(fixture, twin.defaultStream);
      if (isBacklogged) flood(fixture, twin.defaultStream);
      graph.launch();
      // This puts the next launch in a backlog too, but in one that does not wait for the graph.
      if (isBacklogged) (await fixture.gpu.alloc(1 << 20)).write(new Uint8Array(1 << 20));
      idle.launch(ONE);
      const read = first(state, options);
      await stillWaiting(options.stream ?? fixture.gpu.defaultStream);
      await release();
      assert.equal(await read, 1);
    }
  }
});

test('the order is kept after a restart', async (t) => {
  const fixture = await isolated(t);
  const { gpu } = fixture;
  const [old, twin] = await Promise.all([gpu.alloc(4), fixture.cuda.open(0)]);
  fixture.add.launch(ONE, old, 1, 1);
  gpu.abort();
  await gpu.restart();
  await assert.rejects(old.read(Int32Array, { stream: twin.defaultStream }), failure('STALE'));
  const [module, buffer] = await Promise.all([gpu.load(PTX), twin.alloc(4)]);
  module.kernel('spin').launch(ONE, 50e6);
  module.kernel('add').launch(ONE, buffer, 7, 1);
  assert.equal(await first(buffer), 7);
});

// On a real GPU, one of so many streams may share a hardware queue with the one that is held.
test('a buffer forgets the streams that have finished with it, and no others', SIMULATED_ONLY, async (t) => {
  const fixture = await setUp(t);
  const [buffer, held] = await Promise.all([fixture.gpu.alloc(4), fixture.gpu.createStream()]);
  const release = await block(fixture, held);
  fixture.add.launch({ ...ONE, stream: held }, buffer, 7, 1);
  held.close();
  const { usage } = resourceOf(buffer, 'buffer');
  let streams = 0;
  await until(async () => {
    const stream = await fixture.gpu.createStream();
    await first(buffer, { stream });
    stream.close();
    return usage.named.size < ++streams;
  }, 'some are forgotten');
  const read = first(buffer);
  await stillWaiting(fixture.gpu.defaultStream);
  await release();
  assert.equal(await read, 7);
});

/** Makes random calls, none of them awaited, and compares each read with what making them one by one would give. */
async function compareWithModel(fixture, seed) {
  const random = (count) => ((seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) >>> 8) % count;
  const pick = (list) => list[random(list.length)];
  const { gpu, twin, module, named, large } = fixture;
  const [mix, mixPair, stir] = ['mix', 'mix_pair', 'stir'].map((name) => module.kernel(name));
  const buffers = await Promise.all([gpu.alloc(4), gpu.alloc(4), twin.alloc(4), twin.alloc(4), module.global('state')]);
  // `stream` is the one that has been named for it since its latest unnamed use. To name another would be a race.
  const cells = buffers.map((buffer) => ({ buffer, value: 0, stream: undefined }));
  const state = cells[4];
  state.buffer.fill(0);
  const optionsFor = (...used) => {
    const stream = pick([undefined, undefined, ...named]);
    const isSafe = used.every((cell) => [undefined, stream].includes(cell.stream));
    for (const cell of used) cell.stream = isSafe ? stream : undefined;
    return { stream: used[0].stream };
  };
  const pending = [];
  const read = (cell) => {
    const { value } = cell;
    pending.push(first(cell.buffer, optionsFor(cell)).then((got) => assert.equal(got, value)));
  };
  const mixing = (launch) => (to, from) => {
    // Whatever else uses this module's variables follows its launches, but no launch follows another for their sake.
    if (to === state || from === state) return;
    launch({ ...ONE, ...optionsFor(to, from) }, to.buffer, from.buffer);
    to.value = (3 * to.value + from.value + 1) >>> 0;
  };
  const calls = [
    read,
    read,
    mixing((options, to, from) => mix.launch(options, to, from)),
    mixing((options, to, from) => mixPair.launch(options, struct({ to, from: from.at(0) }))),
    (to) => to.buffer.write(Uint32Array.of((to.value = random(1000))), optionsFor(to)),
    (to) => to.buffer.fill(i32((to.value = random(1000))), optionsFor(to)),
    (to, from) => (to.buffer.copyFrom(from.buffer, optionsFor(to, from)), (to.value = from.value)),
    (to, from) => {
      to.buffer.copyAcross(from.buffer, { ...optionsFor(to), sourceStream: optionsFor(from).stream });
      to.value = from.value;
    },
    () => {
      stir.launch({ ...ONE, ...optionsFor(state) });
      state.value = (5 * state.value + 1) >>> 0;
      // An unnamed read stands between this launch and the next.
      state.stream = 'none';
      read(state);
    },
  ];
  const streams = [gpu.defaultStream, twin.defaultStream, ...named];
  for (let step = 0; step < 400; step++) {
    const to = pick(cells);
    pick(calls)(to, pick(cells.filter((cell) => cell !== to)));
    if (random(4) === 0) fixture.spin.launch({ ...ONE, stream: pick(streams) }, 1e6 * random(3));
    if (random(200) === 0) large.buffer.write(large.array, { stream: pick(streams) });
    if (random(8) === 0) await pick([...streams, gpu.defaultStream]).ready();
  }
  cells.forEach(read);
  buffers.forEach((buffer) => buffer.close());
  await Promise.all([...pending, gpu.wait()]);
}

test('random calls give what they would if each were awaited', async (t) => {
  const fixture = await setUp(t);
  const { gpu } = fixture;
  const [twin, module, buffer] = await Promise.all([fixture.cuda.open(0), gpu.compile(SOURCE), gpu.alloc(LARGE)]);
  const named = await Promise.all([gpu.createStream(), gpu.createStream()]);
  const large = { buffer, array: new Uint8Array(LARGE) };
  for (let seed = 1; seed <= 8; seed++) {
    await t.test(`seed ${seed}`, () => compareWithModel({ ...fixture, twin, module, named, large }, seed));
  }
});
