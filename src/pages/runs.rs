//! Runs of units. Each segment's free units are a bit set, so neighbours merge by themselves, and
//! the lowest fit wins, which keeps the top of the heap empty for purging.

mod extents;
mod purge;

use super::bits::Bits;
use super::segment::{METADATA_UNITS, SEGMENT, SEGMENT_UNITS, Unit};
use super::window::Window;
use crate::config::bins::UNIT;
use crate::meta::array::Array;
use crate::os::memory::{Os, Refusal};
use core::ops::Range;

use extents::{EXTENT_UNITS, extent, extents};

pub use extents::EXTENT;
pub use purge::Reach;

const WHOLE: Range<usize> = 0..SEGMENT_UNITS;
const USABLE: Range<usize> = METADATA_UNITS..SEGMENT_UNITS;

/// The state of a segment's units.
#[derive(Clone, Copy)]
struct Segment {
    start: usize,
    /// Upper bounds on the longest stretch of `dirty` and of `free`, to skip the segment quickly.
    longest: [usize; 2],
    /// The extents that have `MADV_HUGEPAGE`.
    huge: u32,
    /// The extents that were opened for small pages and are still in use.
    sparse: u32,
    /// Whether address hints work here, so that an unmapped unit can be mapped again.
    in_window: bool,
    free: Bits,
    /// Free units that may be in RAM.
    dirty: Bits,
    /// Free units that may not be zero. All of them are dirty.
    written: Bits,
    /// Units whose last use was a tiny slab.
    tiny: Bits,
    /// One that is not also free has been lost to somebody else's mapping.
    unmapped: Bits,
}

/// Where to look for a run, cheapest first.
#[derive(Clone, Copy, PartialEq)]
enum Among {
    Dirty,
    Free,
    /// For when the kernel maps no more.
    Mapped,
}

pub struct Run {
    pub unit: Unit,
    /// The addresses outside this range hold zeros.
    pub written: Range<usize>,
    /// The first unit has what is left of a block that was not tiny.
    pub held_bigger_blocks: bool,
    /// Bytes that were not in RAM.
    pub fresh: usize,
}

pub struct Runs {
    /// In address order.
    segments: Array<Segment>,
    pub dirty: usize,
    /// Metadata included.
    pub mapped: usize,
}

impl Segment {
    fn address(&self, unit: usize) -> usize {
        self.start + unit * UNIT
    }

    /// The lowest fit outside the extents that `avoided` has bits for.
    fn fit(
        &mut self,
        among: Among,
        avoided: u32,
        units: usize,
        align: usize,
    ) -> Option<Range<usize>> {
        let longest = &mut self.longest[usize::from(among != Among::Dirty)];
        if *longest < units {
            return None;
        }
        let mut candidates = match among {
            Among::Dirty => self.dirty,
            Among::Free => self.free,
            Among::Mapped => self.free.without(&self.unmapped),
        };
        let all = candidates;
        candidates.remove_halves(avoided);
        let mut seen = 0;
        for stretch in candidates.stretches(&USABLE) {
            let start = (stretch.start + align - 1) & !(align - 1);
            if start + units <= stretch.end {
                return Some(start..start + units);
            }
            seen = seen.max(stretch.len());
        }
        if among != Among::Mapped && candidates == all {
            *longest = seen;
        }
        None
    }
}

impl Runs {
    pub const fn new() -> Self {
        Self { segments: Array::new(), dirty: 0, mapped: 0 }
    }

    pub fn metadata_bytes(&self) -> usize {
        self.segments.len() * METADATA_UNITS * UNIT
    }

    fn position(&self, address: usize) -> Result<usize, usize> {
        self.segments.binary_search_by_key(&(address & !(SEGMENT - 1)), |segment| segment.start)
    }

    /// The unit at `address` and whether it is free, if it is ours.
    pub fn unit_at(&self, address: usize) -> Option<(Unit, bool)> {
        let segment = &self.segments[self.position(address).ok()?];
        // SAFETY: it is in that segment.
        let unit = unsafe { Unit::containing(address) };
        let free = segment.free.contains(unit.index());
        (free || !segment.unmapped.contains(unit.index())).then_some((unit, free))
    }

    /// A run of `units` at a multiple of `align` units. Each is at most half a segment.
    ///
    /// Runs that want huge pages and runs that do not are kept in different extents, or the
    /// untouched parts of the second kind would become resident.
    pub fn take(
        &mut self,
        os: &mut impl Os,
        window: &Window,
        units: usize,
        align: usize,
        huge: bool,
    ) -> Option<Run> {
        let other_kind = |segment: &Segment| if huge { segment.sparse } else { segment.huge };
        // More dirty memory than the rest of the newest huge page is better used than kept.
        let any_dirty = huge || self.dirty > 2 * EXTENT;
        let mut starved = false;
        loop {
            let found = self.fit(
                Among::Dirty,
                |it| if any_dirty { 0 } else { other_kind(it) },
                units,
                align,
            );
            let found = found.or_else(|| match starved {
                false => self.fit(Among::Free, other_kind, units, align),
                true => self.fit(Among::Mapped, |_| 0, units, align),
            });
            match found.map(|(index, range)| self.claim(os, index, range, huge)) {
                Some(Ok(run)) => return Some(run),
                Some(Err(refusal)) => starved = refusal == Refusal::NoMemory,
                None if starved => self.add_segment(os, None)?,
                None => starved = self.add_segment(os, Some(window)).is_none(),
            }
        }
    }

