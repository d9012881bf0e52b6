#!/usr/bin/env bash
# Packs the server in build/postgres into ARCHIVE, for a GPU bundle. server.js unpacks it.
set -euo pipefail
archive=${1:?usage: pack.sh ARCHIVE}
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
mkdir -p "$(dirname "$archive")"
tar --create --directory build --exclude={include,pgxs,pg_config} postgres | tar --extract --directory "$work"

# ICU's tables would be half of the archive, and a cluster in the C locale never reads them.
for library in "$work"/postgres/lib/libicudata.so.*; do
  [[ -f $library ]] || continue
  echo "const char icudt${library##*.}_dat[64];" | ${CC:-cc} -shared -nostdlib -xc - -o "$library"
done
tar --create --directory "$work" postgres | xz --x86 --lzma2=preset=6,dict=32MiB >"$archive"
