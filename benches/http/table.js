// The sorted table that the servers search. A client can work out any entry, and so check each answer.
'use strict';

/** Each entry is somewhere in a span of its own. */
const SPAN = 8;

/** @param {number} index */
const entryAt = (index) => SPAN * index + (Math.imul(index, 0x9e3779b1) >>> 29);

/** @param {number} length At most 2^28. */
function makeTable(length) {
  const table = new Uint32Array(length);
  for (let index = 0; index < length; index++) table[index] = entryAt(index);
  return table;
}

/**
 * A key that the table has an entry for, and the answer to it.
 * @param {number} length
 */
function randomQuery(length) {
  const key = Math.floor(Math.random() * SPAN * (length - 1));
  const own = Math.floor(key / SPAN);
  const index = entryAt(own) >= key ? own : own + 1;
  return { key, answer: `${index},${entryAt(index)}` };
}

module.exports = { makeTable, randomQuery };
