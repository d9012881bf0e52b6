'use strict';
// Compares two versions of cuhold.h with abidiff. The library's own debug information has no C types, so each header is
// made into a library of empty functions. `make lint` checks that the header is what the source generates.

const { execFileSync, spawnSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');

const ABIGAIL = path.resolve('build/abigail');
const STRUCT = /^typedef struct \{\n([^}]*)\} (\w+);/gm;
const FUNCTION = /^(?!typedef|static)\w[\w *]*?(cuhold_\w+)\([^;{]*\);/gm;

const withoutComments = (header) => header.replace(/\/\*[^]*?\*\/|\/\/.*/g, '');
const firsts = (text, pattern) => Array.from(text.matchAll(pattern), (match) => match[1]);
const functions = (header) => firsts(withoutComments(header), FUNCTION);
const fields = (body) => body.match(/[^;]*;/g);

/** Takes away what may be added: the later fields of a struct that starts with struct_size. */
function withoutGrowth(header, older) {
  const counts = new Map(Array.from(older.matchAll(STRUCT), ([, body, name]) => [name, fields(body).length]));
  return header.replace(STRUCT, (whole, body, name) =>
    /^\s*size_t struct_size;/.test(body)
      ? `typedef struct {${fields(body).slice(0, counts.get(name)).join('')}} ${name};`
      : whole,
  );
}

/** Defines each function, and has the older header's numbers as an enum. It does not compile if a name has gone. */
function stubs(header, older) {
  const macros = firsts(older, /^#define (\w+)/gm).filter((name) => !/^CUHOLD_(H|H_INLINE|VERSION)$|_$/.test(name));
  const numbers = macros.filter((name) => new RegExp(`^#define ${name} (\\d|UINT)`, 'm').test(older));
  return [
    header.replace(FUNCTION, (declaration) => `${declaration.slice(0, -1)} { __builtin_trap(); }`),
    ...macros.map((name) => `#ifndef ${name}\n#error ${name} has gone\n#endif`),
    ...firsts(older, /^(?:\}|typedef [^({]*) (\w+);/gm).map((name) => `${name} *has_${name};`),
    ...firsts(older, /^typedef [^(]*\(\*(\w+)\)/gm).map((name) => `${name} *has_${name};`),
    `enum numbers { ${numbers.map((name) => `the_${name} = ${name}`).join(', ')} } numbers;`,
  ].join('\n');
}

/** What in `newer` would break a user of `older`, in the compiler's or abidiff's words. Empty if nothing would. */
function breaks(older, newer) {
  [older, newer] = [older, newer].map(withoutComments);
  const cwd = fs.mkdtempSync(path.join(os.tmpdir(), 'abi-'));
  const env = { ...process.env, LD_LIBRARY_PATH: `${ABIGAIL}/lib` };
  const complaint = (input, program, ...args) => {
    const { status, error, stdout, stderr } = spawnSync(program, args, { cwd, env, input, encoding: 'utf8' });
    if (error) throw error;
    return status === 0 ? '' : `${program} gave ${status}:\n${stdout}${stderr}`;
  };
  const build = (header, file) =>
    complaint(stubs(header, older), 'cc', '-xc', '-', '-g', '-w', '-shared', '-fPIC', '-o', file);
  try {
    return (
      // Padding cannot be told from a field that was added later.
      complaint(newer, 'cc', '-xc', '-', '-fsyntax-only', '-Werror=padded') ||
      build(older, 'older.so') ||
      build(withoutGrowth(newer, older), 'newer.so') ||
      // What abidiff calls harmless, such as a renamed field, breaks a caller's source.
      complaint(undefined, `${ABIGAIL}/abidiff`, '--harmless', '--no-added-syms', 'older.so', 'newer.so')
    );
  } finally {
    fs.rmSync(cwd, { recursive: true });
  }
}

function exported(library) {
  const listing = execFileSync('nm', ['--dynamic', '--defined-only', library], { encoding: 'utf8' });
  return firsts(listing, /(\S+)$/gm);
}

module.exports = { breaks, exported, functions };
