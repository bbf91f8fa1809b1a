#!/usr/bin/env bash
# Installs the last commit from a clone, and uses the result away from any checkout.
# Needs git, pkg-config, g++, cmake, go, dpkg-dev and lintian. Usage: ci/install.sh [CHECK...]
set -euo pipefail
# shellcheck source=ci/support/checks.sh
source "$(dirname "$0")/support/checks.sh"
require git pkg-config cmake go dpkg-shlibdeps lintian "${CC:=cc}" "${CXX:=c++}"

sources=$root/ci/install
clone=$scratch/clone
prefix=$scratch/prefix
# Shared between runs, so that the dependencies are built once.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}/install
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig

git clone --quiet "file://$root" "$clone"
(cd "$scratch" && CARGO_TERM_QUIET=true clone/scripts/install.sh prefix)
version=$(pkg-config --modversion hakmem)

# Builds ./program from the source $2, linked in the way $1. pkg-config escapes spaces for `eval`.
link() {
  local compiler=$CC libraries
  [[ $2 == *.c ]] || compiler=$CXX
  case $1 in
  shared) libraries="$(pkg-config --libs hakmem) -Wl,-rpath,$(pkg-config --variable=libdir hakmem)" ;;
  archive) libraries="-Wl,-Bstatic $(pkg-config --libs hakmem) -Wl,-Bdynamic -ldl" ;;
  static | static-pie) libraries="-$1 $(pkg-config --static --libs hakmem)" ;;
  esac
  local source=$sources/$2
  eval "set -- $(pkg-config --cflags hakmem) $libraries"
  "$compiler" -O2 -pthread -Wl,--as-needed "$source" "$@" -o program
}

# Runs a command, which must print $1, and make at least $2 tiny allocations from hakmem.
runs_on_hakmem() {
  timeout 60 env HAKMEM_STATS=json "${@:3}" >output 2>report
  expect_same "$(<output)" "$1"
  expect_line report '^\{"version":'
  local calls
  calls=$(grep -o '"allocs":[0-9]*' report | awk -F : '{ sum += $2 } END { print sum }')
  ((calls >= $2)) || die "hakmem served only $calls allocations"
}

# The program $1 must need the shared library $2 times.
needs_the_library() {
  expect_same "$(readelf --dynamic "$1" | grep -c 'NEEDED.*libhakmem\.so\.0')" "$2"
}

# Tests C and C++ linked in the way $1. They must need the shared library $2 times.
links() {
  link "$1" program.c
  needs_the_library program "$2"
  expect_same "$(timeout 60 ./program)" "$version"
  runs_on_hakmem "$version" 1 ./program
  link "$1" indirect.c
  runs_on_hakmem '' 1000 ./program
  link "$1" program.cpp
  runs_on_hakmem caught 1000 ./program
  timeout 60 env HAKMEM_HEAP_PROFILE=heap HAKMEM_HEAP_PROFILE_RATE=1 ./program
  grep -q _M_run heap.*
  link "$1" own_operators.cpp
  runs_on_hakmem '' 1 ./program
}

check_shared_library() {
  links shared 1
}

check_archive_in_a_dynamic_program() {
  links archive 0
}

check_fully_static_program() {
  links static 0
}

check_static_pie_program() {
  links static-pie 0
}

# The package is used away from where it was installed.
check_cmake() {
  local program
  cp -a "$prefix" 'moved prefix'
  CC=$CC cmake -S "$sources/cmake" -B . -DCMAKE_PREFIX_PATH="$PWD/moved prefix"
  cmake --build . --parallel 2
  for program in pkg_config:1 shared:1 transitive:1 archive:0 static:0; do
    needs_the_library "${program%:*}" "${program#*:}"
    runs_on_hakmem '' 1000 "./${program%:*}"
  done
  ldd shared >libraries
  expect_line libraries 'moved prefix/lib/libhakmem'
}

check_cgo() {
  cp "$sources/program.go" .
  export CC CGO_ENABLED=1 GOCACHE=$PWD/cache
  go build program.go
  LD_LIBRARY_PATH=$prefix/lib runs_on_hakmem '' 1000 ./program
  go build -ldflags=-extldflags=-static program.go
  runs_on_hakmem '' 1000 ./program
}

check_the_options_keep_no_other_library() {
  eval "set -- $(pkg-config --libs hakmem)"
  "$CC" -Wl,--as-needed "$sources/indirect.c" "$@" -lm -o program
  readelf --dynamic program >dynamic
  expect_no_line dynamic 'libm\.so'
}

check_the_built_library_can_be_linked_where_it_is() {
  local built=$CARGO_TARGET_DIR/release
  "$CC" "$sources/program.c" -I "$prefix/include" -pthread -L "$built" -lhakmem -o program
  LD_LIBRARY_PATH=$built runs_on_hakmem "$version" 1 ./program
}

# Version 0.1.0 had that for its SONAME.
check_a_program_that_needs_plain_libhakmem_so_runs() {
  "$CC" -shared -Wl,-soname,libhakmem.so -x c /dev/null -o libhakmem.so
  "$CC" "$sources/indirect.c" -Wl,--no-as-needed libhakmem.so -o program
  LD_LIBRARY_PATH=$prefix/lib runs_on_hakmem '' 1000 ./program
}

# Prints the control-flow protections that the file $1 says it is fit for.
protections() {
  readelf --notes "$1" | sed -n 's/.*\(x86\|AArch64\) feature: //p'
}

