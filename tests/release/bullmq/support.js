'use strict';
// The processes of the test, and a Redis of its own.

const assert = require('node:assert/strict');
const { spawn, spawnSync } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const os = require('node:os');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');

const REDIS = path.resolve('build/redis/redis-server');
const KIT = 'build/tests/bullmq/kit.tar.xz';
const PATIENCE_MS = 60_000;
// A reader of BullMQ's events misses one now and then. With this, whatever relies on them always fails.
const NO_EVENTS = ['--rename-command', 'XREAD', ''];

/** In a GPU bundle, Redis and the example's packages are still packed, and there may be no xz. */
function unpackKit() {
  if (fs.existsSync(REDIS)) return;
  const ran = (program, ...args) => spawnSync(program, args).status === 0;
  assert(ran('tar', '-xf', KIT) || ran('python3', '-m', 'tarfile', '-e', KIT), 'no Redis; run `make programs`');
}

async function eventually(what, condition) {
  for (const deadline = Date.now() + PATIENCE_MS; !(await condition()); await sleep(20)) {
    assert(Date.now() < deadline, `waited too long for ${what}`);
  }
}

/** A child whose `output` grows, and whose `ending` becomes its exit code or signal. It ends with this process. */
function start(name, [program, ...args], env = {}) {
  const child = spawn(program, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'pipe', 'pipe'] });
  child.output = '';
  for (const pipe of [child.stdout, child.stderr]) pipe.on('data', (text) => (child.output += text));
  child.on('close', (code, signal) => (child.ending = signal ?? code));
  process.on('exit', (code) => {
    child.kill('SIGKILL');
    if (code !== 0) console.log(`== ${name}, ending ${child.ending}\n${child.output}`);
  });
  return child;
}

async function ending(child) {
  await eventually(`${child.spawnargs.slice(1).join(' ')} to end`, () => child.ending !== undefined);
  return child.ending;
}

async function freePort() {
  const server = net.createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Another program may take the port first, so it is given out only once this Redis says that it has it. */
async function startRedis() {
  for (let tries = 0; tries < 3; tries++) {
    const port = await freePort();
    const command = [REDIS, '--bind', '127.0.0.1', '--port', port, '--save', '', '--dir', os.tmpdir(), ...NO_EVENTS];
    const redis = start('redis', command, { LD_LIBRARY_PATH: path.resolve('build/redis/lib'), LC_ALL: 'C' });
    await eventually('Redis', () => redis.ending !== undefined || redis.output.includes('Ready to accept'));
    if (redis.ending === undefined) return { redis, port };
  }
  assert.fail('Redis did not start');
}

module.exports = { ending, eventually, start, startRedis, unpackKit };
