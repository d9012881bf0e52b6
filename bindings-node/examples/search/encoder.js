'use strict';
// A BERT encoder as a pool's job: from token ids to embeddings. It computes in f16, and keeps its sums in f32.

const { readFile } = require('node:fs/promises');
const path = require('node:path');
const { input, output, scalar, scratch } = require('../../..');
const { prepare, step } = require('../../blas');

/** @import { FormulaStep, FunctionStep, Placeholder, Pool } from '../../..' */
/** @import { Model } from './model.js' */
/** @typedef {FormulaStep | FunctionStep} AnyStep */

const MAX_TEXTS = 64;
/** Up to this many tokens, a kernel of our own multiplies more quickly than cuBLAS. */
const FEW_ROWS = 64;
/** A standby loads cuBLAS's kernels for these batches. Larger ones are rare, and would make it ready later. */
const PREPARED_ROWS = [256, 512, 1024];

/**
 * A job is replayed as a CUDA graph, which is quickest if its sizes recur. So sizes are rounded up to a power of two.
 * @param {number} size
 */
const roundUp = (size) => 2 ** Math.ceil(Math.log2(size));

/**
 * Puts the weights on the GPU. Constants outlive every restart, and no kernel can change them.
 * @param {Pool} pool
 * @param {Model} model
 */
async function uploadWeights(pool, { config, tensor }) {
  const { hidden_size: width, intermediate_size: inner } = config;
  /** @type {(names: string[], ...shape: number[]) => ReturnType<Pool['constant']>} */
  const upload = (names, ...shape) => pool.constant(Buffer.concat(names.map((name) => tensor(name, shape))));
  /** @param {string} name */
  const norm = (name) => upload([`${name}.LayerNorm.weight`, `${name}.LayerNorm.bias`], width);
  /**
   * Layers with the same input are stacked, to make one product.
   * @param {string[]} names
   * @param {number} n
   * @param {number} k
   * @param {'gelu-tanh'} [activation]
   */
  const linear = async (names, n, k, activation) => {
    const weight = await upload(names.map((name) => `${name}.weight`), n, k);
    const bias = await upload(names.map((name) => `${name}.bias`), n);
    const product = /** @type {const} */ ({ type: 'f16', n: n * names.length, k, transposeB: true, bias, activation });
    return { weight, product };
  };

  const layers = [];
  for (let index = 0; index < config.num_hidden_layers; index++) {
    const at = `encoder.layer.${index}`;
    layers.push({
      qkv: await linear(['query', 'key', 'value'].map((part) => `${at}.attention.self.${part}`), width, width),
      mix: await linear([`${at}.attention.output.dense`], width, width),
      mixNorm: await norm(`${at}.attention.output`),
      up: await linear([`${at}.intermediate.dense`], inner, width, 'gelu-tanh'),
      down: await linear([`${at}.output.dense`], width, inner),
      downNorm: await norm(`${at}.output`),
    });
  }
  const embeddings = [
    await upload(['embeddings.word_embeddings.weight'], config.vocab_size, width),
    await upload(['embeddings.position_embeddings.weight'], config.max_position_embeddings, width),
    await upload(['embeddings.token_type_embeddings.weight'], config.type_vocab_size, width),
    await norm('embeddings'),
  ];
  return { embeddings, layers };
}

/**
 * A run's two scalars say how many tokens and texts its batch has room for. Its grids and buffers follow from those.
 * @param {Pool} pool
 * @param {Model['config']} config
 * @param {Awaited<ReturnType<typeof uploadWeights>>} weights
 * @param {boolean} isForFew
 */
