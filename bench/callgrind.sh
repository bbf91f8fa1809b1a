# shellcheck shell=bash
# Sourced by the scripts that count with callgrind. Its counts are exact, on any machine.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
"$root/bench/build.sh" library command workloads
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Usage: count EVENTS [CALLGRIND_OPTION...] COMMAND...
# Runs the command on hakmem, and prints a line for each function: the counts of the
# comma-separated events, then its name. The command's output goes to $scratch/output.
count() {
  local events=$1
  shift
  LD_PRELOAD=$root/target/release/libhakmem.so valgrind --quiet --tool=callgrind \
    --callgrind-out-file="$scratch/profile" "$@" >"$scratch/output"
  callgrind_annotate --show="$events" --show-percs=no --threshold=100 --auto=no "$scratch/profile" |
    sed -n -E '/^ *[0-9][0-9,. ]* [^ ]*:/ { s/,//g; s/ \. / 0 /g; s/ \. / 0 /g; p }'
}
