# shellcheck shell=bash
# Sourced by the scripts that need tools from conda-forge, which micromamba installs on first use.

tools=${XDG_CACHE_HOME:-$HOME/.cache}

# Installs the packages $2... in the directory $1, unless they are there.
install_tools() {
  local package missing=
  for package in "${@:2}"; do
    compgen -G "$1/conda-meta/${package%=*}-[0-9]*" >/dev/null || missing=1
  done
  [[ $missing ]] || return 0
  require micromamba
  local action=create
  [[ ! -d $1/conda-meta ]] || action=install
  micromamba "$action" --yes --quiet --prefix "$1" --channel conda-forge "${@:2}"
}

# From now on, cargo is the oldest that hakmem supports, so that this tests that claim too. It has
# the further Rust packages named.
use_oldest_rust() {
  local version packages=(rust "$@")
  version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "${root:?}/Cargo.toml")
  toolchain=$tools/hakmem-rust-$version
  install_tools "$toolchain" "${packages[@]/%/=$version}"
  export RUSTC=$toolchain/bin/rustc RUSTDOC=$toolchain/bin/rustdoc
  hash -p "$toolchain/bin/cargo" cargo
}

# Saves stdin as the script $1, in one step, since another run may be using it.
save_script() {
  mkdir -p "$(dirname "$1")"
  cat >"$1.$$"
  chmod +x "$1.$$"
  mv "$1.$$" "$1"
}

# Prints a directory with this machine's kernel headers, without those of its C library.
kernel_headers() {
  mkdir -p "$tools/hakmem-kernel-headers"
  ln -sf /usr/include/{linux,asm-generic,"$(uname -m)-linux-gnu/asm"} "$tools/hakmem-kernel-headers"
  echo "$tools/hakmem-kernel-headers"
}

# Runs the tests of the black-box suite that the arguments select. There must be some.
suite() {
  cargo test --manifest-path "$root/Cargo.toml" -p hakmem-tests -- "$@" | tee results
  expect_line results '^test result: ok\. [1-9]'
}
