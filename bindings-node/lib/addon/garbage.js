'use strict';
// Forces a garbage collection, which closes the handles that the program has dropped. V8 does not know of the limit on
// streams, and so would not collect them in time.

const { sleep } = require('../base/builtins');
const { native } = require('./native');

/** Node-API cannot ask for a collection, but V8 starts one when it is told of enough memory outside its heap. */
const STEP_BYTES = 512 << 20;
const MAX_STEPS = 16;
const MAX_TURNS = 200;

/** @type {FinalizationRegistry<() => void>} */
const probes = new FinalizationRegistry((notify) => notify());
/** @type {Promise<void> | undefined} */
let collection;

async function collect() {
  let isCollected = false;
  let steps = 0;
  probes.register({}, () => (isCollected = true));
  for (let turn = 0; turn < MAX_TURNS && !isCollected; turn++) {
    if (steps < MAX_STEPS) {
      native.adjustExternalMemory(STEP_BYTES);
      steps++;
    }
    await sleep(1);
  }
  native.adjustExternalMemory(-steps * STEP_BYTES);
  // Each FinalizationRegistry runs in its own turn of the event loop, so the handles' may come after the probe's.
  await sleep(1);
  collection = undefined;
}

/**
 * Tries once more after a collection, if there was no room.
 * @template T
 * @param {() => Promise<T>} attempt
 */
async function retryAfterCollection(attempt) {
  try {
    return await attempt();
  } catch (error) {
    if (Object(error).code !== 'CUHOLD_ERR_OUT_OF_MEMORY') throw error;
    collection ??= collect();
    await collection;
    return attempt();
  }
}

module.exports = { retryAfterCollection };
