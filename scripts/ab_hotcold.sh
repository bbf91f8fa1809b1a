#!/usr/bin/env bash
# The free split, off against on. Options go to `hakmem compare`.
exec "$(dirname "${BASH_SOURCE[0]}")/ab_mixed.sh" \
  --arm HAKMEM_FREE_TINY_FAST_HOTCOLD=0 --arm HAKMEM_FREE_TINY_FAST_HOTCOLD=1 "$@"
