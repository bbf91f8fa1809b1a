//! What the ladder does for heaps: it empties idle fronts, and gives back spare slabs and gaps.
//!
//! A front is first *revoked*: its heap is pointed away from it. The user pays for no fence, so it
//! may not see that at once. It has once it has been off the CPU, and unless it then is in a front,
//! it will not touch this one again. A user that keeps running lets go at its next tick instead.

use super::front::user_of;
use super::{Heaps, report};
use crate::cache::{Cache, Caches, visit::Tour, watch::Watch};
use crate::config::bins::Bin;
use crate::os::address::Size;
use crate::os::epoch;
use crate::pages::{Host, purge::Effort};
use crate::slabs::slab::Slab;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::fence;
use core::time::Duration;

/// How far the search for gaps has got: the units that it has passed.
#[derive(Clone, Copy)]
pub struct Sweep(usize);

impl Sweep {
    pub const START: Self = Self(0);
}

/// What a look at a revoked front's user shows.
enum Sighting {
    Gone,
    Watched(Watch),
}

impl<H: Host> Heaps<'_, H> {
    /// Takes back what a keeper has in idle fronts, as far as can be done now, and in spare slabs.
    pub fn take_back(&self, id: usize, caches: &Caches<H>, own: &Cache, tour: &mut Tour) {
        if id < self.pages().ledger.keepers() {
            self.recall_fronts(id, caches, own, tour);
            self.keeper(id).release_spares(tour.idle());
        }
    }

    fn recall_fronts(&self, id: usize, caches: &Caches<H>, own: &Cache, tour: &mut Tour) {
        let count = self.keeper(id).held.bindings.all().len();
        for index in 0..count {
            let mut keeper = self.keeper(id);
            let binding = &keeper.held.bindings.all()[index];
            let is_idle = self.pages().now().since(binding.used_at) >= tour.idle();
            let Some((_, front)) = binding.get().filter(|_| is_idle) else { continue };
            let (user, serial, watch) = (front.user(), binding.serial, binding.watch);
            let is_inherited = binding.epoch != epoch::current();
            binding.revoke();
            drop(keeper);
            fence(SeqCst);
            let sighting = match user == user_of(own) {
                true => Sighting::Gone,
                false => self.sight(caches, user, watch, is_inherited),
            };
            let mut keeper = self.keeper(id);
            let binding = &mut keeper.held.bindings.all()[index];
            let fault = match sighting {
                _ if binding.serial != serial => None,
                Sighting::Gone => keeper.unbind(index),
                Sighting::Watched(watch) => {
                    binding.watch = watch;
                    tour.has_sealed |= tour.idle().is_zero() && watch.clock().is_some();
                    None
                }
            };
            drop(keeper);
            report(fault);
        }
    }

    fn sight(&self, caches: &Caches<H>, user: usize, last: Watch, is_inherited: bool) -> Sighting {
        let look = || {
            caches.with_cache_at(user, |cache, clock| {
                cache.has_revoked_front.store(true, Release);
                (clock, cache.is_in_front.load(Acquire))
            })
        };
        let Some((clock, _)) = look() else {
            // The thread that has come through a `fork` may not have registered again yet.
            return if is_inherited { Sighting::Watched(Watch::NONE) } else { Sighting::Gone };
        };
        let Some(now) = Watch::read(&self.pages().host, clock) else {
            return Sighting::Watched(Watch::NONE);
        };
        if last.clock() != Some(clock) {
            return Sighting::Watched(now);
        }
        match last.has_paused(&now) {
            None => Sighting::Watched(last),
            Some(true) if look() == Some((clock, false)) => Sighting::Gone,
            Some(_) => Sighting::Watched(now),
        }
    }

    /// Empties this thread's revoked fronts, if it has been told of one.
    #[inline]
    pub fn let_go(&self, own: &Cache) {
        if own.has_revoked_front.load(Relaxed) && own.has_revoked_front.swap(false, Acquire) {
            (0..self.pages().ledger.keepers()).for_each(|id| self.let_go_at(id, own));
        }
    }

    #[cold]
    fn let_go_at(&self, id: usize, own: &Cache) {
        let (mut keeper, mut fault) = (self.keeper(id), None);
        for index in 0..keeper.held.bindings.all().len() {
            let binding = &keeper.held.bindings.all()[index];
            if binding.is_of(own) && !binding.is_current() {
                fault = keeper.unbind(index).or(fault);
            }
        }
        drop(keeper);
        report(fault);
    }

    /// Purges the pages between the blocks in use, in slabs that have not been taken from for `age`,
    /// and adds their bytes to `purged`. `None` if the effort is spent first.
    ///
    /// There is no list of heaps to keep up: it goes through the descriptors.
    pub fn purge_gaps(
        &self,
        sweep: &mut Sweep,
        age: Duration,
        effort: &Effort,
        purged: &mut Size,
    ) -> Option<()> {
        let (pages, is_untidy) = (self.pages(), &self.keepers.is_untidy);
        // Another sweep may have cleared the flag and still be under way.
        let is_wanted = || is_untidy.swap(false, Relaxed) || age.is_zero();
        if pages.ledger.keepers() == 0 || sweep.0 == 0 && !is_wanted() {
            return Some(());
        }
        for slab in pages.segments().flat_map(|it| it.units()).skip(sweep.0).map(Slab) {
            sweep.0 += 1;
            let may_have_gaps = slab.keeper().is_some() && slab.bin() != Bin::LARGE;
            if may_have_gaps && self.purge_slab(slab, age, purged).is_some()
                || sweep.0.is_multiple_of(256)
            {
                effort.goes_on(&pages.host)?;
            }
        }
        Some(())
    }

    fn purge_slab(&self, slab: Slab, age: Duration, purged: &mut Size) -> Option<()> {
        let (mut keeper, heap) = self.keeper_of(slab)?;
        let descriptor = slab.0.descriptor();
        let has_gaps = slab.bin() != Bin::LARGE
            && !descriptor.trimmed.get()
            && descriptor.away.get() == 0
            // A slab that is nearly full would split a huge page for little.
            && if age.is_zero() { slab.unused() > 0 } else { slab.is_sparse() };
        if !has_gaps || !self.shared.may_purge(slab.bin()) {
            return None;
        }
        if self.pages().now().since(descriptor.used_at.get()) < age {
            self.keepers.note_untidy();
            return None;
        }
        let (id, mut gaps) = (keeper.id, keeper.take_gaps(heap, slab));
        drop(keeper);
        *purged += self.shared.purge(&mut gaps);
        self.keeper(id).put_back(gaps);
        Some(())
    }
}