    /// The `more` units that follow the run of `units` at `unit`, if they are free.
    pub fn extend(
        &mut self,
        os: &mut impl Os,
        unit: Unit,
        units: usize,
        more: usize,
        huge: bool,
    ) -> Option<Run> {
        let index = self.position(unit.start()).ok()?;
        let range = unit.index() + units..unit.index() + units + more;
        let free = range.end <= SEGMENT_UNITS && self.segments[index].free.all(&range);
        free.then(|| self.claim(os, index, range, huge).ok())?
    }

    pub fn give(&mut self, unit: Unit, units: usize, tiny: bool) {
        let (Ok(index) | Err(index)) = self.position(unit.start());
        let segment = &mut self.segments[index];
        let range = unit.index()..unit.index() + units;
        segment.free.insert(&range);
        segment.dirty.insert(&range);
        segment.written.insert(&range);
        if tiny {
            segment.tiny.insert(&range)
        } else {
            segment.tiny.remove(&range)
        }
        segment.longest = [SEGMENT_UNITS; 2];
        for index in extents(&range).filter(|&index| segment.free.all(&extent(index))) {
            segment.sparse &= !(1 << index);
        }
        self.dirty += units * UNIT;
    }

    fn fit(
        &mut self,
        among: Among,
        avoided: impl Fn(&Segment) -> u32,
        units: usize,
        align: usize,
    ) -> Option<(usize, Range<usize>)> {
        let mut segments = self.segments.iter_mut().enumerate();
        segments.find_map(|(index, segment)| {
            Some((index, segment.fit(among, avoided(segment), units, align)?))
        })
    }

    fn claim(
        &mut self,
        os: &mut impl Os,
        index: usize,
        range: Range<usize>,
        huge: bool,
    ) -> Result<Run, Refusal> {
        let mut fresh = 0;
        if !self.segments[index].dirty.all(&range) {
            self.map(os, index, &range, huge)?;
            let opened = self.segments[index].open_extents(os, &range, huge);
            self.dirty += opened * UNIT;
            let clean = range.len() - self.segments[index].dirty.count(&range);
            self.dirty += clean * UNIT;
            fresh = (opened + clean) * UNIT;
        }
        self.dirty -= range.len() * UNIT;
        let segment = &mut self.segments[index];
        let written = segment.written.stretches(&range).reduce(|all, next| all.start..next.end);
        let written = written.unwrap_or(range.start..range.start);
        segment.free.remove(&range);
        segment.dirty.remove(&range);
        segment.written.remove(&range);
        Ok(Run {
            held_bigger_blocks: !written.is_empty() && !segment.tiny.contains(range.start),
            // SAFETY: it is in that segment.
            unit: unsafe { Unit::containing(segment.address(range.start)) },
            written: segment.address(written.start)..segment.address(written.end),
            fresh,
        })
    }

    /// Maps what is missing of `range`, and some more if the kernel allows.
    fn map(
        &mut self,
        os: &mut impl Os,
        index: usize,
        range: &Range<usize>,
        huge: bool,
    ) -> Result<(), Refusal> {
        // Small steps at first: `mlockall` and `RLIMIT_AS` count what is mapped, used or not.
        let step = match self.mapped / EXTENT {
            0 if !huge => 8,
            0..16 => EXTENT_UNITS,
            _ => 4 * EXTENT_UNITS,
        };
        let segment = &mut self.segments[index];
        let missing = segment.unmapped.and(&segment.free);
        for generous in missing.stretches(&(range.start..range.end.next_multiple_of(step))) {
            let needed = generous.start..generous.end.min(range.end);
            if needed.is_empty() {
                break;
            }
            let start = segment.address(needed.start);
            let mut map =
                |units: &Range<usize>| os.map_at(start, units.len() * UNIT).map(|()| units.clone());
            let units = map(&generous).or_else(|_| map(&needed)).inspect_err(|&refusal| {
                if refusal == Refusal::Taken {
                    segment.free.remove(&needed);
                }
            })?;
            // Where huge pages are on for everything, they must be turned off until asked for.
            os.advise_huge(start, units.len() * UNIT, false);
            segment.unmapped.remove(&units);
            self.mapped += units.len() * UNIT;
        }
        Ok(())
    }

    /// Where hints fail, the segment is mapped whole at a place of the kernel's choosing.
    fn add_segment(&mut self, os: &mut impl Os, window: Option<&Window>) -> Option<()> {
        self.segments.reserve(1)?;
        let placed = window.and_then(|window| window.add_segment(os));
        let (start, mapped) = match placed {
            Some(start) => (start, METADATA_UNITS),
            None => (os.map_aligned(SEGMENT, SEGMENT)?, SEGMENT_UNITS),
        };
        os.advise_huge(start, mapped * UNIT, false);
        self.mapped += mapped * UNIT;
        let (Ok(index) | Err(index)) = self.position(start);
        self.segments.extend(&[Segment {
            start,
            longest: [0, SEGMENT_UNITS],
            huge: 0,
            sparse: 0,
            in_window: placed.is_some(),
            free: Bits::of(&USABLE),
            dirty: Bits::EMPTY,
            written: Bits::EMPTY,
            tiny: Bits::EMPTY,
            unmapped: Bits::of(&(mapped..SEGMENT_UNITS)),
        }])?;
        self.segments[index..].rotate_right(1);
        Some(())
    }
}

#[cfg(test)]
mod verify;
