'use strict';
// The cells of the exit matrix: how to run each, and what it must do. See docs/assurance.md.
//
// Every host takes `ENDING STATE CODE PAUSE_US SPIN_MS`. It reaches the state, pauses, checks that the state still
// holds, prints `reached STATE at UNIX_MS`, and ends. If the GPU opened during the pause, it exits with MISSED.

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');

const BUILT = 'build/tests/exits';
const BUN = 'build/bun/bin/bun';
const MISSED = 75;
/** An ending that takes this long is a hang. It is well short of what a kernel spins for on the simulated driver. */
const HANG_MS = 20_000;
const HELD_CALLS = ['cuInit', 'cuDevicePrimaryCtxRetain'];

const STATES = ['idle', 'opening', 'kernel', 'busy', 'lost', 'callback'];
const SIGNALS = ['sigint', 'sigterm'];
const NATIVE = ['return', 'exit', 'exit_on_thread', 'exit_in_callback', '_exit', 'dlclose', ...SIGNALS];
const SCRIPT = ['return', 'process_exit', 'exception', ...SIGNALS];
const WORKER = ['worker_return', 'worker_process_exit', 'worker_exception', 'terminate'];

const plugin = (language) => [`${BUILT}/loader`, `${BUILT}/plugin-${language}.so`];
const native = (language) => (ending) => (ending === 'dlclose' ? plugin(language) : [`${BUILT}/host-${language}`]);

let interpreter;

/** The interpreter itself, because `python3` may be a wrapper that takes longer to start than a cell takes to run. */
function python() {
  try {
    return (interpreter ??= execFileSync('python3', ['-c', 'import sys; print(sys.executable)']).toString().trim());
  } catch {
    return 'python3';
  }
}

const HOSTS = {
  node: { endings: SCRIPT, command: () => [process.execPath, 'tests/lifetime/exits/host.js'] },
  worker: { endings: [...SCRIPT, ...WORKER], command: () => [process.execPath, 'tests/lifetime/exits/worker.js'] },
  bun: { endings: SCRIPT, command: () => [BUN, '--no-install', 'tests/lifetime/exits/host.js'] },
  python: { endings: [...NATIVE, 'exception'], command: () => [python(), '-S', 'tests/lifetime/exits/host.py'] },
  cpp: { endings: [...NATIVE, 'exception'], command: native('cpp') },
  c: { endings: NATIVE, command: native('c') },
};

/** A callback needs an open device, and JavaScript never runs on cuhold's threads. */
function makesSense({ host, ending, state }) {
  if (state !== 'callback') return !(ending === 'exit_in_callback' && state === 'opening');
  // A watch cannot exit while another is running, and a plugin must not be unloaded under one.
  return HOSTS[host].endings.includes('dlclose') && !['exit_in_callback', 'dlclose'].includes(ending);
}

const CELLS = Object.entries(HOSTS)
  .flatMap(([host, { endings }]) => endings.flatMap((ending) => STATES.map((state) => ({ host, ending, state }))))
  .filter(makesSense);

const nameOf = ({ host, ending, state }) => `${host}/${ending}/${state}`;

/** Why the cell cannot run here, if it cannot. A missing Bun is a failure, unless a GPU bundle left it out. */
const obstacle = ({ host }) => host === 'bun' && fs.existsSync('build/bun/omitted') && 'the bundle has no Bun';

/** How the host ends without cuhold, in the words of `execute`. */
function expectedEnding({ host, ending, code }) {
  if (SIGNALS.includes(ending)) return `ended by ${ending.toUpperCase()}`;
  if (ending.endsWith('exception')) return host === 'cpp' ? 'ended by SIGABRT' : 'exit code 1';
  return `exit code ${host === 'python' && ending === 'return' ? 0 : code}`;
}

/** What the hosts that tidy up must have done. */
function checkTidying({ host, ending, state }, stdout) {
  if (!['c', 'cpp'].includes(host) || ['_exit', 'exception', ...SIGNALS].includes(ending)) return;
  const status = stdout.match(/^shutdown gave CUHOLD_(\w+)$/m)?.[1];
  const mayWait = ['dlclose', 'exit_on_thread'].includes(ending) && ['kernel', 'opening', 'callback'].includes(state);
  assert(status === 'OK' || (mayWait && status === 'ERR_TIMEOUT'), `the host's shutdown gave ${status}`);
  if (host === 'c') return;
  const owners = ['a global made before init', 'a global made after init', "a function's static"];
  if (ending !== 'dlclose') owners.push('a thread-local');
  for (const owner of owners) assert(stdout.includes(`destroyed ${owner}\n`), `${owner} was not destroyed`);
}

/** Whether the ending shuts the instance down: the rest must destroy nothing. */
function shutsDown({ host, ending }) {
  if (host === 'worker' || host === 'bun') return !SIGNALS.includes(ending);
  return host === 'node' ? ending === 'return' : host !== 'python' && ending === 'dlclose';
}

/** Throws unless the host ended as it should. Gives the milliseconds that the ending took. */
function judge(cell, { ending, stdout, stderr }) {
  const reachedAt = stdout.match(new RegExp(`^reached ${cell.state} at (\\d+)$`, 'm'))?.[1];
  assert(reachedAt, `${ending} before the state was reached`);
  assert(ending === expectedEnding(cell), `${ending}, where the host alone gives: ${expectedEnding(cell)}`);
  if (cell.ending.endsWith('exception')) assert.match(stderr, /from the host/);
  else if (cell.host === 'python' && cell.ending === 'sigint') assert.match(stderr, /KeyboardInterrupt/);
  else assert(stderr === '', 'something was printed on standard error');
  checkTidying(cell, stdout);
  if (!cell.shutsDown && ['idle', 'kernel', 'busy', 'callback'].includes(cell.state)) {
    assert(!/^contexts released: [1-9]/m.test(stdout), 'the context was released at exit');
  }
  const ms = Date.now() - Number(reachedAt);
  assert(ms < HANG_MS, `the ending took ${ms} ms`);
  return ms;
}

/**
 * What `execute` needs to run a cell on `driver`, and a judge of its result. `pauseUs` is the time in the state before
 * the ending. On the simulated driver the opening is held up in `heldCall`, until `heldUs` after the ending begins.
 */
function prepare(cell, driver, { code = 7, pauseUs, heldCall = HELD_CALLS[0], heldUs = 20_000, program }) {
  const simulated = driver === 'sim';
  const env = { CUHOLD_DRIVER: simulated ? path.resolve(BUILT, 'driver.so') : driver };
  // Bun must not upload a report of a crash.
  if (cell.host === 'bun') env.DO_NOT_TRACK = '1';
  if (simulated && cell.state === 'opening') Object.assign(env, { EXITS_HOLD: heldCall, EXITS_HOLD_US: `${heldUs}` });
  const args = [cell.ending, cell.state, code, pauseUs, simulated ? 3 * HANG_MS : 4000].map(String);
  const command = [...(program ?? HOSTS[cell.host].command(cell.ending)), ...args];
  const expected = { ...cell, code, shutsDown: program !== undefined || shutsDown(cell) };
  return { command, env, judge: (result) => judge(expected, result) };
}

module.exports = { CELLS, HANG_MS, HELD_CALLS, MISSED, nameOf, obstacle, plugin, prepare };
