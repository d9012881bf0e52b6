'use strict';
// usage: scenario.js FILE SCENARIO [ARGUMENT ...]      runs one, in a new folder of the temporary one

const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');

const [file, name, ...args] = process.argv.slice(2);
process.chdir(fs.mkdtempSync(path.join(os.tmpdir(), 'cuhold-user-')));
require(`./${file}.js`)[name](...args);
