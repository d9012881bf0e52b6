#!/usr/bin/env node
'use strict';
// Runs every test, each in its own process. See docs/testing.md.

const os = require('node:os');
const path = require('node:path');
const { allCases, findDevices } = require('./harness/cases.js');
const { execute } = require('./harness/execute.js');

const USAGE = 'usage: node tests/run.js [--list] [PART_OF_A_NAME ...]';
/** A real GPU makes contexts one at a time, so a case that needs dozens waits for every other case's in between. */
const limitSeconds = (driver) => Number(process.env.CUHOLD_TEST_TIMEOUT) || (driver === 'sim' ? 180 : 600);
/** A simulated case spends about half of its time asleep. */
const jobsOn = (driver) =>
  Number(process.env.CUHOLD_TEST_JOBS) || Math.ceil(os.availableParallelism() * (driver === 'sim' ? 1.5 : 1));
const MODES = process.env.CUHOLD_MODE ? [process.env.CUHOLD_MODE] : [undefined, 'isolated'];
const SLOWEST_SHOWN = 5;

/** CUHOLD_DRIVER if it is set; else the real driver if it has a GPU; else the simulated one. */
function chooseDriver() {
  const asked = process.env.CUHOLD_DRIVER || undefined;
  const devices = findDevices(asked);
  if (asked) return { driver: asked, devices, why: `CUHOLD_DRIVER is ${asked}` };
  if (devices.length > 0) return { driver: undefined, devices, why: 'a GPU was found' };
  return { driver: 'sim', devices: findDevices('sim'), why: 'no GPU was found' };
}

/** The case once for each mode that can make a difference to it. */
function inEachMode(test) {
  const modes = MODES.filter((mode) => !(test.inProcess && mode === 'isolated'));
  return modes.slice(0, test.once ? 1 : undefined).map((mode) => ({
    ...test,
    name: mode === MODES[0] ? test.name : `${test.name} [${mode}]`,
    env: { CUHOLD_MODE: mode, ...test.env },
    sharesSimulator: test.sharesSimulator ?? mode === 'isolated',
  }));
}

async function runCase(test, driver) {
  const start = performance.now();
  const env = { CUHOLD_DRIVER: driver, ...test.env };
  const seconds = Math.max(limitSeconds(driver), test.limitSeconds ?? 0);
  const result = await execute(test.command, env, seconds, { sharesSimulator: test.sharesSimulator });
  const outcome = { name: test.name, seconds: (performance.now() - start) / 1000, passed: 0, failed: 0, skipped: 0 };
  const problems = test.breaksRules ? [] : result.violations;
  try {
    Object.assign(outcome, test.judge(result));
  } catch (error) {
    problems.push(error.message);
  }
  if (problems.length > 0) {
    const details = [result.stdout, result.stderr, ...problems].map((part) => part.trimEnd()).filter(Boolean);
    Object.assign(outcome, { passed: 0, failed: 1, skipped: 0, details: details.join('\n') });
  }
  // A failure is named at once, since a long run may be killed before its report.
  process.stdout.write(outcome.failed ? `\nF ${test.name}\n` : outcome.passed ? '.' : 's');
  return outcome;
}

async function runAll(tests, jobs, driver, outcomes) {
  const queue = tests.values();
  const work = async () => {
    for (const test of queue) outcomes.push(await runCase(test, driver));
  };
  await Promise.all(Array.from({ length: jobs }, work));
}

/** Prints the outcomes, with the failures last, and returns how many failed. */
function report(outcomes) {
  const skips = new Map();
  for (const { skipped, reason = 'no reason given' } of outcomes) {
    if (skipped) skips.set(reason, (skips.get(reason) ?? 0) + skipped);
  }
  console.log();
  for (const [reason, count] of skips) console.log(`skipped ${count}: ${reason}`);
  const slowest = outcomes.toSorted((a, b) => b.seconds - a.seconds).slice(0, SLOWEST_SHOWN);
  for (const { name, seconds } of slowest) console.log(`${seconds.toFixed(1).padStart(6)} s  ${name}`);
  for (const { name, failed, details } of outcomes) {
    if (failed) console.log(`\nFAILED ${name}\n${details.replace(/^/gm, '    ')}`);
  }
  const total = (key) => outcomes.reduce((sum, outcome) => sum + outcome[key], 0);
  console.log(`\n${total('passed')} passed, ${total('failed')} failed, ${total('skipped')} skipped`);
  return total('failed');
}

async function main(args) {
  const filters = args.filter((arg) => arg !== '--list');
  if (filters.some((filter) => filter.startsWith('-'))) {
    console.error(USAGE);
    return 2;
  }
  process.chdir(path.join(__dirname, '..'));
  const { driver, devices, why } = chooseDriver();
  const all = allCases(driver, devices);
  const unmatched = filters.find((filter) => !all.some(({ name }) => name.includes(filter)));
  if (unmatched !== undefined) {
    console.error(`no case has "${unmatched}" in its name\n${USAGE}`);
    return 2;
  }
  const named = all.filter(({ name }) => filters.length === 0 || filters.some((filter) => name.includes(filter)));
  const tests = named.flatMap(inEachMode);
  if (args.includes('--list')) {
    for (const { name, inProcess } of tests) console.log(inProcess ? `${name} in-process` : name);
    return 0;
  }

  const gpus = devices.map(({ name }) => name).join(', ') || 'no GPU';
  console.log(`Testing on the ${driver === 'sim' ? 'simulated' : 'real'} driver (${gpus}), because ${why}.`);
  console.log(`${tests.length} cases, with CUHOLD_MODE ${MODES.map((mode) => mode ?? 'unset').join(' and ')}.`);
  // Each process has simulated GPUs of its own.
  const alone = tests.filter((test) => test.alone && driver !== 'sim');
  const together = tests.filter((test) => !alone.includes(test));
  const outcomes = [];
  process.on('exit', () => {
    if (outcomes.length === tests.length) return;
    report(outcomes);
    console.log(`Stopped with ${tests.length - outcomes.length} cases unfinished.`);
  });
  await runAll(together, jobsOn(driver), driver, outcomes);
  await runAll(alone, 1, driver, outcomes);
  return report(outcomes) === 0 ? 0 : 1;
}

// Leave by `exit`, so that the programs still running are stopped.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
  process.on(signal, () => process.exit(128 + os.constants.signals[signal]));
}
main(process.argv.slice(2)).then((code) => (process.exitCode = code));
