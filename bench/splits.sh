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
  "$root/scripts/ab_mixed.sh" --arm "$switch=0" --arm "$scratch/$feature.so,$switch=0" --arm "$switch=1" "$@"
}

race HAKMEM_TINY_HEADER_HOTFULL enter-unified "$@"
race HAKMEM_FREE_TINY_FAST_HOTCOLD enter-monolithic "$@"
MIX="split" race HAKMEM_FREE_TINY_FAST_HOTCOLD enter-monolithic "$@"

# Prints the instructions and the simulated branch misses of the mix $1. The rest goes to callgrind.
totals() {
  count Ir,Bcm,Bim --branch-sim=yes "${@:2}" "$root/target/bench/bench_random_mixed_$1" 1000000 400 1 |
    awk '{ instructions += $1; misses += $2 + $3 } END { print instructions, misses }'
}

echo "| mix | HOTCOLD | free's share of the instructions | simulated branch misses: in free | in all |"
echo '|---|---|---|---|---|'
for mix in system split; do
  for value in 0 1; do
    export HAKMEM_FREE_TINY_FAST_HOTCOLD=$value
    # The toggle counts free with all that it calls, whatever their names.
    { totals $mix --toggle-collect=free && totals $mix; } | xargs |
      awk -v mix="${mix/system/Mixed}" -v value="$value" '
        { printf "| %s | %d | %.0f%% | %d | %d |\n", mix, value, 100 * $1 / $3, $2, $4 }'
  done
done
