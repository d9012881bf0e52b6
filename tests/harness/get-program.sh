#!/usr/bin/env bash
# Puts a program in FOLDER, and in FOLDER/lib what it links to apart from the C and C++ runtimes. Needs no root.
# It takes the one on PATH, or else FILE in Debian's package, or else the one in conda-forge's package, if one is named.
set -euo pipefail
usage='usage: get-program.sh FOLDER/NAME DEBIAN_PACKAGE FILE [CONDA_PACKAGE]'
folder=$(dirname "${1:?$usage}") name=$(basename "$1") package=${2:?$usage} file=${3:?$usage} conda_package=${4:-}
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT

# Unpacks the package, and what it needs that is not installed.
debian() (
  cd "$work" || exit
  packages=$(apt-get "$@" --simulate --reinstall --no-install-recommends install "$package" | awk '/^Inst/ {print $2}')
  [[ $packages ]] && xargs apt-get "$@" -qq download <<<"$packages" || exit
  for each in *.deb; do dpkg-deb --extract "$each" debian || exit; done
)

# The system's package lists may be stale or absent, and only root can update them.
debian_with_own_lists() {
  local own=(-o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache")
  mkdir -p "$work/lists/partial" "$work/cache/archives/partial" && apt-get "${own[@]}" -qq update && debian "${own[@]}"
}

conda_forge() {
  local conda
  conda=$(type -P micromamba mamba conda | head -n 1)
  [[ $conda && $conda_package ]] &&
    "$conda" create --yes --quiet --prefix "$work/conda" --override-channels -c conda-forge "$conda_package"
}

libraries=
if program=$(command -v "$name"); then
  :
elif { debian || debian_with_own_lists; } >>"$work/log" 2>&1; then
  program=$work/debian/usr/bin/$file
  libraries=$(find "$work/debian" -name '*.so*' -printf '%h:')
elif conda_forge >>"$work/log" 2>&1; then
  program=$work/conda/bin/$name
else
  cat "$work/log" >&2
  echo "get-program.sh: could not fetch $package; install it, so that $name is on PATH" >&2
  exit 1
fi

rm -rf "$folder/lib" && mkdir -p "$folder/lib"
LD_LIBRARY_PATH=${libraries%:} ldd "$program" |
  awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so/ {print $3}' |
  xargs --no-run-if-empty cp --dereference --target-directory "$folder/lib"
install "$program" "$folder/$name"
LD_LIBRARY_PATH=$folder/lib "$folder/$name" --version
