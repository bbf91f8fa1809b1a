//! The private heaps and `hakmem_compact` of `hakmem.h`. Each is unsafe as the header says.

use allocator::internal::{MIN_ALIGN, PrivateHeap, heaps, set_errno};
use core::ptr::{NonNull, null_mut};

export!(
    fn hakmem_heap_new(limit: usize) -> Option<NonNull<PrivateHeap>> {
        heaps::create(limit)
    }
);

export!(hot fn hakmem_heap_malloc(heap: &PrivateHeap, size: usize) -> *mut u8 {
    // SAFETY: the header's contract.
    unsafe { heaps::allocate(heap, size) }
});

export!(
    fn hakmem_heap_calloc(heap: &PrivateHeap, count: usize, size: usize) -> *mut u8 {
        // SAFETY: the header's contract.
        unsafe { heaps::allocate_zeroed(heap, count.saturating_mul(size), MIN_ALIGN) }
    }
);

export!(
    fn hakmem_heap_aligned_alloc(heap: &PrivateHeap, align: usize, size: usize) -> *mut u8 {
        if !align.is_power_of_two() {
            set_errno(libc::EINVAL);
            return null_mut();
        }
        // SAFETY: the header's contract.
        unsafe { heaps::allocate_aligned(heap, size, align) }
    }
);

export!(
    fn hakmem_heap_used(heap: &PrivateHeap) -> usize {
        heaps::used(heap)
    }
);

export!(
    fn hakmem_heap_reset(heap: &PrivateHeap) {
        // SAFETY: the header's contract.
        unsafe { heaps::reset(heap) }
    }
);

export!(
    fn hakmem_heap_destroy(heap: Option<NonNull<PrivateHeap>>) {
        // SAFETY: the header's contract.
        heap.inspect(|&heap| unsafe { heaps::destroy(heap) });
    }
);

export!(
    fn hakmem_compact(block: *mut u8) -> *mut u8 {
        // SAFETY: the header's contract.
        unsafe { allocator::compact(block) }
    }
);
