'use strict';
// What a pool's clients see of writes to its constants.
// Runs once, because it names its own modes.

const { test } = require('node:test');
const { native } = require('../lib/addon/native');
const { served } = require('./served');
const { ONE, assert, cuhold, failure, pooled, stop, until } = require('./support');

/** More pieces than are unfinished at once. */
const BYTES = 12 << 20;
const PAIR = `.version 8.0 .target sm_52 .address_size 64
  .visible .entry pair(.param .u64 to, .param .u64 a, .param .u64 b) {
  .reg .b64 %a<2>; .reg .b32 %r; ld.param.u64 %a0, [to];
  ld.param.u64 %a1, [a]; ld.global.u32 %r, [%a1]; st.global.u32 [%a0], %r;
  ld.param.u64 %a1, [b]; ld.global.u32 %r, [%a1]; st.global.u32 [%a0+4], %r; ret; }`;
const all = (n) => new Int32Array(BYTES / 4).fill(n);

/** `ends` is a job that gives the constant's first and last words, and `read` a client's run of it. */
async function setUp(t) {
  const { cuda, pool, remote } = await served(t, {}, {}, { mode: 'isolated' });
  await pool.load(PAIR);
  const constant = await pool.constant(BYTES);
  const ends = pool.createJob([{ kernel: 'pair', ...ONE, args: [cuhold.output(0), constant, constant.at(BYTES - 4)] }]);
  const read = async () => [...(await remote.job('ends').run({ outputs: [new Int32Array(2)] }))[0]];
  return { cuda, pool, remote, constant, ends, read };
}

/** Begins a write, and has a client's run reach the pool before the last pieces do. */
async function interleave(t, array) {
  const { cuda, pool, constant, ends, read } = await setUp(t);
  await pool.publish({ ends });
  const [{ mock }, resume] = [t.mock.method(native, 'poolWriteConstant'), await stop(pool.health()[0].workerPid)];
  const writing = constant.write(array);
  await until(() => mock.callCount() === 4, 'the write waits');
  const reading = read();
  await until(() => pool.describe().waiting === 1, 'the run is in the pool');
  return { cuda, writing, reading, resume, read };
}

test('a run that comes between the pieces of a write sees all of it', async (t) => {
  const { writing, reading, resume } = await interleave(t, all(1));
  resume();
  assert.deepEqual(await Promise.all([reading, writing]), [[1, 1], undefined]);
});

test('a write that stops half-way leaves the constant stale for clients too', async (t) => {
  const array = all(1);
  const { writing, reading, resume, read } = await interleave(t, array);
  structuredClone(0, { transfer: [array.buffer] });
  resume();
  const stale = failure('STALE', /half done/);
  await Promise.all([assert.rejects(writing, failure('INVALID_ARGUMENT')), assert.rejects(reading, stale)]);
  await assert.rejects(read(), stale);
});

test('a shutdown in the middle of a write gives no result from it, and leaves nothing', async (t) => {
  const { cuda, writing, reading, resume } = await interleave(t, all(1));
  resume();
  assert.equal(cuda.shutdownSync({ timeoutMs: 60_000 }).remaining, 0);
  await assert.rejects(Promise.any([writing, reading]));
});

test('a job is published after the writes so far, awaited or not, and keeps its constant', async (t) => {
  const { pool, remote, constant, ends, read } = await setUp(t);
  const calls = [constant.write(all(1)), constant.write(all(2)), pool.publish({ ends })];
  ends.close();
  constant.close();
  assert.deepEqual(remote.jobs(), ['echo']);
  await calls[2];
  assert.deepEqual(await read(), [2, 2]);
  await Promise.all(calls);
});

test('a pool listens after the writes so far', async (t) => {
  const { cuda, pool, job } = await pooled({}, { mode: 'isolated' });
  t.after(() => cuda.shutdown());
  const [constant, pieces] = [await pool.constant(BYTES), t.mock.method(native, 'poolWriteConstant').mock];
  const { poolListen } = native;
  let placed;
  t.mock.method(native, 'poolListen', (...args) => ((placed = pieces.callCount()), poolListen(...args)));
  await Promise.all([constant.write(all(1)), pool.listen(null, { jobs: { job } })]);
  assert.equal(placed, 6);
});
