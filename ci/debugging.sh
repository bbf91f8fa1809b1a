#!/usr/bin/env bash
# Follows docs/debugging.md, and tries DEBUG and guard pages on the Rust crate.
# Usage: ci/debugging.sh [CHECK...]
set -euo pipefail
# shellcheck source=ci/support/checks.sh
source "$(dirname "$0")/support/checks.sh"
require addr2line
ulimit -c 0

# Prints the source line of the first frame of the function $2, in the stack $1 of the report.
line_of() {
  local offset
  offset=$(sed -n "/$1:/,\$ s/.* $2.*+\(0x[0-9a-f]*\))\$/\1/p" refusal | head -n 1)
  sed -n "$(addr2line -e basket "$offset" | grep -Po 'basket.cpp:\K\d+')p" basket.cpp | xargs
}

check_the_walk_through_leads_to_the_guilty_lines() {
  cp "$root/docs/examples/dangling/basket.cpp" .
  "${CXX:-c++}" -g -Og basket.cpp -o basket
  expect_same "$(preloaded ./basket)" 'total 85'
  expect_refusal 'offset 8 of a freed block of 16 bytes' preloaded HAKMEM_PROFILE=DEBUG ./basket
  expect_same "$(line_of 'freed at' 'buy_pair(Basket&)')" 'basket.add(5);'
  expect_refusal 'write after free' preloaded HAKMEM_GUARD_PAGES=1 ./basket
  expect_same "$(line_of 'accessed at' 'buy_pair(Basket&)')" 'shoes.count = 2;'
}

check_the_crate_gets_reports_and_keeps_rusts_own_handler() {
  cargo init --quiet --vcs none --name stale
  cp "$root/ci/debugging/stale.rs" src/main.rs
  cargo add --quiet --offline hakmem --path "$root"
  cargo build --quiet --offline --target-dir target
  for setting in HAKMEM_PROFILE=DEBUG HAKMEM_GUARD_PAGES=1; do
    expect_refusal 'offset 9 of a freed block of 3000 bytes' env "$setting" target/debug/stale
    expect_line refusal drop_buffer
    expect_line refusal make_buffer
    expect_refusal 'has overflowed its stack' env "$setting" target/debug/stale recurse
  done
}

run_checks "$@"
