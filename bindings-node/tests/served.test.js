'use strict';
// Serving a pool, and running its jobs through a connection.
// Runs once, because it names its own modes.

const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { pathToFileURL } = require('node:url');
const { echo, newPath, served } = require('./served');
const support = require('./support');

const { ONE, assert, blockUntil, cuhold, failure, once, pattern, pooled, scratchFolder, stop, until } = support;
const { input, output } = cuhold;
const invalid = (message) => failure('INVALID_ARGUMENT', message);
const upTo = (count) => Array.from({ length: count }, (_, n) => n);
const pause = (pool) => stop(pool.health()[0].workerPid);
const HEADER = '.version 8.0 .target sm_52 .address_size 64';
const COPY_LAST = `${HEADER} .visible .entry last(.param .u64 from, .param .u64 to, .param .u64 at) {
  .reg .b64 %a<3>; .reg .b32 %r; ld.param.u64 %a0, [from]; ld.param.u64 %a1, [to]; ld.param.u64 %a2, [at];
  add.s64 %a0, %a0, %a2; add.s64 %a1, %a1, %a2; ld.global.u32 %r, [%a0]; st.global.u32 [%a1], %r; ret; }`;

support.useCompiler();

for (const mode of ['in-process', 'isolated']) {
  test(`${mode}: a client's runs give their own results, also from a backlog, and are counted`, async (t) => {
    const { pool, remote } = await served(t, { clientRuns: 2 }, {}, { mode });
    const runs = Promise.all(upTo(200).map((n) => echo(remote, n)));
    await remote.ready();
    assert.deepEqual(await runs, upTo(200));
    await assert.rejects(remote.job('echo').run(), invalid(/output/));
    const [{ connectedMs, waitedMs, longestWaitMs, ...counts }] = pool.clients();
    const who = { number: 1, pid: process.pid, uid: process.getuid() };
    assert.deepEqual(counts, { ...who, unfinished: 0, succeeded: 200, failed: 1, cancelled: 0, losses: 0 });
    assert(longestWaitMs > 0 && longestWaitMs <= waitedMs && longestWaitMs <= connectedMs + 1);
  });
}

test('large arrays pass, up to the share of a client', async (t) => {
  const { pool, remote } = await served(t, { clientBytes: 16 << 20 });
  await pool.load(COPY_LAST);
  const bytes = 6 << 20;
  await pool.publish({ last: pool.createJob([{ kernel: 'last', ...ONE, args: [input(0), output(0), bytes - 4] }]) });
  const [from, expected] = [pattern(bytes), Buffer.alloc(bytes)];
  expected.writeUInt32LE(bytes / 4 - 1, bytes - 4);
  const run = () => remote.job('last').run({ inputs: [from], outputs: [Buffer.alloc(bytes, 1)] });
  for (const [to] of await Promise.all([run(), run(), run()])) assert(to.equals(expected));
  await assert.rejects(remote.job('last').run({ inputs: [from], outputs: [2 * bytes] }), { message: /client_bytes/ });
});

test('a deadline, a signal and cancel() each end runs that are placed or backlogged', async (t) => {
  const { pool, remote } = await served(t, { clientRuns: 2 });
  const [resume, controller] = [await pause(pool), new AbortController()];
  const three = (more, error) => Promise.all(upTo(3).map((n) => assert.rejects(echo(remote, n, more), error)));
  await three({ timeoutMs: 20 }, failure('TIMEOUT'));
  await Promise.all([three({ signal: controller.signal }, { name: 'AbortError' }), controller.abort()]);
  await Promise.all([three({}, failure('CANCELLED', /remote.cancel/)), remote.cancel()]);
  resume();
  assert.equal(await echo(remote, 7), 7);
});

test('a job follows its name; with other types it is stale, and can be got again', async (t) => {
  const { pool, remote, client } = await served(t);
  const giving = async (type, value) => {
    await pool.compile(`extern "C" __global__ void give(${type} *to) { *to = ${value}; }`);
    return pool.createJob([{ kernel: 'give', ...ONE, args: [output(0)] }]);
  };
  const run = async (job, Type) => (await job.run({ outputs: [new Type(1)] }))[0][0];
  const [one, two, half] = [await giving('int', 1), await giving('int', 2), await giving('float', 0.5)];
  pool.publish({ give: one, also: two });
  one.close();
  const kept = remote.job('give');
  assert.deepEqual([remote.jobs(), await run(kept, Int32Array)], [['also', 'give'], 1]);
  await assert.rejects(run(kept, Float32Array), invalid(/"give"/));
  await pool.publish({ give: two });
  assert.equal(await run(kept, Int32Array), 2);
  assert.throws(() => remote.job('also'), invalid(/no job named "also".*published "give"/));

  await pool.publish({ give: half });
  assert.equal(kept.valid, false);
  await assert.rejects(run(kept, Int32Array), failure('STALE'));
  assert.equal(await run(remote.job('give'), Float32Array), 0.5);
  await assert.rejects(run(kept, Int32Array), failure('STALE', /get it again/));

  for (const n of upTo(50)) {
    await pool.publish({ [n]: two });
    remote.job(String(n));
  }
  assert.deepEqual(client.handles().map(({ kind }) => kind), ['remote', 'job']);
});

