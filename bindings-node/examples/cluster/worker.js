'use strict';
// One of server.js's workers. It answers each request with a run on the primary's pool.

const { once } = require('node:events');
const http = require('node:http');
const { init } = require('../../..');

/** @import { CuholdError, Remote } from '../../..' */
/** @typedef {[status: number, body: unknown]} Answer */

const REQUEST_TIMEOUT_MS = 10_000;

/**
 * @param {Remote} remote
 * @param {http.IncomingMessage} request
 * @returns {Promise<Answer>}
 */
async function answer(remote, { method, url = '' }) {
  const [, from] = /^\/prime\/(\d{1,9})$/.exec(url) ?? [];
  if (method !== 'GET' || !from) return [404, { error: 'the route is GET /prime/N, where N has up to 9 digits' }];
  const [[index, prime]] = await remote.job('search').run({
    inputs: [Uint32Array.of(Number(from))],
    outputs: [new Uint32Array(2)],
    timeoutMs: REQUEST_TIMEOUT_MS,
  });
  if (prime === 0) return [404, { error: `the table of ${index} primes ends before ${from}` }];
  return [200, { prime, index, worker: process.pid }];
}

/**
 * @param {CuholdError} error
 * @returns {Answer}
 */
function refusal({ message, code }) {
  return [503, { error: message, code }];
}

async function main() {
  const [socket, port] = process.argv.slice(2);
  // A terminal sends it to every process, but it is the primary that stops the workers.
  process.on('SIGINT', () => {});
  const remote = await init().connect(socket);
  const server = http.createServer(async (request, response) => {
    const [status, body] = await answer(remote, request).catch(refusal);
    response.writeHead(status, { 'content-type': 'application/json' }).end(`${JSON.stringify(body)}\n`);
  });
  await once(server.listen(Number(port), '127.0.0.1'), 'listening');
}

main().catch((error) => {
  console.error(error.message);
  process.exit(1);
});
