// A sentence-transformers model with random weights, and what it should compute. The search example's tests use it too.
'use strict';

const fs = require('node:fs');
const path = require('node:path');

/** @typedef {{ width: number, inner: number, layers: number, words: number, maxTokens?: number }} Dimensions */
/** @typedef {Record<string, { shape: number[], values: Float32Array }>} Tensors */

const SPECIAL_TOKENS = ['[PAD]', '[UNK]', '[CLS]', '[SEP]'];
const EPSILON = 1e-12;

/** @param {Dimensions} dimensions */
function randomTensors({ width, inner, layers, words, maxTokens = 256 }) {
  /** @type {Tensors} */
  const tensors = {};
  let state = 1;
  /** @type {(name: string, shape: number[], spread: number, centre?: number) => void} */
  const add = (name, shape, spread, centre = 0) => {
    const values = new Float32Array(shape.reduce((a, b) => a * b));
    for (let i = 0; i < values.length; i++) {
      state = (Math.imul(state, 1664525) + 1013904223) | 0;
      values[i] = centre + (spread * state) / 2 ** 31;
    }
    tensors[name] = { shape, values };
  };
  /** @type {(name: string, n: number, k: number, gain?: number) => void} */
  const linear = (name, n, k, gain = 1) => {
    add(`${name}.weight`, [n, k], gain / Math.sqrt(k));
    add(`${name}.bias`, [n], 0.1);
  };
  const norm = (/** @type {string} */ name) => {
    add(`${name}.LayerNorm.weight`, [width], 0.3, 1);
    add(`${name}.LayerNorm.bias`, [width], 0.1);
  };

  add('embeddings.word_embeddings.weight', [words, width], 1);
  add('embeddings.position_embeddings.weight', [maxTokens, width], 0.5);
  add('embeddings.token_type_embeddings.weight', [2, width], 0.2);
  norm('embeddings');
  for (let layer = 0; layer < layers; layer++) {
    const at = `encoder.layer.${layer}`;
    // Attention is made sharp enough that a mistake in it shows.
    for (const part of ['query', 'key', 'value']) linear(`${at}.attention.self.${part}`, width, width, 2.5);
    linear(`${at}.attention.output.dense`, width, width);
    norm(`${at}.attention.output`);
    linear(`${at}.intermediate.dense`, inner, width, 2);
    linear(`${at}.output.dense`, width, inner);
    norm(`${at}.output`);
  }
  return tensors;
}

/** @param {Record<string, { shape: number[], values: Float32Array | Uint16Array }>} tensors The second is of f16. */
function asSafetensors(tensors) {
  let end = 0;
  const entries = Object.entries(tensors).map(([name, { shape, values }]) => {
    const dtype = `F${8 * values.BYTES_PER_ELEMENT}`;
    return [name, { dtype, shape, data_offsets: [end, (end += values.byteLength)] }];
  });
  const header = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  const parts = [BigUint64Array.of(BigInt(header.length)), ...Object.values(tensors).map(({ values }) => values)];
  return Buffer.concat(parts.map(({ buffer }) => Buffer.from(buffer)).toSpliced(1, 0, header));
}

/**
 * The word `w7` is token 7, and so on from 4. Any other word is token 1, and a text lies between 2 and 3.
 * @param {number} words
 */
function tokenizerOf(words) {
  const tokens = Array.from({ length: words }, (_, id) => SPECIAL_TOKENS[id] ?? `w${id}`);
  const vocab = Object.fromEntries(tokens.map((token, id) => [token, id]));
  return {
    added_tokens: SPECIAL_TOKENS.map((content, id) => ({ id, content, special: true, normalized: false })),
    normalizer: { type: 'BertNormalizer', clean_text: true, handle_chinese_chars: true, lowercase: true },
    pre_tokenizer: { type: 'BertPreTokenizer' },
    model: { type: 'WordPiece', unk_token: '[UNK]', continuing_subword_prefix: '##', vocab },
    post_processor: { type: 'BertProcessing', cls: ['[CLS]', 2], sep: ['[SEP]', 3] },
    decoder: { type: 'WordPiece', prefix: '##' },
  };
}

/**
 * Writes a model's folder, always with the same weights, and gives those.
 * @param {string} folder
 * @param {Dimensions} dimensions
 */
