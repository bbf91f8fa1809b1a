#!/usr/bin/env bash
# Counts hakmem's atomic read-modify-writes for each 1,000 calls of some rows. Needs valgrind.
# Usage: atomics.sh [ROW...], such as 'producer large 64'.
set -euo pipefail
# shellcheck source=bench/callgrind.sh
source "$(dirname "${BASH_SOURCE[0]}")/callgrind.sh"

(($#)) || set -- 'tiny-many small' 'trees large' 'mid large' 'inheritance large 64' 'producer large' \
  'producer large 64' 'short-threads small' 'short-threads large 64' 'buffers small' 'buffers large'

# The functions that write to a line that the whole process shares. None of them is inlined.
shared='with_history|take_benefit|Budget::resize|start_tour|catch_up|add_segment|Directory|pool::(un)?map'
shared+='|open_shard|epoch::|read_once|once_cell|vanished_threads|mailbox'

echo "| row | on the lines of one cache, shard or arena | on process-wide lines |"
echo '|---|---|---|'
for row; do
  read -r -a arguments <<<"$row"
  count Ir,Ge --collect-bus=yes "$root/target/bench/patterns" "${arguments[@]}" >"$scratch/counts"
  # Each operation of a row is one allocation and one free.
  operations=$(sed -n 's/.*iter=\([0-9]*\).*/\1/p' "$scratch/output")
  awk -v row="$row" -v shared="$shared" -v thousands=$((2 * operations / 1000)) '
    /hakmem/ { if ($0 ~ shared) wide += $2; else own += $2 }
    END { printf "| %s | %.2f | %.2f |\n", row, own / thousands, wide / thousands }
  ' "$scratch/counts"
done
