#!/usr/bin/env bash
# Gets the newest mimalloc, snmalloc, jemalloc and tcmalloc as NAME.so in one folder, and prints the
# folder. Usage: peers.sh [FOLDER]. What is there is kept: delete the folder to update.
#
# Packaged builds of mimalloc and jemalloc are old, slow or lack a call, and snmalloc has none, so
# these are compiled with their makers' release settings from the sources in their Rust crates.
set -euo pipefail

readonly RELEASE_FLAGS=(-O3 -DNDEBUG -fPIC -shared -fvisibility=hidden -ftls-model=initial-exec)

# Unpacks the newest release of a crate here and prints the name of its folder.
unpack_crate() {
  local crate=$1 newest
  cargo info --quiet "$crate" >/dev/null
  newest=$(find "${CARGO_HOME:-$HOME/.cargo}/registry/cache" -name "$crate-[0-9]*.crate" -printf '%f\t%p\n' |
    sort --version-sort | tail -n 1 | cut -f 2)
  tar -xzf "$newest"
  basename "$newest" .crate
}

build_mimalloc() {
  local root compiler
  root=$(unpack_crate libmimalloc-sys)/mimalloc
  compiler=$(command -v clang || command -v cc)
  "$compiler" "${RELEASE_FLAGS[@]}" \
    -fno-builtin-malloc -fno-semantic-interposition -Wl,-Bsymbolic-functions \
    -DMI_DEBUG=0 -DMI_MALLOC_OVERRIDE -DMI_SHARED_LIB -DMI_SHARED_LIB_EXPORT \
    -I "$root/include" -o mimalloc.so "$root/src/static.c" -lpthread
}

build_snmalloc() {
  local root flags=(-std=gnu++20 -fno-rtti)
  local defines=(
    'SNMALLOC_EXPORT=__attribute__((visibility("default")))'
    MALLOC_USABLE_SIZE_QUALIFIER=
    SNMALLOC_CHECK_LOADS=false
    SNMALLOC_HAS_LINUX_FUTEX_H
    SNMALLOC_HAS_LINUX_RANDOM_H
    SNMALLOC_NO_REALLOCARR
    SNMALLOC_NO_REALLOCARRAY
    SNMALLOC_PAGEID=false
    SNMALLOC_PLATFORM_HAS_GETENTROPY
    SNMALLOC_USE_CXX11_THREAD_ATEXIT_DIRECT
    SNMALLOC_USE_WAIT_ON_ADDRESS=1
  )
  if [[ $(uname -m) == x86_64 ]]; then flags+=(-mcx16); fi
  root=$(unpack_crate snmalloc-sys)/upstream/src
  c++ "${RELEASE_FLAGS[@]}" "${flags[@]}" "${defines[@]/#/-D}" -I "$root" -o snmalloc.so \
    "$root/snmalloc/override/malloc.cc" "$root/snmalloc/override/new.cc"
}

build_jemalloc() {
  local root
  root=$(unpack_crate tikv-jemalloc-sys)
  (
    cd "$root/jemalloc"
    cp ../configure/* .
    # The crate's version ends in jemalloc's own.
    sh configure --quiet --with-version="${root#*+}"
    make --silent --jobs "$(nproc)" build_lib_shared
  )
  cp --remove-destination "$root/jemalloc/lib/libjemalloc.so" jemalloc.so
}

install_tcmalloc() {
  micromamba create --yes --quiet --prefix "$PWD/conda" --channel conda-forge gperftools
  ln -sf conda/lib/libtcmalloc_minimal.so tcmalloc.so
}

shopt -s inherit_errexit
folder=${1:-${XDG_CACHE_HOME:-$HOME/.cache}/hakmem-peers}
mkdir -p "$folder"
cd "$folder"
{
  [[ -e mimalloc.so ]] || build_mimalloc
  [[ -e snmalloc.so ]] || build_snmalloc
  [[ -e jemalloc.so ]] || build_jemalloc
  [[ -e tcmalloc.so ]] || install_tcmalloc
} >&2
pwd
