//! Giving dirty memory back to the kernel, a short system call at a time.

use super::arena::{Arena, Stretch};
use super::ledger::{Account, Kind};
use super::occupancy::{Outcome, USABLE};
use super::policy::{History, Surplus};
use super::segment::{EXTENT, Segment, Unit, Units};
use super::spares::Spare;
use super::{Host, Pages};
use crate::config::bins::UNIT;
use crate::os::address::{Address, Size, Span};
use crate::os::memory::{Advice, Kernel, page_size};
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

/// One call gives back at most this much, which takes a third of a millisecond on small pages.
const PIECE: Size = Size::mib(4);
/// An arena's marks are at least this far ahead of it.
const LEAST_STEP: Size = Size::kib(512);

/// How much work a call of the program's may be made to do.
pub struct Effort {
    /// On the fine clock.
    until: Duration,
    /// Bytes that may be given back even after that.
    owed: Size,
}

impl Effort {
    pub const UNLIMITED: Self = Self { until: Duration::MAX, owed: Size::ENDLESS };

    /// With one piece more, well under a millisecond. A call for a big block may owe more,
    /// since there may be no later call.
    pub fn brief(kernel: &impl Kernel, owed: Size) -> Self {
        Self { until: kernel.fine_time() + Duration::from_micros(250), owed }
    }

    /// `None` once the effort is spent.
    pub fn goes_on(&self, kernel: &impl Kernel) -> Option<()> {
        (self.owes() || kernel.fine_time() < self.until).then_some(())
    }

    pub fn owes(&self) -> bool {
        self.owed > Size::ZERO
    }

    fn piece(&self) -> Size {
        self.owed.max(PIECE).round_up(EXTENT)
    }
}

/// What `settle` found.
#[derive(Clone, Copy, Default)]
pub struct Pressure {
    /// Bytes faulted in since the last call.
    pub grown: Size,
    pub crowded: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Purge,
    Offer,
}

impl<H: Host> Pages<H> {
    /// Does what the policy asks for. If the effort is spent first, the heap stays unsettled.
    #[inline(never)]
    pub fn settle(&self, effort: &mut Effort) -> Pressure {
        let (rules, now, mut pressure) = (self.host.rules(), self.now(), Pressure::default());
        self.signals.unsettled.store(false, Relaxed);
        loop {
            let surplus = self.with_history(|history| {
                let totals = self.totals();
                pressure.grown += history.observe(&totals, &rules, now);
                history.surplus(&totals, self.issued(), &rules)
            });
            pressure.crowded = surplus.crowded;
            let Some(bytes) = self.relieve(&surplus, effort.piece()) else {
                self.set_marks(surplus.headroom);
                effort.owed = Size::ZERO;
                return pressure;
            };
            effort.owed = effort.owed.beyond(bytes);
            if surplus.urgent == Size::ZERO && effort.goes_on(&self.host).is_none() {
                self.unsettle_if(true);
                return pressure;
            }
        }
    }

    /// Out of line, like each process-wide atomic, so that `bench/atomics.sh` can tell it apart.
    #[inline(never)]
    fn with_history<T>(&self, work: impl FnOnce(&mut History) -> T) -> T {
        work(&mut self.history.lock())
    }

    fn set_marks(&self, headroom: Size) {
        let share = LEAST_STEP.max(headroom / self.accounts().len());
        for account in self.accounts() {
            let runs = account.stock(Kind::Runs);
            account.firm_mark.set(runs.firm() + share);
            account.faulted_mark.set(runs.faulted.get() + LEAST_STEP);
        }
    }

    /// Gives back one piece of the surplus, the cheapest first, and returns its bytes.
    fn relieve(&self, surplus: &Surplus, piece: Size) -> Option<Size> {
        let purge = |kind: Kind, may_split: bool| {
            let most =
                Some(surplus.purge[kind as usize].max(surplus.urgent)).filter(|it| it.0 > 0)?;
            let bytes = self.give_back_oldest(&[kind], Way::Purge, most.min(piece), may_split)?;
            self.with_history(|history| history.note_returned(kind, bytes, self.now()));
            Some(bytes)
        };
        let offer = |may_split: bool| {
            let most = Some(surplus.offer).filter(|it| it.0 > 0)?;
            self.give_back_oldest(&Kind::BOTH, Way::Offer, most.min(piece), may_split)
        };
        let must_split = surplus.may_split || surplus.urgent > Size::ZERO;
        (purge(Kind::Mappings, false).or_else(|| purge(Kind::Runs, false)))
            .or_else(|| must_split.then(|| purge(Kind::Runs, true))?)
            .or_else(|| offer(false))
            .or_else(|| offer(true))
    }

