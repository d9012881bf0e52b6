'use strict';
// A pool's constants and objects, and replacing its code.
// Runs once, because it names its own modes.

const { test } = require('node:test');
const { native } = require('../lib/addon/native');
const { ONE, SAMPLE, assert, cuhold, failure, inChild, pattern, pooled, stop, until } = require('./support');

const { output } = cuhold;
const invalid = (message) => failure('INVALID_ARGUMENT', message);
/** More pieces than are unfinished at once, and a short last one. */
const BYTES = (12 << 20) + 8;
const HEADER = '.version 8.0 .target sm_52 .address_size 64';
const PAIR = `${HEADER} .visible .entry pair(.param .u64 to, .param .u64 a, .param .u64 b) {
  .reg .b64 %a<2>; .reg .b32 %r; ld.param.u64 %a0, [to];
  ld.param.u64 %a1, [a]; ld.global.u32 %r, [%a1]; st.global.u32 [%a0], %r;
  ld.param.u64 %a1, [b]; ld.global.u32 %r, [%a1]; st.global.u32 [%a0+4], %r; ret; }`;
const giving = (n) => `${HEADER} .visible .entry give(.param .u64 to) {
  .reg .b64 %a; ld.param.u64 %a, [to]; st.global.u32 [%a], ${n}; ret; }`;
const all = (n) => new Int32Array(BYTES / 4).fill(n);
const run = async (job, n = 2) => [...(await job.run({ outputs: [new Int32Array(n)] }))[0]];

async function setUp(t, poolOptions, options) {
  const { cuda, pool } = await pooled(poolOptions, { mode: 'isolated', ...options });
  t.after(() => cuda.shutdown());
  await pool.load(PAIR);
  /** A job that gives a constant's first and last words. */
  const ends = (constant) =>
    pool.createJob([{ kernel: 'pair', ...ONE, args: [output(0), constant, constant.at(constant.byteLength - 4)] }]);
  const pause = () => stop(pool.health()[0].workerPid);
  return { cuda, pool, ends, pause, held: () => pool.health()[0].durableBytes };
}

/** Gives a function that lists the sizes of the pieces that the library has taken. */
function countPieces(t) {
  const { mock } = t.mock.method(native, 'poolWriteConstant');
  return () => mock.calls.flatMap((call) => (call.result ? call.arguments[5] : []));
}

for (const mode of ['in-process', 'isolated']) {
  test(`${mode}: a constant is made from an array or a size, and addressed in parts`, async (t) => {
    const { pool, ends } = await setUp(t, { workersPerGpu: 2 }, { mode });
    const [large, zeros] = await Promise.all([pool.constant(pattern(BYTES + 4).subarray(4)), pool.constant(8)]);
    assert.deepEqual([await run(ends(large)), await run(ends(zeros))], [[1, BYTES / 4], [0, 0]]);
    const part = large.at(2 << 20);
    assert.deepEqual([large.byteLength, part.constant === large, part.byteOffset], [BYTES, true, 2 << 20]);
    const job = pool.createJob([{ kernel: 'pair', ...ONE, args: [output(0), part, large.at(8)] }]);
    assert.deepEqual(await run(job), [(1 << 19) + 1, 3]);
    await (await pool.constant(new Uint8Array(0))).write(new Uint8Array(0));
  });

  for (const queueLimit of [1, 1024]) {
    test(`${mode}, queue of ${queueLimit}: a write that nobody awaits comes between the runs around it`, async (t) => {
      const { pool, ends } = await setUp(t, { queueLimit, workersPerGpu: 2 }, { mode });
      const constant = await pool.constant(BYTES);
      const [job, small] = [ends(constant), new Int32Array(1)];
      const [runs, writes, expected] = [[], [], []];
      for (let i = 1; i <= 3; i++) {
        writes.push(constant.write(all(i)));
        runs.push(run(job), run(job));
        writes.push(constant.write(small.fill(-i), { byteOffset: BYTES - 4 }));
        runs.push(run(job));
        expected.push([i, i], [i, i], [i, -i]);
      }
      small.fill(0);
      constant.close();
      pool.close();
      assert.deepEqual((await Promise.all([Promise.all(runs), ...writes]))[0], expected);
    });
  }
}

