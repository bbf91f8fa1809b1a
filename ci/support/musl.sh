# shellcheck shell=bash
# Sourced by the scripts that build for musl, on Debian for x86-64. Installs Debian's musl-tools if
# they are missing. conda-forge has no standard library for musl, so cargo builds one from source;
# with rustup's, none of the -Z options is needed.

# shellcheck source=ci/support/toolchain.sh
source "$(dirname "${BASH_SOURCE[0]}")/toolchain.sh"

hash musl-gcc 2>/dev/null || apt-get install --yes --quiet musl-tools
install_oldest_rust rust-src
musl_target=${CARGO_TARGET_DIR:-$root/target}/musl

# Makes what follows build for the architecture $1 with the C compiler $2, into $built.
target_musl() {
  target=$1-unknown-linux-musl
  # shellcheck disable=SC2034 # For the caller.
  built=$musl_target/$target/release
  export "CC_${target//-/_}=$2" "CARGO_TARGET_${1^^}_UNKNOWN_LINUX_MUSL_LINKER=$2"
}

# Makes a release build of the standard crates $1, and then of what the other arguments name.
build_with_standard_crates() {
  RUSTC_BOOTSTRAP=1 RUSTC=$toolchain/bin/rustc "$toolchain/bin/cargo" build --quiet --release \
    -Zbuild-std="$1" --target "$target" --target-dir "$musl_target" "${@:2}"
}

# A target that links musl statically, as Rust's do by default, cannot make a shared library.
build_library() {
  RUSTFLAGS=-Ctarget-feature=-crt-static \
    build_with_standard_crates core --manifest-path "$root/Cargo.toml" -p hakmem-preload
}
