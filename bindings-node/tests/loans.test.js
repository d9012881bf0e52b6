'use strict';
// Runs once: it chooses its modes.
// When another library's memory is given back: after a fault, a collection, a shutdown or a Worker's end.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');
const support = require('./support');

const { IN_PROCESS, SIMULATED_ONLY, cuhold, inChild, setUp, until } = support;
const { tensor } = cuhold;

test('the owner is kept until the GPU is done with a buffer that was collected', async () => {
  await inChild(async ({ IN_PROCESS, ONE, assert, block, open, otherAddon, until }) => {
    const fixture = await open(IN_PROCESS);
    const { cuda, gpu, add } = fixture;
    const address = BigInt(otherAddon().allocate(gpu.id, 4n));
    let [weak, releases] = [undefined, 0];
    const release = await block(fixture);
    await (async (owner) => {
      weak = new WeakRef(owner);
      const buffer = await gpu.borrow(address, 4, { owner, foreignStream: 0n });
      add.launch(ONE, buffer.label('borrowed'), 1, 1);
    })({});
    const isCollected = () => (global.gc(), !cuda.handles().some(({ label }) => label === 'borrowed'));
    await until(isCollected, 'the buffer is collected');
    global.gc();
    assert(weak.deref());
    await release();
    await until(() => (global.gc(), !weak.deref()), 'the owner is collected');

    await gpu.borrow(address, 4, { release: () => releases++, foreignStream: 0n });
    await cuda.shutdown();
    assert.equal(releases, 1);
  });
});

test('after a fault the memory is given back', SIMULATED_ONLY, async () => {
  await inChild(async ({ IN_PROCESS, ONE, assert, failure, open, otherAddon }) => {
    const { cuda, gpu, poke } = await open(IN_PROCESS);
    const told = [];
    const options = { release: (wasLost) => told.push(wasLost), foreignStream: 0n };
    await gpu.borrow(BigInt(otherAddon().allocate(gpu.id, 4n)), 4, options);
    poke.launch(ONE, null);
    await assert.rejects(gpu.wait(), failure('DEVICE_LOST'));
    await cuda.shutdown();
    assert.deepEqual(told, [true]);
  });
});

test('memory that aborted work may still use is not given back, and its Worker ends', SIMULATED_ONLY, async () => {
  const result = await inChild(async ({ inWorker, once, otherAddon }) => {
    otherAddon();
    const worker = inWorker(async ({ IN_PROCESS, ONE, SPIN_NS, assert, open, otherAddon }) => {
      const { gpu, await_flag } = await open(IN_PROCESS);
      const [address, raw] = [BigInt(otherAddon().allocate(gpu.id, 8n)), BigInt(otherAddon().createStream(gpu.id))];
      const buffer = await gpu.borrow(address, 8, { release: () => assert.fail('released'), foreignStream: raw });
      buffer.fill(0);
      await_flag.launch(ONE, buffer, SPIN_NS);
      await gpu.defaultStream.precedeForeign({ stream: raw });
      require('node:fs').writeSync(1, `${Date.now()}\n`);
      gpu.abort();
      buffer.close();
      await assert.rejects(gpu.wait());
    });
    await once(worker, 'exit');
  });
  support.assertEndedBeforeKernel(result);
});

test("a Worker's owners are finalized only after its work, even work that outlasts the usual wait", async () => {
  const { stdout } = await inChild(async ({ IN_PROCESS, inWorker, once, open, otherAddon }) => {
    const [other, { cuda, gpu }] = [otherAddon(), await open(IN_PROCESS)];
    const borrower = async ({ IN_PROCESS, ONE, open, otherAddon, parentPort, workerData }) => {
      const { gpu, spin, add } = await open(IN_PROCESS);
      const owner = otherAddon().makeOwner(...workerData);
      const buffer = await gpu.borrow(workerData[2], 4, { owner, foreignStream: 0n });
      buffer.fill(0);
      spin.launch(ONE, 700e6);
      add.launch(ONE, buffer, 42, 1);
      parentPort.on('message', () => {}).postMessage('launched');
    };
    for (const isArrayBuffer of [0n, 1n]) {
      const data = [gpu.id, BigInt(other.createStream(gpu.id)), BigInt(other.allocate(gpu.id, 4n)), isArrayBuffer];
      const worker = inWorker(borrower, data);
      await once(worker, 'message');
      await worker.terminate();
    }
    await cuda.shutdown();
  });
  assert.equal(stdout, 'finalized with 42\nfinalized with 42\nfinished\n');
});

