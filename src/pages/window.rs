//! The window: a stretch of empty address space where segments are placed one after another,
//! with a table of one byte per unit just below it. Nothing is reserved; both grow with the heap.

use super::segment::{METADATA_UNITS, SEGMENT, SEGMENT_UNITS, Unit, Units};
use crate::config::bins::{Bin, UNIT};
use crate::os::address::{Address, Size, Span};
use crate::os::memory::{Kernel, MIB, Refusal};
use crate::os::process::{layout_entropy, scramble};
use core::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

/// Room for the table of a 1 TiB window.
const TABLE: usize = 16 * MIB;
/// The base is drawn from `2^n..2^(n+1)`, which neither the kernel nor the loader uses in a
/// 47-bit address space, then in a 39-bit one, then under Valgrind.
const BASE_BITS: [u32; 4] = [45, 45, 36, 33];
/// Segments to step over when somebody else's mapping is in the way.
const SKIPS: usize = 4;

/// The atomics are relaxed. A thread that holds a block has synchronised with the one that placed
/// it; for any other address, every mix of old and new values gives "not here".
///
/// It has no lock. Where two threads map the same piece of the table, the kernel picks one, and the
/// other's segment is for a moment beyond the table, like one that could not be placed here.
#[repr(C, align(64))]
pub struct Window {
    base: AtomicUsize,
    /// The window's length so far. The table has at least that many entries.
    units: AtomicUsize,
    table_bytes: AtomicUsize,
    /// The places for segments that have been given out.
    places: AtomicUsize,
}

/// So far from every user address that none is inside.
const UNPLACED: usize = 1 << 63;

impl Window {
    pub const fn new() -> Self {
        let [units, table_bytes, places] = [const { AtomicUsize::new(0) }; 3];
        Self { base: AtomicUsize::new(UNPLACED), units, table_bytes, places }
    }

    /// Calls `visit` with the table's entry for `address`, if there is one.
    #[inline(always)]
    fn entry<T>(&self, address: Address, visit: impl FnOnce(&AtomicU8) -> T) -> Option<T> {
        let base = self.base.load(Relaxed);
        let unit = address.0.wrapping_sub(base) / UNIT;
        if unit >= self.units.load(Relaxed) {
            return None;
        }
        // SAFETY: that many entries are mapped, for good.
        Some(visit(unsafe { &*((base - TABLE + unit) as *const AtomicU8) }))
    }

    /// What the unit at `address` is published as. `None` and `Bin::NONE` both mean that the page
    /// heap has to be asked.
    #[inline(always)]
    pub fn bin(&self, address: Address) -> Option<Bin> {
        // SAFETY: only `publish` writes entries.
        self.entry(address, |entry| unsafe { Bin::from_byte(entry.load(Relaxed)) })
    }

    #[inline]
    pub(super) fn publish(&self, unit: Unit, bin: Bin) {
        self.entry(unit.start(), |entry| entry.store(bin.byte(), Relaxed));
    }

    pub fn table_size(&self) -> Size {
        Size(self.table_bytes.load(Relaxed))
    }

    /// Maps the metadata of the next segment.
    pub(super) fn map_segment(&self, kernel: &impl Kernel) -> Option<Span> {
        let base = self.place(kernel)?;
        for _ in 0..SKIPS {
            let place = self.places.fetch_add(1, Relaxed);
            let end = Some((place + 1) * SEGMENT_UNITS).filter(|&end| end <= TABLE)?;
            match kernel.map_at(base + Size(place * SEGMENT), Units(METADATA_UNITS).size()) {
                Ok(span) => {
                    self.cover(kernel, base, end);
                    return Some(span);
                }
                Err(Refusal::Taken) => {}
                Err(Refusal::NoMemory) => {
                    let _ = self.places.compare_exchange(place + 1, place, Relaxed, Relaxed);
                    break;
                }
            }
        }
        None
    }

    /// Extends the window to `end` units, as far as the table can be made to reach.
    fn cover(&self, kernel: &impl Kernel, base: Address, end: usize) {
        while self.table_size().0 < end
            && let table = self.table_size()
            && kernel.map_at(base - Size(TABLE) + table, Size(UNIT)).is_ok()
        {
            self.table_bytes.fetch_max(table.0 + UNIT, Relaxed);
        }
        self.units.fetch_max(end.min(self.table_size().0), Relaxed);
    }

    /// The base, which the first call chooses.
    fn place(&self, kernel: &impl Kernel) -> Option<Address> {
        if self.base.load(Relaxed) == UNPLACED {
            let mut random = layout_entropy() ^ &raw const *self as usize;
            let table = BASE_BITS.iter().find_map(|bits| {
                random = scramble(random);
                let base = Address((1 << bits) + random % (1 << bits)).round_down(Size(SEGMENT));
                kernel.map_at(base - Size(TABLE), Size(UNIT)).ok()
            })?;
            match self.base.compare_exchange(UNPLACED, table.start().0 + TABLE, Relaxed, Relaxed) {
                Ok(_) => _ = self.table_bytes.fetch_max(UNIT, Relaxed),
                Err(_) => kernel.discard(table),
            }
        }
        Some(Address(self.base.load(Relaxed)))
    }
}
