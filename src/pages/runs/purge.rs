//! Giving free units back to the kernel, from the top of the heap down.

use super::{Bits, Runs, Segment, UNIT, USABLE, extent, extents};
use crate::os::memory::{MIB, Os};
use core::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Leaves a huge page whole while any part of it is in use.
    SpareHugePages,
    Everything,
}

impl Segment {
    /// The units that a purge of this reach takes: at least `wanted` dirty ones, if there are enough.
    fn victims(&self, reach: Reach, wanted: usize) -> Bits {
        let (mut victims, mut found) = (Bits::EMPTY, 0);
        for index in extents(&USABLE).rev() {
            let extent = extent(index);
            // The metadata in the first extent is in use for as long as any unit is.
            let in_use = !self.free.all(if index == 0 { &USABLE } else { &extent });
            let spared = reach == Reach::SpareHugePages && self.is_huge(index) && in_use;
            if found < wanted && !spared && self.dirty.any(&extent) {
                found += self.dirty.count(&extent);
                victims.insert(&extent);
            }
        }
        // Clean units too: only the purge of a whole extent frees its page table, and while that is
        // there, the kernel gives the extent no huge page.
        victims.and(&self.free).without(&self.unmapped)
    }

    /// Records that `units` hold zeros and take no RAM. Returns the bytes that were dirty.
    fn mark_clean(&mut self, units: &Range<usize>) -> usize {
        let dirty = self.dirty.count(units);
        self.dirty.remove(units);
        self.written.remove(units);
        dirty * UNIT
    }
}

impl Runs {
    /// Purges about `bytes`, and returns how many it did.
    pub fn purge(&mut self, os: &mut impl Os, bytes: usize, reach: Reach) -> usize {
        let mut purged = 0;
        for index in (0..self.segments.len()).rev() {
            let segment = &mut self.segments[index];
            if purged >= bytes {
                break;
            }
            if !segment.dirty.any(&USABLE) {
                continue;
            }
            for units in segment.victims(reach, (bytes - purged).div_ceil(UNIT)).stretches(&USABLE)
            {
                if !segment.dirty.any(&units) {
                    continue;
                }
                segment.before_cutting(os, &units);
                // SAFETY: the units are free.
                if unsafe { os.purge(segment.address(units.start), units.len() * UNIT) } {
                    purged += segment.mark_clean(&units);
                }
            }
            // An empty segment would still swell core dumps and count against `RLIMIT_AS`.
            if segment.free.all(&USABLE) && !segment.dirty.any(&USABLE) {
                // SAFETY: with no run in use, all of the metadata may as well be zero.
                unsafe { os.purge(segment.start, USABLE.start * UNIT) };
                self.unmap(os, index, 1);
            }
        }
        self.dirty -= purged;
        purged
    }

    /// Prepares for a purge of `range`, inside a run whose pages will come back one by one.
    pub fn before_partial_purge(&mut self, os: &mut impl Os, range: Range<usize>) {
        if let Ok(index) = self.position(range.start) {
            let segment = &mut self.segments[index];
            let units =
                (range.start - segment.start) / UNIT..(range.end - segment.start).div_ceil(UNIT);
            if extents(&units).any(|index| segment.is_huge(index)) {
                segment.stop_huge_pages(os);
            }
        }
    }

    /// Unmaps free units, to make room under a limit on the address space.
    pub fn unmap_free(&mut self, os: &mut impl Os) {
        // Each hole costs a mapping. This allows at most 8192, an eighth of `vm.max_map_count`.
        let shortest = 1 + self.mapped / (512 * MIB);
        (0..self.segments.len()).for_each(|index| self.unmap(os, index, shortest));
    }

    /// Unmaps a segment's stretches of at least `shortest` free units.
    fn unmap(&mut self, os: &mut impl Os, index: usize, shortest: usize) {
        let segment = &mut self.segments[index];
        let spare =
            if segment.in_window { segment.free.without(&segment.unmapped) } else { Bits::EMPTY };
        for units in spare.stretches(&USABLE).filter(|units| units.len() >= shortest) {
            segment.before_cutting(os, &units);
            // SAFETY: the units are free, and are mapped again before they are used.
            if unsafe { os.unmap(segment.address(units.start), units.len() * UNIT) } {
                self.dirty -= segment.mark_clean(&units);
                self.mapped -= units.len() * UNIT;
                segment.unmapped.insert(&units);
                extents(&units).for_each(|index| segment.huge &= !(1 << index));
            }
        }
    }
}
