//! The Rust interface.

use super::{free::free, malloc, realloc::reallocate};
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

// SAFETY: blocks are distinct, of at least the size and alignment asked for, and nothing unwinds.
unsafe impl GlobalAlloc for Hakmem {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        malloc::allocate_aligned(layout.size(), layout.align())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        malloc::allocate_zeroed(layout.size(), layout.align())
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, _: Layout) {
        // SAFETY: the trait's contract.
        unsafe { free(pointer) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the trait's contract.
        unsafe { reallocate(pointer, size, layout.align()) }
    }
}
