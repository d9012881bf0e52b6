'use strict';
// A `cluster` of HTTP workers that share one table on the GPU. The primary owns the pool, and replaces a worker that
// ends. The workers never load the driver. It listens on loopback only.
//
//   node bindings-node/examples/cluster/server.js [PORT [WORKERS]]
//   curl 127.0.0.1:8080/prime/1000   # the first prime from 1000 on, and its index among the primes

const cluster = /** @type {import('node:cluster').Cluster} */ (/** @type {unknown} */ (require('node:cluster')));
const { mkdtempSync, readFileSync, rmSync } = require('node:fs');
const { tmpdir } = require('node:os');
const path = require('node:path');
const { init, input, output } = require('../../..');

/** @import { Pool } from '../../..' */

const LIMIT = 1 << 22;

/** @param {number} limit */
function primesBelow(limit) {
  const isComposite = new Uint8Array(limit);
  const primes = [];
  for (let n = 2; n < limit; n++) {
    if (isComposite[n]) continue;
    primes.push(n);
    for (let multiple = n * n; multiple < limit; multiple += n) isComposite[multiple] = 1;
  }
  return Uint32Array.from(primes);
}

/** @param {Pool} pool */
async function makeSearch(pool) {
  await pool.load(readFileSync(path.join(__dirname, 'search.ptx')));
  const primes = primesBelow(LIMIT);
  const args = [await pool.constant(primes), primes.length, input(0), output(0)];
  // With the sizes fixed here, no worker can make the kernel overrun a buffer.
  return pool.createJob([{ kernel: 'search', grid: 1, block: 1, args }], { inputs: [4], outputs: [8] });
}

async function main() {
  const [port = '8080', workers = '4', ...extra] = process.argv.slice(2);
  if (extra.length > 0 || !/^\d+$/.test(port) || Number(port) > 65535 || !/^[1-9]\d?$/.test(workers)) {
    throw new Error('usage: server.js [PORT [WORKERS]], with 1 to 99 workers');
  }
  const cuda = init({ mode: 'isolated' });
  const pool = await cuda.createPool({ ordinals: [0] });
  const search = await makeSearch(pool);
  const folder = mkdtempSync(path.join(tmpdir(), 'cuhold-cluster-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  const socket = path.join(folder, 'gpu.sock');
  await pool.listen(socket, { jobs: { search } });

  let isStopping = false;
  const stop = () => {
    if (isStopping) return;
    isStopping = true;
    // The workers finish their requests first. Once the pool has stopped listening, Node.js ends.
    cluster.disconnect(() => pool.close());
  };
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, stop);

  const start = () => {
    let hasListened = false;
    const worker = cluster.fork();
    const { pid } = worker.process;
    worker.on('error', (error) => console.error(`worker ${pid}: ${error.message}`));
    worker.on('listening', (address) => {
      hasListened = true;
      console.log(`worker ${pid} is listening on http://127.0.0.1:${address.port}`);
    });
    worker.on('exit', (code, signal) => {
      if (isStopping) return;
      console.log(`worker ${pid} ended with ${signal ?? `code ${code}`}`);
      if (hasListened || signal) return start();
      // It could not start, and the next one would do no better.
      process.exitCode = 1;
      stop();
    });
  };
  cluster.setupPrimary({ exec: path.join(__dirname, 'worker.js'), args: [socket, port] });
  for (let count = 0; count < Number(workers); count++) start();
}

main().catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
