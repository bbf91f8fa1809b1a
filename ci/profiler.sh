#!/usr/bin/env bash
# Profiles known and real programs, and reads the profiles with `go tool pprof`.
# Needs Debian's golang-go and graphviz. Usage: ci/profiler.sh [CHECK...]
set -euo pipefail
# shellcheck source=ci/support/checks.sh
source "$(dirname "$0")/support/checks.sh"
# shellcheck source=ci/profiler/frames.sh
source "$root/ci/profiler/frames.sh"
require go dot

known=$scratch/known
# No frame pointers, no debug information and no exported symbols.
flags=(-O2 -fomit-frame-pointer -fno-builtin -pthread -I "$root/include")
"${CC:-cc}" "${flags[@]}" -fPIE -pie "$root/ci/profiler/known.c" -o "$known"
"${CC:-cc}" "${flags[@]}" "$root/ci/profiler/calls.c" -o "$scratch/calls"
switches=(HAKMEM_TINY_{GUARD=1,HEADER_MODE={OFF,LIGHT},HEADER_HOTFULL=0,LARSON_FIX=1}
  HAKMEM_{FREE_TINY_FAST_HOTCOLD=0,STATS=1,PROFILE=LEAN})

# Runs `[NAME=VALUE]... COMMAND...`, which writes heap.PID.
profiled() {
  TIME_LIMIT=60 preloaded HAKMEM_HEAP_PROFILE=heap "$@"
}

# Prints "FUNCTION AMOUNT" for each function that allocates in the profile $2, by the measure $1.
amounts() {
  go tool pprof -top -unit=B -nodefraction=0 -sample_index="$1" "$2" |
    sed -En 's/^ *([1-9][0-9]*)B?( +[^ ]+){4} +(.*)/\3 \1/p'
}

# Compares the one profile with the file `expected`, allowing an error of $1 percent.
matches_expected() {
  amounts inuse_space heap.* >live
  amounts alloc_space heap.* >total
  rm heap.*
  awk -v percent="$1" '
    function compare(file, truth,  found) {
      found = amount[file, $1] + 0
      printf "%s %s: %.0f of %.0f\n", $1, file, found, truth
      if ((found - truth) ^ 2 > (truth * percent / 100) ^ 2) wrong++
      compared++
    }
    FILENAME != "expected" { amount[FILENAME, $1] = $2; next }
    { compare("live", $2); compare("total", $3) }
    END { exit wrong || !compared }' live total expected
}

check_estimates_are_within_a_tenth_for_all_sizes_and_calls() {
  profiled "$known" sizes >expected
  amounts alloc_objects heap.* >objects
  expect_line objects '^just_under_the_rate (1[89]|2[01])[0-9][0-9]$'
  matches_expected 10
}

check_estimates_are_within_a_tenth_in_threads() {
  profiled "$known" threads >expected
  matches_expected 10
}

check_estimates_hold_under_other_switches() {
  for setting in "${switches[@]}" HAKMEM_HEAP_PROFILE_SIGNAL=USR2; do
    echo "$setting"
    profiled "$setting" "$known" sizes >expected
    matches_expected 10
  done
}

check_estimates_hold_for_a_cycle_of_calls() {
  profiled HAKMEM_HEAP_PROFILE_RATE=32768 "$known" cycles >expected
  matches_expected 10
}

check_the_program_starts_stops_and_gets_the_profile() {
  for setting in HAKMEM_PROFILE=DEFAULT "${switches[@]}"; do
    preloaded "$setting" "$scratch/calls" profile >expected
    matches_expected 0
  done
}

check_blocks_of_private_heaps_count_until_they_or_their_heap_go() {
  "${CC:-cc}" "${flags[@]}" "$root/ci/profiler/heaps.c" "$library" -o program
  for setting in HAKMEM_PROFILE={DEFAULT,FAST,DEBUG}; do
    profiled "$setting" HAKMEM_HEAP_PROFILE_RATE=1000000000 ./program >expected
    matches_expected 0
  done
}

check_a_threads_bytes_are_exact() {
  for setting in HAKMEM_PROFILE=DEFAULT "${switches[@]}"; do
    preloaded "$setting" "$scratch/calls"
  done
}

check_a_rate_of_one_is_exact_and_other_low_rates_are_unbiased() {
  profiled HAKMEM_HEAP_PROFILE_RATE=1 "$known" few >expected
  matches_expected 0
  profiled HAKMEM_HEAP_PROFILE_RATE=512 "$known" few >expected
  matches_expected 10
}

check_names_need_no_pie_no_plain_path_and_no_binary_at_hand() {
  mkdir 'my programs'
  "${CC:-cc}" "${flags[@]}" -no-pie "$root/ci/profiler/known.c" -o 'my programs/a b'
  profiled HAKMEM_HEAP_PROFILE_RATE=1 'my programs/a b' few >expected
  rm -r 'my programs'
  matches_expected 0
}

