//! Repairing a keeper in the child of a `fork`.

use super::{Holdings, Keeper, issued, ring_of};
use crate::config::bins::Bin;
use crate::heaps::{big::list_large, record::PrivateHeap, record::edit};
use crate::os::address::Size;
use crate::pages::Host;
use crate::slabs::{ring::Ring, slab::Slab};

impl<H: Host> Keeper<'_, H> {
    /// After a vanished thread's change. A unit names its heap for as long as it is in one of that
    /// heap's rings, and the bitmaps are true, so the rest is built from those.
    #[cold]
    pub(super) fn recover(&mut self) {
        let (id, pages) = (self.id, self.pages);
        let units = || pages.segments().flat_map(|segment| segment.units());
        // SAFETY: a unit leaves its heap under this lock, before the heap ends.
        let heap_of = |slab: Slab| unsafe { PrivateHeap::of(slab.0) };
        let kept = || units().map(Slab).filter(|slab| slab.keeper() == Some(id));
        for heap in kept().filter_map(heap_of) {
            heap.partial.iter().chain([&heap.full, &heap.large]).for_each(|it| it.set(Ring::EMPTY));
            heap.issued.set(self.all.huge.bytes_of(heap));
        }
        (self.held.shelves, self.held.spare_bytes) = (Holdings::NO_SHELVES, Size::ZERO);
        pages.ledger.keepers[id].bytes.set(Size::ZERO);
        for slab in kept() {
            if slab.bin() == Bin::LARGE {
                heap_of(slab).inspect(|heap| list_large(heap, slab.0));
                continue;
            }
            slab.recount();
            self.shelf(slab.bin()).slots += slab.shape().slots as usize;
            // Slots that were out for a purge may have been half put back.
            let away = &slab.0.descriptor().away;
            away.update(|it| it.min(slab.shape().slots - slab.unused() as u16));
            match heap_of(slab) {
                Some(heap) => {
                    heap.bins.update(|bins| bins.with(slab.bin()));
                    self.book_issue(heap, slab.bin(), issued(slab));
                    edit(ring_of(heap, slab), |ring| ring.push(slab));
                }
                None if away.get() == 0 => self.release(slab, false),
                None => {}
            }
        }
    }
}
