//! What hakmem needs from the C library and its loader. Whatever differs between glibc and musl is
//! in the two files below. Apart from errno, all of it may allocate: call it outside our locks.

#[cfg_attr(not(target_env = "musl"), path = "c_library/glibc.rs")]
#[cfg_attr(target_env = "musl", path = "c_library/musl.rs")]
mod particular;

pub use particular::*;

use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::ptr::null_mut;

/// What runs around `fork`.
pub type ForkHandler = unsafe extern "C" fn();
/// What runs at exit. Its argument is null.
pub type ExitHandler = extern "C" fn(*mut c_void);

unsafe extern "C" {
    fn __cxa_atexit(handler: ExitHandler, argument: *mut c_void, library: *mut c_void) -> c_int;
}

pub fn set_errno(value: c_int) {
    // SAFETY: the C library returns this thread's errno.
    unsafe { *libc::__errno_location() = value };
}

/// Runs `work` and puts errno back as it was.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: as in `set_errno`.
    let errno = unsafe { *libc::__errno_location() };
    let result = work();
    set_errno(errno);
    result
}

/// The executable or library whose image holds `address`.
pub fn object_at(address: usize) -> Option<libc::Dl_info> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: `dladdr` only compares the address, and fills `info` when it succeeds.
    unsafe { (libc::dladdr(address as _, info.as_mut_ptr()) != 0).then(|| info.assume_init()) }
}

/// Runs `handler` at exit, after the handlers that are registered later. It belongs to no library,
/// so it does not run early with this one's destructors.
pub fn at_exit(handler: ExitHandler) {
    // SAFETY: this code stays loaded.
    unsafe { __cxa_atexit(handler, null_mut(), null_mut()) };
}
