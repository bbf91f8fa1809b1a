#!/usr/bin/env bash
# Larson mode, off against on. Options go to `hakmem compare`.
exec "$(dirname "${BASH_SOURCE[0]}")/ab_mixed.sh" \
  --arm HAKMEM_TINY_LARSON_FIX=0 --arm HAKMEM_TINY_LARSON_FIX=1 "$@"
