// The contender that is the search example: isolated, with a watchdog and a standby. encoder.py is its peer.
'use strict';

const assert = require('node:assert/strict');
const { randomInt } = require('node:crypto');
const { once } = require('node:events');
const fs = require('node:fs');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { Worker } = require('node:worker_threads');
const { init } = require('..');
const { createEncoder } = require('../bindings-node/examples/search/encoder.js');
const { loadModel } = require('../bindings-node/examples/search/model.js');
const example = require('../bindings-node/examples/search/server.js');
const { cosine } = require('./bert.js');
const { faultOnce } = require('./fault.js');
const { each, now, prepared, serve } = require('./peer.js');

const FOLDER = process.env.BENCH_FOLDER ?? '';
const MODEL = path.join(FOLDER, 'bert');
const WORDS_IN_DOCUMENT = 14;

const readJson = (/** @type {string} */ name) => JSON.parse(fs.readFileSync(path.join(FOLDER, name), 'utf8'));

/** @type {(() => Promise<unknown>)[]} */
const cleanUps = [];

/** @param {import('..').Pool} pool */
async function standbyIsReady(pool) {
  while (!pool.health().every(({ state, standbyPid }) => state === 'healthy' && standbyPid)) await sleep(10);
}

async function openEncoder() {
  const cuda = init({ mode: 'isolated', hangTimeoutMs: 5000, standby: true });
  cleanUps.push(() => cuda.shutdown());
  const pool = await cuda.createPool({ ordinals: [0] });
  await pool.loadLibrary('cuhold/blas');
  const encode = await createEncoder(pool, await loadModel(MODEL));
  await standbyIsReady(pool);
  return encode;
}

/** @type {Awaited<ReturnType<typeof openEncoder>>} */
let encode;

// Each call has new ids. The last has one text whose embedding is known.
const encoder = prepared(async (index) => {
  const task = readJson(`encoder-${index}.json`);
  // Like PyTorch's, the ids are in one array that is made beforehand, so the collector has none of them to move.
  const { length } = task.ids;
  const ids = new Int32Array(task.calls * task.texts * length);
  const batches = Array.from({ length: task.calls }, (_, call) => {
    const starts = Array.from({ length: task.texts }, (_, text) => (call * task.texts + text) * length);
    return starts.map((start) => ids.subarray(start, start + length));
  });
  encode ??= await openEncoder();
  return async () => {
    for (let i = 0; i < ids.length; i++) ids[i] = Math.random() * task.words;
    const known = randomInt(task.texts);
    batches[task.calls - 1][known].set(task.ids);
    const seconds = [];
    let embeddings = await encode(batches[0]);
    for (const batch of batches) {
      const start = now();
      embeddings = await encode(batch);
      seconds.push(now() - start);
    }
    assert(cosine(embeddings[known], task.embedding) >= 0.9999, 'wrong result');
    return each(seconds);
  };
});

/** Starts the server and its clients, and adds random documents. */
async function openServer() {
  const { documents: count, threads, clientsInThread } = readJson('load.json');
  const { cuda, pool, server, port } = await example.serve({ model: MODEL, port: 0 });
  cleanUps.push(() => Promise.all([server.close(), cuda.shutdown()]));
  const { vocab_size: words } = readJson('bert/config.json');
  const randomText = () => Array.from({ length: WORDS_IN_DOCUMENT }, () => `w${randomInt(4, words)}`).join(' ');
  const texts = Array.from({ length: count }, randomText);
  for (let at = 0; at < count; at += 1000) {
    const body = JSON.stringify({ texts: texts.slice(at, at + 1000) });
    const response = await fetch(`http://127.0.0.1:${port}/documents`, { method: 'POST', body });
    assert(response.ok, await response.text());
  }
  const workerData = { port, texts, count: clientsInThread };
  const clients = Array.from({ length: threads }, () => new Worker(`${__dirname}/clients.js`, { workerData }));
  cleanUps.unshift(() => Promise.all(clients.map((client) => client.terminate())));
  return { pool, clients, fault: await faultOnce(pool) };
}

/** @type {Awaited<ReturnType<typeof openServer>>} */
let opened;

/**
 * Right answers a second, how many requests got none, and the seconds that the slowest took.
 * @param {number} seconds
 * @param {number} faults One in the middle of each second.
 */
async function underLoad(seconds, faults) {
  const { pool, clients, fault } = opened;
  await standbyIsReady(pool);
  const [start, { losses }] = [now(), pool.describe()];
  for (const client of clients) client.postMessage(seconds);
  const ended = Promise.all(clients.map(async (client) => (await once(client, 'message'))[0]));
  for (let second = 0; second < faults; second++) {
    await sleep(Math.max(0, 1000 * (start + second + 0.5 - now())));
    await fault();
  }
  const tallies = await ended;
  const elapsed = now() - start;
  assert.equal(pool.describe().losses - losses, faults, 'the count of losses is wrong');
  const total = (/** @type {string} */ key) => tallies.reduce((sum, tally) => sum + tally[key], 0);
  return [total('right') / elapsed, total('failed'), Math.max(...tallies.map(({ slowest }) => slowest))];
}

serve(`Node.js ${process.versions.node}`, {
  encoder,
  async 'open-server'(seconds) {
    opened = await openServer();
    return underLoad(seconds, 0);
  },
  server: (seconds) => underLoad(seconds, 0),
  'server-faults': (seconds) => underLoad(seconds, seconds),
}).then(async () => {
  for (const cleanUp of cleanUps) await cleanUp();
});
