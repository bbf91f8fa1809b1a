//! The directory: where the segments and the huge blocks are, for any address and with no lock.
//!
//! It is a radix tree with an entry for each 2 MiB of address space. A huge block's mapping is at
//! least that long, so no two start under one entry. The atomics are relaxed for the same reason as
//! the window's.

use super::segment::{EXTENT, SEGMENT};
use crate::os::address::{Address, Size, Span};
use crate::os::memory::Kernel;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering::Relaxed};

/// The kernel maps nothing above this unless it is asked to.
const ADDRESS_BITS: u32 = 48;
const LEAF_SPAN: usize = 1 << 34;
const LEAF_SIZE: Size = Size(size_of::<Leaf>().next_multiple_of(1 << 16));

struct Leaf {
    segments: [AtomicBool; LEAF_SPAN / SEGMENT],
    blocks: [AtomicU64; LEAF_SPAN / EXTENT.0],
}

/// A huge block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub block: Address,
    /// The length of its mapping, in whole extents, or zero once it has been freed.
    pub len: Size,
    pub arena: usize,
}

impl Entry {
    /// From the top: the extents, the arena, the offset in the block's extent, and a one.
    fn pack(self) -> u64 {
        ((self.len.0 / EXTENT.0) << 32 | self.arena << 24 | (self.block.0 % EXTENT.0) | 1) as u64
    }

    fn unpack(word: usize, address: Address) -> Option<Self> {
        let block = address.round_down(EXTENT) + Size((word % EXTENT.0) & !1);
        (word != 0).then(|| Self { block, len: EXTENT * (word >> 32), arena: word >> 24 & 0xff })
    }
}

/// Memory for a leaf, so that an entry can be made after a call that cannot be undone.
pub struct Reserve(Span);

pub struct Directory {
    reserve: AtomicPtr<Leaf>,
    leaves_mapped: AtomicUsize,
    /// No huge block has been longer.
    longest: AtomicUsize,
    leaves: [AtomicPtr<Leaf>; (1 << ADDRESS_BITS) / LEAF_SPAN],
}

impl Directory {
    pub const fn new() -> Self {
        Self {
            reserve: AtomicPtr::new(null_mut()),
            leaves_mapped: AtomicUsize::new(0),
            longest: AtomicUsize::new(0),
            leaves: [const { AtomicPtr::new(null_mut()) }; _],
        }
    }

    pub fn mapped(&self) -> Size {
        LEAF_SIZE * self.leaves_mapped.load(Relaxed)
    }

    fn leaf(&self, address: Address) -> Option<&Leaf> {
        // SAFETY: a leaf starts as zeros, which are valid, and stays mapped.
        unsafe { self.leaves.get(address.0 / LEAF_SPAN)?.load(Relaxed).as_ref() }
    }

    pub fn reserve(&self, kernel: &impl Kernel) -> Option<Reserve> {
        let kept = Address(self.reserve.swap(null_mut(), Relaxed) as usize);
        if kept != Address(0) {
            // SAFETY: `keep` put an unused leaf there, and the swap made it ours.
            return Some(Reserve(unsafe { Span::claim(kept..kept + LEAF_SIZE) }));
        }
        let span = kernel.map(Address(0), LEAF_SIZE)?;
        self.leaves_mapped.fetch_add(1, Relaxed);
        Some(Reserve(span))
    }

    /// Makes sure that `address` has a leaf, and keeps the reserve if it had one.
    pub fn cover_with(&self, kernel: &impl Kernel, address: Address, Reserve(span): Reserve) {
        let leaf = span.start().pointer().cast();
        let put = |place: &AtomicPtr<Leaf>| {
            place.compare_exchange(null_mut(), leaf, Relaxed, Relaxed).is_ok()
        };
        if !put(&self.leaves[address.0 / LEAF_SPAN]) && !put(&self.reserve) {
            self.leaves_mapped.fetch_sub(1, Relaxed);
            kernel.discard(span);
        }
    }

    /// Passes `span` on if its start has a leaf or can get one, and otherwise unmaps it.
    pub fn cover(&self, kernel: &impl Kernel, span: Span) -> Option<Span> {
        if self.leaf(span.start()).is_none() {
            let Some(reserve) = self.reserve(kernel) else {
                kernel.discard(span);
                return None;
            };
            self.cover_with(kernel, span.start(), reserve);
        }
        Some(span)
    }

    fn segment_flag(&self, address: Address) -> Option<&AtomicBool> {
        Some(&self.leaf(address)?.segments[address.0 % LEAF_SPAN / SEGMENT])
    }

    fn word(&self, address: Address) -> Option<&AtomicU64> {
        Some(&self.leaf(address)?.blocks[address.0 % LEAF_SPAN / EXTENT.0])
    }

    /// Here and in `record`, the address has been covered.
    pub fn add_segment(&self, start: Address) {
        self.segment_flag(start).inspect(|flag| flag.store(true, Relaxed));
    }

    pub fn is_in_segment(&self, address: Address) -> bool {
        self.segment_flag(address).is_some_and(|flag| flag.load(Relaxed))
    }

    pub fn record(&self, entry: Entry) {
        self.word(entry.block).inspect(|word| word.store(entry.pack(), Relaxed));
        if entry.len.0 > self.longest.load(Relaxed) {
            self.longest.fetch_max(entry.len.0, Relaxed);
        }
    }

    /// The block that starts, or started, in the same 2 MiB as `address`.
    pub fn near(&self, address: Address) -> Option<Entry> {
        Entry::unpack(self.word(address)?.load(Relaxed) as usize, address)
    }

    /// The nearest live block that starts at or below `address`, and could reach it.
    pub fn below(&self, address: Address) -> Option<Entry> {
        let reach = self.longest.load(Relaxed).min(address.0) / EXTENT.0;
        let entries = (0..=reach).filter_map(|steps| self.near(address - EXTENT * steps));
        entries.into_iter().find(|entry| entry.len > Size::ZERO && entry.block <= address)
    }
}
