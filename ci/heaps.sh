#!/usr/bin/env bash
# Runs the Lua example of docs/heaps.md, and the Rust collections in a heap.
# Needs Debian's liblua5.4-dev. Usage: ci/heaps.sh [CHECK...]
set -euo pipefail
# shellcheck source=ci/support/checks.sh
source "$(dirname "$0")/support/checks.sh"
require pkg-config

check_each_lua_script_is_held_to_its_limit() {
  local lua
  read -ra lua < <(pkg-config --cflags --libs lua5.4)
  "${CC:-cc}" -Wall -Wextra -Werror -I "$root/include" "$root/docs/examples/lua_sandbox.c" \
    "$library" "${lua[@]}" -o sandbox
  echo 'local all = {} for i = 1, 1e9 do all[i] = {i, ("x"):rep(100)} end' >hoard.lua
  # It allocates some forty times the limit in all.
  echo 'local n = 0 for i = 1, 2e5 do n = n + #(("x"):rep(200) .. i) end print(n)' >churn.lua
  if preloaded HAKMEM_STATS=json ./sandbox 1024 hoard.lua churn.lua hoard.lua >out 2>stats; then
    die "a script should have failed"
  fi
  expect_same "$(grep -Ec '^hoard.lua: not enough memory, with (9..|10[01].|102[0-4]) KiB' out)" 2
  expect_line out '^41088895$'
  expect_line out '^churn.lua: done'
  expect_line stats '"heaps":\{"count":0,"live":0\}'
}

check_rust_collections_live_in_a_heap() {
  (cd "$root" && cargo test --locked -p hakmem --features allocator-api2 --doc heaps::) >out
  expect_line out 'collections.* \.\.\. ok'
}

run_checks "$@"
