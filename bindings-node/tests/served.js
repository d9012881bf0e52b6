'use strict';
// What the tests of served pools share.

const { spawn } = require('node:child_process');
const path = require('node:path');
const { cuhold, pooled, scratchFolder } = require('./support');

let folder;
let sockets = 0;

const newPath = () => path.join((folder ??= scratchFolder()), `${++sockets}.sock`);

/** A pool that serves `echo`, and a client of it in an instance of its own. */
async function served(t, listenOptions, poolOptions, options) {
  const { cuda, pool, job } = await pooled(poolOptions, options);
  const [socket, client] = [newPath(), cuhold.init()];
  t.after(() => Promise.all([client.shutdown(), cuda.shutdown()]));
  await pool.listen(socket, { jobs: { echo: job }, ...listenOptions });
  return { cuda, pool, job, socket, client, remote: await client.connect(socket) };
}

async function echo(remote, n, more) {
  const [out] = await remote.job('echo').run({ outputs: [new Int32Array(8)], scalars: [n], ...more });
  return out[0];
}

/** Source that calls `main` with both modules of helpers. */
function source(main) {
  const [support, own] = [require.resolve('./support'), __filename].map((file) => JSON.stringify(file));
  return `(${main})({ ...require(${support}), ...require(${own}) })`;
}

/** Starts `main` in a process that has a channel to this one, and whose argument is a socket's path. */
function inProcess(t, main, socket) {
  const stdio = ['ignore', 'ignore', 'inherit', 'ipc'];
  const child = spawn(process.execPath, ['--expose-gc', '--eval', source(main), socket], { stdio });
  t.after(() => child.kill('SIGKILL'));
  return child;
}

module.exports = { echo, inProcess, newPath, served, source };
