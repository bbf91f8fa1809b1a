//! Segments, units and runs, and the metadata at the start of every segment, which is found from
//! any address by masking.

use super::{index::Node, occupancy::Occupancy};
use crate::config::bins::{Bin, UNIT};
use crate::os::address::{Address, Size, Span};
use crate::os::clock::Moment;
use crate::os::memory::{KIB, MIB};
use core::cell::{Cell, UnsafeCell};
use core::num::NonZeroUsize;
use core::ops::Range;
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicUsize, Ordering::Relaxed};

pub const SEGMENT: usize = 64 * MIB;
pub const SEGMENT_UNITS: usize = SEGMENT / UNIT;
pub const METADATA_UNITS: usize = size_of::<Metadata>().div_ceil(UNIT);
/// The size of a huge page. Where it is another, hakmem uses none.
pub const EXTENT: Size = Size::mib(2);

/// A slab's bitmap has up to 64 words. Line `n` of every bitmap lies in plane `n`, so the planes
/// that only the smallest slots need are seldom touched.
const PLANES: usize = 8;

/// A number of units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Units(pub usize);

impl Units {
    pub fn covering(size: Size) -> Self {
        Self(size.0.div_ceil(UNIT))
    }

    pub const fn size(self) -> Size {
        Size(self.0 * UNIT)
    }
}

#[repr(C)]
struct Metadata {
    head: Head,
    descriptors: [Descriptor; SEGMENT_UNITS],
    live_bytes: [AtomicU8; SEGMENT / KIB],
    planes: [[[Cell<u64>; 8]; SEGMENT_UNITS]; PLANES],
}

/// The part that lasts when the segment is empty. The cells belong to its arena's lock.
pub(super) struct Head {
    pub arena: usize,
    /// The arena's segment before this one.
    pub older: Option<Segment>,
    pub node: Node,
    pub occupancy: UnsafeCell<Occupancy>,
}

/// What a unit is used for. The cells belong to the lock of the slab's shard or keeper.
#[repr(C, align(64))]
pub struct Descriptor {
    bin: AtomicU8,
    /// How many units before this one its slab starts.
    pub depth: AtomicU8,
    /// One more than the index of the slab's shard, or 0.
    pub owner: AtomicU8,
    /// The same for the keeper of a private heap's slab or large block.
    pub keeper: AtomicU8,
    /// Where the run's first block starts in it.
    pub first: AtomicU16,
    /// The length of a large block's run.
    pub units: AtomicU16,
    pub unused: Cell<u32>,
    /// No bitmap word before this one has a free slot.
    pub cursor: Cell<u32>,
    /// The slab's gaps have been purged, and no block has come back since.
    pub trimmed: Cell<bool>,
    /// When the slab was last in full use, or else when the slab joined its ring.
    pub used_at: Cell<Moment>,
    pub previous: Cell<Option<Unit>>,
    pub next: Cell<Option<Unit>>,
    /// The address of the run's private heap, or 0. The next two are only for such a slab.
    pub heap: AtomicUsize,
    /// How many of its blocks the profiler has sampled.
    pub samples: AtomicU16,
    /// Unused slots that are out while their pages are purged.
    pub away: Cell<u16>,
}

const _: () = assert!(size_of::<Descriptor>() == 64);

/// # Safety
/// `address` lies in one of our segments.
#[inline(always)]
unsafe fn metadata(address: Address) -> &'static Metadata {
    // SAFETY: the segment starts with its metadata. After the head, zero is a valid value.
    unsafe { &*address.round_down(Size(SEGMENT)).pointer().cast() }
}

/// The byte that says which mid block, if any, is live in this KiB.
///
/// # Safety
/// `address` lies in one of our segments.
#[inline(always)]
pub unsafe fn live_byte(address: Address) -> &'static AtomicU8 {
    // SAFETY: the caller's promise.
    unsafe { &metadata(address).live_bytes[address.0 % SEGMENT / KIB] }
}

/// One of our segments. Its metadata stays mapped for good.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Segment(Unit);

