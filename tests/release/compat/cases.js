'use strict';
// That nothing breaks a program written against an earlier version.

const fs = require('node:fs');

module.exports = ({ byExitCode }) => [
  {
    name: 'compat/the_interfaces_keep_their_records',
    command: fs.existsSync('src')
      ? [process.execPath, '--test', '--test-reporter=tap', 'tests/release/compat/compat.test.js']
      : ['sh', '-c', 'echo it needs the tools of a checkout, and no GPU; exit 77'],
    env: { CUHOLD_DRIVER: 'sim' },
    once: true,
    judge: byExitCode,
  },
];
