//! The state of one segment's units and extents. Free units are a bit set, so neighbours merge by
//! themselves. Nothing here calls the kernel: a change that needs it returns what to ask for.

use super::bits::Bits;
use super::segment::{EXTENT, METADATA_UNITS, SEGMENT_UNITS};
use super::trust::{Backing, EDGE};
use crate::config::bins::UNIT;
use crate::os::clock::Moment;
use core::ops::Range;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};
use core::time::Duration;

pub const EXTENT_UNITS: usize = EXTENT.0 / UNIT;
const EXTENTS: usize = SEGMENT_UNITS / EXTENT_UNITS;
const _: () = assert!(EXTENT_UNITS == 32 && EXTENTS == 32);

pub const WHOLE: Range<usize> = 0..SEGMENT_UNITS;
pub const USABLE: Range<usize> = METADATA_UNITS..SEGMENT_UNITS;

/// The usable units of an extent.
fn extent(index: usize) -> Range<usize> {
    (index * EXTENT_UNITS).max(METADATA_UNITS)..(index + 1) * EXTENT_UNITS
}

/// The indices of the extents that `units` overlaps.
fn extents(units: &Range<usize>) -> Range<usize> {
    units.start / EXTENT_UNITS..units.end.div_ceil(EXTENT_UNITS)
}

/// The same, as a mask.
fn mask(units: &Range<usize>) -> u32 {
    extents(units).map(|index| 1 << index).sum()
}

/// Whether an extent has enough of `units` to be worth splitting its huge page for.
#[inline]
fn is_much(units: u32) -> bool {
    8 * units.count_ones() > u32::BITS
}

/// Units that are out for a system call keep every bit but `free`.
pub struct Occupancy {
    pub free: Bits,
    /// Free units that may be in RAM.
    pub dirty: Bits,
    /// The dirty units that have been offered to the kernel.
    pub lazy: Bits,
    /// Free units that may not be zero: dirty ones that were used, and any that would not purge.
    pub written: Bits,
    /// Units whose last use was a tiny slab.
    tiny: Bits,
    /// One that is not also free may have been lost to somebody else's mapping.
    pub unmapped: Bits,
    /// The extents that have `MADV_HUGEPAGE`.
    pub advised: u32,
    /// The extents that are taken to be one huge page each.
    pub whole: u32,
    /// The extents in use that were opened for small pages, or have holes in a run.
    sparse: u32,
    /// When each extent was last in full use, or found old. Light use does not count, or it would
    /// keep all that is dirty there.
    watched_from: [Moment; EXTENTS],
    /// The units that have been taken since then.
    taken: Bits,
    /// Whether address hints work here, so that an unmapped unit can be mapped again.
    pub in_window: bool,
}

/// Where to look for a run.
#[derive(Clone, Copy, PartialEq)]
pub enum Among {
    Recycled,
    /// Runs that want huge pages and runs that do not are kept in different extents, or the
    /// untouched parts of the second kind would become resident.
    Huge,
    Small,
    /// For when the kernel maps no more.
    Mapped,
}

/// Units by state, as the ledger counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub dirty: usize,
    pub lazy: usize,
    pub written: usize,
}

/// The extents that need advice, as masks.
#[derive(Clone, Copy, Default)]
pub struct Opening {
    pub huge: u32,
    pub small: u32,
    pub collapse: u32,
}

/// What was in the units that a run took.
pub struct Claim {
    pub counts: Counts,
    /// The units outside this range hold zeros.
    pub written: Range<usize>,
    /// The first unit has what is left of a block that was not tiny.
    pub held_bigger_blocks: bool,
}

/// What became of units while they were out.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Unchanged,
    Offered,
    Purged,
    /// Memory that is locked will never purge, so it is not tried again.
    Refused,
    Mapped,
    Unmapped,
}

impl Occupancy {
    pub fn new(mapped: usize, in_window: bool) -> Self {
        Self {
            free: Bits::of(&USABLE),
            dirty: Bits::EMPTY,
            lazy: Bits::EMPTY,
            written: Bits::EMPTY,
            tiny: Bits::EMPTY,
            unmapped: Bits::of(&(mapped..SEGMENT_UNITS)),
            advised: 0,
            whole: 0,
            sparse: 0,
            watched_from: [Moment(0); EXTENTS],
            taken: Bits::EMPTY,
            in_window,
        }
    }

