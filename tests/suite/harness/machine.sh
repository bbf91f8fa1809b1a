#!/bin/sh
# machine.sh DIRECTORY COMMAND...: inside the namespace that machine.rs made, puts the fake files
# in place and becomes the command.
set -eu
mount --no-mtab --bind "$1/cgroup" /sys/fs/cgroup
mount --no-mtab --bind "$1/transparent_hugepage" /sys/kernel/mm/transparent_hugepage
mount --no-mtab --bind "$1/groups" "/proc/$$/cgroup"
shift
exec "$@"
