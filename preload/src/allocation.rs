//! The functions that allocate and free. Each is unsafe in the way that its C namesake is.

use crate::bound;
use allocator::internal::{self as heap, MIN_ALIGN, page_size, set_errno};
use core::ffi::c_int;
use core::ptr::null_mut;

export!(hot fn malloc | __libc_malloc(size: usize) -> *mut u8 {
    if cfg!(feature = "enter-unified") {
        return heap::enter_unified(size);
    }
    heap::allocate(size)
});

export!(hot fn free | __libc_free | cfree | __libc_cfree(block: *mut u8) {
    // SAFETY: the C contract.
    unsafe {
        if cfg!(feature = "enter-monolithic") && !block.is_null() {
            heap::enter_monolithic(block)
        } else {
            heap::free(block)
        }
    }
});

// The size and alignment are ignored, because real programs pass wrong ones.
export!(
    fn free_sized(block: *mut u8, _size: usize) {
        // SAFETY: the C contract.
        unsafe { bound::free(block) }
    }
);

export!(
    fn free_aligned_sized(block: *mut u8, _align: usize, _size: usize) {
        // SAFETY: the C contract.
        unsafe { bound::free(block) }
    }
);

export!(hot fn calloc | __libc_calloc(count: usize, size: usize) -> *mut u8 {
    let size = count.saturating_mul(size);
    heap::lend_record(size).unwrap_or_else(|| heap::allocate_zeroed(size, MIN_ALIGN))
});

export!(hot fn realloc | __libc_realloc(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: the C contract.
    unsafe {
        match (block.is_null(), size) {
            (true, _) => heap::allocate(size),
            (false, 0) => free_and_return_null(block),
            (false, _) => heap::reallocate(block, size, MIN_ALIGN),
        }
    }
});

/// Out of line, so that `realloc` needs no stack frame.
#[inline(never)]
unsafe extern "C" fn free_and_return_null(block: *mut u8) -> *mut u8 {
    // SAFETY: as for `free`.
    unsafe { heap::free(block) };
    null_mut()
}

export!(
    fn malloc_usable_size(block: *mut u8) -> usize {
        // SAFETY: the C contract.
        if block.is_null() { 0 } else { unsafe { heap::usable_size(block) } }
    }
);

#[cold]
fn bad_alignment() -> *mut u8 {
    set_errno(libc::EINVAL);
    null_mut()
}

export!(hot fn aligned_alloc(align: usize, size: usize) -> *mut u8 {
    if align.is_power_of_two() { heap::allocate_aligned(size, align) } else { bad_alignment() }
});

export!(fn memalign | __libc_memalign(align: usize, size: usize) -> *mut u8 {
    match align.checked_next_power_of_two() {
        Some(align) => heap::allocate_aligned(size, align),
        None => bad_alignment(),
    }
});

export!(hot fn posix_memalign(out: *mut *mut u8, align: usize, size: usize) -> c_int {
    if !align.is_power_of_two() || align < size_of::<usize>() {
        return libc::EINVAL;
    }
    // SAFETY: the C contract.
    unsafe {
        match heap::take_over_aligned(size, align) {
            Some(block) => out.write(block),
            None => return allocate_into(out, align, size),
        }
    }
    0
});

/// Out of line, so that `posix_memalign` needs no stack frame.
#[inline(never)]
unsafe extern "C" fn allocate_into(out: *mut *mut u8, align: usize, size: usize) -> c_int {
    let block = heap::allocate_aligned(size, align);
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: as for `posix_memalign`.
    unsafe { out.write(block) };
    0
}

export!(fn valloc | __libc_valloc(size: usize) -> *mut u8 {
    heap::allocate_aligned(size, page_size())
});

export!(fn pvalloc | __libc_pvalloc(size: usize) -> *mut u8 {
    let pages = size.max(1).checked_next_multiple_of(page_size());
    heap::allocate_aligned(pages.unwrap_or(usize::MAX), page_size())
});
