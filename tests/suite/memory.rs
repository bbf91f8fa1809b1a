//! How much memory stays resident, and how often it has to be faulted in.

use std::fs;

use crate::harness::settings::{HUGE_PAGES, PROFILE, PURGE};
use crate::harness::{Case, KIB, MIB, Machine, Outcome};

const SMALL: (usize, usize) = (16, 1039);
const LARGE: (usize, usize) = (256 * KIB + 1, 16 * MIB);
const MIXED: (usize, usize) = (16, MIB);

cases!("memory_return.c":
    trim_returns_the_pages_between_scattered_survivors,
    trim_empties_the_cache_of_a_sleeping_thread,
    a_small_program_gets_no_huge_page,
);

cases!(also on_small_pages with (HUGE_PAGES, "0"), "memory_reuse.c": memory_is_reused_when_sizes_change_between_phases);

cases!("big_buffers.c":
    shrinking_256_mib_to_1_kib_releases_the_rest,
    calloc_of_1_gib_touches_nothing_else,
    calloc_leaves_fresh_pages_untouched,
    calloc_hands_back_sparse_blocks_and_keeps_dense_ones,
    strings_that_are_lengthened_once_get_no_headroom,
);

#[track_caller]
fn assert_at_most(outcome: &Outcome, figure: &str, limit: usize) {
    let is_within = outcome.figure(figure) <= limit;
    assert!(is_within, "expected {figure} <= {limit}\n{outcome}");
}

#[track_caller]
fn assert_at_least(outcome: &Outcome, figure: &str, limit: usize) {
    let is_within = outcome.figure(figure) >= limit;
    assert!(is_within, "expected {figure} >= {limit}\n{outcome}");
}

fn build_and_free(total: usize, (min, max): (usize, usize), shuffled: bool) -> Case {
    let arguments = [total, min, max, usize::from(shuffled)];
    let case = Case::new("memory_return.c", "build_free_and_idle");
    arguments.into_iter().fold(case, Case::arg)
}

fn three_quarters_go_back(sizes: (usize, usize)) {
    for shuffled in [false, true] {
        let outcome = build_and_free(512 * MIB, sizes, shuffled).passes();
        assert_at_most(&outcome, "kept", 128 * MIB);
    }
}

#[test]
fn three_quarters_of_freed_small_blocks_go_back() {
    three_quarters_go_back(SMALL);
}

#[test]
fn three_quarters_of_freed_large_blocks_go_back() {
    three_quarters_go_back(LARGE);
}

#[test]
fn three_quarters_of_freed_mixed_blocks_go_back() {
    three_quarters_go_back(MIXED);
}

#[test]
fn purge_never_keeps_freed_pages_and_eager_returns_them() {
    let with = |purge| build_and_free(96 * MIB, MIXED, false).env(PURGE, purge);
    assert_at_least(&with("never").passes(), "kept", 90 * MIB);
    let adaptive = with("adaptive").passes().figure("kept");
    assert_at_most(&with("eager").passes(), "kept", adaptive / 2);
}

#[test]
fn trim_returns_every_free_page_even_when_purging_is_off() {
    for purge in ["adaptive", "never"] {
        let case = Case::new("memory_return.c", "trim_returns_every_free_page");
        case.env(PURGE, purge).passes();
    }
}

fn cycles(total: usize, size: usize) -> Case {
    let case = Case::new("memory_return.c", "build_and_drop_repeatedly");
    case.arg(total).arg(size)
}

/// A huge page is one fault for 2 MiB, so the bytes that came back count too.
fn cycles_stop_faulting(size: usize) {
    let outcome = cycles(200 * MIB, size).passes();
    assert_at_most(&outcome, "faults", 1000);
    assert_at_most(&outcome, "regained", 12 * MIB);
}

#[test]
fn cycles_of_200_mib_in_small_blocks_stop_faulting() {
    cycles_stop_faulting(500);
}

#[test]
fn cycles_of_200_mib_in_large_blocks_stop_faulting() {
    cycles_stop_faulting(MIB);
}

#[test]
fn cycles_of_200_mib_in_one_buffer_stop_faulting() {
    cycles_stop_faulting(200 * MIB);
}