impl Segment {
    /// Makes a segment of fresh memory, which starts at a multiple of `SEGMENT`.
    pub(super) fn new(memory: Span, head: Head) -> Self {
        let start = memory.start();
        assert!(start.is_aligned(Size(SEGMENT)) && memory.len().0 >= size_of::<Metadata>());
        // SAFETY: the memory is ours, and from here on a segment.
        unsafe {
            start.pointer().cast::<Head>().write(head);
            Self(Unit::containing(start))
        }
    }

    #[inline]
    pub(super) fn head(self) -> &'static Head {
        &self.0.metadata().head
    }

    pub fn unit(self, index: usize) -> Unit {
        self.0.offset(index as isize)
    }

    /// Those that runs are made of.
    pub fn units(self) -> impl Iterator<Item = Unit> {
        (METADATA_UNITS..SEGMENT_UNITS).map(move |index| self.unit(index))
    }

    pub(super) fn addresses(self, units: &Range<usize>) -> Range<Address> {
        let address = |index: usize| self.0.start() + Units(index).size();
        address(units.start)..address(units.end)
    }

    /// The metadata after the head, in whole pages.
    pub(super) fn metadata_of_units(self, page: Size) -> Range<Address> {
        let whole = self.addresses(&(0..METADATA_UNITS));
        (whole.start + Size(size_of::<Head>())).round_up(page)..whole.end
    }
}

/// The start of a unit in one of our segments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unit(NonZeroUsize);

impl Unit {
    /// # Safety
    /// `address` lies in one of our segments.
    #[inline(always)]
    pub unsafe fn containing(address: Address) -> Self {
        // SAFETY: no segment starts at 0.
        Self(unsafe { NonZeroUsize::new_unchecked(address.round_down(Size(UNIT)).0) })
    }

    #[inline(always)]
    pub fn start(self) -> Address {
        Address(self.0.get())
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0.get() % SEGMENT / UNIT
    }

    pub fn segment(self) -> Segment {
        Segment(self.offset(-(self.index() as isize)))
    }

    /// The unit `count` places further on, wrapping round inside the segment.
    #[inline(always)]
    pub fn offset(self, count: isize) -> Self {
        let within = self.0.get().wrapping_add_signed(count * UNIT as isize) % SEGMENT;
        // SAFETY: the same segment.
        unsafe { Self::containing(self.start().round_down(Size(SEGMENT)) + Size(within)) }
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

    pub fn live_bytes(self, units: Units) -> &'static [AtomicU8] {
        &self.metadata().live_bytes[self.index() * (UNIT / KIB)..][..units.size().0 / KIB]
    }

    #[inline]
    pub fn bin(self) -> Bin {
        // SAFETY: only `set_bin` writes it.
        unsafe { Bin::from_byte(self.descriptor().bin.load(Relaxed)) }
    }

    pub(super) fn set_bin(self, bin: Bin) {
        self.descriptor().bin.store(bin.byte(), Relaxed);
    }

    /// Where the first block of the run that starts here lies.
    #[inline(always)]
    pub fn first_block(self) -> Address {
        self.start() + Size(self.descriptor().first.load(Relaxed).into())
    }
}

/// Consecutive units that belong to the holder. Dropping a run leaves it in use.
#[derive(Debug)]
pub struct Run {
    first: Unit,
    units: Units,
}

impl Run {
    /// # Safety
    /// The units are the caller's: not free, and with no block in use.
    pub unsafe fn claim(first: Unit, units: Units) -> Self {
        Self { first, units }
    }

    pub fn first(&self) -> Unit {
        self.first
    }

    pub fn units(&self) -> Units {
        self.units
    }

    pub(super) fn indices(&self) -> Range<usize> {
        self.first.index()..self.first.index() + self.units.0
    }

    pub fn range(&self) -> Range<Address> {
        self.first.start()..self.first.start() + self.units.size()
    }

    pub fn fill(&mut self, byte: u8) {
        // SAFETY: the type's invariant.
        unsafe { Span::claim(self.range()) }.fill(byte);
    }
}
