//! A ring of slabs, oldest first, so that a slab has time to collect frees before it is used again.

use super::slab::Slab;
use crate::pages::segment::Unit;

#[derive(Clone, Copy)]
pub struct Ring(Option<Unit>);

impl Ring {
    pub const EMPTY: Self = Self(None);

    #[inline]
    pub fn first(self) -> Option<Slab> {
        self.0.map(Slab)
    }

    pub fn push(&mut self, Slab(unit): Slab) {
        let head = *self.0.get_or_insert(unit);
        let tail =
            if head == unit { unit } else { head.descriptor().previous.get().unwrap_or(head) };
        link(tail, unit);
        link(unit, head);
    }

    pub fn remove(&mut self, Slab(unit): Slab) {
        let descriptor = unit.descriptor();
        let next = descriptor.next.get().filter(|&next| next != unit);
        if let (Some(previous), Some(next)) = (descriptor.previous.get(), next) {
            link(previous, next);
        }
        if self.0 == Some(unit) {
            self.0 = next;
        }
    }

    pub fn iter(self) -> impl Iterator<Item = Slab> {
        let next =
            move |unit: &Unit| unit.descriptor().next.get().filter(|&next| Some(next) != self.0);
        core::iter::successors(self.0, next).map(Slab)
    }
}

fn link(from: Unit, to: Unit) {
    from.descriptor().next.set(Some(to));
    to.descriptor().previous.set(Some(from));
}