test('a Worker that ends deletes the tensors that it took, even after work that outlasts the usual wait', async (t) => {
  const { gpu } = await setUp(t, IN_PROCESS);
  const taker = async ({ IN_PROCESS, ONE, open, workerData: [given, versioned] }) => {
    const { gpu, spin, add } = await open(IN_PROCESS);
    const taken = await gpu.fromDLPack(given, { versioned, foreignStream: 0n });
    spin.launch(ONE, 1500e6);
    add.launch(ONE, taken, 1, 1);
    if (versioned) taken.close();
  };
  for (const versioned of [true, false]) {
    const buffer = await gpu.alloc(4);
    const given = await gpu.toDLPack(tensor(buffer, 'i32', [1]), { versioned, foreignStream: 0n });
    buffer.close();
    await support.once(support.inWorker(taker, [given, versioned]), 'exit');
    await until(() => gpu.health().bufferBytes === 0, 'the deleter has freed the buffer');
  }
});

test('a Worker whose tensors were deleted or refused does not wait for its kernel', SIMULATED_ONLY, async () => {
  const result = await inChild(async ({ inWorker, once }) => {
    const worker = inWorker(async ({ IN_PROCESS, ONE, SPIN_NS, assert, cuhold, failure, open, until }) => {
      const { gpu, spin } = await open(IN_PROCESS);
      const [buffer, stream, options] = [await gpu.alloc(4), await gpu.createStream(), { foreignStream: 0n }];
      const readOnly = await gpu.toDLPack(cuhold.tensor(await gpu.alloc(4, { durable: true }), 'i32', [1]), options);
      await assert.rejects(gpu.fromDLPack(readOnly, options), failure('INVALID_ARGUMENT', /read-only/));
      const before = gpu.health().bufferBytes;
      (await gpu.fromDLPack(await gpu.toDLPack(cuhold.tensor(buffer, 'i32', [1]), options), options)).close();
      buffer.close();
      await until(() => gpu.health().bufferBytes < before, 'the deleter has freed the buffer');
      require('node:fs').writeSync(1, `${Date.now()}\n`);
      spin.launch({ ...ONE, stream }, SPIN_NS);
    });
    await once(worker, 'exit');
  });
  support.assertEndedBeforeKernel(result);
});

test('an instance that is collected gives memory back, even after work that outlasts the usual wait', async () => {
  await inChild(async ({ IN_PROCESS, ONE, cuhold, open, otherAddon, until }) => {
    const { cuda, gpu: lender } = await open(IN_PROCESS);
    const [address, lent] = [BigInt(otherAddon().allocate(lender.id, 4n)), await lender.alloc(4)];
    const given = await lender.toDLPack(cuhold.tensor(lent, 'i32', [1]), { foreignStream: 0n });
    lent.close();
    async function useAndDrop(take) {
      const { gpu, spin, add } = await open(IN_PROCESS);
      const buffer = await take(gpu);
      spin.launch(ONE, 2e9);
      add.launch(ONE, buffer, 1, 1);
    }
    let isReleased = false;
    await useAndDrop((gpu) => gpu.borrow(address, 4, { release: () => (isReleased = true), foreignStream: 0n }));
    await until(() => (global.gc(), isReleased), 'the memory is released');
    await useAndDrop((gpu) => gpu.fromDLPack(given, { foreignStream: 0n }));
    await until(() => (global.gc(), lender.health().bufferBytes === 0), 'the tensor is deleted');
    await cuda.shutdown();
  });
});

test('a collected instance that waits to give memory back does not keep Node.js alive', SIMULATED_ONLY, async () => {
  const result = await inChild(async ({ IN_PROCESS, ONE, SPIN_NS, open, otherAddon, until }) => {
    const id = await (async () => {
      const { cuda, gpu, spin, add } = await open(IN_PROCESS);
      const buffer = await gpu.borrow(BigInt(otherAddon().allocate(gpu.id, 4n)), 4, { owner: {}, foreignStream: 0n });
      console.log(`${Date.now()}`);
      spin.launch(ONE, SPIN_NS);
      add.launch(ONE, buffer, 1, 1);
      return cuda.id;
    })();
    await until(() => (global.gc(), otherAddon().check(id).includes('CLOSED')), 'the instance is collected');
  });
  support.assertEndedBeforeKernel(result);
});

