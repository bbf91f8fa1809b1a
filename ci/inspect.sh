#!/usr/bin/env bash
# Looks into running processes with `hakmem stats`, `trim` and `profile`, and runs docs/examples.
# Needs Debian's curl, golang-go, gunicorn, jq and prometheus. Usage: ci/inspect.sh [CHECK...]
set -euo pipefail
# shellcheck source=ci/support/checks.sh
source "$(dirname "$0")/support/checks.sh"
require curl go gunicorn jq promtool unshare

cargo build --quiet --release -p hakmem-cli --manifest-path "$root/Cargo.toml"
cargo build --quiet --example service --manifest-path "$root/Cargo.toml"
built=${CARGO_TARGET_DIR:-$root/target}
cp "$built/release/hakmem" "$built/debug/examples/service" "$scratch"
PATH=$scratch:$PATH
examples=$root/docs/examples
for program in subject impostor; do
  "${CC:-cc}" -O2 -g -fno-builtin -pthread "$root/ci/inspect/$program.c" -o "$scratch/$program"
done
guilty_line=subject.c:$(grep -n 'the guilty line' "$root/ci/inspect/subject.c" | cut -d : -f 1)

# Runs the command $1... until it succeeds, for up to ten seconds.
eventually() {
  for _ in {1..200}; do
    if "$@"; then return; fi
    sleep 0.05
  done
  die "never came true: $*"
}

# Starts a command, which lives until the check ends, and sets `pid`. Its stderr goes to `log`.
spawn() {
  : >log
  "$@" 2>log &
  pid=$!
  started+=("$pid")
  trap 'kill -KILL "${started[@]}" 2>/dev/null || true' EXIT
}

# Like `spawn`, for a program that creates the file `ready`.
start() {
  rm -f ready
  spawn "$@"
  eventually test -e ready
}

start_subject() {
  start env LD_PRELOAD="$library" "${@:2}" subject "$1"
}

# Runs the command $3..., which must exit with the status $1 and print one line, which matches $2.
expect_one_line() {
  local status=0
  "${@:3}" >said 2>&1 || status=$?
  expect_line said "$2"
  expect_same "$status $(wc -l <said)" "$1 1"
}

# Checks that the profile heap.gz, and the list in `summary`, lead to the subject's leak.
expect_the_leak() {
  gzip --test heap.gz
  go tool pprof -top -lines heap.gz >top
  expect_line top '^File: subject$'
  expect_line top "(9[0-9.]+|100)%( +[^ ]+){3} +inlined_leak .*/$guilty_line( |$)"
  grep -m 1 -A 2 ' blocks$' summary | xargs >first
  expect_line first "blocks inlined_leak [^ ]*/$guilty_line leak "
}

# Runs `hakmem profile` on the subject, with these options.
find_the_leak() {
  hakmem profile "$pid" -o heap.gz --seconds 0.3 --rate 16K "$@" 2>summary
  expect_the_leak
}

resident_kib() {
  awk '/^RssAnon/ { print $2 }' "/proc/$pid/status"
}

has_trimmed() {
  (($(resident_kib) < 12000))
}

check_stats_shows_totals_bins_and_threads() {
  start_subject busy
  sleep 0.1
  hakmem stats "$pid" >shown
  expect_line shown '^live +1[0-9][0-9]\.[0-9]+ MiB'
  expect_line shown '^(cached|dirty|resident) +[0-9.]+ .?i?B'
  expect_line shown '^[0-9]+ B +[0-9.]+ .?i?B +[0-9.]+ .?i?B +[0-9]+%$'
  # The busiest thread comes first, and its name cannot drive the terminal.
  grep -A 1 '^threads' shown >busiest
  expect_line busiest '^[0-9]+ a "b\\\?\[2J +[0-9,]{5,} '
  expect_line shown '^[0-9]+ idler +(8,9[0-9]{2}|9,[0-9]{3}|10,00[0-9]) +[0-9]'
}

check_json_has_the_keys_of_the_exit_report() {
  local keys='[paths | map(strings)] | unique'
  for setting in 0 json; do
    start_subject busy HAKMEM_STATS=$setting
    hakmem stats "$pid" --json | jq -c "$keys" >"keys.$setting"
  done
  preloaded HAKMEM_STATS=json sort /dev/null 2>&1 | jq -c "$keys" | diff - keys.json
  expect_line keys.0 '\["bins","unused"\].*\["bytes","live"\].*\["threads","cached"\]'
}

check_promtool_accepts_the_metrics() {
  start_subject busy
  hakmem stats "$pid" --prometheus >scraped
  promtool check metrics <scraped
  expect_line scraped "^hakmem_live_bytes\{pid=\"$pid\"\} 1[0-9]{8}$"
  expect_line scraped '^hakmem_thread_allocations_total\{.*name="a \\"b\\\\\?\[2J"\} [1-9]'
}

