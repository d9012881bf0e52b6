'use strict';
// The states, for Node.js and Bun. Nothing here shuts down. matrix.js describes the arguments and what is printed.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');
const { init } = require('../../..');

const MISSED = 75;
const ONE = { grid: 1, block: 1 };
const HOLD_FILE = process.env.EXITS_HOLD && `${process.env.TMPDIR}/held`;
const failure = (name) => ({ code: `CUHOLD_ERR_${name}` });

async function until(condition) {
  while (!(await condition())) await sleep(1);
}

/** Makes a stream and a buffer, computes, checks the answer and closes both. */
async function job({ gpu, count }, value, signal) {
  const stream = await gpu.createStream({ signal });
  const word = await gpu.upload(Int32Array.of(value), { stream, signal });
  count.launch({ ...ONE, stream }, word);
  assert.equal((await word.read(Int32Array, { stream, signal }))[0], value + 1);
  word.close();
  stream.close();
}

async function prepare(cuda) {
  const gpu = await cuda.open(0);
  const module = await gpu.load(fs.readFileSync(`${__dirname}/kernels.ptx`));
  const [count, spin, fault] = ['count', 'spin', 'fault'].map((name) => module.kernel(name));
  const rig = { gpu, count, spin, fault, side: await gpu.createStream(), word: await gpu.alloc(4) };
  await job(rig, 41);
  return (globalThis.rig = rig);
}

/** Each gives a function that checks that it still holds. `leave` takes a promise that is to be pending at the end. */
const STATES = {
  async opening({ cuda, signal, leave }) {
    let isOpen = false;
    leave(cuda.open(0, { signal }).then(() => (isOpen = true)));
    if (HOLD_FILE) await until(() => fs.existsSync(HOLD_FILE));
    return () => isOpen && process.exit(MISSED);
  },

  async idle({ cuda }) {
    const { gpu } = await prepare(cuda);
    return () => gpu.wait();
  },

  async kernel({ cuda, signal, leave, spinNs }) {
    const { gpu, spin, side, word } = await prepare(cuda);
    spin.launch({ ...ONE, stream: gpu.defaultStream }, word, spinNs);
    leave(gpu.wait({ signal }));
    await until(async () => (await word.read(Int32Array, { stream: side }))[0]);
    return () => assert.rejects(gpu.wait({ timeoutMs: 1 }), failure('TIMEOUT'));
  },

  async busy({ cuda, signal, leave }) {
    const rig = await prepare(cuda);
    const jobs = [0, 0, 0];
    const work = async (index) => {
      for (; ; jobs[index]++) await job(rig, jobs[index], signal);
    };
    for (const index of jobs.keys()) leave(work(index));
    await until(() => jobs.every(Boolean));
    // A loop that fails ends the process.
    return () => {};
  },

  async lost({ cuda, spinNs }) {
    const { gpu, count, fault, side, word } = await prepare(cuda);
    fault.launch({ ...ONE, stream: gpu.defaultStream }, word, spinNs);
    count.launch({ ...ONE, stream: side }, word);
    await assert.rejects(gpu.wait(), failure('DEVICE_LOST'));
    return () => assert.throws(() => count.launch(ONE, word), failure('DEVICE_LOST'));
  },

  async no_gpu({ cuda }) {
    await assert.rejects(cuda.open(0), { code: /^CUHOLD_ERR_NO_(DEVICE|DRIVER)$/ });
    return () => {};
  },
};

/** Reaches the state and says so. Gives a function that stops awaiting, so that the thread can run out of work. */
async function reach([, state, , pauseUs, spinMs]) {
  const controller = new AbortController();
  const { signal } = controller;
  const leave = (promise) => promise.catch((error) => signal.aborted || assert.ifError(error));
  const check = await STATES[state]({ cuda: (globalThis.cuda = init()), signal, leave, spinNs: spinMs * 1e6 });
  await sleep(pauseUs / 1000);
  await check();
  fs.writeSync(1, `reached ${state} at ${Date.now()}\n`);
  return () => controller.abort();
}

module.exports = { reach };
