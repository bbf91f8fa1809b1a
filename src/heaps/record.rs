//! What there is to know about one heap.

use super::front::Front;
use crate::config::bins::{BINS, Bin};
use crate::meta::map::Map;
use crate::os::address::Size;
use crate::pages::{ledger::Tally, segment::Unit};
use crate::slabs::ring::Ring;
use core::cell::Cell;
use core::ptr;
use core::sync::atomic::{AtomicPtr, AtomicU8, Ordering::Relaxed};

#[derive(Clone, Copy, Default)]
pub(super) struct BinSet([u64; BINS.div_ceil(64)]);

impl BinSet {
    #[inline]
    pub fn contains(self, bin: Bin) -> bool {
        self.0[bin.index() / 64] >> (bin.index() % 64) & 1 != 0
    }

    #[inline]
    pub fn with(mut self, bin: Bin) -> Self {
        self.0[bin.index() / 64] |= 1 << (bin.index() % 64);
        self
    }
}

impl Iterator for BinSet {
    type Item = Bin;

    #[inline]
    fn next(&mut self) -> Option<Bin> {
        let (index, word) = self.0.iter_mut().enumerate().find(|(_, word)| **word != 0)?;
        let byte = 64 * index as u8 + word.trailing_zeros() as u8;
        *word &= *word - 1;
        // SAFETY: `with` set that bit.
        Some(unsafe { Bin::from_byte(byte) })
    }
}

#[repr(C)]
pub struct PrivateHeap {
    /// The front of the thread that allocated last. It changes under the keeper's lock.
    pub(super) front: AtomicPtr<Front>,

    // These belong to the thread that allocates.
    /// At most the room below the limit. Frees do not add to it, so it is worked out when it ends.
    pub(super) credit: Cell<isize>,
    pub(super) limit: Cell<isize>,
    /// No keeper knows of the heap.
    pub(super) is_blank: Cell<bool>,
    pub(super) has_had_big: Cell<bool>,
    pub(super) keeper: AtomicU8,
    /// The addresses in slabs at which the profiler has sampled a block.
    pub samples: Cell<Option<Map<()>>>,
    /// The bins that it has had a slab of. Written under the keeper's lock.
    pub(super) bins: Cell<BinSet>,

    // These belong to the keeper's lock.
    /// Bytes in blocks that are live or in a front.
    pub(super) issued: Tally,
    pub(super) large: Cell<Ring>,
    /// The slabs with no unused slot, and each bin's others.
    pub(super) full: Cell<Ring>,
    pub(super) partial: [Cell<Ring>; BINS],
}

impl PrivateHeap {
    /// A `limit` of 0 is none.
    #[inline]
    pub fn new(limit: usize) -> Self {
        let limit = if limit == 0 { Size::ENDLESS.0 } else { limit.min(Size::ENDLESS.0) } as isize;
        Self {
            front: AtomicPtr::new(Front::nobodys()),
            credit: Cell::new(limit),
            limit: Cell::new(limit),
            is_blank: Cell::new(true),
            has_had_big: Cell::new(false),
            keeper: AtomicU8::new(0),
            samples: Cell::new(None),
            bins: Cell::default(),
            issued: Tally::new(),
            large: Cell::new(Ring::EMPTY),
            full: Cell::new(Ring::EMPTY),
            partial: [const { Cell::new(Ring::EMPTY) }; _],
        }
    }

    /// The heap of the slab or large block that starts at `unit`.
    ///
    /// # Safety
    /// That heap, if there is one, outlives the reference.
    #[inline(always)]
    pub unsafe fn of<'a>(unit: Unit) -> Option<&'a Self> {
        // SAFETY: only `claim` writes anything but null there.
        unsafe { (unit.descriptor().heap.load(Relaxed) as *const Self).as_ref() }
    }

    #[inline]
    pub fn owns(&self, unit: Unit) -> bool {
        unit.descriptor().heap.load(Relaxed) == self.id()
    }

    #[inline]
    pub(super) fn claim(&self, unit: Unit) {
        unit.descriptor().heap.store(self.id(), Relaxed);
    }

    #[inline]
    pub(super) fn id(&self) -> usize {
        ptr::from_ref(self) as usize
    }

    #[inline]
    pub(super) fn keeper(&self) -> usize {
        self.keeper.load(Relaxed).into()
    }

    #[inline]
    pub(super) fn bins(&self) -> BinSet {
        self.bins.get()
    }

    /// Those that may have a slab.
    #[inline]
    pub(super) fn rings(&self) -> impl Iterator<Item = &Cell<Ring>> {
        self.bins().map(|bin| &self.partial[bin.index()]).chain([&self.full])
    }

    /// Bytes in blocks that are live or in a front.
    #[inline]
    pub fn issued(&self) -> Size {
        self.issued.get()
    }

    /// Runs `allocate` for a block that replaces one of `len` bytes, which does not count meanwhile.
    #[inline]
    pub fn replacing<T>(&self, len: Size, allocate: impl FnOnce() -> T) -> T {
        let shift = |by: isize| [&self.limit, &self.credit].map(|it| it.set(it.get() + by));
        shift(len.0 as isize);
        let result = allocate();
        shift(-(len.0 as isize));
        result
    }

    /// Takes `len` from the credit, if there is that much.
    #[inline(always)]
    pub fn spend(&self, len: Size) -> Option<()> {
        let left = self.credit.get() - len.0 as isize;
        (left >= 0).then(|| self.credit.set(left))
    }
}

/// Changes a ring that is in a cell.
#[inline(always)]
pub(super) fn edit<T>(cell: &Cell<Ring>, change: impl FnOnce(&mut Ring) -> T) -> T {
    let mut ring = cell.get();
    let result = change(&mut ring);
    cell.set(ring);
    result
}
