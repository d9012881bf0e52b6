// The rows about video frames, and their targets.
'use strict';

const { Figure } = require('./figure.js');
const { watchThreads } = require('./threads.js');

/** @typedef {import('./rows.js').Row} Row */
/** @typedef {import('./field.js').Field} Field */

/** @type {Record<string, number>} The share of the rate of the copies alone that each of these ways is to reach. */
const TARGETS = { 'nodeWatched:pinned': 0.85 };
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
    ways: ['nodeWatched:pinned', 'nodeWatched', 'torch:pinned'],
    async measure(field, { frameHeight, slowRounds }) {
      const rates = (await field.interleave(this.ways, 'frames', frameHeight, slowRounds))('a second');
      for (const [way, atLeast] of Object.entries(TARGETS)) rates[way].relativeTo(rates['torch:pinned'], { atLeast });
      const cpu = [];
      for (const way of this.ways) if (!rates[way].peer) cpu.push(await cpuOf(field, way, frameHeight));
      return { frames: rates, CPU: cpu };
    },
  },
};

module.exports = { FRAMES };
