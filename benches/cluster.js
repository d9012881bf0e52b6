// The row about a Node.js `cluster` on a served pool, and its target.
'use strict';

const { digits } = require('./report.js');

/** @type {Record<string, import('./rows.js').Row>} */
const CLUSTER = {
  cluster: {
    title: 'An HTTP server that searches a table on the GPU',
    ways: ['http:cluster', 'http:single', 'http:contexts'],
    async measure(field, { tableBytes, httpMs, slowRounds }) {
      for (const way of this.ways) await field.run(way, 'start', tableBytes);
      const at = await field.interleave(this.ways, 'load', httpMs, slowRounds);
      await field.run('http', 'stop');
      const [rates, loaders] = [at('a second'), at('% of a core', 1)];
      for (const way of this.ways) rates[way].note = `the busiest client is ${digits(loaders[way].median)}% busy`;
      rates['http:cluster'].relativeTo(rates['http:single'], { atLeast: 1 }).relativeTo(rates['http:contexts']);
      return { requests: rates };
    },
  },
};

module.exports = { CLUSTER };
