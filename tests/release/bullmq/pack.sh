#!/usr/bin/env bash
# Packs Redis and what the example's packages need at run time into ARCHIVE, for a GPU bundle. cluster.js unpacks it.
set -euo pipefail
archive=${1:?usage: pack.sh ARCHIVE}
mkdir -p "$(dirname "$archive")"
tar --create --exclude={'*.ts','*.cts','*.map','*.md','*.lua','*.mjs','*.min.js',.bin} \
  --exclude={bullmq/dist/esm,'luxon/build/[!n]*',luxon/src} build/redis bindings-node/examples/bullmq/node_modules |
  xz --x86 --lzma2=preset=6 >"$archive"
