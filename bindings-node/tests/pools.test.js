'use strict';
// Runs once: a pool's members are workers in every mode but 'in-process'.

const assert = require('node:assert/strict');
const { getEventListeners } = require('node:events');
const { performance } = require('node:perf_hooks');
const { test } = require('node:test');
const { setImmediate: nextTurn } = require('node:timers/promises');

// cuhold keeps the clock that it finds as it is loaded.
const clock = { now: performance.now.bind(performance) };
performance.now = () => clock.now();
const { ONE, SIMULATED_ONLY, assertReleased, cuhold, failure, inChild, pattern, pooled, until } = require('./support');

const { f32, f64, i32, i64, input, output, scalar, scratch, u64 } = cuhold;
const invalid = (message) => failure('INVALID_ARGUMENT', message);
const cancelled = failure('CANCELLED');

async function setUp(t, poolOptions, options) {
  const fixture = await pooled(poolOptions, options);
  t.after(() => (fixture.pool.cancel(), fixture.cuda.shutdown({ timeoutMs: 0 }).catch(() => fixture.cuda.shutdown())));
  return fixture;
}

for (const mode of ['in-process', 'isolated']) {
  test(`${mode}: each of many runs gets its own result, through a backlog that ready() keeps short`, async (t) => {
    const { pool, echo } = await setUp(t, { queueLimit: 8, workersPerGpu: 2 }, { mode });
    const runs = [];
    let longest = 0;
    for (let i = 0; i < 500; i++) {
      runs.push(echo(i));
      longest = Math.max(longest, pool.describe().backlog);
      if (i % 50 === 49) await pool.ready();
    }
    assert.deepEqual(await Promise.all(runs), [...runs.keys()]);
    assert(longest <= 50, `the backlog reached ${longest}`);
    const counts = { leftOut: 0, backlog: 0, waiting: 0, running: 0, succeeded: 500, failed: 0, retried: 0 };
    assert.deepEqual(pool.describe(), { members: 2, losses: 0, restarts: 0, ...counts });
    assert.deepEqual(pool.health().map((it) => [it.state, it.mode]), Array(2).fill(['healthy', mode]));
  });
}

test('a run has its own grids, and its outputs are the arrays given or new ones', async (t) => {
  const { pool } = await setUp(t);
  const job = pool.createJob([
    { kernel: 'shape', grid: 1, block: [2, 1, 2], args: [output(0)] },
    { kernel: 'add', grid: 1, block: 4, args: [output(1), scalar(0), i32(3)] },
  ]);
  const given = new Uint32Array(7);
  const [shape, sums] = await job.run({ outputs: [given, 16], scalars: [i32(-5)], grids: [[2, 3], 1] });
  assert.equal(shape, given);
  assert.deepEqual([...shape, ...new Int32Array(sums.buffer)], [2, 3, 1, 2, 1, 2, 24, -5, -5, -5, 0]);
  assert.deepEqual(await pool.createJob([{ kernel: 'nothing', ...ONE }]).run(), []);
});

test('a plain number takes the type that the kernel declares, in a step and in a run', async (t) => {
  const { pool } = await setUp(t);
  const echoing = (args) => pool.createJob([{ kernel: 'echo', ...ONE, args: [output(0), ...args] }]);
  const run = async (job, scalars) => (await job.run({ outputs: [32], scalars }))[0];
  // No step takes scalar 1.
  const general = echoing([0, 2, 3, 4].map((index) => scalar(index)));
  const runGeneral = ([first, ...rest]) => run(general, [first, 0.5, ...rest]);
  for (const [plain, typed] of [
    [[-7, -(2 ** 40), 0.1, 0.1], [i32(-7), i64(-(2 ** 40)), f32(0.1), f64(0.1)]],
    [[2 ** 32 - 1, 2n ** 64n - 2n, 3, 4], [i32(-1), i64(-2), f32(3), f64(4)]],
  ]) {
    const expected = await run(echoing(typed));
    assert.deepEqual(await run(echoing(plain)), expected);
    assert.deepEqual(await runGeneral(plain), expected);
    assert.deepEqual(await runGeneral(typed), expected);
  }
  for (const [index, value, message] of [
    [0, 2 ** 32, '4294967296.*i32 or u32'],
    [0, 1.5, 'the number 1.5.*holds integers'],
    [0, '1', 'expected a number'],
    [1, 2 ** 53, 'a BigInt'],
    [2, 1e39, 'f32.*overflow'],
    [3, 1n, 'the integer 1.*f64'],
  ]) {
    const args = [0, 0, 0, 0].with(index, value);
    assert.throws(() => echoing(args), invalid(new RegExp(`index ${index + 1}.*"echo".*${message}`)));
    await assert.rejects(runGeneral(args), invalid(new RegExp(`scalar ${index && index + 1}[ :].*${message}`)));
  }
});

