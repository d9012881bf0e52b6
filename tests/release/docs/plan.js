'use strict';
// Pairs the docs' blocks with the hosts that run them. See README.md.

const fs = require('node:fs');
const path = require('node:path');
const { read } = require('./markdown.js');
const NOT_RUN = require('./not-run.js');

const HOSTS = 'tests/release/docs/hosts';
const MARKER = /^[ \t]*(?:\/\/|#) SAMPLE (.+)$/gm;
const DATA = ['', 'text', 'json'];
/** The languages that have no excuse: the extension of each, and how a whole program is told from a fragment. */
const PROGRAMS = {
  c: ['c', /^int main\(/m],
  cpp: ['cpp', /^int main\(/m],
  js: ['mjs', /^import /],
};

/** A block as a host includes it. Compilers then name the page in their messages. */
function source({ file, line, language, code }) {
  if (language === 'diff') return code.replace(/^-.*\n/gm, '').replace(/^[+ ]/gm, '');
  return ['c', 'cpp'].includes(language) ? `#line ${line} "${file}"\n${code}` : code;
}

function planPage(file) {
  const page = path.basename(file, '.md');
  const { blocks } = read(file);
  const [programs, problems] = [[], []];
  const left = new Set(blocks.filter(({ language }) => !DATA.includes(language)));
  const take = (text, by) => {
    const found = blocks.filter(({ code }) => code.includes(text));
    if (found.length !== 1) problems.push(`${by} wants the block of ${file} that holds "${text}": ${found.length} do`);
    for (const block of found) left.delete(block);
    return found[0];
  };

  for (const name of fs.readdirSync(HOSTS).filter((name) => name.split('.')[0] === page)) {
    const host = path.join(HOSTS, name);
    const isFolder = fs.statSync(host).isDirectory();
    const program = { name, entry: isFolder ? 'run.sh' : name, files: {}, blocks: [] };
    for (const part of isFolder ? fs.readdirSync(host).map((each) => path.join(host, each)) : [host]) {
      program.files[path.basename(part)] = fs.readFileSync(part, 'utf8').replace(MARKER, (_, text) => {
        const block = take(text, part);
        if (!block) return '#error no such sample';
        program.blocks.push(block);
        return source(block);
      });
    }
    programs.push(program);
  }
  for (const text of Object.keys(NOT_RUN[page] ?? {})) {
    const block = take(text, 'not-run.js');
    if (block?.language in PROGRAMS) problems.push(`${file}:${block.line}: a block of ${block.language} must be run`);
  }
  for (const block of left) {
    const [extension, whole] = PROGRAMS[block.language] ?? [];
    const name = `${page}.line${block.line}.${extension}`;
    const files = { [name]: source(block) };
    if (whole?.test(block.code)) programs.push({ name, entry: name, files, blocks: [block] });
    else problems.push(`${file}:${block.line}: nothing runs this block; see tests/release/docs/README.md`);
  }
  return { programs, problems };
}

/** The `programs` to run, and the `problems` that leave a block or a host unused. */
function plan() {
  const docs = fs.readdirSync('docs').filter((name) => name.endsWith('.md'));
  const pages = ['README.md', ...docs.map((name) => `docs/${name}`)].filter((file) => fs.existsSync(file));
  const plans = pages.map(planPage);
  const named = [...fs.readdirSync(HOSTS).map((name) => name.split('.')[0]), ...Object.keys(NOT_RUN)];
  const strays = named.filter((page) => page !== 'README' && !docs.includes(`${page}.md`));
  return {
    programs: plans.flatMap(({ programs }) => programs),
    problems: [...plans.flatMap(({ problems }) => problems), ...strays.map((page) => `there is no docs/${page}.md`)],
  };
}

module.exports = { plan };
