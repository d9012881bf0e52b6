'use strict';
// Each test is a process of its own, with Workers in it.

const assert = require('node:assert/strict');
const { describe, test } = require('node:test');
const { ROOT, SIMULATED, SIMULATED_ONLY } = require('./support');
const { assertEndedBeforeKernel, assertReleased, inChild, node, otherAddon } = require('./support');

otherAddon();

describe('Workers', { concurrency: SIMULATED ? 1 : 3 }, () => {
  test("however a Worker ends, it gives up its own instance and not the main thread's", async () => {
    const result = await inChild(async ({ assert, inWorker, open, otherAddon }) => {
      const buffer = await (await open()).gpu.upload(Int32Array.of(5));
      for (const [ending, code] of Object.entries({ return: 0, exit: 7, throw: 1, terminate: 1 })) {
        const worker = inWorker(async ({ open, parentPort, workerData }) => {
          globalThis.kept = await (await open()).gpu.alloc(1000);
          parentPort.postMessage(globalThis.kept.id);
          if (workerData === 'exit') process.exit(7);
          if (workerData === 'throw') throw new Error('from the Worker');
          if (workerData === 'terminate') setInterval(() => {}, 1000);
        }, ending);
        const ended = new Promise((resolve) => worker.on('exit', resolve).on('error', () => {}));
        const id = await new Promise((resolve) => worker.on('message', resolve));
        if (ending === 'terminate') worker.terminate();
        assert.equal(await ended, code);
        assert.equal(otherAddon().check(id), 'CUHOLD_ERR_CLOSED');
      }
      assert.deepEqual([...(await buffer.read(Int32Array))], [5]);
    });
    assertReleased(result);
  });

  test('a terminated Worker destroys its adopted objects before its addons are unloaded', async () => {
    const { stdout } = await inChild(async ({ IN_PROCESS, inWorker, once, open }) => {
      globalThis.kept = await open(IN_PROCESS);
      const worker = inWorker(async ({ IN_PROCESS, cuhold, otherAddon, parentPort }) => {
        const gpu = await cuhold.init(IN_PROCESS).open(0);
        otherAddon().adopt(gpu.id, 1n, gpu.defaultStream.id);
        parentPort.postMessage('adopted');
        setInterval(() => gpu, 1000);
      });
      await once(worker, 'message');
      await worker.terminate();
      console.log('terminated');
    });
    assert.match(stdout, /^destroyed 1: CUHOLD_OK\nterminated\n/);
  });

  test('a Worker terminated with a kernel running is released once the kernel ends', async () => {
    const result = await inChild(async ({ assert, countThreads, inWorker, once, otherAddon, until }) => {
      const worker = inWorker(async ({ ONE, flood, open, parentPort }) => {
        const fixture = await open();
        const buffer = await fixture.gpu.alloc(4);
        fixture.spin.launch(ONE, 1e9);
        const pending = [fixture.gpu.wait(), buffer.read(Int32Array), fixture.gpu.alloc(1000)];
        flood(fixture);
        parentPort.postMessage(fixture.gpu.id);
        setInterval(() => fixture, 1000);
        await Promise.all(pending);
      });
      const [device] = await once(worker, 'message');
      assert.equal(countThreads('cuhold-link'), 1);
      await worker.terminate();
      assert.equal(otherAddon().check(device), 'CUHOLD_ERR_CLOSED');
      await until(() => countThreads('cuhold-link') + countThreads('cuhold-node') === 0, "cuhold's threads end");
    });
    assertReleased(result, { mayKill: true });
  });

  test('Workers terminated in the middle of any call are released', async () => {
    const result = await inChild(async ({ SIMULATED, assert, countThreads, inWorker, once, open, until }) => {
      const buffer = await (await open()).gpu.upload(Int32Array.of(5));
      const round = async (ms) => {
        const worker = inWorker(async ({ ONE, open, parentPort }) => {
          parentPort.postMessage('opening');
          const { gpu, add } = await open();
          const work = async () => {
            for (;;) {
              const buffer = await gpu.upload(new Int32Array(1 << 16));
              for (let i = 0; i < 20; i++) add.launch(ONE, buffer, 1, 1);
              await Promise.all([gpu.wait(), gpu.memory(), buffer.read(Int32Array)]);
              buffer.close();
            }
          };
          await Promise.all([work(), work()]);
        });
        await once(worker, 'message');
        setTimeout(() => worker.terminate(), ms);
        assert.deepEqual(await once(worker, 'exit'), [1]);
      };
      for (const ms of [0, 2, 8, 25]) await Promise.all([round(ms), round(ms * (SIMULATED ? 4 : 40))]);
      await until(() => countThreads('cuhold-link') === 1, "only the main thread's instance is left");
      assert.deepEqual([...(await buffer.read(Int32Array))], [5]);
    });
    assertReleased(result, { mayKill: true });
  });

  test('a Worker terminated while the driver opens the GPU is released when it answers', SIMULATED_ONLY, async () => {
    const main = async ({ assert, countThreads, inWorker, otherAddon, until }) => {
      const worker = inWorker(({ IN_PROCESS, open }) => open(IN_PROCESS));
      await until(otherAddon().isHanging, 'the Worker is opening the GPU');
      await worker.terminate();
      assert.equal(countThreads('cuhold-link'), 1);
      otherAddon().endHang();
      await until(() => countThreads('cuhold-link') + countThreads('cuhold-node') === 0, "cuhold's threads end");
    };
    assertReleased(await inChild(main, { env: { CUHOLD_SIM_INJECT: 'cuDevicePrimaryCtxRetain:1:0:hang' } }));
  });

  test('process.exit() does not wait for a Worker that awaits a kernel, or run its destructors', async () => {
    const main = ({ inWorker }) => {
      const worker = inWorker(async ({ IN_PROCESS, ONE, SPIN_NS, open, otherAddon, parentPort }) => {
        const [idle, { gpu, spin }] = [await open(IN_PROCESS), await open(IN_PROCESS)];
        otherAddon().adopt(idle.gpu.id, 1n, idle.module.id);
        spin.launch(ONE, SPIN_NS);
        parentPort.postMessage(Date.now());
        await gpu.wait();
      });
      worker.on('message', (time) => {
        console.log(`${time}`);
        process.exit(7);
      });
      return new Promise(() => {});
    };
    const result = await inChild(main, { code: 7, finishes: false });
    assertEndedBeforeKernel(result);
    assert.doesNotMatch(result.stdout, /destroyed/);
  });

  test('busy Workers share one wait at exit, if the main thread never loaded cuhold', SIMULATED_ONLY, async () => {
    const script = `(${(root) => {
      const { Worker } = require('node:worker_threads');
      const work = async (root) => {
        const { ONE, SPIN_NS, open, parentPort } = require(`${root}/bindings-node/tests/support`);
        const { gpu, spin } = await open();
        parentPort.postMessage('loaded');
        await new Promise((resolve) => parentPort.once('message', resolve));
        spin.launch(ONE, SPIN_NS);
        parentPort.postMessage('launched');
        await gpu.wait();
      };
      const workers = Array.from({ length: 8 }, () => new Worker(`(${work})(${JSON.stringify(root)})`, { eval: true }));
      const heard = () => Promise.all(workers.map((worker) => require('node:events').once(worker, 'message')));
      heard()
        .then(() => (workers.forEach((worker) => worker.postMessage('go')), heard()))
        .then(() => (console.log(`${Date.now()}`), process.exit(7)));
    }})(${JSON.stringify(ROOT)})`;
    const { code, stdout, stderr, endedAt } = await node(['--eval', script]);
    assert.equal(code, 7, stderr);
    assert(endedAt - Number(stdout) < 8 * 500, 'each Worker waited by itself');
  });
});
