'use strict';
// Runs one of the scenarios, on a server of its own.

const scenarios = require('./scenarios.js');
const { install } = require('./server.js');

async function main(name) {
  const server = install();
  await scenarios[name](server);
  await server.stop('fast'); // A postmaster that is killed leaves a System V segment.
  process.exit();
}

main(process.argv[2]);
