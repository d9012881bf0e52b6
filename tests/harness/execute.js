'use strict';
// Runs one test program under a time limit, and collects its output and the simulated driver's violations.

const { spawn } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');

/** The process group and the temporary folder of each program that is running. */
const running = new Map();

function killGroup(pid) {
  try {
    process.kill(-pid, 'SIGKILL');
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
  }
}

const remove = (folder) => fs.rmSync(folder, { recursive: true, force: true });
const read = (file) => (fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : '');

process.on('exit', () => {
  for (const [pid, folder] of running) {
    killGroup(pid);
    remove(folder);
  }
});

/**
 * Resolves to `{ code, ending, stdout, stderr, violations }`. `code` is null unless the program exited by itself, and
 * `ending` says how it ended. With `sharesSimulator`, the program's processes share counters and injections.
 */
async function execute([program, ...args], env, limitSeconds, { sharesSimulator = false } = {}) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'cuhold-test-'));
  const [stdout, stderr, report] = ['stdout', 'stderr', 'report'].map((name) => path.join(folder, name));
  // Files, because a detached grandchild could hold a pipe open for ever.
  const outputs = [stdout, stderr].map((file) => fs.openSync(file, 'a'));
  const shared = sharesSimulator ? path.join(folder, 'shared') : undefined;
  const child = spawn(program, args, {
    env: { ...process.env, CUHOLD_SIM_SHARED: shared, ...env, CUHOLD_SIM_REPORT: report, TMPDIR: folder },
    stdio: ['ignore', ...outputs],
    detached: true,
  });
  outputs.forEach((descriptor) => fs.closeSync(descriptor));
  if (child.pid) running.set(child.pid, folder);

  let timer;
  const ended = await new Promise((resolve) => {
    child.on('error', (error) => resolve({ code: null, ending: `could not start: ${error.message}` }));
    child.on('exit', (code, signal) => resolve({ code, ending: signal ? `ended by ${signal}` : `exit code ${code}` }));
    timer = setTimeout(resolve, limitSeconds * 1000, { code: null, ending: `still running after ${limitSeconds} s` });
  });
  clearTimeout(timer);
  if (running.delete(child.pid)) killGroup(child.pid);

  const violations = read(report)
    .split('\n')
    .filter((line) => /"violation"\s*:/.test(line));
  const result = { ...ended, stdout: read(stdout), stderr: read(stderr), violations };
  remove(folder);
  return result;
}

module.exports = { execute };
