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

# Installs in $toolchain the oldest Rust that hakmem supports, so that its use tests that claim
# too, with the further Rust packages named.
install_oldest_rust() {
  local version packages=(rust "$@")
  version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "${root:?}/Cargo.toml")
  toolchain=$tools/hakmem-rust-$version
  install_tools "$toolchain" "${packages[@]/%/=$version}"
}

# Installs glibc 2.28 and compilers for it, whose paths start with $old_gcc.
install_old_gcc() {
  install_tools "$tools/hakmem-glibc-2.28" sysroot_linux-64=2.28 {gcc,gxx}_impl_linux-64=12
  # shellcheck disable=SC2034 # For the caller.
  old_gcc=$tools/hakmem-glibc-2.28/bin/x86_64-conda-linux-gnu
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
