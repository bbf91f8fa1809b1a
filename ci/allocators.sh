#!/usr/bin/env bash
# Programs that are really linked to jemalloc, mimalloc or tcmalloc, in each way that linkers allow.
# Needs Debian's libjemalloc-dev, libmimalloc-dev and libgoogle-perftools-dev.
# Usage: ci/allocators.sh [CHECK]...
set -euo pipefail
# shellcheck source=ci/support/checks.sh
source "$(dirname "$0")/support/checks.sh"

# Builds ./program on the functions $1 and $2, with the options $3..., and runs it without hakmem.
build() {
  g++ -O1 -fno-builtin -pthread -DOWN_MALLOC="$1" -DOWN_FREE="$2" "$root/ci/allocators/mixed.cpp" \
    "${@:3}" -o program
  ./program
}

# Runs ./program with hakmem preloaded. $1 is the least, and $2 the most, that hakmem may then have had.
runs_with_a_peak_between() {
  preloaded env HAKMEM_STATS=json ./program 2>report
  python3 -c 'import json, sys
peak = json.load(sys.stdin)["bytes"]["peak"]
sys.exit(None if int(sys.argv[1]) <= peak <= int(sys.argv[2]) else f"peak: {peak}")' "$1" "$2" <report
}

mixes() {
  local options
  for options in '-Wl,-z,lazy' '-Wl,-z,now,-z,relro' '-fno-pie -no-pie' '-fno-plt -Wl,--hash-style=sysv'; do
    # shellcheck disable=SC2086
    build "$@" $options
    runs_with_a_peak_between 40000000 1000000000
  done
}

check_jemalloc() {
  mixes mallocx dallocx -ljemalloc
}

check_mimalloc() {
  mixes mi_malloc mi_free -lmimalloc
}

check_tcmalloc() {
  mixes tc_malloc tc_free -ltcmalloc
}

check_a_static_allocator_keeps_its_program() {
  build mallocx dallocx -l:libjemalloc_pic.a
  runs_with_a_peak_between 0 0
  build tc_malloc tc_free -l:libtcmalloc_minimal.a
  runs_with_a_peak_between 0 0
}

run_checks "$@"
