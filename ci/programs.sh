#!/usr/bin/env bash
# Runs everyday programs on hakmem and on glibc, and fails unless their output is the same.
# Usage: ci/programs.sh [quick | full | CHECK...]
set -euo pipefail
# shellcheck source=ci/common.sh
source "$(dirname "$0")/common.sh"

quick=(python perl git sort cpp)
full=("${quick[@]}" node cargo)
inputs=$root/ci/programs

# Prints $1 lines of pseudo-random words, the same ones each time.
random_lines() {
  awk -v lines="$1" 'BEGIN {
    srand(1)
    while (lines--) printf "%x %d %.*f\n", rand() * 1e9, rand() * 1000, rand() * 40, rand()
  }'
}

check_python() {
  PYTHONMALLOC=malloc preloaded python3 "$inputs/threads.py"
}

check_perl() {
  preloaded perl "$inputs/hashes.pl"
}

check_git() {
  export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
  export GIT_{AUTHOR,COMMITTER}_NAME=test GIT_{AUTHOR,COMMITTER}_EMAIL=test@example.invalid
  export GIT_{AUTHOR,COMMITTER}_DATE=2020-01-01T00:00:00Z
  preloaded git init --quiet --initial-branch=main
  random_lines 40000 | split --lines=1000 - part_
  for digit in {0..9}; do
    sed -i "s/^${digit}a/${digit}bb/" part_*
    preloaded git add .
    preloaded git commit --quiet --message="Change $digit"
  done
  preloaded git -c pack.threads=4 gc --quiet --aggressive
  preloaded git fsck --strict
  preloaded git --no-pager log --patch
  preloaded git --no-pager blame part_aa
}

check_sort() {
  random_lines 600000 >lines
  # Enough lines in a buffer for sort to use its threads, and too few to hold the file.
  LC_ALL=C preloaded sort --parallel=4 --buffer-size=40M --key=2,2n --key=1 lines | cksum
}

check_cpp() {
  preloaded "${CXX:-g++}" -std=c++17 -O1 -frandom-seed=1 -S "$inputs/containers.cpp"
  cksum containers.s
  preloaded "${CXX:-g++}" -pthread containers.s -o containers
  preloaded ./containers
}

check_node() {
  preloaded node "$inputs/workers.js"
}

# Builds this project's own library, and compares the file that comes out.
check_cargo() {
  preloaded cargo build --quiet --offline --release -p hakmem-preload \
    --manifest-path "$root/Cargo.toml" --target-dir "$scratch/target"
  cksum <"$scratch/target/release/libhakmem.so"
  rm -r "$scratch/target"
}

case ${1:-quick} in
quick) compare_all "${quick[@]}" ;;
full) compare_all "${full[@]}" ;;
*) compare_all "$@" ;;
esac
