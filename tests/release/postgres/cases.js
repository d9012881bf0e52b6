'use strict';
// The PostgreSQL example, on a real server. Its background worker names its own mode.

const scenarios = require('./scenarios.js');

// The server may run as another user, who must be able to pass through the case's folder.
const OPEN_FOLDER = ['sh', '-c', 'chmod 711 "$TMPDIR" && exec "$@"', 'sh'];

module.exports = ({ byExitCode }) =>
  Object.keys(scenarios).map((name) => ({
    name: `postgres/${name}`,
    command: [...OPEN_FOLDER, process.execPath, 'tests/release/postgres/main.js', name],
    once: true,
    judge: byExitCode,
  }));
