'use strict';
// The checks that run no sample: check.js NAME prints what is wrong.

const fs = require('node:fs');
const { checkLinks } = require('./links.js');
const { plan } = require('./plan.js');

const GENERATED = ['build', 'dist', 'gpu-bundle', 'node_modules', 'target'];
const text = (file) => fs.readFileSync(file, 'utf8');

const CHECKS = {
  every_block_is_covered: () => plan().problems,

  every_link_resolves() {
    if (!fs.existsSync('Cargo.toml')) {
      console.log('needs the whole source tree');
      process.exit(77);
    }
    return checkLinks('.', GENERATED).dead;
  },

  every_status_has_a_cure() {
    const statuses = [...text('include/cuhold.h').matchAll(/^#define CUHOLD_ERR_(\w+) (\d+)/gm)];
    const rows = statuses.map(([, name, number]) => `| \`${name}\` (${number}) |`);
    return rows.filter((row) => !text('docs/errors.md').includes(row)).map((row) => `docs/errors.md lacks ${row}`);
  },

  every_function_is_on_the_map() {
    const functions = text('include/cuhold.h').match(/(?<=^\w[^(\n]*[ *])cuhold_\w*[^\W_](?=\()/gm);
    const names = text('docs/c.md').split('## Where to look')[1].match(/cuhold_[\w*]+/g);
    const fits = (name, each) => (name.endsWith('*') ? each.startsWith(name.slice(0, -1)) : each === name);
    return [
      ...functions.filter((each) => !names.some((name) => fits(name, each))).map((each) => `docs/c.md lacks ${each}`),
      ...names.filter((name) => !functions.some((each) => fits(name, each))).map((name) => `there is no ${name}`),
    ];
  },
};

if (require.main === module) {
  const problems = CHECKS[process.argv[2]]();
  for (const problem of problems) console.log(problem);
  process.exitCode = problems.length > 0 ? 1 : 0;
}

module.exports = { CHECKS };
