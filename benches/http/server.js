// The search server in each of its arrangements. It sends its parent its port, and ends when that disconnects.
//
// usage: server.js cluster|single|contexts TABLE_LENGTH SOCKET
'use strict';

const cluster = /** @type {import('node:cluster').Cluster} */ (/** @type {unknown} */ (require('node:cluster')));
const { on, once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const { init, input, output } = require('../..');
const { makeTable } = require('./table.js');

const WORKERS = 4;
const [arrangement, length, socket] = process.argv.slice(2);
const cuda = init();

async function makePool() {
  const pool = await cuda.createPool({ ordinals: [0] });
  await pool.load(fs.readFileSync('bindings-node/examples/cluster/search.ptx'));
  const args = [await pool.constant(makeTable(Number(length))), Number(length), input(0), output(0)];
  return { pool, search: pool.createJob([{ kernel: 'search', grid: 1, block: 1, args }]) };
}

/** Gives a function that gives the job. */
async function reachGpu() {
  if (arrangement === 'cluster') {
    const remote = await cuda.connect(socket);
    return () => remote.job('search');
  }
  const { search } = await makePool();
  return () => search;
}

async function serve() {
  const job = await reachGpu();
  const server = http.createServer(async ({ url = '' }, response) => {
    const [found] = await job().run({ inputs: [Uint32Array.of(Number(url.slice(1)))], outputs: [new Uint32Array(2)] });
    response.end(`${found[0]},${found[1]};`);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return /** @type {import('node:net').AddressInfo} */ (server.address()).port;
}

async function startWorkers() {
  if (arrangement === 'cluster') {
    const { pool, search } = await makePool();
    await pool.listen(socket, { jobs: { search } });
  }
  cluster.on('exit', () => process.exit(1));
  for (let count = 0; count < WORKERS; count++) cluster.fork();
  let listening = 0;
  for await (const [, { port }] of on(cluster, 'listening')) if (++listening === WORKERS) return port;
}

async function main() {
  if (cluster.isWorker) return serve();
  process.on('disconnect', () => process.exit());
  process.send?.(await (arrangement === 'single' ? serve() : startWorkers()));
}

main();
