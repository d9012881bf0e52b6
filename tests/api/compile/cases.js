'use strict';
// Compiling from C and from the command line, and finding NVRTC.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { CUHOLD_NVRTC } = require('../../harness/nvrtc.js');

const env = { CUHOLD_NVRTC };

/** Scripts run in an empty folder. `bare` compiles with only the variables that it is given. */
const PRELUDE = `set -e; cuhold=$PWD/dist/bin/cuhold; mkdir "$TMPDIR/work"
  cp tests/api/compile/sample.cu "$TMPDIR/work"
  cd "$TMPDIR/work"; here=$(pwd -P); export CUHOLD_CACHE=$here/cache
  bare() { env -i "$@" "$cuhold" compile sample.cu --arch sm_90; }
  skip() { echo "$1"; exit 77; }
  needs_none() { bare 2>&1 | grep -q 'was not found' || skip 'needs a system without NVRTC'; }`;

/** A name, a script, its exit code, and what it prints. */
const COMMANDS = [
  ['help_gives_the_options', '$cuhold compile --help', 0, /--arch[^]*--instantiate[^]*exit code/],
  [
    'a_cubin_is_written_without_a_driver',
    `CUHOLD_DRIVER=/absent $cuhold compile sample.cu --arch sm_90 -i 'scale<float>'; head -c 4 sample.cubin
    tail -n 1 sample.cubin`,
    0,
    /ELF\/\/ cuhold-note 1 .*\[8,4,"float"\].*"scale<float>"/,
  ],
  [
    'the_architecture_defaults_to_the_gpus',
    'CUHOLD_DRIVER=sim $cuhold compile sample.cu; $cuhold compile sample.cu -a sm_90 -o- | cmp - sample.cubin; ls',
    0,
    /sample\.cubin/,
  ],
  [
    'a_pipe_works_with_macros_folders_and_options',
    `mkdir in; echo '#warning seen' >in/a.h
    printf '#include <a.h>\\n__device__ int x = A + B;' | $cuhold compile - -a compute_80 -I in -DA=40 -- -DB=2`,
    0,
    /x = 42;[^]*seen/,
  ],
  [
    'an_error_is_logged_once_and_writes_nothing',
    'echo mistake >bad.cu; $cuhold compile bad.cu -a sm_90 || { test -e bad.cubin || exit 1; }',
    1,
    /^bad\.cu\(1\): error[^]*\ncuhold: bad\.cu did not compile\.\n$/,
  ],
  [
    'objects_are_made_and_linked',
    `echo '__device__ int f() { return 42; }' >f.cu
    echo '__device__ int f(); __global__ void k(int *p) { *p = f(); }' >k.cu
    $cuhold compile -c f.cu -a compute_80 -- -dlto; $cuhold compile f.ltoir k.cu -a compute_80; cat f.ptx`,
    0,
    /\.entry _Z1kPi[^]*, 42;/,
  ],
  [
    'without_nvjitlink_the_error_says_how_to_get_it',
    `test -d "$CUHOLD_NVRTC" || skip 'needs the NVRTC of the tests'; needs_none
    mkdir lib; cp -l "$CUHOLD_NVRTC"/libnvrtc*.so.* lib 2>/dev/null || cp "$CUHOLD_NVRTC"/libnvrtc*.so.* lib
    echo '#include <stdio.h>' >b.cu; env -i CUHOLD_NVRTC=$here/lib "$cuhold" compile b.cu -a sm_90 -- -dc -dlto
    env -i CUHOLD_NVRTC=$here/lib "$cuhold" compile sample.cu b.cu -a sm_90`,
    1,
    /^cuhold: linking needs nvJitLink.*`cuhold setup --nvjitlink`/,
  ],
  [
    'without_the_device_runtime_the_error_says_how_to_get_it',
    `test -d "$CUHOLD_NVRTC" || skip 'needs the NVRTC of the tests'
    mkdir lib; set -- "$CUHOLD_NVRTC"/libnvrtc*.so.* "$CUHOLD_NVRTC"/libnvJitLink.so.*
    cp -l "$@" lib 2>/dev/null || cp "$@" lib
    echo '__global__ void child() {} __global__ void parent() { child<<<1, 1>>>(); }' >b.cu
    env -i CUHOLD_NVRTC=$here/lib "$cuhold" compile b.cu -a sm_90`,
    1,
    /^cuhold: .*libcudadevrt\.a is not beside NVRTC.*`cuhold setup --nvjitlink`/,
  ],
  [
    'a_library_that_shares_cudas_folder_is_not_trusted_with_a_header_that_a_macro_names',
    `test -d "$CUHOLD_NVRTC" || skip 'needs the NVRTC of the tests'
    mkdir lib include; cp -l "$CUHOLD_NVRTC"/libnvrtc*.so.* lib 2>/dev/null || cp "$CUHOLD_NVRTC"/libnvrtc*.so.* lib
    touch include/cuda_fp16.h; echo '#include CONFIG' >include/other.h; echo '#include <other.h>' >b.cu
    for value in 41 42; do
      echo "__device__ int x = $value;" >mine.h
      CUHOLD_NVRTC=$here/lib $cuhold compile b.cu -a compute_80 -I . '-DCONFIG=<mine.h>' -o-
    done`,
    0,
    /x = 41;[^]*x = 42;/,
  ],
  [
    'the_compiler_and_the_linker_leave_no_files',
    `mkdir home; echo '#include <cuda_fp16.h>' >b.cu; echo '__global__ void k() {}' >>b.cu
    HOME=$here/home TMPDIR=$here/home $cuhold compile b.cu sample.cu --no-cache -a sm_90 -- -dlto -pch --pch-dir home
    ls -A home; echo done`,
    0,
    /^done\n$/,
  ],
  ['the_source_is_never_replaced', '$cuhold compile sample.cu -a sm_90 -o ./sample.cu', 1, /replace the source/],
  ['a_missing_source_is_named', '$cuhold compile absent.cu -a sm_90', 1, /cannot read absent\.cu/],
  ['no_gpu_means_naming_an_architecture', 'CUHOLD_DRIVER=/absent $cuhold compile sample.cu', 1, /--arch/],
  ['wrong_usage_is_refused', '$cuhold compile sample.cu --timeout soon', 2, /soon[^]*Usage/],
  ['a_wrong_cache_limit_is_named', 'CUHOLD_CACHE_MIB=1G $cuhold compile sample.cu -a sm_90', 1, /MIB is "1G"/],
  ['a_wrong_CUHOLD_NVRTC_is_named', 'bare CUHOLD_NVRTC=/absent/nvrtc', 1, /CUHOLD_NVRTC.*\/absent\/nvrtc/],
  ['without_nvrtc_the_error_says_how_to_get_it', 'needs_none; bare', 1, /`cuhold setup`/],
  [
    'an_old_gpu_gets_an_nvrtc_that_still_knows_it',
    `mkdir new old; touch new/libnvrtc.so.13 old/libnvrtc.so.12
    env -i LD_LIBRARY_PATH=$here/new:$here/old "$cuhold" compile sample.cu --arch sm_70`,
    1,
    /old\/libnvrtc.so.12" cannot be used/,
  ],
  [
    'a_setgid_program_ignores_variables_that_name_paths',
    `cp "$cuhold" "$(command -v id)" .; chgrp 65534 cuhold id 2>/dev/null && chmod g+s cuhold id &&
      test "$(./id -g)" = 65534 || skip 'needs to make a setgid program'
    mkdir lib; touch lib/libnvrtc.so.13
    CUHOLD_NVRTC=$here/lib CUDA_HOME=$here HOME=$here ./cuhold compile sample.cu -a sm_90 2>log || true
    ! grep "$here" log && test ! -e cache && test ! -e .cache && echo ignored`,
    0,
    /^ignored/,
  ],
];

