'use strict';
// Reads a sentence-transformers model from a folder, or from Hugging Face.

const { existsSync } = require('node:fs');
const fs = require('node:fs/promises');
const { homedir } = require('node:os');
const path = require('node:path');
const { Tokenizer } = require('@huggingface/tokenizers');
const { Float16Array } = require('@petamoriken/float16');

/** @typedef {Awaited<ReturnType<typeof loadModel>>} Model */
/** @typedef {(file: string) => Promise<string>} Locate Gives the path of one of a model's files. */

const HUB = process.env.HF_ENDPOINT || 'https://huggingface.co';
const CACHE = path.join(process.env.XDG_CACHE_HOME || path.join(homedir(), '.cache'), 'cuhold-search');

/**
 * @param {string} model A folder, or a name on Hugging Face. Each file of that is fetched once.
 * @returns {Locate}
 */
function locator(model) {
  if (existsSync(model)) return async (file) => path.join(model, file);
  if (!/^\w[\w.-]*\/\w[\w.-]*$/.test(model)) throw new Error(`${model} is not a folder, or a name like OWNER/MODEL`);
  return async (file) => {
    const [url, kept] = [`${HUB}/${model}/resolve/main/${file}`, path.join(CACHE, model, file)];
    if (existsSync(kept)) return kept;
    console.log(`fetching ${url}`);
    const response = await fetch(url);
    if (!response.ok || !response.body) throw new Error(`${model} is not a folder, and ${url} gave ${response.status}`);
    await fs.mkdir(path.dirname(kept), { recursive: true });
    await fs.writeFile(`${kept}.${process.pid}`, response.body);
    await fs.rename(`${kept}.${process.pid}`, kept);
    return kept;
  };
}

/**
 * @param {Uint8Array} bytes
 * @param {string} name For the message.
 */
function parseJson(bytes, name) {
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch (cause) {
    throw new SyntaxError(`${name} is not JSON in UTF-8: ${/** @type {Error} */ (cause).message}`, { cause });
  }
}

/**
 * Gives a function that finds a tensor, as bytes of f16. The file is a length, a header in JSON, and the data.
 * @param {string} file
 */
async function readSafetensors(file) {
  const bytes = await fs.readFile(file);
  const dataStart = bytes.length < 8 ? Infinity : 8 + Number(bytes.readBigUInt64LE());
  if (dataStart > bytes.length) throw new Error(`${file} is not in safetensors format; it may be a Git LFS pointer`);
  const header = parseJson(bytes.subarray(8, dataStart), `the header of ${file}`);

  return (/** @type {string} */ name, /** @type {number[]} */ shape) => {
    const { dtype, shape: found, data_offsets: [start, end] = [0, 0] } = header[name] ?? {};
    if (!['F32', 'F16'].includes(dtype) || `${found}` !== `${shape}`) {
      throw new Error(`${file} needs a tensor ${name} of F32 or F16 [${shape}]`);
    }
    const data = new Uint8Array(bytes.subarray(dataStart + start, dataStart + end));
    if (data.length !== shape.reduce((a, b) => a * b, dtype === 'F32' ? 4 : 2)) throw new Error(`${file} is cut short`);
    return dtype === 'F16' ? data : new Uint8Array(new Float16Array(new Float32Array(data.buffer)).buffer);
  };
}

/**
 * Gives a function from a text to its token ids. A long text loses its end, but keeps the token that closes it.
 * @param {Tokenizer} tokenizer
 * @param {number} maxTokens
 */
function tokenizing(tokenizer, maxTokens) {
  // The Rust tokenizer that sentence-transformers uses has no final sigma, and makes words of these characters too.
  const sigma = tokenizer.normalizer?.('Σ') ?? 'Σ';
  const rareChinese = /[\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\u{2f800}-\u{2fa1f}]/gu;
  return (/** @type {string} */ text) => {
    const { ids } = tokenizer.encode(text.replaceAll('Σ', sigma).replace(rareChinese, ' $& '));
    return ids.toSpliced(maxTokens - 1, ids.length - maxTokens);
  };
}

/** @param {string} model A folder, or a name on Hugging Face. */
async function loadModel(model) {
  const locate = locator(model);
  const readJson = async (/** @type {string} */ file) => parseJson(await fs.readFile(await locate(file)), file);
  const config = await readJson('config.json');
  /** @type {{ type: string }[]} */
  const modules = await readJson('modules.json');
  const pooling = await readJson('1_Pooling/config.json');
  const settings = await readJson('sentence_bert_config.json');
  const tokenizerConfig = await readJson('tokenizer_config.json');
  const tokenizer = new Tokenizer(await readJson('tokenizer.json'), tokenizerConfig);
  const maxTokens = settings.max_seq_length ?? tokenizerConfig.model_max_length;

  const modes = pooling.pooling_mode ?? Object.keys(pooling).filter((key) => key.includes('_mode_') && pooling[key]);
  const needs = {
    'a BERT with GELU': config.model_type === 'bert' && config.hidden_act === 'gelu' && config.num_hidden_layers > 0,
    'absolute positions': (config.position_embedding_type ?? 'absolute') === 'absolute',
    'heads of 32 columns': config.hidden_size === 32 * config.num_attention_heads,
    'an even number of heads, up to 24': config.num_attention_heads % 2 === 0 && config.num_attention_heads <= 24,
    'an inner size that is a multiple of its width': config.intermediate_size % config.hidden_size === 0,
    'mean pooling': ['mean', 'pooling_mode_mean_tokens'].includes(`${modes}`),
    'no module after pooling but Normalize': modules.slice(2).every(({ type }) => type.endsWith('.Normalize')),
    'a limit on tokens, within its positions': maxTokens >= 4 && maxTokens <= config.max_position_embeddings,
    'a tokenizer that sees to case itself': !settings.do_lower_case,
    'an embedding for each token': [...tokenizer.get_vocab(true).values()].every((id) => id < config.vocab_size),
  };
  for (const [need, isMet] of Object.entries(needs)) if (!isMet) throw new Error(`${model} must have ${need}`);

  const tensor = await readSafetensors(await locate('model.safetensors'));
  return { config, tensor, tokenize: tokenizing(tokenizer, maxTokens) };
}

module.exports = { loadModel, parseJson };
