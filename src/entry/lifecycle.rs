//! The process's start, its forks and its exit. Allocation works without any of this having run.

use crate::cache::registry::{self, REGISTRY};
use crate::config::snapshot::snapshot;
use crate::meta::pool::POOL;
use crate::observe::{exit_report, guard, profile};
use crate::os::c_library;
use crate::os::lock::{self, Hold};
use crate::pages::PAGES;
use crate::slabs;
use core::ffi::{c_char, c_int, c_void};

unsafe extern "C" {
    fn _IO_list_lock();
    fn _IO_list_unlock();
    fn _IO_list_resetlock();
}

#[used]
#[unsafe(link_section = ".init_array.00101")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const c_char) = start;

/// The constructor. It registers the handlers here, not at the first `malloc`, because that call
/// may come from inside `pthread_atfork` or `atexit`. The earlier it runs the better: the first
/// fork handler registered is the last to prepare, and the first exit handler the last to run.
#[cold]
unsafe extern "C" fn start(_: c_int, argv: *const *const c_char) {
    // SAFETY: this is a constructor.
    unsafe { c_library::stay_loaded(argv) };
    let snapshot = snapshot();
    REGISTRY.lock().key();
    // SAFETY: the handlers stay loaded for the life of the process.
    unsafe {
        c_library::register_at_fork(
            Some(before_fork),
            Some(after_fork_in_parent),
            Some(after_fork_in_child),
        );
    }
    if snapshot.counts() || snapshot.samples() || snapshot.guard {
        c_library::at_exit(at_exit);
    }
    exit_report::prepare();
    if snapshot.samples() {
        profile::start();
    }
}

#[cold]
extern "C" fn at_exit(_: *mut c_void) {
    for &(address, bin) in guard::QUARANTINE.lock().blocks() {
        // SAFETY: the quarantine holds freed tiny blocks.
        unsafe { guard::Slot::of(address, bin) }.verify_poison();
    }
    if snapshot().samples() {
        profile::dump_or_complain();
    }
    exit_report::print();
}

/// The locks under the registry's, in the order in which they nest. Holding the registry's fixes
/// the set of shards.
fn for_each_lock(mut visit: impl FnMut(&dyn Hold)) {
    [&profile::PROFILE as &dyn Hold, &guard::QUARANTINE].into_iter().for_each(&mut visit);
    slabs::shards().for_each(|shard| visit(shard));
    [&PAGES as &dyn Hold, &POOL].into_iter().for_each(visit);
}

#[cold]
unsafe extern "C" fn before_fork() {
    // Now, so that no later handler makes this thread open a shard that is not held.
    registry::attach();
    // SAFETY: `fork` takes the stdio list's lock after the handlers. A thread that holds it may be
    // waiting for one that is allocating, so it must come before ours. It is recursive.
    unsafe { _IO_list_lock() };
    REGISTRY.hold();
    for_each_lock(|lock| lock.hold());
    // SAFETY: all are held.
    unsafe { lock::set_forking(true) };
}

/// # Safety
/// Follows `before_fork`.
unsafe fn let_go() {
    // SAFETY: the caller's promise.
    unsafe {
        lock::set_forking(false);
        for_each_lock(|lock| lock.let_go());
        REGISTRY.let_go();
    }
}

#[cold]
unsafe extern "C" fn after_fork_in_parent() {
    // SAFETY: follows `before_fork`.
    unsafe {
        let_go();
        _IO_list_unlock();
    }
}

#[cold]
unsafe extern "C" fn after_fork_in_child() {
    REGISTRY.lock().forget_other_threads();
    // SAFETY: follows `before_fork`. glibc has reset its lock only if the parent had threads.
    unsafe {
        let_go();
        _IO_list_resetlock();
    }
}
