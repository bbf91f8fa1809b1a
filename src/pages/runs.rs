//! Taking and giving runs: from memory that has been used if any arena has some, and otherwise from
//! fresh memory, on the pages that its use deserves.

use super::arena::{Arena, Stretch, Taken};
use super::bits::Bits;
use super::occupancy::{Among, EXTENT_UNITS, Outcome, WHOLE};
use super::segment::{EXTENT, Run, SEGMENT, Segment, Unit, Units};
use super::trust::{self, Backing, Doubtful, Trust, Witness};
use super::{Host, Pages};
use crate::config::bins::{Bin, UNIT};
use crate::os::address::{Address, Size};
use crate::os::memory::{Advice, Refusal};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

/// Below this, a half-used huge page would be too big a share of the first arena, and of each of the
/// others, whose waste adds up.
const HUGE_PAGES_FROM: [Size; 2] = [Size::mib(1), Size::mib(4)];
/// An arena whose threads have taken a run this lately keeps this much from others. Without that, two busy
/// threads would go on sharing the runs of one arena.
const BUSY: (Duration, Size) = (Duration::from_millis(5), Size::mib(8));

/// What is known about how much of some memory will be touched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Usage {
    Dense,
    Sparse,
    Doubtful(Doubtful),
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub units: Units,
    pub align: Units,
    pub usage: Usage,
    /// The run is likely to be extended. Its alignment is one unit.
    pub grows: bool,
}

impl<H: Host> Pages<H> {
    /// The run for a slab of `bin`. Unless it is `published`, the fast paths do not see it.
    pub fn take_slab(
        &self,
        shard: usize,
        bin: Bin,
        usage: Usage,
        published: bool,
    ) -> Option<Taken> {
        let request = Request {
            units: Units(bin.shape().units.into()),
            align: Units(1),
            usage,
            grows: false,
        };
        let home = self.arena_of(shard);
        let taken = self.take_run(home, request, |_| {})?;
        self.nominate(home, usage, taken.run.range(), &taken.written, taken.backing);
        for depth in 0..request.units.0 {
            let unit = taken.run.first().offset(depth as isize);
            unit.descriptor().depth.store(depth as u8, Relaxed);
            self.mark(unit, bin, published);
        }
        Some(taken)
    }

    /// Makes the window show an unpublished slab as it does a large block, which tells `free` that
    /// the unit has a descriptor to ask.
    pub fn publish_indirectly(&self, first: Unit) {
        let units = (0..first.bin().shape().units).map(|depth| first.offset(depth.into()));
        units.for_each(|unit| self.host.window().publish(unit, Bin::LARGE));
    }

    /// Takes a slab's run back. This makes no system call, so a shard's lock may be held.
    pub fn give_slab(&self, run: Run) {
        let tiny = run.first().bin().is_tiny();
        self.give_slab_as(run, tiny);
    }

    /// Unless the run goes back as a `tiny` slab, the next such slab removes what looks like headers.
    pub fn give_slab_as(&self, run: Run, tiny: bool) {
        (0..run.units().0)
            .for_each(|it| self.mark(run.first().offset(it as isize), Bin::NONE, true));
        self.give_run(run, tiny, |_| {});
    }

    #[inline]
    pub(super) fn mark(&self, unit: Unit, bin: Bin, published: bool) {
        unit.set_bin(bin);
        if published {
            self.host.window().publish(unit, bin);
        }
    }

    /// `book` runs under the lock of the arena that the run comes from, here and below.
    #[inline]
    pub(super) fn take_run(
        &self,
        home: usize,
        request: Request,
        book: impl Fn(&Arena),
    ) -> Option<Taken> {
        self.ledger.arenas[home].taken_at.set(self.now());
        self.charge(request.units.size(), || {
            let recycled = self.take_recycled(home, request, &book);
            recycled.or_else(|| self.take_elsewhere(home, request, &book))
        })
    }

    #[inline]
    pub(super) fn give_run(&self, run: Run, tiny: bool, book: impl FnOnce(&Arena)) {
        self.refund(run.units().size());
        let mut arena = self.arena(run.first().segment().head().arena);
        arena.release(run, tiny, self.now());
        book(&arena);
        self.unsettle_if(arena.account.has_passed_a_mark());
    }

    #[inline]
    fn take_recycled(&self, id: usize, request: Request, book: impl Fn(&Arena)) -> Option<Taken> {
        let mut arena = self.arena(id);
        let roomy = request.grows.then(|| arena.find_room_to_grow(request.units)).flatten();
        let stretch =
            roomy.or_else(|| arena.find(Among::Recycled, request.units, request.align))?;
        book(&arena);
        Some(arena.claim(stretch))
    }

