# shellcheck shell=bash
# Builds frames.c and checks its profile, for any target. Sourced after checks.sh.

# Usage: build_frames COMPILER [OPTION...]
build_frames() {
  local sources compile=("$1" -O2 -fomit-frame-pointer -fno-builtin -fno-optimize-sibling-calls "${@:2}")
  sources=$(dirname "${BASH_SOURCE[0]}")
  "${compile[@]}" -pthread "$sources/frames.c" -o frames
  for size in 200 400; do
    "${compile[@]}" -shared -fPIC -DFRAME="$size" "$sources/plugin.c" -o "plugin$size.so"
  done
}

# Each line of the file `expected` must match a stack of the one profile, innermost function first.
expect_stacks() {
  go tool pprof -traces -unit=B heap.* |
    awk '/^-+\+/ { print stack; stack = ""; next } { $1 = $1; stack = stack $0 " " }' >stacks
  rm heap.*
  [[ -s expected ]] || die "no stack is expected"
  while read -r stack; do
    expect_line stacks "^$stack"
  done <expected
}
