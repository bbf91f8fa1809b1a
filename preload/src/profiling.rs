//! The functions of `hakmem.h` that run the heap profiler, and count a thread's bytes.

use allocator::internal::{allocate, set_errno};
use core::ptr::null_mut;

export!(
    fn hakmem_start_heap_profile(rate: usize) {
        allocator::start_heap_profile(rate)
    }
);

export!(
    fn hakmem_stop_heap_profile() {
        allocator::stop_heap_profile()
    }
);

export!(
    fn hakmem_get_heap_profile(size: *mut usize) -> *mut u8 {
        let Ok(profile) = allocator::heap_profile().map_err(set_errno) else { return null_mut() };
        let copy = allocate(profile.len());
        if !copy.is_null() {
            // SAFETY: the block is new and that long, and the caller passes a writable `size`.
            unsafe {
                copy.copy_from_nonoverlapping(profile.as_ptr(), profile.len());
                size.write(profile.len());
            }
        }
        copy
    }
);

export!(
    fn hakmem_thread_allocated() -> u64 {
        allocator::thread_allocated()
    }
);
