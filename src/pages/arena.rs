//! One arena: the segments that it owns, under one lock. It keeps its account in the ledger true,
//! and never calls the kernel.

use super::bits::Bits;
use super::index::{Index, LANES, Query};
use super::ledger::{Account, Kind};
use super::occupancy::{Among, Counts, Occupancy, Opening, Outcome, USABLE, WHOLE};
use super::segment::{Head, Run, Segment, Units};
use super::spares::Spares;
use super::trust::{Backing, Trust};
use crate::os::address::{Address, Span};
use crate::os::clock::Moment;
use crate::os::lock::{Guard, Lock, start_afresh};
use core::ops::Range;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// A fit has a lane for each of three `Among`s and each of these alignments. Victims follow.
const ALIGNMENTS: usize = 9;
const VICTIM_LANES: usize = 3 * ALIGNMENTS;
const _: () = assert!(VICTIM_LANES + 4 <= LANES);

pub struct Holdings {
    index: Index,
    newest: Option<Segment>,
    pub spares: Spares,
    pub trust: Trust,
}

impl Holdings {
    pub const fn new() -> Self {
        Self { index: Index::EMPTY, newest: None, spares: Spares::new(), trust: Trust::new() }
    }
}

/// A locked arena.
pub struct Arena<'a> {
    id: usize,
    pub holdings: Guard<'a, Holdings>,
    pub account: &'a Account,
}

/// Free units of a segment.
#[derive(Clone)]
pub struct Stretch {
    pub segment: Segment,
    pub units: Range<usize>,
}

/// A run that has just been taken.
pub struct Taken {
    pub run: Run,
    /// How many its arena has handed out, by which blocks are staggered.
    pub ordinal: usize,
    /// The addresses outside this range hold zeros.
    pub written: Range<Address>,
    /// The first unit has what is left of a block that was not tiny.
    pub held_bigger_blocks: bool,
    /// The pages that were chosen for it, unless it was all recycled.
    pub backing: Option<Backing>,
}

/// Units that are out of their arena for a system call. They come back through `put_back`.
pub struct Loan(Stretch);

impl Loan {
    pub fn range(&self) -> Range<Address> {
        self.0.segment.addresses(&self.0.units)
    }
}

fn chain(newest: Option<Segment>) -> impl Iterator<Item = Segment> {
    core::iter::successors(newest, |segment| segment.head().older)
}

/// # Safety
/// The caller holds the lock of the segment's arena, and no other such reference.
#[allow(clippy::mut_from_ref)]
unsafe fn occupancy(segment: &Segment) -> &mut Occupancy {
    // SAFETY: the caller's promise.
    unsafe { &mut *segment.head().occupancy.get() }
}

#[cold]
fn recover(holdings: &mut Holdings, account: &Account) {
    start_afresh(holdings, Holdings { newest: holdings.newest, ..Holdings::new() });
    account.forget_free_memory();
    for segment in chain(holdings.newest) {
        // SAFETY: the segment is this arena's, which is locked.
        let occupancy = unsafe { occupancy(&segment) };
        occupancy.recover();
        account.recount(Counts::default(), occupancy.counts(&USABLE));
        holdings.index.insert(segment);
    }
}

impl<'a> Arena<'a> {
    #[inline]
    pub fn lock(id: usize, holdings: &'a Lock<Holdings>, account: &'a Account) -> Self {
        Self { id, holdings: holdings.lock_or_recover(|it| recover(it, account)), account }
    }

    /// The segments so far. The list only grows, so it can be walked without the lock.
    pub fn segments(&self) -> impl Iterator<Item = Segment> + use<> {
        chain(self.holdings.newest)
    }

    #[inline]
    pub fn occupancy<'b>(&'b mut self, segment: &'b Segment) -> &'b mut Occupancy {
        assert!(segment.head().arena == self.id);
        // SAFETY: the segment is this arena's, which is locked and borrowed.
        unsafe { occupancy(segment) }
    }

    /// Makes a segment of fresh memory: its metadata, or all of it. `announce` runs once it is
    /// whole, and before any run can be taken from it.
    pub fn add_segment(&mut self, memory: Span, announce: impl FnOnce()) {
        let mapped = Units::covering(memory.len());
        let head = Head {
            arena: self.id,
            older: self.holdings.newest,
            node: Default::default(),
            occupancy: Occupancy::new(mapped.0, mapped.0 < WHOLE.end).into(),
        };
        let segment = Segment::new(memory, head);
        // `recover` must find the segment whole, or not at all.
        compiler_fence(SeqCst);
        announce();
        compiler_fence(SeqCst);
        self.holdings.newest = Some(segment);
        self.holdings.index.insert(segment);
        self.account.segments.add(1);
        self.account.mapped.add(mapped.size());
    }

