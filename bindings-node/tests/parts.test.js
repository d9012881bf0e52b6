'use strict';
// Parts of buffers, and pitched copies.

const { test } = require('node:test');
const { ONE, SAMPLE, assert, block, failure, flood, pattern, setUp } = require('./support');

const invalid = (message) => failure('INVALID_ARGUMENT', message);
const counting = (length) => Int32Array.from({ length }, (_, index) => index);

/** What a pitched copy is to do. */
function copyRows(to, toOffset, from, fromOffset, pitched) {
  const { rowBytes, rows, layers = 1, toPitch = rowBytes, fromPitch = rowBytes } = pitched;
  const { toLayerRows = rows, fromLayerRows = rows } = pitched;
  for (let layer = 0; layer < layers; layer++) {
    for (let row = 0; row < rows; row++) {
      const start = fromOffset + (layer * fromLayerRows + row) * fromPitch;
      to.set(from.subarray(start, start + rowBytes), toOffset + (layer * toLayerRows + row) * toPitch);
    }
  }
  return to;
}

test('a part is written, read, filled, copied and launched on like a buffer', async (t) => {
  const { gpu, add } = await setUp(t);
  const buffer = await gpu.upload(counting(8));
  const part = buffer.at(8, 16);
  assert.deepEqual([part.buffer, part.byteOffset, part.byteLength, part.at(4).byteLength], [buffer, 8, 16, 12]);
  assert.deepEqual([...(await part.read(Int32Array))], [2, 3, 4, 5]);
  part.fill(0);
  part.write(Int32Array.of(40), { byteOffset: 4 });
  add.launch(ONE, part.at(4), 2, 1);
  part.at(8).copyFrom(buffer.at(24));
  assert.deepEqual([...(await buffer.read(Int32Array))], [0, 1, 0, 42, 6, 7, 6, 7]);

  const other = await (await setUp(t)).gpu.alloc(12);
  await other.at(4).copyAcross(part.at(4, 8));
  assert.deepEqual([...(await other.at(4).readInto(new Int32Array(2)))], [42, 6]);
});

test("a function's span has the size of a part, and of a view of pinned memory", async (t) => {
  const { gpu } = await setUp(t);
  const sizeOf = (await gpu.loadLibrary(SAMPLE)).function('size_of');
  const [buffer, pinned] = await Promise.all([gpu.alloc(4 << 20), gpu.allocPinned(Int32Array, 8)]);
  const views = [buffer.at(8, 3 << 20), buffer.at(8), pinned.subarray(1, 4)];
  assert.deepEqual(await Promise.all(views.map((view) => sizeOf.call({}, view))), [3 << 18, (1 << 20) - 2, 3]);
});

test('nothing reaches past the end of a part, or a part of a closed buffer', async (t) => {
  const { gpu } = await setUp(t);
  const buffer = await gpu.upload(counting(8));
  const part = buffer.at(8, 8);
  assert.throws(() => buffer.at(8, 25), invalid(/do not fit/));
  assert.throws(() => part.at(9), invalid(/do not fit/));
  assert.throws(() => part.fill(0, { byteLength: 9 }), invalid(/do not fit/));
  assert.throws(() => part.copyFrom(buffer.at(16)), invalid(/do not fit/));
  assert.throws(() => part.copyFrom(buffer.at(12, 8)), invalid(/overlap/));
  await assert.rejects(part.write(counting(3)), invalid(/do not fit/));
  await assert.rejects(part.readInto(counting(3)), invalid(/do not fit/));
  assert.deepEqual(await buffer.read(Int32Array), counting(8));

  part.write(counting(3));
  await assert.rejects(buffer.read(Int32Array), invalid(/spoilt/));
  await assert.rejects(gpu.wait(), /nobody awaited/);
  buffer.close();
  await assert.rejects(part.read(Int32Array), failure('CLOSED'));
});

test('pitched copies move their rows and leave the gaps, in ordinary and in pinned memory', async (t) => {
  const { gpu } = await setUp(t);
  const BYTES = 1 << 20;
  const source = pattern(BYTES);
  const pinned = await gpu.allocPinned(Buffer, BYTES);
  const [from, to] = await Promise.all([gpu.upload(source), gpu.alloc(BYTES)]);
  const shapes = [
    { rowBytes: 3, rows: 5, toPitch: 7 },
    { rowBytes: 1000, rows: 300, layers: 2, toPitch: 1001, fromPitch: 1024, toLayerRows: 400 },
    { rowBytes: 400_001, rows: 2, fromPitch: 500_000 },
    { rowBytes: 0, rows: 9, toPitch: 4 },
  ];
  for (const pitched of shapes) {
    const expected = copyRows(Buffer.alloc(BYTES), 5, source, 9, pitched);
    const check = async (copy) => {
      to.fill(0);
      await copy();
      assert(expected.equals(await to.read(Uint8Array)), JSON.stringify(pitched));
    };
    await check(() => to.at(5).copyFrom(from, { sourceByteOffset: 9, pitched }));
    for (const array of [Buffer.alloc(BYTES), pinned]) {
      array.set(source);
      await check(() => to.write(array.subarray(9), { byteOffset: 5, pitched }));
      await from.at(9).readInto(array.fill(0).subarray(5), { pitched });
      assert(expected.equals(array), JSON.stringify(pitched));
    }
  }
});

test('a pitched copy is checked at its call, and keeps its place in the order', async (t) => {
  const opened = await setUp(t);
  const matrix = await opened.gpu.upload(counting(9));
  const column = { rowBytes: 4, rows: 3 };
  const read = (pitched, more) => matrix.read(Int32Array, { pitched: { ...column, ...pitched }, ...more });
  await assert.rejects(read({ fromPitch: 3 }), invalid(/source's pitch is 3/));
  await assert.rejects(read({ fromPitch: 17 }), invalid(/38 bytes at offset 0 do not fit/));
  await assert.rejects(read({ pitch: 12 }), invalid(/no option 'pitch'/));
  await assert.rejects(read({}, { byteLength: 12 }), invalid(/no byteLength/));
  await assert.rejects(matrix.write(counting(2), { pitched: column }), invalid(/span 12 bytes of an array of 8/));
  const pitched = { ...column, toPitch: 12, fromPitch: 12 };
  assert.throws(() => matrix.at(2).copyFrom(matrix, { pitched }), invalid(/overlap/));

  const release = await block(opened);
  flood(opened);
  assert.throws(() => matrix.at(2).copyFrom(matrix, { pitched }), invalid(/overlap/));
  const values = Int32Array.of(10, 20, 30);
  matrix.write(values, { pitched: { ...column, toPitch: 12 } });
  values.fill(0);
  matrix.at(8).copyFrom(matrix, { pitched });
  const reading = read({ fromPitch: 12 }, { byteOffset: 8 });
  await release();
  assert.deepEqual([...(await reading)], [10, 20, 30]);
});
