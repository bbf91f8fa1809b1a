//! The Rust interface to a private heap.

use crate::heaps::PrivateHeap;
use core::alloc::Layout;
use core::fmt;
use core::{mem::MaybeUninit, ptr::NonNull};

/// A set of blocks that are freed together, with an optional limit.
///
/// What it hands out borrows it, so nothing outlives it or a [`reset`](Self::reset). It may move to
/// another thread, but not be shared. With the feature `allocator-api2`, `&Heap` is an allocator
/// for that crate's collections.
///
/// ```
/// let mut heap = hakmem::Heap::with_limit(4096);
/// let greeting = heap.alloc(*b"hello").unwrap();
/// greeting[0] = b'H';
/// assert!(heap.alloc([0u8; 5000]).is_err());
/// heap.reset();
/// assert_eq!(heap.used(), 0);
/// ```
///
/// ```compile_fail,E0502
/// let mut heap = hakmem::Heap::new();
/// let number = heap.alloc(1).unwrap();
/// heap.reset();
/// *number = 2;
/// ```
///
/// ```compile_fail,E0277
/// let heap = hakmem::Heap::new();
/// std::thread::scope(|scope| drop(scope.spawn(|| heap.used())));
/// ```
pub struct Heap(Option<NonNull<PrivateHeap>>);

// SAFETY: a heap may move between threads. It is not `Sync`, so one at a time allocates.
unsafe impl Send for Heap {}

impl Heap {
    /// A heap with no limit. If there is no memory even for that, every allocation from it fails.
    pub fn new() -> Self {
        Self::with_limit(0)
    }

    /// A heap whose [`used`](Self::used) bytes never pass `limit`, unless that is 0.
    pub fn with_limit(limit: usize) -> Self {
        Self(super::create(limit))
    }

    #[inline(always)]
    fn get(&self) -> Option<&PrivateHeap> {
        // SAFETY: it lasts until `drop`.
        self.0.map(|heap| unsafe { heap.as_ref() })
    }

    /// The bytes in its live blocks. A block counts with its whole slot.
    pub fn used(&self) -> usize {
        self.get().map_or(0, super::used)
    }

    /// Frees every block, and runs no destructor.
    pub fn reset(&mut self) {
        // SAFETY: nothing borrows the heap.
        self.get().inspect(|heap| unsafe { super::reset(heap) });
    }

    /// Moves `value` into the heap, where it is never dropped.
    ///
    /// # Errors
    /// The value comes back if the limit or the memory is used up.
    #[inline]
    #[allow(clippy::mut_from_ref)]
    pub fn alloc<T>(&self, value: T) -> Result<&mut T, T> {
        let Some(block) = self.alloc_layout(Layout::new::<T>()) else { return Err(value) };
        // SAFETY: the block is new, suits a `T`, and lasts while the heap is borrowed.
        Ok(unsafe { block.cast::<MaybeUninit<T>>().as_mut() }.write(value))
    }

    /// An uninitialised block, which lasts until the heap is reset or dropped.
    #[inline]
    pub fn alloc_layout(&self, layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: only this thread has the heap.
        NonNull::new(unsafe { super::allocate_aligned(self.get()?, layout.size(), layout.align()) })
    }
}

impl Default for Heap {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the heap.
        self.0.inspect(|&heap| unsafe { super::destroy(heap) });
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Heap").field("used", &self.used()).finish()
    }
}

#[cfg(feature = "allocator-api2")]
mod collections {
    use super::{Heap, Layout, NonNull};
    use crate::entry::{free::free, heaps, realloc::reallocate};
    use allocator_api2::alloc::{AllocError, Allocator};

    type Block = Result<NonNull<[u8]>, AllocError>;

    #[inline]
    fn sized(block: Option<NonNull<u8>>, layout: Layout) -> Block {
        Ok(NonNull::slice_from_raw_parts(block.ok_or(AllocError)?, layout.size()))
    }

    impl Heap {
        /// # Safety
        /// As for `Allocator::grow`, whichever layout is bigger.
        unsafe fn resize(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Block {
            // SAFETY: the caller's promise, and only this thread has the heap.
            unsafe {
                if new.align() <= old.align() {
                    let resized = reallocate(block.as_ptr(), new.size(), new.align());
                    return sized(NonNull::new(resized), new);
                }
                let moved = self.allocate(new)?;
                block.copy_to_nonoverlapping(moved.cast(), old.size().min(new.size()));
                free(block.as_ptr());
                Ok(moved)
            }
        }
    }

    /// ```
    /// use allocator_api2::vec::Vec;
    ///
    /// let heap = hakmem::Heap::with_limit(1 << 20);
    /// let mut squares = Vec::new_in(&heap);
    /// squares.extend((0..1000u64).map(|n| n * n));
    /// assert!(heap.used() >= 8000);
    /// assert!(squares.try_reserve(1 << 20).is_err());
    /// squares.truncate(10);
    /// squares.shrink_to_fit();
    /// assert!(squares[9] == 81 && heap.used() < 100);
    /// drop(squares);
    /// assert_eq!(heap.used(), 0);
    /// ```
    // SAFETY: a block lasts until it is freed, or the heap is no longer borrowed.
    unsafe impl Allocator for &Heap {
        #[inline]
        fn allocate(&self, layout: Layout) -> Block {
            sized(self.alloc_layout(layout), layout)
        }

        #[inline]
        fn allocate_zeroed(&self, layout: Layout) -> Block {
            let heap = self.get().ok_or(AllocError)?;
            // SAFETY: only this thread has the heap.
            let block = unsafe { heaps::allocate_zeroed(heap, layout.size(), layout.align()) };
            sized(NonNull::new(block), layout)
        }

        #[inline]
        unsafe fn deallocate(&self, block: NonNull<u8>, _: Layout) {
            // SAFETY: the trait's contract, here and below.
            unsafe { free(block.as_ptr()) }
        }

        unsafe fn grow(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Block {
            // SAFETY: as above.
            unsafe { self.resize(block, old, new) }
        }

        unsafe fn shrink(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Block {
            // SAFETY: as above.
            unsafe { self.resize(block, old, new) }
        }
    }
}