    #[inline(never)]
    fn take_elsewhere(
        &self,
        home: usize,
        request: Request,
        book: &dyn Fn(&Arena),
    ) -> Option<Taken> {
        let len = request.units.size();
        let lenders = self.accounts().iter().enumerate().filter(|&(id, account)| {
            let is_busy = self.now().since(account.taken_at.get()) < BUSY.0;
            id != home && account.recycled.get() >= len + if is_busy { BUSY.1 } else { Size::ZERO }
        });
        let borrowed =
            lenders.into_iter().find_map(|(id, _)| self.take_recycled(id, request, book));
        borrowed.or_else(|| {
            if self.host.rules().holds_on() && self.turn_spares_into_runs(home, len).is_some() {
                return self
                    .take_recycled(home, request, book)
                    .or_else(|| self.take_fresh(home, request, book));
            }
            self.take_fresh(home, request, book)
        })
    }

    pub(super) fn take_fresh(
        &self,
        home: usize,
        request: Request,
        book: &dyn Fn(&Arena),
    ) -> Option<Taken> {
        let backing = self.choose_backing(home, request.usage, request.units.size());
        let mut among = if backing == Backing::Huge { Among::Huge } else { Among::Small };
        loop {
            let mut arena = self.arena(home);
            let Some(stretch) = arena.find(among, request.units, request.align) else {
                drop(arena);
                if among == Among::Mapped {
                    self.add_segment(home, false)?;
                } else if self.add_segment(home, true).is_none() {
                    among = Among::Mapped;
                }
                continue;
            };
            match self.claim_or_map(arena, stretch, backing, book) {
                Ok(Some(taken)) => return Some(Taken { backing: Some(backing), ..taken }),
                Ok(None) | Err(Refusal::Taken) => {}
                Err(Refusal::NoMemory) => among = Among::Mapped,
            }
        }
    }

    /// The `more` units after `last`, if they are free.
    pub(super) fn extend_run(&self, last: Unit, more: Units, book: &dyn Fn(&Arena)) -> Option<Run> {
        let (segment, units) = (last.segment(), last.index() + 1..last.index() + 1 + more.0);
        let backing = self.choose_backing(segment.head().arena, Usage::Dense, more.size());
        self.charge(more.size(), || {
            loop {
                let mut arena = self.arena(segment.head().arena);
                if units.end > WHOLE.end || !arena.occupancy(&segment).free.all(&units) {
                    return None;
                }
                let stretch = Stretch { segment, units: units.clone() };
                if let Some(taken) = self.claim_or_map(arena, stretch, backing, book).ok()? {
                    return Some(taken.run);
                }
            }
        })
    }

    /// Takes the stretch if it is all mapped. Otherwise this maps some, and the search starts again.
    fn claim_or_map(
        &self,
        mut arena: Arena,
        stretch: Stretch,
        backing: Backing,
        book: &dyn Fn(&Arena),
    ) -> Result<Option<Taken>, Refusal> {
        let segment = stretch.segment;
        if arena.occupancy(&segment).unmapped.any(&stretch.units) {
            return self.map_missing(arena, stretch, backing).map(|()| None);
        }
        let opening = arena.open(&stretch, backing, self.now());
        let taken = arena.claim(stretch);
        book(&arena);
        self.unsettle_if(arena.account.has_passed_a_mark());
        drop(arena);
        let plan = [
            (opening.small, Advice::Small),
            (opening.huge, Advice::Huge),
            (opening.collapse, Advice::Collapse),
        ];
        for (extents, advice) in plan.into_iter().filter(|&(extents, _)| extents != 0) {
            self.advise(segment, Bits::of_halves(extents), advice);
        }
        Ok(Some(taken))
    }

    pub(super) fn advise(&self, segment: Segment, units: Bits, advice: Advice) {
        units.stretches(&WHOLE).for_each(|it| self.host.advise(segment.addresses(&it), advice));
    }

