'use strict';
// The module `cuhold/blas`. The C cases cover the products themselves; these cover each option's way to the library.

const { test } = require('node:test');
const { load, prepare, step } = require('cuhold/blas');
const { SIMULATED, assert, block, cuhold, failure, isolated, setUp } = require('../../../bindings-node/tests/support');

const refusal = (message) => failure('INVALID_ARGUMENT', message);

/** Makes an array of each type. Halves are exact for the small integers that they are given. */
const ENCODE = {
  f16: (numbers) => Uint16Array.from(bitsOf(numbers), (bits) => bits && (bits >>> 13) - ((127 - 15) << 10)),
  bf16: (numbers) => Uint16Array.from(bitsOf(numbers), (bits) => bits >>> 16),
  f32: (numbers) => Float32Array.from(numbers),
  f64: (numbers) => Float64Array.from(numbers),
};

function bitsOf(numbers) {
  return new Uint32Array(Float32Array.from(numbers).buffer);
}

/** `setUp` with the library. `product` takes lists of numbers, and gives a typed array. */
async function withBlas(t) {
  const opened = await setUp(t);
  const { gpu } = opened;
  const blas = await load(gpu);
  async function product({ type = 'f64', bias, ...options }, ...inputs) {
    const upload = (numbers) => numbers && gpu.upload(ENCODE[type](numbers));
    const [a, b, added] = await Promise.all([...inputs, bias].map(upload));
    const Type = ENCODE[type]([]).constructor;
    const c = await gpu.alloc(options.m * options.n * (options.batch ?? 1) * Type.BYTES_PER_ELEMENT);
    blas.matmul({ type, bias: added, ...options }, a, b, c);
    return c.read(Type);
  }
  return { ...opened, blas, product };
}

const SIX = [1, 2, 3, 4, 5, 6];
const SQUARE = { m: 2, n: 2, k: 2 };

test('each type multiplies, with and without a bias', async (t) => {
  const { product } = await withBlas(t);
  for (const [type, encode] of Object.entries(ENCODE)) {
    const options = { type, m: 2, n: 2, k: 3 };
    assert.deepEqual(await product(options, SIX, SIX), encode([22, 28, 49, 64]));
    assert.deepEqual(await product({ ...options, bias: [100, 200] }, SIX, SIX), encode([122, 228, 149, 264]));
  }
});

test('inputs are transposed, batched and shared as the options say', async (t) => {
  const { product } = await withBlas(t);
  const [a, b] = [[1, 2, 3, 4], [5, 6, 7, 8]];
  const of = async (...args) => [...(await product(...args))];
  assert.deepEqual(await of({ ...SQUARE, transposeA: false, transposeB: undefined }, a, b), [19, 22, 43, 50]);
  assert.deepEqual(await of({ ...SQUARE, transposeA: true }, a, b), [26, 30, 38, 44]);
  assert.deepEqual(await of({ ...SQUARE, transposeB: true }, a, b), [17, 23, 39, 53]);
  const dots = { m: 1, n: 1, k: 2, batch: 2 };
  assert.deepEqual(await of(dots, a, b), [17, 53]);
  assert.deepEqual(await of({ ...dots, sharedA: true }, a, b), [17, 23]);
  assert.deepEqual(await of({ ...dots, sharedB: true }, a, b), [17, 39]);
});

test('each activation is the one that it names', async (t) => {
  const { product } = await withBlas(t);
  const expected = {
    relu: [0, 1],
    gelu: [-0.04550026389635842, 0.8413447460685429],
    'gelu-tanh': [-0.04540230591222494, 0.8411919906082768],
  };
  for (const [activation, values] of Object.entries(expected)) {
    const result = await product({ m: 1, n: 2, k: 1, activation }, [1], [-2, 1]);
    assert(values.every((value, i) => Math.abs(result[i] - value) < 1e-12), `${activation} gave ${result}`);
  }
});

test('f32 keeps every bit unless tf32 is set, which rounds only on a real GPU', async (t) => {
  const { gpu, product } = await withBlas(t);
  const side = SIMULATED ? 4 : 1024;
  const numbers = new Array(side * side).fill(1 + 2 ** -23);
  const identity = numbers.map((_, i) => Number(i % (side + 1) === 0));
  const options = { type: 'f32', m: side, n: side, k: side };
  const rounds = !SIMULATED && gpu.properties.computeMajor >= 8;
  assert.equal((await product(options, numbers, identity))[0], numbers[0]);
  assert.equal((await product({ ...options, tf32: true }, numbers, identity))[0], rounds ? 1 : numbers[0]);
});

test('a product goes to the stream that it names, and takes parts of buffers', async (t) => {
  const opened = await withBlas(t);
  const { gpu, blas } = opened;
  const [stream, all] = await Promise.all([gpu.createStream(), gpu.upload(Float32Array.of(0, 3, 5, 0))]);
  const multiply = () => blas.matmul({ type: 'f32', m: 1, n: 1, k: 1, stream }, all.at(4), all.at(8), all.at(12));
  // The first product of a shape may load a kernel, which waits for all others.
  multiply();
  await all.write(Float32Array.of(7), { byteOffset: 4, stream });
  await gpu.wait();
  const release = await block(opened);
  multiply();
  assert.deepEqual([...(await all.read(Float32Array, { stream }))], [0, 7, 5, 35]);
  await release();
});

