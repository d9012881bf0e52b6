'use strict';
// Has handles that the host has dropped closed now, for a limit that the collector knows nothing of.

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
  let [isCollected, steps] = [false, 0];
  probes.register({}, () => (isCollected = true));
  for (let turn = 0; turn < MAX_TURNS && !isCollected; turn++) {
    if (steps < MAX_STEPS) {
      native.adjustExternalMemory(STEP_BYTES);
      steps++;
    }
    await sleep(1);
  }
  native.adjustExternalMemory(-steps * STEP_BYTES);
  // Each registry is served in a turn of its own.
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
    await (collection ??= collect());
    return attempt();
  }
}

module.exports = { retryAfterCollection };
