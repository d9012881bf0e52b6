'use strict';
// The host for Node.js with cuhold in a Worker only, so that the main thread never loads it.
//
// An ending named `worker_*` ends the Worker, whose exit code becomes the process's. The others end the main thread
// while the Worker is still at work.

const { Worker, isMainThread, parentPort, workerData } = require('node:worker_threads');
const { end } = require('./endings.js');

const args = isMainThread ? process.argv.slice(2) : workerData;
const [ending, , code] = args;

async function work() {
  const stopAwaiting = await require('./states.js').reach(args);
  if (ending.startsWith('worker_')) {
    end(ending.replace('worker_', ''), Number(code), stopAwaiting);
  } else {
    setInterval(() => {}, 1000);
    parentPort.postMessage('reached');
  }
}

function supervise() {
  const worker = new Worker(__filename, { workerData: args });
  const passOn = (workerCode) => (process.exitCode ??= workerCode);
  worker.on('exit', passOn);
  worker.on('message', () => {
    worker.off('exit', passOn);
    if (ending === 'terminate') end('return', Number(code), () => worker.terminate());
    else end(ending, Number(code), () => worker.unref());
  });
}

if (isMainThread) supervise();
else work();
