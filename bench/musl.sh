#!/usr/bin/env bash
# Races hakmem against musl's own malloc, in programs that are built for musl: Mixed, and two rows
# with threads. Prints a Markdown table of the medians of RUNS (10) alternating runs.
set -euo pipefail
# shellcheck source=ci/common.sh
source "$(dirname "$0")/../ci/common.sh"
# shellcheck source=ci/support/musl.sh
source "$root/ci/support/musl.sh"

runs=${RUNS:-10}
[[ $runs =~ ^[1-9][0-9]{0,3}$ ]] || die "RUNS must be a whole number from 1 to 9999, not '$runs'"
target_musl x86_64 musl-gcc
build_library
make --silent -C "$root" --file bench/Makefile CC=musl-gcc OUT="$scratch" \
  "$scratch"/{bench_random_mixed_system,patterns} >&2
"$root/bench/build.sh" tools

# Prints the median of the throughputs in the file $1, in millions a second.
median() {
  "$root/target/release/summarize" <"$1" |
    awk '$1 == "run" || $1 == "median" { figure = $1 == "run" ? $5 : $3 } END { print figure / 1e6 }'
}

# Prints the row named $1, for the command $2... The program checks who serves its malloc.
row() {
  rm -f "$scratch"/{musl,hakmem}
  for ((run = 0; run <= runs; run++)); do
    env -i BENCH_ALLOCATOR=/lib/ld-musl-x86_64.so.1 "${@:2}" >>"$scratch/musl"
    env -i LD_PRELOAD="$built/libhakmem.so" "${@:2}" >>"$scratch/hakmem"
    # The first run only warms the machine.
    ((run > 0)) || rm "$scratch"/{musl,hakmem}
  done
  awk -v name="$1" -v musl="$(median "$scratch/musl")" -v hakmem="$(median "$scratch/hakmem")" \
    'BEGIN { printf "| %s | %.1f | %.1f | %.1fx |\n", name, musl, hakmem, hakmem / musl }'
}

echo '| row | musl, M ops/s | hakmem, M ops/s | ratio |'
echo '|---|---|---|---|'
row Mixed "$scratch/bench_random_mixed_system" 20000000 400 1
row 'inheritance small, 2 threads' "$scratch/patterns" inheritance small
row 'producer small, 2 threads' "$scratch/patterns" producer small