test('a write goes in small pieces, few at once; at its deadline it is dropped, or else completed', async (t) => {
  const { pool, ends, pause } = await setUp(t);
  const constant = await pool.constant(BYTES);
  const [job, pieces, resume] = [ends(constant), countPieces(t), await pause()];
  const [controller, array] = [new AbortController(), all(1)];
  const begun = constant.write(array, { signal: controller.signal });
  await until(() => pieces().length > 0, 'the write has begun');
  await assert.rejects(constant.write(all(2), { timeoutMs: 100 }), failure('TIMEOUT'));
  const placed = pieces();
  controller.abort();
  await assert.rejects(begun, { name: 'AbortError' });
  array.fill(9);
  pool.cancel();
  resume();
  assert.deepEqual(await run(job), [1, 1]);
  assert(placed.length <= 4 && placed.every((bytes) => bytes <= 2 << 20), String(placed));
});

test('a write comes through a killed worker whole', async (t) => {
  const { pool, ends, pause } = await setUp(t);
  const constant = await pool.constant(BYTES);
  const [job, pieces] = [ends(constant), countPieces(t)];
  await pause();
  const writing = constant.write(all(1));
  await until(() => pieces().length > 1, 'the write has begun');
  process.kill(pool.health()[0].workerPid, 'SIGKILL');
  assert.deepEqual(await Promise.all([run(job), writing]), [[1, 1], undefined]);
});

test('an array that is taken away changes nothing or, half-way, makes the constant stale', async (t) => {
  const { pool, ends, pause, held } = await setUp(t);
  const detach = (array) => structuredClone(0, { transfer: [array.buffer] });
  const early = (call, array = all(1)) => [call(array), detach(array)][0];
  await assert.rejects(early((array) => pool.constant(array)), invalid(/detached/));
  await until(() => held() === 0, 'the constant is freed');
  const constant = await pool.constant(BYTES);
  await assert.rejects(early((array) => constant.write(array)), invalid(/detached/));
  await pool.loadLibrary(SAMPLE);
  const model = await pool.object('make_model', [constant, '', '']);
  const [job, indirect] = [ends(constant), pool.createJob([{ function: 'weight', args: [model] }])];
  assert.deepEqual(await run(job), [0, 0]);

  const [pieces, resume, array] = [countPieces(t), await pause(), all(1)];
  const stale = failure('STALE', /half-written.*detached/);
  const pending = [assert.rejects(constant.write(array), invalid(/detached/)), assert.rejects(run(job), stale)];
  await until(() => pieces().length > 0, 'the write has begun');
  detach(array);
  resume();
  await Promise.all(pending);
  for (const call of [indirect.run(), constant.write(all(1)), pool.object('make_session', [model])]) {
    await assert.rejects(call, stale);
  }
});

test('an array that has shrunk by the deadline makes the constant stale', async (t) => {
  const { pool, ends, pause } = await setUp(t);
  const constant = await pool.constant(BYTES);
  const [job, pieces, resume] = [ends(constant), countPieces(t), await pause()];
  const [controller, memory] = [new AbortController(), new ArrayBuffer(BYTES + 4, { maxByteLength: BYTES + 4 })];
  const writing = constant.write(new Uint8Array(memory, 4, BYTES), { signal: controller.signal });
  await until(() => pieces().length === 4, 'the write waits');
  memory.resize(BYTES);
  controller.abort();
  await assert.rejects(writing, { name: 'AbortError' });
  resume();
  await assert.rejects(run(job), failure('STALE', /shrunk/));
});

test('an object is made after the writes so far', async (t) => {
  const { pool } = await setUp(t);
  await pool.loadLibrary(SAMPLE);
  const constant = await pool.constant(BYTES);
  const make = t.mock.method(native, 'poolObject');
  const writing = constant.write(all(7));
  const making = pool.object('make_model', [constant.at(4), '', '']);
  assert.equal(make.mock.callCount(), 0);
  constant.close();
  const [model] = await Promise.all([making, writing]);
  assert.deepEqual(await run(pool.createJob([{ function: 'put_weight', args: [model, output(0)] }]), 1), [7]);
});

