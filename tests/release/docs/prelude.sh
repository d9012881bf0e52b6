# What the hosts' scripts can use. ROOT is the repository's root.
set -euo pipefail

skip() { echo "$1" >&2 && exit 77; }

# build FILE [ARGUMENT...] makes FILE.out. A sample may leave unused what it shows how to make.
build() {
  local compiler=("${CC:-cc}" -std=c11 -D_GNU_SOURCE=)
  [[ $1 == *.c ]] || compiler=("${CXX:-c++}" -std=c++17)
  "${compiler[@]}" -Wall -Wextra -Werror -Wno-unused-variable -Wno-unused-but-set-variable -o "$1.out" "$@" \
    -I"$ROOT/tests/release/docs" -Idist/include -Ldist/lib -lcuhold -Wl,-rpath,"$ROOT/dist/lib" -ldl -lpthread -lm
}

# Prints the folder of a CUDA toolkit that has cuBLAS.
toolkit() {
  local root nvcc
  nvcc=$(command -v nvcc) && nvcc=$(realpath "$nvcc")
  for root in ${CUDA_HOME:+"$CUDA_HOME"} ${nvcc:+"${nvcc%/bin/nvcc}"} /usr/local/cuda; do
    [[ -f $root/include/cublas_v2.h ]] && echo "$root" && return
  done
  skip "needs a CUDA toolkit with cuBLAS; set CUDA_HOME"
}

run() {
  case $1 in
  *.sh) bash -euo pipefail "$1" ;;
  *.mjs) node "$1" ;;
  *) build "$1" && "./$1.out" ;;
  esac
}

export -f skip build toolkit run
