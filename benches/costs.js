// The rows about what cuhold costs its host, and their targets.
'use strict';

const { setTimeout: sleep } = require('node:timers/promises');
const { Figure } = require('./figure.js');
const { CUHOLD } = require('./speed.js');
const { threadsOf, watchThreads } = require('./threads.js');

/** @typedef {import('./rows.js').Row} Row */
/** @typedef {import('./threads.js').Usage} Usage */

const HANG_TIMEOUT_MS = 250;

/** @param {Usage} thread */
const isOurs = (thread) => thread.name.startsWith('cuhold');

/**
 * Threads that cannot be found give no sample, rather than a perfect one.
 * @param {Usage[]} threads
 * @param {'seconds' | 'wakeups'} key
 */
const total = (threads, key) => (threads.length > 0 ? [threads.reduce((sum, thread) => sum + thread[key], 0)] : []);

/** @type {Row} */
const staging = {
  title: 'Pinned staging for a device, after averaging',
  ways: ['c', 'node'],
  async measure(field, { elements }) {
    await field.prepare(this.ways, 'average', elements);
    const all = (await field.interleave(this.ways, 'staging', 0, 1, 0))('MiB');
    for (const figure of Object.values(all)) figure.within({ atMost: 64 });
    const seen = new Figure('cuhold C, says the driver', 'MiB', (await field.run('c', 'registered'))?.figures ?? []);
    return { '': { ...all, seen } };
  },
};

/** @type {Record<string, Row>} */
const COSTS = {
  idle: {
    title: "CPU time of cuhold's threads in an idle second",
    ways: CUHOLD,
    async measure(field, { calls }) {
      const pids = [];
      for (const key of this.ways) pids.push((await field.run(key, 'launch', calls)) ? await field.pidsOf(key) : []);
      await sleep(100);
      const watches = pids.map(watchThreads);
      await sleep(1000);
      const figures = watches.map((since, index) => {
        const ours = since().filter(isOurs);
        const figure = new Figure(field.nameOf(this.ways[index]), 'ms', total(ours, 'seconds'));
        const woken = ours.filter((thread) => thread.wakeups > 0);
        figure.note = woken.map(({ name, wakeups }) => `${name} woke ${wakeups} times`).join(', ') || undefined;
        return figure.within({ atMost: 0 });
      });
      return { '': figures };
    },
  },

  wait: {
    title: 'CPU used by host and worker during a long kernel',
    ways: [...CUHOLD, 'driver'],
    async measure(field, { waitMs }) {
      const figures = [];
      for (const key of this.ways) {
        const since = watchThreads(await field.pidsOf(key));
        const waited = (await field.run(key, 'wait', waitMs))?.figures[0];
        const shares = waited ? total(since(), 'seconds').map((used) => used / waited) : [];
        const figure = new Figure(field.nameOf(key), '% of a core', shares);
        figure.peer = field.contenders[key].peer;
        figures.push(figure.peer ? figure : figure.within({ atMost: 5 }));
      }
      return { '': figures };
    },
  },

  loop: {
    title: "Lateness of a 1 ms timer in Node.js's event loop",
    ways: ['node'],
    async measure(field, { loopBytes, slowRounds }) {
      /** @type {[string, string, number][]} */
      const works = [
        ['during large copies', 'loop-copy', loopBytes],
        ['during compiles', 'loop-compile', slowRounds],
        ['during a hang and restart', 'loop-hang', HANG_TIMEOUT_MS],
      ];
      const figures = [];
      for (const [name, job, size] of works) {
        const { node } = (await field.interleave(this.ways, job, size, 1, 0))('ms');
        figures.push(Object.assign(node, { name }).within({ atMost: 5 }, 'p99'));
      }
      return { '': figures };
    },
  },

  handles: {
    title: 'Very many live handles, from C',
    ways: ['c'],
    async measure(field, { handles }) {
      const counts = [1000, handles / 10, handles];
      /** @type {number[][][]} */
      const answers = counts.map(() => []);
      for (let round = 0; round < 3; round++) {
        for (const [index, count] of counts.entries()) {
          const answer = await field.run('c', 'handles', count);
          if (answer) answers[index].push(answer.figures);
        }
      }
      const figure = (/** @type {number} */ index, /** @type {number} */ place) =>
        new Figure(`with ${counts[index].toLocaleString('en')}`, 'µs', answers[index].map((one) => one[place]));
      const pair = (/** @type {number} */ fewer, /** @type {number} */ place, /** @type {number} */ atMost) => [
        figure(2, place).relativeTo(figure(fewer, place), { atMost }),
        figure(fewer, place),
      ];
      return {
        'a launch': pair(0, 0, 1.25),
        'making and closing an event': pair(0, 1, 1.25),
        'shutdown, for each handle': pair(1, 2, 1.5),
      };
    },
  },

  cores: {
    title: 'On 2 cores',
    ways: ['c2', 'cIsolated2', 'driver2'],
    async measure(field, { calls, runs, elements, slowRounds }) {
      /** @type {[string, string, number, import('./figure.js').Unit][]} */
      const works = [
        ['launch and wait', 'launch', calls / 2, 'µs'],
        ['sustained launches', 'sustained', 2.5 * calls, 'µs'],
        ['launches from 8 threads', 'threads', 8 * calls, 'µs'],
        ['the small job by single calls', 'small', runs, 'µs'],
        ['the averaging pass', 'average', elements, 'ms'],
      ];
      /** @type {import('./rows.js').Groups} */
      const groups = {};
      for (const [title, job, size, unit] of works) {
        const atMost = job === 'average' ? 1 : 2;
        const all = (groups[title] = (await field.interleave(this.ways, job, size, slowRounds))(unit));
        for (const ours of [all.c2, all.cIsolated2]) ours.relativeTo(all.driver2, { atMost });
      }

      const counts = [];
      for (const key of ['c2', 'cIsolated2']) {
        const ours = threadsOf(await field.pidsOf(key)).filter(isOurs);
        const busy = ours.filter(({ name }) => /feeder|copier/.test(name));
        const figure = new Figure(field.nameOf(key), 'threads', ours.length > 0 ? [busy.length] : []);
        figure.note = `${ours.length} with those that mostly sleep`;
        counts.push(figure.within({ atMost: 2 }));
      }
      return { ...groups, 'threads that feed streams or copy': counts };
    },
  },

  compile: {
    title: 'Compile and load a small kernel, from C',
    ways: ['c'],
    async measure(field, { slowRounds }) {
      const at = await field.interleave(this.ways, 'compile', 0, slowRounds);
      const [first, again] = ['the first time', 'again'].map((name, i) => Object.assign(at('ms', i).c, { name }));
      return { '': [again.relativeTo(first, { atMost: 0.05 }), first] };
    },
  },

  recovery: {
    title: 'From noticing a loss to the next right result',
    ways: ['cIsolated'],
    async measure(field, { slowRounds }) {
      const figures = [];
      for (const loss of ['fault', 'hang']) {
        for (const standby of [true, false]) {
          const answer = await field.run(standby ? 'cIsolated:standby' : 'cIsolated', loss, slowRounds);
          const figure = new Figure(`a ${loss}, ${standby ? 'with a' : 'no'} standby`, 'ms', answer?.figures ?? []);
          figures.push(figure.within({ atMost: standby ? 100 : 400 }));
        }
      }
      return { '': figures };
    },
  },
};

module.exports = { COSTS, staging };
