'use strict';
// Each test is a process of its own.

const assert = require('node:assert/strict');
const { describe, test } = require('node:test');
const { SIMULATED, assertEndedBeforeKernel, assertReleased, inChild } = require('./support');

describe('ending', { concurrency: SIMULATED ? 1 : 3 }, () => {
  test('an idle instance lets Node.js end, and is shut down in order', async () => {
    const result = await inChild(
      async ({ ONE, open }) => {
        const fixture = await open();
        globalThis.kept = [fixture, await fixture.gpu.upload(new Float32Array(1000))];
        fixture.spin.launch(ONE, 20e6);
        process.exitCode = 3;
      },
      { code: 3 },
    );
    assertReleased(result);
  });

  test('a wait and a backlog keep Node.js alive', async () => {
    const { totals, stdout } = await inChild(async ({ ONE, flood, open }) => {
      const fixture = await open({ callTimeoutMs: Infinity });
      fixture.spin.launch(ONE, 100e6);
      await fixture.gpu.wait();
      fixture.spin.launch(ONE, 100e6);
      console.log(`${2 + flood(fixture)}`);
    });
    if (SIMULATED) assert.equal(totals.launches, Number.parseInt(stdout));
  });

  test('a kernel that nobody waits for does not keep Node.js alive', async () => {
    const result = await inChild(async ({ ONE, SPIN_NS, assert, failure, open }) => {
      const { gpu, spin } = await open();
      console.log(`${Date.now()}`);
      spin.launch(ONE, SPIN_NS);
      await assert.rejects(gpu.wait({ timeoutMs: 1 }), failure('TIMEOUT'));
    });
    assertEndedBeforeKernel(result);
  });

  test('process.exit() keeps its code and does not wait for a kernel', async () => {
    const main = async ({ ONE, SPIN_NS, open }) => {
      const { gpu, spin } = await open();
      console.log(`${Date.now()}`);
      spin.launch(ONE, SPIN_NS);
      setTimeout(() => process.exit(7), 20);
      await gpu.wait();
    };
    assertEndedBeforeKernel(await inChild(main, { code: 7, finishes: false }));
  });

  test('an uncaught exception ends the process as usual', async () => {
    const main = async ({ ONE, SPIN_NS, open }) => {
      const { spin } = await open();
      console.log(`${Date.now()}`);
      spin.launch(ONE, SPIN_NS);
      throw new Error('from the script');
    };
    const result = await inChild(main, { code: 1, finishes: false });
    assert.match(result.stderr, /from the script/);
    assertEndedBeforeKernel(result);
  });

  test("shutdownSync() in an 'exit' listener destroys everything, and keeps the exit code", async () => {
    const main = async ({ ONE, open }) => {
      const { cuda, gpu, spin } = await open();
      globalThis.kept = await gpu.alloc(1000);
      process.on('exit', () => console.log(JSON.stringify(cuda.shutdownSync({ timeoutMs: 60_000 }))));
      spin.launch(ONE, 20e6);
      process.exit(7);
    };
    const result = await inChild(main, { code: 7, finishes: false });
    const { bufferBytes, contexts, remaining } = JSON.parse(result.stdout);
    assert.deepEqual([bufferBytes, contexts, remaining], [1000, 1, 0]);
    assertReleased(result);
  });

  test('shutdownSync() gives up on a stuck kernel without throwing', async () => {
    const main = async ({ ONE, SPIN_NS, open }) => {
      const { cuda, spin } = await open();
      process.on('exit', () => console.log(`remaining: ${cuda.shutdownSync().remaining}`));
      console.log(`${Date.now()}`);
      spin.launch(ONE, SPIN_NS);
    };
    const result = await inChild(main, { finishes: false });
    assert.match(result.stdout, /finished\nremaining: [1-9]/);
    assertEndedBeforeKernel(result);
  });

  test('an in-process fault fails every call with its cause, and shutdown still returns', () =>
    inChild(async ({ IN_PROCESS, ONE, assert, block, failure, flood, open }) => {
      const fixture = await open(IN_PROCESS);
      const buffer = await fixture.gpu.alloc(4);
      const release = await block(fixture);
      fixture.poke.launch(ONE, 8);
      flood(fixture);
      const lost = failure('DEVICE_LOST', /illegal/i);
      const pending = [fixture.gpu.wait(), buffer.read(Int32Array)];
      await Promise.all([release(), ...pending.map((promise) => assert.rejects(promise, lost))]);
      assert.throws(() => fixture.nothing.launch(ONE), lost);
      await assert.rejects(fixture.gpu.alloc(4), lost);
      await assert.rejects(fixture.gpu.restart(), failure('DEVICE_LOST'));
      buffer.close();
      assert.equal((await fixture.cuda.shutdown()).remaining, 0);
    }));
});
