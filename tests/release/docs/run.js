'use strict';
// Builds and runs one program of the plan, in a folder of its own: run.js NAME

const assert = require('node:assert/strict');
const { spawnSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { plan } = require('./plan.js');

const ROOT = process.cwd();
const NVRTC = path.resolve('build/nvrtc/nvidia/cu13/lib');
const PRINTS = /\b(?:console\.log|printf)\(.*\); +\/\/ (.+)/g;

const { entry, files, blocks } = plan().programs.find(({ name }) => name === process.argv[2]);
const cwd = fs.mkdtempSync(path.join(os.tmpdir(), 'cuhold-docs-'));
fs.mkdirSync(path.join(cwd, 'node_modules'));
fs.symlinkSync(ROOT, path.join(cwd, 'node_modules/cuhold'));
for (const name of ['dist', 'kernels']) fs.symlinkSync(path.resolve(name), path.join(cwd, name));
for (const [name, text] of Object.entries(files)) fs.writeFileSync(path.join(cwd, name), text);

const env = {
  ...(fs.existsSync(NVRTC) && { CUHOLD_NVRTC: NVRTC }),
  ...process.env,
  ROOT,
  CUHOLD_CACHE: path.join(cwd, 'cache'),
  PATH: [path.resolve('dist/bin'), path.dirname(process.execPath), process.env.PATH].join(':'),
};
const script = '. "$ROOT/tests/release/docs/prelude.sh"; run "$1"';
const options = { cwd, env, encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] };
const { status, stdout } = spawnSync('bash', ['-c', script, 'bash', entry], options);
fs.rmSync(cwd, { recursive: true });
process.stdout.write(stdout);
process.exitCode = status ?? 1;

for (const { file, code } of status === 0 ? blocks : []) {
  for (const [, text] of code.matchAll(PRINTS)) assert(stdout.includes(text), `${file} says that it prints "${text}"`);
}
