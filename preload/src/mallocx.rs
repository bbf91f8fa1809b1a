//! jemalloc's `mallocx` family. Each is unsafe in the way that its namesake is.
//!
//! There is no `mallctl`: folly and RocksDB take the full set of names to mean jemalloc.

use crate::bound;
use allocator::internal::{self as heap, MIN_ALIGN, jemalloc};
use core::ffi::c_int;
use core::ptr::null_mut;

/// The `MALLOCX_*` options. The choice of a thread cache means nothing to hakmem.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Flags(c_int);

impl Flags {
    fn align(self) -> usize {
        MIN_ALIGN.max(1 << (self.0 & 0x3f))
    }

    fn zero(self) -> bool {
        self.0 & 0x40 != 0
    }

    fn names_an_arena(self) -> bool {
        self.0 >> 20 != 0
    }

    fn suit(self, block: *mut u8) -> bool {
        (block as usize).is_multiple_of(self.align())
    }
}

/// Zeroes `block` from `start` on, if the flags ask for it and there is a block.
///
/// # Safety
/// `block` is null or live.
unsafe fn finish(block: *mut u8, start: usize, flags: Flags) -> *mut u8 {
    if flags.zero() && !block.is_null() {
        // SAFETY: the range is inside the block, or empty.
        unsafe {
            let end = bound::malloc_usable_size(block);
            block.add(start.min(end)).write_bytes(0, end.saturating_sub(start));
        }
    }
    block
}

fn allocate(size: usize, flags: Flags) -> *mut u8 {
    // An arena can have memory of a special kind, and be freed as a whole.
    if flags.names_an_arena()
        && bound::is_hakmem()
        && let Some(block) = jemalloc::allocate(size.max(1), flags.0)
    {
        return block;
    }
    if flags.zero() && bound::is_hakmem() {
        return heap::allocate_zeroed(size, flags.align());
    }
    let mut block = null_mut();
    // SAFETY: the alignment is a power of two, and a block is new.
    unsafe {
        match flags.align() {
            MIN_ALIGN if flags.zero() => return finish(bound::calloc(1, size), size, flags),
            MIN_ALIGN => return bound::malloc(size),
            align => bound::posix_memalign(&mut block, align, size),
        };
        finish(block, 0, flags)
    }
}

export!(
    fn mallocx(size: usize, flags: Flags) -> *mut u8 {
        allocate(size, flags)
    }
);

export!(
    fn rallocx(block: *mut u8, size: usize, flags: Flags) -> *mut u8 {
        let size = size.max(1);
        // SAFETY: the C contract. No more is copied than both blocks hold.
        unsafe {
            let usable = bound::malloc_usable_size(block);
            let fits = flags.suit(block) && (usable / 2..=usable).contains(&size);
            let resized = if fits && (flags.names_an_arena() || !bound::is_hakmem()) {
                block
            } else if flags.align() == MIN_ALIGN && !flags.names_an_arena() {
                bound::realloc(block, size)
            } else if flags.suit(block) && bound::is_hakmem() && !flags.names_an_arena() {
                heap::reallocate(block, size, flags.align())
            } else {
                let moved = allocate(size, flags);
                if !moved.is_null() {
                    block.copy_to_nonoverlapping(moved, usable.min(size));
                    bound::free(block);
                }
                return moved;
            };
            finish(resized, if resized == block { usable } else { usable.min(size) }, flags)
        }
    }
);

export!(
    fn xallocx(block: *mut u8, size: usize, extra: usize, flags: Flags) -> usize {
        // SAFETY: the C contract.
        unsafe {
            let usable = bound::malloc_usable_size(block);
            if bound::is_hakmem() && flags.suit(block) {
                heap::resize_in_place(block, size.saturating_add(extra));
                if bound::malloc_usable_size(block) < size {
                    heap::resize_in_place(block, size);
                }
            }
            bound::malloc_usable_size(finish(block, usable, flags))
        }
    }
);

export!(
    fn sallocx(block: *mut u8, _flags: Flags) -> usize {
        // SAFETY: the C contract.
        unsafe { bound::malloc_usable_size(block) }
    }
);

export!(
    fn dallocx(block: *mut u8, _flags: Flags) {
        // SAFETY: the C contract.
        unsafe { bound::free(block) }
    }
);

export!(
    fn sdallocx(block: *mut u8, _size: usize, _flags: Flags) {
        // SAFETY: the C contract.
        unsafe { bound::free(block) }
    }
);

export!(
    fn nallocx(size: usize, flags: Flags) -> usize {
        let Some(usable) = heap::usable_size_for(size, flags.align()) else { return 0 };
        // Of an allocator that has taken hakmem's place, no more can be promised.
        if !bound::is_hakmem() {
            return size;
        }
        let in_arena = || jemalloc::usable_size_for(size.max(1), flags.0);
        flags.names_an_arena().then(in_arena).flatten().unwrap_or(usable)
    }
);