    /// Maps the first units that the stretch lacks, and some more if the kernel allows.
    fn map_missing(
        &self,
        mut arena: Arena,
        stretch: Stretch,
        backing: Backing,
    ) -> Result<(), Refusal> {
        // Small steps at first: `mlockall` and `RLIMIT_AS` count what is mapped, used or not.
        let step = match arena.account.mapped.get().0 / EXTENT.0 {
            0 if backing != Backing::Huge => 8,
            0..16 => EXTENT_UNITS,
            _ => 4 * EXTENT_UNITS,
        };
        let Stretch { segment, units } = stretch;
        let occupancy = arena.occupancy(&segment);
        let around = units.start / EXTENT_UNITS * EXTENT_UNITS..units.end.next_multiple_of(step);
        let mut missing = occupancy.unmapped.and(&occupancy.free).stretches(&around);
        let generous = missing.find(|it| it.end > units.start).ok_or(Refusal::NoMemory)?;
        let needed = generous.start.max(units.start)..generous.end.min(units.end);
        let around = [generous.start..needed.start, needed.end..generous.end];
        let [before, after] = around.map(|units| arena.take_out(Stretch { segment, units }));
        let needed = arena.take_out(Stretch { segment, units: needed });
        drop(arena);

        let all = self.map_small(segment.addresses(&generous));
        let result = all.or_else(|_| self.map_small(needed.range()));
        let outcome = |ok: bool| if ok { Outcome::Mapped } else { Outcome::Unchanged };
        let mut arena = self.arena(segment.head().arena);
        [before, after].into_iter().for_each(|loan| _ = arena.put_back(loan, outcome(all.is_ok())));
        // Units where somebody else has a mapping stay out for good.
        if result != Err(Refusal::Taken) {
            arena.put_back(needed, outcome(result.is_ok()));
        }
        result
    }

    fn map_small(&self, range: Range<Address>) -> Result<(), Refusal> {
        self.host.map_at(range.start, range.end - range.start).map(|_| self.keep_small(range))
    }

    /// Where huge pages are on for everything, they must be turned off until asked for.
    pub(super) fn keep_small(&self, fresh: Range<Address>) {
        if self.host.snapshot().huge_unasked {
            self.host.advise(fresh, Advice::Small);
        }
    }

    /// Outside the window, a segment is mapped whole at a place of the kernel's choosing.
    fn add_segment(&self, id: usize, in_window: bool) -> Option<()> {
        let memory = match in_window {
            true => self.host.window().map_segment(&self.host),
            false => self.host.map_aligned(Size(SEGMENT), Size(SEGMENT)),
        };
        let memory = self.directory.cover(&self.host, memory?)?;
        self.keep_small(memory.range());
        let start = memory.start();
        self.arena(id).add_segment(memory, || self.directory.add_segment(start));
        Some(())
    }

    /// The pages for `len` fresh bytes of an arena.
    pub(super) fn choose_backing(&self, id: usize, usage: Usage, len: Size) -> Backing {
        let shards = self.ledger.open_shards().filter(|&shard| self.arena_of(shard) == id);
        let keepers = (0..self.ledger.keepers()).filter(|&keeper| self.arena_of(keeper) == id);
        let issued = (shards.map(|shard| &self.ledger.shards[shard]))
            .chain(keepers.map(|keeper| &self.ledger.keepers[keeper]))
            .chain([&self.ledger.arenas[id].big]);
        let is_big = || len + issued.map(|it| it.bytes.get()).sum() >= HUGE_PAGES_FROM[id.min(1)];
        match usage {
            Usage::Sparse => Backing::Small,
            _ if !self.host.snapshot().huge_pages || !is_big() => Backing::Small,
            Usage::Dense => Backing::Huge,
            Usage::Doubtful(blocks) => {
                self.hear_witnesses(id, |trust| trust.take_witness(blocks, len));
                let trust = &mut self.arena(id).holdings.trust;
                trust.grant(blocks, len, || self.take_benefit(trust::risk(len)))
            }
        }
    }

    #[inline(never)]
    fn take_benefit(&self, risk: Size) -> bool {
        let draw = |taken| Some(taken + risk.0).filter(|&sum| sum <= trust::BENEFIT.0);
        self.benefit_taken.fetch_update(Relaxed, Relaxed, draw).is_ok()
    }

    /// Looks at each witness that `next` gives, with the arena unlocked.
    pub(super) fn hear_witnesses(&self, id: usize, next: impl Fn(&mut Trust) -> Option<Witness>) {
        for witness in core::iter::from_fn(|| next(&mut self.arena(id).holdings.trust)) {
            let was_used = witness.was_used(&self.host);
            self.arena(id).holdings.trust.learn(witness, was_used);
        }
    }

    /// Offers the fresh part of `used` as a witness: what lies after or before `written`.
    #[inline]
    pub(super) fn nominate(
        &self,
        id: usize,
        usage: Usage,
        used: Range<Address>,
        written: &Range<Address>,
        backing: Option<Backing>,
    ) {
        if let (Usage::Doubtful(blocks), Some(backing)) = (usage, backing) {
            // Whole units further on, so that the witness's pages start where the block's do.
            let after = written.end + Size(used.start.0 % UNIT);
            let fresh = match written.start {
                _ if written.is_empty() => used,
                start if start > used.start => used.start..start,
                _ => after.min(used.end)..used.end,
            };
            self.arena(id).holdings.trust.nominate(blocks, fresh, backing);
        }
    }
}
