//! One shard: for each bin, the slabs with unused slots, and a depot where other shards' threads
//! leave the blocks that they freed.

use super::slab::{Ring, Slab};
use crate::config::bins::{BINS, Bin};
use crate::meta::array::Array;
use crate::os::lock::Lock;
use crate::os::memory::{KIB, MIB, Os};
use crate::pages::{heap::PageHeap, usage};

/// A depot only has to cover the slack between a producer and its consumer.
const DEPOT_BLOCKS: usize = 8192;
const DEPOT_BYTES: usize = 2 * MIB;
/// Borrowed slots lie beside another thread's blocks, so a shard lends only a real surplus.
const LEND_FROM: usize = 256 * KIB;
/// The process-wide total of issued bytes is updated in steps of this size.
const DRIFT: usize = 64 * KIB;

struct Shelf {
    ring: Ring,
    depot: Array<usize>,
    /// Slots in all of the bin's slabs, and the unused ones among them.
    slots: usize,
    unused: usize,
    depot_shut: bool,
    lending: bool,
}

impl Shelf {
    #[inline(never)]
    fn release(&mut self, slab: Slab, pages: &Lock<PageHeap<impl Os>>) {
        self.ring.remove(slab);
        self.slots -= slab.unused();
        self.unused -= slab.unused();
        pages.lock().give_slab(slab.0);
    }
}

pub struct Shard {
    depot_bytes: usize,
    /// Bytes issued that `usage` has not been told of.
    drift: isize,
    shelves: [Shelf; BINS],
}

/// A bin's slots in one shard.
pub struct Census {
    pub issued: usize,
    pub unused: usize,
    pub in_depot: usize,
}

impl Shard {
    pub const fn new() -> Self {
        let shelves = [const {
            Shelf {
                ring: Ring::EMPTY,
                depot: Array::new(),
                slots: 0,
                unused: 0,
                depot_shut: false,
                lending: false,
            }
        }; BINS];
        Self { depot_bytes: 0, drift: 0, shelves }
    }

    pub fn census(&self, bin: Bin) -> Census {
        let shelf = &self.shelves[bin.index()];
        Census {
            issued: shelf.slots - shelf.unused,
            unused: shelf.unused,
            in_depot: shelf.depot.len(),
        }
    }

    /// Fills the start of `out` from the depot, or else from the slabs. Returns how many.
    #[inline]
    pub fn take(&mut self, bin: Bin, out: &mut [usize]) -> usize {
        let shelf = &mut self.shelves[bin.index()];
        shelf.depot_shut = false;
        let count = out.len().min(shelf.depot.len());
        if count == 0 {
            return self.take_from_slabs(bin, out);
        }
        let left = shelf.depot.len() - count;
        out[..count].copy_from_slice(&shelf.depot[left..]);
        shelf.depot.truncate(left);
        self.depot_bytes -= count * bin.shape().size as usize;
        count
    }

    pub fn take_from_slabs(&mut self, bin: Bin, out: &mut [usize]) -> usize {
        let shelf = &mut self.shelves[bin.index()];
        let count = out.len().min(shelf.unused);
        let mut left = count;
        while left > 0
            && let Some(slab) = shelf.ring.first()
        {
            let rest = left.saturating_sub(slab.unused());
            slab.take(bin.shape(), &mut out[rest..left]);
            if slab.unused() == 0 {
                shelf.ring.remove(slab);
            }
            left = rest;
        }
        shelf.unused -= count;
        self.note_issued(bin, count as isize);
        count
    }

    /// Adds a slab, then fills the start of `out`. `index` is this shard's.
    pub fn take_new(
        &mut self,
        index: usize,
        bin: Bin,
        out: &mut [usize],
        pages: &Lock<PageHeap<impl Os>>,
    ) -> usize {
        let shelf = &mut self.shelves[bin.index()];
        let run = pages.lock().take_slab(bin, index != super::SAMPLED, shelf.slots > 0);
        if let Some(run) = run {
            shelf.ring.push(Slab::new(&run, index));
            shelf.slots += bin.shape().slots as usize;
            shelf.unused += bin.shape().slots as usize;
        }
        self.take_from_slabs(bin, out)
    }