#[test]
fn eager_purging_returns_memory_in_every_cycle() {
    let outcome = cycles(32 * MIB, MIB).env(PURGE, "eager").passes();
    assert_at_least(&outcome, "regained", 3 * 24 * MIB);
}

fn system_gives_huge_pages() -> bool {
    let policy = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    policy.is_ok_and(|policy| !policy.contains("[never]"))
}

#[test]
fn only_blocks_that_are_filled_get_huge_pages() {
    for size in [64 * KIB, MIB, 8 * MIB] {
        let outcome = Case::new("big_buffers.c", "stacks_and_buffers").arg(size).arg(1).passes();
        assert_at_least(&outcome, "huge", if system_gives_huge_pages() { 128 * MIB } else { 0 });
    }
}

#[test]
fn no_huge_page_is_made_where_the_system_says_never() {
    let machine = Machine::new().huge_pages("enabled", "never");
    assert_at_most(&dense_heap().on(&machine).passes(), "huge when built", 2 * MIB);
}

fn dense_heap() -> Case {
    Case::new("memory_return.c", "purge_part_of_a_dense_heap")
}

#[test]
fn purging_leaves_the_huge_pages_of_live_memory_whole() {
    let outcome = dense_heap().passes();
    assert_at_most(&outcome, "resident when purged", 200 * MIB);
    if system_gives_huge_pages() {
        assert_at_least(&outcome, "huge when built", 200 * MIB);
        assert_at_least(&outcome, "huge when purged", 96 * MIB);
    }
}

#[test]
fn huge_pages_can_be_turned_off() {
    let outcome = dense_heap().env(HUGE_PAGES, "0").passes();
    // Where the kernel gives them unasked, the test's own table of pointers may get one.
    assert_at_most(&outcome, "huge when built", 2 * MIB);
}

#[test]
fn the_lean_profile_is_leaner() {
    let case = Case::new("memory_return.c", "threads_work_and_rest");
    // What the threads' caches hold at the end depends on how they were scheduled.
    let median = |case: &Case| {
        let mut figures = [(); 5].map(|()| case.passes().figure("resident"));
        figures.sort();
        figures[2]
    };
    let (default, lean) = (median(&case), median(&case.env(PROFILE, "LEAN")));
    assert!(lean <= default * 3 / 4, "{lean} against {default}");
}

#[test]
fn a_third_thread_reuses_what_a_second_freed_for_a_sleeping_first() {
    for size in [100, 5000, MIB] {
        let case = Case::new("memory_reuse.c", "a_allocates_b_frees_c_allocates");
        case.arg(size).passes();
    }
}

fn stays_near_glibc(name: &str) -> Outcome {
    let case = Case::new("memory_reuse.c", name);
    let (ours, glibc) = (case.passes(), case.on_glibc().passes());
    assert_at_most(&ours, "late", glibc.figure("late") * 3 / 2 + 6 * MIB);
    ours
}

fn stays_flat_and_near_glibc(name: &str) {
    let outcome = stays_near_glibc(name);
    assert_at_most(&outcome, "late", outcome.figure("early") + 3 * MIB);
}

#[test]
fn a_bounded_queue_holds_memory_flat() {
    stays_flat_and_near_glibc("bounded_queue");
}

#[test]
fn threads_that_each_leave_one_block_hold_memory_flat() {
    stays_flat_and_near_glibc("threads_that_each_leave_one_block");
}

#[test]
fn parked_threads_cost_about_what_they_do_on_glibc() {
    stays_near_glibc("parked_threads");
}

#[test]
fn threads_parked_after_work_cost_about_what_they_do_on_glibc() {
    stays_near_glibc("threads_parked_after_work");
}

fn growth_is_linear(step: usize, final_size: usize) {
    for buffers in [1, 2] {
        let case = Case::new("big_buffers.c", "grow_in_steps");
        case.arg(buffers).arg(step).arg(final_size).passes();
    }
}

#[test]
fn growth_in_8_byte_steps_is_linear() {
    growth_is_linear(8, 8 * MIB);
}

#[test]
fn growth_in_4_kib_steps_is_linear() {
    growth_is_linear(4 * KIB, 96 * MIB);
}
