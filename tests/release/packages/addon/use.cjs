'use strict';

async function main() {
  // The addon comes first, so it has to find the library by itself.
  const fill = require('./build/Release/addon.node');
  const gpu = await require('cuhold').init().open(0);
  const buffer = await gpu.alloc(8);
  fill(gpu.defaultStream.id, buffer.id);
  console.log((await buffer.read(Int32Array)).join());
}

main();
