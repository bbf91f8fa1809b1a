#!/usr/bin/env bash
# Races settings of hakmem on the Mixed benchmark. The first arm is the baseline.
# Usage: ab_mixed.sh --arm SETTINGS --arm SETTINGS [other options of `hakmem compare`]
# ITERS and WS size the benchmark. MIX=split chooses the mix of half C0-C3 and half C7.
set -euo pipefail
root=$(realpath --relative-to=. "$(dirname "${BASH_SOURCE[0]}")/..")
mixed=target/bench/bench_random_mixed_${MIX:-system}
"$root/bench/build.sh" library command "$mixed"
exec "$root/target/release/hakmem" compare --throughput --counters "$@" \
  -- "$root/$mixed" "${ITERS:-20000000}" "${WS:-400}" 1
