//! The process's start, its forks and its exit. Allocation works without any of this having run.

use crate::cache::registry::{self, REGISTRY};
use crate::config::snapshot::{Report, snapshot};
use crate::meta::pool::POOL;
use crate::observe::{guard, profile, stats::Reading};
use crate::os::lock::{self, Hold, Lock};
use crate::os::{glibc, process, text::File};
use crate::pages::PAGES;
use crate::slabs;
use core::ffi::{c_char, c_int, c_void};

unsafe extern "C" {
    fn __cxa_atexit(
        function: extern "C" fn(*mut c_void),
        argument: *mut c_void,
        library: *mut c_void,
    ) -> c_int;
    fn _IO_list_lock();
    fn _IO_list_unlock();
    fn _IO_list_resetlock();
}

/// A copy of stderr and its identity. Many programs close stderr on their way out.
static SPARE_STDERR: Lock<Option<(File, (u64, u64))>> = Lock::new(None);

#[used]
#[unsafe(link_section = ".init_array.00101")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const c_char) = start;

/// The constructor. It registers the handlers here, not at the first `malloc`, because that call
/// may come from inside `pthread_atfork` or `atexit`. The earlier it runs the better: the first
/// fork handler registered is the last to prepare, and the first exit handler the last to run.
#[cold]
unsafe extern "C" fn start(_: c_int, argv: *const *const c_char) {
    // Before libc has started there can have been no `dlopen`, so there is nothing to pin.
    // SAFETY: glibc passes `main`'s arguments to constructors.
    if unsafe { process::libc_has_started(argv) } {
        glibc::keeping_errno(glibc::pin_this_library);
    }
    let snapshot = snapshot();
    REGISTRY.lock().key();
    // SAFETY: the handlers stay loaded for the life of the process.
    unsafe {
        libc::pthread_atfork(
            Some(before_fork),
            Some(after_fork_in_parent),
            Some(after_fork_in_child),
        );
        if snapshot.counts() || snapshot.samples() || snapshot.guard {
            __cxa_atexit(at_exit, core::ptr::null_mut(), core::ptr::null_mut());
        }
    }
    if snapshot.counts() {
        *SPARE_STDERR.lock() = File::STDERR.duplicate().ok().zip(File::STDERR.identity().ok());
    }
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
    let spare = *SPARE_STDERR.lock();
    let spare = spare.filter(|&(file, identity)| {
        File::STDERR.identity().is_err() && file.identity() == Ok(identity)
    });
    let stderr = spare.map_or(File::STDERR, |(file, _)| file);
    let _ = match snapshot().report {
        Report::Off => Ok(()),
        Report::Text => stderr.print(format_args!("{}", Reading::take().text())),
        Report::Json => stderr.print(format_args!("{}\n", Reading::take().json())),
    };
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
