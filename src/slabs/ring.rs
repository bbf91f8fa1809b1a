//! A ring of slabs, oldest first, so that a slab has time to collect frees before it is used again.

use super::slab::Slab;
use crate::config::bins::UNIT;
use crate::os::address::Address;
use crate::pages::segment::Unit;

/// The first slab's address in units, or 0. Segments lie below 2^48, so this is half a word, and a
/// private heap has one for each bin.
#[derive(Clone, Copy)]
pub struct Ring(u32);

impl Ring {
    pub const EMPTY: Self = Self(0);

    #[inline]
    fn head(self) -> Option<Unit> {
        // SAFETY: `set_head` had the unit.
        (self.0 != 0).then(|| unsafe { Unit::containing(Address(self.0 as usize * UNIT)) })
    }

    #[inline]
    fn set_head(&mut self, unit: Option<Unit>) {
        self.0 = unit.map_or(0, |unit| (unit.start().0 / UNIT) as u32);
    }

    #[inline]
    pub fn first(self) -> Option<Slab> {
        self.head().map(Slab)
    }

    pub fn last(self) -> Option<Slab> {
        self.head()?.descriptor().previous.get().map(Slab)
    }

    #[inline]
    pub fn push_first(&mut self, slab: Slab) {
        self.push(slab);
        self.set_head(Some(slab.0));
    }

    /// Whether the first slab is another than `slab`, and at least as full. If it is emptier, `slab`,
    /// which is in the ring, takes its place as the one to fill.
    pub fn starts_fuller_than(&mut self, slab: Slab) -> bool {
        let Some(first) = self.first().filter(|&first| first != slab) else { return false };
        if first.unused() > slab.unused() {
            self.remove(slab);
            self.push_first(slab);
        }
        first.unused() <= slab.unused()
    }

    #[inline]
    pub fn push(&mut self, Slab(unit): Slab) {
        let head = self.head().unwrap_or(unit);
        self.set_head(Some(head));
        let tail =
            if head == unit { unit } else { head.descriptor().previous.get().unwrap_or(head) };
        link(tail, unit);
        link(unit, head);
    }

    #[inline]
    pub fn remove(&mut self, Slab(unit): Slab) {
        let descriptor = unit.descriptor();
        let next = descriptor.next.get().filter(|&next| next != unit);
        if let (Some(previous), Some(next)) = (descriptor.previous.get(), next) {
            link(previous, next);
        }
        if self.head() == Some(unit) {
            self.set_head(next);
        }
    }

    pub fn iter(self) -> impl Iterator<Item = Slab> {
        let next = move |unit: &Unit| {
            unit.descriptor().next.get().filter(|&next| Some(next) != self.head())
        };
        core::iter::successors(self.head(), next).map(Slab)
    }
}

fn link(from: Unit, to: Unit) {
    from.descriptor().next.set(Some(to));
    to.descriptor().previous.set(Some(from));
}
