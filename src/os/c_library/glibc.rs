//! glibc, from 2.28 on.

use super::{ExitHandler, ForkHandler, keeping_errno, object_at};
use crate::os::tls;
use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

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
    fn __cxa_thread_atexit_impl(
        handler: ExitHandler,
        argument: *mut c_void,
        in_library: *mut c_void,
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

/// Runs `prepare` before each `fork`, and `child` in the child, for the life of the process: also
/// in a `fork` that a destructor makes after this library's own have run.
///
/// # Safety
/// The handlers are sound at any `fork`, and `stay_loaded` has been called.
pub unsafe fn at_fork(prepare: ForkHandler, child: ForkHandler) {
    // SAFETY: the caller's promise. `pthread_atfork` would name this library, whose destructors
    // would then remove the handlers.
    unsafe { __register_atfork(Some(prepare), None, Some(child), null_mut()) };
}

/// Runs `handler` when this thread ends or calls `exit`, which it does before any exit handler.
pub fn before_exit_handlers(handler: ExitHandler) {
    BORROWER.store(tls::address(), Relaxed);
    // SAFETY: this is how C++ destroys a `thread_local`. The last argument is only compared.
    unsafe { __cxa_thread_atexit_impl(handler, null_mut(), handler as *mut c_void) };
    BORROWER.store(0, Relaxed);
}

/// glibc callocs a record of that handler, and frees it after the call. This is lent to it instead,
/// so that the heap's figures and counts are the program's alone.
static RECORD: Record = Record([const { AtomicUsize::new(0) }; _]);
#[repr(align(16))]
struct Record([AtomicUsize; 8]);
/// The TLS address of the thread that is about to ask for the record, or 0.
static BORROWER: AtomicUsize = AtomicUsize::new(0);

/// The zeroed record, if this `calloc` is the one that asks for it.
#[inline(always)]
pub fn lend_record(size: usize) -> Option<*mut u8> {
    #[cold]
    fn lend(size: usize) -> Option<*mut u8> {
        (size <= size_of::<Record>()).then_some(())?;
        BORROWER.compare_exchange(tls::address(), 0, Relaxed, Relaxed).ok()?;
        Some(RECORD.0.as_ptr().cast_mut().cast())
    }
    if BORROWER.load(Relaxed) == 0 { None } else { lend(size) }
}

pub fn is_lent_record(address: usize) -> bool {
    address == &raw const RECORD as usize
}