    /// After a vanished thread's change: a unit that is marked free is, and the rest is assumed to
    /// be the worst.
    pub fn recover(&mut self) {
        let mapped = self.free.without(&self.unmapped);
        (self.dirty, self.written, self.lazy, self.tiny) =
            (mapped, mapped, Bits::EMPTY, Bits::EMPTY);
    }

    pub fn counts(&self, units: &Range<usize>) -> Counts {
        let [dirty, lazy, written] =
            [&self.dirty, &self.lazy, &self.written].map(|it| it.count(units));
        Counts { dirty, lazy, written }
    }

    /// The lowest fit, which keeps the top of the heap empty for purging.
    #[inline]
    pub fn fit(&self, among: Among, units: usize, align: usize) -> Result<Range<usize>, usize> {
        match among {
            Among::Recycled => self.free.and(&self.written),
            // The first extent holds the metadata, most of which is never touched.
            Among::Huge => self.free.without(&Bits::of_halves(self.sparse | 1)),
            Among::Small => self.free.without(&Bits::of_halves(self.whole)),
            Among::Mapped => self.free.without(&self.unmapped),
        }
        .fit(units, align)
    }

    #[inline]
    pub fn claim(&mut self, units: &Range<usize>) -> Claim {
        self.taken.insert(units);
        let hull = self.written.hull(units);
        self.free.remove(units);
        let (dirty, lazy) = (self.dirty.remove(units), self.lazy.remove(units));
        Claim {
            counts: Counts { dirty, lazy, written: self.written.remove(units) },
            held_bigger_blocks: !hull.is_empty() && !self.tiny.contains(units.start),
            written: hull,
        }
    }

    #[inline]
    pub fn release(&mut self, units: &Range<usize>, tiny: bool, now: Moment) {
        for index in extents(units) {
            let [dirty, taken] = [&self.dirty, &self.taken].map(|it| it.half(index));
            if !is_much(dirty) || taken.count_ones() > (dirty & !taken).count_ones() {
                self.watch(index, now);
            }
        }
        self.dirty.insert(units);
        self.written.insert(units);
        if tiny {
            self.tiny.insert(units);
        } else {
            self.tiny.remove(units);
        }
        self.set_free(units);
    }

    #[inline]
    fn set_free(&mut self, units: &Range<usize>) {
        // `recover` must not find a free unit whose other bits are yet to be written.
        compiler_fence(SeqCst);
        self.free.insert(units);
        for index in extents(units) {
            if self.sparse >> index & 1 != 0 && self.free.all(&extent(index)) {
                self.sparse &= !(1 << index);
            }
        }
    }

    /// Decides on the pages of each extent where `units`, which are free and mapped, are about to
    /// fault some in. A huge page brings in its whole extent, whose free units are dirty from then
    /// on. Also returns how many units that made dirty.
    pub fn open(
        &mut self,
        units: &Range<usize>,
        backing: Backing,
        now: Moment,
    ) -> (Opening, usize) {
        let (mut opening, mut dirtied) = (Opening::default(), 0);
        let inside = units.start + EDGE.0 / UNIT..units.end.saturating_sub(EDGE.0 / UNIT);
        for index in extents(units) {
            let (bit, usable) = (1 << index, extent(index));
            let clean = self.free.without(&self.dirty).and(&Bits::of(&usable));
            let count = clean.count(&usable);
            let is_inside = inside.start <= usable.start && usable.end <= inside.end;
            if self.whole & bit != 0 || count == 0 {
                continue;
            }
            if backing == Backing::Small || backing == Backing::Middle && !is_inside {
                opening.small |= self.advised & bit;
                (self.advised, self.sparse) = (self.advised & !bit, self.sparse | bit);
            } else if (self.sparse | 1) & bit == 0
                && 4 * count >= EXTENT_UNITS
                && !self.unmapped.any(&usable)
            {
                opening.huge |= !self.advised & bit;
                opening.collapse |= if count < EXTENT_UNITS { bit } else { 0 };
                (self.advised, self.whole) = (self.advised | bit, self.whole | bit);
                self.dirty = self.dirty.or(&clean);
                self.watch(index, now);
                dirtied += count;
            }
        }
        (opening, dirtied)
    }

