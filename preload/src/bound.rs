//! The `malloc` family as the loader bound it. That is hakmem's, unless the program has an allocator
//! linked in or another one was preloaded first.
//!
//! A name that such an allocator lacks still leads to hakmem, with that allocator's blocks. Exports
//! that are likely to be lacking therefore work through these.

use crate::allocation;
use allocator::internal::loaded;
use core::ffi::c_int;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

macro_rules! bound {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        /// # Safety
        /// As for the C function.
        pub unsafe fn $name($($parameter: $type),*) $(-> $result)? {
            static BOUND: unsafe extern "C" fn($($type),*) $(-> $result)? = allocation::$name;
            // SAFETY: the caller's promise. The read is volatile, or the compiler would call ours.
            unsafe { (&raw const BOUND).read_volatile()($($parameter),*) }
        }
    )*};
}

bound! {
    fn malloc(size: usize) -> *mut u8;
    fn calloc(count: usize, size: usize) -> *mut u8;
    fn posix_memalign(out: *mut *mut u8, align: usize, size: usize) -> c_int;
    fn realloc(block: *mut u8, size: usize) -> *mut u8;
    fn free(block: *mut u8);
    fn malloc_usable_size(block: *mut u8) -> usize;
}

/// Whether the process's `malloc` and `free` are hakmem's.
pub fn is_hakmem() -> bool {
    /// 0 until it is known, then 1 for no and 2 for yes.
    static ANSWER: AtomicU8 = AtomicU8::new(0);
    if ANSWER.load(Relaxed) == 0 {
        ANSWER
            .store(2 - u8::from(loaded::is_taken(c"malloc") || loaded::is_taken(c"free")), Relaxed);
    }
    ANSWER.load(Relaxed) == 2
}
