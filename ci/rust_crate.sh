#!/usr/bin/env bash
# Uses the crate from other projects: from `cargo package`, and the last commit as a git dependency.
# Needs git and binutils. Usage: ci/rust_crate.sh [CHECK...]
set -euo pipefail
# shellcheck source=ci/support/checks.sh
source "$(dirname "$0")/support/checks.sh"
# shellcheck source=ci/rust_crate/project.sh
source "$root/ci/rust_crate/project.sh"
require git objdump

sources=$root/ci/rust_crate
export CARGO_TARGET_DIR=$scratch/target
built=$CARGO_TARGET_DIR

# Builds the programs and the plugin in a project that has hakmem from $1. `cc` only links: any
# attempt to compile C fails.
build_with() {
  make_project "$1"
  for profile in "${@:2}"; do
    (cd project && CC=false CXX=false cargo build --quiet --profile "$profile")
  done
}

cd "$scratch"
cargo package --quiet --allow-dirty --no-verify -p hakmem --manifest-path "$root/Cargo.toml"
tar -xzf "$built"/package/hakmem-*.crate
unpacked=$(echo "$scratch"/hakmem-*)
build_with "path = '$unpacked'" dev release whole
"${CC:-cc}" -pthread "$sources/host.c" -o host -ldl
host=$scratch/host

check_the_package_works_in_debug_release_and_with_lto() {
  for profile in debug release whole; do
    timeout 60 "$built/$profile/user"
  done
  ls "$unpacked"/{LICENSE-APACHE,LICENSE-MIT,README.md}
}

check_a_git_dependency_works_in_debug_and_release() {
  CARGO_TARGET_DIR=$PWD/target build_with "git = 'file://$root'" dev release
  timeout 60 target/debug/user
  timeout 60 target/release/user
}

check_no_dependency_builds_c() {
  (cd "$scratch/project" && cargo tree --edges=normal,build --prefix=none) | cut -d ' ' -f 1 >crates
  expect_same "$(sort -u crates | xargs)" 'hakmem libc once_cell user'
}

# A fast path reads the thread's cache and ends by storing the block's header.
check_the_fast_paths_are_inlined() {
  for profile in release whole; do
    for function in make_box drop_box; do
      objdump --disassemble="$function" --no-show-raw-insn "$built/$profile/user" | tee code
      expect_line code '%fs:|tpidr_el0'
      expect_line code ',-0x1\(%|sturb'
    done
  done
}

check_a_fiber_that_moves_uses_its_new_threads_cache() {
  for profile in release whole; do
    timeout 60 "$built/$profile/fiber"
  done
}

check_malloc_stays_that_of_libc() {
  for profile in debug release; do
    [[ $(malloc_of "$built/$profile/user") == */libc.so.6 ]]
    nm --defined-only "$built/$profile"/{user,libplugin.so} >symbols
    expect_line symbols hakmem
    expect_no_line symbols ' (malloc|free|calloc|realloc|_Zn[wa]m)$'
  done
}

check_a_plugin_survives_dlclose_with_its_threads_running() {
  timeout 60 "$host" "$built/debug/libplugin.so"
  HAKMEM_STATS=json timeout 60 "$host" "$built"/{release,whole}/libplugin.so 2>reports
  expect_same "$(grep -c '^{"version"' reports)" 2
}

check_it_works_beside_the_preloaded_library() {
  expect_same "$(malloc_of env LD_PRELOAD="$library" "$built/release/user")" "$library"
  for profile in DEFAULT FAST DEBUG; do
    preloaded HAKMEM_PROFILE=$profile "$built/release/user"
    preloaded HAKMEM_PROFILE=$profile "$host" "$built"/{debug,release}/libplugin.so
  done
}

# Prints the suffixes of the heap profiles, with P for the process id.
profile_names() {
  printf '%s\n' heap.* | sed -E 's/^heap\.[0-9]+/P/' | xargs
}

check_alone_it_writes_the_usual_profile() {
  HAKMEM_HEAP_PROFILE=heap timeout 60 "$built/release/user"
  expect_same "$(profile_names)" P
  grep -q leak_from_rust heap.*
}

check_each_copy_writes_its_own_profile_at_exit_and_on_the_signal() {
  for argument in '' raise; do
    preloaded HAKMEM_HEAP_PROFILE{=heap,_SIGNAL=USR2} "$built/release/user" $argument
    expect_same "$(profile_names)" 'P P.2'
    local profiles=(heap.*)
    expect_same "$(grep -l leak_from_c heap.*)" "${profiles[0]}"
    expect_same "$(grep -l leak_from_rust heap.*)" "${profiles[1]}"
    rm heap.*
  done
  preloaded HAKMEM_HEAP_PROFILE=heap "$host" "$built"/{debug,release}/libplugin.so
  expect_same "$(profile_names)" 'P P.2 P.3'
}

run_checks "$@"