test('jobs share a handle but close singly; closing the connection lets its runs finish', async (t) => {
  const { pool, remote, client } = await served(t, { clientRuns: 1 });
  const [closed, kept] = upTo(1000).map(() => remote.job('echo'));
  assert.equal(client.handles().length, 2);
  closed[Symbol.dispose]();
  assert.deepEqual([closed.valid, kept.valid, remote.valid], [false, true, true]);
  await assert.rejects(closed.run(), failure('CLOSED', /the job/));
  const runs = Promise.all(upTo(5).map((n) => echo(remote, n)));
  remote[Symbol.dispose]();
  assert.deepEqual([kept.valid, remote.valid], [false, false]);
  await assert.rejects(kept.run(), failure('CLOSED', /the remote/));
  assert.throws(() => remote.job('echo'), failure('CLOSED'));
  assert.deepEqual(await runs, upTo(5));
  await until(() => pool.clients().length === 0 && client.handles().length === 0, 'the connection ends');
});

test('close() removes the socket at once, though jobs keep the pool, and clients hear of it', async (t) => {
  const { pool, job, remote, client, socket } = await served(t, { clientRuns: 1 });
  const [lost, resume] = [once(remote, 'lost'), await pause(pool)];
  const runs = upTo(3).map((n) => assert.rejects(echo(remote, n), failure('DISCONNECTED')));
  pool.close();
  assert.equal(fs.existsSync(socket), false);
  const [[error]] = await Promise.all([lost, ...runs]);
  assert.deepEqual([error.code, remote.valid], ['CUHOLD_ERR_DISCONNECTED', false]);
  assert.throws(() => remote.job('echo'), failure('DISCONNECTED'));
  await Promise.all([once(remote, 'lost'), assert.rejects(client.connect(socket), failure('DISCONNECTED'))]);
  resume();
  assert.equal((await job.run({ outputs: [new Int32Array(8)], scalars: [5] }))[0][0], 5);
});

test('a listen that is aborted, or overtaken by close(), leaves no socket', async (t) => {
  const { cuda, pool, job } = await pooled();
  t.after(() => cuda.shutdown());
  const [first, second, controller] = [newPath(), newPath(), new AbortController()];
  const begin = async (socket, options) => {
    const listening = pool.listen(socket, { jobs: { job }, ...options });
    await null;
    blockUntil(() => fs.existsSync(socket));
    return { listening };
  };
  const aborted = await begin(first, { signal: controller.signal });
  controller.abort();
  await assert.rejects(aborted.listening, { name: 'AbortError' });
  await until(() => !fs.existsSync(first), 'the socket is removed');
  const overtaken = await begin(second);
  pool.close();
  await assert.rejects(overtaken.listening, failure('CLOSED'));
  assert.equal(fs.existsSync(second), false);
});

test('a path may be a URL, or relative in a deep folder; a group may be a number', async (t) => {
  const deep = path.join(scratchFolder(), 'd'.repeat(120));
  const before = process.cwd();
  fs.mkdirSync(deep);
  process.chdir(deep);
  t.after(() => process.chdir(before));
  for (const where of [pathToFileURL(`${newPath()} é#`), 'gpu.sock']) {
    const { cuda, pool, job } = await pooled();
    t.after(() => cuda.shutdown());
    await pool.listen(where, { jobs: { echo: job }, group: process.getgid() });
    assert.equal(fs.statSync(where).mode & 0o777, 0o660);
    assert.equal(await echo(await cuda.connect(where), 3), 3);
    await cuda.shutdown();
    assert.equal(fs.existsSync(where), false);
  }
});

test('bad input is refused', async (t) => {
  const { pool, job, remote, client, socket } = await served(t, { maxClients: 1 });
  const { cuda, pool: other } = await pooled();
  t.after(() => cuda.shutdown());
  const refusals = [
    [() => other.listen(), /path must be.*null/],
    [() => other.listen('a\0b'), /NUL/],
    [() => other.listen(`/${'x'.repeat(200)}`), /too long/],
    [() => other.listen(socket), /in use/],
    [() => other.listen(null, { job }), /no option 'job'/],
    [() => other.listen(null, { jobs: { job } }), /another pool/],
    [() => other.listen(null, { clientRuns: 0 }), /clientRuns/],
    [() => other.listen(newPath(), { group: -1 }), /group/],
    [() => other.publish({}), /does not listen/],
    [() => pool.listen(null), /listens already/],
    ...[job, [job], new Map([['echo', job]]), undefined].map((jobs) => [() => pool.publish(jobs), /plain object/]),
    [() => pool.publish({ echo: remote.job('echo') }), /the job 'echo': expected/],
    [() => pool.publish({ '': job }), /1 to 255/],
    [() => client.connect(pool), /pool's id/],
    [() => client.connect(-1n), /no pool has/],
    [() => client.connect(job.id), /a pool is needed/],
    [() => client.connect(other.id), /not listening/],
    [() => remote.job(), /name/],
    [() => remote.on('restart', () => {}), /only event is 'lost'/],
    [() => echo(remote, new Int32Array(1)), /make it an input$/],
  ];
  for (const [call, message] of refusals) await assert.rejects(async () => call(), invalid(message));
  await assert.rejects(client.connect(socket), failure('OUT_OF_MEMORY', /max_clients/));
  assert.deepEqual([await echo(remote, 1), other.clients()], [1, []]);
});
