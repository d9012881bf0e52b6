'use strict';
// Following the library as it slows automatic restarts, and begins again after giving up.
// Runs once, because it names its own modes.

const { test } = require('node:test');
const { native } = require('../lib/addon/native');
const { SIMULATED_ONLY, assert, assertComputes, failure, inChild, isolated, once, until } = require('./support');

test('nothing but restart() hurries an automatic restart', async (t) => {
  const { gpu } = await isolated(t, { autoRestart: true });
  const asked = t.mock.method(native, 'restartDevice');
  gpu.abort();
  await once(gpu, 'restart');
  gpu.abort();
  await gpu.retry(() => assertComputes(gpu));
  assert.equal(asked.mock.callCount(), 0);
  gpu.abort();
  await Promise.all([gpu.restart(), gpu.restart()]);
  assert.equal(asked.mock.callCount(), 1);
});

test('quick losses are slowed, and each has its events and its hook', SIMULATED_ONLY, async () => {
  const main = async ({ assert, cuhold, once }) => {
    const heard = [];
    const restore = () => void heard.push('restore');
    const gpu = await cuhold.init({ mode: 'isolated', autoRestart: true, restore }).open(0);
    gpu.on('lost', () => heard.push('lost')).on('restart', () => heard.push('restart'));
    for (let i = 0; i < 12; i++) {
      gpu.abort();
      await once(gpu, 'restart');
    }
    assert.deepEqual(heard, Array(12).fill(['lost', 'restore', 'restart']).flat());
  };
  const { stderr } = await inChild(main, { env: { CUHOLD_LOG: 'warn' } });
  assert.match(stderr, /keeps being lost/);
});

test('a restart that gave up is begun again by itself, as often as it takes', async (t) => {
  let isBroken = true;
  const restore = () => assert(!isBroken, 'no table');
  const { gpu } = await isolated(t, { autoRestart: true, restore });
  const warn = t.mock.method(process, 'emitWarning', () => {});
  const heard = [];
  gpu.on('lost', () => heard.push('lost')).on('restart', () => heard.push('restart'));
  gpu.abort();
  await assert.rejects(gpu.retry(assert.fail), failure('DEVICE_LOST', /no table/));
  assert.equal(gpu.health().state, 'failed');
  await assert.rejects(gpu.retry(assert.fail), failure('DEVICE_LOST', /That failed.*no table/));
  await until(() => warn.mock.callCount() === 2, 'it gives up again');
  isBroken = false;
  await until(() => heard.length === 2, 'it succeeds');
  assert.deepEqual([heard, gpu.health().state, gpu.health().failure], [['lost', 'restart'], 'healthy', undefined]);
  await assertComputes(gpu);
});

test('so is one that gives up before it comes to JavaScript, and each failure is told', SIMULATED_ONLY, async () => {
  const main = async ({ assert, cuhold, until }) => {
    const gpu = await cuhold.init({ mode: 'isolated', autoRestart: true }).open(0);
    const warnings = [];
    process.on('warning', ({ message }) => warnings.push(message));
    gpu.abort();
    await until(() => warnings.length === 2, 'it gives up twice');
    for (const warning of warnings) assert.match(warning, /could not be restarted/);
  };
  await inChild(main, { env: { CUHOLD_SIM_INJECT: 'cuDevicePrimaryCtxRetain:2:999:always' } });
});

test('a device that has given up does not keep Node.js alive until its next restart', () =>
  inChild(async ({ assert, cuhold }) => {
    const gpu = await cuhold.init({ mode: 'isolated', autoRestart: true, restore: assert.fail }).open(0);
    gpu.abort();
    await assert.rejects(gpu.restart());
  }));

test('nor does an automatic restart that is stuck in the driver', SIMULATED_ONLY, async () => {
  const main = async ({ IN_PROCESS, assert, cuhold, otherAddon, until }) => {
    const gpu = await cuhold.init({ ...IN_PROCESS, autoRestart: true, callTimeoutMs: 2000 }).open(0);
    otherAddon().destroyContext();
    await assert.rejects(gpu.memory());
    await until(() => gpu.health().state === 'restarting', 'the restart begins');
  };
  await inChild(main, { env: { CUHOLD_SIM_INJECT: 'cuMemHostRegister_v2:2:0:hang' } });
});
