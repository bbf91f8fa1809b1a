#!/usr/bin/env bash
# Builds a Debian package for this machine, and prints its path. Needs dpkg-dev.
set -euo pipefail

usage="usage: [MAINTAINER='Name <address>'] $0 [OUTPUT_DIRECTORY]"
case $#:${1:-} in
1:-h | 1:--help) echo "$usage" && exit ;;
0: | 1:[!-]*) ;;
*) echo "$usage" >&2 && exit 1 ;;
esac

root=$(cd "$(dirname "$(readlink -f "$0")")/.." && pwd)
output=$(realpath -m "${1:-${CARGO_TARGET_DIR:-$root/target}/debian}")
architecture=$(dpkg --print-architecture)
libdir=lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
stage=$work/debian/hakmem
# The project has no address, and a package must name one. This domain is reserved for that.
maintainer=${MAINTAINER:-The hakmem developers <nobody@hakmem.invalid>}

umask 022
DESTDIR=$stage LIBDIR=$libdir "$root/scripts/install.sh" /usr >&2
cd "$stage"
gzip -9n usr/share/man/man1/hakmem.1
library=$(echo "usr/$libdir"/libhakmem.so.*)
strip --remove-section=.comment usr/bin/hakmem "$library"
# The copyright file stands in for them.
rm usr/share/doc/hakmem/LICENSE-*
cat - "$root/LICENSE-MIT" >usr/share/doc/hakmem/copyright <<END
hakmem is offered under the Apache License 2.0 (/usr/share/common-licenses/Apache-2.0) or, at
your option, under the license below.

END

field() {
  sed -n "s/^$1: //p" "usr/$libdir/pkgconfig/hakmem.pc"
}

gzip -9n <"$root/CHANGELOG.md" >usr/share/doc/hakmem/NEWS.gz
gzip -9n >usr/share/doc/hakmem/changelog.gz <<END
hakmem ($(field Version)) unstable; urgency=medium

  * NEWS.gz lists the changes.

 -- $maintainer  $(date --rfc-email --utc --date="@${SOURCE_DATE_EPOCH:-$EPOCHSECONDS}")
END

mkdir DEBIAN
# dpkg-shlibdeps runs only in a source tree.
touch "$work/debian/control"
depends=$(cd "$work" && dpkg-shlibdeps -O "$stage"/{usr/bin/hakmem,"$library"})
cat >DEBIAN/control <<END
Package: hakmem
Version: $(field Version)
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk usr | cut -f 1)
Depends: ${depends#shlibs:Depends=}
Section: libs
Priority: optional
Description: $(field Description | sed 's/^A //')
 A replacement for malloc, to preload or to link: the shared and static
 libraries, their header, and the hakmem command.
END
echo "libhakmem ${library##*.so.} hakmem (>= $(field Version))" >DEBIAN/shlibs
echo 'activate-noawait ldconfig' >DEBIAN/triggers
find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums

package=$output/hakmem_$(field Version)_$architecture.deb
mkdir -p "$output"
dpkg-deb --root-owner-group --build . "$package" >&2
echo "$package"
