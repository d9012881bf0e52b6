'use strict';
// Follows the links of every Markdown page under a folder: the checkout, or an unpacked package.

const fs = require('node:fs');
const path = require('node:path');
const { anchors, links } = require('./markdown.js');

function pagesUnder(folder, ignored) {
  return fs.readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const file = path.join(folder, entry.name);
    if (entry.name.startsWith('.') || ignored.includes(entry.name)) return [];
    if (entry.isDirectory()) return pagesUnder(file, ignored);
    return file.endsWith('.md') ? [file] : [];
  });
}

/** Whether a link leads to a file inside `root`, and to a heading of that file if it names one. */
function resolves(root, page, target) {
  const [name, anchor] = decodeURIComponent(target).split('#');
  const file = name ? path.resolve(path.dirname(page), name) : page;
  if (path.relative(root, file).startsWith('..') || !fs.existsSync(file)) return false;
  return anchor === undefined || (file.endsWith('.md') && anchors(file).has(anchor));
}

/** Gives the `total` of links that are not URLs, and a line for each `dead` one. Skips the folders named `ignored`. */
function checkLinks(root, ignored = []) {
  const all = pagesUnder(root, ignored).flatMap((page) => links(page).map((link) => ({ page, ...link })));
  const local = all.filter(({ target }) => !/^[a-z]+:/.test(target));
  const dead = local.filter(({ page, target }) => !resolves(root, page, target));
  const describe = ({ page, line, target }) => `${page}:${line}: ${target} leads nowhere`;
  return { total: local.length, dead: dead.map(describe) };
}

module.exports = { checkLinks };
