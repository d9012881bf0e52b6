'use strict';
// Owners and clients in other processes and threads, and how they end.
// Runs once, because a pool has workers in either mode.

const fs = require('node:fs');
const { test } = require('node:test');
const { Worker } = require('node:worker_threads');
const { echo, inProcess, newPath, served, source } = require('./served');
const { assert, cuhold, failure, isRunning, node, once, stop, until } = require('./support');

const disconnected = failure('DISCONNECTED');

/** It drops every object, and ends as its parent says. Its channel does not keep it alive. */
async function owner({ pooled, until }) {
  const weak = await (async () => {
    const { cuda, pool, job } = await pooled();
    await pool.listen(process.argv[1], { jobs: { echo: job } });
    return { cuda: new WeakRef(cuda), pool: new WeakRef(pool) };
  })();
  process.on('message', (ending) => (ending === 'exit' ? process.exit() : weak.pool.deref().close()));
  process.channel.unref();
  await until(() => (globalThis.gc(), weak.cuda.deref() === undefined), 'the dropped objects are collected');
  process.send(weak.pool.deref().health()[0].workerPid);
}

async function startOwner(t, socket = newPath()) {
  const child = inProcess(t, owner, socket);
  const [workerPid] = await once(child, 'message');
  const cuda = cuhold.init();
  t.after(() => cuda.shutdown());
  return { child, socket, workerPid, cuda, remote: await cuda.connect(socket) };
}

for (const ending of ['close', 'exit']) {
  test(`a pool that listens keeps its process alive, uncollected, until ${ending}() removes the socket`, async (t) => {
    const { child, socket, remote } = await startOwner(t);
    assert.equal(await echo(remote, 4), 4);
    child.send(ending);
    assert.deepEqual([await once(child, 'exit'), fs.existsSync(socket)], [[0, null], false]);
    await assert.rejects(echo(remote, 4), disconnected);
  });
}

test('an uncaught exception removes the socket', async () => {
  const main = async ({ pooled }) => {
    await (await pooled()).pool.listen(process.argv[1]);
    throw new Error('it was listening');
  };
  const socket = newPath();
  const { code, stderr } = await node(['--eval', source(main), socket]);
  assert.deepEqual([code, /^Error: it was listening$/m.test(stderr), fs.existsSync(socket)], [1, true, false]);
});

test('when the owner is killed its clients get errors, and can connect to the next', async (t) => {
  const { child, socket, workerPid, cuda, remote } = await startOwner(t);
  await stop(child.pid);
  await assert.rejects(cuda.connect(socket, { timeoutMs: 50 }), failure('TIMEOUT'));
  await assert.rejects(cuda.connect(socket, { signal: AbortSignal.timeout(50) }), { name: 'TimeoutError' });
  const run = () => assert.rejects(echo(remote, 1, { timeoutMs: Infinity }), disconnected);
  const runs = Array.from({ length: 100 }, run);
  const lost = once(remote, 'lost');
  child.kill('SIGKILL');
  await Promise.all([lost, ...runs, once(child, 'exit')]);
  await assert.rejects(cuda.connect(socket), disconnected);
  await until(() => !isRunning(workerPid), "the owner's worker ends");
  await startOwner(t, socket);
  assert.equal(await echo(await cuda.connect(socket), 2), 2);
});

test('a client never loads the driver, is collected, and when idle lets its process end', async (t) => {
  const { pool, socket } = await served(t);
  const child = inProcess(
    t,
    async ({ assert, cuhold, echo, until }) => {
      process.env.CUHOLD_DRIVER = '/absent/libcuda.so';
      const cuda = cuhold.init();
      await (async () => {
        const dropped = await cuda.connect(process.argv[1]);
        assert.equal(await echo(dropped.on('lost', () => dropped.close()), 1), 1);
      })();
      await until(() => (globalThis.gc(), cuda.handles().length === 0), 'the connection is collected');
      const remote = (globalThis.kept = await cuda.connect(process.argv[1]));
      remote.once('lost', () => {});
      assert.equal(await echo(remote, 2), 2);
      assert.doesNotMatch(require('node:fs').readFileSync('/proc/self/maps', 'utf8'), /libcuda|libcuhold_sim/);
      process.exitCode = 7;
    },
    socket,
  );
  assert.deepEqual(await once(child, 'exit'), [7, null]);
  await until(() => pool.clients().length === 1, 'it has gone');
});

/** Keeps more runs going than its share, for ever. */
async function greedy({ assert, cuhold, echo, workerData }) {
  const remote = await cuhold.init().connect(workerData ?? process.argv[1]);
  const loop = async (_, n) => {
    for (;;) assert.equal(await echo(remote, n), n);
  };
  await Promise.all(Array.from({ length: 100 }, loop));
}

const ENDINGS = {
  'a client that is killed': (t, { socket }) => {
    const child = inProcess(t, greedy, socket);
    return () => child.kill('SIGKILL');
  },
  'a Worker that is terminated': (t, { pool }) => {
    const worker = new Worker(source(greedy), { eval: true, workerData: pool.id });
    return () => worker.terminate();
  },
};

for (const [who, start] of Object.entries(ENDINGS)) {
  test(`${who} costs the others nothing, and what it held is freed`, async (t) => {
    const all = await served(t);
    const [{ pool, remote }, end] = [all, start(t, all)];
    await until(() => pool.clients()[1]?.succeeded > 200, 'it is busy');
    const numbers = Array.from({ length: 100 }, (_, n) => -n - 1);
    assert.deepEqual((await Promise.all([Promise.all(numbers.map((n) => echo(remote, n))), end()]))[0], numbers);
    const isIdle = ({ waiting, running }) => waiting + running === 0;
    await until(() => pool.clients().length === 1 && isIdle(pool.describe()), 'it has gone');
    assert.equal(pool.describe().losses, 0);
  });
}

test('an owner in a Worker removes its socket when it is terminated', async (t) => {
  const main = async ({ parentPort, pooled, workerData }) => {
    const { pool, job } = await pooled();
    await pool.listen(workerData, { jobs: { echo: job } });
    parentPort.postMessage(pool.id);
  };
  const [socket, cuda] = [newPath(), cuhold.init()];
  const worker = new Worker(source(main), { eval: true, workerData: socket });
  t.after(() => Promise.all([worker.terminate(), cuda.shutdown()]));
  const remote = await cuda.connect((await once(worker, 'message'))[0]);
  assert.equal(await echo(remote, 6), 6);
  await worker.terminate();
  await until(() => !fs.existsSync(socket) && !remote.valid, 'it has stopped serving');
});

test('a shutdown of either kind stops the serving at the call', async (t) => {
  for (const shutDown of ['shutdown', 'shutdownSync']) {
    const { cuda, socket, remote } = await served(t);
    const report = cuda[shutDown]({ timeoutMs: 60_000 });
    assert.equal(fs.existsSync(socket), false);
    assert.equal((await report).remaining, 0);
    await assert.rejects(echo(remote, 1), disconnected);
  }
});
