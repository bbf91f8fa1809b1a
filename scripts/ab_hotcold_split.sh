#!/usr/bin/env bash
# The free split on the mix of half C0-C3 and half C7. Options go to `hakmem compare`.
MIX="split" exec "$(dirname "${BASH_SOURCE[0]}")/ab_hotcold.sh" "$@"
