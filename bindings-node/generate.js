'use strict';
// Writes the addon's generated files, which are checked in so that a build needs none of these tools. With --check it
// only prints how they are out of date. The Makefile installs the tools, and runs this in the repository's root.
//
// usage: node bindings-node/generate.js [--check] [abi] [types]

const { execFileSync, spawnSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { parseArgs } = require('node:util');

const { values, positionals } = parseArgs({ options: { check: { type: 'boolean' } }, allowPositionals: true });

function run(program, args, options) {
  return execFileSync(program, args, { encoding: 'utf8', stdio: ['pipe', 'pipe', 'inherit'], ...options });
}

function save(file, text) {
  if (!values.check) {
    fs.writeFileSync(file, text);
    return;
  }
  const diff = spawnSync('diff', ['-u', file, '-'], { input: text, stdio: ['pipe', 'inherit', 'inherit'] });
  if (diff.status !== 0) {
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

/** The constants among the Rust bindings, as JavaScript. */
function javaScriptConstants(rust) {
  const constants = [...rust.matchAll(/^pub const (\w+): \w+ = (.+);$/gm)];
  return `// Generated from include/cuhold.h by \`make header\`. Do not edit.
'use strict';

module.exports = Object.freeze({
${constants.map(([, name, value]) => `  ${name}: ${value},`).join('\n')}
});
`;
}

/** Each export's `kind`, `name` and TypeScript (`def`), which napi-derive writes as the addon is compiled. */
function describeExports() {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'cuhold-types-'));
  try {
    const env = { ...process.env, NAPI_TYPE_DEF_TMP_FOLDER: folder };
    run(process.env.CARGO ?? 'cargo', ['check', '--quiet', '--locked', '-p', 'cuhold-node', '--features=types'], {
      env,
    });
    const lines = fs.readFileSync(path.join(folder, 'cuhold-node'), 'utf8').trim().split('\n');
    return lines.map((line) => JSON.parse(line));
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

function declarationOf({ kind, name, def }) {
  if (kind === 'fn') return `export ${def}`;
  const members = def.replace(/\/\*\*.*?\*\/\n/gs, '').replace(/^/gm, '  ');
  return `export ${kind} ${name} {\n${members}\n}`;
}

function typeScriptDeclarations() {
  const exported = describeExports().sort((a, b) => (a.name < b.name ? -1 : 1));
  return `// Generated from bindings-node/src by \`make addon-types\`. Do not edit. The doc comments are in the source.

import type * as api from '../cuhold';

// The Rust types that convert themselves.
type Id = bigint
type Memory = ArrayBufferView
type Packed = ArrayBuffer
type Copied = Uint8Array

${exported.map(declarationOf).join('\n')}
`;
}

if (positionals.includes('abi')) {
  const rust = rustBindings();
  save('bindings-node/src/abi.rs', rust);
  save('bindings-node/lib/addon/constants.js', javaScriptConstants(rust));
}
if (positionals.includes('types')) save('bindings-node/lib/addon/exports.d.ts', typeScriptDeclarations());
