//! Huge blocks: a mapping each, resized by `mremap`. Freed ones become spares.

use super::arena::Arena;
use super::big::{Big, Place};
use super::directory::Entry;
use super::ledger::Kind;
use super::occupancy::EXTENT_UNITS;
use super::runs::{Request, Usage};
use super::segment::{EXTENT, Units};
use super::stagger::{is_staggered, room_for};
use super::trust::{Backing, EDGE};
use super::{Host, Pages};

use crate::meta::array::Array;
use crate::os::address::{Address, Size, Span};
use crate::os::clock::Moment;
use crate::os::memory::{Advice, Presence};
use core::ops::Range;

impl Entry {
    pub(super) fn range(self) -> Range<Address> {
        let start = self.block.round_down(Size::kib(4));
        start..start + self.len
    }

    fn freed(self) -> Self {
        Self { len: Size::ZERO, ..self }
    }
}

impl<H: Host> Pages<H> {
    /// A block, and the part of its mapping that may not be zero.
    #[inline(never)]
    pub(super) fn take_huge(
        &self,
        home: usize,
        size: Size,
        align: Size,
        usage: Usage,
    ) -> Option<(Entry, Range<Address>)> {
        let needed = room_for(size, align);
        let len = needed.round_up(EXTENT);
        let (span, arena, backing) =
            self.charge(len, || match self.take_spare(home, len, align) {
                Some((span, arena)) => Some((span, arena, None)),
                None => self
                    .map_huge(home, needed, align, usage)
                    .map(|(span, it)| (span, home, Some(it))),
            })?;
        let (start, faulted) = (span.start(), if backing.is_some() { len } else { Size::ZERO });
        let account = &self.ledger.arenas[arena];
        let block = start + account.starts.take(account.takes.get(), is_staggered(align));
        let (entry, written) = (Entry { block, len, arena }, start..start + (len - faulted));
        self.rebook(entry.freed(), entry, faulted);
        self.nominate(home, usage, block..block + size, &written, backing);
        Some((entry, written))
    }

    fn take_spare(&self, home: usize, len: Size, align: Size) -> Option<(Span, usize)> {
        let accounts = self.accounts();
        let ids = (0..accounts.len()).map(|step| (home + step) % accounts.len());
        let (span, id) = ids.into_iter().find_map(|id| {
            let stock =
                Some(accounts[id].stock(Kind::Mappings)).filter(|it| it.dirty.get() >= len)?;
            Some((self.arena(id).holdings.spares.take(len, align, stock)?, id))
        })?;
        Some((self.directory.cover(&self.host, span)?, id))
    }

    fn map_huge(
        &self,
        home: usize,
        needed: Size,
        align: Size,
        usage: Usage,
    ) -> Option<(Span, Backing)> {
        let span = self.host.map_aligned(needed.round_up(EXTENT), align)?;
        let span = self.directory.cover(&self.host, span)?;
        let (start, backing) = (span.start(), self.choose_backing(home, usage, needed));
        // A last huge page that the block hardly reaches into would be waste.
        let used = start..start + needed;
        let huge = match backing {
            Backing::Huge => start..span.range().end.min(used.end + EXTENT / 2).round_down(EXTENT),
            Backing::Middle => {
                (start + EDGE).round_up(EXTENT)..(used.end - EDGE).round_down(EXTENT)
            }
            Backing::Small => start..start,
        };
        self.keep_small(span.range());
        if !huge.is_empty() {
            self.host.advise(huge, Advice::Huge);
        }
        Some((span, backing))
    }

    /// Records that a block has come, gone or changed, and that `faulted` bytes of it are fresh.
    fn rebook(&self, old: Entry, new: Entry, faulted: Size) {
        self.directory.record(new);
        let usable = |entry: Entry| entry.len.beyond(Big::Huge(entry).margin());
        let arena = self.arena(new.arena);
        let (account, stock) = (arena.account, arena.account.stock(Kind::Mappings));
        stock.in_use.set((stock.in_use.get() + new.len).beyond(old.len));
        stock.faulted.add(faulted);
        account.takes.add(usize::from(old.len == Size::ZERO));
        account.huge_blocks.add(usize::from(new.len > Size::ZERO));
        account.huge_blocks.subtract(usize::from(old.len > Size::ZERO));
        account.huge_bytes.set((account.huge_bytes.get() + usable(new)).beyond(usable(old)));
        account.big.bytes.subtract(usable(old));
        self.issue(&account.big, usable(new));
        self.unsettle_if(faulted > Size::ZERO);
    }

    /// # Safety
    /// The block is live, and the caller gives it up.
    #[inline(never)]
    pub(super) unsafe fn give_huge(&self, entry: Entry) {
        self.rebook(entry, entry.freed(), Size::ZERO);
        self.refund(entry.len);
        // SAFETY: the caller's promise.
        self.retire(entry.arena, unsafe { Span::claim(entry.range()) });
    }

