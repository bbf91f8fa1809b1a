//! What hakmem needs from glibc and its loader. All of it may allocate: call it outside our locks.

use core::ffi::c_int;
use core::mem::MaybeUninit;

pub fn set_errno(value: c_int) {
    // SAFETY: glibc returns this thread's errno.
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

/// Makes `dlclose` leave this code loaded: threads keep its destructor, and the heap outlives it.
pub fn pin_this_library() {
    // SAFETY: reads the auxiliary vector.
    let program = object_at(unsafe { libc::getauxval(libc::AT_PHDR) } as usize);
    if let (Some(this), Some(program)) =
        (object_at(pin_this_library as *const () as usize), program)
        && this.dli_fbase != program.dli_fbase
    {
        // SAFETY: the name is the loader's own string, and RTLD_NOLOAD loads nothing.
        unsafe {
            libc::dlopen(this.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE)
        };
    }
}
