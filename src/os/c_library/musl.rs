//! musl, from 1.2.3 on, which is also the oldest that Rust supports.

use super::{ExitHandler, ForkHandler};
use core::ffi::c_char;

unsafe extern "C" {
    static environ: *const *const c_char;
}

/// The environment's array, or null if it is empty.
pub fn environment() -> *const *const c_char {
    // SAFETY: musl sets it before it runs any code but its own.
    unsafe { environ }
}

/// An address near the top of the main thread's stack, above every frame.
pub fn stack_top() -> usize {
    // SAFETY: reads the auxiliary vector. This is where the kernel put its random bytes.
    unsafe { libc::getauxval(libc::AT_RANDOM) as usize }
}

/// musl unloads nothing.
///
/// # Safety
/// None is needed: musl gives constructors no arguments, and this reads none.
pub unsafe fn stay_loaded(_: *const *const c_char) {}

/// # Safety
/// The handlers are sound at any `fork`.
pub unsafe fn at_fork(prepare: ForkHandler, child: ForkHandler) {
    // SAFETY: the caller's promise. musl never removes a handler.
    unsafe { libc::pthread_atfork(Some(prepare), None, Some(child)) };
}

/// Never runs `handler`: musl's `exit` runs nothing before the exit handlers.
pub fn before_exit_handlers(_handler: ExitHandler) {}

pub fn lend_record(_size: usize) -> Option<*mut u8> {
    None
}

pub fn is_lent_record(_address: usize) -> bool {
    false
}
