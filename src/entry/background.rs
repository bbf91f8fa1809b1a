//! `HAKMEM_BACKGROUND`: a thread that does the upkeep of a process that makes no calls.

use crate::cache::BLANK;
use crate::observe::mailbox;
use crate::os::{c_library::keeping_errno, clock, clock::ThreadClock, text::say, tls};
use crate::upkeep::ALLOCATOR;
use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::ptr::null_mut;

/// Starts the thread. `pthread_create` takes the C library's locks, so this is only for the
/// constructor and the child of a `fork`, where none is held. Inside `malloc` any could be.
#[cold]
pub fn start() {
    if ThreadClock::current() == ThreadClock::default() {
        return say(format_args!(
            "cannot start the background thread: link libpthread after hakmem"
        ));
    }
    // `pthread_create` allocates, and a signal handler that forks may have interrupted a fast path.
    let (cache, calls) = (tls::get(), tls::spare().replace(1));
    tls::set(&raw const BLANK as usize);
    let [mut all, mut before] = [MaybeUninit::uninit(); 2];
    let mut thread = MaybeUninit::uninit();
    // SAFETY: each value is filled before it is read. The thread inherits the mask, so none of the
    // program's signals ever goes to it.
    let error = keeping_errno(|| unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let error = libc::pthread_create(thread.as_mut_ptr(), core::ptr::null(), run, null_mut());
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        error
    });
    tls::set(cache);
    tls::spare().set(calls);
    if error != 0 {
        say(format_args!("cannot start the background thread (errno {error})"));
    }
}

/// It ends with the last thread that has a cache, or it would keep a process alive whose threads
/// have all called `pthread_exit`.
extern "C" fn run(_: *mut c_void) -> *mut c_void {
    // SAFETY: the thread is this one, and the name has at most 15 bytes.
    unsafe {
        libc::pthread_detach(libc::pthread_self());
        libc::pthread_setname_np(libc::pthread_self(), c"hakmem".as_ptr());
    }
    while ALLOCATOR.caches.has_threads() {
        mailbox::serve();
        clock::nap(ALLOCATOR.work_in_background(&BLANK));
    }
    null_mut()
}
