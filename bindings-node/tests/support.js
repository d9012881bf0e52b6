'use strict';
// What the tests share. A function that runs in a child process or a Worker is given this module.

const assert = require('node:assert/strict');
const { execFileSync, spawn } = require('node:child_process');
const events = require('node:events');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { text } = require('node:stream/consumers');
const { setTimeout: sleep } = require('node:timers/promises');
const { Worker, parentPort, workerData } = require('node:worker_threads');
const cuhold = require('../..');
const { resourceOf } = require('../lib/state/handle');

const ROOT = path.join(__dirname, '../..');
const SIMULATED = process.env.CUHOLD_DRIVER === 'sim';
const ISOLATED = process.env.CUHOLD_MODE === 'isolated';
/** Test options for what only the simulated driver can do. */
const SIMULATED_ONLY = { skip: !SIMULATED && 'needs the simulated driver' };
/** Options for `init`, where a test shares the context or the driver with cuhold. */
const IN_PROCESS = { mode: 'in-process' };
const ONE = { grid: 1, block: 1 };
/** When a spinning kernel gives up. A real GPU is shared with other tests. */
const SPIN_NS = SIMULATED ? 60e9 : 5e9;
/** More than the staging memory holds, so that a copy cannot be queued all at once. */
const LARGE = 80 << 20;
const PTX = fs.readFileSync(path.join(ROOT, 'tests/harness/kernels/kernels.ptx'), 'utf8');
const SAMPLE = path.join(ROOT, 'build/tests/so/libsample.so');
const KERNELS = ['nothing', 'add', 'scale', 'echo', 'reverse', 'narrow', 'spin', 'await_flag', 'set_flag', 'poke'];

/** The next such event. Listening to a device does not keep the event loop alive, so this does. */
function once(emitter, name) {
  const alive = setTimeout(() => {}, 60_000);
  return events.once(emitter, name).finally(() => clearTimeout(alive));
}

/** An instance, its first GPU, and the test kernels by name. */
async function open(options) {
  const cuda = cuhold.init(options);
  const gpu = await cuda.open(0);
  const module = await gpu.load(PTX);
  return { cuda, gpu, module, ...Object.fromEntries(KERNELS.map((name) => [name, module.kernel(name)])) };
}

let contextHolder;

/** `open`, for the length of one test. */
async function setUp(t, options) {
  // Holding the context between tests spares a real GPU from making it again for each.
  if (!ISOLATED) await (contextHolder ??= cuhold.init().open(0));
  const opened = await open(options);
  t.after(() => opened.cuda.shutdown());
  return opened;
}

/** `open` in isolated mode, for the length of one test. This process does not touch the driver. */
async function isolated(t, options) {
  const opened = await open({ mode: 'isolated', ...options });
  t.after(() => opened.cuda.shutdown());
  return opened;
}

/** A pool on the first GPU. `echo(n)` is a run that gives `n`, and `spin()` one that spins to the limit. */
async function pooled(poolOptions, options) {
  const { f32, f64, i64, output, scalar, u64 } = cuhold;
  const cuda = cuhold.init(options);
  const pool = await cuda.createPool({ ordinals: [0], ...poolOptions });
  await pool.load(PTX);
  const job = pool.createJob([{ kernel: 'echo', ...ONE, args: [output(0), scalar(0), i64(0), f32(0), f64(0)] }]);
  const echo = async (n, more) => {
    const [out] = await job.run({ outputs: [new Int32Array(8)], scalars: [cuhold.i32(n)], ...more });
    return out[0];
  };
  const spin = () => pool.createJob([{ kernel: 'spin', ...ONE, args: [u64(SPIN_NS)] }]).run();
  return { cuda, pool, job, echo, spin };
}

async function assertComputes(gpu) {
  const [module, buffer] = await Promise.all([gpu.load(PTX), gpu.upload(Int32Array.of(40))]);
  module.kernel('add').launch(ONE, buffer, 2, 1);
  assert.deepEqual([...(await buffer.read(Int32Array))], [42]);
}

/** Holds up a stream until the function that it gives is called. That checks that the stream was still held. */
async function block({ gpu, await_flag, set_flag }, stream = gpu.defaultStream) {
  const [flags, side] = await Promise.all([gpu.alloc(8), gpu.createStream()]);
  await_flag.launch({ ...ONE, stream }, flags, SPIN_NS);
  return async () => {
    assert.equal((await flags.read(Int32Array, { stream: side }))[1], 0, 'the kernel gave up before it was released');
    set_flag.launch({ ...ONE, stream: side }, flags);
    side.close();
    flags.close();
  };
}

