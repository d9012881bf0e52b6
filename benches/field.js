// Who takes part, and how their rounds are interleaved.
'use strict';

const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { Contender } = require('./contender.js');
const { Figure } = require('./figure.js');

/** @typedef {import('./contender.js').Recipe} Recipe */
/** @typedef {import('./contender.js').Answer} Answer */
/**
 * A contender's key, as in 'cupy', and after a colon perhaps one of VARIANTS, which is added to the job's name.
 * @typedef {string} Way
 */

/** @type {Record<string, string>} */
const VARIANTS = {
  asarray: 'asarray',
  awaited: 'awaited',
  call: 'one call',
  cluster: 'a cluster of 4 on a served pool',
  contexts: 'a cluster of 4 with a context each',
  durable: 'durable',
  faults: 'a fault every second',
  graph: 'graph',
  hook: 'restore hook',
  pinned: 'pinned arrays',
  pinnedPool: 'pool, pinned arrays',
  pool: 'pool',
  served: 'served',
  single: 'one process',
  staged: 'own staging',
  standby: 'standby',
  transformers: 'Transformers',
};

// What `make bench` installs. A GPU bundle has none, and cuhold then searches.
const NVRTC = path.join(__dirname, '../build/nvrtc/nvidia/cu13/lib');
const C = ['build/benches/with_cuhold'];
const NODE = [process.execPath, 'benches/with_cuhold.js'];
const IN_PROCESS = { CUHOLD_MODE: 'in-process' };
const ISOLATED = { CUHOLD_MODE: 'isolated' };
const WATCHED = { ...ISOLATED, BENCH_HANG_TIMEOUT_MS: '5000' };

/** @type {(name: string, file: string) => Recipe} */
const python = (name, file) => ({ name, command: ['python3', '-B', `benches/${file}`], peer: true });

/** @type {Record<string, Recipe>} */
const RECIPES = {
  c: { name: 'cuhold C', command: C, env: IN_PROCESS },
  cIsolated: { name: 'cuhold C isolated', command: C, env: ISOLATED },
  node: { name: 'cuhold Node.js', command: NODE, env: IN_PROCESS },
  nodeIsolated: { name: 'cuhold Node.js isolated', command: NODE, env: ISOLATED },
  children: { name: 'forked children', command: ['build/benches/with_children'], env: ISOLATED },
  search: { name: 'cuhold Node.js isolated', command: [process.execPath, 'benches/with_search.js'] },
  http: { name: 'cuhold Node.js HTTP', command: [process.execPath, 'benches/with_http.js'] },
  cWatched: { name: 'cuhold C with a watchdog', command: C, env: WATCHED },
  nodeWatched: { name: 'cuhold Node.js with a watchdog', command: NODE, env: WATCHED },
  driver: { name: 'raw driver', command: ['build/benches/with_driver'], peer: true },
  cupy: python('CuPy', 'with_cupy.py'),
  torch: python('PyTorch', 'with_torch.py'),
  core: python('cuda.core', 'with_cuda_core.py'),
  koffi: {
    name: 'koffi',
    command: [process.execPath, 'benches/with_koffi.js'],
    env: { NODE_PATH: 'build/benches/packages', UV_THREADPOOL_SIZE: '1' },
    peer: true,
  },
};

/** The first two CPUs that this process may use, on different cores where it can tell. */
function twoCores() {
  const list = /Cpus_allowed_list:\s*(\S+)/.exec(fs.readFileSync('/proc/self/status', 'utf8'))?.[1] ?? '0-1';
  const cpus = list.split(',').flatMap((range) => {
    const [from, to = from] = range.split('-').map(Number);
    return Array.from({ length: to - from + 1 }, (_, i) => from + i);
  });
  const coreOf = (/** @type {number} */ cpu) => {
    const file = `/sys/devices/system/cpu/cpu${cpu}/topology/thread_siblings_list`;
    return fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : cpu;
  };
  return [cpus[0], cpus.find((cpu) => coreOf(cpu) !== coreOf(cpus[0])) ?? cpus.at(-1)].join();
}

