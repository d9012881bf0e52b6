'use strict';
// Runs once: it chooses its modes.
// Another library's streams, events and memory. other_addon.c plays that library.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { setImmediate: nextTurn } = require('node:timers/promises');
const { inspect } = require('node:util');
const support = require('./support');

const { IN_PROCESS, ONE, block, cuhold, failure, flood, isolated, setUp, until } = support;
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
