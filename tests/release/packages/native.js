'use strict';
// The installed tree, as C and C++ programs meet it.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const support = require('./support.js');

const { IS_RELEASE, RELEASE, RELEASE_FILES, ROOT, VERSION, WITH_CMAKE, copyIn, run, runAverage } = support;
const [MAJOR, MINOR] = VERSION.split('.').map(Number);
const STRICT = ['-Wall', '-Wextra', '-Werror'];

/** Installs, or unpacks the release, and then moves the tree. Gives its new place. */
function install() {
  if (IS_RELEASE) {
    run(['tar', '--extract', '--file', `${RELEASE_FILES}/${RELEASE}.tar.gz`]);
    fs.renameSync(RELEASE, 'moved');
  } else {
    // Other cases are using dist/, so it is not built again.
    run(['make', '-C', ROOT, '--old-file=core', 'install', `DESTDIR=${path.resolve('a stage')}`, 'PREFIX=/opt/gpu']);
    fs.renameSync('a stage/opt/gpu', 'moved');
    assert.deepEqual(fs.readdirSync('a stage', { recursive: true }), ['opt']);
  }
  return path.resolve('moved');
}

function buildAverage(prefix) {
  const env = { PKG_CONFIG_PATH: `${prefix}/lib/pkgconfig` };
  const query = (...args) => run(['pkg-config', ...args, 'cuhold'], { env }).trim();
  assert.equal(query('--modversion'), VERSION);
  const flags = [...query('--cflags', '--libs').split(' '), `-Wl,-rpath,${query('--variable=libdir')}`];
  run(['cc', ...STRICT, '-o', 'average', `${ROOT}/examples-c/average.c`, ...flags, '-lpthread']);
}

function configure(prefix, wanted, code) {
  const settings = [`-DCMAKE_PREFIX_PATH=${prefix}`, `-DWANTED=${wanted}`, `-DCMAKE_CXX_FLAGS=${STRICT.join(' ')}`];
  return run(['cmake', '-S', '.', '-B', 'out', ...settings], { env: WITH_CMAKE, code });
}

module.exports = {
  a_moved_tree_builds_with_pkg_config_and_runs() {
    const prefix = install();
    buildAverage(prefix);
    // Only building needs the name without a version.
    fs.rmSync(`${prefix}/lib/libcuhold.so`);
    runAverage(['./average']);
  },

  a_moved_tree_builds_with_cmake_and_runs() {
    const prefix = install();
    copyIn('cmake');
    for (const wanted of [`${MAJOR}.${MINOR + 1}`, `${MAJOR + 1}`, `${MAJOR}...<${VERSION}`]) {
      assert.match(configure(prefix, wanted, 1), /considered but not accepted/);
    }
    configure(prefix, `${MAJOR}.${MINOR}`);
    run(['cmake', '--build', 'out'], { env: WITH_CMAKE });
    assert.equal(run(['out/host'], { env: { CUHOLD_MODE: 'isolated' } }), 'opened\n');
  },

  the_library_has_its_soname_and_exports_only_its_header() {
    const prefix = install();
    const library = `${prefix}/lib/libcuhold.so`;
    assert.equal(fs.realpathSync(library), `${library}.${VERSION}`);
    assert(run(['readelf', '--dynamic', library]).includes(`soname: [libcuhold.so.${MAJOR}]`));
    const exported = run(['nm', '--dynamic', '--defined-only', library]).match(/\S+$/gm);
    const header = fs.readFileSync(`${prefix}/include/cuhold.h`, 'utf8');
    const declared = header.match(/(?<=^(?!typedef|static)\w[\w ]* \*?)cuhold_\w+(?=\()/gm);
    assert.deepEqual(exported.sort(), declared.sort());
  },

  a_header_newer_than_the_library_is_refused_by_init() {
    const prefix = install();
    const file = `${prefix}/include/cuhold.h`;
    const later = `#define CUHOLD_VERSION ${MAJOR * 1e6 + (MINOR + 1) * 1e3 + 7}`;
    fs.writeFileSync(file, fs.readFileSync(file, 'utf8').replace(/#define CUHOLD_VERSION \d+/, later));
    const message = new RegExp(`built with cuhold.h ${MAJOR}.${MINOR + 1}.7, .* in "${prefix}/lib" is ${VERSION}`);
    buildAverage(prefix);
    assert.match(run(['./average'], { code: 1 }), message);
    const flags = [`-I${prefix}/include`, `-L${prefix}/lib`, '-lcuhold', `-Wl,-rpath,${prefix}/lib`];
    run(['c++', '-std=c++17', '-o', 'host', `${__dirname}/cmake/host.cpp`, ...flags]);
    assert.match(run(['./host'], { code: 1 }), message);
  },

  a_second_copy_in_a_process_is_refused_and_names_the_first() {
    const [first, second] = [`${install()}/lib/libcuhold.so`, `${ROOT}/dist/lib/libcuhold.so`];
    run(['cc', ...STRICT, '-Imoved/include', '-o', 'copies', `${__dirname}/copies.c`, '-ldl']);
    const lines = run(['./copies', first, second, first]).trimEnd().split('\n');
    assert.deepEqual(lines.toSpliced(2, 2), ['ok', 'ok', 'ok', 'ok']);
    for (const line of lines.slice(2, 4)) assert(line.includes(`two copies of cuhold: "${first}" was loaded`), line);
    // The two names in dist/ are one copy.
    for (const names of [[second, `${second}.${MAJOR}`], [`${second}.${MAJOR}`, second]]) {
      assert.equal(run(['./copies', ...names]), 'ok\n'.repeat(4));
    }
  },
};
