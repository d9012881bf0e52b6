'use strict';
// More ways to use the addon than its example shows. The argument names one; cases.js checks what it prints.

const assert = require('node:assert/strict');
const { once } = require('node:events');
const fs = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');
const { init } = require('cuhold');

const x = Float64Array.of(1, 2);
const flavour = process.env.CUHOLD_DRIVER === 'sim' ? 'sim' : 'cuda';

async function open() {
  const addon = require(`../../../build/tests/addon/${flavour}/with_cuhold.node`);
  const cuda = init({ mode: 'in-process' });
  const gpu = await cuda.open(0);
  addon.gpu = gpu;
  return { addon, cuda, gpu };
}

/** The runner sends standard output to a file. */
async function untilPrinted(text) {
  const deadline = performance.now() + 30_000;
  while (!fs.readFileSync('/proc/self/fd/1', 'utf8').includes(text)) {
    assert(performance.now() < deadline, `"${text}" was never printed`);
    await sleep(5);
  }
}

const hosts = {
  async globals_cleared_in_the_wrong_order_die_in_the_right_one() {
    const { addon, cuda, gpu } = await open();
    addon.setup(x, x, gpu.id);
    addon.clear();
    await untilPrinted('blas');
    await cuda.shutdown();
  },

  async misuse_and_use_after_shutdown_throw() {
    const { addon, cuda, gpu } = await open();
    const small = await gpu.alloc(8);
    assert.throws(() => addon.setup(x, x, gpu), /BigInt/);
    assert.throws(() => addon.setup(x, x, small.id), /a device is needed/);
    addon.setup(x, x, gpu.id);
    assert.throws(() => addon.averageInto(gpu.defaultStream.id, small.id), /too small/);
    await cuda.shutdown();
    assert.throws(() => addon.average(), /shut down/);
    addon.clear();
  },

  async shutdown_sync_runs_each_destructor_on_process_exit() {
    const { addon, cuda, gpu } = await open();
    addon.setup(x, x, gpu.id);
    process.on('exit', () => cuda.shutdownSync({ timeoutMs: 30_000 }));
    process.exit(7);
  },

  async a_worker_that_ends_runs_each_destructor() {
    await once(new Worker(__filename), 'exit');
    console.log('worker ended');
  },

  // The main thread keeps the context, so whatever the Worker's destructors do not free stays allocated.
  async a_terminated_worker_runs_each_destructor() {
    const cuda = init({ mode: 'in-process' });
    await cuda.open(0);
    const worker = new Worker(__filename, { argv: ['stay'] });
    await once(worker, 'message');
    await worker.terminate();
    await untilPrinted('blas');
    await cuda.shutdown();
  },
};

async function work() {
  const { addon, gpu } = await open();
  addon.setup(x, x, gpu.id);
  parentPort.postMessage('ready');
  if (process.argv.includes('stay')) setInterval(() => {}, 1000);
}

(isMainThread ? hosts[process.argv[2]] : work)();