test('wrong options and arguments are refused at once', async (t) => {
  const { cuda, gpu, blas } = await withBlas(t);
  const [a, c] = await Promise.all([gpu.upload(new Float32Array(4)), gpu.alloc(32)]);
  const refuses = (options, message) =>
    assert.throws(() => blas.matmul({ type: 'f32', ...SQUARE, ...options }, a, a, c), refusal(message));
  refuses({ transpose: true }, /no option 'transpose' here; the options are type, m, .*transposeA.*stream/);
  refuses({ type: 'float' }, /type must be 'f16', 'bf16', 'f32' or 'f64', not 'float'/);
  refuses({ type: undefined }, /type must be .*, not undefined/);
  refuses({ activation: 'tanh' }, /activation must be 'relu', 'gelu' or 'gelu-tanh', not 'tanh'/);
  refuses({ tf32: 1 }, /tf32 must be a boolean, not 1/);
  refuses({ k: undefined }, /the option 'k' is missing/);
  refuses({ n: 1.5 }, /"n".*1\.5/);
  refuses({ batch: -1 }, /"batch".*-1/);
  refuses({ bias: new Float32Array(2) }, /upload it first/);
  refuses({ type: 'f64' }, /"a".*double/);
  assert.throws(() => blas.matmul(null, a, a, c), refusal(/the options must be an object, not null/));
  await assert.rejects(load(cuda), refusal(/takes a device/));
});

test('a buffer that is too small fails the read of the result', async (t) => {
  const { product } = await withBlas(t);
  await assert.rejects(product(SQUARE, SIX, [1, 2, 3]), refusal(/b needs 32 bytes, for 2 x 2 f64, but has 24/));
});

test('closing lets queued products finish, refuses later ones, and leaves no handle', async (t) => {
  const { cuda, gpu } = await setUp(t);
  const [a, c] = await Promise.all([gpu.upload(Float32Array.of(3)), gpu.alloc(4)]);
  const handles = cuda.handles().length;
  const blas = await load(gpu);
  const square = () => blas.matmul({ type: 'f32', m: 1, n: 1, k: 1 }, a, a, c);
  square();
  assert.equal(blas.valid, true);
  blas[Symbol.dispose]();
  assert.equal(blas.valid, false);
  blas.close();
  assert.throws(square, failure('CLOSED'));
  assert.deepEqual([...(await c.read(Float32Array))], [9]);
  assert.equal(cuda.handles().length, handles);
});

test('after a restart it is stale, and loads again', async (t) => {
  const { gpu } = await isolated(t);
  const stale = await load(gpu);
  gpu.abort();
  await gpu.restart();
  const [blas, a, c] = await Promise.all([load(gpu), gpu.upload(Float32Array.of(3)), gpu.alloc(4)]);
  const options = { type: 'f32', m: 1, n: 1, k: 1 };
  assert.throws(() => stale.matmul(options, a, a, c), failure('STALE'));
  blas.matmul(options, a, a, c);
  assert.deepEqual([...(await c.read(Float32Array))], [9]);
});

test('a step takes the same options but the stream, and a size may be a scalar', async (t) => {
  const { input, output, scalar } = cuhold;
  const cuda = cuhold.init();
  t.after(() => cuda.shutdown());
  const pool = await cuda.createPool({ ordinals: [0] });
  await pool.loadLibrary('cuhold/blas');
  const [weights, bias] = await Promise.all([SIX, [-20, 1]].map((it) => pool.constant(Float32Array.from(it))));
  const options = { type: 'f32', m: scalar(0), n: 2, k: 3, transposeB: true, bias, activation: 'relu' };
  const job = pool.createJob([step(options, input(0), weights, output(0))]);
  for (const m of [2, 1]) {
    const inputs = [Float32Array.from(SIX)];
    const [result] = await job.run({ inputs, outputs: [new Float32Array(2 * m)], scalars: [m] });
    assert.deepEqual([...result], [0, 33, 12, 78].slice(0, 2 * m));
  }
  assert.throws(() => step({ ...options, stream: undefined }), refusal(/no option 'stream'/));
  await assert.rejects(load(pool), refusal(/pool\.loadLibrary/));
});

test('prepare gives an object of a pool, and checks its product', async (t) => {
  const cuda = cuhold.init();
  t.after(() => cuda.shutdown());
  const pool = await cuda.createPool({ ordinals: [0] });
  await pool.loadLibrary('cuhold/blas');
  const object = t.mock.method(pool, 'object');
  const options = { type: 'f16', m: 16, n: 24, k: 32, transposeB: true, bias: await pool.constant(48) };
  (await prepare(pool, options)).close();
  assert.deepEqual(object.mock.calls[0].arguments, ['prepare_f16', [16, 24, 32, 1, 2, 1]]);
  await assert.rejects(prepare(pool, { ...options, m: 2 ** 31 }), refusal(/m is 2147483648/));
  await assert.rejects(prepare(pool, { ...options, k: undefined }), refusal(/'k' is missing/));
  await assert.rejects(prepare(await cuda.open(0), options), refusal(/takes a pool/));
});

test('import finds the same functions', async () => {
  const imported = await import('cuhold/blas');
  assert.deepEqual([imported.load, imported.prepare, imported.step], [load, prepare, step]);
});
