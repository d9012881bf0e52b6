'use strict';

const assert = require('node:assert/strict');
const { getEventListeners } = require('node:events');
const fs = require('node:fs/promises');
const { test } = require('node:test');
const { native } = require('../lib/addon/native');
const { LARGE, ONE, PTX, SIMULATED_ONLY, SPIN_NS } = require('./support');
const { block, countThreads, failure, flood, inChild, setUp, until } = require('./support');

test('a timeout or an abort ends the wait and loses nothing', async (t) => {
  const fixture = await setUp(t);
  const buffer = await fixture.gpu.alloc(4);
  const release = await block(fixture);
  fixture.add.launch(ONE, buffer, 3, 1);
  await assert.rejects(fixture.gpu.wait({ timeoutMs: 0 }), failure('TIMEOUT'));
  await assert.rejects(buffer.read(Int32Array, { timeoutMs: 10 }), failure('TIMEOUT', /the read .* 10 ms/));
  await assert.rejects(fixture.gpu.wait({ signal: AbortSignal.abort('early') }), (reason) => reason === 'early');
  const controller = new AbortController();
  const waiting = fixture.gpu.wait({ signal: controller.signal, timeoutMs: Infinity });
  controller.abort('late');
  await assert.rejects(waiting, (reason) => reason === 'late');

  const { signal } = new AbortController();
  const read = buffer.read(Int32Array, { signal });
  await release();
  assert.deepEqual([...(await read)], [3]);
  assert.deepEqual(getEventListeners(signal, 'abort'), []);
});

test('a wait covers only the work before it', async (t) => {
  const fixture = await setUp(t);
  const flags = await fixture.gpu.alloc(8);
  const side = await fixture.gpu.createStream();
  const release = await block(fixture);
  flood(fixture);
  const waits = [fixture.gpu.wait(), fixture.gpu.defaultStream.wait()];
  fixture.await_flag.launch({ ...ONE, stream: fixture.gpu.defaultStream }, flags, SPIN_NS);
  await release();
  await Promise.all(waits);
  fixture.set_flag.launch({ ...ONE, stream: side }, flags);
  assert.deepEqual([...(await flags.read(Int32Array))], [1, 1]);
});

test('many waits and stuck loads hold up neither files nor other calls', async (t) => {
  const fixture = await setUp(t);
  const release = await block(fixture);
  const waits = Array.from({ length: 1000 }, () => fixture.gpu.wait());
  const loads = Array.from({ length: 12 }, () => fixture.gpu.load(PTX));
  assert.match(await fs.readFile(__filename, 'utf8'), /stuck loads/);
  assert.equal((await fixture.gpu.alloc(4)).byteLength, 4);
  await release();
  await Promise.all([...waits, ...loads]);
});

test('a result that comes after its call was aborted is closed', async (t) => {
  const { gpu } = await setUp(t);
  const close = t.mock.method(native, 'close');
  const controller = new AbortController();
  const allocating = gpu.alloc(1 << 20, { signal: controller.signal });
  controller.abort();
  await assert.rejects(allocating, { name: 'AbortError' });
  await until(() => close.mock.calls.some(({ result }) => result), 'a handle is closed');
  await until(async () => (await gpu.memory()).bufferBytes === 0, 'the buffer is freed');
});

test('an allocation gives one buffer, whether it ends before, at or after the end of its poll', async (t) => {
  const { cuda, gpu } = await setUp(t);
  const { alloc } = native;
  const polls = [0, 1, 2, 5, 10, 20, 50, 60e6];
  const made = t.mock.method(native, 'alloc', (...args) => alloc(...args.with(-1, polls[made.mock.callCount() % 8])));
  for (let i = 0; i < 400; i++) (await gpu.alloc(4, { zeroed: false })).close();
  const results = (poll) => made.mock.calls.filter((_, i) => polls[i % 8] === poll).map(({ result }) => result);
  assert(results(0).every((id) => id === null) && results(60e6).every((id) => typeof id === 'bigint'));
  assert.deepEqual(cuda.handles().filter(({ kind }) => kind === 'buffer'), []);
});

test('an upload that fails frees its buffer', async (t) => {
  const fixture = await setUp(t);
  const release = await block(fixture);
  await assert.rejects(fixture.gpu.upload(new Uint8Array(LARGE), { timeoutMs: 200 }), failure('TIMEOUT'));
  await release();
  await until(async () => (await fixture.gpu.memory()).bufferBytes === 0, 'the buffer is freed');
});

test('a loop of calls that finish at once still lets the event loop turn', async (t) => {
  const { gpu } = await setUp(t);
  const buffer = await gpu.alloc(0);
  const quick = [() => gpu.wait(), () => gpu.defaultStream.ready(), () => buffer.write(new Uint8Array(0))];
  for (const call of [...quick, async () => (await gpu.alloc(4)).close()]) {
    await gpu.wait();
    let fired = false;
    setTimeout(() => (fired = true), 10);
    for (let calls = 0; !fired; calls++) {
      assert(calls < 1e6, 'the timer never fired');
      await call();
    }
  }
});

