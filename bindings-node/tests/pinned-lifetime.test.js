'use strict';
// No pinned array is ever left over memory that has gone, and no memory is left once the arrays have.

const { test } = require('node:test');
const { assert, assertReleased, inChild, node } = require('./support');

test('the memory lasts as long as any view, and then goes', async () => {
  const result = await inChild(async ({ assert, open, until }) => {
    const BYTES = 7 << 20;
    const isMapped = () => /^Size: +7168 kB$/m.test(require('node:fs').readFileSync('/proc/self/smaps', 'utf8'));
    const { cuda, gpu } = await open({ mode: 'isolated' });
    const isOpen = () => cuda.handles().some(({ kind }) => kind === 'pinned');
    const collectUntil = (condition, what) => until(() => globalThis.gc() || condition(), what);

    const views = [(await gpu.allocPinned(Uint8Array, BYTES)).subarray(BYTES - 1)];
    let turns = 0;
    await collectUntil(() => ++turns === 3, 'the collector has had its chance');
    assert(isOpen() && isMapped());
    views.pop();
    await collectUntil(() => !isOpen() && !isMapped(), 'the dropped array is freed');

    views.push((await gpu.allocPinned(Uint8Array, BYTES)).fill(1));
    await cuda.shutdown();
    assert.equal(views[0][BYTES - 1], 1);
    views.pop();
    await collectUntil(() => !isMapped(), 'the array that outlived its instance is freed');
  });
  assertReleased(result);
});

test("a Worker's arrays go as it ends, after the work that uses them", async () => {
  const result = await inChild(async ({ assert, inWorker, once }) => {
    const isMapped = () => /^Size: +7168 kB$/m.test(require('node:fs').readFileSync('/proc/self/smaps', 'utf8'));
    const worker = inWorker(async ({ ONE, open, parentPort }) => {
      const { gpu, spin, add } = await open({ mode: 'isolated' });
      globalThis.array = await gpu.allocPinned(Int32Array, (7 << 20) / 4);
      spin.launch(ONE, 50e6);
      add.launch(ONE, globalThis.array, 1, 1);
      parentPort.on('message', () => {}).postMessage('ready');
    });
    await once(worker, 'message');
    assert(isMapped());
    await worker.terminate();
    assert(!isMapped());
  });
  assertReleased(result, { mayKill: true });
});

test('memory that was transferred to another thread outlives the Worker that pinned it', async () => {
  const main = async ({ inWorker, once }) => {
    const worker = inWorker(async ({ ONE, assert, failure, open, parentPort }) => {
      const { gpu, add } = await open();
      const array = (await gpu.allocPinned(Int32Array, 1 << 20)).fill(7);
      const moved = array.buffer.transfer();
      assert.throws(() => add.launch(ONE, array, 1, 1), failure('INVALID_ARGUMENT', /lost its memory/));
      assert.equal((await (await gpu.upload(moved)).read(Int32Array))[9], 7);
      parentPort.postMessage(moved, [moved]);
    });
    const [[moved]] = await Promise.all([once(worker, 'message'), once(worker, 'exit')]);
    console.log(new Int32Array(moved).at(-1));
  };
  // Node.js 20 has `transfer` only behind a flag.
  const flags = 'transfer' in ArrayBuffer.prototype ? [] : ['--harmony-rab-gsab-transfer'];
  const script = `(${main})(require(${JSON.stringify(require.resolve('./support'))}))`;
  const { code, stdout, stderr } = await node([...flags, '--eval', script]);
  assert.deepEqual([code, stdout], [0, '7\n'], stderr);
});
