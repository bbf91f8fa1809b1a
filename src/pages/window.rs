//! The window: a stretch of empty address space where segments are placed one after another,
//! with a table of one byte per unit just below it. Nothing is reserved; both grow with the heap.

use super::segment::{METADATA_UNITS, SEGMENT, SEGMENT_UNITS, Unit};
use crate::config::bins::{Bin, UNIT};
use crate::os::memory::{MIB, Os, Refusal};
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
#[repr(C, align(64))]
pub struct Window {
    base: AtomicUsize,
    /// The window's length so far. The table has at least that many entries.
    units: AtomicUsize,
    table_bytes: AtomicUsize,
}

/// So far from every user address that none is inside.
const UNPLACED: usize = 1 << 63;

impl Window {
    pub const fn new() -> Self {
        Self {
            base: AtomicUsize::new(UNPLACED),
            units: AtomicUsize::new(0),
            table_bytes: AtomicUsize::new(0),
        }
    }

    /// Calls `visit` with the table's entry for `address`, if there is one.
    #[inline(always)]
    fn entry<T>(&self, address: usize, visit: impl FnOnce(&AtomicU8) -> T) -> Option<T> {
        let base = self.base.load(Relaxed);
        let unit = address.wrapping_sub(base) / UNIT;
        if unit >= self.units.load(Relaxed) {
            return None;
        }
        // SAFETY: that many entries are mapped, for good.
        Some(visit(unsafe { &*((base - TABLE + unit) as *const AtomicU8) }))
    }

    /// What the unit at `address` is published as. `None` and `Bin::NONE` both mean that the page
    /// heap has to be asked.
    #[inline(always)]
    pub fn bin(&self, address: usize) -> Option<Bin> {
        // SAFETY: only `publish` writes entries.
        self.entry(address, |entry| unsafe { Bin::from_byte(entry.load(Relaxed)) })
    }

    pub fn publish(&self, unit: Unit, bin: Bin) {
        self.entry(unit.start(), |entry| entry.store(bin.byte(), Relaxed));
    }

    pub fn table_bytes(&self) -> usize {
        self.table_bytes.load(Relaxed)
    }

    /// Maps the metadata of the next segment and returns its start. The page heap's lock is held.
    pub fn add_segment(&self, os: &mut impl Os) -> Option<usize> {
        if self.base.load(Relaxed) == UNPLACED {
            self.place(os)?;
        }
        for _ in 0..SKIPS {
            let (base, units) = (self.base.load(Relaxed), self.units.load(Relaxed));
            if units == self.table_bytes() {
                (units < TABLE).then(|| os.map_at(base - TABLE + units, UNIT).ok())??;
                self.table_bytes.store(units + UNIT, Relaxed);
            }
            let start = base + units * UNIT;
            let result = os.map_at(start, METADATA_UNITS * UNIT);
            if result == Err(Refusal::NoMemory) {
                break;
            }
            self.units.store(units + SEGMENT_UNITS, Relaxed);
            if result.is_ok() {
                return Some(start);
            }
        }
        None
    }

    fn place(&self, os: &mut impl Os) -> Option<()> {
        let mut random = layout_entropy() ^ &raw const *self as usize;
        let base = BASE_BITS.iter().find_map(|bits| {
            random = scramble(random);
            let base = ((1 << bits) + random % (1 << bits)) & !(SEGMENT - 1);
            os.map_at(base - TABLE, UNIT).ok().map(|()| base)
        })?;
        self.base.store(base, Relaxed);
        self.table_bytes.store(UNIT, Relaxed);
        Some(())
    }
}
