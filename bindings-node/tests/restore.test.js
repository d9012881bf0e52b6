'use strict';
// Automatic restarts, and the restore hook.
// Runs once, because it names its own modes.

const assert = require('node:assert/strict');
const { once } = require('node:events');
const { test } = require('node:test');
const { native } = require('../lib/addon/native');
const { Watch } = require('../lib/addon/watch');
const { ONE, PTX, SIMULATED, SIMULATED_ONLY, assertComputes, failure } = require('./support');
const { blockFor, blockUntil, inChild, isolated, otherAddon, until } = require('./support');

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

test('a hook that keeps failing leaves the device refusing work, until a restart succeeds', async (t) => {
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

test("a hook's time starts when the event loop comes to it", SIMULATED_ONLY, async (t) => {
  let runs = 0;
  const { gpu } = await isolated(t, { restore: () => void runs++, callTimeoutMs: 2000 });
  const earlier = gpu.health().workerPid;
  gpu.abort();
  const restarted = gpu.restart({ timeoutMs: 60_000 });
  await Promise.resolve();
  blockUntil(() => ![earlier, undefined].includes(gpu.health().workerPid));
  blockFor(3000);
  await restarted;
  assert.equal(runs, 1);
  await assertComputes(gpu);
});

test('the hook runs for a restart that begins before JavaScript has heard that the last one ended', async (t) => {
  const heard = [];
  const restore = async (device) => {
    await assertComputes(device);
    heard.push(device.health().workerPid);
  };
  const { gpu } = await isolated(t, { restore });
  gpu.on('restart', () => heard.push('restart'));
  const report = t.mock.method(Watch.prototype, 'reportRestored', function () {
    report.mock.restore();
    this.reportRestored();
    blockUntil(() => gpu.health().restarts === 1);
    // Time for the first restart's result to be posted.
    blockFor(200);
    native.abort(gpu.id);
    otherAddon().restart(gpu.id);
    blockFor(200);
  });
  gpu.abort();
  await gpu.restart();
  await until(() => gpu.health().restarts === 2 && gpu.valid, 'the second restart ends');
  await assertComputes(gpu);
  assert.deepEqual(heard.slice(-2), [gpu.health().workerPid, 'restart']);
});

test("a listener that comes while another host restores hears of that restart's end", async (t) => {
  const { gpu } = await isolated(t);
  const others = new Watch(gpu.id, 'restoring', () => {});
  gpu.abort();
  otherAddon().restart(gpu.id);
  let hasHeard = false;
  gpu.on('restart', () => (hasHeard = true));
  others.reportRestored();
  await until(() => hasHeard, 'the listener is called');
  await assertComputes(gpu);
});

test('a restart that hangs in the driver fails, and lets the process end', SIMULATED_ONLY, async () => {
  const main = async ({ IN_PROCESS, assert, cuhold, failure, otherAddon }) => {
    const gpu = await cuhold.init({ ...IN_PROCESS, callTimeoutMs: 2000 }).open(0);
    otherAddon().destroyContext();
    await assert.rejects(gpu.restart({ timeoutMs: 30_000 }), failure('TIMEOUT', /replacement to open/));
    assert.equal(gpu.health().state, 'failed');
  };
  await inChild(main, { env: { CUHOLD_SIM_INJECT: 'cuMemHostRegister_v2:2:0:hang' } });
});

test('restart() gives what the hook threw, also when it is the first to find the loss', () =>
  inChild(async ({ IN_PROCESS, assert, cuhold, otherAddon }) => {
    const cause = new Error('no table');
    const gpu = await cuhold.init({ ...IN_PROCESS, restore: () => Promise.reject(cause) }).open(0);
    otherAddon().destroyContext();
    await assert.rejects(gpu.restart(), { cause });
  }));
