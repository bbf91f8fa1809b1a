//! Memory follows the load.

use crate::harness::settings::{HARD_LIMIT, HEADER_MODE, PROFILE, PURGE};
use crate::harness::{Case, MIB, Machine};

cases!("load.c":
    a_trim_reaches_the_quiet_figure_at_once,
    threads_that_have_ended_leave_no_metadata,
    the_kernel_can_take_what_a_sleeping_process_keeps,
);

#[test]
fn a_quiet_process_gives_memory_back() {
    Case::new("load.c", "a_quiet_process_gives_memory_back").arg(100).passes();
}

#[test]
fn calls_of_any_size_and_in_any_mode_keep_the_tick_going() {
    let case = Case::new("load.c", "a_quiet_process_gives_memory_back").env(PURGE, "300ms");
    let of_size = |size: usize| case.clone().arg(size);
    Case::all_pass(&[of_size(100).env(HEADER_MODE, "OFF"), of_size(5000), of_size(MIB)]);
}

#[test]
fn the_background_thread_works_alone_takes_no_signal_and_ends() {
    let names = [
        "the_background_thread_serves_a_process_that_makes_no_call_and_its_child",
        "the_background_thread_takes_no_signal",
        "the_background_thread_ends_with_the_last_other",
    ];
    let case = |name| Case::new("load.c", name).env(PROFILE, "SERVER").env(PURGE, "300ms");
    Case::all_pass(&names.map(case));
}

#[test]
fn the_cgroup_limits_what_is_kept() {
    let case = Case::new("load.c", "changing_sizes_and_threads_stay_under_the_limit");
    let peak = |case: &Case| case.passes().figure("peak");
    assert!(peak(&case) > 256 * MIB, "the workload should need the limit");
    assert!(peak(&case.on(&Machine::limited_to(256 * MIB))) <= 256 * MIB);
}

#[test]
fn the_hard_limit_fails_calls_and_recovers() {
    Case::new("limits.c", "the_hard_limit_fails_calls_and_recovers")
        .env(HARD_LIMIT, "64M")
        .passes();
}

#[test]
fn threads_that_traded_blocks_stop_sharing_lines() {
    for size in [8, 24] {
        let outcome =
            Case::new("load.c", "threads_that_traded_blocks_stop_sharing_lines").arg(size).passes();
        let [before, after] = ["after the trade", "after the churn"].map(|it| outcome.figure(it));
        assert!(before > 1000 && after < before / 20, "{outcome}");
    }
}

pub fn reclaim_under_load(seed: u64, rounds: usize) {
    let case = Case::new("upkeep.c", "contents_survive_reclaiming").arg(seed).arg(rounds);
    for profile in ["DEFAULT", "FAST", "SERVER"] {
        case.clone().env(PROFILE, profile).env(PURGE, "4ms").passes();
    }
}

#[test]
fn contents_survive_reclaiming() {
    reclaim_under_load(1, 12);
}