    fn retire(&self, id: usize, span: Span) {
        if span.len() > Size::ZERO {
            self.ledger.arenas[id].stock(Kind::Mappings).freed_at.set(self.now());
            self.add_spare(id, span, self.now(), false);
            self.unsettle_if(true);
        }
    }

    pub(super) fn add_spare(&self, id: usize, span: Span, freed_at: Moment, lazy: bool) {
        match Array::lock_with_room(|| self.arena(id), |arena| arena.holdings.spares.array(), 1) {
            Some(Arena { mut holdings, account, .. }) => {
                holdings.spares.add(span, freed_at, lazy, account.stock(Kind::Mappings));
            }
            None => self.host.discard(span),
        }
    }

    /// # Safety
    /// As for `resize_big`.
    pub(super) unsafe fn resize_huge(
        &self,
        old: Entry,
        needed: Size,
        may_move: bool,
    ) -> Option<Entry> {
        let (new, range) = (Entry { len: needed.round_up(EXTENT), ..old }, old.range());
        if new.len <= old.len {
            self.rebook(old, new, Size::ZERO);
            self.refund(old.len - new.len);
            // SAFETY: the caller's promise, and the block no longer has this part.
            self.retire(old.arena, unsafe { Span::claim(new.range().end..range.end) });
            return Some(new);
        }
        let more = new.len - old.len;
        self.charge(more, || {
            let stock = self.ledger.arenas[old.arena].stock(Kind::Mappings);
            let next = self.arena(old.arena).holdings.spares.take_at(range.end, more, stock);
            let mut block = Some(old.block);
            if next.len() < more {
                // SAFETY: the caller's promise, and the spare follows the block.
                let both = unsafe { Span::claim(range.start..next.range().end) };
                block = may_move.then(|| self.stretch(old, both, new.len)).flatten();
            }
            let Some(block) = block else {
                self.retire(old.arena, next);
                return None;
            };
            self.rebook(old, Entry { block, ..new }, more - next.len());
            Some(Entry { block, ..new })
        })
    }

    /// Lengthens a block's mapping, and returns where the block is then.
    fn stretch(&self, entry: Entry, span: Span, len: Size) -> Option<Address> {
        let (reserve, offset) = (self.directory.reserve(&self.host)?, entry.block - span.start());
        self.make_uniform(&span);
        // The old address may be another thread's as soon as the kernel has moved the block.
        self.directory.record(entry.freed());
        let moved = self.host.remap(span, len).inspect_err(|_| self.directory.record(entry));
        let block = moved.ok().map(|span| span.start() + offset);
        self.directory.cover_with(&self.host, block.unwrap_or(entry.block), reserve);
        block
    }

    /// `mremap` takes only a range that has the same advice throughout.
    fn make_uniform(&self, span: &Span) {
        if self.host.snapshot().huge_pages {
            self.host.advise(span.range(), Advice::Huge);
        }
    }

    /// Moves the pages of a spare into a segment, where any size can reuse them. That splits the
    /// kernel's mappings, so it is only for programs that have asked not to fault again.
    pub(super) fn turn_spares_into_runs(&self, home: usize, len: Size) -> Option<()> {
        let most = len.max(Size::mib(8)).round_up(EXTENT);
        let (id, spare) = self.accounts().iter().enumerate().find_map(|(id, account)| {
            let stock =
                Some(account.stock(Kind::Mappings)).filter(|it| it.dirty.get() > Size::ZERO)?;
            Some((id, self.arena(id).holdings.spares.take_first(most, stock)?))
        })?;
        let (units, align) = (Units::covering(spare.len()), Units(EXTENT_UNITS));
        let request = Request { units, align, usage: Usage::Dense, grows: false };
        let Some(taken) = self.charge(spare.len(), || self.take_fresh(home, request, &|_| {}))
        else {
            self.retire(id, spare);
            return None;
        };
        self.make_uniform(&spare);
        // SAFETY: the run is ours, and is not used again unless the call succeeds.
        let moved = self.host.transplant(spare, unsafe { Span::claim(taken.run.range()) });
        moved
            .map(|()| self.give_run(taken.run, false, |_| {}))
            .map_err(|it| self.host.discard(it))
            .ok()
    }

    /// The last part of `locate`. A block that `was_freed` started at exactly this address.
    pub(super) fn locate_among_mappings(&self, address: Address, was_freed: bool) -> Place {
        let is_spare = |(id, account): (usize, &super::Account)| {
            account.stock(Kind::Mappings).dirty.get() > Size::ZERO
                && self.arena(id).holdings.spares.contains(address)
        };
        if self.directory.below(address).is_some_and(|entry| entry.range().contains(&address)) {
            Place::Interior
        } else if self.accounts().iter().enumerate().any(is_spare) {
            Place::Freed
        } else if was_freed && self.host.inspect(address) == Presence::Unmapped {
            // Were it mapped again, it could be another allocator's block by now.
            Place::Freed
        } else {
            Place::Unknown
        }
    }
}
