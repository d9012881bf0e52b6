'use strict';

const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { writeModel } = require('../../../benches/bert.js');

const EXAMPLE = path.join(__dirname, '../../../bindings-node/examples/search');
const TINY = { width: 64, inner: 128, layers: 2, words: 50, maxTokens: 40 };
/** The simulated driver is slow, and more so on a busy machine. */
const PATIENCE = { hangTimeoutMs: 800_000, callTimeoutMs: 800_000 };

const newFolder = () => fs.mkdtempSync(path.join(os.tmpdir(), 'search-'));

function tinyModel() {
  const folder = newFolder();
  return { folder, tensors: writeModel(folder, TINY) };
}

/** Gives a function that makes a request. A body is sent as it is if it is a string or bytes, and otherwise as JSON. */
const clientOf = (port) => async (route, body, headers) => {
  const [method, url] = route.split(' ');
  if (typeof body === 'object' && !Buffer.isBuffer(body)) body = JSON.stringify(body);
  const response = await fetch(`http://127.0.0.1:${port}${url}`, { method, body, headers });
  return { status: response.status, ...(await response.json()) };
};

/** Starts the server in this process. */
async function start(options) {
  const served = await require(`${EXAMPLE}/server.js`).serve({ port: 0, ...PATIENCE, ...options });
  const stop = () => {
    served.server.close().closeAllConnections();
    return served.cuda.shutdown();
  };
  return { ...served, stop, ask: clientOf(served.port) };
}

/** Runs the server's command. `ended` gives its exit code and all that it printed. */
function command(args, env) {
  const child = spawn(process.execPath, [`${EXAMPLE}/server.js`, ...args], { env: { ...process.env, ...env } });
  let output = '';
  const listening = new Promise((resolve) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (text) => {
        const match = /listening on (\S+), port (\d+)\n/.exec((output += text));
        if (match) resolve({ host: match[1], port: match[2] });
      });
    }
  });
  const ended = once(child, 'close').then(([code]) => ({ code, output }));
  return { child, ended, listening: Promise.race([listening, ended]) };
}

module.exports = { EXAMPLE, TINY, clientOf, command, newFolder, start, tinyModel };
