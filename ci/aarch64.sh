#!/usr/bin/env bash
# Builds hakmem for aarch64 and runs the contract, the shadow model and a fiber under qemu-user.
# Also checks that other targets are refused. Installs Debian's cross compilers and qemu-user if
# they are missing, and with micromamba a Rust that has the targets' standard libraries.
# Usage: ci/aarch64.sh [CHECK...]
set -euo pipefail
# shellcheck source=ci/support/checks.sh
source "$(dirname "$0")/support/checks.sh"
# shellcheck source=ci/profiler/frames.sh
source "$root/ci/profiler/frames.sh"
# shellcheck source=ci/support/toolchain.sh
source "$root/ci/support/toolchain.sh"
# shellcheck source=ci/rust_crate/project.sh
source "$root/ci/rust_crate/project.sh"

target=aarch64-unknown-linux-gnu
unsupported=(x86_64-apple-darwin x86_64-linux-android x86_64-pc-windows-msvc wasm32-unknown-unknown)

if ! hash qemu-aarch64 aarch64-linux-gnu-{gcc,g++} 2>/dev/null; then
  apt-get install --yes --quiet qemu-user {gcc,g++}-aarch64-linux-gnu
fi
install_oldest_rust "rust-std-$target" "${unsupported[@]/#/rust-std-}"

hash -p "$toolchain/bin/cargo" cargo
export RUSTC=$toolchain/bin/rustc RUSTDOC=$toolchain/bin/rustdoc
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}/cross
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CC_aarch64_unknown_linux_gnu=aarch64-linux-gnu-gcc
export CXX_aarch64_unknown_linux_gnu=aarch64-linux-gnu-g++
export AR_aarch64_unknown_linux_gnu=aarch64-linux-gnu-ar
unset TEST_LIBRARY
export TEST_TARGET=$target TEST_RUNNER='qemu-aarch64 -L /usr/aarch64-linux-gnu'
manifest=--manifest-path=$root/Cargo.toml

check_builds() {
  cargo build "$manifest" --release -p hakmem-preload --target "$target"
  readelf --file-header "$CARGO_TARGET_DIR/$target/release/libhakmem.so" >header
  expect_line header 'Machine: +AArch64'
  cargo check "$manifest" -p hakmem-cli --target "$target"
}

check_contract() {
  suite contract::
}

check_shadow_model() {
  suite shadow_model::
}

check_a_fiber_that_moves_uses_its_new_threads_cache() {
  make_project "path = '$root'"
  for profile in release whole; do
    cargo build --manifest-path project/Cargo.toml --profile "$profile" --target "$target" --bin fiber
    # shellcheck disable=SC2086 # The runner is several words.
    timeout 60 $TEST_RUNNER "$CARGO_TARGET_DIR/$target/$profile/fiber"
  done
}

check_the_unwinder() {
  cargo build "$manifest" --release -p hakmem-preload --target "$target"
  for option in -O0 -O2 -mbranch-protection=standard; do
    build_frames aarch64-linux-gnu-gcc "$option"
    qemu-aarch64 -L /usr/aarch64-linux-gnu -E HAKMEM_HEAP_PROFILE=heap -E HAKMEM_HEAP_PROFILE_RATE=1 \
      -E LD_PRELOAD="$CARGO_TARGET_DIR/$target/release/libhakmem.so" ./frames >expected
    expect_stacks
  done
}

check_other_targets_get_a_clear_error_first() {
  for other in "${unsupported[@]}"; do
    expect_refusal '^error' cargo check "$manifest" -p hakmem --target "$other"
    grep -m 1 '^error' refusal >first
    expect_line first 'hakmem supports only 64-bit Linux with glibc or musl, on x86-64 or aarch64'
  done
}

run_checks "$@"
