#!/usr/bin/env bash
# Builds the benchmarks into target/bench/, and the library and tools that they need.
# Usage: build.sh [TARGET...], with the targets of bench/Makefile. The default is all of them.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
mkdir -p target/bench
exec make --silent --file bench/Makefile "$@" >&2
