//! One keeper: the slabs and fronts of some heaps, and empty slabs that make the next heap quick.
//! It never calls the kernel.

mod clearing;
mod recovery;
mod spares;

use super::bindings::Bindings;
use super::front::Front;
use super::record::{PrivateHeap, edit};
use super::{Census, Keepers};
use crate::cache::Cache;
use crate::config::bins::{BINS, Bin};
use crate::config::misuse::Fault;
use crate::os::address::{Address, Size};
use crate::os::lock::Guard;
use crate::pages::{Host, Pages};
use crate::slabs::ring::Ring;
use crate::slabs::slab::{Gaps, NewSlab, Slab};
use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

pub(super) type Found = Option<(Fault, Address)>;

struct Shelf {
    /// Empty slabs, the newest first.
    spares: Ring,
    /// Slots in all of the bin's slabs, and those of them that are live or in a front.
    slots: usize,
    issued: usize,
}

pub(super) struct Holdings {
    /// How many are not blank.
    pub heaps: usize,
    pub big_bytes: Size,
    spare_bytes: Size,
    /// What `spare_bytes` may be, as of the last new slab or round.
    allowance: Size,
    pub bindings: Bindings,
    shelves: [Shelf; BINS],
}

impl Holdings {
    const NO_SHELVES: [Shelf; BINS] =
        [const { Shelf { spares: Ring::EMPTY, slots: 0, issued: 0 } }; _];

    pub const fn new() -> Self {
        Self {
            heaps: 0,
            big_bytes: Size::ZERO,
            spare_bytes: Size::ZERO,
            allowance: Size::ZERO,
            bindings: Bindings::new(),
            shelves: Self::NO_SHELVES,
        }
    }
}

/// A locked keeper. Every heap that its methods are given is one of its own.
pub(super) struct Keeper<'a, H> {
    pub id: usize,
    pub held: Guard<'a, Holdings>,
    all: &'a Keepers,
    pages: &'a Pages<H>,
}

/// The slots that are live or in a front.
fn issued(slab: Slab) -> usize {
    let absent = slab.unused() + usize::from(slab.0.descriptor().away.get());
    (slab.shape().slots as usize).saturating_sub(absent)
}

fn ring_of(heap: &PrivateHeap, slab: Slab) -> &Cell<Ring> {
    if slab.unused() == 0 { &heap.full } else { &heap.partial[slab.bin().index()] }
}

impl<'a, H: Host> Keeper<'a, H> {
    #[inline]
    pub fn lock(id: usize, all: &'a Keepers, pages: &'a Pages<H>) -> Self {
        let mut is_torn = false;
        let held = all.keepers[id].lock_or_recover(|_| is_torn = true);
        let mut keeper = Self { id, held, all, pages };
        if is_torn {
            keeper.recover();
        }
        keeper
    }

    #[inline]
    fn shelf(&mut self, bin: Bin) -> &mut Shelf {
        &mut self.held.shelves[bin.index()]
    }

    pub fn census(&self, bin: Bin) -> Census {
        let Shelf { slots, issued, .. } = self.held.shelves[bin.index()];
        let cached = self.held.bindings.fronts().map(|front| front.bytes(bin).0).sum::<usize>();
        let cached = cached / bin.shape().size as usize;
        Census { issued, cached, unused: slots.saturating_sub(issued) }
    }

    #[inline]
    fn book_issue(&mut self, heap: &PrivateHeap, bin: Bin, count: usize) {
        self.shelf(bin).issued += count;
        heap.issued.add(bin.shape().bytes(count));
        self.pages.issue(&self.pages.ledger.keepers[self.id], bin.shape().bytes(count));
    }

    #[inline]
    fn book_return(&mut self, heap: &PrivateHeap, bin: Bin, count: usize) {
        self.shelf(bin).issued = self.shelf(bin).issued.saturating_sub(count);
        heap.issued.subtract(bin.shape().bytes(count));
        self.pages.ledger.keepers[self.id].bytes.subtract(bin.shape().bytes(count));
    }

    /// Notes that the slab's gaps may be in RAM.
    #[inline]
    fn touch(&self, slab: Slab) {
        slab.0.descriptor().trimmed.set(false);
        slab.0.descriptor().used_at.set(self.pages.now());
        self.all.note_untidy();
    }