function writeModel(folder, dimensions) {
  const { width, inner, layers, words, maxTokens = 256 } = dimensions;
  const files = {
    'config.json': {
      model_type: 'bert',
      hidden_act: 'gelu',
      hidden_size: width,
      intermediate_size: inner,
      layer_norm_eps: EPSILON,
      max_position_embeddings: maxTokens,
      num_attention_heads: width / 32,
      num_hidden_layers: layers,
      type_vocab_size: 2,
      vocab_size: words,
    },
    'modules.json': ['Transformer', 'Pooling', 'Normalize'].map((name) => ({ type: `models.${name}` })),
    '1_Pooling/config.json': { pooling_mode_cls_token: false, pooling_mode_mean_tokens: true },
    'sentence_bert_config.json': { max_seq_length: maxTokens, do_lower_case: false },
    'tokenizer_config.json': { unk_token: '[UNK]' },
    'tokenizer.json': tokenizerOf(words),
  };
  fs.mkdirSync(path.join(folder, '1_Pooling'), { recursive: true });
  for (const [name, value] of Object.entries(files)) {
    fs.writeFileSync(path.join(folder, name), `${JSON.stringify(value, null, 2)}\n`);
  }
  const tensors = randomTensors(dimensions);
  fs.writeFileSync(path.join(folder, 'model.safetensors'), asSafetensors(tensors));
  return tensors;
}

/** @type {(a: ArrayLike<number>, b: ArrayLike<number>) => number} */
function dot(a, b) {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}

/** @type {(a: ArrayLike<number>, b: ArrayLike<number>) => number} */
const cosine = (a, b) => dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));

/** @type {(a: number[], b: ArrayLike<number>) => number[]} */
const plus = (a, b) => a.map((value, i) => value + b[i]);

/**
 * The exact one, with erf by formula 7.1.26 of Abramowitz and Stegun, which is good to 1.5e-7.
 * @param {number} x
 */
function gelu(x) {
  const t = 1 / (1 + 0.3275911 * Math.abs(x) * Math.SQRT1_2);
  const series = [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592].reduce((a, b) => (a + b) * t, 0);
  return (x + Math.abs(x) * (1 - series * Math.exp((-x * x) / 2))) / 2;
}

/** @type {(queries: number[][], keys: number[][], values: number[][]) => number[][]} */
function attention(queries, keys, values) {
  return queries.map((query) => {
    const result = query.map(() => 0);
    for (let from = 0; from < query.length; from += 32) {
      const head = (/** @type {number[]} */ row) => row.slice(from, from + 32);
      const weights = keys.map((key) => Math.exp(dot(head(query), head(key)) / Math.sqrt(32)));
      const total = weights.reduce((a, b) => a + b);
      for (let i = from; i < from + 32; i++) result[i] = dot(weights, values.map((value) => value[i])) / total;
    }
    return result;
  });
}

/**
 * One text's embedding, computed plainly in f64.
 * @param {Tensors} tensors
 * @param {number[]} ids
 */
function embeddingOf(tensors, ids) {
  /** @type {(name: string, index: number) => Float32Array} */
  const row = (name, index) => {
    const { shape, values } = tensors[`${name}.weight`];
    return values.subarray(index * shape[1], (index + 1) * shape[1]);
  };
  /** @type {(name: string, x: number[]) => number[]} */
  const linear = (name, x) => {
    const [weights, input] = [tensors[`${name}.weight`].values, Float64Array.from(x)];
    return Array.from(tensors[`${name}.bias`].values, (sum, n) => {
      for (let k = 0; k < input.length; k++) sum += input[k] * weights[n * input.length + k];
      return sum;
    });
  };
  /** @type {(name: string, x: number[]) => number[]} */
  const norm = (name, x) => {
    const [weight, bias] = ['weight', 'bias'].map((part) => tensors[`${name}.LayerNorm.${part}`].values);
    const mean = x.reduce((a, b) => a + b) / x.length;
    const centred = x.map((value) => value - mean);
    const deviation = Math.sqrt(dot(centred, centred) / x.length + EPSILON);
    return centred.map((value, i) => (value / deviation) * weight[i] + bias[i]);
  };

  let rows = ids.map((id, position) => {
    const word = plus([...row('embeddings.word_embeddings', id)], row('embeddings.token_type_embeddings', 0));
    return norm('embeddings', plus(word, row('embeddings.position_embeddings', position)));
  });
  for (let layer = 0; `encoder.layer.${layer}.output.dense.bias` in tensors; layer++) {
    const at = `encoder.layer.${layer}`;
    const project = (/** @type {string} */ part) => rows.map((x) => linear(`${at}.attention.self.${part}`, x));
    rows = attention(project('query'), project('key'), project('value')).map((context, i) => {
      const x = norm(`${at}.attention.output`, plus(rows[i], linear(`${at}.attention.output.dense`, context)));
      const inner = linear(`${at}.intermediate.dense`, x).map(gelu);
      return norm(`${at}.output`, plus(x, linear(`${at}.output.dense`, inner)));
    });
  }
  const sum = rows.reduce(plus);
  return sum.map((value) => value / Math.sqrt(dot(sum, sum)));
}

module.exports = { asSafetensors, cosine, embeddingOf, writeModel };
