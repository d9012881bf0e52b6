'use strict';
// An embedding and search server that loses no request when its GPU faults or hangs. See README.md.

const { once } = require('node:events');
const http = require('node:http');
const { parseArgs } = require('node:util');
const { CuholdError, init } = require('../../..');
const { batched } = require('./batch.js');
const { MAX_TEXTS, createEncoder } = require('./encoder.js');
const { loadModel, parseJson } = require('./model.js');
const { createStore } = require('./store.js');

const USAGE = 'usage: server.js [--model FOLDER_OR_NAME] [--host ADDRESS] [--port NUMBER] [--capacity DOCUMENTS]';
const DEFAULTS = { model: 'sentence-transformers/all-MiniLM-L6-v2', host: '127.0.0.1', port: 8080, capacity: 100_000 };
const MAX_BODY_BYTES = 1 << 20;
const MAX_TEXTS_IN_REQUEST = 1024;
const MAX_HITS = 100;

/**
 * Refuses the request unless the condition holds.
 * @type {(condition: unknown, status: number, message: string) => asserts condition}
 */
const demand = (condition, status, message) => {
  if (!condition) throw Object.assign(new Error(message), { status });
};

/** @param {http.IncomingMessage} request */
async function readBody(request) {
  const chunks = [];
  let length = 0;
  for await (const chunk of request) if ((length += chunk.length) <= MAX_BODY_BYTES) chunks.push(chunk);
  demand(length <= MAX_BODY_BYTES, 413, `a body may have up to ${MAX_BODY_BYTES} bytes`);
  return parseJson(Buffer.concat(chunks), 'the body') ?? {};
}

/**
 * Loads everything onto the pool's GPUs, and gives the function that answers requests.
 * @param {import('../../..').Pool} pool
 * @param {import('./model.js').Model} model
 * @param {number} capacity
 */
async function createRoutes(pool, model, capacity) {
  await pool.loadLibrary('cuhold/blas');
  const encode = batched(await createEncoder(pool, model), MAX_TEXTS);
  const store = await createStore(pool, model.config.hidden_size, capacity);
  const search = batched(store.search, MAX_TEXTS);

  /** @param {unknown} text */
  function embed(text) {
    demand(typeof text === 'string', 400, '"text" must be a string');
    return encode(model.tokenize(text));
  }

  /** @param {unknown} texts */
  function embedAll(texts) {
    demand(Array.isArray(texts) && texts.every((text) => typeof text === 'string'), 400, '"texts" must list strings');
    demand(texts.length <= MAX_TEXTS_IN_REQUEST, 413, `a request may have up to ${MAX_TEXTS_IN_REQUEST} texts`);
    return Promise.all(texts.map(embed));
  }

  return async (/** @type {http.IncomingMessage} */ request) => {
    demand(request.headers.origin === undefined, 403, 'web pages may not call this server');
    const id = Number(/^\/documents\/(\d+)$/.exec(request.url ?? '')?.[1]);
    switch (`${request.method} ${id >= 0 ? '/documents/ID' : request.url}`) {
      case 'POST /embed': {
        const vectors = await embedAll((await readBody(request)).texts);
        return { embeddings: vectors.map((vector) => Array.from(vector)) };
      }
      case 'POST /search': {
        const { text, k = 10 } = await readBody(request);
        demand(Number.isInteger(k) && k >= 1 && k <= MAX_HITS, 400, `"k" must be an integer from 1 to ${MAX_HITS}`);
        return { hits: await search({ vector: await embed(text), k }) };
      }
      case 'POST /documents': {
        const { texts } = await readBody(request);
        const vectors = await embedAll(texts);
        demand(store.size() + texts.length <= capacity, 507, `the index has room for ${capacity} documents in all`);
        return { ids: await store.write(store.size(), texts, vectors) };
      }
      case 'PUT /documents/ID': {
        const { text } = await readBody(request);
        demand(id < store.size(), 404, `there is no document ${id}`);
        return { ids: await store.write(id, [text], [await embed(text)]) };
      }
      case 'DELETE /documents/ID':
        demand(id < store.size(), 404, `there is no document ${id}`);
        return { ids: await store.remove(id) };
      case 'GET /health':
        demand(pool.describe().leftOut < pool.describe().members, 503, 'no GPU is working');
        return { ...pool.describe(), gpus: pool.health() };
      default:
        demand(false, 404, 'try POST /embed, /search or /documents, PUT or DELETE /documents/ID, or GET /health');
    }
  };
}

/** @param {Error & { status?: number }} error */
function statusOf(error) {
  if (error instanceof CuholdError) return 503;
  if (error instanceof SyntaxError) return 400;
  return error.status ?? 500;
}

/** @param {Partial<typeof DEFAULTS> & import('../../..').InitOptions} options */
async function serve(options) {
  const { model, host, port, capacity, ...initOptions } = { ...DEFAULTS, ...options };
  const loaded = await loadModel(model);
  // Workers drive the GPUs. When one faults or hangs, a standby takes its place and the pool repeats its runs.
  const cuda = init({ mode: 'isolated', hangTimeoutMs: 5000, standby: true, ...initOptions });
  const pool = await cuda.createPool();
  pool.on('lost', (error) => console.error(`lost: ${error.message}`));
  const answer = await createRoutes(pool, loaded, capacity);

  const server = http.createServer(async (request, response) => {
    response.setHeader('content-type', 'application/json');
    const body = await answer(request).catch((error) => {
      response.statusCode = statusOf(error);
      return { error: error.message };
    });
    response.end(`${JSON.stringify(body)}\n`);
  });
  await once(server.listen(port, host), 'listening');
  return { cuda, pool, server, port: /** @type {import('node:net').AddressInfo} */ (server.address()).port };
}

async function main() {
  const text = /** @type {const} */ ({ type: 'string' });
  const { values } = parseArgs({ options: { model: text, host: text, port: text, capacity: text } });
  const { model, host, port, capacity } = { ...DEFAULTS, ...values };
  if (!host || !/^\d+$/.test(`${port}`) || !/^[1-9]\d*$/.test(`${capacity}`)) throw new Error(USAGE);
  const served = await serve({ model, host, port: Number(port), capacity: Number(capacity) });
  // With nothing left to do, Node.js ends, and the instance is shut down in order.
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => served.server.close());
  console.log(`listening on ${host}, port ${served.port}`);
}

if (require.main === module) {
  main().catch((error) => {
    console.error(error.cause?.code ? `${error.message}: ${error.cause.message}` : error.message);
    process.exit(1);
  });
}

module.exports = { serve };
