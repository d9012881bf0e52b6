'use strict';
// The events of devices, pools and connections.

const { checkType } = require('./check');
const { invalid, show } = require('./errors');

const EVENTS = ['lost', 'restart'];

/**
 * @param {string} name
 * @param {unknown} listener
 */
function checkListener(name, listener, names = EVENTS) {
  // 'error' is never emitted, but `once` and `on` of node:events listen for it.
  if (name !== 'error' && !names.includes(name)) {
    const known = names.map((each) => `'${each}'`).join(' and ');
    throw invalid(`the ${names.length > 1 ? 'events are' : 'only event is'} ${known}, not ${show(name)}`);
  }
  checkType(listener ?? null, 'the listener', 'function');
}

module.exports = { checkListener };