const WHEELS = 'lib/python3.12/site-packages/nvidia';
/** A variable, its value, and a folder in which that makes NVRTC be found. The last few come after the loader's. */
const PLACES = [
  ['LD_LIBRARY_PATH', '/absent:$here/x', 'x'],
  ['CUDA_HOME', '$here/x', 'x/lib64'],
  ['CONDA_PREFIX', '$here/x', 'x/lib'],
  ['VIRTUAL_ENV', '$here/x', `x/${WHEELS}/cu13/lib`],
  ['PYTHONPATH', '$here/x', 'x/nvidia/cuda_nvrtc/lib'],
  ['PATH', '$here/x/bin', 'x/lib64', 'needs_none'],
  ['HOME', '$here', `.local/${WHEELS}/cu13/lib`, 'needs_none'],
];

/** The file is empty, so the error shows that it was the one chosen. */
const SEARCHES = PLACES.map(([variable, value, folder, need = ':']) => [
  `nvrtc_is_found_through_${variable}`,
  `${need}; mkdir -p ${folder}; touch ${folder}/libnvrtc.so.12; bare ${variable}="${value}"`,
  1,
  new RegExp(`work/${folder}/libnvrtc.so.12" cannot be used`),
]);

/** What `pip install` gives today, found as a user's would be. */
const NEWEST = { CUHOLD_NVRTC: undefined, CUHOLD_DATA: '/nonexistent', PYTHONPATH: path.resolve('build/nvrtc-newest') };

const IS_FOR_NEWEST = /\/(kernels|types|linking)\/|\/standard_headers_have/;

/** These are slow, and the mode makes no difference to what they check. */
const IS_FOR_ONE_MODE = /\/headers\/|\/a_link_that_would/;

function withNewest(listed) {
  if (!fs.existsSync(NEWEST.PYTHONPATH)) return [];
  const cases = [...listed('compile'), ...listed('arguments')].filter(({ name }) => IS_FOR_NEWEST.test(name));
  return cases.map((test) => ({ ...test, name: `${test.name} [newest NVRTC]`, env: NEWEST, once: true }));
}

module.exports = ({ byExitCode, expecting, listed }) => [
  ...withNewest(listed),
  ...listed('compile', { env }).map((test) => (IS_FOR_ONE_MODE.test(test.name) ? { ...test, once: true } : test)),
  ...[...COMMANDS, ...SEARCHES].map(([name, script, code, output]) => {
    const judge = expecting(code, ({ stdout, stderr }) => assert.match(stdout + stderr, output));
    return {
      name: `compile/cli/${name}`,
      command: ['sh', '-c', `${PRELUDE}\n${script}`],
      env,
      inProcess: true,
      judge: (result) => (result.code === 77 ? byExitCode : judge)(result),
    };
  }),
];
module.exports.env = env;
