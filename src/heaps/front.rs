//! A front: one thread's supply of one heap's free blocks. For each bin it has a stack of freed ones,
//! and a *stretch* of consecutive slots, which cost nothing each to take from their slab.
//!
//! Its *user* pushes and pops with no lock, for as long as the heap points to the front. Another
//! thread touches the stacks only under the keeper's lock, and only when the heap is being cleared
//! or the user is known to have seen that it points elsewhere: see `tidy.rs`.

use super::record::PrivateHeap;
use crate::cache::Cache;
use crate::config::bins::{BINS, Bin, Shape};
use crate::config::header;
use crate::os::address::{Address, Size};
use core::cell::UnsafeCell;
use core::ops::Range;
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicUsize, compiler_fence};

/// Not a power of two, so that the stacks start in different cache sets.
const DEPTH: usize = 59;
/// Neither holds more than this, so bigger blocks have no stack.
const STACK_BYTES: Size = Size::kib(64);
/// Four words of a bitmap.
const STRETCH_SLOTS: usize = 256;

#[derive(Default)]
#[repr(C, align(32))]
struct Head {
    /// The stretch.
    next: AtomicUsize,
    end: AtomicUsize,
    len: AtomicU32,
    depth: u32,
    /// The bin's, here so that the fast path reads one line.
    size: u32,
    header: u8,
}

#[repr(C)]
pub struct Front {
    /// The address of the user's cache. First, since `NOBODY` has no more than this.
    user: AtomicUsize,
    heads: [Head; BINS],
    blocks: [UnsafeCell<[Address; DEPTH]>; BINS],
}

const _: () = assert!(size_of::<Front>() <= 1 << 16);

static NOBODY: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub(super) fn user_of(cache: &Cache) -> usize {
    ptr::from_ref(cache) as usize
}

/// Runs `work` on this thread's front for `heap`, if it has one.
///
/// # Safety
/// `cache` is this thread's, and not the blank one.
#[inline(always)]
pub unsafe fn with_front<T>(
    heap: &PrivateHeap,
    cache: &Cache,
    work: impl FnOnce(&Front) -> Option<T>,
) -> Option<T> {
    cache.is_in_front.store(true, Relaxed);
    compiler_fence(SeqCst);
    // SAFETY: the caller's promise.
    let result = unsafe { Front::current(heap, cache) }.and_then(work);
    cache.is_in_front.store(false, Release);
    result
}

impl Front {
    /// What a heap with no front points to, so that no fast path tests for null.
    pub(super) fn nobodys() -> *mut Self {
        NOBODY.as_ptr().cast()
    }

