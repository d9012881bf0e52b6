'use strict';
// What needs no instrumented build of the library. `make soak` has the rest.

const assert = require('node:assert/strict');
const { spawnSync } = require('node:child_process');

// AddressSanitizer still checks the library's frees, its calls of memcpy and the like, and its leaks.
const withAsan = (example, args = '') => [
  'sh',
  '-c',
  `gcc -g -fsanitize=address -o "$TMPDIR/host" examples-c/${example}.c -Iinclude -Ldist/lib -lcuhold -lm &&
    LD_LIBRARY_PATH=dist/lib "$TMPDIR/host" ${args}`,
];
const PROBES = { asan: 'test -f "$(gcc -print-file-name=libasan.so)"', valgrind: 'command -v valgrind' };

module.exports = ({ driver, expecting }) => {
  function under(tool, what, command, pattern, more) {
    const name = `sanitize/${what}_is_clean_under_${tool}`;
    const skipped = (reason) => ({ name, command: ['true'], once: true, judge: () => ({ skipped: 1, reason }) });
    if (driver !== 'sim') return skipped('needs the simulated driver');
    if (spawnSync(PROBES[tool], { shell: true }).status !== 0) return skipped(`needs ${tool}`);
    return { name, command, judge: expecting(0, ({ stdout }) => assert.match(stdout, pattern)), ...more };
  }
  const valgrind = [process.execPath, 'tests/stress/sanitize/run.js', 'valgrind', 'example/average'];
  return [
    under('asan', 'the_main_example', withAsan('average', '1001 3'), /^3 passes .* correct/m),
    under('asan', 'a_forked_child', withAsan('prefork'), /all correct$/m),
    under('valgrind', 'the_main_example', valgrind, /^valgrind: 2 passed/m, { once: true }),
  ];
};
