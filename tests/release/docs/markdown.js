'use strict';
// Reads the little of Markdown that the tests need.

const fs = require('node:fs');

/** A page's fenced `blocks`, and its `prose`: the same lines, with those of the blocks left empty. */
function read(file) {
  const blocks = [];
  let open;
  const prose = fs
    .readFileSync(file, 'utf8')
    .split('\n')
    .map((text, index) => {
      const [, indent, fence, language] = /^(\s*)(`{3,}|~{3,})\s*(\S*)/.exec(text) ?? [];
      if (!open && !fence) return text;
      if (!open) {
        open = { indent, fence };
        blocks.push({ file, line: index + 2, language, code: '' });
      } else if (fence?.startsWith(open.fence) && !language) open = undefined;
      else blocks.at(-1).code += `${text.slice(open.indent.length)}\n`;
      return '';
    });
  if (open) throw new Error(`${file}:${blocks.at(-1).line}: the block has no end`);
  return { blocks, prose };
}

/** The anchors that GitHub gives a page's headings. */
function anchors(file) {
  const found = new Set();
  for (const text of read(file).prose) {
    const heading = /^#+ (.*)/.exec(text)?.[1].replace(/\]\(.*?\)/g, '');
    if (!heading) continue;
    const base = heading.toLowerCase().replace(/[^\p{L}\p{N} _-]/gu, '').replaceAll(' ', '-');
    let anchor = base;
    for (let n = 1; found.has(anchor); n++) anchor = `${base}-${n}`;
    found.add(anchor);
  }
  return found;
}

/** Each link's or image's `target` and `line`. */
function links(file) {
  const LINK = /\]\(([^)\s]+)|^\[[^\]]+\]: +(\S+)|\b(?:src|srcset|href)="([^"]+)"/g;
  return read(file).prose.flatMap((text, index) => {
    const matches = [...text.replace(/`[^`]*`/g, '').matchAll(LINK)];
    return matches.map((match) => ({ target: match.slice(1).find(Boolean), line: index + 1 }));
  });
}

module.exports = { anchors, links, read };
