#!/usr/bin/env bash
# Runs the shadow model, and reclaiming against allocation, fork and thread exit, with one new seed
# after another. It prints each so that a failure can be repeated, and starts none after SECONDS.
# Usage: ci/soak.sh [SECONDS [FIRST_SEED]]
set -euo pipefail
cd "$(dirname "$0")/.."

export SOAK_SECONDS=${1:-120} SOAK_SEED=${2:-$RANDOM}
if [[ ! "$SOAK_SECONDS $SOAK_SEED" =~ ^[1-9][0-9]{0,8}\ [0-9]{1,9}$ ]]; then
  echo "usage: $0 [SECONDS [FIRST_SEED]], whole numbers of up to nine digits, SECONDS above 0" >&2
  exit 2
fi
exec cargo test -p hakmem-tests -- --ignored --nocapture --exact shadow_model::soak
