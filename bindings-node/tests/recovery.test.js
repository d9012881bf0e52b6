'use strict';
// Losing a device that a worker drives, and getting it back.
// Runs once, because it names its own modes.

const assert = require('node:assert/strict');
const { on, once } = require('node:events');
const path = require('node:path');
const { test } = require('node:test');
const { init } = require('../..');
const { native } = require('../lib/addon/native');
const { ONE, PTX, ROOT, SIMULATED_ONLY, SPIN_NS } = require('./support');
const { assertComputes, block, failure, flood, inChild, isRunning, isolated, until } = require('./support');

test('bad recovery options and listeners are refused by name', async (t) => {
  const invalid = (message) => failure('INVALID_ARGUMENT', message);
  for (const name of ['standby', 'program', 'autoRestart', 'restore']) {
    assert.throws(() => init({ [name]: 1 }), invalid(new RegExp(`${name} must be`)));
  }
  assert.throws(() => init({ hangTimeoutMs: 0 }), invalid(/hangTimeoutMs/));
  assert.throws(() => init({ program: 'a\0b' }), invalid(/NUL/));
  assert.throws(() => init({ mode: 'in-process', standby: true }), invalid(/standby/i));
  const absent = init({ mode: 'isolated', program: path.join(ROOT, 'absent') });
  await assert.rejects(absent.open(0), { name: 'CuholdError', message: /absent/ });

  const { gpu } = await isolated(t, { program: path.join(ROOT, 'dist/bin/cuhold') });
  assert.throws(() => gpu.on('loss', () => {}), invalid(/'lost' and 'restart', not 'loss'/));
  assert.throws(() => gpu.once('lost'), invalid(/listener/));
  await assert.rejects(gpu.restart({ timeout: 1 }), invalid(/no option/));
  gpu.close();
  for (const call of [() => gpu.health(), () => gpu.abort(), () => gpu.on('lost', () => {})]) {
    assert.throws(call, failure('CLOSED'));
  }
});

test('health shows the work in flight; abort ends it, and fails everything that was waiting', async (t) => {
  const fixture = await isolated(t);
  const { gpu } = fixture;
  const buffer = await gpu.alloc(1000);
  await gpu.wait();
  const { workerPid, ...idle } = gpu.health();
  const counts = { restarts: 0, bufferBytes: 1000, durableBytes: 0, busyStreams: 0, unfinishedCommands: 0 };
  assert.deepEqual(idle, { state: 'healthy', mode: 'isolated', ...counts });
  assert(isRunning(workerPid));

  await block(fixture);
  flood(fixture);
  assert(gpu.health().busyStreams > 0 && gpu.health().unfinishedCommands > 1000);
  const pending = [gpu.wait(), gpu.defaultStream.wait(), buffer.read(Int32Array)];
  // The backlog then drains by one call a turn, and so outlasts the library's restart.
  const { launch } = native;
  const slow = t.mock.method(native, 'launch', (packed) => {
    for (const end = performance.now() + 2.1; performance.now() < end; );
    return launch(packed);
  });
  gpu.abort();
  assert.equal(gpu.health().state, 'lost');
  const restarting = gpu.restart();
  assert.deepEqual([gpu.health().state, gpu.valid], ['restarting', false]);
  await Promise.all(pending.map((promise) => assert.rejects(promise, { code: /DEVICE_LOST|STALE/ })));
  await restarting;
  slow.mock.restore();

  const health = gpu.health();
  assert.deepEqual([health.state, health.restarts, isRunning(workerPid)], ['healthy', 1, false]);
  assert.match(health.cause, /abort/);
  await assertComputes(gpu);
  await fixture.cuda.shutdown();
  await until(() => !isRunning(health.workerPid), 'the worker ends');
});

test('a fault, a hang and a killed worker each give one event, and a restart cures each', async (t) => {
  const { cuda, gpu } = await isolated(t, { hangTimeoutMs: 2000 });
  const heard = [];
  const removed = () => heard.push('removed');
  gpu.on('lost', removed).off('lost', removed);
  gpu.on('lost', (error) => heard.push(error.code)).on('restart', () => heard.push(gpu.health().state));
  const breaks = [
    [/illegal.*poke/is, (module) => module.kernel('poke').launch(ONE, 8)],
    [/spin/, (module) => module.kernel('spin').launch(ONE, SPIN_NS)],
    [/killed/, () => process.kill(gpu.health().workerPid, 'SIGKILL')],
  ];
  for (const [cause, breakIt] of breaks) {
    const module = await gpu.load(PTX);
    const lost = once(gpu, 'lost');
    breakIt(module);
    await until(() => heard.length % 2 === 1, 'the loss is heard of');
    assert.match((await lost)[0].message, cause);
    assert.match(gpu.health().cause, cause);
    await Promise.all([gpu.restart(), gpu.restart(), once(gpu, 'restart')]);
    assert.throws(() => module.kernel('add'), failure('STALE'));
    module.close();
    await assertComputes(gpu);
  }
  assert.deepEqual(heard, breaks.flatMap(() => ['CUHOLD_ERR_DEVICE_LOST', 'healthy']));
  gpu.close();
  assert.equal((await cuda.shutdown()).remaining, 0);
});