check_stripped_files_keep_the_allocator_out_of_sight() {
  strip "$library" -o libhakmem.so
  strip "$known" -o stripped
  preload=$PWD/libhakmem.so profiled ./stripped sizes
  go tool pprof -top -nodefraction=0 heap.* >top
  expect_line top '(9[0-9.]+|100)%( +[^ ]+){3} +\[stripped\]$'
  expect_no_line top '%.*(hakmem|alloc$)'
}

check_the_profile_at_exit_is_a_leak_report() {
  "${CXX:-c++}" "${flags[@]}" "$root/ci/profiler/leak.cpp" -o leak
  profiled HAKMEM_HEAP_PROFILE_RATE=1 ./leak
  amounts inuse_space heap.* >live
  expect_line live '^shop::Till::forget 3145728$'
  expect_no_line live ' 5242880$|hakmem|operator new'
  amounts alloc_space heap.* >total
  expect_line total ' 5242880$'
}

check_a_forked_child_writes_its_own_file() {
  profiled "$known" forks >ids
  read -r parent_id child_id <ids
  amounts inuse_space "heap.$parent_id" >parent
  amounts inuse_space "heap.$child_id" >child
  expect_line parent '^in_parent 4194304$'
  expect_no_line parent in_child
  expect_line child '^in_parent 4194304$'
  expect_line child '^in_child 2097152$'
}

check_the_call_dumps() {
  profiled "$known" dump_by_call >expected
  matches_expected 0
  local enotsup=95 status=0
  preloaded "$known" dump_by_call || status=$?
  expect_same "$status" "$enotsup"
}

check_the_signal_dumps_at_the_next_allocation() {
  for mode in FULL OFF; do
    profiled HAKMEM_{HEAP_PROFILE_SIGNAL=usr2,TINY_HEADER_MODE=$mode} "$known" dump_by_signal >expected
    matches_expected 0
  done
}

check_an_unwritable_path_gets_one_line_and_no_failure() {
  profiled HAKMEM_HEAP_PROFILE=absent/heap "$known" few 2>message
  expect_line message "^hakmem: cannot write the heap profile /.*/absent/heap\.[0-9]+: no such directory"
  expect_same "$(wc -l <message)" 1
  local enoent=2 status=0
  profiled HAKMEM_HEAP_PROFILE=absent/heap "$known" dump_by_call || status=$?
  expect_same "$status" "$enoent"
}

check_sampling_inside_dlopen_while_forking_and_dumping() {
  profiled HAKMEM_HEAP_PROFILE_RATE=1 "$known" loader_and_forks
  local profiles=(heap.*)
  expect_same "${#profiles[@]}" 31
  go tool pprof -top -sample_index=alloc_space "${profiles[@]}" >top
  expect_line top ' load_and_unload$'
}

check_a_jit_may_register_frames_with_the_unwinder() {
  "${CXX:-c++}" "${flags[@]}" "$root/ci/profiler/jit.cpp" -o jit
  TIME_LIMIT=5 preloaded HAKMEM_HEAP_PROFILE=heap HAKMEM_HEAP_PROFILE_RATE=1 ./jit >expected
  matches_expected 0
}

check_stacks_pass_through_all_kinds_of_frame() {
  for option in -O0 -O2 -fno-omit-frame-pointer -no-pie; do
    build_frames "${CC:-cc}" "$option"
    profiled HAKMEM_HEAP_PROFILE_RATE=1 ./frames >expected
    expect_stacks
  done
}

check_the_program_is_the_first_mapping_and_the_file_is_gzip() {
  # This puts the libraries below the program.
  ulimit -s unlimited
  profiled "$known" sizes
  gzip --test heap.*
  go tool pprof -top heap.* >top
  expect_line top '^File: known$'
}

check_pprof_finds_the_line_of_a_leak() {
  "${CXX:-c++}" "${flags[@]}" -g "$root/ci/profiler/leak.cpp" -o leak
  profiled ./leak
  go tool pprof -top -lines -symbolize=force heap.* >top
  expect_line top '^ *3(072kB|MB) .*/leak.cpp:8$'
}

# Runs a real program with and without hakmem's profiler, and draws the graph of its profiles.
draw() {
  "$@" >plain
  profiled HAKMEM_HEAP_PROFILE_RATE=16384 "$@" >sampled
  cmp plain sampled
  go tool pprof -svg -sample_index=alloc_space heap.* >graph.svg
  expect_no_line graph.svg 'hakmem::|libhakmem'
}

check_python_with_threads_and_extension_modules() {
  PYTHONMALLOC=malloc draw python3 "$root/ci/programs/threads.py"
  expect_line graph.svg '_PyEval_EvalFrameDefault'
}

check_perl_with_forks_and_extension_modules() {
  # shellcheck disable=SC2016
  draw perl -MPOSIX -e 'for (1..3) { fork ? wait : exit print scalar map { "x" x $_ } 1..5000 }'
  expect_line graph.svg 'Perl_safesys'
  expect_same "$(find . -name 'heap.*' | wc -l)" 4
}

run_checks "$@"