/** Launches until a busy stream has a backlog, and gives the number of launches. */
function flood({ gpu, nothing }, stream = gpu.defaultStream) {
  let launches = 0;
  const resource = resourceOf(stream, 'stream');
  for (; resource.backlogLength < 100; launches++) nothing.launch({ ...ONE, stream });
  return launches;
}

/** What `assert.throws` and `assert.rejects` take. */
function failure(code, message = /./) {
  return { name: 'CuholdError', code: `CUHOLD_ERR_${code}`, message };
}

async function until(condition, what) {
  for (const end = Date.now() + 60_000; !(await condition()); await sleep(5)) {
    assert(Date.now() < end, `gave up waiting until ${what}`);
  }
}

const blockFor = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

/** Like `blockFor`, it holds up the event loop. */
function blockUntil(condition) {
  for (const end = Date.now() + 60_000; !condition(); blockFor(5)) assert(Date.now() < end);
}

/** Stops a worker, and gives a function that lets it go on. */
async function stop(pid) {
  const isStopped = (thread) => /\) T /.test(fs.readFileSync(`/proc/${pid}/task/${thread}/stat`, 'utf8'));
  process.kill(pid, 'SIGSTOP');
  await until(() => fs.readdirSync(`/proc/${pid}/task`).every(isStopped), 'the worker has stopped');
  return () => process.kill(pid, 'SIGCONT');
}

/** Name one kind of thread: those that a real driver starts inherit the name of one of cuhold's. */
function countThreads(name) {
  const matches = (task) => {
    try {
      return fs.readFileSync(`/proc/self/task/${task}/comm`, 'utf8').trim() === name;
    } catch {
      return false;
    }
  };
  return fs.readdirSync('/proc/self/task').filter(matches).length;
}

/** Whether a process runs. A worker is not our child, so it may stay a zombie for as long as its parent likes. */
function isRunning(pid) {
  try {
    return !/\) [ZX] /.test(fs.readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

/** Bytes in which a piece out of place would show. */
function pattern(bytes) {
  const words = new Uint32Array(bytes / 4);
  for (let i = 0; i < words.length; i++) words[i] = i;
  return Buffer.from(words.buffer);
}

/** A new folder, for as long as this process lasts. */
function scratchFolder() {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'cuhold-node-'));
  process.on('exit', () => fs.rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Loads other_addon.c. The first call compiles it, for this process and those that it starts. */
function otherAddon() {
  if (process.env.CUHOLD_TEST_ADDON === undefined) {
    const file = path.join(scratchFolder(), 'other.node');
    const named = process.env.CUHOLD_DRIVER || 'libcuda.so.1';
    const driver = SIMULATED ? path.join(ROOT, 'dist/lib/cuhold/libcuhold_sim.so') : named;
    const flags = '-std=c11 -Wall -Wextra -Werror -shared -fPIC -Iinclude -Ldist/lib -lcuhold -ldl'.split(' ');
    const args = [path.join(__dirname, 'other_addon.c'), `-DDRIVER=${JSON.stringify(driver)}`, ...flags, '-o', file];
    execFileSync('cc', args, { cwd: ROOT });
    process.env.CUHOLD_TEST_ADDON = file;
  }
  return require(process.env.CUHOLD_TEST_ADDON);
}

const source = (main) => `(${main})(require(${JSON.stringify(__filename)}))`;

let counter;

/** What the simulated driver counted in all the processes that shared a file. The first call compiles counts.c. */
function readTotals(shared) {
  if (counter === undefined) {
    counter = path.join(scratchFolder(), 'counts');
    const driver = path.join(ROOT, 'dist/lib/cuhold');
    const flags = '-std=c11 -Wall -Wextra -Werror -Isim-driver -lcuhold_sim'.split(' ');
    const args = [path.join(__dirname, 'counts.c'), `-L${driver}`, `-Wl,-rpath,${driver}`, ...flags, '-o', counter];
    execFileSync('cc', args, { cwd: ROOT });
  }
  // The counter 'releases' will not do: it takes a process's end for a release.
  const names = ['retains', 'calls:cuDevicePrimaryCtxRelease_v2', 'retained', 'leaked', 'launches'];
  const printed = execFileSync(counter, names, { env: { CUHOLD_SIM_SHARED: shared }, encoding: 'utf8' });
  const [retains, releases, retained, leaked, launches] = printed.split('\n').map(Number);
  return { retains, releases, retained, leaked, launches };
}

/** Runs Node.js. With the simulated driver, `counts` covers that process, and `totals` its workers too. */
async function node(args, env = {}) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'cuhold-node-'));
  const [report, shared] = [path.join(folder, 'report'), path.join(folder, 'shared')];
  try {
    const child = spawn(process.execPath, args, {
      cwd: ROOT,
      env: { ...process.env, CUHOLD_SIM_SHARED: shared, ...env, CUHOLD_SIM_REPORT: report, TMPDIR: folder },
      stdio: ['ignore', 'pipe', 'pipe'],
      timeout: 120_000,
      killSignal: 'SIGKILL',
    });
    const ended = once(child, 'exit').then(([code, signal]) => ({ code: code ?? signal, endedAt: Date.now() }));
    const [ending, stdout, stderr] = await Promise.all([ended, text(child.stdout), text(child.stderr)]);
    const lines = fs.existsSync(report) ? fs.readFileSync(report, 'utf8').trim().split('\n').map(JSON.parse) : [];
    assert.deepEqual(lines.filter((line) => line.violation), []);
    const counts = lines.find((line) => line.pid === child.pid)?.summary;
    return { ...ending, stdout, stderr, counts, totals: SIMULATED ? readTotals(shared) : undefined };
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}