    /// Starts with the stock that has got nothing back for longest, since the newest is the next to
    /// be used again.
    fn give_back_oldest(
        &self,
        kinds: &[Kind],
        way: Way,
        most: Size,
        may_split: bool,
    ) -> Option<Size> {
        let mut tried = [0u64; 2];
        loop {
            let stocks = self.accounts().iter().enumerate().flat_map(|(id, account)| {
                kinds.iter().map(move |&kind| (id, kind, account.stock(kind)))
            });
            let (id, kind, _) = stocks
                .filter(|&(id, kind, _)| tried[kind as usize] >> id & 1 == 0)
                .filter(|(.., it)| if way == Way::Offer { it.firm() } else { it.dirty.get() }.0 > 0)
                .max_by_key(|(.., stock)| self.now().since(stock.freed_at.get()))?;
            tried[kind as usize] |= 1 << id;
            let given = match kind {
                Kind::Mappings => {
                    self.give_back_spare(id, way, most, |it| way == Way::Purge || !it.lazy)
                }
                Kind::Runs => {
                    let mut arena = self.arena(id);
                    let stretch = arena.find_surplus(way == Way::Offer, may_split);
                    stretch.map(|stretch| self.give_back_units(arena, stretch, way).0)
                }
            };
            if given.is_some() {
                return given;
            }
        }
    }

    fn give_back_spare(
        &self,
        id: usize,
        way: Way,
        most: Size,
        wanted: impl Fn(&Spare) -> bool,
    ) -> Option<Size> {
        let (most, stock) = (most.round_up(EXTENT), self.ledger.arenas[id].stock(Kind::Mappings));
        let (mut span, freed_at) =
            self.arena(id).holdings.spares.take_oldest(most, self.now(), wanted, stock)?;
        let len = span.len();
        self.hear_witnesses(id, |trust| trust.take_witness_in(&span.range()));
        match way {
            Way::Purge => self.host.discard(span),
            Way::Offer => {
                self.host.offer(&mut span);
                self.add_spare(id, span, freed_at, true);
            }
        }
        Some(len)
    }

    /// Lends the units to `call` with the arena unlocked. Returns the bytes that that changed.
    fn with_loan(
        &self,
        mut arena: Arena,
        stretch: Stretch,
        call: impl FnOnce(Span) -> Outcome,
    ) -> (Size, Outcome) {
        let (segment, small) = (stretch.segment, arena.before_cutting(&stretch, true));
        let loan = arena.take_out(stretch);
        drop(arena);
        self.hear_witnesses(segment.head().arena, |trust| trust.take_witness_in(&loan.range()));
        self.advise(segment, small, Advice::Small);
        // SAFETY: callers pass units that are free and mapped, and they are ours until put back.
        let outcome = call(unsafe { Span::claim(loan.range()) });
        (self.arena(segment.head().arena).put_back(loan, outcome).size(), outcome)
    }

    fn give_back_units(&self, arena: Arena, stretch: Stretch, way: Way) -> (Size, Outcome) {
        let segment = stretch.segment;
        let result = self.with_loan(arena, stretch, |mut span| match way {
            Way::Purge if self.host.purge(&mut span) => Outcome::Purged,
            Way::Purge => Outcome::Refused,
            Way::Offer => {
                self.host.offer(&mut span);
                Outcome::Offered
            }
        });
        self.retire_if_empty(segment);
        result
    }

    /// An empty segment would still swell core dumps and count against `RLIMIT_AS`.
    fn retire_if_empty(&self, segment: Segment) {
        let mut arena = self.arena(segment.head().arena);
        let occupancy = arena.occupancy(&segment);
        if occupancy.free.all(&USABLE) && !occupancy.dirty.any(&USABLE) {
            let loan = arena.take_out(Stretch { segment, units: USABLE });
            drop(arena);
            // SAFETY: with every unit out, their metadata may as well be zero.
            self.host
                .purge(&mut unsafe { Span::claim(segment.metadata_of_units(Size(page_size()))) });
            self.arena(segment.head().arena).put_back(loan, Outcome::Unchanged);
            self.unmap_stretches(segment, Units(1));
        }
    }

