'use strict';

const { Buffer } = require('node:buffer');
const { resolve } = require('node:path');
const { fileURLToPath } = require('node:url');
const { invalid, show } = require('./errors');

const MAX_BYTES = 107;

/**
 * Makes the path absolute now, since the script may change directory before another thread uses it. In a deep folder
 * only a relative path fits a socket's address, and then it stays so.
 * @param {unknown} path
 * @param {string} alternative What else the caller may give.
 */
function checkSocketPath(path, alternative) {
  if (path instanceof URL && path.protocol === 'file:') return fileURLToPath(path);
  if (typeof path !== 'string' || path === '') {
    throw invalid(`a socket's path must be a string or a file: URL, or else ${alternative}; not ${show(path)}`);
  }
  const absolute = resolve(path);
  return Buffer.byteLength(absolute) <= MAX_BYTES ? absolute : path;
}

module.exports = { checkSocketPath };
