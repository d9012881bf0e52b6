'use strict';
// The blocks that are not run: by page, some text that only that block holds, and why.

const ITSELF = 'It builds in the checkout, or runs the tests themselves';
const INSTALLS = "It changes the user's Python";
const PACKAGES = 'The packages/ cases do this in folders of their own';

module.exports = {
  README: { 'make test': ITSELF },
  compiling: { 'nvidia-cuda-crt': INSTALLS, 'nvidia-cuda-nvcc-cu12': INSTALLS },
  ending: { 'soak.js': ITSELF },
  installing: { 'npm install': PACKAGES, 'make install': PACKAGES, find_package: PACKAGES, 'make release': ITSELF },
  jobs: { 'tests/run.js': ITSELF },
  migrating: {
    target_name: "It is node-gyp's configuration; hosts/migrating links with the same flags",
    'build.sh': 'The addon/ cases run these commands',
  },
  'simulated-driver': { 'CUHOLD_SIM_INJECT=cuInit': 'It only sets a variable', 'tests/driver/conformance/*.c': ITSELF },
  testing: {
    'make test': ITSELF,
    'make gpu-bundle': ITSELF,
    'build/tests/recovery': ITSELF,
    ptxas: 'It replaces checked-in files',
  },
};
