'use strict';
// Runs once: it chooses its modes.
// Another library's streams, events and memory. other_addon.c plays that library.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { setImmediate: nextTurn } = require('node:timers/promises');
const { inspect } = require('node:util');
const support = require('./support');

const { IN_PROCESS, ONE, SIMULATED_ONLY, block, cuhold, failure, flood, inChild, isolated, setUp, until } = support;
const { tensor } = cuhold;
const invalid = (message) => failure('INVALID_ARGUMENT', message);
const other = support.otherAddon();
const NO_OWNER = { owner: null, foreignStream: 0n };

/** Adds the other library's stream `raw`, and two of its integers, at `first` and `second`. The first is 1. */
async function shared(t) {
  const fixture = await setUp(t, IN_PROCESS);
  const { gpu } = fixture;
  const [raw, first] = [BigInt(other.createStream(gpu.id)), BigInt(other.allocate(gpu.id, 8n))];
  const get = (address) => Number(other.get(gpu.id, raw, address));
  other.set(gpu.id, raw, first, 1n);
  assert.equal(get(first), 1);
  /** Has `raw` set the first integer, but only once the function that this gives has been called. */
  async function setLater(value) {
    const side = await gpu.createStream();
    const release = await block(fixture, side);
    await side.precedeForeign({ stream: raw });
    other.set(gpu.id, raw, first, value);
    return release;
  }
  return { ...fixture, raw, first, second: first + 4n, get, setLater };
}

const firstOf = async (buffer) => (await buffer.read(Int32Array))[0];

test('a borrowed buffer, and a stream that follows, come after work that the host did not wait for', async (t) => {
  const { gpu, add, raw, first, setLater } = await shared(t);
  let release = await setLater(10n);
  const buffer = await gpu.borrow(first, 4, { owner: null, foreignStream: raw });
  add.launch({ ...ONE, stream: await gpu.createStream() }, buffer, 1, 1);
  await release();
  assert.equal(await firstOf(buffer), 11);

  release = await setLater(20n);
  const following = gpu.defaultStream.followForeign({ stream: raw });
  add.launch(ONE, buffer, 1, 1);
  await following;
  await release();
  assert.equal(await firstOf(buffer), 21);
});

test("the other library's stream comes after ours, backlog and all", async (t) => {
  const fixture = await shared(t);
  const { gpu, add, raw, first, second, get } = fixture;
  const buffer = await gpu.borrow(first, 4, NO_OWNER);
  const release = await block(fixture);
  flood(fixture);
  add.launch(ONE, buffer, 5, 1);
  const stream = gpu.defaultStream;
  await assert.rejects(stream.precedeForeign({ stream: raw, timeoutMs: 1 }), failure('TIMEOUT'));
  const preceding = stream.precedeForeign({ stream: raw });
  await release();
  await preceding;
  other.copy(gpu.id, raw, second, first);
  assert.equal(get(second), 6);
});

test('a signal stops a call that the library is waiting in', async (t) => {
  const fixture = await shared(t);
  const { gpu, nothing, raw } = fixture;
  const release = await block(fixture);
  // More than the driver is given ahead, and fewer than the stream's queue holds.
  for (let i = 0; i < 600; i++) nothing.launch(ONE);
  const controller = new AbortController();
  const preceding = gpu.defaultStream.precedeForeign({ stream: raw, signal: controller.signal, timeoutMs: Infinity });
  await nextTurn();
  controller.abort();
  await assert.rejects(preceding, { name: 'AbortError' });
  await release();
});

test("the other library's event carries order from one stream to another", async (t) => {
  const fixture = await shared(t);
  const { gpu, add } = fixture;
  const [event, buffer] = [BigInt(other.createEvent(gpu.id)), await gpu.alloc(4)];
  const [before, after] = [await gpu.createStream(), await gpu.createStream()];
  const release = await block(fixture, before);
  add.launch({ ...ONE, stream: before }, buffer, 7, 1);
  await before.precedeForeign({ event });
  await after.followForeign({ event });
  const reading = buffer.read(Int32Array, { stream: after });
  await release();
  assert.equal((await reading)[0], 7);
});

test('a DLPack tensor of either form follows its buffer on any stream, and outlives it', async (t) => {
  const fixture = await shared(t);
  const { gpu, add, raw } = fixture;
  const stream = await gpu.createStream();
  for (const versioned of [true, false]) {
    const buffer = await gpu.upload(Int32Array.of(0, 0, 1, 2, 3, 4, 5, 6));
    const release = await block(fixture, stream);
    add.launch({ ...ONE, stream }, buffer.at(8), 10, 1);
    const given = await gpu.toDLPack(tensor(buffer.at(8), 'i32', [2, 3]), { versioned, foreignStream: raw });
    buffer.close();
    const taken = await gpu.fromDLPack(given, { versioned, foreignStream: raw });
    assert.equal(inspect(taken), "TensorBuffer { type: 'i32', shape: [ 2, 3 ], byteLength: 24 }");
    const reading = taken.read(Int32Array);
    await release();
    assert.deepEqual([...(await reading)], [11, 2, 3, 4, 5, 6]);
    taken.close();
  }
  await until(() => gpu.health().bufferBytes === 0, 'the deleters have freed the buffers');
});

test('bad input is refused, and then no release is called', async (t) => {
  const { gpu, raw, first } = await shared(t);
  const stream = gpu.defaultStream;
  const options = { foreignStream: raw, release: () => assert.fail('released') };
  await assert.rejects(gpu.borrow(first, 2 ** 40, options), invalid());
  await assert.rejects(gpu.borrow(Number(first), 4, options), invalid(/as a BigInt/));
  await assert.rejects(gpu.borrow(first, 4, { owner: null }), invalid(/foreignStream, which is 0n/));
  await assert.rejects(gpu.borrow(first, 4, { foreignStream: raw }), invalid(/needs the owner/));
  await assert.rejects(gpu.fromDLPack(0n, { foreignStream: raw }), invalid(/NULL/));
  await assert.rejects(gpu.toDLPack(await gpu.alloc(4), { foreignStream: raw }), invalid(/expected a tensor/));
  await assert.rejects(stream.followForeign({}), invalid(/either/));
  await assert.rejects(stream.followForeign({ stream: raw, event: raw }), invalid(/either/));
  await assert.rejects(stream.followForeign({ stream }), invalid(/as a BigInt/));
  await assert.rejects(gpu.record(() => stream.followForeign({ stream: raw })), invalid(/cannot be recorded/));
  for (const special of [0n, 1n, 2n]) await stream.followForeign({ stream: special });
  await assert.rejects((await isolated(t)).gpu.borrow(first, 4, options), failure('UNSUPPORTED'));
});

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
