'use strict';
// The quick forms of the fuzz targets. They use no driver.

const TARGETS = 'ptx binary note includes cache helper greeting worker terms catalog request client'.split(' ');
const SCRIPT = `test -x build/insides/quick || { echo needs make insides; exit 77; }
  mkdir -p build/insides/$0 && cd build/insides/$0 && CUHOLD_CACHE=. exec ../quick $0 2000`;

module.exports = ({ byExitCode }) =>
  TARGETS.map((name) => ({ name: `fuzz/${name}`, command: ['sh', '-c', SCRIPT, name], once: true, judge: byExitCode }));
