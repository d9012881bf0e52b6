'use strict';
// Prints, in one line, what the addon without cuhold does at each ending. It fails only if the addon cannot compute.

const assert = require('node:assert/strict');
const { spawnSync } = require('node:child_process');

function describe([ending, wanted]) {
  const args = ['bindings-node/examples/addon-at-close/run.js', 'without', ending];
  const options = { encoding: 'utf8', timeout: 50_000, killSignal: 'SIGKILL' };
  const { status, signal, error, stdout, stderr } = spawnSync(process.execPath, args, options);
  assert.match(stdout, /^computed$/m, stdout + stderr);
  const how = error ? 'hung' : signal ? `ended by ${signal}` : `exit code ${status}`;
  const failures = stdout.match(/(?<=^could not destroy ).*/gm) ?? [];
  const detail = failures.length > 0 ? ` (${failures.join(', ')})` : '';
  return `${ending}: ${how} (the script's is ${wanted}), ${failures.length} of 5 GPU destructors failed${detail}`;
}

console.log(`without cuhold: ${Object.entries({ end: 3, exit: 7, throw: 1 }).map(describe).join('; ')}`);
