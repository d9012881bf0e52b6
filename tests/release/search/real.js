'use strict';
// all-MiniLM-L6-v2 from the folder that CUHOLD_TEST_MODEL names, against the embeddings that expected.py wrote.
// With `short`, for the simulated driver, every text is tokenised but only two short ones are embedded.

const assert = require('node:assert/strict');
const { cosine } = require('../../../benches/bert.js');
const { EXAMPLE, start } = require('./support.js');

async function main(model, isShort) {
  const expected = require('./expected.json');
  const { tokenize } = await require(`${EXAMPLE}/model.js`).loadModel(model);
  for (const { text, ids } of expected) assert.deepEqual(tokenize(text), ids, text);

  const { ask, stop } = await start({ model, capacity: 100 });
  const batches = isShort ? [expected.slice(0, 2)] : [expected, ...expected.map((one) => [one])];
  let least = 1;
  for (const batch of batches) {
    const { embeddings, error } = await ask('POST /embed', { texts: batch.map(({ text }) => text) });
    assert.ifError(error);
    least = Math.min(least, ...batch.map(({ embedding }, index) => cosine(embeddings[index], embedding)));
  }
  await stop();
  console.log(`The least cosine is ${least}.`);
  assert(least >= 0.999);
}

if (process.env.CUHOLD_TEST_MODEL) {
  main(process.env.CUHOLD_TEST_MODEL, process.argv[2] === 'short');
} else {
  console.log('needs CUHOLD_TEST_MODEL, the folder of sentence-transformers/all-MiniLM-L6-v2');
  process.exitCode = 77;
}
