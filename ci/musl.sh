#!/usr/bin/env bash
# Builds hakmem for musl, and runs the black-box suite, a static C program and a static Rust program
# on it. Installs what it needs with apt and micromamba. The aarch64 check needs the cross compiler
# and qemu-user that ci/aarch64.sh installs. Usage: ci/musl.sh [CHECK...]
set -euo pipefail
# shellcheck source=ci/support/checks.sh
source "$(dirname "$0")/support/checks.sh"
# shellcheck source=ci/support/musl.sh
source "$root/ci/support/musl.sh"
# shellcheck source=ci/rust_crate/project.sh
source "$root/ci/rust_crate/project.sh"

# Debian's C++ runtime and unwinder need glibc. Those built for an old one also link to musl.
install_old_gcc
extras=$tools/hakmem-musl
mkdir -p "$extras"
export REALGCC=$old_gcc-gcc
unwinder=$("$REALGCC" -print-file-name=libgcc_eh.a)
ln -sf "$unwinder" "$extras/libunwind.a"
musl-gcc -shared -Wl,-z,defs,--eh-frame-hdr,-soname,libstdc++.so.6 -o "$extras/libstdc++.so.6" \
  -Wl,--whole-archive "$("$REALGCC" -print-file-name=libsupc++.a)" -Wl,--no-whole-archive
cpp_headers=$(dirname "$unwinder")/include/c++

# Saves as $1 a compiler for the test programs that runs the command $2.
save_test_compiler() {
  save_script "$1" <<END
#!/bin/sh
case " \$* " in
*" -c "* | *" -E "* | *" -shared "*) ;;
*) set -- "\$@" "$root/ci/libc/missing.c" ;;
esac
exec $2 -Wl,--eh-frame-hdr -include "$root/ci/libc/missing.h" "\$@"
END
}

save_test_compiler "$extras/cc" "musl-gcc -isystem $(kernel_headers)"
save_test_compiler "$extras/c++" "musl-gcc -I$cpp_headers -I$cpp_headers/x86_64-conda-linux-gnu \
  '-D__GLIBC_PREREQ(major,minor)=0' -Wl,--no-as-needed $extras/libstdc++.so.6 -Wl,-rpath,$extras"
target_musl x86_64 musl-gcc
build_library

# Runs tests of the suite on the library in $built, with the compilers $extras/$1 and $extras/c++.
suite_with() {
  unset "CC_${target//-/_}"
  TEST_TARGET=$target TEST_LIBRARY=$built/libhakmem.so CC=$extras/$1 CXX=$extras/c++ suite "${@:2}"
}

# The C++ runtime here has no std::string, which that plugin uses.
check_contract() {
  suite_with cc contract:: --skip=keeps_its_own_operators
}

check_host() {
  # These need RTLD_DEEPBIND, a dlclose that unloads, and a dlopen of hakmem.
  local skipped=(go_back_to_glibc go_to_glibc come_and_go comes_and_goes)
  # musl's pthread_atfork allocates, before that program can tell the page size that it imitates.
  skipped+=(pages_may_be_16_or_64_kib)
  suite_with cc host:: "${skipped[@]/#/--skip=}"
}

check_dlopen_refuses_the_library() {
  musl-gcc -x c -o open - <<'END'
#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char **argv) { return dlopen(argv[argc - 1], RTLD_NOW) ? 0 : fputs(dlerror(), stderr) + 1; }
END
  expect_refusal 'initial-exec TLS' ./open "$built/libhakmem.so"
}

check_misuse() {
  suite_with cc misuse:: guard::
}

check_shadow_model() {
  suite_with cc shadow_model::
}

check_settings() {
  suite_with cc settings:: system::
}

check_the_library_needs_only_musl() {
  readelf --dynamic "$built/libhakmem.so" >dynamic
  expect_same "$(sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' dynamic)" libc.so
}

# Links with the compiler $1, and runs the program with the command $2..., if there is one.
link_statically_and_run() {
  "$1" -static -O1 -fno-builtin -I"$root/include" "$root/ci/libc/program.c" "$built/libhakmem.a" -o program
  HAKMEM_STATS=json timeout 60 "${@:2}" ./program 2>report
  expect_line report '^\{"version"'
}

check_the_archive_links_statically() {
  link_statically_and_run musl-gcc
  HAKMEM_PROFILE=SERVER timeout 60 ./program 2>said
  expect_no_line said .
}

check_a_static_rust_program_works() {
  make_project "path = '$root'"
  RUSTFLAGS="-Clink-self-contained=no -Crelocation-model=static -L$extras" \
    build_with_standard_crates std --manifest-path project/Cargo.toml --bin user
  readelf --program-headers "$built/user" >headers
  expect_no_line headers INTERP
  HAKMEM_HEAP_PROFILE=heap timeout 60 "$built/user"
  zgrep -q leak_from_rust heap.*
}

# Unpacks Debian's musl for arm64 in $1, without telling dpkg of that architecture.
unpack_musl_for_aarch64() {
  mkdir -p lists/partial
  local options=(-qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD")
  options+=(-o APT::Architecture=arm64 -o APT::Architectures=arm64)
  apt-get "${options[@]}" update
  apt-get "${options[@]}" download musl musl-dev
  for package in *.deb; do dpkg --extract "$package" "$1"; done
  ln -sf "$1/lib/aarch64-linux-musl/libc.so" "$1/usr/lib/aarch64-linux-musl"
  sed "s|/usr/|$1&|g" "$1/usr/lib/aarch64-linux-musl/musl-gcc.specs" >"$1/specs"
}

check_aarch64() {
  require aarch64-linux-gnu-gcc qemu-aarch64
  local sysroot=$extras/aarch64
  [[ -f $sysroot/specs ]] || unpack_musl_for_aarch64 "$sysroot"
  save_script "$sysroot/gcc" <<END
#!/bin/sh
exec aarch64-linux-gnu-gcc "\$@" -specs "$sysroot/specs" -idirafter /usr/aarch64-linux-gnu/include
END
  save_test_compiler "$sysroot/cc" "$sysroot/gcc"
  target_musl aarch64 "$sysroot/gcc"
  build_library
  link_statically_and_run "$sysroot/gcc" qemu-aarch64
  TEST_RUNNER="qemu-aarch64 -L $sysroot" suite_with aarch64/cc shadow_model::
}

run_checks "$@"