test('a wait polls for longer only while waits are brief', () =>
  inChild(
    async ({ assert }) => {
      // A clock that only the polls move, by 10 µs each.
      let now = 0;
      require(process.env.LIB + '/base/builtins').clockMs = () => now;
      require(process.env.LIB + '/base/slice').sliceLeftUs = () => 1;
      delete require.cache[require.resolve(process.env.LIB + '/addon/poll')];
      const { noteWakeUp, poll } = require(process.env.LIB + '/addon/poll');
      const isLong = (sleptMs) => {
        const start = now;
        poll(() => void (now += 0.01));
        const polled = now - start;
        now += sleptMs;
        noteWakeUp();
        return polled > 0.4;
      };
      const sleptMs = [...Array(7).fill(0.1), 1, ...Array(20).fill(0.1)];
      assert.deepEqual(sleptMs.flatMap((ms, index) => (isLong(ms) ? index : [])), [16, 25]);
    },
    { env: { LIB: require('node:path').join(__dirname, '../lib') } },
  ));

test('long copies share one slice of each turn, and take it in rotation', async (t) => {
  const { gpu } = await setUp(t);
  const make = () => Promise.all([gpu.alloc(4), gpu.createStream()]);
  const targets = await Promise.all([make(), make(), make()]);
  let turn = 0;
  const count = () => (ticker = setImmediate(count), turn++);
  let ticker = setImmediate(count);
  t.after(() => clearImmediate(ticker));
  // The first steps stand in for those of a long copy: each uses up its slice, and gets nowhere.
  const { stepTransfer } = native;
  const steps = [];
  t.mock.method(native, 'stepTransfer', (id, array, bytes, sliceUs) => {
    if (steps.length === 12) return stepTransfer(id, array, bytes, sliceUs);
    assert(sliceUs <= 2001);
    steps.push({ id, turn });
    for (const end = performance.now() + 2.1; performance.now() < end; );
    return 0;
  });
  await Promise.all(targets.map(([buffer, stream]) => buffer.write(Int32Array.of(1), { stream })));
  assert(new Set(steps.map((step) => step.turn)).size >= 11);
  assert.equal(new Set(steps.map((step) => step.id)).size, 3);
});

test('the threads are few, and end when idle', async (t) => {
  const { gpu } = await setUp(t);
  await until(() => countThreads('cuhold-node') === 0, 'the threads end');
  const start = performance.now();
  const allocating = Array.from({ length: 200 }, () => gpu.alloc(4));
  await allocating[0];
  const threads = countThreads('cuhold-node');
  // Four more may start for each 10 ms that calls are stuck, as they may be on a busy GPU.
  const most = 5 + 4 * Math.ceil((performance.now() - start) / 10);
  assert(threads > 0 && threads <= most, `${threads} threads`);
  await Promise.all(allocating);
});

test('a shutdown that times out says what remains, and settles every promise', async (t) => {
  const fixture = await setUp(t);
  const buffer = await fixture.gpu.alloc(4);
  fixture.spin.launch(ONE, 1.5e9);
  const forever = { timeoutMs: Infinity };
  const pending = [fixture.gpu.wait(forever), buffer.read(Int32Array, forever)];
  flood(fixture);
  pending.push(fixture.gpu.wait(forever));
  const refused = pending.map((promise) => assert.rejects(promise, failure('CLOSED')));
  const error = await fixture.cuda.shutdown({ timeoutMs: 10 }).catch((error) => error);
  assert.equal(error.code, 'CUHOLD_ERR_TIMEOUT');
  assert(error.report.remaining > 0);
  await Promise.all(refused);
  assert.equal((await fixture.cuda.shutdown()).remaining, 0);
});

test('a call that the driver never answers times out, and the process still ends', SIMULATED_ONLY, () =>
  inChild(
    async ({ assert, cuhold, failure }) => {
      const gpu = await cuhold.init().open(0);
      await assert.rejects(gpu.memory({ timeoutMs: 200 }), failure('TIMEOUT', /the memory query did not finish/));
    },
    { env: { CUHOLD_SIM_INJECT: 'cuMemGetInfo_v2:1:0:hang' } },
  ),
);

test('a launch that the driver refuses is reported by the next wait, once', SIMULATED_ONLY, () =>
  inChild(
    async ({ ONE, assert, failure, open }) => {
      const { gpu, nothing } = await open();
      nothing.launch(ONE);
      await assert.rejects(gpu.wait(), failure('DRIVER'));
      await gpu.wait();
    },
    { env: { CUHOLD_SIM_INJECT: 'cuLaunchKernel:1:701:once' } },
  ),
);

test('a launch that the driver refuses does not cost a backlogged call its place', SIMULATED_ONLY, () =>
  inChild(
    async ({ ONE, assert, failure, open }) => {
      const { gpu, add, spin } = await open();
      const buffer = await gpu.alloc(4);
      spin.launch(ONE, 200e6);
      for (let i = 0; i < 8000; i++) add.launch(ONE, buffer, 1, 1);
      await assert.rejects(gpu.wait(), failure('DRIVER'));
      buffer.accept();
      assert.deepEqual([...(await buffer.read(Int32Array))], [7999]);
    },
    { env: { CUHOLD_SIM_INJECT: 'cuLaunchKernel:2:701:once' } },
  ),
);

test('shutdownSync() drops the backlog, and settles every promise', async (t) => {
  const fixture = await setUp(t);
  const buffer = await fixture.gpu.alloc(4);
  assert.throws(() => fixture.cuda.shutdownSync({ timeoutMs: -1 }), failure('INVALID_ARGUMENT', /timeoutMs/));
  fixture.spin.launch(ONE, 50e6);
  flood(fixture);
  const pending = [buffer.read(Int32Array), fixture.gpu.alloc(4)];
  assert.equal(fixture.cuda.shutdownSync({ timeoutMs: Infinity }).remaining, 0);
  await Promise.all(pending.map((promise) => assert.rejects(promise, failure('CLOSED'))));
  assert.equal(fixture.cuda.shutdownSync().leftOpen, 0);
});
