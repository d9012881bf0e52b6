#!/usr/bin/env bash
# Unpacks Debian's PostgreSQL and its server headers in FOLDER. Needs no root, and changes nothing else.
#
# FOLDER/lib gets what the programs link to, apart from the C and C++ runtimes, and FOLDER/data a new cluster.
# FOLDER/version has the major version, and is empty on a system that has no apt.
set -euo pipefail
folder=${1:?usage: get.sh FOLDER}
rm -rf "$folder" && mkdir -p "$folder" && folder=$(realpath "$folder")
if ! command -v apt-get >/dev/null; then
  : >"$folder/version"
  exit
fi

work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
cd "$work" && chmod 755 .

# The headers' package needs a whole compiler, and the server's needs much that only its JIT and its scripts use.
download() {
  version=$(apt-cache "$@" depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p') && [[ $version ]] &&
    libraries=$(apt-get "$@" --simulate --no-install-recommends install "postgresql-$version" |
      awk '$1 == "Inst" && $2 ~ /^lib/ && $2 !~ /llvm|z3|perl/ {print $2}') &&
    xargs apt-get "$@" -qq download postgresql{,-client,-server-dev}-"$version" <<<"$libraries"
}

# The system's package lists may be stale or absent, and only root can update them.
download_with_own_lists() {
  local own=(-o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache")
  rm -f ./*.deb && mkdir -p lists/partial cache/archives/partial && apt-get "${own[@]}" -qq update &&
    download "${own[@]}"
}

if ! { download || download_with_own_lists; } >log 2>&1; then
  cat log >&2
  echo "get.sh: could not fetch PostgreSQL" >&2
  exit 1
fi
umask 022
for each in *.deb; do dpkg-deb --extract "$each" debian; done

bin=usr/lib/postgresql/$version/bin
mkdir lib
LD_LIBRARY_PATH=$(find "$work/debian" -name 'lib*.so*' -printf '%h\n' | sort --unique | paste --serial --delimiters=:) \
  ldd "debian/$bin"/{postgres,initdb,pg_ctl,psql} |
  awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so/ {print $3}' | sort --unique |
  xargs cp --dereference --target-directory lib

# PostgreSQL refuses to run as root.
as_user=()
mkdir data
if ((EUID == 0)); then
  chown nobody data
  as_user=(setpriv --reuid=nobody --regid="$(id --group nobody)" --clear-groups)
fi
LD_LIBRARY_PATH=$work/lib "${as_user[@]}" "debian/$bin/initdb" --pgdata=data --username=postgres --auth-local=trust \
  --auth-host=reject --locale=C --encoding=UTF8 --wal-segsize=1 --no-sync >log
# It was given this machine's time zone, which another may not know.
sed --in-place '/^\(log_\)\?timezone\b/d' data/postgresql.conf

# The programs find their files by relative paths, so those stay as Debian has them.
cp --recursive lib data "$folder"
cd debian
cp --recursive --parents "$bin"/{postgres,pg_config,pg_ctl,psql} "usr/lib/postgresql/$version/lib"/{pgxs,plpgsql.so} \
  "usr/share/postgresql/$version"/{timezonesets,extension/plpgsql*} usr/include/postgresql "$folder"
echo "$version" >"$folder/version"
