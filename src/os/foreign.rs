//! Blocks of other allocators. All of this may allocate: call it outside our locks.

use super::glibc::{keeping_errno, object_at};
use super::memory::MIB;
use super::process;
use core::ffi::{CStr, c_void};
use core::mem::transmute;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use once_cell::race::OnceNonZeroUsize;

/// A function of libc itself, whoever else exports that name.
struct Original(&'static CStr, OnceNonZeroUsize);

impl Original {
    const fn named(name: &'static CStr) -> Self {
        Self(name, OnceNonZeroUsize::new())
    }

    fn address(&self) -> Option<usize> {
        // SAFETY: both strings end in a NUL, and `dlsym` gets a live handle.
        let find = || unsafe {
            let libc = libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            let address = if libc.is_null() { libc } else { libc::dlsym(libc, self.0.as_ptr()) };
            (address as usize).try_into()
        };
        self.1.get_or_try_init(find).ok().map(usize::from)
    }
}

/// Whether glibc's own malloc has ever been seen to hold memory.
fn malloc_is_in_use() -> bool {
    static MALLINFO: Original = Original::named(c"mallinfo");
    static SEEN: AtomicBool = AtomicBool::new(false);
    if !SEEN.load(Relaxed)
        && let Some(address) = MALLINFO.address()
    {
        // SAFETY: that is the signature of `mallinfo`.
        let info = unsafe { transmute::<usize, extern "C" fn() -> libc::mallinfo>(address)() };
        SEEN.fetch_or(info.arena != 0 || info.hblks != 0, Relaxed);
    }
    SEEN.load(Relaxed)
}

fn is_on_main_stack(address: usize) -> bool {
    // The kernel keeps other mappings at least 128 MiB below the top of the stack.
    process::stack_top().wrapping_sub(address) < 8 * MIB
}

/// A block of glibc's own malloc, which libraries opened with `RTLD_DEEPBIND` call.
#[derive(Clone, Copy)]
pub struct ForeignBlock(usize);

impl ForeignBlock {
    /// Takes `address` as one of glibc's blocks unless it plainly cannot be one.
    #[cold]
    pub fn recognise(address: usize) -> Option<Self> {
        let plausible = || {
            address.is_multiple_of(16)
                && !is_on_main_stack(address)
                && malloc_is_in_use()
                && object_at(address).is_none()
        };
        keeping_errno(plausible).then_some(Self(address))
    }

    fn call(self, function: &Original) -> usize {
        keeping_errno(|| {
            function.address().map_or(0, |address| {
                // SAFETY: both callees take one block, and glibc checks it. `free` returns
                // nothing; on both targets that only leaves the result register meaningless.
                unsafe {
                    transmute::<usize, extern "C" fn(*mut c_void) -> usize>(address)(self.0 as _)
                }
            })
        })
    }

    pub fn usable_size(self) -> usize {
        static USABLE_SIZE: Original = Original::named(c"malloc_usable_size");
        self.call(&USABLE_SIZE)
    }

    pub fn free(self) {
        static FREE: Original = Original::named(c"free");
        self.call(&FREE);
    }
}
