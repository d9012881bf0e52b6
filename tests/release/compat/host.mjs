// A script written against version 0.1. Never change it to make it pass.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { CuholdError, devices, f64, init, input, output, scalar } from 'cuhold';

const failure = (status) => (error) => error instanceof CuholdError && error.code === `CUHOLD_ERR_${status}`;
const ptx = readFileSync('kernels/mean.ptx', 'utf8');
const [a, b, expected] = [Float64Array.of(1, 2), Float64Array.of(3, 6), Float64Array.of(2, 4)];
const shape = { grid: 1, block: [32, 1] };

let restored = 0;
const cuda = init({ mode: 'isolated', callTimeoutMs: Infinity, memoryLimit: 1 << 20, restore: () => restored++ });
const gpu = await cuda.open(0);
assert.deepEqual(gpu.properties, (await devices())[0]);
const { warpSize, maxGrid, maxSharedBytes, computeMajor, computeMinor, driverVersion } = gpu.properties;
assert.deepEqual([warpSize, maxGrid], [32, [2 ** 31 - 1, 65535, 65535]]);
assert(maxSharedBytes >= 48 << 10 && computeMajor > computeMinor && driverVersion >= 12000);

const mean = (await gpu.load(ptx)).kernel('mean');
const { registers, localBytes, constantBytes, staticSharedBytes } = mean.properties;
assert(Number.isInteger(registers) && localBytes + constantBytes + staticSharedBytes === 0);
const stream = await gpu.createStream();
const [x, y, z] = [await gpu.upload(a), await gpu.upload(b), (await gpu.alloc(24)).label('result')];
z.fill(f64(9), { stream });
assert.throws(() => mean.launch(shape, x, y, z, 0.5), failure('INVALID_ARGUMENT'));
mean.launch({ ...shape, stream }, x, y, z.at(8), 2);
assert.deepEqual(await z.read(Float64Array, { stream, timeoutMs: Infinity }), Float64Array.of(9, ...expected));
assert.equal(cuda.handles().find(({ label }) => label === 'result').id, z.id);
const { bufferBytes, stagingBytes } = await gpu.memory();
assert(bufferBytes === 56 && stagingBytes > 0);
await assert.rejects(gpu.alloc(2 << 20), failure('OUT_OF_MEMORY'));

gpu.abort();
await assert.rejects(gpu.wait(), failure('DEVICE_LOST'));
await gpu.restart();
assert.deepEqual([gpu.health().state, restored, z.valid], ['healthy', 1, false]);
await assert.rejects(z.read(Float64Array), failure('STALE'));
z.close();
await assert.rejects(z.read(Float64Array), failure('CLOSED'));

const pool = await cuda.createPool({ ordinals: [0] });
await pool.load(ptx);
const constant = await pool.constant(b);
assert.equal(constant.role, 'constant');
const job = pool.createJob([{ kernel: 'mean', ...shape, args: [input(0), constant, output(0), scalar(0)] }]);
assert.deepEqual(await job.run({ inputs: [a], outputs: [new Float64Array(2)], scalars: [2] }), [expected]);
assert.equal(pool.describe().members, 1);
assert.equal((await cuda.shutdown()).remaining, 0);
