'use strict';
// Runs once. A host that runs for long: beside slow runs, under a test framework, and through losses.

const { AsyncResource } = require('node:async_hooks');
const { EventEmitter } = require('node:events');
const { test } = require('node:test');
const vm = require('node:vm');
const support = require('./support');

const { ONE, PTX, SIMULATED_ONLY, assert, failure, inChild, isolated, once, pooled, until } = support;

test('a call on a pool that has timed out or been aborted holds up no run', async (t) => {
  const { cuda, pool, echo, spin } = await pooled({}, { callTimeoutMs: 600_000 });
  t.after(() => cuda.shutdown({ timeoutMs: 100 }).catch(() => {}));
  let hasEnded = false;
  const end = () => (hasEnded = true);
  spin().then(end, end);
  await until(() => pool.describe().running === 1, 'the run spins');
  const calls = [
    (options) => pool.load(PTX, options),
    (options) => pool.constant(new Int32Array(1), options),
    (options) => pool.setGlobal('absent', new Int32Array(1), options),
  ];
  for (const call of calls) {
    await assert.rejects(call({ timeoutMs: 50 }), failure('TIMEOUT'));
    assert.equal(await echo(1), 1);
    await assert.rejects(call({ signal: AbortSignal.timeout(50) }), { name: 'TimeoutError' });
    assert.equal(await echo(2), 2);
  }
  assert.equal(hasEnded, false);
});

test('a pool gives its memory back when asked', async (t) => {
  const { cuda, pool, echo } = await pooled();
  t.after(() => cuda.shutdown());
  await echo(1);
  assert(pool.health()[0].bufferBytes > 0);
  await pool.trim();
  assert.equal(pool.health()[0].bufferBytes, 0);
  assert.equal(await echo(2), 2);
});

test("a loss's suspects are fields of its errors and of the health", async (t) => {
  const { gpu, poke } = await isolated(t);
  const stream = (await gpu.createStream()).label('decoder');
  const lost = once(gpu, 'lost');
  poke.launch({ ...ONE, stream }, 8);
  const error = await stream.wait().catch((error) => error);
  const [{ runningMs, ...suspect }, ...others] = error.suspects;
  assert.deepEqual(suspect, { stream: `0x${stream.id.toString(16)}`, label: 'decoder', kernel: 'poke' });
  assert.deepEqual(others, []);
  assert(runningMs >= 0);
  assert.deepEqual((await lost)[0].suspects, error.suspects);
  assert.deepEqual(JSON.parse(JSON.stringify(gpu.health())).suspects, error.suspects);
  assert.throws(() => poke.launch(ONE, 8), { suspects: error.suspects });
});

test("a restore hook's call from an event is given advice that works", async (t) => {
  const socket = new EventEmitter();
  const timer = setInterval(() => socket.emit('data'), 5);
  t.after(() => clearInterval(timer));
  const next = (wrap, call) => new Promise((resolve) => socket.once('data', wrap(() => resolve(call()))));
  let refusal;
  const restore = async (gpu) => {
    refusal = await next((listener) => listener, () => gpu.alloc(4).catch((error) => error));
    await next(AsyncResource.bind, () => gpu.alloc(4));
  };
  const { gpu } = await isolated(t, { restore });
  gpu.abort();
  await gpu.restart();
  assert.match(refusal.message, /AsyncResource\.bind/);
  assert.doesNotMatch(refusal.message, /await gpu\.restart/);
});

test('fake timers, a stopped clock and a replaced nextTick stop nothing', () =>
  inChild(async ({ ONE, assert, assertComputes, failure, open, pooled }) => {
    let [tries, restarts] = [0, 0];
    const restore = () => assert(++tries > 1);
    const { cuda, gpu, spin } = await open({ mode: 'isolated', restore });
    gpu.on('restart', () => restarts++);
    const { nextTick } = process;
    const never = () => {};
    for (const owner of [globalThis, require('node:timers'), require('node:timers/promises')]) {
      Object.assign(owner, { setTimeout: never, setImmediate: never, clearTimeout: never });
    }
    performance.now = Date.now = () => 0;
    process.nextTick = never;
    spin.launch(ONE, 2e9);
    await assert.rejects(gpu.wait({ timeoutMs: 20 }), failure('TIMEOUT'));
    gpu.abort();
    await gpu.restart();
    assert.deepEqual([tries, restarts], [2, 1]);
    await assertComputes(gpu);
    const other = await pooled();
    assert.deepEqual(await Promise.all([1, 2].map((n) => other.echo(n))), [1, 2]);
    await Promise.all([cuda.shutdown(), other.cuda.shutdown()]);
    process.nextTick = nextTick;
  }));

test("another realm's arrays and signals are taken", async (t) => {
  const { gpu, spin } = await isolated(t);
  const buffer = await gpu.upload(vm.runInNewContext('Int32Array.of(7)'));
  assert.deepEqual([...(await buffer.read(vm.runInNewContext('Int32Array')))], [7]);
  const signal = Object.assign(new EventTarget(), { aborted: false, reason: new Error('enough') });
  spin.launch(ONE, 1e9);
  const waiting = gpu.wait({ signal });
  signal.aborted = true;
  signal.dispatchEvent(new Event('abort'));
  await assert.rejects(waiting, /enough/);
  await assert.rejects(gpu.wait({ signal: { aborted: false } }), failure('INVALID_ARGUMENT'));
});

test('dropped streams are collected before the limit refuses one', SIMULATED_ONLY, async (t) => {
  const { gpu } = await isolated(t);
  const kept = [];
  const fill = async () => {
    for (;;) kept.push(await gpu.createStream());
  };
  await assert.rejects(fill(), failure('OUT_OF_MEMORY', /4096 streams/));
  kept.length -= 3;
  for (let i = 0; i < 3; i++) kept.push(await gpu.createStream());
});