    /// The front that this thread may use for the heap, which it allocates from.
    #[inline]
    pub fn front_for(
        &mut self,
        heap: &PrivateHeap,
        cache: &Cache,
    ) -> (Option<&'static Front>, Found) {
        // SAFETY: the lock is held.
        let (mut front, mut fault) = (unsafe { Front::current(heap, cache) }, None);
        if front.is_none() {
            // The thread that allocated before must not go on hoarding what it frees.
            heap.front.store(Front::nobodys(), Relaxed);
            let chosen = cache.is_attached().then(|| self.held.bindings.choose(heap, cache));
            let Some(index) = chosen.flatten() else { return (None, None) };
            if self.held.bindings.all()[index].get().is_some_and(|it| it.0.id() != heap.id()) {
                fault = self.unbind(index);
            }
            front = self.held.bindings.all()[index].bind(heap, cache);
        }
        let now = self.pages.now();
        self.held.bindings.of(heap).filter(|it| it.is_current()).for_each(|it| it.used_at = now);
        (front, fault)
    }

    /// Returns a front's blocks to their slabs, and makes it vacant. Its user is not in it.
    pub fn unbind(&mut self, index: usize) -> Found {
        let binding = &self.held.bindings.all()[index];
        let ((heap, front), ()) = (binding.get()?, binding.revoke());
        heap.bins().for_each(|bin| self.give_stretch(heap, front, bin));
        let spill = |bin| front.spill(bin, true, |blocks| self.give_to_slabs(heap, bin, blocks));
        let fault = heap.bins().filter_map(spill).last();
        self.held.bindings.all()[index].vacate();
        fault
    }

    /// A block, unless that needs a new slab. `front` is the caller's, and gets more.
    #[inline]
    pub fn take(&mut self, heap: &PrivateHeap, front: Option<&Front>, bin: Bin) -> Option<Address> {
        if let Some(block) = front.and_then(|front| front.pop(bin)) {
            return Some(block);
        }
        let slab = heap.partial[bin.index()].get().first().or_else(|| {
            let spare = self.shelf(bin).spares.first()?;
            self.remove_spare(spare);
            Self::adopt(heap, spare);
            Some(spare)
        })?;
        let Some(front) = front else {
            let mut out = [Address(0)];
            return (self.take_from_slabs(heap, bin, &mut out) == 1).then_some(out[0]);
        };
        match slab.take_stretch(front.stretch_slots(bin)) {
            Some((start, count)) => {
                self.note_take(heap, slab, count);
                front.replace_stretch(bin, start..start + bin.shape().bytes(count));
            }
            None => front.refill(bin, |out| self.take_from_slabs(heap, bin, out)),
        }
        front.pop(bin)
    }

    /// Fills the start of `out`, and returns with how many.
    #[inline]
    fn take_from_slabs(&mut self, heap: &PrivateHeap, bin: Bin, out: &mut [Address]) -> usize {
        let mut count = 0;
        while count < out.len()
            && let Some(slab) = heap.partial[bin.index()].get().first()
        {
            let more = slab.unused().min(out.len() - count);
            slab.take(bin.shape(), &mut out[count..count + more]);
            self.note_take(heap, slab, more);
            count += more;
        }
        count
    }

    #[inline(always)]
    fn note_take(&mut self, heap: &PrivateHeap, slab: Slab, count: usize) {
        self.touch(slab);
        if slab.unused() == 0 {
            edit(&heap.partial[slab.bin().index()], |ring| ring.remove(slab));
            edit(&heap.full, |ring| ring.push(slab));
        }
        self.book_issue(heap, slab.bin(), count);
    }

    pub fn take_denser(&mut self, heap: &PrivateHeap, slab: Slab) -> Option<Address> {
        // Only the thread that allocates could tell the heap of a sample's new address.
        let is_worth_it = slab.is_sparse()
            && slab.0.descriptor().samples.load(Relaxed) == 0
            && edit(&heap.partial[slab.bin().index()], |ring| ring.starts_fuller_than(slab));
        is_worth_it.then(|| self.take(heap, None, slab.bin()))?
    }

    pub fn add(&mut self, heap: &PrivateHeap, NewSlab(slab): NewSlab) {
        slab.0.descriptor().away.set(0);
        slab.set_keeper(Some(self.id));
        self.shelf(slab.bin()).slots += slab.unused();
        self.update_allowance();
        Self::adopt(heap, slab);
    }

    #[inline]
    fn adopt(heap: &PrivateHeap, slab: Slab) {
        slab.0.descriptor().samples.store(0, Relaxed);
        heap.claim(slab.0);
        compiler_fence(SeqCst);
        heap.bins.update(|bins| bins.with(slab.bin()));
        edit(&heap.partial[slab.bin().index()], |ring| ring.push(slab));
    }

