'use strict';
// Automatic restarts, and the restore hook.
// Runs once, because it names its own modes.

const assert = require('node:assert/strict');
const { once } = require('node:events');
const { test } = require('node:test');
const { ONE, PTX, SIMULATED, assertComputes, failure, inChild, isolated, otherAddon, until } = require('./support');

test('the device restarts by itself, and takes no other work until the hook and its kernels finish', async (t) => {
  let proceed, table, add;
  const restore = async (gpu) => {
    const module = await gpu.load(PTX);
    [add, table] = [module.kernel('add'), await gpu.upload(Int32Array.of(40))];
    await assert.rejects(gpu.restart(), failure('WOULD_DEADLOCK'));
    await new Promise((resolve) => (proceed = resolve));
    const stream = await gpu.createStream();
    module.kernel('spin').launch({ ...ONE, stream }, 100e6);
    add.launch({ ...ONE, stream }, table, 2, 1);
  };
  const { gpu, poke } = await isolated(t, { autoRestart: true, restore });
  poke.launch(ONE, 8);
  await until(() => proceed, 'the hook runs');

  const refused = failure('DEVICE_LOST', /illegal.*being restarted/is);
  assert.throws(() => add.launch(ONE, table, 1000, 1), refused);
  await assert.rejects(table.read(Int32Array), refused);
  await assert.rejects(gpu.alloc(4), refused);
  await assert.rejects(gpu.restart({ timeoutMs: 20 }), failure('TIMEOUT'));
  assert.deepEqual([gpu.health().state, table.valid], ['restarting', false]);
  proceed();
  await gpu.restart();
  assert.deepEqual([...(await table.read(Int32Array))], [42]);
});

test('a hook that throws, or loses the device again, is tried again on a fresh worker', async (t) => {
  let tries = 0;
  const workers = new Set();
  const restore = async (gpu) => {
    workers.add(gpu.health().workerPid);
    if (++tries === 1) throw new Error('not yet');
    if (tries === 2) (await gpu.load(PTX)).kernel('poke').launch(ONE, 8);
  };
  const { gpu } = await isolated(t, { restore });
  const heard = [];
  gpu.on('lost', () => heard.push('lost')).on('restart', () => heard.push('restart'));
  gpu.abort();
  assert.equal(gpu.health().state, 'lost', 'a hook alone does not restart');
  await Promise.all([gpu.restart(), once(gpu, 'restart')]);
  assert.deepEqual([workers.size, gpu.health().restarts, heard], [3, 1, ['lost', 'restart']]);
  await assertComputes(gpu);
});

test('a hook that keeps failing leaves the device refusing work, until restart() succeeds', async (t) => {
  let [tries, isBroken] = [0, true];
  const restore = () => {
    tries++;
    if (isBroken) throw new Error('no table');
  };
  const { gpu } = await isolated(t, { autoRestart: true, restore });
  const warn = t.mock.method(process, 'emitWarning', () => {});
  gpu.abort();
  await until(() => warn.mock.callCount() > 0, 'the restart gives up');
  assert.equal(warn.mock.calls[0].arguments[0].cause.message, 'no table');
  assert.deepEqual([gpu.health().state, tries], ['failed', 5]);
  assert.match(gpu.health().failure, /5 tries: .*no table/);
  await assert.rejects(gpu.alloc(4), failure('DEVICE_LOST', /abort.*no table/s));
  isBroken = false;
  await gpu.restart();
  assert.equal(tries, 6);
  await assertComputes(gpu);
});

test('a hook that never finishes is given up on, and cannot use the device afterwards', async (t) => {
  let proceed, late;
  const restore = (gpu) => (late = new Promise((resolve) => (proceed = resolve)).then(() => gpu.alloc(4)));
  // A real GPU may take seconds to open.
  const { gpu } = await isolated(t, { restore, callTimeoutMs: SIMULATED ? 3000 : 15000 });
  gpu.abort();
  await assert.rejects(gpu.restart({ timeoutMs: 60_000 }), failure('TIMEOUT', /the restore hook/));
  assert.equal(gpu.health().state, 'failed');
  proceed();
  await assert.rejects(late, failure('DEVICE_LOST'));
});

test("the hook runs for each open device, after another addon's restart too", async (t) => {
  const restored = [];
  const { cuda, gpu } = await isolated(t, { restore: (device) => void restored.push(device.id) });
  const [closed, twin] = [await cuda.open(0), await cuda.open(0)];
  closed.close();
  gpu.abort();
  assert.equal(otherAddon().restart(gpu.id), 'CUHOLD_OK');
  await until(() => restored.length > 0 && gpu.valid, 'the restart is followed up');
  assert.deepEqual([restored, gpu.health().restarts], [[gpu.id, twin.id], 1]);
  await assertComputes(twin);
});

test('a shutdown ends a restart that is under way', async (t) => {
  const { cuda, gpu } = await isolated(t, { autoRestart: true });
  const warn = t.mock.method(process, 'emitWarning', () => {});
  gpu.abort();
  const refused = assert.rejects(gpu.restart(), failure('CLOSED'));
  assert.equal((await cuda.shutdown()).remaining, 0);
  await refused;
  assert.equal(warn.mock.callCount(), 0);
});

test('a device that restarts by itself is not collected, and one that cannot restart says so once', async () => {
  const { stderr } = await inChild(async ({ IN_PROCESS, ONE, assert, failure, open, until }) => {
    const { poke } = await open({ ...IN_PROCESS, autoRestart: true });
    for (let i = 0; i < 3; i++) await new Promise((resolve) => setTimeout(resolve, 1, globalThis.gc()));
    let warned = false;
    process.on('warning', () => (warned = true));
    poke.launch(ONE, 8);
    await until(() => warned, 'the restart gives up');
    assert.throws(() => poke.launch(ONE, 8), failure('DEVICE_LOST', /illegal.*could not be restarted/is));
  });
  assert.equal(stderr.match(/could not be restarted/g).length, 1);
});
