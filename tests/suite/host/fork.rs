//! `fork`, from any thread and with any handlers.

use super::start_up::before_the_constructor;
use crate::harness::settings::PROFILE;
use crate::harness::{Case, build};

cases!(also debug_profile with (PROFILE, "DEBUG"), "fork.c":
    fork_while_other_threads_allocate,
    fork_handlers_registered_after_ours_may_allocate,
    fork_while_other_threads_use_stdio,
    a_child_may_free_the_blocks_of_a_thread_that_vanished,
    fork_while_other_threads_use_popen,
    a_single_thread_may_fork_in_a_signal_handler,
    a_child_may_allocate_though_no_fork_handler_ran,
    fork_works_where_the_kernel_wipes_no_page,
);

#[test]
fn fork_handlers_registered_before_ours_may_allocate() {
    let case = Case::new("fork.c", "fork_handlers_registered_before_ours_may_allocate");
    let case = before_the_constructor(case, &[build::library()]);
    case.passes();
    case.env(PROFILE, "DEBUG").passes();
}

#[test]
fn fork_handlers_before_ours_may_wait_for_threads_that_allocate() {
    for name in [
        "a_prepare_handler_may_wait_for_a_thread_that_allocates",
        "fork_handlers_may_start_and_join_threads",
    ] {
        before_the_constructor(Case::new("fork.c", name), &[build::library()]).passes();
    }
}

#[test]
fn a_destructor_may_fork() {
    Case::new("fork.c", "a_destructor_may_fork")
        .arg(build::shared_object("unloading.c").display())
        .passes();
}
