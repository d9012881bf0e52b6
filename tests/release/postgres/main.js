'use strict';
// Runs one of the scenarios, on a server of its own.

const scenarios = require('./scenarios.js');
const { install } = require('./server.js');

scenarios[process.argv[2]](install()).then(() => process.exit());
