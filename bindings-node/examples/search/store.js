'use strict';
// The documents, and their embeddings on the GPU. A document's id is its row there.

const { readFile } = require('node:fs/promises');
const path = require('node:path');
const { input, output, scalar, scratch } = require('../../..');
const { step } = require('../../blas');
const { roundUp } = require('./encoder.js');

/** @typedef {{ vector: Float32Array, k: number }} Query */

/**
 * @param {import('../../..').Pool} pool
 * @param {number} width
 * @param {number} capacity
 */
async function createStore(pool, width, capacity) {
  const name = path.join(__dirname, 'store.cu');
  await pool.compile(await readFile(name), { name });
  const index = await pool.constant(4 * width * capacity);
  const [queries, rows, documents, wanted] = [0, 1, 2, 3].map(scalar);
  const steps = [
    step({ type: 'f32', m: queries, n: rows, k: width, transposeB: true }, input(0), index, scratch(0)),
    { kernel: 'pick_best', grid: `${queries}`, block: 256, args: [scratch(0), rows, documents, wanted, output(0)] },
  ];
  const job = pool.createJob(steps, { scratch: [`4 * ${queries} * ${rows}`] });
  /** @type {(string | undefined)[]} By id. An update replaces this array, so a search can keep the one that it saw. */
  let texts = [];

  /**
   * Adds or replaces documents. The pool keeps writes in order with searches, and finishes one that a loss interrupts.
   * @param {number} id The first of them.
   * @param {(string | undefined)[]} newTexts
   * @param {Float32Array[]} vectors
   */
  async function write(id, newTexts, vectors) {
    texts = texts.toSpliced(id, newTexts.length, ...newTexts);
    await index.write(joined(vectors, vectors.length), { byteOffset: 4 * width * id, timeoutMs: Infinity });
    return newTexts.map((_, offset) => id + offset);
  }

  /**
   * @param {Float32Array[]} vectors
   * @param {number} count
   */
  function joined(vectors, count) {
    const matrix = new Float32Array(count * width);
    vectors.forEach((vector, row) => matrix.set(vector, row * width));
    return matrix;
  }

  /**
   * Gives each query's k nearest documents by cosine, the best first.
   * @param {Query[]} batch
   */
  async function search(batch) {
    const seen = texts;
    // For fewer than 8 queries cuBLAS has other kernels, which each new worker would have to load.
    const [m, n] = [roundUp(Math.max(8, batch.length)), Math.min(roundUp(seen.length + 1), capacity)];
    const most = Math.max(...batch.map(({ k }) => k));
    const [scores] = await job.run({
      inputs: [joined(batch.map(({ vector }) => vector), m)],
      outputs: [new Float32Array(2 * m * most)],
      scalars: [m, n, seen.length, most],
    });
    const ids = new Int32Array(scores.buffer);
    return batch.map(({ k }, query) => {
      const hits = [];
      for (let at = 2 * query * most; hits.length < k && ids[at + 1] >= 0; at += 2) {
        hits.push({ id: ids[at + 1], score: scores[at], text: seen[ids[at + 1]] });
      }
      return hits;
    });
  }

  const remove = (/** @type {number} */ id) => write(id, [undefined], [new Float32Array(width).fill(NaN)]);
  return { search, write, remove, size: () => texts.length };
}

module.exports = { createStore };
