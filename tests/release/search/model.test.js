'use strict';
// Finding and reading a model, and the server's command.

const assert = require('node:assert/strict');
const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const path = require('node:path');
const { test } = require('node:test');
const { asSafetensors } = require('../../../benches/bert.js');
const { EXAMPLE, TINY, clientOf, command, newFolder, tinyModel } = require('./support.js');

const { loadModel } = require(`${EXAMPLE}/model.js`);

const BIAS = 'embeddings.LayerNorm.bias';

/** Loads a tiny model in which one file is changed: by a function of its bytes, or by the fields of an object. */
function loadChanged(name, change) {
  const { folder } = tinyModel();
  const file = path.join(folder, name);
  const merge = (bytes) => JSON.stringify(Object.assign(JSON.parse(bytes), change));
  fs.writeFileSync(file, (typeof change === 'function' ? change : merge)(fs.readFileSync(file)));
  return loadModel(folder);
}

test('one command fetches a model by name, only once, and serves it on loopback', async (t) => {
  const { folder } = tinyModel();
  const fetched = [];
  const hub = http.createServer(({ url }, response) => {
    const file = /^\/owner\/tiny\/resolve\/main\/(.*)/.exec(url)?.[1];
    fetched.push(file);
    response.writeHead(file ? 200 : 404).end(file && fs.readFileSync(path.join(folder, file)));
  });
  await once(hub.listen(0, '127.0.0.1'), 'listening');
  t.after(() => hub.close());
  const env = { HF_ENDPOINT: `http://127.0.0.1:${hub.address().port}`, XDG_CACHE_HOME: newFolder() };

  for (const signal of ['SIGINT', 'SIGTERM']) {
    const { child, listening, ended } = command(['--model', 'owner/tiny', '--port', '0', '--capacity', '4'], env);
    t.after(() => child.kill('SIGKILL'));
    const { host, port, output } = await listening;
    assert.equal(host, '127.0.0.1', output);
    assert.deepEqual(await clientOf(port)('POST /documents', { texts: ['w5'] }), { status: 200, ids: [0] });
    child.kill(signal);
    assert.equal((await ended).code, 0);
    assert.equal(fetched.length, 7);
  }
  const { code, output } = await command(['--model', 'owner/absent'], env).ended;
  assert.equal(code, 1);
  assert.match(output, /owner\/absent is not a folder, and .* gave 404/);
});

test('a wrong command line is refused', async () => {
  const refusals = [
    [['--port', 'http'], /usage/],
    [['--capacity', '0'], /usage/],
    [['--host', ''], /usage/],
    [['--model', '../absent'], /not a folder, or a name/],
  ];
  for (const [args, reason] of refusals) {
    const { code, output } = await command(args, { HF_ENDPOINT: 'unreachable:' }).ended;
    assert.equal(code, 1);
    assert.match(output, reason);
  }
});

test('a model that the kernels would get wrong is refused', async () => {
  const refusals = [
    ['config.json', { model_type: 'roberta' }, /a BERT with GELU/],
    ['config.json', { hidden_act: 'relu' }, /a BERT with GELU/],
    ['config.json', { position_embedding_type: 'relative_key' }, /absolute positions/],
    ['config.json', { num_attention_heads: 4 }, /heads of 32 columns/],
    ['config.json', { num_attention_heads: 3, hidden_size: 96 }, /an even number of heads/],
    ['config.json', { intermediate_size: 96 }, /a multiple of its width/],
    ['config.json', { vocab_size: TINY.words - 1 }, /an embedding for each token/],
    ['1_Pooling/config.json', { pooling_mode_cls_token: true }, /mean pooling/],
    ['1_Pooling/config.json', () => '{"pooling_mode": "cls"}', /mean pooling/],
    ['modules.json', { 2: { type: 'models.Dense' } }, /no module after pooling/],
    ['sentence_bert_config.json', { max_seq_length: TINY.maxTokens + 1 }, /a limit on tokens/],
    ['sentence_bert_config.json', { do_lower_case: true }, /sees to case/],
    ['tokenizer.json', (bytes) => Buffer.from(`\ufeff${bytes}`, 'utf16le'), /tokenizer.json is not JSON in UTF-8/],
    ['model.safetensors', () => 'version 1\noid sha256:53aa', /not in safetensors format/],
  ];
  for (const [name, change, reason] of refusals) await assert.rejects(loadChanged(name, change), reason);
});

test('a tensor is read from f32 or f16, and only if it is whole and has the right shape', async () => {
  const holding = (values, end) => () => asSafetensors({ [BIAS]: { shape: [3], values } }).subarray(0, end);
  const halves = Uint16Array.of(0x3c00, 0xc100, 0x0001);
  for (const values of [halves, Float32Array.of(1, -2.5, 2 ** -24)]) {
    const { tensor } = await loadChanged('model.safetensors', holding(values));
    assert.deepEqual(tensor(BIAS, [3]), new Uint8Array(halves.buffer));
    assert.throws(() => tensor(BIAS, [4]), /needs a tensor embeddings.LayerNorm.bias of F32 or F16 \[4\]/);
    assert.throws(() => tensor('absent', [3]), /needs a tensor absent/);
  }
  const { tensor } = await loadChanged('model.safetensors', holding(halves, -2));
  assert.throws(() => tensor(BIAS, [3]), /cut short/);
});

test('files with a byte-order mark and CRLF, or as sentence-transformers 6 saves them, are read', async () => {
  await loadChanged('config.json', (bytes) => `\ufeff${bytes}`.replaceAll('\n', '\r\n'));
  await loadChanged('1_Pooling/config.json', () => '{"pooling_mode": "mean"}');
});

test('a capital sigma and rare Chinese characters are split as the Rust tokenizer splits them', async () => {
  const { tokenize } = await loadChanged('tokenizer.json', (bytes) => `${bytes}`.replace('"w4"', '"οδοσ"'));
  assert.deepEqual(tokenize('ΟΔΟΣ w5𠮷w6'), [2, 4, 5, 1, 6, 3]);
});
