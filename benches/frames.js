// The rows about video frames, and their targets.
'use strict';

const { Figure } = require('./figure.js');
const { watchThreads } = require('./threads.js');

/** @typedef {import('./rows.js').Row} Row */
/** @typedef {import('./field.js').Field} Field */

/** @type {Record<string, number>} The share of the rate of the copies alone that each of these ways is to reach. */
const TARGETS = { 'nodeWatched:pinned': 0.85, 'nodeWatched:pinnedPool': 0.7 };
const MOST_CORES = 2;

/**
 * The CPU that a contender and its worker use during one round.
 * @param {Field} field
 * @param {string} way
 * @param {number} height
 */
async function cpuOf(field, way, height) {
  const since = watchThreads(await field.pidsOf(way.split(':')[0]));
  const seconds = (await field.run(way, 'frames', height))?.figures[1];
  const threads = since();
  const shares = seconds ? [threads.reduce((sum, thread) => sum + thread.seconds, 0) / seconds] : [];
  const figure = new Figure(field.nameOf(way), '% of a core', shares);
  return way in TARGETS ? figure.within({ atMost: 100 * MOST_CORES }) : figure;
}

/** @type {Record<string, Row>} */
const FRAMES = {
  frames: {
    title: "1080p frames through a filter, against PyTorch's pinned copies alone",
    ways: ['nodeWatched:pinned', 'nodeWatched:pinnedPool', 'nodeWatched', 'nodeWatched:pool', 'torch:pinned'],
    async measure(field, { frameHeight, slowRounds }) {
      const rates = (await field.interleave(this.ways, 'frames', frameHeight, slowRounds))('a second');
      for (const [way, atLeast] of Object.entries(TARGETS)) rates[way].relativeTo(rates['torch:pinned'], { atLeast });
      const cpu = [];
      for (const way of this.ways) if (!rates[way].peer) cpu.push(await cpuOf(field, way, frameHeight));
      return { frames: rates, CPU: cpu };
    },
  },

  'large-runs': {
    title: '4K frames in ordinary arrays through a filter, in a pool and on streams',
    ways: ['nodeWatched:pool', 'nodeWatched'],
    async measure(field, { frameHeight, slowRounds }) {
      /** @type {import('./rows.js').Groups} */
      const groups = {};
      for (const [title, job] of [['four in flight', 'few-frames'], ['one at a time', 'single-frames']]) {
        const rates = (await field.interleave(this.ways, job, 2 * frameHeight, slowRounds))('a second');
        groups[title] = rates;
        rates['nodeWatched:pool'].relativeTo(rates.nodeWatched, { atLeast: 1 });
      }
      return groups;
    },
  },

  'loop-runs': {
    title: "Lateness of a 1 ms timer in Node.js's event loop, with 4K frames through a pool",
    ways: ['nodeWatched:pinnedPool', 'nodeWatched:pool'],
    async measure(field, { frameHeight }) {
      const delays = (await field.interleave(this.ways, 'loop-frames', 2 * frameHeight, 1, 0))('ms');
      for (const figure of Object.values(delays)) figure.within({ atMost: 5 }, 'p99');
      return { '': delays };
    },
  },
};

module.exports = { FRAMES };