check_watch_plots_until_the_process_ends() {
  start_subject busy
  (sleep 1.5 && kill "$pid") &
  expect_refusal 'has ended' hakmem stats "$pid" --watch >shown
  expect_line shown '^live .* ▁█ '
  expect_line shown 'allocations/s'
}

check_all_three_need_only_the_allocators_system_calls() {
  start_subject sandboxed HAKMEM_PURGE=never
  (($(resident_kib) > 30000))
  hakmem trim "$pid" >said
  expect_line said "^process $pid gave back [23][0-9]\.[0-9]+ MiB$"
  has_trimmed
  find_the_leak
  hakmem stats "$pid"
}

check_a_sleeper_gets_one_line_and_trims_when_it_wakes() {
  start_subject asleep HAKMEM_PURGE=never
  expect_one_line 1 'is asleep.*trim at its next tick' hakmem trim "$pid" --timeout 0.1
  expect_one_line 1 'is asleep.*answers at its next tick' hakmem stats "$pid" --timeout 0.1
  expect_one_line 1 'is asleep.*no profile was started' hakmem profile "$pid" --timeout 0.1 -o heap.gz
  [[ ! -e heap.gz ]]
  (($(resident_kib) > 30000))
  kill -USR1 "$pid"
  eventually has_trimmed
  expect_one_line 2 'has recorded no profile' hakmem profile "$pid" --seconds 0 -o heap.gz
}

check_the_background_thread_answers_for_a_sleeper() {
  start_subject asleep HAKMEM_PURGE=never HAKMEM_BACKGROUND=1
  hakmem trim "$pid"
  has_trimmed
}

check_a_profile_outlasts_a_sleep() {
  start_subject asleep
  kill -USR1 "$pid"
  (sleep 0.4 && kill -USR1 "$pid") &
  expect_refusal 'asleep.*--seconds 0' hakmem profile "$pid" --seconds 0.7 --rate 16K --timeout 0.3 -o heap.gz
  kill -USR1 "$pid"
  hakmem profile "$pid" --seconds 0 -o heap.gz 2>summary
  expect_the_leak
}

# Prints the bytes allocated, by the profile that the process has now.
allocated() {
  hakmem profile "$pid" --seconds 0 -o now.gz 2>/dev/null
  go tool pprof -top -unit=B -sample_index=alloc_space now.gz | sed -En 's/.* of ([0-9]+)B total/\1/p'
}

check_sampling_ends_with_the_command_even_if_that_is_killed() {
  start_subject busy
  local subject=$pid
  spawn hakmem profile "$pid" --seconds 0.3 -o heap.gz
  eventually grep -q recording log
  kill -KILL "$pid"
  pid=$subject
  sleep 2
  # The subject allocates at most 220 MB a second.
  local bytes
  bytes=$(allocated)
  ((bytes > 0 && bytes < 100000000))
  find_the_leak
  expect_same "$(sleep 0.1 && allocated)" ''
}

check_a_signal_ends_the_recording_and_one_command_records_at_a_time() {
  start_subject busy
  local subject=$pid
  spawn hakmem profile "$pid" --seconds 600 --rate 16K -o heap.gz
  eventually grep -q recording log
  expect_one_line 2 'another such command' hakmem profile "$subject" --timeout 0.2 -o other.gz
  for _ in {1..8}; do hakmem stats "$subject" --json >>answers & done
  eventually awk 'END { exit NR != 8 }' answers
  kill -TERM "$pid"
  wait "$pid"
  mv log summary
  expect_the_leak
}

check_a_process_keeps_its_own_profile() {
  start_subject busy HAKMEM_HEAP_PROFILE=heap
  hakmem profile "$pid" -o heap.gz 2>summary
  expect_line summary 'runs its own profile'
  expect_line summary '^100.00 MiB in 1 block'
  (($(allocated) < $(sleep 0.2 && allocated)))
}

check_every_mode_can_be_profiled_while_it_runs() {
  for setting in HAKMEM_PROFILE={FAST,LEAN,DEBUG} HAKMEM_TINY_HEADER_{MODE=LIGHT,HOTFULL=0} \
    HAKMEM_FREE_TINY_FAST_HOTCOLD=0; do
    start_subject busy "$setting"
    find_the_leak
    kill "$pid"
  done
}

check_a_process_whose_main_thread_has_ended() {
  start_subject headless
  eventually grep -q zombie "/proc/$pid/status"
  find_the_leak
}

