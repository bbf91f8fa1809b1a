//! The signal that asks for a dump. Its handler only sets a flag, which the next allocation sees.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

static DUMP_WANTED: AtomicBool = AtomicBool::new(false);
/// The handler that ours replaced, which may belong to another copy of hakmem.
static PREVIOUS: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    DUMP_WANTED.store(true, Relaxed);
    let previous = PREVIOUS.load(Relaxed);
    if ![libc::SIG_DFL, libc::SIG_IGN].contains(&previous) {
        // SAFETY: it is a handler. On both targets, one that takes one argument ignores the rest.
        unsafe { core::mem::transmute::<usize, Handler>(previous)(signal, info, context) };
    }
}

pub fn install(signal: c_int) {
    // SAFETY: a zeroed `sigaction` is valid, and the handler is async-signal-safe.
    unsafe {
        let [mut action, mut previous]: [libc::sigaction; 2] = core::mem::zeroed();
        action.sa_sigaction = on_signal as Handler as usize;
        action.sa_flags = libc::SA_RESTART | libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(signal, &action, &mut previous);
        PREVIOUS.store(previous.sa_sigaction, Relaxed);
    }
}

#[inline(always)]
pub fn is_pending() -> bool {
    DUMP_WANTED.load(Relaxed)
}

/// True once after the signal, in one thread.
pub fn take() -> bool {
    is_pending() && DUMP_WANTED.swap(false, Relaxed)
}
