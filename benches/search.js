// The rows about the search example, and their targets. Its model has all-MiniLM-L6-v2's shape, and random weights.
'use strict';

const { randomInt } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');
const { embeddingOf, writeModel } = require('./bert.js');

/** For each of the batches in sizes.js: how many times as fast as PyTorch, with a graph and without. */
const TARGETS = [[{ atLeast: 1.2 }, { atLeast: 7 }], [], [{ atLeast: 1 }]];

/** @type {Record<string, import('./rows.js').Row>} */
const SEARCH = {
  encoder: {
    title: 'A text encoder, from token ids to embeddings on the host',
    ways: ['search', 'torch:graph', 'torch', 'torch:transformers'],
    async measure(field, { bert, batches, encodings, longRounds }) {
      const tensors = writeModel(path.join(field.folder, 'bert'), bert);
      /** @type {import('./rows.js').Groups} */
      const groups = {};
      for (const [index, [texts, tokens]] of batches.entries()) {
        const ids = Array.from({ length: tokens }, () => randomInt(bert.words));
        const task = { texts, calls: encodings, words: bert.words, ids, embedding: embeddingOf(tensors, ids) };
        fs.writeFileSync(path.join(field.folder, `encoder-${index}.json`), JSON.stringify(task));
        const all = (await field.interleave(this.ways, 'encoder', index, longRounds, 2))('µs');
        const [againstGraph, againstPlain] = TARGETS[index];
        all.search.fasterThan(all['torch:graph'], againstGraph).fasterThan(all.torch, againstPlain);
        groups[`${texts} × ${tokens} tokens`] = all;
      }
      return groups;
    },
  },

  server: {
    title: 'The search server under load',
    ways: ['search:faults', 'search'],
    async measure(field, { bert, load, loadSeconds, loadRounds }) {
      writeModel(path.join(field.folder, 'bert'), bert);
      fs.writeFileSync(path.join(field.folder, 'load.json'), JSON.stringify(load));
      await field.run('search', 'open-server', loadSeconds); // This warms it up too.
      const at = await field.interleave(this.ways, 'server', loadSeconds, loadRounds, 0);
      const [rates, failures, pauses] = [at('a second'), at('requests', 1), at('ms', 2)];
      rates['search:faults'].relativeTo(rates.search, { atLeast: 0.9 });
      for (const figure of Object.values(failures)) {
        figure.median = figure.most; // The worst round counts.
        figure.within({ atMost: 0 });
      }
      return { 'searches answered': rates, 'failed or wrong, in the worst round': failures, 'the slowest': pauses };
    },
  },
};

module.exports = { SEARCH };
