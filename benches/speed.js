// The rows that race cuhold against its peers, and their targets.
'use strict';

/** @typedef {import('./rows.js').Row} Row */
/** @typedef {import('./figure.js').Figure} Figure */

const CUHOLD = ['c', 'cIsolated', 'node', 'nodeIsolated'];
const PYTHON = ['cupy', 'torch', 'core'];
const PEERS = ['driver', ...PYTHON, 'koffi'];
const POOLS = [...CUHOLD, 'cWatched', 'nodeWatched'].map((key) => `${key}:pool`);
const PINNED = ['c', 'node', 'nodeWatched'].map((key) => `${key}:pinned`);
const GRAPHS = ['driver', ...PYTHON].map((key) => `${key}:graph`);

/**
 * Of the times that were measured, the least.
 * @param {Figure[]} figures
 */
const fastest = (figures) => figures.reduce((best, one) => (one.median < (best.median || Infinity) ? one : best));

/** @param {Record<string, Figure>} figures */
function compareModes({ c, cIsolated, node, nodeIsolated }) {
  cIsolated.relativeTo(c, { atMost: 1.1 });
  nodeIsolated.relativeTo(node, { atMost: 1.1 });
}

/** @type {Record<string, Row>} */
const SPEED = {
  average: {
    title: 'The averaging pass',
    ways: [...CUHOLD, ...PEERS, 'cupy:asarray', 'torch:staged', ...PINNED, 'cupy:pinned'],
    async measure(field, { elements, longRounds }) {
      await field.prepare(this.ways, 'average', elements);
      const all = (await field.interleave(this.ways, 'average', elements, longRounds, 0))('ms');
      const peer = fastest([...PEERS, 'cupy:asarray'].map((way) => all[way]));
      for (const ours of [all.c, all.node]) ours.fasterThan(peer, { atLeast: 5 });
      all.c.fasterThan(all['torch:staged']);
      all['c:pinned'].fasterThan(all['cupy:pinned']);
      all['nodeWatched:pinned'].relativeTo(all['cupy:pinned'], { atMost: 1.05 });
      compareModes(all);
      return { '': all };
    },
  },

  phases: {
    title: 'The averaging pass from C, with a wait after each phase',
    ways: ['c'],
    async measure(field, { elements, slowRounds }) {
      const at = await field.interleave(this.ways, 'phases', elements, slowRounds);
      const phases = ['two uploads', 'ten kernels', 'the download'];
      return { '': phases.map((name, place) => Object.assign(at('ms', place).c, { name })) };
    },
  },

  pageable: {
    title: 'Large pageable copies',
    ways: ['c', 'cIsolated', 'node', ...PEERS, 'driver:pinned'],
    async measure(field, { copyBytes, slowRounds }) {
      await field.prepare(this.ways, 'copy', copyBytes);
      const at = await field.interleave(this.ways, 'copy', copyBytes, slowRounds, 0);
      const [up, down] = [at('GB/s', 0), at('GB/s', 1)];
      for (const all of [up, down]) all.c.relativeTo(all['driver:pinned'], { atLeast: 0.75 });
      return { up, down };
    },
  },

  pinned: {
    title: 'Large pinned copies',
    ways: ['c', 'cIsolated', 'driver', 'cupy', 'torch'],
    async measure(field, { copyBytes, slowRounds }) {
      await field.prepare(this.ways, 'copy-pinned', copyBytes);
      const at = await field.interleave(this.ways, 'copy-pinned', copyBytes, slowRounds, 0);
      const [up, down] = [at('GB/s', 0), at('GB/s', 1)];
      for (const { c, cIsolated, driver } of [up, down]) {
        for (const ours of [c, cIsolated]) ours.relativeTo(driver, { atLeast: 0.97 });
      }
      return { up, down };
    },
  },

  burst: {
    title: "The caller's cost of a launch",
    ways: [...CUHOLD, ...PEERS],
    async measure(field, { burst, rounds }) {
      const all = (await field.interleave(this.ways, 'burst', burst, rounds))('µs');
      all.c.fasterThan(all.driver, { atLeast: 10 });
      all.node.fasterThan(all.koffi, { atLeast: 6 });
      return { '': all };
    },
  },

  sustained: {
    title: 'Sustained launches, each',
    ways: ['c', 'cIsolated', 'node', ...PEERS, 'driver:graph'],
    async measure(field, { calls, rounds }) {
      const all = (await field.interleave(this.ways, 'sustained', 2.5 * calls, rounds))('µs');
      for (const ours of [all.c, all.cIsolated]) ours.relativeTo(all.driver, { atMost: 1.1 });
      return { '': all };
    },
  },

  threads: {
    title: 'Sustained launches from 8 threads on 8 streams, each',
    ways: ['c', 'cIsolated', 'driver'],
    async measure(field, { calls, rounds }) {
      const all = (await field.interleave(this.ways, 'threads', 16 * calls, rounds))('µs');
      for (const ours of [all.c, all.cIsolated]) ours.relativeTo(all.driver, { atMost: 1.25 });
      return { '': all };
    },
  },

  launch: {
    title: 'Launch and wait',
    ways: [...CUHOLD, ...PEERS, 'koffi:awaited'],
    async measure(field, { calls, rounds }) {
      const all = (await field.interleave(this.ways, 'launch', calls / 2, rounds))('µs');
      for (const ours of [all.c, all.cIsolated]) ours.relativeTo(all.driver, { atMost: 1.15 });
      all.node.fasterThan(all['koffi:awaited'], { atLeast: 2 });
      compareModes(all);
      return { '': all };
    },
  },

  small: {
    title: 'The small job, one at a time',
    ways: [...POOLS, 'c', 'node', ...PEERS, 'koffi:awaited', ...GRAPHS],
    async measure(field, { runs, rounds }) {
      const all = (await field.interleave(this.ways, 'small', runs, rounds))('µs');
      all['cWatched:pool'].relativeTo(all['driver:graph'], { atMost: 1 }).fasterThan(all.cupy);
      all['nodeWatched:pool'].within({ atMost: Number((2.5 * all['nodeWatched:pool'].median).toPrecision(3)) }, 'p99');
      all['c:pool'].fasterThan(fastest(PYTHON.map((key) => all[`${key}:graph`])));
      return { '': all };
    },
  },

  flight: {
    title: 'The small job, many in flight, each',
    ways: [...POOLS, 'cupy', ...GRAPHS],
    async measure(field, { runs, rounds }) {
      const all = (await field.interleave(this.ways, 'flight', 4 * runs, rounds))('µs');
      for (const ours of [all['c:pool'], all['cIsolated:pool']]) ours.fasterThan(all.cupy, { atLeast: 15 });
      for (const ours of [all['node:pool'], all['nodeIsolated:pool']]) ours.fasterThan(all.cupy, { atLeast: 10 });
      all['cWatched:pool'].fasterThan(all.cupy, { atLeast: 12 });
      all['nodeWatched:pool'].fasterThan(all.cupy, { atLeast: 8 });
      all['c:pool'].fasterThan(fastest(PYTHON.map((key) => all[`${key}:graph`])));
      return { '': all };
    },
  },

  allocate: {
    title: 'Allocate 1 MiB uninitialised, and close it',
    ways: ['c', 'cIsolated', 'node', 'nodeWatched', 'driver', ...PYTHON],
    async measure(field, { calls, rounds }) {
      const all = (await field.interleave(this.ways, 'allocate', calls, rounds))('µs');
      all.c.fasterThan(all.cupy, { atLeast: 4 });
      all.nodeWatched.relativeTo(all.cupy, { atMost: 1.5 });
      return { '': all };
    },
  },

  open: {
    title: 'Open a device again, against creating a context',
    ways: ['c', 'driver'],
    async measure(field, { calls }) {
      const all = (await field.interleave(this.ways, 'open', calls, 3, 0))('µs');
      all.c.fasterThan(all.driver, { atLeast: 10_000 });
      return { '': all };
    },
  },
};

module.exports = { CUHOLD, SPEED };
