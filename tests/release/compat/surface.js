'use strict';
// The package's surface, a fact to a line: its types, and what it really has at run time. As a program, it prints them.

const fs = require('node:fs');
const { declared } = require('./types');

/** The names that an object answers to, apart from those that every object or error has. */
function members(object) {
  if ([null, Object.prototype, Error.prototype].includes(object)) return [];
  const own = Reflect.ownKeys(object).filter((key) => !['constructor', 'stack'].includes(key));
  const name = (key) => (typeof key === 'string' ? key : `[Symbol.${key.description.split('.').pop()}]`);
  return [...own.map(name), ...members(Object.getPrototypeOf(object))];
}

/** One of each thing that the package gives, by the name of its type. */
async function specimens(cuhold) {
  const Instance = cuhold.init({ mode: 'isolated' });
  const [Device, Pool] = await Promise.all([Instance.open(0), Instance.createPool()]);
  const ptx = fs.readFileSync('kernels/mean.ptx');
  const [Module, DeviceBuffer] = await Promise.all([Device.load(ptx), Device.alloc(8), Pool.load(ptx)]);
  const Kernel = Module.kernel('mean');
  const Library = await Device.loadLibrary('build/tests/so/libsample.so');
  const LibraryFunction = Library.function('make_model');
  const LibraryObject = await LibraryFunction.call({}, null, '', '');
  await Pool.loadLibrary('build/tests/so/libsample.so');
  const [Constant, PoolObject] = await Promise.all([Pool.constant(8), Pool.object('make_model', [null, '', ''])]);
  await Pool.listen(null);
  const Remote = await Instance.connect(Pool.id);
  return {
    ...{ Remote, ClientInfo: Pool.clients()[0] },
    ...{ Constant, PoolObject, ConstantPart: Constant.at(0) },
    ...{ Library, LibraryFunction, LibraryObject },
    Tensor: cuhold.tensor(DeviceBuffer, 'u8', [8]),
    ...{ Instance, Device, Pool, Module, DeviceBuffer, Kernel },
    Stream: Device.defaultStream,
    Event: Device.createEvent(),
    Job: Pool.createJob([{ kernel: 'mean', grid: 1, block: 1, args: [null, null, null, 0] }]),
    DeviceProperties: Device.properties,
    KernelProperties: Kernel.properties,
    Health: Device.health(),
    MemoryUse: await Device.memory(),
    PoolInfo: Pool.describe(),
    HandleInfo: Instance.handles()[0],
    Scalar: cuhold.i32(1),
    Struct: cuhold.struct([cuhold.i32(1)]),
    BufferPart: DeviceBuffer.at(0),
    Placeholder: cuhold.input(0),
    CuholdError: new cuhold.CuholdError('CUHOLD_ERR_CLOSED'),
    Report: await Instance.shutdown(),
  };
}

async function present() {
  const { bin, exports } = require('cuhold/package.json');
  const lists = { "the package's bin": Object.keys(bin), "the package's exports": Object.keys(exports) };
  for (const name of ['cuhold', 'cuhold/paths', 'cuhold/blas']) {
    lists[`require('${name}')`] = Object.keys(require(name));
    // Newer releases of Node.js add the name 'module.exports'.
    lists[`import('${name}')`] = Object.keys(await import(name)).filter((key) => key !== 'module.exports');
  }
  for (const [type, object] of Object.entries(await specimens(require('cuhold')))) lists[type] = members(object);
  return Object.entries(lists).flatMap(([owner, names]) => names.map((name) => `${owner} has ${name}`));
}

if (require.main === module) {
  present().then((facts) => console.log([...new Set([...declared(), ...facts])].sort().join('\n')));
}

module.exports = { present };