    /// Whether giving back the free units of an extent would split a huge page that is in use.
    fn would_split(&self, index: usize) -> bool {
        self.whole >> index & 1 != 0 && !self.free.all(&extent(index))
    }

    /// Free units to give back that hold some of `wanted`: the highest, in at most two extents, so
    /// that the call is short.
    fn victim(
        &self,
        wanted: Bits,
        spared: &Bits,
        may_go: impl Fn(usize) -> bool,
    ) -> Option<Range<usize>> {
        let wanted = wanted.and(&self.free);
        let is_chosen = |&index: &usize| wanted.any(&extent(index)) && may_go(index);
        let top = (0..EXTENTS).rev().find(is_chosen)?;
        let bottom = top.checked_sub(1).filter(is_chosen).unwrap_or(top);
        // Clean units too: only the purge of a whole extent frees its page table, and while that is
        // there, the kernel gives the extent no huge page.
        let mapped = self.free.without(&self.unmapped).without(spared);
        mapped
            .stretches(&(extent(bottom).start..extent(top).end))
            .filter(|it| wanted.any(it))
            .last()
    }

    /// A victim among the dirty units, or only among those that are not lazy yet.
    pub fn surplus(&self, firm_only: bool, may_split: bool) -> Option<Range<usize>> {
        let wanted = if firm_only { self.dirty.without(&self.lazy) } else { self.dirty };
        self.victim(wanted, &Bits::EMPTY, |index| may_split || !self.would_split(index))
    }

    #[inline]
    fn watch(&mut self, index: usize, now: Moment) {
        self.watched_from[index] = now;
        self.taken.remove(&extent(index));
    }

    /// A victim that has not been taken for `age`. Once there is none, the rest get as long again.
    pub fn expired(&mut self, now: Moment, age: Duration) -> Option<Range<usize>> {
        let (spared, unused) = (self.dirty.and(&self.taken), self.dirty.without(&self.taken));
        let is_old = self.watched_from.map(|moment| now.since(moment) >= age);
        let victim = self.victim(unused, &spared, |index| {
            is_old[index] && (self.whole >> index & 1 == 0 || is_much(unused.half(index)))
        });
        let renewed =
            |&index: &usize| victim.is_none() && is_old[index] && spared.any(&extent(index));
        (0..EXTENTS).filter(renewed).for_each(|index| self.watch(index, now));
        victim
    }

    /// Called before pages in `units` are given back: all of them if they are `covered`. If that
    /// cuts a huge page, khugepaged would fill the hole, so this returns the units to advise small.
    /// Doing the whole segment keeps the number of mappings low. Its other huge pages stay.
    pub fn before_cutting(&mut self, units: &Range<usize>, covered: bool) -> Bits {
        let is_cut = |&index: &usize| {
            !covered || units.start > extent(index).start || units.end < extent(index).end
        };
        let cut: u32 = extents(units).filter(is_cut).map(|index| 1 << index).sum();
        self.whole &= !cut;
        // Making such an extent a huge page again would fill the holes in its blocks and slabs.
        self.sparse |= if covered { 0 } else { cut };
        if self.advised & cut == 0 {
            return Bits::EMPTY;
        }
        self.advised = 0;
        Bits::of(&WHOLE).without(&self.unmapped)
    }

    /// Makes units that were out free again.
    pub fn put_back(&mut self, units: &Range<usize>, outcome: Outcome) {
        match outcome {
            Outcome::Unchanged => {}
            Outcome::Offered => self.lazy = self.lazy.or(&self.dirty.and(&Bits::of(units))),
            Outcome::Mapped => _ = self.unmapped.remove(units),
            Outcome::Purged | Outcome::Refused | Outcome::Unmapped => {
                self.dirty.remove(units);
                self.lazy.remove(units);
                self.whole &= !mask(units);
            }
        }
        if matches!(outcome, Outcome::Purged | Outcome::Unmapped) {
            self.written.remove(units);
        }
        if outcome == Outcome::Unmapped {
            self.unmapped.insert(units);
            self.advised &= !mask(units);
        }
        self.set_free(units);
    }
}
