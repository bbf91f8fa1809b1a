//! Extents: which parts of a segment are backed by huge pages.

use super::{Bits, METADATA_UNITS, SEGMENT, SEGMENT_UNITS, Segment, UNIT, WHOLE};
use crate::os::memory::{MIB, Os};
use core::ops::Range;

/// The size of a huge page where pages are 4 KiB.
pub const EXTENT: usize = 2 * MIB;
pub const EXTENT_UNITS: usize = EXTENT / UNIT;
const _: () = assert!(EXTENT_UNITS == 32 && SEGMENT / EXTENT == 32);

/// The usable units of an extent.
pub fn extent(index: usize) -> Range<usize> {
    (index * EXTENT_UNITS).max(METADATA_UNITS)..(index + 1) * EXTENT_UNITS
}

/// The indices of the extents that `units` overlaps.
pub fn extents(units: &Range<usize>) -> Range<usize> {
    units.start / EXTENT_UNITS..units.end.div_ceil(EXTENT_UNITS)
}

impl Segment {
    pub(super) fn is_huge(&self, extent: usize) -> bool {
        self.huge >> extent & 1 != 0
    }

    /// Decides on huge pages for each extent where `units` is about to fault pages in. A huge page
    /// brings in its whole extent, whose free units are dirty from then on. Returns how many.
    pub(super) fn open_extents(
        &mut self,
        os: &mut impl Os,
        units: &Range<usize>,
        huge: bool,
    ) -> usize {
        let (mut changed, mut shredded, mut opened) = (Bits::EMPTY, Bits::EMPTY, 0);
        for index in extents(units) {
            let (usable, whole) = (extent(index), index * EXTENT_UNITS..(index + 1) * EXTENT_UNITS);
            let clean = self.free.count(&usable) - self.dirty.count(&usable);
            let untouched = clean == usable.len();
            // The metadata is always written, but a big block beside it may never be.
            let beside_metadata = index == 0 && (units.end > EXTENT_UNITS || !untouched);
            let worth_it =
                if huge { !beside_metadata && 4 * clean >= EXTENT_UNITS } else { untouched };
            if !worth_it || self.unmapped.any(&usable) {
                continue;
            }
            self.sparse = self.sparse & !(1 << index) | u32::from(!huge) << index;
            if self.is_huge(index) != huge {
                self.huge ^= 1 << index;
                changed.insert(&whole);
            }
            if huge {
                if !untouched {
                    shredded.insert(&whole);
                }
                self.dirty = self.dirty.or(&self.free.and(&Bits::of(&usable)));
                self.longest[0] = SEGMENT_UNITS;
                opened += clean;
            }
        }
        for stretch in changed.stretches(&WHOLE) {
            os.advise_huge(self.address(stretch.start), stretch.len() * UNIT, huge);
        }
        for stretch in shredded.stretches(&WHOLE) {
            os.collapse(self.address(stretch.start), stretch.len() * UNIT);
        }
        opened
    }

    /// Called before `units` are given back. If that cuts a huge page, khugepaged would fill the hole.
    pub(super) fn before_cutting(&mut self, os: &mut impl Os, units: &Range<usize>) {
        let cuts =
            |edge: usize| !edge.is_multiple_of(EXTENT_UNITS) && self.is_huge(edge / EXTENT_UNITS);
        if cuts(units.start) || cuts(units.end) {
            self.stop_huge_pages(os);
        }
    }

    /// Doing the whole segment keeps the number of mappings low. Its present huge pages stay.
    pub(super) fn stop_huge_pages(&mut self, os: &mut impl Os) {
        for mapped in Bits::of(&WHOLE).without(&self.unmapped).stretches(&WHOLE) {
            os.advise_huge(self.address(mapped.start), mapped.len() * UNIT, false);
        }
        self.huge = 0;
    }
}