/** Waits until the first word of the array is filled and the last is not. */
async function partlyFilled(array) {
  for (const end = Date.now() + 60_000; array[0] === -1; await nextTurn()) assert(Date.now() < end, 'no output');
  assert.equal(array.at(-1), -1, 'the output was copied in one turn of the loop');
}

test('outputs that are copied in pieces are whole and in order', async (t) => {
  const { pool } = await setUp(t);
  const copying = `.version 8.0 .target sm_52 .address_size 64
    .visible .entry sample(.param .u64 from, .param .u64 to) { .reg .b64 %a<4>; .reg .b32 %r<2>;
      ld.param.u64 %a0, [from]; ld.param.u64 %a1, [to]; mov.u32 %r0, %tid.x; mul.wide.u32 %a2, %r0, 4100;
      add.u64 %a0, %a0, %a2; add.u64 %a1, %a1, %a2; ld.global.u32 %r1, [%a0]; st.global.u32 [%a1], %r1; ret; }`;
  await pool.load(copying);
  const sample = (to) => ({ kernel: 'sample', grid: 1, block: 256, args: [input(0), output(to)] });
  const job = pool.createJob([sample(0), sample(2)]);
  const bytes = 255 * 4100 + 4;
  const expected = Uint32Array.from({ length: bytes / 4 }, (_, i) => (i % 1025 === 0 ? i : 0));
  const given = new Uint32Array(bytes / 4 + 2).fill(7);
  const view = given.subarray(1, -1);
  const [first, empty, last] = await job.run({ inputs: [pattern(bytes)], outputs: [view, 0, bytes] });
  assert.equal(first, view);
  assert.deepEqual([given[0], given.at(-1), empty.length], [7, 7, 0]);
  for (const { buffer, byteOffset } of [first, last]) {
    assert(Buffer.from(buffer, byteOffset, bytes).equals(Buffer.from(expected.buffer)));
  }
});

test('a large output lets the loop turn, and its run can end meanwhile', async (t) => {
  const { cuda, pool, echo } = await setUp(t);
  const job = pool.createJob([{ kernel: 'add', ...ONE, args: [output(0), 5, 1] }]);
  const out = new Int32Array(5 << 20);
  // On this clock a slice has time for one piece, however fast the machine is.
  let now = performance.now();
  t.mock.method(clock, 'now', () => (now += 1.5));
  const start = async (options) => {
    out[0] = out[out.length - 1] = -1;
    const run = job.run({ outputs: [out], ...options });
    await partlyFilled(out);
    return { run };
  };
  const whole = await start();
  await pool.ready();
  assert.deepEqual([out[0], out.at(-1)], [5, 0]);
  assert.equal((await whole.run)[0], out);

  const controller = new AbortController();
  const aborted = await start({ signal: controller.signal });
  controller.abort(new Error('enough'));
  await assert.rejects(aborted.run, /enough/);
  await pool.ready();
  assert.equal(out.at(-1), -1);

  const detached = await start();
  structuredClone(0, { transfer: [out.buffer] });
  await assert.rejects(detached.run, invalid(/detached/));
  assert.equal(await echo(3), 3);
  await cuda.shutdown();
});