    /// Writes only the first page.
    ///
    /// # Safety
    /// The memory is the caller's for good.
    pub(super) unsafe fn in_place(memory: NonNull<Self>) -> &'static Self {
        let head = |index: usize| {
            // SAFETY: the index is below `BINS`.
            let Shape { size, class, .. } = *unsafe { Bin::from_byte(index as u8) }.shape();
            let depth =
                STACK_BYTES.0.checked_div(size as usize).map_or(0, |it| it.min(DEPTH)) as u32;
            Head { depth, size, header: header::for_class(class), ..Head::default() }
        };
        // SAFETY: the caller's promise. No entry is read before it has been written.
        unsafe {
            (&raw mut (*memory.as_ptr()).user).write(0.into());
            (&raw mut (*memory.as_ptr()).heads).write(core::array::from_fn(head));
            memory.as_ref()
        }
    }

    /// # Safety
    /// `cache` is this thread's, which holds the keeper's lock or is in `with_front`.
    #[inline(always)]
    pub(super) unsafe fn current(heap: &PrivateHeap, cache: &Cache) -> Option<&'static Self> {
        let front = heap.front.load(Acquire);
        // SAFETY: it is `NOBODY`, which no cache matches, or a front, and those last for good.
        unsafe { ((*front.cast::<AtomicUsize>()).load(Relaxed) == user_of(cache)).then(|| &*front) }
    }

    #[inline]
    pub(super) fn user(&self) -> usize {
        self.user.load(Relaxed)
    }

    pub(super) fn set_user(&self, user: usize) {
        self.user.store(user, Relaxed);
    }

    #[inline(always)]
    fn entry(&self, bin: Bin, index: usize) -> *mut Address {
        self.blocks[bin.index()].get().cast::<Address>().wrapping_add(index)
    }

    #[inline(always)]
    fn len(&self, bin: Bin) -> usize {
        self.heads[bin.index()].len.load(Relaxed) as usize
    }

    #[inline(always)]
    fn set_len(&self, bin: Bin, len: usize) {
        self.heads[bin.index()].len.store(len as u32, Release);
    }

    /// The bytes in a bin's blocks.
    pub(super) fn bytes(&self, bin: Bin) -> Size {
        let head = &self.heads[bin.index()];
        let stretch = Size(head.end.load(Relaxed)).beyond(Size(head.next.load(Relaxed)));
        bin.shape().bytes(self.len(bin)) + stretch
    }

    /// The size of a slot, and the header of a tiny one.
    #[inline(always)]
    pub fn slot(&self, bin: Bin) -> (Size, u8) {
        let head = &self.heads[bin.index()];
        (Size(head.size as usize), head.header)
    }

    #[inline(always)]
    pub fn pop(&self, bin: Bin) -> Option<Address> {
        if let Some(len) = self.len(bin).checked_sub(1) {
            self.set_len(bin, len);
            // SAFETY: the entry is below the old length.
            return Some(unsafe { *self.entry(bin, len) });
        }
        let head = &self.heads[bin.index()];
        let block =
            Some(Address(head.next.load(Relaxed))).filter(|it| it.0 < head.end.load(Relaxed))?;
        let next = block + self.slot(bin).0;
        head.next.store(next.0, Relaxed);
        (next - Size(1)).prefetch();
        Some(block)
    }

    /// If there is room, `retire` makes the last change to the block, and the stack takes it.
    ///
    /// # Safety
    /// `block` is a block of this bin and heap, which the caller gives up if there is room.
    #[inline(always)]
    pub unsafe fn push(&self, bin: Bin, block: Address, retire: impl FnOnce()) -> Option<()> {
        let len = self.len(bin);
        (len < self.heads[bin.index()].depth as usize).then(|| {
            retire();
            // SAFETY: the entry is below the depth.
            unsafe { *self.entry(bin, len) = block };
            self.set_len(bin, len + 1);
        })
    }

    /// Has `take` fill the start of half of an empty stack, and say with how many.
    #[inline]
    pub(super) fn refill(&self, bin: Bin, take: impl FnOnce(&mut [Address]) -> usize) {
        let count = self.heads[bin.index()].depth as usize / 2 + 1;
        // SAFETY: the entries are within the stack, and the caller is the user.
        let out = unsafe { core::slice::from_raw_parts_mut(self.entry(bin, 0), count) };
        self.set_len(bin, take(out));
    }

    /// The most slots in a stretch of `bin`.
    #[inline]
    pub(super) fn stretch_slots(&self, bin: Bin) -> usize {
        match self.heads[bin.index()].depth as usize {
            DEPTH if bin.is_tiny() => STRETCH_SLOTS,
            depth => depth.max(1),
        }
    }

    /// Returns what was left of the old one. A `fork` finds either, or none.
    #[inline]
    pub(super) fn replace_stretch(&self, bin: Bin, new: Range<Address>) -> Range<Address> {
        let head = &self.heads[bin.index()];
        let old = Address(head.next.load(Relaxed))..Address(head.end.load(Relaxed));
        head.end.store(0, Relaxed);
        head.next.store(new.start.0, Release);
        head.end.store(new.end.0, Release);
        compiler_fence(SeqCst);
        old
    }

    /// Hands the older half of a stack to `give`, or all of it.
    ///
    /// Meanwhile the stack looks empty, so that a `fork` can only lose blocks.
    #[inline]
    pub(super) fn spill<T>(&self, bin: Bin, all: bool, give: impl FnOnce(&[Address]) -> T) -> T {
        let len = self.len(bin);
        let count = if all { len } else { len.div_ceil(2) };
        self.set_len(bin, 0);
        compiler_fence(SeqCst);
        // SAFETY: the entries are below the length, and nobody else is at the stack.
        let blocks = unsafe { core::slice::from_raw_parts_mut(self.entry(bin, 0), len) };
        let result = give(&blocks[..count]);
        blocks.copy_within(count.., 0);
        self.set_len(bin, len - count);
        result
    }

    /// Drops a stack's blocks, whose slabs are about to be cleared.
    #[inline]
    pub(super) fn forget(&self, bin: Bin) {
        self.set_len(bin, 0);
    }
}
