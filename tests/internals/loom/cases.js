'use strict';
// The quick forms of the loom models. They use no driver.

const { execFileSync } = require('node:child_process');
const fs = require('node:fs');

const PROGRAM = 'build/insides/models';

module.exports = ({ byExitCode }) => {
  const test = (name, command) => ({ name: `loom/${name}`, command, once: true, judge: byExitCode });
  if (!fs.existsSync(PROGRAM)) return [test('models', ['sh', '-c', 'echo needs make insides; exit 77'])];
  const names = execFileSync(PROGRAM, ['--list'], { encoding: 'utf8' }).trim().split('\n');
  return names.map((name) => test(name, [PROGRAM, name]));
};
