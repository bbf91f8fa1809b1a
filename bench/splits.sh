#!/usr/bin/env bash
# Explains the A/Bs of the two splits. Needs valgrind. Options go to `hakmem compare`.
#
# A switch reaches its off arm through the hot function's first steps and a jump. Each race here
# has a third arm, a build that enters the off arm directly, which shows what that detour costs.
set -euo pipefail
# shellcheck source=bench/callgrind.sh
source "$(dirname "${BASH_SOURCE[0]}")/callgrind.sh"

race() {
  local switch=$1 feature=$2
  shift 2
  cargo build --quiet --release --manifest-path "$root/preload/Cargo.toml" --features "$feature" \
    --target-dir "$root/target/splits"
  cp "$root/target/splits/release/libhakmem.so" "$scratch/$feature.so"
  "$root/scripts/ab_mixed.sh" --arm "$switch=0" --arm "$scratch/$feature.so" --arm "$switch=1" "$@"
}

race HAKMEM_TINY_HEADER_HOTFULL enter-unified "$@"
race HAKMEM_FREE_TINY_FAST_HOTCOLD enter-monolithic "$@"
MIX="split" race HAKMEM_FREE_TINY_FAST_HOTCOLD enter-monolithic "$@"

echo "| mix | HOTCOLD | free's share of the instructions | simulated branch misses: in free | in all |"
echo '|---|---|---|---|---|'
for mix in system split; do
  for value in 0 1; do
    HAKMEM_FREE_TINY_FAST_HOTCOLD=$value count Ir,Bcm,Bim --branch-sim=yes \
      "$root/target/bench/bench_random_mixed_$mix" 1000000 400 1 |
      awk -v mix="${mix/system/Mixed}" -v value="$value" '
        { instructions += $1; misses += $2 + $3 }
        $4 ~ /:(free$|hakmem::entry::free::)/ { in_free += $1; free_misses += $2 + $3 }
        END { printf "| %s | %d | %.0f%% | %d | %d |\n", mix, value, 100 * in_free / instructions, free_misses, misses }'
  done
done