test('a Worker that ends by itself calls each release after its work, for closed and open buffers', async () => {
  await inChild(async ({ IN_PROCESS, assert, inWorker, open, otherAddon }) => {
    const { cuda, gpu } = await open(IN_PROCESS);
    const [raw, address] = [BigInt(otherAddon().createStream(gpu.id)), BigInt(otherAddon().allocate(gpu.id, 4n))];
    const borrower = async ({ IN_PROCESS, ONE, open, otherAddon, workerData: [ending, told, ...place] }) => {
      const { gpu, spin, add } = await open(IN_PROCESS);
      const release = (wasLost) => {
        told.set([told[0] + 1, Number(wasLost), Number(otherAddon().get(...place))]);
        if (ending === 'throw in release') throw new Error(ending);
      };
      const borrow = () => gpu.borrow(place[2], 4, { release, foreignStream: 0n });
      const buffers = [await borrow(), await borrow()];
      buffers[0].fill(0);
      spin.launch(ONE, 100e6);
      for (const buffer of buffers) add.launch(ONE, buffer, 21, 1);
      buffers[0].close();
      globalThis.kept = buffers;
      if (ending === 'exit') process.exit();
      if (ending === 'throw') throw new Error(ending);
    };
    for (const ending of ['idle', 'exit', 'throw', 'throw in release']) {
      const [told, errors] = [new Int32Array(new SharedArrayBuffer(12)), []];
      const worker = inWorker(borrower, [ending, told, gpu.id, raw, address]);
      await new Promise((resolve) => worker.on('error', ({ message }) => errors.push(message)).on('exit', resolve));
      assert.deepEqual([...told], [2, 0, 42], ending);
      assert.deepEqual(errors, ending.startsWith('throw') ? [ending] : []);
    }
    await cuda.shutdown();
  });
});

test("a Worker that ends calls a release although one of its instances has another's tensor", async (t) => {
  const { gpu } = await setUp(t, IN_PROCESS);
  const borrower = async ({ IN_PROCESS, cuhold, open, workerData: [released, address] }) => {
    const [giver, taker, options] = [await open(IN_PROCESS), await open(IN_PROCESS), { foreignStream: 0n }];
    const given = await giver.gpu.toDLPack(cuhold.tensor(await giver.gpu.alloc(4), 'i32', [1]), options);
    const taken = await taker.gpu.fromDLPack(given, options);
    const borrowed = await taker.gpu.borrow(address, 4, { release: () => released[0]++, ...options });
    globalThis.kept = [giver, taker, taken, borrowed];
  };
  const [released, address] = [new Int32Array(new SharedArrayBuffer(4)), support.otherAddon().allocate(gpu.id, 4n)];
  await support.once(support.inWorker(borrower, [released, BigInt(address)]), 'exit');
  assert.equal(released[0], 1);
});

test('a Worker that has given its tensors back does not wait long for one that it gave', async (t) => {
  const [{ gpu }, options] = [await setUp(t, IN_PROCESS), { foreignStream: 0n }];
  const taker = async ({ IN_PROCESS, cuhold, open, parentPort, workerData }) => {
    const [{ gpu }, options] = [await open(IN_PROCESS), { foreignStream: 0n }];
    globalThis.kept = await gpu.fromDLPack(workerData, options);
    parentPort.postMessage(await gpu.toDLPack(cuhold.tensor(await gpu.alloc(4), 'i32', [1]), options));
  };
  const worker = support.inWorker(taker, await gpu.toDLPack(tensor(await gpu.alloc(4), 'i32', [1]), options));
  const [exit, [result]] = [support.once(worker, 'exit'), await support.once(worker, 'message')];
  // Half of the wait for loans.
  assert.deepEqual(await Promise.race([exit, sleep(30_000, 'still waiting', { ref: false })]), [0]);
  (await gpu.fromDLPack(result, options)).close();
});

test('a tensor with no deleter that is lent on holds back older objects, which may own its memory', async () => {
  const { stdout } = await inChild(async ({ IN_PROCESS, assert, cuhold, failure, open, otherAddon }) => {
    const [other, { cuda, gpu, module }, options] = [otherAddon(), await open(IN_PROCESS), { foreignStream: 0n }];
    assert.equal(other.adopt(gpu.id, 1n, module.id), 'CUHOLD_OK');
    const taken = await gpu.fromDLPack(BigInt(other.tensorAt(BigInt(other.allocate(gpu.id, 4n)))), options);
    await gpu.toDLPack(cuhold.tensor(taken, 'i32', [1]), options);
    await assert.rejects(cuda.shutdown({ timeoutMs: 300 }), failure('TIMEOUT', /DLPack/));
  });
  assert.equal(stdout, 'finished\n');
});
