'use strict';
// Gathers concurrent calls into batches, since the GPU takes little longer for many texts than for one.

/** One is on the GPU while the next is on its way. Whatever arrives meanwhile makes the one after that larger. */
const BATCHES_AT_ONCE = 2;

/**
 * Makes a function of one item from a function of a list.
 * @template Item, Result
 * @param {(items: Item[]) => Promise<Result[]>} run
 * @param {number} maxItems
 * @returns {(item: Item) => Promise<Result>}
 */
function batched(run, maxItems) {
  /** @type {{ item: Item, resolve: (result: Result) => void, reject: (error: unknown) => void }[]} */
  const waiting = [];
  let running = 0;

  async function drain() {
    while (waiting.length > 0) {
      const calls = waiting.splice(0, maxItems);
      try {
        const results = await run(calls.map(({ item }) => item));
        calls.forEach(({ resolve }, index) => resolve(results[index]));
      } catch (error) {
        for (const { reject } of calls) reject(error);
      }
    }
    running--;
  }

  return (item) =>
    new Promise((resolve, reject) => {
      waiting.push({ item, resolve, reject });
      if (running === BATCHES_AT_ONCE) return;
      running++;
      setImmediate(drain); // After the other requests that have already arrived.
    });
}

module.exports = { batched };
