'use strict';
// The host for Node.js and Bun, with cuhold on the main thread.

const { reach } = require('./states.js');
const { end } = require('./endings.js');

const args = process.argv.slice(2);
reach(args).then((stopAwaiting) => end(args[0], Number(args[2]), stopAwaiting));
