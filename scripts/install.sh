#!/usr/bin/env bash
# Builds hakmem and installs it. Needs cargo, a C compiler and binutils.
set -euo pipefail

usage="usage: [DESTDIR=STAGE] [LIBDIR=lib] $0 [--no-build] PREFIX"
root=$(cd "$(dirname "$(readlink -f "$0")")/.." && pwd)
built=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")/release
libdir=${LIBDIR:-lib}

die() {
  echo "$0: $*" >&2
  exit 1
}

build=yes
case ${1:-} in
-h | --help) echo "$usage" && exit ;;
--no-build) build= && shift ;;
esac
[[ $# == 1 && $1 == [!-]* ]] || die "$usage"
[[ $libdir != /* ]] || die "LIBDIR is relative to the prefix, such as lib64"
prefix=$(realpath -ms -- "$1")
# A pkg-config file, or the loader's search path, could not name such a directory.
[[ $1$prefix$libdir != *[\$\#\"\'\\:[:cntrl:]]* ]] ||
  die "the prefix cannot hold a quote, backslash, colon, \$, # or control character"
destination=${DESTDIR:+${DESTDIR%/}}${prefix%/}

umask 022
if ! mkdir -p "$destination/$libdir" || [[ ! -w $destination/$libdir ]]; then
  die "cannot write to $destination; run 'cargo build --release', then this with --no-build as root"
fi
if [[ $build ]]; then
  (cd "$root" && cargo build --release -p hakmem-preload -p hakmem-cli --target-dir "${built%/*}")
fi
for file in libhakmem.so libhakmem.a hakmem; do
  [[ -f $built/$file ]] || die "there is no $built/$file; run 'cargo build --release'"
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
version=$("$built/hakmem" --version | cut -d ' ' -f 2)
soname=$(objdump --private-headers "$built/libhakmem.so" | awk '$1 == "SONAME" { print $2 }')
[[ $soname == libhakmem.so.* ]] || die "$built is out of date; run 'cargo build --release'"

# The archive claims what preload/build.rs has the shared library claim. A program keeps a
# protection only if all its objects claim it, so the anchor is built for every one.
case $(uname -m) in
x86_64) archive_claims=(-z shstk) protection=-fcf-protection ;;
*) archive_claims=() protection=-mbranch-protection=standard ;;
esac

# Cargo's archive also defines Rust's runtime and parts of libm, which would clash with a program's
# own. This makes one object of it that defines just the shared library's C exports, so any one
# of those symbols also brings in the constructor. C++'s operators are left to the C++ runtime: a
# static link would drop the runtime's, which hakmem's need when memory runs out.
make_archive() {
  local exports
  nm --dynamic --defined-only --format=just-symbols "$built/libhakmem.so" | grep -v '^_Z' >"$work/exports"
  mapfile -t exports <"$work/exports"
  ld --relocatable --gc-sections --strip-debug "${archive_claims[@]}" "${exports[@]/#/--undefined=}" \
    "$built/libhakmem.a" -o "$work/hakmem.o"
  objcopy --keep-global-symbols="$work/exports" --remove-section={.llvmbc,.llvmcmd} "$work/hakmem.o"
  ar rcsD "$work/libhakmem.a" "$work/hakmem.o"
}

make_anchor() {
  "${CC:-cc}" -c -O2 -fPIC "$protection" -I "$root/include" "$root/scripts/install/anchor.c" \
    -o "$work/anchor.o"
}

make_cmake_package() {
  local file up
  up=$(realpath -ms --relative-to="/prefix/$libdir" /prefix)
  for file in hakmem-config{,-version}.cmake; do
    sed "s|@VERSION@|$version|; s|@SONAME@|$soname|g; s|@PREFIX_FROM_LIBDIR@|$up|" \
      "$root/scripts/install/$file" >"$work/$file"
  done
}

# Before glibc 2.34, the archive needs libdl and libpthread. Stack traces need the index of the
# frames, which gcc leaves out under -static.
make_pkg_config() {
  cat >"$work/hakmem.pc" <<END
prefix=${prefix// /\\ }
libdir=\${prefix}/${libdir// /\\ }
includedir=\${prefix}/include

Name: hakmem
Description: $(sed -n 's/^description = "\(.*\)"/\1/p' "$root/Cargo.toml")
Version: $version
Cflags: -I\${includedir}
Libs: -L\${libdir} -lhakmem-anchor -lhakmem
Libs.private: -ldl -lpthread -Wl,--eh-frame-hdr
END
}

# Installs the files $3... with the mode $1 in the directory $2. `install` makes new files, so
# programs that are running on the old library keep it.
put() {
  install -D --mode="$1" --target-directory="$destination/$2" "${@:3}"
}

make_archive
make_anchor
make_cmake_package
make_pkg_config
cp "$built/libhakmem.so" "$work/$soname"
put 644 "$libdir" "$work"/{"$soname",libhakmem.a}
put 644 "$libdir/hakmem" "$work/anchor.o"
ln --symbolic --force "$soname" "$destination/$libdir/libhakmem.so"
ln --symbolic --force hakmem/anchor.o "$destination/$libdir/libhakmem-anchor.a"
put 644 "$libdir/cmake/hakmem" "$work"/*.cmake
put 644 "$libdir/pkgconfig" "$work/hakmem.pc"
put 644 include "$root"/include/{hakmem.h,hakmem_pmr.hpp}
put 755 bin "$built/hakmem"
put 644 share/man/man1 "$root/docs/hakmem.1"
put 644 share/doc/hakmem "$root"/LICENSE-{APACHE,MIT}
echo "Installed hakmem in ${destination:-/}"
