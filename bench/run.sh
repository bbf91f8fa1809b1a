#!/usr/bin/env bash
# Gets the rivals, builds everything and runs the benchmark suite. --help lists the options.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
peers=$("$root/scripts/peers.sh")
"$root/bench/build.sh"
exec "$root/target/release/hakmem-bench" --root "$root" --peers "$peers" "$@"
