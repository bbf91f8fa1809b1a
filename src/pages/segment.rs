//! The metadata at the start of every segment, found from any address by masking.

use crate::config::bins::{Bin, UNIT};
use crate::os::memory::{KIB, MIB};
use core::cell::Cell;
use core::sync::atomic::{AtomicU8, AtomicU16, Ordering::Relaxed};

pub const SEGMENT: usize = 64 * MIB;
pub const SEGMENT_UNITS: usize = SEGMENT / UNIT;
pub const METADATA_UNITS: usize = size_of::<Metadata>().div_ceil(UNIT);

/// A slab's bitmap has up to 64 words. Line `n` of every bitmap lies in plane `n`, so the planes
/// that only the smallest slots need are seldom touched.
const PLANES: usize = 8;

#[repr(C)]
struct Metadata {
    descriptors: [Descriptor; SEGMENT_UNITS],
    live_bytes: [AtomicU8; SEGMENT / KIB],
    planes: [[[Cell<u64>; 8]; SEGMENT_UNITS]; PLANES],
}

/// What a unit is used for. The cells belong to the lock of the shard that owns the slab.
#[repr(C, align(64))]
pub struct Descriptor {
    bin: AtomicU8,
    /// How many units before this one its slab starts.
    pub depth: AtomicU8,
    pub shard: AtomicU8,
    /// The length of a large block.
    pub units: AtomicU16,
    pub unused: Cell<u32>,
    /// No bitmap word before this one has a free slot.
    pub cursor: Cell<u32>,
    /// The slab's gaps have been purged, and no block has come back since.
    pub trimmed: Cell<bool>,
    pub previous: Cell<Option<Unit>>,
    pub next: Cell<Option<Unit>>,
}

/// The start of a unit in one of our segments. Segments are never unmapped, so neither is the
/// metadata that this leads to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unit(core::num::NonZeroUsize);

/// # Safety
/// `address` lies in one of our segments.
#[inline(always)]
unsafe fn metadata(address: usize) -> &'static Metadata {
    // SAFETY: the segment starts with its metadata, for which zero is a valid value.
    unsafe { &*((address & !(SEGMENT - 1)) as *const Metadata) }
}

/// The byte that says which mid block, if any, is live in this KiB.
///
/// # Safety
/// `address` lies in one of our segments.
#[inline(always)]
pub unsafe fn live_byte(address: usize) -> &'static AtomicU8 {
    // SAFETY: the caller's promise.
    unsafe { &metadata(address).live_bytes[address % SEGMENT / KIB] }
}

impl Unit {
    /// # Safety
    /// `address` lies in one of our segments.
    #[inline(always)]
    pub unsafe fn containing(address: usize) -> Self {
        // SAFETY: no segment starts at 0.
        Self(unsafe { core::num::NonZeroUsize::new_unchecked(address & !(UNIT - 1)) })
    }

    #[inline(always)]
    pub fn start(self) -> usize {
        self.0.get()
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.start() % SEGMENT / UNIT
    }

    /// The unit `count` places further on, wrapping round inside the segment.
    #[inline(always)]
    pub fn offset(self, count: isize) -> Self {
        let within = self.start().wrapping_add_signed(count * UNIT as isize) % SEGMENT;
        // SAFETY: the same segment.
        unsafe { Self::containing(self.start() & !(SEGMENT - 1) | within) }
    }

    #[inline(always)]
    fn metadata(self) -> &'static Metadata {
        // SAFETY: the type's invariant.
        unsafe { metadata(self.start()) }
    }

    #[inline(always)]
    pub fn descriptor(self) -> &'static Descriptor {
        &self.metadata().descriptors[self.index()]
    }

    #[inline(always)]
    pub fn bitmap_word(self, word: usize) -> &'static Cell<u64> {
        &self.metadata().planes[word / 8 % PLANES][self.index()][word % 8]
    }

    pub fn live_bytes(self, units: usize) -> &'static [AtomicU8] {
        &self.metadata().live_bytes[self.index() * (UNIT / KIB)..][..units * (UNIT / KIB)]
    }

    pub fn bin(self) -> Bin {
        // SAFETY: only `set_bin` writes it.
        unsafe { Bin::from_byte(self.descriptor().bin.load(Relaxed)) }
    }

    pub fn set_bin(self, bin: Bin) {
        self.descriptor().bin.store(bin.byte(), Relaxed);
    }
}
