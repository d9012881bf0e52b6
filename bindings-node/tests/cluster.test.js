'use strict';
// The example `cluster` server, as its clients see it.
// Runs once, because the server names its own mode.

const { spawn } = require('node:child_process');
const fs = require('node:fs');
const http = require('node:http');
const path = require('node:path');
const readline = require('node:readline');
const { json } = require('node:stream/consumers');
const { test } = require('node:test');
const { ROOT, assert, isRunning, node, once, scratchFolder, until } = require('./support');

const SERVER = path.join(ROOT, 'bindings-node/examples/cluster/server.js');
/** A number, the first prime from it on, and that prime's index. */
const ANSWERS = [[0, 2, 0], [90, 97, 24], [541, 541, 99], [7908, 7919, 999], [1_299_700, 1_299_709, 99_999]];

async function start(t) {
  const folder = scratchFolder();
  const options = { stdio: ['ignore', 'pipe', 'inherit'], env: { ...process.env, TMPDIR: folder } };
  const child = spawn(process.execPath, [SERVER, '0', '2'], options);
  t.after(() => child.kill('SIGKILL'));
  const workers = [];
  let port;
  readline.createInterface(child.stdout).on('line', (line) => {
    const match = /^worker (\d+) is listening on http:\/\/127\.0\.0\.1:(\d+)$/.exec(line);
    if (match) [workers[workers.length], port] = match.slice(1).map(Number);
  });
  await until(() => workers.length === 2 || child.exitCode !== null, 'the workers listen');
  // Each request has a connection of its own, so that the workers take turns.
  const ask = async (route) => {
    const [response] = await once(http.get({ host: '127.0.0.1', port, path: route, agent: false }), 'response');
    return { status: response.statusCode, ...(await json(response)) };
  };
  return { child, folder, workers, port, ask };
}

test('every worker answers rightly, one that is killed is replaced, and SIGTERM ends them all', async (t) => {
  const { child, folder, workers, port, ask } = await start(t);
  const checkAll = async (expected) => {
    const answered = new Set();
    for (const [from, prime, index] of ANSWERS) {
      const { worker, ...answer } = await ask(`/prime/${from}`);
      assert.deepEqual(answer, { status: 200, prime, index });
      answered.add(worker);
    }
    assert.deepEqual(answered, new Set(expected));
  };
  await checkAll(workers);
  for (const route of ['/', '/prime/-1', '/prime/4294967298', '/prime/999999999']) {
    assert.equal((await ask(route)).status, 404);
  }
  process.kill(workers[0], 'SIGKILL');
  await until(() => workers.length === 3, 'the worker is replaced');
  await checkAll(workers.slice(1));

  const second = await node([SERVER, String(port), '1']);
  assert.equal(second.code, 1);
  assert.match(second.stderr, /EADDRINUSE/);

  child.kill('SIGTERM');
  assert.deepEqual(await once(child, 'exit'), [0, null]);
  assert.deepEqual([workers.filter(isRunning), fs.readdirSync(folder)], [[], []]);
});

test('it refuses bad arguments', async () => {
  const { code, stderr } = await node([SERVER, '8080', '0']);
  assert.deepEqual([code, stderr.startsWith('usage')], [1, true]);
});
