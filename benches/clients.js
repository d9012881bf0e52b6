// A thread of the search server's clients. Each looks for one document after another by its own text, and must find it.
'use strict';

const http = require('node:http');
const { json } = require('node:stream/consumers');
const { parentPort, workerData } = require('node:worker_threads');
const { now } = require('./peer.js');

/** @type {{ port: number, texts: string[], count: number }} */
const { port, texts, count } = workerData;

/**
 * @param {http.Agent} agent
 * @param {number} id
 */
async function isFound(agent, id) {
  const response = await new Promise((resolve, reject) => {
    const options = { agent, host: '127.0.0.1', port, method: 'POST', path: '/search' };
    http.request(options, resolve).on('error', reject).end(JSON.stringify({ text: texts[id] }));
  });
  const { hits } = /** @type {{ hits: { id: number, score: number }[] }} */ (await json(response));
  return hits[0].id === id && hits[0].score >= 0.9999;
}

parentPort?.on('message', async (seconds) => {
  const agent = new http.Agent({ keepAlive: true });
  const tally = { right: 0, failed: 0, slowest: 0 };
  const end = now() + seconds;
  async function client() {
    for (let start = now(); start < end; start = now()) {
      const found = await isFound(agent, Math.floor(Math.random() * texts.length)).catch(() => false);
      tally[found ? 'right' : 'failed']++;
      tally.slowest = Math.max(tally.slowest, now() - start);
    }
  }
  await Promise.all(Array.from({ length: count }, client));
  agent.destroy();
  parentPort?.postMessage(tally);
});