test('a listener that comes after the loss hears of it, and is not a handle left open', async (t) => {
  const cuda = init({ mode: 'isolated' });
  t.after(() => cuda.shutdown());
  const gpu = await cuda.open(0);
  gpu.abort();
  for await (const [error] of on(gpu, 'lost')) {
    assert.match(error.message, /abort/);
    break;
  }
  assert.equal((await cuda.shutdown()).leftOpen, 2);
});

test('a standby takes over, even from a caller who has given up waiting', async (t) => {
  const { gpu } = await isolated(t, { standby: true });
  await until(() => gpu.health().standbyPid, 'the standby is ready');
  const { standbyPid } = gpu.health();
  gpu.abort();
  const controller = new AbortController();
  const restarting = gpu.restart({ signal: controller.signal });
  controller.abort();
  await assert.rejects(restarting, { name: 'AbortError' });
  await until(() => gpu.valid, 'the restart ends');
  assert.equal(gpu.health().workerPid, standbyPid);
  await assertComputes(gpu);
});

test('in auto mode, a restart after a fault moves the device to a worker', () =>
  inChild(async ({ ONE, assert, assertComputes, failure, open }) => {
    const { gpu, poke } = await open({ mode: 'auto' });
    assert.equal(gpu.health().mode, 'in-process');
    poke.launch(ONE, 8);
    await assert.rejects(gpu.wait(), failure('DEVICE_LOST', /illegal/i));
    await gpu.restart();
    assert.equal(gpu.health().mode, 'isolated');
    await assertComputes(gpu);
  }));

test('listeners, a standby and automatic restarts do not keep Node.js alive, and leave no worker', async () => {
  const { stdout } = await inChild(async ({ cuhold, once, until }) => {
    const gpu = await cuhold.init({ mode: 'isolated', standby: true, autoRestart: true }).open(0);
    gpu.on('lost', () => {}).abort();
    await once(gpu, 'restart');
    await until(() => gpu.health().standbyPid, 'the next standby is ready');
    console.log(gpu.health().workerPid, gpu.health().standbyPid);
  });
  const workers = stdout.match(/\d+/g);
  assert.equal(workers.length, 2);
  await until(() => !workers.some(isRunning), 'the workers end');
});

for (const lostEnd of ['target', 'source']) {
  // On a real GPU, two contexts take turns, and a restart beside a kernel that spins could outlast it.
  test(`a copy fails with the loss of its ${lostEnd}, and holds up no restart`, SIMULATED_ONLY, async (t) => {
    const [here, there] = [await isolated(t, { callTimeoutMs: 20_000 }), await isolated(t)];
    const theirs = await there.gpu.alloc(4);
    // A copy waits in the library only for its source.
    for (const isBacklogged of lostEnd === 'target' ? [true, false] : [true]) {
      const ours = await here.gpu.alloc(4);
      const [to, from] = lostEnd === 'target' ? [ours, theirs] : [theirs, ours];
      const release = await block(there);
      if (isBacklogged) flood(there);
      const copies = [to.copyAcross(from), to.copyAcross(from)];
      here.gpu.abort();
      await here.gpu.restart();
      for (const copy of copies) await assert.rejects(copy, failure('DEVICE_LOST'));
      await assertComputes(here.gpu);
      await release();
      if (to === theirs) await assert.rejects(theirs.read(Int32Array), failure('CANCELLED', /lost/));
      else await theirs.read(Int32Array);
    }
  });
}

test('a copy that waits for its source fails with the loss of its target, unrestarted', SIMULATED_ONLY, async (t) => {
  const [here, there] = [await isolated(t), await isolated(t)];
  const [to, from] = await Promise.all([here.gpu.alloc(4), there.gpu.alloc(4)]);
  const release = await block(there);
  const copy = to.copyAcross(from, { timeoutMs: 20_000 });
  await assert.rejects(here.gpu.wait({ timeoutMs: 50 }), failure('TIMEOUT'));
  here.gpu.abort();
  await assert.rejects(copy, failure('DEVICE_LOST', /abort/));
  await release();
});