/** @param {string} key One of RECIPES, perhaps followed by a 2: the same on two cores. */
function recipeOf(key) {
  if (!key.endsWith('2')) return RECIPES[key];
  const recipe = RECIPES[key.slice(0, -1)];
  return { ...recipe, command: ['taskset', '--cpu-list', twoCores(), ...recipe.command] };
}

/** @param {Way} way */
const keyOf = (way) => way.split(':')[0];

class Field {
  /** @type {Record<string, Contender>} */
  contenders = {};
  /** For the compile cache, and for data that contenders share. They know it as BENCH_FOLDER. */
  folder = fs.mkdtempSync(path.join(os.tmpdir(), 'cuhold-bench-'));

  /**
   * Starts these contenders at once, and waits for them all, so that no start disturbs a round.
   * @param {Way[]} ways
   */
  async start(ways) {
    const compiling = { CUHOLD_CACHE: this.folder, ...(fs.existsSync(NVRTC) && { CUHOLD_NVRTC: NVRTC }) };
    if (process.env.CUHOLD_NVRTC) compiling.CUHOLD_NVRTC = process.env.CUHOLD_NVRTC;
    for (const key of new Set(ways.map(keyOf))) {
      const recipe = recipeOf(key);
      const env = { BENCH_FOLDER: this.folder, ...compiling, ...recipe.env };
      this.contenders[key] = new Contender({ ...recipe, env });
    }
    await Promise.all(Object.values(this.contenders).map((contender) => contender.start()));
  }

  async stop() {
    await Promise.all(Object.values(this.contenders).map((contender) => contender.stop()));
    fs.rmSync(this.folder, { recursive: true, force: true });
  }

  /** @param {Way} way */
  nameOf(way) {
    const [key, variant] = way.split(':');
    return this.contenders[key].name + (variant ? `, ${VARIANTS[variant]}` : '');
  }

  /**
   * One round.
   * @param {Way} way
   * @param {string} job
   */
  run(way, job, size = 0) {
    const [key, variant] = way.split(':');
    return this.contenders[key].run(variant ? `${job}-${variant}` : job, size);
  }

  /**
   * An untimed round of each way, which makes its arrays. Only here do contenders work at the same time.
   * @param {Way[]} ways
   * @param {string} job
   * @param {number} size
   */
  async prepare(ways, job, size) {
    const prepareOne = async (/** @type {string} */ key) => {
      for (const way of ways) if (keyOf(way) === key) await this.run(way, job, size);
    };
    await Promise.all(Object.keys(this.contenders).map(prepareOne));
  }

  /**
   * Runs the ways in turn, round after round, each round starting one way further on. Gives a function that makes a
   * figure for each way from one place in its answers.
   * @param {Way[]} ways
   * @param {string} job
   * @param {number} size
   * @param {number} rounds
   */
  async interleave(ways, job, size, rounds, warmUpRounds = 1) {
    /** @type {Answer[][]} */
    const answers = ways.map(() => []);
    for (let round = 0; round < warmUpRounds + rounds; round++) {
      for (let turn = 0; turn < ways.length; turn++) {
        const index = (round + turn) % ways.length;
        const answer = await this.run(ways[index], job, size);
        if (answer && round >= warmUpRounds) answers[index].push(answer);
      }
    }
    return (/** @type {import('./figure.js').Unit} */ unit, place = 0) => {
      const figures = ways.map((way, index) => {
        const samples = answers[index].map(({ figures }) => figures[place]);
        const figure = new Figure(this.nameOf(way), unit, samples, answers[index].flatMap(({ each }) => each));
        figure.peer = this.contenders[keyOf(way)].peer;
        return /** @type {const} */ ([way, figure]);
      });
      return Object.fromEntries(figures);
    };
  }

  /**
   * A contender's process, and its worker's if it has one.
   * @param {string} key
   */
  async pidsOf(key) {
    const contender = this.contenders[key];
    await contender.start();
    const worker = contender.peer ? undefined : await contender.run('worker');
    return [contender.pid, worker?.figures[0] ?? 0].filter(Boolean);
  }
}

module.exports = { Field };
