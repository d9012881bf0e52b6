#!/usr/bin/env bash
# Fills gpu-bundle/ with all that the tests, the demo and the benchmark need on a machine that has a GPU but neither
# Rust nor Node.js. `make gpu-bundle` builds first; `gpu-bundle/run` is the way in.
#
# BUNDLE_BUN=0 leaves Bun out, and the tests that need it are then skipped. BUNDLE_MIB is the most that the bundle may
# hold (default 64).
set -euo pipefail
cd "$(dirname "$0")/.."

bundle=gpu-bundle
sources=(package.json docs include kernels examples-c sim-driver tests benches bindings-node)
built=(dist)
for folder in "${sources[@]}"; do [[ ! -d build/$folder ]] || built+=("build/$folder"); done

# Puts a runtime in the bundle as NAME.xz. Packing is slow, so each release is packed once. Small blocks let xz unpack
# on several cores.
pack() {
  local name=$1 program=$2 packed
  packed=build/$name-$("$program" --version).xz
  if [[ ! -f $packed ]]; then
    echo "Packing $name into $packed"
    xz --threads=0 --block-size=16MiB --x86 --lzma2=preset=3 --stdout "$program" >"$packed.part"
    mv "$packed.part" "$packed"
  fi
  cp "$packed" "$bundle/$name.xz"
}

rm -rf "$bundle" && mkdir "$bundle"
tar --create --exclude='*.rs' --exclude=Cargo.toml --exclude='*.o' --exclude=__pycache__ --exclude=node_modules \
  "${sources[@]}" "${built[@]}" | tar --extract --directory "$bundle"
cp --recursive --parents bindings-node/examples/search/node_modules "$bundle"
install scripts/gpu-run.sh "$bundle/run"
pack node "$(node --print process.execPath)"
if [[ ${BUNDLE_BUN:-1} == 0 ]]; then
  install -D -m 644 /dev/null "$bundle/build/bun/omitted"
else
  pack bun build/bun/bin/bun
fi

cd "$bundle"
find "${built[@]}" -type f -executable -print0 | while IFS= read -rd '' file; do
  if cmp --silent --bytes=4 "$file" <(printf '\177ELF'); then strip --strip-unneeded "$file"; fi
done
# The npm tarball of the stripped files. Some releases of npm run `prepare` in spite of --ignore-scripts.
npm pkg delete scripts && npm pack --loglevel=error >/dev/null
# The rest is packed as well, since it holds several copies of the library.
mapfile -t rest < <(find . -mindepth 1 -maxdepth 1 ! -name '*.xz' ! -name run)
tar --create "${rest[@]}" | xz --x86 --lzma2=preset=2,dict=32MiB >files.tar.xz && rm -rf "${rest[@]}"
mib=$(du --summarize --apparent-size --block-size=1M . | cut -f1)
echo "$bundle: $mib MiB"
if ((mib > ${BUNDLE_MIB:-64})); then
  echo "$bundle is over ${BUNDLE_MIB:-64} MiB; leave Bun out with BUNDLE_BUN=0, or raise BUNDLE_MIB" >&2
  exit 1
fi
