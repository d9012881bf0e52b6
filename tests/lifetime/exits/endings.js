'use strict';
// The ways in which a JavaScript thread ends.

const fs = require('node:fs');

function signal(name) {
  process.kill(process.pid, name);
  setInterval(() => {}, 1000);
}

/** `letGo` drops whatever keeps the event loop alive. */
function end(ending, code, letGo) {
  const endings = {
    return() {
      process.exitCode = code;
      letGo();
    },
    process_exit: () => process.exit(code),
    exception: () =>
      setImmediate(() => {
        throw new Error('from the host');
      }),
    sigint: () => signal('SIGINT'),
    sigterm: () => signal('SIGTERM'),
  };
  // Lets the call that driver.c holds up go on.
  if (process.env.EXITS_HOLD) fs.unlinkSync(`${process.env.TMPDIR}/held`);
  endings[ending]();
}

module.exports = { end };
