// Loads a server for as long as its parent says, and checks every answer. It speaks just enough HTTP, so that a request
// costs it less than it costs the server. Each connection has one request at a time.
'use strict';

const { once } = require('node:events');
const net = require('node:net');
const { randomQuery } = require('./table.js');

/** @typedef {{ port: number, length: number, connections: number, ms: number }} Order */
/** @typedef {{ perSecond: number, cores: number }} Result */

/**
 * Gives a function that makes requests until a time, and gives their number.
 * @param {Order} order
 */
async function connect({ port, length }) {
  const buffer = Buffer.alloc(4096);
  let received = '';
  let onAnswer = () => {};
  /** @param {number} bytes */
  const callback = (bytes) => {
    received += buffer.toString('latin1', 0, bytes);
    if (received.endsWith(';')) onAnswer();
    return true;
  };
  const socket = net.connect({ port, host: '127.0.0.1', noDelay: true, onread: { buffer, callback } });
  await once(socket, 'connect');

  /** @type {(end: number) => Promise<number>} */
  const askUntil = (end) =>
    new Promise((resolve, reject) => {
      socket.once('close', () => reject(new Error('the server hung up')));
      let count = 0;
      const ask = () => {
        const { key, answer } = randomQuery(length);
        received = '';
        onAnswer = () => {
          if (!received.endsWith(`\r\n\r\n${answer};`)) return reject(new Error(`a wrong answer for the key ${key}`));
          count++;
          if (performance.now() < end) ask();
          else resolve(count);
        };
        socket.write(`GET /${key} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n`, 'latin1');
      };
      ask();
    });
  // The first answer shows that a worker has taken the connection.
  await askUntil(0);
  return { askUntil, socket };
}

process.on('message', async (/** @type {Order} */ order) => {
  const connections = await Promise.all(Array.from({ length: order.connections }, () => connect(order)));
  const [start, use] = [performance.now(), performance.eventLoopUtilization()];
  const counts = await Promise.all(connections.map(({ askUntil }) => askUntil(start + order.ms)));
  const perSecond = (1000 * counts.reduce((sum, count) => sum + count)) / (performance.now() - start);
  process.send?.({ perSecond, cores: performance.eventLoopUtilization(use).utilization });
  for (const { socket } of connections) socket.destroy();
});