check_a_process_in_other_pid_and_mount_namespaces() {
  mkdir inside
  # shellcheck disable=SC2016
  start unshare --map-root-user --pid --mount-proc --kill-child sh -c \
    'mount -t tmpfs none inside && cp "$@" inside && LD_PRELOAD=inside/${2##*/} exec inside/subject busy' \
    sh "$scratch/subject" "$library"
  pid=$(pgrep -P "$pid")
  find_the_leak
  hakmem stats "$pid" >shown
  expect_line shown "^$(basename "$(dirname "$(grep -l idler /proc/"$pid"/task/*/comm)")") idler "
}

check_each_obstacle_gets_one_line() {
  expect_one_line 2 'there is no process 4194304$' hakmem stats 4194304
  start subject asleep
  expect_one_line 2 'does not use hakmem' hakmem trim "$pid"
  start impostor 999 ''
  expect_one_line 2 'another version of hakmem' hakmem stats "$pid"
  start_subject private
  # In a user namespace of its own, not even root has rights over the process.
  expect_one_line 2 'no permission' unshare --user hakmem stats "$pid"
  start_subject busy
  expect_one_line 2 'cannot write absent/heap.gz' hakmem profile "$pid" -o absent/heap.gz
  expect_one_line 2 'has hakmem in libhakmem.so, not in other' hakmem stats "$pid" --copy other
  for option in --rate={0,-1,2T,lots} --seconds={-1,nan,1e99,soon}; do
    expect_refusal 'expected (a size|seconds)' hakmem profile "$pid" -o heap.gz "$option"
  done
  find_the_leak --copy libhakmem.so
}

check_a_damaged_answer_gets_one_line() {
  echo earlier >heap.gz
  start impostor 1 '{"bytes": "neither statistics nor a profile"}'
  expect_one_line 2 "not hakmem's statistics" hakmem stats "$pid" --json
  expect_one_line 2 'not a profile' hakmem profile "$pid" --seconds 0 -o heap.gz
  expect_same "$(cat heap.gz)" earlier
  start impostor 1 '' 4096 0xffffffffffff
  expect_one_line 2 'more than 1 GiB' hakmem stats "$pid"
  start impostor 1 '' 0 8
  expect_one_line 2 'cannot use the memory' hakmem trim "$pid"
}

# Starts a server that prints its address, and sets `url`.
serve() {
  spawn "$@"
  eventually grep -Eq '127.0.0.1:[0-9]+' log
  url=http://$(grep -Eo -m 1 '127.0.0.1:[0-9]+' log)
}

# Fetches the pages that match the pattern $1, as fast as it can.
fetch() {
  curl --silent --noproxy '*' "$url/$1"
}

expect_the_example_works() {
  fetch '[1-3]' >pages
  expect_same "$(uniq -c pages | xargs)" '3 this page allocated 1048576 bytes'
  PPROF_TMPDIR=. go tool pprof -top -cum -unit=B "$url/debug/pprof/heap" >top
  expect_line top ' 3145728B +[0-9.]+% +(service::)?remember$'
}

check_the_example_in_c() {
  "${CC:-cc}" -Wall -Wextra -Werror -g -I "$root/include" "$examples/service.c" "$library" -o service
  ln -s "$library" libhakmem.so.0
  serve env LD_LIBRARY_PATH=. ./service
  expect_the_example_works
}

check_the_example_in_rust_alone_and_beside_the_library() {
  for preload in '' "$library"; do
    serve env LD_PRELOAD="$preload" service
    expect_the_example_works
    local server=$pid
    spawn curl --silent --noproxy '*' --rate 200/s "$url/[1-2000]" >/dev/null
    hakmem profile "$server" -o heap.gz 2>summary
    expect_line summary '^    service::remember .*/service.rs:15$'
  done
  expect_line summary 'asking the copy in service; --copy chooses among service, libhakmem.so'
}

check_the_walk_through_finds_its_leak() {
  cp "$examples"/leak/* .
  "${CC:-cc}" -O2 -g -shared -fPIC greet.c -o libgreet.so
  serve env LD_PRELOAD="$library" gunicorn --bind 127.0.0.1:0 app:app
  expect_same "$(fetch ada)" 'Hello, Ada'
  local worker
  worker=$(pgrep -P "$pid")
  started+=("$worker")
  spawn curl --silent --noproxy '*' "$url/?[1-1000000]" >/dev/null
  hakmem profile "$worker" --seconds 1 --rate 4K -o heap.gz 2>summary
  grep -m 1 -A 2 ' blocks$' summary | xargs >first
  expect_line first 'blocks capitalise [^ ]*/greet.c:9 greet [^ ]*/greet.c:17$'
}

run_checks "$@"
