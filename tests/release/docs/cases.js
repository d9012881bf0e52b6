'use strict';
// The docs' samples and links. See README.md.

const { CHECKS } = require('./check.js');
const { plan } = require('./plan.js');

module.exports = ({ byExitCode }) => {
  const test = (script, name) => ({
    name: `docs/${name}`,
    command: [process.execPath, `tests/release/docs/${script}`, name],
    once: true,
    judge: byExitCode,
  });
  const samples = plan().programs.map(({ name }) => test('run.js', name));
  return [...samples, ...Object.keys(CHECKS).map((name) => test('check.js', name))];
};
