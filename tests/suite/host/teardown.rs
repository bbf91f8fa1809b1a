//! Calls that come while a thread or the process ends.

use crate::harness::Case;
use crate::harness::settings::{PROFILE, STATS};

cases!("teardown.c":
    calls_after_thread_destructors_leak_nothing,
    a_first_call_in_the_last_destructor_round_leaks_nothing,
    a_busy_thread_destructor_gets_a_cache,
);

#[test]
fn a_crash_handler_may_allocate_after_a_late_report() {
    let case = Case::new("teardown.c", "a_crash_handler_may_allocate_after_a_late_report");
    assert_eq!(case.env(PROFILE, "FAST").succeeds().figure("handled"), 1);
}

#[test]
fn calls_work_after_exit_has_begun() {
    let case = Case::new("teardown.c", "calls_after_exit_has_begun");
    assert_eq!(case.passes().figure("flushed"), 1);
    assert_eq!(case.env(STATS, "json").succeeds().figure("flushed"), 1);
}
