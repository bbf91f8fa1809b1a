//! Reaching the caches of threads that sleep or have finished. `seal.rs` has the protocol.

use super::claim::{Books, Claim, Owned, Status};
use super::seal::Column;
use super::{Cache, Caches, watch::Watch};
use crate::config::bins::Bin;
use crate::os::{address::Size, clock::ThreadClock};
use crate::pages::{Host, purge::Effort};
use crate::slabs::block::Batch;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::fence;
use core::time::Duration;

/// A thread can free into a collected cache without a slow path, so it is looked at now and then.
const REVISIT: Duration = Duration::from_secs(3);

/// How far the visitors have got with a cache.
#[derive(Clone, Copy)]
pub(super) enum Visit {
    None,
    /// The stacks are sealed, and the owner's clock was read after that.
    Watching(Watch),
    /// The owner has been off the CPU since.
    Fenced,
}

/// One look at all the caches.
#[derive(Clone, Copy)]
pub struct Tour {
    /// Later tours have higher numbers.
    number: u32,
    /// Caches that have taken a slow path within this time are left alone. If it is zero, those
    /// whose owners are running are told to empty themselves.
    idle: Duration,
    /// A cache has been sealed, and can be collected after `WATCH`.
    pub has_sealed: bool,
}

impl Tour {
    pub const NONE: Self = Self { number: 0, idle: Duration::ZERO, has_sealed: false };

    pub fn idle(&self) -> Duration {
        self.idle
    }
}

impl<H: Host> Caches<H> {
    #[inline(never)]
    pub fn start_tour(&self, idle: Duration) -> Tour {
        Tour { number: self.tours.fetch_add(1, Relaxed).wrapping_add(1), idle, has_sealed: false }
    }

    fn is_due(&self, books: &Books, tour: &Tour) -> bool {
        let idle = self.heap.pages.now().since(books.active_at.get());
        let is_new = tour.number.wrapping_sub(books.visited.load(Relaxed)) as i32 > 0;
        is_new
            && match books.status() {
                Status::Bare => false,
                Status::InUse => idle >= tour.idle,
                Status::Sealed => true,
                Status::Collected => tour.idle.is_zero() || idle >= REVISIT,
            }
    }

    /// Visits the caches in one of the registry's `BUCKETS`, except `own`. `None`, here and below,
    /// if the effort is spent first.
    pub fn visit_bucket(
        &self,
        bucket: usize,
        own: &Cache,
        tour: &mut Tour,
        effort: &Effort,
    ) -> Option<()> {
        loop {
            let claim = self.find_in_bucket(bucket, |cache, books| {
                (!core::ptr::eq(cache, own) && self.is_due(books, tour))
                    .then(|| Claim::try_new(cache, self))?
            });
            let Some(mut claim) = claim else { return Some(()) };
            claim.visit(tour, effort)?;
            claim.books.visited.store(tour.number, Relaxed);
            effort.goes_on(&self.heap.pages.host)?;
        }
    }

    /// Empties and frees the cache that a finished thread left at a shard, if it has waited long.
    pub fn visit_parked(&self, shard: usize, tour: &Tour, effort: &Effort) -> Option<()> {
        let is_idle =
            |books: &Books| self.heap.pages.now().since(books.active_at.get()) >= tour.idle;
        let Some((cache, books)) = self.unpark_if(shard, is_idle) else { return Some(()) };
        let emptied = Owned::wait_for(cache, books, self).empty(effort);
        if emptied.is_some() {
            self.destroy(cache, books)
        } else {
            self.park(cache, books)
        }
        emptied
    }

    /// Calls `visit`, under a lock, with the cache at `address` and its thread, if one has it.
    pub fn with_cache_at<T>(
        &self,
        address: usize,
        visit: impl Fn(&Cache, ThreadClock) -> T,
    ) -> Option<T> {
        let pick = |cache: &Cache, books: &Books| {
            (&raw const *cache as usize == address).then(|| visit(cache, books.entry.clock()))
        };
        (0..Self::BUCKETS).find_map(|bucket| self.find_in_bucket(bucket, pick))
    }

    /// How many blocks of each bin a cache holds.
    pub(super) fn count(&self, cache: &Cache, books: &Books, mut add: impl FnMut(Bin, usize)) {
        let claim = books.was_visited().then(|| Claim::try_new(cache, self)).flatten();
        for bin in Bin::all() {
            let stack = cache.stack(bin);
            add(bin, if claim.is_some() { stack.entries().count() } else { stack.len() });
        }
    }
}

impl<H: Host> Claim<'_, H> {
    fn read_owners_clock(&self) -> Option<Watch> {
        Watch::read(&self.caches.heap.pages.host, self.books.entry.clock())
    }

    fn watch(&mut self) {
        fence(SeqCst);
        self.state.visit = self.read_owners_clock().map_or(Visit::None, Visit::Watching);
    }

    fn visit(&mut self, tour: &mut Tour, effort: &Effort) -> Option<()> {
        self.state.evicted |= tour.idle.is_zero();
        if let Visit::Watching(last) = self.state.visit
            && let Some(has_paused) = self.read_owners_clock().and_then(|now| last.has_paused(&now))
        {
            match has_paused {
                true => self.state.visit = Visit::Fenced,
                false => self.watch(),
            }
        }
        if let Visit::Fenced = self.state.visit {
            self.collect(effort)?;
        }
        if let Visit::None = self.state.visit {
            self.seal(tour);
        }
        tour.has_sealed |= tour.idle.is_zero() && self.books.status() == Status::Sealed;
        Some(())
    }

    /// Also after collecting, for what the owner pushed above the seals.
    fn seal(&mut self, tour: &mut Tour) {
        // First, so that the owner mends whatever a `fork` leaves of this.
        self.books.set_status(Status::Sealed);
        if Bin::all().filter(|&bin| self.cache.stack(bin).seal()).count() > 0 {
            tour.has_sealed = true;
            return self.watch();
        }
        self.release();
    }

    fn collect(&mut self, effort: &Effort) -> Option<()> {
        fence(SeqCst);
        let heap = &self.caches.heap;
        self.state.evicted = true;
        for bin in Bin::all().filter(|&bin| self.cache.stack(bin).entries().next().is_some()) {
            // SAFETY: the owner has been fenced, and a stack holds free blocks of its bin.
            unsafe {
                self.cache.stack(bin).collect(|it| _ = heap.flush(None, Batch::new(bin, it)))
            };
            if self.cache.stack(bin).entries().next().is_none() {
                effort.goes_on(&heap.pages.host)?;
            }
        }
        self.state.visit = Visit::None;
        Some(())
    }

    /// The stacks are empty. Their arrays stay, since the owner may be about to write to one.
    fn release(&mut self) {
        self.state.evicted = true;
        self.caches.ask_budget(&mut self.state.grant, Size::ZERO);
        self.books.set_status(Status::Collected);
        self.books.active_at.set(self.caches.heap.pages.now());
    }
}
