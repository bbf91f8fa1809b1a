//! The Rust interface.

use super::{free, malloc, realloc::reallocate};
use crate::config::bins::MIN_ALIGN;
use core::alloc::{GlobalAlloc, Layout};

/// The allocator, for `#[global_allocator]`.
///
/// It serves Rust's allocations and leaves the process's `malloc` alone.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: hakmem::Hakmem = hakmem::Hakmem;
///
/// let squares: Vec<u64> = (0..1000).map(|n| n * n).collect();
/// assert!(hakmem::stats().live >= size_of_val(&squares[..]));
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Hakmem;

// Only the default fast paths are inlined into the program; these hold the rest.

#[inline(never)]
extern "C" fn allocate_diverted(size: usize) -> *mut u8 {
    malloc::allocate_diverted(size)
}

#[inline(never)]
extern "C" fn allocate_over_aligned(size: usize, align: usize) -> *mut u8 {
    malloc::allocate_over_aligned(size, align)
}

#[inline(never)]
unsafe extern "C" fn free(pointer: *mut u8) {
    // SAFETY: as for `free::free`.
    unsafe { free::free(pointer) }
}

// SAFETY: blocks are distinct, of at least the size and alignment asked for, and nothing unwinds.
unsafe impl GlobalAlloc for Hakmem {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match layout.size() {
            size if layout.align() > MIN_ALIGN => allocate_over_aligned(size, layout.align()),
            size => malloc::take_hot(size).unwrap_or_else(|| allocate_diverted(size)),
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        malloc::allocate_zeroed(layout.size(), layout.align())
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the trait's contract.
        unsafe {
            if layout.align() > MIN_ALIGN || !free::free_by_size(pointer, layout.size()) {
                super::unlikely();
                free(pointer)
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the trait's contract.
        unsafe { reallocate(pointer, size, layout.align()) }
    }
}