    /// Returns to their slabs those of `blocks` that belong to this shard, `index`. The others are
    /// moved to the front and counted.
    ///
    /// # Safety
    /// Each address lies in a slab of `bin`, and the caller gives the blocks up.
    #[inline(never)]
    pub unsafe fn give(
        &mut self,
        index: usize,
        bin: Bin,
        blocks: &mut [usize],
        pages: &Lock<PageHeap<impl Os>>,
    ) -> usize {
        let (shelf, shape) = (&mut self.shelves[bin.index()], &{ *bin.shape() });
        let (mut next, mut others, mut returned) = (0, 0, 0);
        while let Some(&block) = blocks.get(next) {
            // SAFETY: the caller's promise.
            let slab = unsafe { Slab::containing(block) };
            if slab.shard() != index {
                blocks[others] = block;
                (next, others) = (next + 1, others + 1);
                continue;
            }
            let given = if slab.0.bin() == bin { slab.give(shape, &blocks[next..]) } else { 0 };
            if given == 0 {
                slab.reject(bin, block);
                next += 1;
                continue;
            }
            (next, returned) = (next + given, returned + given);
            shelf.unused += given;
            if slab.unused() == given {
                shelf.ring.push(slab);
            }
            if slab.unused() == shape.slots as usize {
                shelf.release(slab, pages);
            }
        }

        self.note_issued(bin, -(returned as isize));
        others
    }

    /// Puts all of `blocks` in the depot, if it is open and has room.
    pub fn deposit(&mut self, bin: Bin, blocks: &[usize]) -> bool {
        let shelf = &mut self.shelves[bin.index()];
        let bytes = self.depot_bytes + blocks.len() * bin.shape().size as usize;
        let accepted = !shelf.depot_shut
            && bytes <= DEPOT_BYTES
            && shelf.depot.len() + blocks.len() <= DEPOT_BLOCKS
            && shelf.depot.extend(blocks).is_some();
        if accepted {
            self.depot_bytes = bytes;
        }
        accepted
    }

    /// Shuts depots until it comes to one with blocks, which it hands over.
    pub fn shut_next_depot(&mut self) -> Option<(Bin, Array<usize>)> {
        Bin::all().find_map(|bin| {
            let shelf = &mut self.shelves[bin.index()];
            shelf.depot_shut |= shelf.slots > 0;
            self.depot_bytes -= shelf.depot.len() * bin.shape().size as usize;
            (!shelf.depot.is_empty())
                .then(|| (bin, core::mem::replace(&mut shelf.depot, Array::new())))
        })
    }

    /// Returns whether the shard has started or stopped having slots of `bin` to lend.
    #[inline]
    pub fn update_lending(&mut self, bin: Bin) -> bool {
        let (shelf, shape) = (&mut self.shelves[bin.index()], bin.shape());
        let lending = shelf.unused >= 2 * shape.slots as usize
            && shelf.unused * shape.size as usize >= LEND_FROM;
        core::mem::replace(&mut shelf.lending, lending) != lending
    }

    /// Returns the pages between the blocks in use to the kernel, and how many bytes they were.
    pub fn purge(&mut self, pages: &Lock<PageHeap<impl Os>>) -> usize {
        let slabs = Bin::all().flat_map(|bin| self.shelves[bin.index()].ring.iter());
        let slabs = slabs.filter(|slab| !slab.0.descriptor().trimmed.replace(true));
        // SAFETY: the gaps hold no block, and none is handed out while the shard is borrowed.
        slabs.flat_map(Slab::gaps).map(|gap| unsafe { pages.lock().purge_in_use(gap) }).sum()
    }

    fn note_issued(&mut self, bin: Bin, blocks: isize) {
        self.drift += blocks * bin.shape().size as isize;
        if self.drift.unsigned_abs() >= DRIFT {
            usage::add(core::mem::take(&mut self.drift));
        }
    }
}

#[cfg(test)]
mod tests;