    /// Takes back one block, through the front of `cache`'s thread if the heap points to that.
    #[inline]
    pub fn give(
        &mut self,
        heap: &PrivateHeap,
        cache: Option<&Cache>,
        bin: Bin,
        block: Address,
    ) -> Found {
        // SAFETY: the lock is held.
        let Some(front) = cache.and_then(|it| unsafe { Front::current(heap, it) }) else {
            return self.give_to_slabs(heap, bin, &[block]);
        };
        let fault = front.spill(bin, false, |blocks| self.give_to_slabs(heap, bin, blocks));
        // SAFETY: the block is a free one of this bin and heap.
        match unsafe { front.push(bin, block, || ()) } {
            Some(()) => fault,
            None => self.give_to_slabs(heap, bin, &[block]).or(fault),
        }
    }

    fn give_to_slabs(&mut self, heap: &PrivateHeap, bin: Bin, mut blocks: &[Address]) -> Found {
        let (shape, mut returned, mut fault) = (&{ *bin.shape() }, 0, None);
        while let Some(&block) = blocks.first() {
            // SAFETY: a free block lies in a slab.
            let slab = unsafe { Slab::containing(block) };
            let is_ours = heap.owns(slab.0) && slab.bin() == bin;
            let given = if is_ours { slab.give(shape, blocks) } else { 0 };
            (blocks, returned) = (&blocks[given.max(1)..], returned + given);
            if given == 0 {
                fault =
                    Some((if is_ours { slab.fault(bin, block) } else { Fault::DoubleFree }, block));
                continue;
            }
            self.note_return(heap, slab, given);
        }
        self.book_return(heap, bin, returned);
        fault
    }

    /// Returns what is left of a front's stretch to its slab.
    #[inline]
    fn give_stretch(&mut self, heap: &PrivateHeap, front: &Front, bin: Bin) {
        let blocks = front.replace_stretch(bin, Address(0)..Address(0));
        if !blocks.is_empty() {
            // SAFETY: a stretch lies in a slab.
            let slab = unsafe { Slab::containing(blocks.start) };
            let given = slab.give_stretch(blocks);
            self.note_return(heap, slab, given);
            self.book_return(heap, bin, given);
        }
    }

    #[inline(always)]
    fn note_return(&mut self, heap: &PrivateHeap, slab: Slab, count: usize) {
        let was_full = slab.unused() == count;
        if was_full || slab.0.descriptor().trimmed.get() {
            self.touch(slab);
        }
        self.all.note_untidy();
        if was_full || slab.unused() == slab.shape().slots as usize {
            let ring = if was_full { &heap.full } else { &heap.partial[slab.bin().index()] };
            edit(ring, |ring| ring.remove(slab));
            self.place(heap, slab);
        }
    }

    /// Puts a slab of the heap that is in no ring where it belongs.
    fn place(&mut self, heap: &PrivateHeap, slab: Slab) {
        if slab.unused() < slab.shape().slots as usize {
            return edit(ring_of(heap, slab), |ring| ring.push(slab));
        }
        Self::disown(slab);
        if self.has_room_for(slab) { self.add_spare(slab) } else { self.release(slab, true) }
    }

    #[inline]
    fn disown(slab: Slab) {
        compiler_fence(SeqCst);
        slab.0.descriptor().heap.store(0, Relaxed);
        compiler_fence(SeqCst);
    }

    /// The unused slots of a slab of the heap, which has some.
    pub fn take_gaps(&mut self, heap: &PrivateHeap, slab: Slab) -> Gaps {
        edit(ring_of(heap, slab), |ring| ring.remove(slab));
        slab.0.descriptor().away.set(slab.unused() as u16);
        edit(&heap.full, |ring| ring.push(slab));
        slab.take_gaps()
    }

    pub fn put_back(&mut self, gaps: Gaps) {
        let (slab, descriptor) = (gaps.slab, gaps.slab.0.descriptor());
        // SAFETY: a slab leaves its heap under this lock, before the heap ends.
        let Some(heap) = (unsafe { PrivateHeap::of(slab.0) }) else {
            return self.release(slab, false);
        };
        edit(ring_of(heap, slab), |ring| ring.remove(slab));
        descriptor.trimmed.set(slab.unused() == 0);
        descriptor.away.set(0);
        gaps.put_back();
        self.place(heap, slab);
    }
}
