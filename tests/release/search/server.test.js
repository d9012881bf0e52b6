'use strict';
// The search server, with a tiny model, against the plain reference in benches/bert.js.

const assert = require('node:assert/strict');
const { after, before, test } = require('node:test');
const { cosine, embeddingOf } = require('../../../benches/bert.js');
const { faultOnce } = require('../../../benches/fault.js');
const { EXAMPLE, TINY, start, tinyModel } = require('./support.js');

const { batched } = require(`${EXAMPLE}/batch.js`);
const { createStore } = require(`${EXAMPLE}/store.js`);

const CAPACITY = 9;
const { folder, tensors } = tinyModel();
let served, ask;

before(async () => ({ ask } = served = await start({ model: folder, capacity: CAPACITY })));
after(() => served.stop());

/** A text of so many words, and its embedding. */
function sample(count, seed = count) {
  const ids = Array.from({ length: count }, (_, i) => 4 + ((seed * 7 + i * i + i * seed) % (TINY.words - 4)));
  const embedding = embeddingOf(tensors, [2, ...ids.slice(0, TINY.maxTokens - 2), 3]);
  return { text: ids.map((id) => `w${id}`).join(' '), embedding };
}

function assertNear(found, wanted) {
  assert.equal(found.length, wanted.length);
  const error = Math.hypot(...wanted.map((value, i) => value - found[i]));
  assert(error < 0.004, `the embedding is off by ${error}`);
}

async function assertEmbeds(samples) {
  const { status, error, embeddings } = await ask('POST /embed', { texts: samples.map(({ text }) => text) });
  assert.equal(status, 200, error);
  assert.equal(embeddings.length, samples.length);
  samples.forEach(({ embedding }, index) => assertNear(embeddings[index], embedding));
}

/** Checks a search against the documents, of which the removed ones are undefined. */
async function assertFinds(documents, query, k) {
  const scored = documents.flatMap((it, id) => (it ? { id, ...it, score: cosine(query.embedding, it.embedding) } : []));
  const wanted = scored.sort((a, b) => b.score - a.score).slice(0, k);
  const { status, error, hits } = await ask('POST /search', { text: query.text, k });
  assert.equal(status, 200, error);
  assert.deepEqual(hits.map(({ id, text }) => [id, text]), wanted.map(({ id, text }) => [id, text]));
  hits.forEach(({ score }, rank) => assert(Math.abs(score - wanted[rank].score) < 0.002));
}

test('a text has the same embedding alone, and among texts that are empty, long or cut short', async () => {
  await assertEmbeds([sample(3)]);
  await assertEmbeds([sample(14)]);
  await assertEmbeds([sample(0), sample(60), sample(9)]);
  // These have enough tokens for cuhold/blas.
  await assertEmbeds([sample(0), sample(3), sample(38), sample(1), sample(60), sample(17)]);
  await assertEmbeds([]);
});

test('words that the model lacks are unknown tokens', async () => {
  await assertEmbeds([{ text: '東京 Ẃ9 🚀', embedding: embeddingOf(tensors, [2, 1, 1, 9, 1, 3]) }]);
});

const documents = [];

test('a search sees each addition, replacement and removal', async () => {
  const query = sample(2, 30);
  await assertFinds(documents, query, 3);
  documents.push(...[1, 2, 3, 4, 5].map((seed) => sample(2, seed)));
  const added = await ask('POST /documents', { texts: documents.map(({ text }) => text) });
  assert.deepEqual(added, { status: 200, ids: [0, 1, 2, 3, 4] });
  await Promise.all([assertFinds(documents, query, 3), assertFinds(documents, documents[1], 100)]);

  documents[3] = query;
  assert.deepEqual(await ask('PUT /documents/3', { text: query.text }), { status: 200, ids: [3] });
  documents[0] = undefined;
  assert.deepEqual(await ask('DELETE /documents/0'), { status: 200, ids: [0] });
  await assertFinds(documents, query, 100);
});

