'use strict';
// The example's worker, which meets a misfortune while it holds a job: unlucky.js HOST:PORT hang|kill|no-driver|none

const assert = require('node:assert/strict');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { u64 } = require('../../..');
const { serve } = require('../../../bindings-node/examples/bullmq/worker.js');

const [address, misfortune] = process.argv.slice(2);
/** Unbuffered, as the process may be about to die. */
const say = (line) => fs.writeSync(1, `${line}\n`);

/** The workers are started through a script, which first runs `line`. */
function writeProgram(line) {
  const script = `#!/bin/sh\n${line}\nexec '${path.resolve('dist/bin/cuhold')}' "$@"\n`;
  process.env.CUHOLD_PROGRAM = path.join(os.tmpdir(), `cuhold-${process.pid}`);
  fs.writeFileSync(process.env.CUHOLD_PROGRAM, script, { mode: 0o700 });
}

const MISFORTUNES = {
  /** A kernel that spins for up to 6 s holds up the pool's member, until the pool has found it guilty. */
  async hang({ pool, worker }) {
    const restarts = () => pool.health()[0].restarts;
    const before = new Map();
    worker.on('active', (job) => before.set(job.id, restarts()));
    worker.on('completed', (job) => restarts() > before.get(job.id) && say(`job ${job.id} outlived a restart`));

    await pool.load(fs.readFileSync('bindings-node/examples/server/kernels.ptx'));
    const hang = pool.createJob([{ kernel: 'hang', grid: 1, block: 1, args: [u64(6e9)] }]);
    await assert.rejects(hang.run(), { code: 'CUHOLD_ERR_DEVICE_LOST', message: /hang_timeout_ms/ });
    worker.once('active', ({ id }) => worker.on('completed', (job) => job.id === id && say('recovered')));
  },

  kill({ pool }, job) {
    say(`dying with job ${job.id} and GPU process ${pool.health()[0].workerPid}`);
    process.kill(process.pid, 'SIGKILL');
  },

  /** The member's replacements are given no driver, and so cannot start. */
  'no-driver'({ pool }) {
    writeProgram('export CUHOLD_DRIVER=/absent/libcuda.so.1');
    process.kill(pool.health()[0].workerPid, 'SIGKILL');
  },

  none() {},
};

if (misfortune === 'no-driver') writeProgram('');
serve(address, { hangTimeoutMs: 1000, lockMs: 3000 }).then((served) => {
  served.worker.once('active', (job) => MISFORTUNES[misfortune](served, job));
});
