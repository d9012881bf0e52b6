#!/usr/bin/env bash
# Runs libFuzzer on each target named, or on all, for FUZZ_SECONDS each (default 180). What it finds stays in
# build/fuzz/TARGET: corpus/ for the next run, and a file crash-* for a failure. Needs `make insides`.
set -euo pipefail
cd "$(dirname "$0")/../../.."
root=$PWD tools=$PWD/build/tools/bin

[[ -x $tools/cargo-fuzz ]] || cargo install --quiet --locked --debug --root build/tools cargo-fuzz --version 0.13.2
# Without a sanitizer it needs no nightly compiler. Overflow is still checked.
"$tools/cargo-fuzz" fuzz build --fuzz-dir tests/internals/fuzz --target-dir build/fuzz/target --sanitizer none \
  --codegen-units 16 --features libfuzzer-sys guided
guided=$(echo "$root"/build/fuzz/target/*/release/guided)

export CUHOLD_CACHE=. TIMEFORMAT='%U s user, %S s system'
for target in ${@:-ptx binary note includes cache helper greeting worker terms catalog request client}; do
  mkdir -p "$root/build/fuzz/$target/corpus" && cd "$root/build/fuzz/$target"
  "$root/build/insides/quick" "$target" 0
  echo "fuzz/$target"
  time CUHOLD_FUZZ=$target "$guided" -max_total_time="${FUZZ_SECONDS:-180}" -max_len=16384 -timeout=60 corpus seeds \
    2>log || { tail -n 40 log && exit 1; }
  grep -E '^Done|DONE' log
done