test('neither a fault nor a killed worker costs a request or a document', async () => {
  const fault = await faultOnce(served.pool);
  const kill = () => process.kill(served.pool.health()[0].workerPid, 'SIGKILL');
  for (const [index, harm] of [fault, kill].entries()) {
    const [known, added] = [[...documents], sample(2, 20 + index)];
    const requests = [assertEmbeds([sample(5)]), assertFinds(known, known[1], 1)];
    const adding = ask('POST /documents', { texts: [added.text] });
    await new Promise((resolve) => served.server.once('request', resolve));
    await Promise.all([harm(), ...requests]);
    assert.deepEqual(await adding, { status: 200, ids: [documents.push(added) - 1] });
    await assertFinds(documents, added, 100);
    const { status, losses } = await ask('GET /health');
    assert.deepEqual([status, losses], [200, index + 1]);
  }
});

test('a bad request is refused with its reason, and changes nothing', async () => {
  const refusals = [
    ['POST /embed', '{"texts": ', 400, /not JSON/],
    ['POST /embed', Buffer.from('{"texts": ["\xe9"]}', 'latin1'), 400, /UTF-8/],
    ['POST /embed', 'null', 400, /"texts" must list strings/],
    ['POST /documents', { texts: ['w4', 5] }, 400, /"texts" must list strings/],
    ['POST /documents', { texts: ['w4', 'w5', 'w6'] }, 507, /room for 9 documents/],
    ['POST /embed', { texts: Array(1025).fill('') }, 413, /1024 texts/],
    ['POST /embed', { texts: [' '.repeat(1 << 20)] }, 413, /1048576 bytes/],
    ['POST /search', {}, 400, /"text" must be a string/],
    ...[0, 1.5, 101, '3'].map((k) => ['POST /search', { text: '', k }, 400, /"k" must be an integer/]),
    ['PUT /documents/7', { text: '' }, 404, /no document 7/],
    ['DELETE /documents/7', undefined, 404, /no document 7/],
    ['DELETE /documents/ID', undefined, 404, /no document|try POST/],
    ['GET /search', undefined, 404, /try POST/],
    ['DELETE /documents/1', undefined, 403, /web pages/, { origin: 'http://localhost' }],
  ];
  for (const [route, body, status, reason, headers] of refusals) {
    const answer = await ask(route, body, headers);
    assert.equal(answer.status, status, `${route}: ${answer.error}`);
    assert.match(answer.error, reason);
  }
  await assertFinds(documents, documents[1], 100);
});

test('the best of many documents come in order, equal ones by id, as they were when the search began', async () => {
  const store = await createStore(served.pool, 2, 600);
  // Threads take every 256th document, so one of them has the three best.
  const scoreOf = (id) => (id % 256 === 7 ? 200 + id : ((id * 37) % 101) - 50);
  const ids = Array.from({ length: 600 }, (_, id) => id);
  await store.write(0, ids.map(String), ids.map((id) => Float32Array.of(scoreOf(id), 1)));
  const signs = [1, -1, 2];
  const searching = store.search(signs.map((sign) => ({ vector: Float32Array.of(sign, 0), k: 10 + sign })));
  await store.remove(7);
  for (const [index, hits] of (await searching).entries()) {
    const all = ids.map((id) => ({ id, score: signs[index] * scoreOf(id), text: `${id}` }));
    assert.deepEqual(hits, all.sort((a, b) => b.score - a.score).slice(0, 10 + signs[index]));
  }
});

test('calls that arrive together share batches, and a failed batch fails only its own', async () => {
  const batches = [];
  const negate = batched(async (items) => {
    batches.push(items);
    if (items.includes(4)) throw new Error('four');
    return items.map((item) => -item);
  }, 3);
  const results = await Promise.all([1, 2, 3, 4, 5, 6, 7].map((item) => negate(item).catch(({ message }) => message)));
  assert.deepEqual(results, [-1, -2, -3, 'four', 'four', 'four', -7]);
  assert.equal(await negate(8), -8);
  assert.deepEqual(batches, [[1, 2, 3], [4, 5, 6], [7], [8]]);
});
