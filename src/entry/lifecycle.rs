//! The process's start, its forks and its exit. Allocation works without any of this having run.

use super::background;
use crate::config::snapshot::snapshot;
use crate::observe::{exit_report, guard, profile};
use crate::os::{c_library, epoch};
use crate::upkeep::{ALLOCATOR, thread};
use core::ffi::{c_char, c_int, c_void};

#[used]
#[unsafe(link_section = ".init_array.00101")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const c_char) = start;

/// The constructor. It registers the handlers here, not at the first `malloc`, because that call
/// may come from inside `pthread_atfork` or `atexit`.
#[cold]
unsafe extern "C" fn start(_: c_int, argv: *const *const c_char) {
    // SAFETY: this is a constructor, and the handlers are sound at any `fork`.
    unsafe {
        c_library::stay_loaded(argv);
        c_library::at_fork(before_fork, after_fork_in_child);
    }
    let snapshot = snapshot();
    if snapshot.counts() || snapshot.samples() || snapshot.guard {
        c_library::at_exit(at_exit);
    }
    exit_report::prepare();
    guard::prepare();
    if snapshot.samples() {
        profile::prepare();
    }
    start_background();
}

fn start_background() {
    if snapshot().background {
        ALLOCATOR.caches.rejoin(thread::own_cache());
        background::start();
    }
}

#[cold]
extern "C" fn at_exit(_: *mut c_void) {
    guard::blocks::verify_at_exit();
    if snapshot().samples() {
        profile::dump_or_complain();
    }
    exit_report::print();
}

/// Takes no lock, so it cannot wait for a thread that waits for it: see `os/lock.rs`.
extern "C" fn before_fork() {
    epoch::before_fork();
}

#[cold]
extern "C" fn after_fork_in_child() {
    epoch::after_fork_in_child();
    start_background();
}
