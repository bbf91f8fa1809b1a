#!/usr/bin/env bash
# Compares private heaps with mimalloc's and with bumpalo, and prints a Markdown table.
#
#   bench/heaps/run.sh MIMALLOC_SO [PATTERN]
#
# scripts/peers.sh builds the newest mimalloc. PATTERN picks rows, and RUNS (5) sets the runs of each
# arm, which take turns. bumpalo gets its chunks from hakmem's malloc.
set -euo pipefail
mimalloc=$(realpath "${1:?usage: $0 MIMALLOC_SO [PATTERN]}")
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
out=$PWD/target/heaps
hakmem=$PWD/target/release/libhakmem.so

cargo build --quiet --locked --release -p hakmem-preload
cargo build --quiet --locked --release --manifest-path bench/heaps/Cargo.toml --target-dir "$out"
build() { cc -O2 -fno-builtin -fno-plt -Iinclude bench/heaps/shapes.c -o "$out/$1" "${@:2}"; }
build hakmem "$hakmem"
build mimalloc -DMIMALLOC "$mimalloc"
build bumpalo -DBUMPALO "$out/release/libbump.so"

run() {
  local library=$hakmem
  [[ $1 != mimalloc ]] || library=$mimalloc
  LD_PRELOAD=$library "$out/$1" "${@:2}"
}

median() { tr ' ' '\n' <<<"$1" | sort -g | awk 'NF { all[++n] = $1 } END { print all[int((n + 1) / 2)] }'; }

echo '| shape | blocks | sizes | heaps | hakmem | mimalloc | bumpalo | mimalloc / hakmem |'
echo '|---|--:|--:|--:|--:|--:|--:|--:|'
grep -E "${2:-.}" <<'ROWS' |
request 1000 256 1
request 1000 1024 1
request 1000 8192 1
request 100000 256 1
request 200 512 1
request 20 256 1
request 20 1024 1
churn 1000 256 1
churn 1000 1024 1
churn 100000 256 1
churn 1000 8192 1
churn 4000 256 4
churn 64000 256 256
memory 4 256 10000
memory 4 1024 10000
ROWS
  while read -r shape blocks size heaps; do
    declare -A figures=()
    arms=(hakmem mimalloc)
    [[ $shape == churn ]] || arms+=(bumpalo)
    for _ in $(seq "${RUNS:-5}"); do
      for arm in "${arms[@]}"; do figures[$arm]+=" $(run "$arm" "$shape" "$blocks" "$size" "$heaps")"; done
    done
    for arm in "${arms[@]}"; do figures[$arm]=$(median "${figures[$arm]}"); done
    ratio=$(awk "BEGIN { printf \"%.2f\", ${figures[mimalloc]} / ${figures[hakmem]} }")
    echo "| $shape | $blocks | 16-$size | $heaps | ${figures[hakmem]} | ${figures[mimalloc]} |" \
      "${figures[bumpalo]:--} | $ratio |"
  done
