//! glibc, from 2.28 on.

use super::{ForkHandler, keeping_errno, object_at};
use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;

// Before 2.34 these are libraries of their own. Since then they are empty, and leave no trace.
#[link(name = "dl")]
#[link(name = "pthread")]
unsafe extern "C" {
    static environ: *const *const c_char;
    static program_invocation_name: *const c_char;
    /// Where the kernel left `argc`, followed by `argv`, a null, and the environment.
    static __libc_stack_end: *const usize;

    fn __register_atfork(
        prepare: Option<ForkHandler>,
        parent: Option<ForkHandler>,
        child: Option<ForkHandler>,
        library: *mut c_void,
    ) -> c_int;
}

/// The environment's array, or null if it is empty.
pub fn environment() -> *const *const c_char {
    // SAFETY: `environ` is unset until libc's constructor has run; until then the array on the
    // initial stack is the environment.
    unsafe {
        if environ.is_null() { __libc_stack_end.add(*__libc_stack_end + 2).cast() } else { environ }
    }
}

/// An address near the top of the main thread's stack, above every frame.
pub fn stack_top() -> usize {
    // SAFETY: the loader sets it before any other code runs.
    unsafe { __libc_stack_end as usize }
}

/// Makes `dlclose` leave this code loaded: threads keep its destructor, and the heap outlives it.
///
/// # Safety
/// `argv` is a constructor's second argument.
pub unsafe fn stay_loaded(argv: *const *const c_char) {
    // Before libc has started there can have been no `dlopen`. Its constructor sets both of these
    // variables, and a program seldom changes both.
    // SAFETY: glibc passes `main`'s arguments, so `argv` has at least its closing null.
    if unsafe { !environ.is_null() || !argv.is_null() && program_invocation_name == *argv } {
        keeping_errno(pin);
    }
}

fn pin() {
    // SAFETY: reads the auxiliary vector.
    let program = object_at(unsafe { libc::getauxval(libc::AT_PHDR) } as usize);
    if let (Some(this), Some(program)) = (object_at(pin as *const () as usize), program)
        && this.dli_fbase != program.dli_fbase
    {
        // SAFETY: the name is the loader's own string, and RTLD_NOLOAD loads nothing.
        unsafe {
            libc::dlopen(this.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE)
        };
    }
}

/// # Safety
/// As for `at_fork`.
pub unsafe fn register_at_fork(
    prepare: Option<ForkHandler>,
    parent: Option<ForkHandler>,
    child: Option<ForkHandler>,
) {
    // SAFETY: the caller's promise. `pthread_atfork` would name this library, whose destructors
    // would then remove the handlers.
    unsafe { __register_atfork(prepare, parent, child, null_mut()) };
}