function createJob(pool, config, { embeddings, layers }, isForFew) {
  const { hidden_size: width, intermediate_size: inner, num_attention_heads: heads, layer_norm_eps: epsilon } = config;
  const [rows, texts] = [scalar(0), scalar(1)];
  const [tokens, starts, x, narrow, wide] = [input(0), input(1), scratch(0), scratch(1), scratch(2)];
  const warpForRow = { grid: `ceil(${rows} / 4)`, block: [32, 4] };
  /** @type {(kernel: string, layer: (typeof layers)[0]['up'], from: Placeholder, to: Placeholder) => AnyStep} */
  const linear = (kernel, { weight, product }, from, to) => {
    if (!isForFew) return step({ ...product, m: rows }, from, weight, to);
    const grid = [product.n / 8, `ceil(${rows} / 16)`];
    return { kernel, grid, block: [32, width / 32], args: [from, weight, product.bias, to] };
  };

  const steps = [
    { kernel: 'embed', ...warpForRow, args: [tokens, ...embeddings, epsilon, x] },
    ...layers.flatMap((layer) => [
      linear('project', layer.qkv, x, wide),
      { kernel: 'attend', grid: [`ceil(${rows} / 64)`, heads], block: [32, 4], args: [tokens, rows, wide, narrow] },
      linear('project', layer.mix, narrow, wide),
      { kernel: 'add_and_normalise', ...warpForRow, args: [x, wide, layer.mixNorm, epsilon] },
      linear('expand', layer.up, x, wide),
      linear('contract', layer.down, wide, narrow),
      { kernel: 'add_and_normalise', ...warpForRow, args: [x, narrow, layer.downNorm, epsilon] },
    ]),
    { kernel: 'pool', grid: `${texts}`, block: [32, 16], args: [starts, x, output(0)] },
  ];
  const columns = [width, width, Math.max(3 * width, inner)];
  return pool.createJob(steps, { scratch: columns.map((count) => `2 * ${rows} * ${count}`) });
}

/**
 * Lays texts out as the kernels' `tokens` and `starts`. Each row that is left over is a text of its own.
 * @param {ArrayLike<number>[]} batch
 * @param {Int32Array} tokens
 * @param {Int32Array} starts
 */
function pack(batch, tokens, starts) {
  for (let text = 0, first = 0; 3 * first < tokens.length; text++) {
    const ids = batch[text] ?? [0];
    const end = first + ids.length;
    for (let row = first; row < end; row++) {
      tokens[3 * row] = ids[row - first];
      tokens[3 * row + 1] = first;
      tokens[3 * row + 2] = end;
    }
    if (text < batch.length) starts.fill(end, text + 1);
    first = end;
  }
  return [tokens, starts];
}

/**
 * @param {Pool} pool
 * @param {Model} model
 */
async function createEncoder(pool, model) {
  const { hidden_size: width, intermediate_size: inner, max_position_embeddings: maxTokens } = model.config;
  const name = path.join(__dirname, 'encoder.cu');
  const options = [`-DWIDTH=${width}`, `-DINNER=${inner}`, '--use_fast_math'];
  await pool.compile(await readFile(name), { name, options });
  const weights = await uploadWeights(pool, model);
  const [forFew, forMany] = [true, false].map((isForFew) => createJob(pool, model.config, weights, isForFew));

  // While these objects live, each standby loads cuBLAS's kernels ahead of time.
  const { qkv, mix, up, down } = weights.layers[0];
  const prepared = [];
  for (const m of PREPARED_ROWS) {
    for (const { product } of [qkv, mix, up, down]) prepared.push(await prepare(pool, { ...product, m }));
  }

  // A run copies its inputs, so these serve every batch.
  const [tokens, starts] = [new Int32Array(3 * roundUp(MAX_TEXTS * maxTokens)), new Int32Array(MAX_TEXTS + 1)];

  /** @param {ArrayLike<number>[]} batch The token ids of up to MAX_TEXTS texts. They are trusted. */
  async function encode(batch) {
    const count = batch.reduce((sum, ids) => sum + ids.length, 0);
    const [job, leastRows] = count <= FEW_ROWS ? [forFew, 16] : [forMany, PREPARED_ROWS[0]];
    const [rows, texts] = [roundUp(Math.max(count, leastRows)), roundUp(batch.length)];
    const inputs = pack(batch, tokens.subarray(0, 3 * rows), starts.subarray(0, texts + 1));
    const [all] = await job.run({ inputs, outputs: [new Float32Array(texts * width)], scalars: [rows, texts] });
    return batch.map((_, text) => all.subarray(text * width, (text + 1) * width));
  }
  return Object.assign(encode, { prepared });
}

module.exports = { MAX_TEXTS, createEncoder, roundUp };
