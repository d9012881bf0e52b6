'use strict';
// Four of the example's workers share a queue. Three come to grief, and every job must still get the right result.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const { createRequire } = require('node:module');
const path = require('node:path');
const { ending, eventually, start, startRedis, unpackKit } = require('./support.js');

const EXAMPLE = path.resolve('bindings-node/examples/bullmq');
const MAX_WAITING = 40;

unpackKit();
const inExample = createRequire(`${EXAMPLE}/`);
const { Queue } = inExample('bullmq');
const { JOB_OPTIONS, QUEUE, connectionTo } = inExample('./queue.js');

const node = (script, ...args) => start(`${script} ${args.join(' ')}`, [process.execPath, script, ...args]);
const example = (script, ...args) => node(path.join(EXAMPLE, script), ...args);

function steps(number) {
  let count = 0;
  for (let x = BigInt(number); x !== 1n; count++) x = x % 2n ? 3n * x + 1n : x / 2n;
  return count;
}

/** Every job differs, and one in 16 needs a second block. */
function numbersOf(index) {
  const length = index % 16 ? 1 + (index % 8) : 257;
  return Array.from({ length }, (_, i) => (i ? index + i : 2 ** 32 - 1 - index));
}

/** An orphan stays a zombie where nothing reaps it. */
function hasEnded(pid) {
  try {
    return /^State:\s+Z/m.test(fs.readFileSync(`/proc/${pid}/status`, 'utf8'));
  } catch {
    return true;
  }
}

async function everyJobCompletes(address, queue) {
  const workers = ['hang', 'kill', 'no-driver', 'none'].map((fate) => node(`${__dirname}/unlucky.js`, address, fate));
  const [hung, killed, driverless, spared] = workers;
  await eventually('the workers', () => {
    for (const worker of workers) assert.equal(worker.ending, undefined, 'a worker did not start');
    return workers.every(({ output }) => output.includes('taking jobs'));
  });

  const ids = [];
  await eventually('the misfortunes', async () => {
    assert.equal(hung.ending, undefined, 'the worker ended with its GPU');
    if ((await queue.getWaitingCount()) < MAX_WAITING) {
      ids.push((await queue.add('steps', numbersOf(ids.length), JOB_OPTIONS)).id);
    }
    return hung.output.includes('recovered') && killed.ending !== undefined && driverless.ending !== undefined;
  });
  await eventually('the jobs', async () => {
    assert.equal(await queue.getFailedCount(), 0, 'a job failed');
    return (await queue.getCompletedCount()) === ids.length;
  });
  for (const [index, id] of ids.entries()) {
    assert.deepEqual((await queue.getJob(id)).returnvalue, numbersOf(index).map(steps), `job ${id} is wrong`);
  }

  assert.match(hung.output, /outlived a restart/);
  const [, dropped, gpuProcess] = killed.output.match(/dying with job (\d+) and GPU process (\d+)/);
  assert.equal(killed.ending, 'SIGKILL');
  assert((await queue.getJob(dropped)).stalledCounter > 0, "the killed worker's job was not taken over");
  await eventually("the killed worker's GPU process to end", () => hasEnded(gpuProcess));
  const [, refused] = driverless.output.match(/job (\d+): .*absent/s);
  assert.equal(driverless.ending, 1);
  assert((await queue.getJob(refused)).attemptsStarted > 1, "the driverless worker's job was not tried again");

  for (const worker of [hung, spared]) worker.kill('SIGTERM');
  assert.deepEqual([await ending(hung), await ending(spared)], [0, 0]);
  console.log(`${ids.length} jobs completed, and ${hung.output.match(/outlived/g).length} outlived a restart`);
}

async function theCommandsWork(address, queue) {
  const worker = example('worker.js', address);
  const [good, bad] = [example('submit.js', address, '6', '27', '97'), example('submit.js', address, '5', '0')];
  assert.deepEqual([await ending(good), good.output], [0, '8 111 118\n']);
  assert.equal(await ending(bad), 1);
  assert.match(bad.output, /integers, each from 1 to/);
  const attempts = (await queue.getFailed()).map((job) => job.attemptsMade);
  assert.deepEqual(attempts, [1], 'bad data was tried again');
  worker.kill('SIGINT');
  assert.equal(await ending(worker), 0);
}

async function main() {
  for (const address of ['', '127.0.0.1', '127.0.0.1:0', '127.0.0.1:65536', ':1']) {
    assert.throws(() => connectionTo(address), /is not Redis's HOST:PORT/);
  }
  const { redis, port } = await startRedis();
  const queue = new Queue(QUEUE, { connection: { host: '127.0.0.1', port } });
  await everyJobCompletes(`127.0.0.1:${port}`, queue);
  await theCommandsWork(`127.0.0.1:${port}`, queue);
  await queue.close();
  redis.kill('SIGTERM');
  assert.equal(await ending(redis), 0);
}

main();
