'use strict';
// The BullMQ example, on a real Redis. Its workers name their own mode.

module.exports = ({ byExitCode }) => [
  {
    name: 'bullmq/every_job_completes_though_workers_hang_die_and_lose_their_driver',
    command: [process.execPath, 'tests/release/bullmq/cluster.js'],
    once: true,
    judge: byExitCode,
  },
];