    /// Free units for a run at a multiple of `align`. They may not all be mapped.
    #[inline]
    pub fn find(&mut self, among: Among, units: Units, align: Units) -> Option<Stretch> {
        // SAFETY: each segment is this arena's, which is locked and borrowed.
        let fit = |segment| unsafe { occupancy(&segment) }.fit(among, units.0, align.0);
        let probe = |segment| fit(segment).map(|units| Stretch { segment, units });
        if among == Among::Mapped {
            return self.segments().find_map(|segment| probe(segment).ok());
        }
        let lane = among as usize * ALIGNMENTS + align.0.ilog2() as usize;
        self.holdings.index.find(Query { lane, least: units.0, backwards: false }, probe)
    }

    /// Recycled units in the middle of many more, so that neither the run nor one before it has to
    /// be copied when it grows. The others stay free for whoever needs them.
    #[inline(never)]
    pub fn find_room_to_grow(&mut self, units: Units) -> Option<Stretch> {
        let mut rooms = [32, 16, 8, 4]
            .into_iter()
            .map(|times| Units(units.0 * times))
            .filter(|room| room.0 <= USABLE.len());
        let room = rooms.find_map(|room| self.find(Among::Recycled, room, Units(1)))?;
        let start = room.units.start + room.units.len() / 2 - units.0;
        Some(Stretch { units: start..start + units.0, ..room })
    }

    /// Dirty units to give back: see `Occupancy::surplus`.
    pub fn find_surplus(&mut self, firm_only: bool, may_split: bool) -> Option<Stretch> {
        let lane = VICTIM_LANES + 2 * usize::from(firm_only) + usize::from(may_split);
        self.holdings.index.find(Query { lane, least: 1, backwards: true }, |segment| {
            // SAFETY: as in `find`.
            let units =
                unsafe { occupancy(&segment) }.surplus(firm_only, may_split).ok_or(0usize)?;
            Ok(Stretch { segment, units })
        })
    }

    /// Chooses the pages for a stretch that is about to be claimed.
    pub fn open(&mut self, stretch: &Stretch, backing: Backing, now: Moment) -> Opening {
        let (opening, dirty) = self.occupancy(&stretch.segment).open(&stretch.units, backing, now);
        if dirty > 0 {
            self.account.recount(Counts::default(), Counts { dirty, ..Counts::default() });
            self.account.stock(Kind::Runs).faulted.add(Units(dirty).size());
            self.holdings.index.reopen(stretch.segment);
        }
        opening
    }

    /// Turns free, mapped units into a run.
    #[inline]
    pub fn claim(&mut self, Stretch { segment, units }: Stretch) -> Taken {
        let occupancy = self.occupancy(&segment);
        assert!(occupancy.free.all(&units));
        let (claim, len) = (occupancy.claim(&units), Units(units.len()));
        let stock = self.account.stock(Kind::Runs);
        self.account.recount(claim.counts, Counts::default());
        stock.in_use.add(len.size());
        stock.faulted.add(Units(len.0 - claim.counts.dirty).size());
        self.account.takes.add(1);
        Taken {
            // SAFETY: the units were free a moment ago.
            run: unsafe { Run::claim(segment.unit(units.start), len) },
            ordinal: self.account.takes.get(),
            written: segment.addresses(&claim.written),
            held_bigger_blocks: claim.held_bigger_blocks,
            backing: None,
        }
    }

    #[inline]
    pub fn release(&mut self, run: Run, tiny: bool, now: Moment) {
        let (segment, len) = (run.first().segment(), run.units());
        self.occupancy(&segment).release(&run.indices(), tiny, now);
        self.holdings.index.reopen(segment);
        self.account.recount(Counts::default(), Counts { dirty: len.0, lazy: 0, written: len.0 });
        let stock = self.account.stock(Kind::Runs);
        stock.in_use.subtract(len.size());
        stock.freed_at.set(now);
    }

    /// See `Occupancy::before_cutting`.
    pub fn before_cutting(&mut self, stretch: &Stretch, covered: bool) -> Bits {
        self.holdings.index.reopen(stretch.segment);
        self.occupancy(&stretch.segment).before_cutting(&stretch.units, covered)
    }

    pub fn take_out(&mut self, stretch: Stretch) -> Loan {
        assert!(
            self.occupancy(&stretch.segment).free.remove(&stretch.units) == stretch.units.len()
        );
        Loan(stretch)
    }

    /// Returns how many units stopped being dirty, or started being lazy.
    pub fn put_back(&mut self, Loan(Stretch { segment, units }): Loan, outcome: Outcome) -> Units {
        let occupancy = self.occupancy(&segment);
        let (before, unmapped) = (occupancy.counts(&units), occupancy.unmapped.count(&units));
        occupancy.put_back(&units, outcome);
        let (after, now_unmapped) = (occupancy.counts(&units), occupancy.unmapped.count(&units));
        self.holdings.index.reopen(segment);
        self.account.recount(before, after);
        self.account.mapped.add(Units(unmapped).size());
        self.account.mapped.subtract(Units(now_unmapped).size());
        Units(before.dirty - after.dirty + after.lazy.saturating_sub(before.lazy))
    }
}
