//! Freeing all of a heap's slabs at once.

use super::{Keeper, issued};
use crate::heaps::record::{BinSet, PrivateHeap, edit};
use crate::os::address::Size;
use crate::pages::Host;
use crate::slabs::slab::Slab;

/// A heap this small is likely to be in the CPU's cache, so its headers are retired as it is
/// cleared. A bigger one's are left to whoever takes its units next.
const WARM: Size = Size::mib(2);
/// The slabs that are cleared in one hold of the lock.
const CLEARED_AT_ONCE: usize = 256;

impl<H: Host> Keeper<'_, H> {
    /// Clears some of the heap's slabs. `None` if more are left.
    pub fn clear_some(&mut self, heap: &PrivateHeap) -> Option<()> {
        for index in 0..self.held.bindings.all().len() {
            let binding = &self.held.bindings.all()[index];
            let Some((_, front)) = binding.get().filter(|it| it.0.id() == heap.id()) else {
                continue;
            };
            binding.revoke();
            for bin in heap.bins() {
                front.forget(bin);
                self.give_stretch(heap, front, bin);
            }
            self.held.bindings.all()[index].vacate();
        }
        let (is_warm, mut budget) = (heap.issued.get() <= WARM, CLEARED_AT_ONCE);
        for ring in heap.rings() {
            while let Some(slab) = ring.get().first() {
                budget = budget.checked_sub(1)?;
                edit(ring, |ring| ring.remove(slab));
                self.clear_slab(heap, slab, is_warm);
            }
        }
        heap.bins.set(BinSet::default());
        self.held.heaps = self.held.heaps.saturating_sub(1);
        Some(())
    }

    #[inline]
    fn clear_slab(&mut self, heap: &PrivateHeap, slab: Slab, is_warm: bool) {
        let snapshot = self.pages.host.snapshot();
        self.book_return(heap, slab.bin(), issued(slab));
        Self::disown(slab);
        if slab.0.descriptor().away.get() > 0 {
            // `put_back` finishes this.
        } else if self.has_room_for(slab) {
            slab.retire_all(snapshot);
            self.add_spare(slab);
        } else {
            is_warm.then(|| slab.retire_all(snapshot));
            self.release(slab, is_warm);
        }
    }
}
