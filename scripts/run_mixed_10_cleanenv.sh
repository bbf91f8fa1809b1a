#!/usr/bin/env bash
# Runs the Mixed benchmark ten times with no environment but the caller's HAKMEM_* variables.
# RUNS, ITERS, WS and BENCH_BIN replace the defaults below.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

runs=${RUNS:-10}
if [[ ! $runs =~ ^[[:space:]]*0*([1-9][0-9]{0,3})[[:space:]]*$ ]]; then
  echo "RUNS must be a whole number from 1 to 9999, not '$runs'" >&2
  exit 2
fi
runs=${BASH_REMATCH[1]}
program=${BENCH_BIN:-$root/target/bench/bench_random_mixed_hakmem}
arguments=("${ITERS:-20000000}" "${WS:-400}" 1)

settings=()
for name in "${!HAKMEM_@}"; do settings+=("$name=${!name}"); done

"$root/bench/build.sh" mixed
echo "command: $program ${arguments[*]}"
echo "settings: ${settings[*]:-none}"

# Nothing else runs while Mixed does, and a failed run ends the script before any statistics.
output=$(
  for ((run = 0; run < runs; run++)); do
    env -i "${settings[@]}" "$program" "${arguments[@]}" || exit
  done
)
"$root/target/release/summarize" <<<"$output"
