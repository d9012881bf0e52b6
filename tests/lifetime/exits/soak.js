#!/usr/bin/env node
'use strict';
// The long run of the exit matrix: each cell in turn, again and again, with timings drawn from a seed.

const { createHash, randomInt } = require('node:crypto');
const os = require('node:os');
const path = require('node:path');
const { parseArgs } = require('node:util');
const { findDevices } = require('../../harness/cases.js');
const { execute } = require('../../harness/execute.js');
const { CELLS, HANG_MS, HELD_CALLS, MISSED, nameOf, obstacle, prepare } = require('./matrix.js');

const USAGE = 'usage: node tests/lifetime/exits/soak.js [--exits N] [--jobs N] [--seed N] [HOST[/ENDING[/STATE]] ...]';
const LIMIT_SECONDS = (2 * HANG_MS) / 1000;
/** A run that has failed this often stops. */
const MOST_FAILURES = 20;
/** More at once gain nothing on a real GPU, where processes take turns. */
const MOST_JOBS_ON_A_GPU = 8;

/** A number from 0 to 1 that depends only on its arguments. */
const draw = (...key) => createHash('sha256').update(key.join('/')).digest().readUInt32BE() / 2 ** 32;

function drawSettings(cell, simulated, random) {
  // On a real GPU, the pause alone decides how far the opening has got. It takes about 400 ms.
  const [least, most] = !simulated && cell.state === 'opening' ? [5000, 500_000] : [0, 3000];
  return {
    code: 2 + Math.floor(random('code') * 60),
    pauseUs: least + Math.floor(random('pause') * (most - least)),
    heldCall: HELD_CALLS[Math.floor(random('call') * HELD_CALLS.length)],
    // Mostly short, so that the call returns while the exit handlers run.
    heldUs: Math.floor(random('held') ** 3 * 30_000),
  };
}

/** Gives the milliseconds that the ending took, or else why the cell failed. */
async function runOnce(cell, driver, settings) {
  const { command, env, judge } = prepare(cell, driver, settings);
  const result = await execute(command, env, LIMIT_SECONDS);
  if (result.code === MISSED && cell.state === 'opening' && settings.pauseUs > 10_000) {
    return runOnce(cell, driver, { ...settings, pauseUs: settings.pauseUs >> 1 });
  }
  const problems = [...result.violations];
  try {
    const ms = judge(result);
    if (problems.length === 0) return { ms };
  } catch (error) {
    problems.push(error.message);
  }
  const variables = Object.entries(env).flatMap(([name, value]) => (value ? [`${name}=${value}`] : []));
  const details = [[...variables, ...command].join(' '), result.stdout, result.stderr, ...problems];
  return { failure: details.map((part) => part.trimEnd()).filter(Boolean).join('\n') };
}

async function soak({ cells, driver, exits, jobs, seed }) {
  const outcomes = [];
  let [next, failures] = [0, 0];
  const work = async () => {
    while (next < exits && failures < MOST_FAILURES) {
      const index = next++;
      const cell = cells[index % cells.length];
      const settings = drawSettings(cell, driver === 'sim', (what) => draw(seed, index, what));
      const { ms, failure } = await runOnce(cell, driver, settings);
      outcomes.push({ cell, ms, failure });
      if (failure) {
        failures++;
        console.log(`FAILED exit ${index}, ${nameOf(cell)}\n${failure.replace(/^/gm, '    ')}`);
      }
      if (outcomes.length % 1000 === 0) console.log(`${outcomes.length} of ${exits}`);
    }
  };
  await Promise.all(Array.from({ length: jobs }, work));
  return outcomes;
}

function report(outcomes) {
  console.log('host      exits  failed  median ms  longest ms');
  for (const host of new Set(outcomes.map(({ cell }) => cell.host))) {
    const own = outcomes.filter(({ cell }) => cell.host === host);
    const passed = own.filter(({ failure }) => !failure).sort((a, b) => a.ms - b.ms);
    const [median, longest] = [passed[passed.length >> 1], passed.at(-1)];
    const columns = [[own.length, 7], [own.length - passed.length, 8], [median?.ms, 11], [longest?.ms, 12]];
    const figures = columns.map(([value = '-', width]) => String(value).padStart(width)).join('');
    console.log(`${host.padEnd(8)}${figures}  ${longest ? nameOf(longest.cell) : ''}`);
  }
}

function parse(args) {
  const options = { exits: { type: 'string' }, jobs: { type: 'string' }, seed: { type: 'string' } };
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  for (const [name, text] of Object.entries(values)) {
    if (!/^[1-9]\d{0,9}$/.test(text)) throw new Error(`--${name} must be a positive integer, not "${text}"`);
    values[name] = Number(text);
  }
  const matches = (cell, prefix) => `${nameOf(cell)}/`.startsWith(`${prefix}/`);
  const unknown = positionals.find((prefix) => !CELLS.some((cell) => matches(cell, prefix)));
  if (unknown !== undefined) throw new Error(`no cell is named "${unknown}"`);
  const chosen = CELLS.filter((cell) => positionals.length === 0 || positionals.some((it) => matches(cell, it)));
  for (const reason of new Set(chosen.map(obstacle).filter(Boolean))) console.log(`Skipping cells: ${reason}.`);
  const cells = chosen.filter((cell) => !obstacle(cell));
  if (cells.length === 0) throw new Error('no cell is left to run');
  return { ...values, cells };
}

async function main(args) {
  process.chdir(path.join(__dirname, '../../..'));
  let asked;
  try {
    asked = parse(args);
  } catch (error) {
    console.error(`${error.message}\n${USAGE}`);
    return 2;
  }
  const driver = process.env.CUHOLD_DRIVER || (findDevices().length > 0 ? undefined : 'sim');
  const simulated = driver === 'sim';
  const cores = os.availableParallelism();
  const {
    exits = simulated ? 10_000 : 300,
    // Much of a simulated exit is spent asleep.
    jobs = simulated ? 2 * cores : Math.min(cores, MOST_JOBS_ON_A_GPU),
    seed = randomInt(1, 2 ** 31),
  } = asked;
  // Shuffled, so that what runs at once is a mixture.
  const cells = asked.cells.toSorted((a, b) => draw(seed, nameOf(a)) - draw(seed, nameOf(b)));
  const mode = process.env.CUHOLD_MODE || 'auto';
  console.log(`Ending hosts on the ${simulated ? 'simulated' : 'real'} driver, in ${mode} mode, with --seed ${seed}.`);

  const start = performance.now();
  const outcomes = await soak({ cells, driver, exits, jobs, seed });
  report(outcomes);
  const covered = new Set(outcomes.map(({ cell }) => cell)).size;
  const failed = outcomes.filter(({ failure }) => failure).length;
  const seconds = Math.round((performance.now() - start) / 1000);
  console.log(`${outcomes.length} exits in ${covered} of ${CELLS.length} cells, ${failed} failed, ${seconds} s`);
  return failed === 0 ? 0 : 1;
}

// Leave by `exit`, so that the hosts still running are stopped.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
  process.on(signal, () => process.exit(128 + os.constants.signals[signal]));
}
main(process.argv.slice(2)).then((code) => (process.exitCode = code));