# Stable Rust emits no landing pads, so the libraries must claim neither IBT nor BTI. The anchor
# must not be the object that takes a protection from a program.
check_the_property_notes_claim_what_holds() {
  local libraries='' anchor='BTI, PAC'
  [[ $(uname -m) != x86_64 ]] || libraries=SHSTK anchor='IBT, SHSTK'
  expect_same "$(protections "$prefix/lib/libhakmem.so")" "$libraries"
  expect_same "$(protections "$prefix/lib/libhakmem.a")" "$libraries"
  expect_line <(protections "$prefix/lib/libhakmem-anchor.a") "^$anchor"
}

check_the_archive_defines_only_the_c_exports() {
  nm --extern-only --defined-only --format=just-symbols "$prefix/lib/libhakmem.a" >archive
  expect_line archive '^malloc$'
  nm --dynamic --defined-only --format=just-symbols "$prefix/lib/libhakmem.so" | grep -v '^_Z' |
    diff archive -
}

check_the_header_is_clean_c99_and_cpp() {
  local strict=(-Wall -Wextra -Werror -pedantic-errors -fsyntax-only -I "$prefix/include")
  printf '#include <hakmem.h>\n%.0s' 1 2 >twice
  "$CC" -std=c99 -Wstrict-prototypes "${strict[@]}" -x c twice
  "$CXX" -std=c++11 "${strict[@]}" -x c++ twice
  "$CXX" -std=c++20 "${strict[@]}" -x c++ twice
}

check_the_command_finds_its_library() {
  "$prefix/bin/hakmem" run cat /proc/self/maps >maps
  expect_line maps "$prefix/lib/libhakmem.so"
}

check_destdir_holds_every_file_and_is_named_in_none() {
  # As version 0.1.0 left it.
  install -D /dev/null stage/opt/hakmem/lib/libhakmem.so
  (umask 077 && DESTDIR=stage "$clone/scripts/install.sh" --no-build /opt/hakmem/)
  diff <(find stage -type f -printf '%P %m\n' -o -type l -printf '%P -> %l\n' | LC_ALL=C sort) - <<END
opt/hakmem/bin/hakmem 755
opt/hakmem/include/hakmem.h 644
opt/hakmem/include/hakmem_pmr.hpp 644
opt/hakmem/lib/cmake/hakmem/hakmem-config-version.cmake 644
opt/hakmem/lib/cmake/hakmem/hakmem-config.cmake 644
opt/hakmem/lib/hakmem/anchor.o 644
opt/hakmem/lib/libhakmem-anchor.a -> hakmem/anchor.o
opt/hakmem/lib/libhakmem.a 644
opt/hakmem/lib/libhakmem.so -> libhakmem.so.0
opt/hakmem/lib/libhakmem.so.0 644
opt/hakmem/lib/pkgconfig/hakmem.pc 644
opt/hakmem/share/doc/hakmem/LICENSE-APACHE 644
opt/hakmem/share/doc/hakmem/LICENSE-MIT 644
opt/hakmem/share/man/man1/hakmem.1 644
END
  expect_line stage/opt/hakmem/lib/pkgconfig/hakmem.pc '^prefix=/opt/hakmem$'
  if grep -rl "$PWD" stage; then die 'those name the staging directory'; fi
}

check_a_prefix_with_a_space_works() {
  "$clone/scripts/install.sh" --no-build 'my tools'
  PKG_CONFIG_PATH="$PWD/my tools/lib/pkgconfig" link shared program.c
  runs_on_hakmem "$version" 1 ./program
  XDG_CACHE_HOME=$PWD/cache runs_on_hakmem '' 1 'my tools/bin/hakmem' run sort /dev/null
}

check_bad_arguments_are_refused() {
  local script=$clone/scripts/install.sh
  expect_refusal usage: "$script"
  expect_refusal usage: "$script" ''
  expect_refusal usage: "$script" --prefix=here
  expect_refusal 'cannot hold' "$script" 'a#b'
  expect_refusal 'cannot write' "$script" refusal/under-a-file
  expect_refusal 'cargo build' env CARGO_TARGET_DIR=empty "$script" --no-build here
}

# dpkg installs into a root of this check's own, where no other package is known.
check_the_deb_installs_works_and_goes_away() {
  local package dpkg=(dpkg --root="$PWD/system" --log=log --force-not-root --force-bad-path)
  package=$("$clone/scripts/build_deb.sh" 'out put')
  dpkg-deb --field "$package" >control
  expect_line control "^Version: $version$"
  expect_line control '^Depends: libc6 \(>= '
  lintian --fail-on error "$package"
  mkdir -p system/var/lib/dpkg
  "${dpkg[@]}" --force-depends --install "$package"
  expect_same "$("${dpkg[@]}" --verify hakmem)" ''
  zgrep -q '^\.TH' system/usr/share/man/man1/hakmem.1.gz
  runs_on_hakmem '' 1 system/usr/bin/hakmem run sort /dev/null
  PKG_CONFIG_PATH=$(echo "$PWD"/system/usr/lib/*/pkgconfig) PKG_CONFIG_SYSROOT_DIR=$PWD/system \
    PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 PKG_CONFIG_ALLOW_SYSTEM_LIBS=1 link archive program.c
  runs_on_hakmem "$version" 1 ./program
  cmake -S "$sources/cmake" -B cmake -DCMAKE_PREFIX_PATH="$PWD/system/usr"
  cmake --build cmake --target shared
  runs_on_hakmem '' 1000 cmake/shared
  "${dpkg[@]}" --remove hakmem
  [[ ! -e system/usr ]]
}

run_checks "$@"
