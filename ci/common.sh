# shellcheck shell=bash
# Sourced by the scripts that run real programs: builds the library, and compares a program's
# output on it with its output on glibc. TEST_LIBRARY names another library to use instead.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [[ -z ${TEST_LIBRARY:-} ]]; then
  cargo build --quiet --release -p hakmem-preload --manifest-path "$root/Cargo.toml"
  TEST_LIBRARY=${CARGO_TARGET_DIR:-$root/target}/release/libhakmem.so
fi
# A copy, so that a rebuild cannot change the library under a running program.
library=$scratch/$(basename "$TEST_LIBRARY")
cp "$TEST_LIBRARY" "$library"
failures=0

die() {
  echo "$0: $*" >&2
  exit 1
}

require() {
  for program in "$@"; do
    command -v "$program" >/dev/null || die "$program is not installed"
  done
}

# Prints the file that serves malloc to a program, by the loader's own account.
malloc_of() {
  LD_DEBUG=bindings LD_BIND_NOW=1 "$@" 2>&1 >/dev/null |
    sed -n "s/.*binding file .* to \(.*\) \[0\]: normal symbol \`malloc'.*/\1/p" | tail -n 1
}

# Runs a command with the allocator under comparison, and ends it if it hangs.
preloaded() {
  timeout --kill-after=10 "${TIME_LIMIT:-600}" env LD_PRELOAD="$preload" "$@"
}

# Calls the function $1 in an empty directory, with the allocator $3, and saves its output as $2.
record() {
  local directory=$scratch/$1.$2 preload=$3
  mkdir "$directory"
  (
    set -e
    cd "$directory"
    "$1"
  ) >"$directory.out" 2>"$directory.err"
}

# Calls the function $1 on glibc and on the library. Both must succeed, and print the same.
compare() {
  local results=$scratch/$1 problem=
  # Not `record || ...`, which would turn off `set -e` inside the function.
  set +e
  record "$1" glibc libc.so.6
  local on_glibc=$?
  record "$1" hakmem "$library"
  local on_library=$?
  set -e

  if ((on_glibc != 0)) || [[ ! -s $results.glibc.out ]]; then
    problem="does not work on glibc"
  elif ((on_library != 0)); then
    problem="exit status $on_library"
  elif ! diff "$results.glibc.out" "$results.hakmem.out" | head -n 20; then
    problem="the output differs"
  elif grep -q '^hakmem: ' "$results.hakmem.err"; then
    problem="hakmem complained"
  fi

  if [[ -z $problem ]]; then
    echo "ok      $1"
  else
    echo "FAILED  $1: $problem"
    tail -n 20 "$results".*.err
    failures=$((failures + 1))
  fi
}

compare_all() {
  for name in "$@"; do
    [[ $(type -t "check_$name") == function ]] || die "there is no check named $name"
  done
  # The loader only warns about a preload that it cannot use.
  [[ $(malloc_of env LD_PRELOAD="$library" sort /dev/null) == "$library" ]] ||
    die "$TEST_LIBRARY does not serve malloc when preloaded"
  for name in "$@"; do
    compare "check_$name"
  done
  ((failures == 0))
}