/** Runs `main` in a process of its own, which must end with `code`, and only after `main` has. */
async function inChild(main, { code = 0, env, finishes = true } = {}) {
  const script = `Promise.resolve(${source(main)}).then(() => console.log('finished'))`;
  const result = await node(['--expose-gc', '--eval', script], env);
  assert.equal(result.code, code, result.stderr);
  assert.equal(result.stdout.endsWith('finished\n'), finishes);
  return result;
}

function inWorker(main, workerData) {
  return new Worker(source(main), { eval: true, workerData });
}

/** The child prints the time as it launches a kernel that spins to the limit, and must end before the kernel does. */
function assertEndedBeforeKernel({ stdout, endedAt }) {
  const ms = endedAt - Number.parseInt(stdout);
  assert(ms < SPIN_NS / 1e6, `ended ${ms} ms after the launch`);
}

/**
 * Checks, where the driver can tell, that a process and its workers released all that they had. With `mayKill`, a
 * shutdown may have reached its deadline, and then a worker need only be dead.
 */
function assertReleased({ counts, totals }, { mayKill = false } = {}) {
  if (!SIMULATED) return;
  assert(totals.retains > 0);
  assert.deepEqual([totals.retained, totals.leaked], [0, 0]);
  if (!mayKill) assert.equal(totals.releases, totals.retains);
  if (counts === undefined) return;
  const { retains, releases, contexts, allocations, streams, modules, leaked } = counts;
  const none = { contexts: 0, allocations: 0, streams: 0, modules: 0, leaked: 0 };
  assert.deepEqual({ releases, contexts, allocations, streams, modules, leaked }, { releases: retains, ...none });
}

/** Gives this process and its children NVRTC, if `make` has installed it, and an empty cache. */
function useCompiler() {
  const installed = path.join(ROOT, 'build/nvrtc/nvidia/cu13/lib');
  if (fs.existsSync(installed)) process.env.CUHOLD_NVRTC ||= installed;
  return (process.env.CUHOLD_CACHE = scratchFolder());
}

module.exports = {
  IN_PROCESS,
  ISOLATED,
  LARGE,
  ONE,
  PTX,
  ROOT,
  SAMPLE,
  SIMULATED,
  SIMULATED_ONLY,
  SPIN_NS,
  assert,
  assertComputes,
  assertEndedBeforeKernel,
  assertReleased,
  block,
  blockFor,
  blockUntil,
  countThreads,
  cuhold,
  failure,
  flood,
  inChild,
  inWorker,
  isRunning,
  isolated,
  node,
  once,
  open,
  otherAddon,
  parentPort,
  pattern,
  pooled,
  scratchFolder,
  setUp,
  stop,
  until,
  useCompiler,
  workerData,
};
