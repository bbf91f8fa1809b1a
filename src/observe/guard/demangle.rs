//! C++ names as their source has them, by the program's own C++ runtime.

use crate::observe::path::Path;
use crate::os::{c_library::keeping_errno, loaded};
use core::ffi::{CStr, c_char, c_int};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Demangle =
    unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;

/// The demangler takes about a hundred bytes of stack for each byte of a name.
const LONGEST: usize = 400;

static DEMANGLE: AtomicUsize = AtomicUsize::new(0);

/// The search takes the loader's lock, so it is made at start.
pub fn prepare() {
    DEMANGLE.store(loaded::find_map(|it| it.function(c"__cxa_demangle")).unwrap_or(0), Relaxed);
}

/// Calls `show` with the name, demangled if that can be done. This allocates.
pub fn with_readable(name: &[u8], show: impl FnOnce(&[u8])) {
    let function = DEMANGLE.load(Relaxed);
    let is_worth_it = function != 0 && name.starts_with(b"_Z") && name.len() <= LONGEST;
    let Some(mangled) = is_worth_it.then(|| Path::of(name, "")).flatten() else {
        return show(name);
    };
    // SAFETY: that is the function's signature. It returns null, or a string from `malloc`.
    keeping_errno(|| unsafe {
        let demangle = core::mem::transmute::<usize, Demangle>(function);
        let readable = demangle(mangled.as_c_str().as_ptr(), null_mut(), null_mut(), &mut 0);
        show(if readable.is_null() { name } else { CStr::from_ptr(readable).to_bytes() });
        libc::free(readable.cast());
    });
}