test('a closed constant or object is refused to new jobs, and freed after those that use it', async (t) => {
  const { pool, ends, held } = await setUp(t);
  await pool.loadLibrary(SAMPLE);
  const constant = await pool.constant(Int32Array.of(1, 2));
  const model = await pool.object('make_model', [constant, '', '']);
  const step = { function: 'put_weight', args: [model, output(0)] };
  const jobs = [ends(constant), pool.createJob([step])];
  for (const thing of [constant, model, constant, model]) thing[Symbol.dispose]();
  assert.throws(() => ends(constant), failure('CLOSED', /the constant was closed/));
  assert.throws(() => pool.createJob([step]), failure('CLOSED', /the object was closed/));
  await assert.rejects(constant.write(Int32Array.of(1)), failure('CLOSED', /the constant/));
  assert.deepEqual([await run(jobs[0]), await run(jobs[1], 1), held()], [[1, 2], [1], 8]);
  for (const job of jobs) job.close();
  await until(() => held() === 0, 'the constant is freed');
});

test('a constant that its caller gave up on is freed', async (t) => {
  const { pool, held } = await setUp(t);
  const controller = new AbortController();
  // The library has made it by the time that it is asked to stop.
  t.mock.method(native, 'cancelCall', () => {});
  const { mock } = t.mock.method(native, 'poolCloseIndex');
  const making = pool.constant(8, { signal: controller.signal });
  controller.abort();
  await assert.rejects(making, { name: 'AbortError' });
  // The collector may close the constants of earlier tests' pools at any time.
  const closes = () => mock.calls.filter((call) => call.arguments[0] === pool.id).length;
  await until(() => closes() > 0 && held() === 0, 'the constant is freed');
  assert.equal(closes(), 1);
});

test('dropped constants are collected; one that is kept keeps its pool from that, but not from close()', () =>
  inChild(async ({ assert, cuhold, failure, isRunning, until }) => {
    const collected = (condition) => until(() => (globalThis.gc(), condition()), 'it is collected');
    const pools = [await cuhold.init({ mode: 'isolated' }).createPool({ ordinals: [0] })];
    const [kept, weak] = [await pools[0].constant(8), new WeakRef(pools[0])];
    await pools.pop().constant(100);
    await collected(() => weak.deref().health()[0].durableBytes === 8);
    await kept.write(new Uint8Array(8));
    const [{ workerPid }] = weak.deref().health();
    weak.deref().close();
    await until(() => !isRunning(workerPid), 'the worker ends');
    await assert.rejects(kept.write(new Uint8Array(8)), failure('CLOSED', /the pool/));
    kept.close();
  }));

test('a shutdown lets a write finish', async (t) => {
  const { cuda, pool } = await setUp(t);
  const writing = (await pool.constant(BYTES)).write(all(1));
  assert.equal((await Promise.all([cuda.shutdown(), writing]))[0].remaining, 0);
});

test('code that is loaded again or unloaded changes for new jobs only', async (t) => {
  const { pool } = await setUp(t);
  const create = () => pool.createJob([{ kernel: 'give', ...ONE, args: [output(0)] }]);
  const jobs = [];
  for (const n of [1, 2]) jobs.push(await pool.load(giving(n)).then(create));
  pool.unload('give');
  assert.throws(create, invalid(/give/));
  assert.throws(() => pool.unload('give'), invalid(/no kernel or function named "give"/));
  assert.deepEqual(await Promise.all(jobs.map((job) => run(job, 1))), [[1], [2]]);
});

test('bad input is refused', async (t) => {
  const { cuda, pool } = await setUp(t);
  for (const data of [-1, 1.5, NaN, '8', undefined, [1]]) await assert.rejects(pool.constant(data), invalid());
  await assert.rejects(pool.constant(2 ** 50), failure('OUT_OF_MEMORY'));
  const constant = await pool.constant(8);
  for (const offset of [undefined, -1, 9, 0.5]) assert.throws(() => constant.at(offset), invalid(/offset/));
  await assert.rejects(constant.write(new Uint8Array(4), { byteOffset: 5 }), invalid(/do not fit/));
  await assert.rejects(constant.write(4), invalid(/the data/));
  await assert.rejects(constant.write(new Uint8Array(4), { offset: 1 }), invalid(/no option 'offset'/));
  for (const name of [undefined, 1, 'a\0b']) assert.throws(() => pool.unload(name), invalid(/name/));
  const other = await cuda.createPool({ ordinals: [0] });
  const step = { kernel: 'pair', ...ONE, args: [output(0), constant.at(4), null] };
  await other.load(PAIR);
  assert.throws(() => other.createJob([step]), invalid(/another pool/));
});
