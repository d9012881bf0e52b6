// The contender of the row `cluster`. It starts the servers and the clients in http/, each a process.
'use strict';

const { fork } = require('node:child_process');
const { once } = require('node:events');
const os = require('node:os');
const { serve } = require('./peer.js');

/** @import { ChildProcess } from 'node:child_process' */

const ARRANGEMENTS = ['cluster', 'single', 'contexts'];
/** The rest of the cores are for the server's four workers and the pool's threads. */
const CLIENTS = Math.max(1, Math.min(os.availableParallelism() >> 1, 8));
const CONNECTIONS = 32;

/** @type {ChildProcess[]} */
const children = [];
/** @type {ChildProcess[]} */
const clients = [];

/**
 * @param {string} file
 * @param {string[]} args
 */
function start(file, ...args) {
  const child = fork(`${__dirname}/http/${file}`, args, { stdio: ['ignore', 'ignore', 'inherit', 'ipc'] });
  children.push(child);
  return child;
}

/**
 * @param {ChildProcess} child
 * @returns {Promise<any>} Its next message.
 */
function hear(child) {
  return new Promise((resolve, reject) => {
    const fail = () => reject(new Error(`${child.spawnargs[1]} failed, as with a wrong answer`));
    child.once('exit', fail).once('message', (message) => {
      child.off('exit', fail);
      resolve(message);
    });
  });
}

async function stop() {
  clients.length = 0;
  const running = children.splice(0).filter(({ connected }) => connected);
  for (const child of running) child.disconnect();
  await Promise.all(running.map((child) => once(child, 'exit')));
  return [];
}

/** @type {Record<string, import('./peer.js').Job>} */
const jobs = { stop };

for (const arrangement of ARRANGEMENTS) {
  const server = { port: 0, length: 0 };
  jobs[`start-${arrangement}`] = async (bytes) => {
    while (clients.length < CLIENTS) clients.push(start('client.js'));
    server.length = bytes / Uint32Array.BYTES_PER_ELEMENT;
    const socket = `${process.env.BENCH_FOLDER}/http.sock`;
    server.port = await hear(start('server.js', arrangement, String(server.length), socket));
    return [];
  };
  jobs[`load-${arrangement}`] = async (ms) => {
    if (server.port === 0) throw new Error('the server did not start');
    for (const client of clients) client.send({ ...server, connections: CONNECTIONS, ms });
    /** @type {import('./http/client.js').Result[]} */
    const results = await Promise.all(clients.map(hear));
    return [results.reduce((sum, { perSecond }) => sum + perSecond, 0), Math.max(...results.map(({ cores }) => cores))];
  };
}

serve('', jobs).then(stop);
