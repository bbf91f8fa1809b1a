#!/usr/bin/env bash
# The allocation split, off against on. Options go to `hakmem compare`.
exec "$(dirname "${BASH_SOURCE[0]}")/ab_mixed.sh" \
  --arm HAKMEM_TINY_HEADER_HOTFULL=0 --arm HAKMEM_TINY_HEADER_HOTFULL=1 "$@"
