'use strict';
/* global cuda */

globalThis.addon = require('./addon.node');

async function main() {
  // SAMPLE addon.setup
  await cuda.shutdown();
  console.log('shut down');
}

main();
