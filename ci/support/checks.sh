# shellcheck shell=bash
# Sourced by the scripts that are a list of pass-or-fail checks, each a function `check_NAME`.

# shellcheck source=ci/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

# Ends a check unless the file $1 has a line that matches the extended regular expression $2.
expect_line() {
  grep -Eq -- "$2" "$1" || die "nothing matches '$2' in: $(head -n 40 "$1")"
}

expect_no_line() {
  [[ -f $1 ]] || die "there is no $1"
  if grep -E -- "$2" "$1"; then die "'$2' should not match in $1"; fi
}

expect_same() {
  [[ $1 == "$2" ]] || die "got '$1', expected '$2'"
}

# Runs the command $2..., which must fail with a message that matches $1.
expect_refusal() {
  if "${@:2}" 2>refusal; then die "should have failed: ${*:2}"; fi
  expect_line refusal "$1"
}

# Runs the checks named, or else all, each in an empty directory. Fails if any of them does.
run_checks() {
  local name names=("$@") status
  (($#)) || mapfile -t names < <(compgen -A function check_ | cut -c7-)
  for name in "${names[@]}"; do
    [[ $(type -t "check_$name") == function ]] || die "there is no check named $name"
    # Not `record || ...`, which would turn off `set -e` inside the check.
    set +e
    record "check_$name" hakmem "$library"
    status=$?
    set -e
    if ((status == 0)); then
      echo "ok      $name"
    else
      echo "FAILED  $name: exit status $status"
      tail -n 40 "$scratch/check_$name".hakmem.{out,err}
      failures=$((failures + 1))
    fi
  done
  echo "$((${#names[@]} - failures)) passed, $failures failed"
  ((failures == 0))
}