    /// Unmaps a segment's stretches of at least `shortest` free units.
    fn unmap_stretches(&self, segment: Segment, shortest: Units) {
        let mut from = USABLE.start;
        loop {
            let mut arena = self.arena(segment.head().arena);
            let occupancy = arena.occupancy(&segment);
            let mut spare =
                occupancy.free.without(&occupancy.unmapped).stretches(&(from..USABLE.end));
            let Some(units) = spare.find(|it| occupancy.in_window && it.len() >= shortest.0) else {
                return;
            };
            from = units.end;
            self.with_loan(arena, Stretch { segment, units }, |span| {
                self.host.unmap(span).map_or(Outcome::Unchanged, |()| Outcome::Unmapped)
            });
        }
    }

    /// Purges what an arena has not used for `age`. `None` if the effort is spent first.
    pub fn expire(&self, id: usize, age: Duration, effort: &Effort) -> Option<()> {
        let (account, pinned) = (&self.ledger.arenas[id], self.host.rules().pinned);
        let is_old = |moment| self.now().since(moment) >= age;
        let has_loose = |kind: Kind| {
            let dirty = || self.totals().iter().map(|it| it.dirty).sum::<Size>();
            account.stock(kind).dirty.get() > Size::ZERO
                && (pinned == Size::ZERO || dirty() > pinned)
        };
        let note = |kind: Kind, bytes: Size| {
            self.with_history(|history| history.note_expired(kind, bytes));
            effort.goes_on(&self.host)
        };
        while has_loose(Kind::Mappings)
            && let Some(bytes) =
                self.give_back_spare(id, Way::Purge, PIECE, |it| is_old(it.freed_at))
        {
            note(Kind::Mappings, bytes)?;
        }
        let segments = has_loose(Kind::Runs).then(|| self.arena(id).segments());
        for segment in segments.into_iter().flatten() {
            while has_loose(Kind::Runs)
                && let mut arena = self.arena(id)
                && let Some(units) = arena.occupancy(&segment).expired(self.now(), age)
            {
                note(
                    Kind::Runs,
                    self.give_back_units(arena, Stretch { segment, units }, Way::Purge).0,
                )?;
            }
        }
        Some(())
    }

    /// Returns all dirty memory, and how many bytes the kernel took.
    pub fn purge_all(&self) -> Size {
        self.with_history(History::forget);
        let of_arena = |(id, account): (usize, &Account)| {
            // What other threads free meanwhile must not keep this going.
            let mut left =
                Kind::BOTH.map(|kind| account.stock(kind).dirty.get()).into_iter().sum::<Size>();
            let mut purged = Size::ZERO;
            while left > Size::ZERO {
                let spare = self.give_back_spare(id, Way::Purge, Size::ENDLESS, |_| true);
                let given = spare.map(|bytes| (bytes, Outcome::Purged)).or_else(|| {
                    let mut arena = self.arena(id);
                    let stretch = arena.find_surplus(false, true)?;
                    Some(self.give_back_units(arena, stretch, Way::Purge))
                });
                let Some((bytes, outcome)) = given else { break };
                left = left.beyond(bytes);
                purged += if outcome == Outcome::Purged { bytes } else { Size::ZERO };
            }
            purged
        };
        let purged = self.accounts().iter().enumerate().map(of_arena).sum();
        self.unsettle_if(true);
        purged
    }

    /// Unmaps the spares and the longer stretches of free units. Each hole costs a mapping, so
    /// this makes at most `holes`.
    pub fn unmap_free(&self, holes: usize, shortest: Size) {
        for id in 0..self.accounts().len() {
            while self.give_back_spare(id, Way::Purge, Size::ENDLESS, |_| true).is_some() {}
        }
        let mapped: Size = self.accounts().iter().map(|account| account.mapped.get()).sum();
        let shortest = Units::covering(shortest.max(mapped / holes));
        self.segments().for_each(|segment| self.unmap_stretches(segment, shortest));
    }

    /// Purges whole pages of the run that starts at `first`, and returns whether they are zero.
    /// They will come back one by one.
    pub fn purge_in_run(&self, first: Unit, span: &mut Span) -> bool {
        let index = |address: Address| first.index() + (address - first.start()).0 / UNIT;
        let units = index(span.start())..index(span.range().end - Size(1)) + 1;
        let stretch = Stretch { segment: first.segment(), units };
        let small = self.arena(stretch.segment.head().arena).before_cutting(&stretch, false);
        self.advise(stretch.segment, small, Advice::Small);
        self.host.purge(span)
    }
}
