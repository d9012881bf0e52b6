'use strict';
// Writes the addon's generated files, which are checked in so that a build needs none of these tools. With --check it
// only prints how they are out of date. The Makefile installs the tools, and runs this in the repository's root.

const { execFileSync, spawnSync } = require('node:child_process');
const fs = require('node:fs');
const { parseArgs } = require('node:util');

const { values } = parseArgs({ options: { check: { type: 'boolean' } } });

function run(program, args, options) {
  return execFileSync(program, args, { encoding: 'utf8', stdio: ['pipe', 'pipe', 'inherit'], ...options });
}

function save(file, text) {
  if (!values.check) {
    fs.writeFileSync(file, text);
  } else if (spawnSync('diff', ['-u', file, '-'], { input: text, stdio: ['pipe', 'inherit', 'inherit'] }).status !== 0) {
    console.error(`${file} is out of date. Its first line says how to generate it.`);
    process.exitCode = 1;
  }
}

/** `cuhold.h` as Rust. */
function rustBindings() {
  // PyPI's libclang has no stddef.h or stdint.h, so it is given the C compiler's.
  const compilerHeaders = run('cc', ['-print-file-name=include']).trim();
  const args = [
    'include/cuhold.h',
    '--allowlist-item=(cuhold|CUHOLD)_.*',
    '--no-doc-comments',
    '--no-layout-tests',
    '--no-derive-debug',
    '--no-include-path-detection',
    '--disable-header-comment',
    '--merge-extern-blocks',
    '--rust-target=1.88',
    '--rust-edition=2024',
    '--formatter=none',
    '--',
    '-ffreestanding',
    '-nostdinc',
    `-isystem${compilerHeaders}`,
  ];
  const env = { ...process.env, LIBCLANG_PATH: 'build/libclang/clang/native' };
  const rust = run('build/bindgen/bin/bindgen', args, { env })
    // A function that takes no pointer has no precondition: a bad handle is an error like any other.
    .replace(/pub fn (\w+ \([^*)]*\))/g, 'pub safe fn $1')
    // In C the statuses are macros, which have no type.
    .replace(/(CUHOLD_OK|CUHOLD_ERR_\w+) : u32/g, '$1: cuhold_status');
  const notice = '//! Generated from include/cuhold.h by `make header`. Do not edit.';
  return run('rustfmt', ['--edition=2024'], { input: `${notice}\n\n${rust}` });
}

save('bindings-node/src/abi.rs', rustBindings());
