#!/usr/bin/env bash
# Counts hakmem's atomic read-modify-writes for each 1,000 calls of some rows. Needs valgrind.
set -euo pipefail
# shellcheck source=bench/callgrind.sh
source "$(dirname "${BASH_SOURCE[0]}")/callgrind.sh"

echo "| row | on a shard's lock | on process-wide lines |"
echo '|---|---|---|'
for row in 'tiny-many small' 'trees large' 'mid large' 'inheritance large 64' 'producer large' \
  'producer large 64' 'short-threads small' 'short-threads large 64' 'buffers small'; do
  read -r -a arguments <<<"$row"
  count Ir,Ge --collect-bus=yes "$root/target/bench/patterns" "${arguments[@]}" >"$scratch/counts"
  # Each operation of a row is one allocation and one free.
  operations=$(sed -n 's/.*iter=\([0-9]*\).*/\1/p' "$scratch/output")
  awk -v row="$row" -v thousands=$((2 * operations / 1000)) '
    /hakmem::slabs::(refill|flush|with_shard|drain_depots)/ { shard += $2; next }
    /hakmem::|libhakmem/ { shared += $2 }
    END { printf "| %s | %.2f | %.2f |\n", row, shard / thousands, shared / thousands }
  ' "$scratch/counts"
done
