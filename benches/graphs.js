// A graph of 100 launches: the row, and the jobs by which Node.js takes part in it.
'use strict';

const assert = require('node:assert/strict');
const { each, now, shapeOf } = require('./peer.js');

/** @typedef {import('./peer.js').Job} Job */

const LAUNCHES = 100;

/** @type {Record<string, import('./rows.js').Row>} */
const GRAPHS = {
  graph: {
    title: `A graph of ${LAUNCHES} launches`,
    ways: ['c', 'cIsolated', 'node', 'nodeIsolated', 'driver'],
    async measure(field, { graphs, rounds }) {
      const time = async (/** @type {string} */ job) => {
        const all = (await field.interleave(this.ways, job, graphs, rounds))('µs');
        for (const way of this.ways) if (way !== 'driver') all[way].relativeTo(all.driver, { atMost: 1.1 });
        return all;
      };
      return { 'launched and waited for': await time('graph'), 'sustained, each': await time('graphs') };
    },
  },
};

/**
 * As in graphs.h.
 * @param {import('..').Device} gpu
 * @param {import('..').Kernel} add
 * @param {() => Promise<unknown>} wake
 * @returns {Promise<Record<string, Job>>}
 */
async function graphJobs(gpu, add, wake) {
  const counter = await gpu.alloc(4);
  const graph = await gpu.record(() => {
    for (let i = 0; i < LAUNCHES; i++) add.launch(shapeOf(1), counter, 1, 1);
  });
  /** @type {(time: Job) => Job} */
  const checked = (time) => async (count) => {
    counter.fill(0);
    await wake();
    const answer = await time(count);
    assert.equal((await counter.read(Int32Array))[0], count * LAUNCHES, 'wrong result');
    return answer;
  };
  return {
    graph: checked(async (count) => {
      const seconds = [];
      for (let i = 0; i < count; i++) {
        const start = now();
        graph.launch();
        await gpu.defaultStream.wait();
        seconds.push(now() - start);
      }
      return each(seconds);
    }),

    graphs: checked(async (count) => {
      const start = now();
      for (let i = 0; i < count; i++) graph.launch();
      await gpu.defaultStream.wait();
      return [(now() - start) / count];
    }),
  };
}

module.exports = { GRAPHS, graphJobs };
