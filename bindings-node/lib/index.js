'use strict';

const { bf16, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64 } = require('./arguments/scalars');
const { input, output, scalar, scratch, struct } = require('./arguments/values');
const { CuholdError } = require('./base/errors');
const { devices, init } = require('./instance');

// Node.js finds the names for `import` by reading this statement, so it must stay a plain list.
module.exports = {
  CuholdError,
  bf16,
  devices,
  f16,
  f32,
  f64,
  i8,
  i16,
  i32,
  i64,
  init,
  input,
  output,
  scalar,
  scratch,
  struct,
  u8,
  u16,
  u32,
  u64,
};

/** @satisfies {typeof import('./cuhold')} */ (module.exports);