test('bad pools, jobs and runs are refused, with the reason', async (t) => {
  const { cuda, pool, echo } = await setUp(t);
  await assert.rejects(cuda.createPool({ ordinals: [] }), invalid(/ordinals/));
  await assert.rejects(cuda.createPool({ inFlight: 0 }), invalid(/inFlight/));
  await assert.rejects(pool.load('rubbish'), failure('COMPILE'));
  const add = (...args) => pool.createJob([{ kernel: 'add', ...ONE, args }]);
  assert.throws(() => pool.createJob([]), invalid(/step/));
  assert.throws(() => pool.createJob([{ kernel: 'absent', ...ONE }]), invalid(/absent/));
  assert.throws(() => add(input(0), 1, 1, 1), invalid(/step at index 0.*3 arguments/));
  assert.throws(() => add(input(0), f32(1), i32(1)), invalid(/f32/));
  const foreign = await (await cuda.createPool({ ordinals: [0] })).constant(new Uint8Array(4));
  assert.throws(() => add(foreign, i32(1), i32(1)), invalid(/another pool/));
  const job = add(scratch(0), scalar(0), i32(1));
  for (const [options, message] of [
    [{ scalars: [i32(1)] }, /1 scratch buffers/],
    [{ scratch: [-1], scalars: [i32(1)] }, /scratch buffer's size/],
    [{ scratch: [4], scalars: [f64(1)] }, /scalar 0 .* is f64/],
    [{ scratch: [4], scalars: [i64(1), i32(1)] }, /1 scalars/],
    [{ scratch: [4], scalars: [1, 1] }, /1 scalars/],
    [{ scratch: [4], scalars: [i32(1)], grids: [0] }, /grid/],
    [{ inputs: new Uint8Array(1) }, /inputs must be an array/],
    [{ inputs: ['text'] }, /an input/],
    [{ input: [] }, /no option/],
  ]) {
    await assert.rejects(job.run(options), invalid(message));
  }
  assert.equal(await echo(7), 7);
});

test('a signal, a deadline and cancel() each end their own runs, queued or backlogged', async (t) => {
  const { pool, echo, spin } = await setUp(t, { queueLimit: 4, inFlight: 1 }, { mode: 'isolated' });
  const stuck = spin();
  const controller = new AbortController();
  const aborted = Array.from({ length: 20 }, (_, i) => echo(i, { signal: controller.signal }));
  assert.equal(pool.describe().backlog, 17);
  assert.equal(getEventListeners(controller.signal, 'abort').length, 1);
  controller.abort(new Error('enough'));
  await Promise.all(aborted.map((run) => assert.rejects(run, /enough/)));
  assert.equal(getEventListeners(controller.signal, 'abort').length, 0);
  const { backlog, waiting, running } = pool.describe();
  assert.deepEqual([backlog, waiting + running], [0, 1]);
  await pool.ready();
  await assert.rejects(echo(1, { signal: controller.signal }), /enough/);
  await Promise.all([20, 1].map((timeoutMs) => assert.rejects(echo(1, { timeoutMs }), failure('TIMEOUT'))));

  const rest = Array.from({ length: 3 + 16384 }, () => echo(0).catch(({ code }) => code));
  await assert.rejects(echo(0), failure('OUT_OF_MEMORY', /pool.ready/));
  await assert.rejects(pool.ready({ timeoutMs: 1 }), failure('TIMEOUT'));
  pool.cancel();
  await assert.rejects(stuck, cancelled);
  assert.deepEqual(new Set(await Promise.all(rest)), new Set([cancelled.code]));
});

test('a run that is stuck does not hold back the results of later ones', async (t) => {
  const { pool, echo, spin } = await setUp(t, { workersPerGpu: 2, inFlight: 1 }, { mode: 'isolated' });
  const stuck = spin();
  assert.deepEqual(await Promise.all([1, 2, 3].map((i) => echo(i))), [1, 2, 3]);
  pool.cancel();
  await assert.rejects(stuck, cancelled);
});

test('a result that came while the loop was busy is not lost to a deadline that passed meanwhile', async (t) => {
  const { pool, echo } = await setUp(t);
  // From here, timers come before the next look for results.
  await nextTurn();
  const run = echo(7, { timeoutMs: 1 });
  const late = Date.now() + 5;
  while (pool.describe().succeeded === 0 || Date.now() < late) assert(Date.now() < late + 60_000, 'no result');
  assert.equal(await run, 7);
});

test('runs are polled at first, and watched once no result has come for a while', async (t) => {
  const { cuda, pool, echo, spin } = await setUp(t, {}, { mode: 'isolated' });
  const watches = () => cuda.handles().filter(({ kind }) => kind === 'watch').length;
  let now = performance.now();
  t.mock.method(clock, 'now', () => now);
  assert.equal(await echo(1), 1);
  const stuck = [spin(), spin()];
  for (let turn = 0; turn < 5; turn++) await nextTurn();
  assert.equal(watches(), 0);
  now += 1;
  await nextTurn();
  assert.equal(watches(), 2);
  pool.cancel();
  await Promise.all(stuck.map((run) => assert.rejects(run, cancelled)));
});

test('a run that is awaited singly is polled for longer, unless the one before was slow', async (t) => {
  const { cuda, pool, spin } = await setUp(t, {}, { mode: 'isolated' });
  let now = performance.now();
  t.mock.method(clock, 'now', () => now);
  async function watchesAfter(ms) {
    await nextTurn();
    now += ms;
    await nextTurn();
    return cuda.handles().filter(({ kind }) => kind === 'watch').length;
  }
  const slow = pool.createJob([{ kernel: 'spin', ...ONE, args: [u64(1e9)] }]).run();
  assert.equal(await watchesAfter(0.5), 0);
  assert.equal(await watchesAfter(0.6), 1);
  await slow;
  const stuck = spin();
  assert.equal(await watchesAfter(0.1), 1);
  pool.cancel();
  await assert.rejects(stuck, cancelled);
});

test('an output that is taken away fails its run alone, and an input is not missed', async (t) => {
  const { pool, echo } = await setUp(t, { queueLimit: 1 });
  const job = pool.createJob([{ kernel: 'add', ...ONE, args: [output(0), i32(1), i32(1)] }]);
  const reader = pool.createJob([{ kernel: 'add', ...ONE, args: [input(0), i32(1), i32(1)] }]);
  const slow = pool.createJob([{ kernel: 'spin', ...ONE, args: [u64(2e8)] }]).run();
  const [from, to] = [new Int32Array(100), new Int32Array(100)];
  const runs = [job.run({ outputs: [to] }), reader.run({ inputs: [from] })];
  structuredClone(0, { transfer: [from.buffer, to.buffer] });
  await Promise.all([slow, assert.rejects(runs[0], invalid(/detached/)), runs[1]]);
  assert.equal(await echo(3), 3);
});

test('a run that faults fails alone, and those beside it succeed', async (t) => {
  const { pool, echo } = await setUp(t, { tries: 1 }, { mode: 'isolated' });
  const before = [echo(0), echo(1)];
  const guilty = pool.createJob([{ kernel: 'poke', ...ONE, args: [u64(8)] }]).run();
  const innocent = Promise.all([...before, echo(2), echo(3)]);
  await assert.rejects(guilty, failure('DEVICE_LOST'));
  assert.deepEqual(await innocent, [0, 1, 2, 3]);
  assert.equal(pool.describe().failed, 1);
  await until(() => pool.health()[0].restarts > 0, 'the member has restarted');
});

test('runs finish after a close, and before a shutdown ends', async () => {
  const { cuda, pool, job, echo } = await pooled({ queueLimit: 2 });
  const runs = Array.from({ length: 20 }, (_, i) => echo(i));
  pool.close();
  runs.push(echo(20));
  job.close();
  assert.throws(() => pool.describe(), failure('CLOSED'));
  await assert.rejects(echo(0), failure('CLOSED'));
  await cuda.shutdown();
  assert.deepEqual(await Promise.all(runs), [...runs.keys()]);
});

test('a shutdown that cannot wait cancels the runs', async () => {
  for (const how of ['shutdown', 'shutdownSync']) {
    const { cuda, echo, spin } = await pooled({ queueLimit: 2, inFlight: 1 }, { mode: 'isolated' });
    const runs = [spin(), echo(1), echo(2), echo(3)].map((run) => assert.rejects(run, cancelled));
    await Promise.allSettled([cuda[how]({ timeoutMs: 0 })]);
    await Promise.all(runs);
  }
});

test('pending runs keep Node.js alive, and an idle pool does not', async () => {
  const result = await inChild(async ({ ONE, assert, cuhold, pooled }) => {
    const { pool, echo } = (globalThis.kept = await pooled({ queueLimit: 2 }, { callTimeoutMs: 1e9 }));
    await pool.createJob([{ kernel: 'spin', ...ONE, args: [cuhold.u64(1e8)] }]).run();
    assert.deepEqual(await Promise.all([0, 1, 2, 3].map((i) => echo(i))), [0, 1, 2, 3]);
  });
  assertReleased(result);
});

test('a Worker can be terminated with runs pending', SIMULATED_ONLY, () =>
  inChild(async ({ assert, inWorker, once, pooled }) => {
    const worker = inWorker(async ({ parentPort, pooled }) => {
      const { echo } = await pooled();
      await echo(0);
      parentPort.postMessage('busy');
      for (;;) await Promise.all(Array.from({ length: 100 }, (_, i) => echo(i)));
    });
    await once(worker, 'message');
    await worker.terminate();
    assert.equal(await (await pooled()).echo(5), 5);
  }),
);
