#!/usr/bin/env bash
# Builds hakmem against glibc 2.28, the oldest that it supports, and runs programs on that glibc's
# own loader and libraries. Installs them and a compiler for them with micromamba. For x86-64.
# Usage: ci/old_glibc.sh [CHECK...]
set -euo pipefail
# shellcheck source=ci/support/checks.sh
source "$(dirname "$0")/support/checks.sh"
# shellcheck source=ci/support/toolchain.sh
source "$root/ci/support/toolchain.sh"
# shellcheck source=ci/rust_crate/project.sh
source "$root/ci/rust_crate/project.sh"

version=2.28
target=x86_64-unknown-linux-gnu
install_old_gcc
prefix=${old_gcc%/bin/*}
libraries=$prefix/x86_64-conda-linux-gnu/sysroot/lib64

# Compilers whose programs start on the old loader, and find the old libraries first.
for compiler in gcc g++; do
  save_script "$prefix/$compiler" <<END
#!/bin/sh
case " \$* " in
*" -shared "*) set -- -DSHARED_OBJECT "\$@" ;;
*) set -- -Wl,--dynamic-linker="$libraries/ld-$version.so",--disable-new-dtags,-rpath,"$libraries" "\$@" ;;
esac
exec "$old_gcc-$compiler" "\$@"
END
done
export CC=$prefix/gcc CXX=$prefix/g++

old_target=${CARGO_TARGET_DIR:-$root/target}/old_glibc
built=$old_target/$target/release
build() {
  CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$CC \
    cargo build --quiet --release --target "$target" --target-dir "$old_target" "$@"
}
build --manifest-path "$root/Cargo.toml" -p hakmem-preload
export TEST_LIBRARY=$built/libhakmem.so
test_flags="-isystem $(kernel_headers) -include $root/ci/libc/missing.h"

check_programs_run_on_the_old_glibc() {
  "$CC" -x c -o version - <<'END'
#include <gnu/libc-version.h>
#include <stdio.h>
int main(void) { return puts(gnu_get_libc_version()) < 0; }
END
  expect_same "$(LD_BIND_NOW=1 LD_PRELOAD=$TEST_LIBRARY HAKMEM_VERBOSE=1 ./version 2>said)" "$version"
  expect_line said '^hakmem: version'
}

check_the_library_also_loads_on_this_glibc() {
  expect_same "$(malloc_of env LD_PRELOAD="$TEST_LIBRARY" sort /dev/null)" "$TEST_LIBRARY"
}

check_the_archive_links() {
  "$CC" -I"$root/include" "$root/ci/install/program.c" "$built/libhakmem.a" -ldl -pthread -o program
  ./program
}

check_the_crate_works() {
  make_project "path = '$root'"
  build --manifest-path project/Cargo.toml --bin user
  timeout 60 "$built/user"
}

check_contract() {
  CFLAGS=$test_flags suite contract::
}

# The two skipped programs fail on this glibc without hakmem too.
check_host() {
  CFLAGS=$test_flags suite host:: --skip={mlockall_succeeds,pages_may_be_16_or_64_kib}
}

# hakmem starts after libc here, so it pins itself with a dlopen, whose one allocation is counted.
check_settings_and_statistics() {
  CFLAGS=$test_flags suite settings:: statistics:: exit_report:: --skip=counts_no_call_of_its_own
}

run_checks "$@"
