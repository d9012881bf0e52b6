// The row about a pre-fork server whose children share a served pool, and its targets.
'use strict';

const { setTimeout } = require('node:timers/promises');
const { Figure } = require('./figure.js');

/** @typedef {import('./field.js').Field} Field */
/** @typedef {import('./rows.js').Sizes} Sizes */

/** @type {[string, number]} A pool with this hang timeout. */
const WATCHED = ['pool', 1000];

/**
 * The GPU's free memory, once it has stopped changing: an ended process's is freed a little later.
 * @param {Field} field
 */
async function freeMemory(field) {
  for (let before = NaN; ; await setTimeout(100)) {
    const free = (await field.run('cIsolated', 'free'))?.figures[0] ?? 0;
    if (free === before) return free;
    before = free;
  }
}

/**
 * Starts a server afresh, and measures it. Its children stay.
 * @param {Field} field
 * @param {Sizes} sizes
 * @param {string} name
 * @param {number} children
 * @param {[job: string, size?: number]} [start] What makes a served pool. Without it, each child has a context.
 */
async function measureServer(field, { tableBytes, slowRounds, rateMs }, name, children, start) {
  await field.run('children', 'table', tableBytes);
  const before = await freeMemory(field);
  if (start) await field.run('children', ...start);
  const firstResults = (await field.run('children', 'fork', children))?.figures ?? [];
  const rate = (await field.interleave(['children'], 'rate', rateMs, slowRounds))('a second').children;
  return {
    first: new Figure(name, 'ms', firstResults),
    memory: new Figure(name, 'MiB', [before - (await freeMemory(field))]),
    rate: Object.assign(rate, { name }),
  };
}

/**
 * @param {Field} field
 * @param {Sizes} sizes
 */
async function measureTroubles(field, { troubledRuns }) {
  const answer = await field.run('children', 'troubled', troubledRuns);
  if (!answer) return { rate: [], counts: [] };
  const [rate, runs, errors, wrong, faults, losses, kills] = answer.figures;
  const note = `${runs} runs, beside ${faults} faulty runs, ${losses} restarts and ${kills} killed clients`;
  const none = (/** @type {string} */ name, /** @type {number} */ count) =>
    new Figure(name, 'runs', [count]).within({ atMost: 0 });
  return {
    rate: [new Figure('the same, while one client faults and another is killed', 'a second', [rate])],
    counts: [Object.assign(none('errors', errors), { note }), none('wrong results', wrong)],
  };
}

/** @type {Record<string, import('./rows.js').Row>} */
const SERVED = {
  served: {
    title: 'Forked children that query one table',
    ways: ['cIsolated', 'children'],
    async measure(field, sizes) {
      const { children, rounds, runs } = sizes;
      const one = await measureServer(field, sizes, '1 child with a context', 1);
      const contexts = await measureServer(field, sizes, `${children} children with a context each`, children);
      const served = await measureServer(field, sizes, `${children} children, served by another`, children, ['owner']);
      const own = await measureServer(field, sizes, `${children} children, served by their parent`, children, ['pool']);
      await field.run('children', 'fork', 1);
      const single = (await field.interleave(['children:served', 'children:pool'], 'single', runs, rounds))('µs');
      const guarded = await measureServer(field, sizes, 'the same, with a watchdog and a standby', children, WATCHED);
      const troubles = await measureTroubles(field, sizes);
      await field.run('children', 'table');

      const client = Object.assign(single['children:served'], { name: 'a client' });
      const local = Object.assign(single['children:pool'], { name: "the pool's owner" });
      return {
        'from a fork to the first result': [
          ...[served, own].map(({ first }) => first.within({ atMost: 5 })),
          contexts.first,
          one.first,
        ],
        'GPU memory': [served.memory.relativeTo(one.memory, { atMost: 1.05 }), contexts.memory, one.memory],
        queries: [
          ...[served, own].map(({ rate }) => rate.relativeTo(contexts.rate, { atLeast: 20 })),
          guarded.rate.relativeTo(contexts.rate),
          ...troubles.rate.map((figure) => figure.relativeTo(guarded.rate)),
          contexts.rate,
          one.rate,
        ],
        'one run, awaited singly': [client.relativeTo(local, { atMost: 1.25 }), local],
        'what the other clients suffer': troubles.counts,
      };
    },
  },
};

module.exports = { SERVED };
