//! One shard: for each bin, the slabs with unused slots, and a depot where other shards' threads
//! leave the blocks that they freed. It never calls the kernel.

use super::ring::Ring;
use super::slab::{Gaps, NewSlab, Slab};
use crate::config::bins::{BINS, Bin};
use crate::config::misuse::Fault;
use crate::meta::array::Array;
use crate::os::address::{Address, Size};
use crate::os::clock::Moment;
use crate::os::lock::{Guard, Lock, start_afresh};
use crate::pages::{Host, Pages};
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// A depot only has to cover the slack between a producer and its consumer.
const DEPOT_BLOCKS: usize = 8192;
const DEPOT_BYTES: Size = Size::mib(2);
/// A depot that has turned away this many batches since its shard last took one has no taker.
const DEPOT_REFUSALS: u8 = 8;
/// Borrowed slots lie beside another thread's blocks, so a shard lends only a real surplus.
const LEND_FROM: Size = Size::kib(256);
const FEW: usize = 12;

struct Shelf {
    /// The slabs with unused slots: those whose gaps may be in RAM, then those that were purged.
    rings: [Ring; 2],
    depot: Array<Address>,
    /// Slots in all of the bin's slabs, and the unused ones among them.
    slots: usize,
    unused: usize,
    /// Unused slots that are out while their pages are purged.
    away: u32,
    refusals: u8,
    /// The shard has taken from the depot since `next_idle_depot` last came by.
    has_taker: bool,
}

impl Shelf {
    const fn new() -> Self {
        Self {
            rings: [Ring::EMPTY; 2],
            depot: Array::new(),
            slots: 0,
            unused: 0,
            away: 0,
            refusals: 0,
            has_taker: false,
        }
    }

    fn list(&mut self, slab: Slab, trimmed: bool, now: Moment) {
        slab.0.descriptor().trimmed.set(trimmed);
        slab.0.descriptor().used_at.set(now);
        self.rings[usize::from(trimmed)].push(slab);
    }

    fn unlist(&mut self, slab: Slab) {
        self.rings[usize::from(slab.0.descriptor().trimmed.get())].remove(slab);
    }

    /// Puts a slab that is in no ring, and whose unused slots are counted, where it belongs.
    #[inline(never)]
    fn place(&mut self, slab: Slab, trimmed: bool, pages: &Pages<impl Host>) {
        let slots = slab.bin().shape().slots as usize;
        if slab.unused() == slots {
            (self.slots, self.unused) = (self.slots - slots, self.unused - slots);
            slab.set_shard(None);
            // `recover` must not find a slab whose run is on its way back.
            compiler_fence(SeqCst);
            pages.give_slab(slab.into_run());
        } else if slab.unused() > 0 {
            self.list(slab, trimmed, pages.now());
        }
    }
}

pub struct Shelves {
    depot_bytes: Size,
    shelves: [Shelf; BINS],
}

impl Shelves {
    pub const fn new() -> Self {
        Self { depot_bytes: Size::ZERO, shelves: [const { Shelf::new() }; BINS] }
    }

    /// After a vanished thread's change: the bitmaps are true, so the rest is built from them. The
    /// depots are lost, like that thread's cache.
    #[cold]
    fn recover(&mut self, id: usize, pages: &Pages<impl Host>) {
        self.shelves.iter_mut().for_each(|shelf| start_afresh(shelf, Shelf::new()));
        let mut issued = Size::ZERO;
        let slabs = pages.segments().flat_map(|segment| segment.units()).map(Slab);
        for slab in slabs.filter(|slab| slab.shard() == Some(id)) {
            let (shelf, shape) = (&mut self.shelves[slab.bin().index()], slab.bin().shape());
            slab.recount();
            shelf.slots += shape.slots as usize;
            shelf.unused += slab.unused();
            issued += shape.bytes(shape.slots as usize - slab.unused());
            shelf.place(slab, false, pages);
        }
        self.depot_bytes = Size::ZERO;
        pages.ledger.shards[id].bytes.set(issued);
    }
}

/// A locked shard.
pub struct Shard<'a, H> {
    id: usize,
    held: Guard<'a, Shelves>,
    pages: &'a Pages<H>,
}

/// A bin's slots in one shard.
pub struct Census {
    pub issued: usize,
    pub unused: usize,
    pub in_depot: usize,
}

/// A depot's answer to a batch.
#[derive(PartialEq)]
pub enum Welcome {
    Yes,
    No,
    /// Nobody takes its blocks, and each may keep a whole slab alive: it should be emptied.
    Stuck,
}

/// How far `Shard::give` got.
pub struct Given {
    /// How many blocks are left, at the start of the slice.
    pub left: usize,
    /// How often a slab was left with at most `FEW` blocks in use.
    pub emptying: usize,
    pub fault: Option<(Fault, Address)>,
}

impl<'a, H: Host> Shard<'a, H> {
    #[inline]
    pub(super) fn lock(id: usize, shelves: &'a Lock<Shelves>, pages: &'a Pages<H>) -> Self {
        Self { id, held: shelves.lock_or_recover(|it| it.recover(id, pages)), pages }
    }

    pub fn census(&self, bin: Bin) -> Census {
        let shelf = &self.held.shelves[bin.index()];
        let unused = shelf.unused + shelf.away as usize;
        Census { issued: shelf.slots - unused, unused, in_depot: shelf.depot.len() }
    }

    /// Fills the start of `out` from the depot, or else from the slabs. Returns how many.
    #[inline]
    pub(super) fn take(&mut self, bin: Bin, out: &mut [Address]) -> usize {
        let shelf = &mut self.held.shelves[bin.index()];
        shelf.refusals = 0;
        let count = out.len().min(shelf.depot.len());
        if count == 0 {
            return self.take_from_slabs(bin, out);
        }
        shelf.has_taker = true;
        let left = shelf.depot.len() - count;
        out[..count].copy_from_slice(&shelf.depot[left..]);
        shelf.depot.truncate(left);
        self.held.depot_bytes -= bin.shape().bytes(count);
        count
    }

    pub(super) fn take_from_slabs(&mut self, bin: Bin, out: &mut [Address]) -> usize {
        let (shelf, pages) = (&mut self.held.shelves[bin.index()], self.pages);
        let count = out.len().min(shelf.unused);
        let mut left = count;
        while left > 0
            && let Some(slab) = shelf.rings[0].first().or(shelf.rings[1].first())
        {
            let rest = left.saturating_sub(slab.unused());
            slab.take(bin.shape(), &mut out[rest..left]);
            // A light load takes from a slab of each bin and shard, and would keep them all whole.
            if 4 * slab.unused() <= bin.shape().slots as usize {
                slab.0.descriptor().used_at.set(pages.now());
            }
            if slab.unused() == 0 {
                shelf.unlist(slab);
            }
            left = rest;
        }
        shelf.unused -= count;
        pages.issue(&pages.ledger.shards[self.id], bin.shape().bytes(count));
        count
    }

    /// A block in a fuller slab than `slab`, if that is worth emptying.
    pub(super) fn take_denser(&mut self, slab: Slab) -> Option<Address> {
        let (bin, mut out) = (slab.bin(), [Address(0)]);
        let shelf = &mut self.held.shelves[bin.index()];
        // With fewer unused slots than one slab has, no moves could free one.
        if !slab.is_sparse() || shelf.unused < bin.shape().slots as usize {
            return None;
        }
        if slab.0.descriptor().trimmed.get() {
            shelf.unlist(slab);
            shelf.list(slab, false, self.pages.now());
        }
        let has_fuller = shelf.rings[0].starts_fuller_than(slab);
        (has_fuller && self.take_from_slabs(bin, &mut out) == 1).then_some(out[0])
    }

    pub(super) fn add(&mut self, NewSlab(slab): NewSlab) {
        let shelf = &mut self.held.shelves[slab.bin().index()];
        slab.set_shard(Some(self.id));
        shelf.list(slab, false, self.pages.now());
        shelf.slots += slab.unused();
        shelf.unused += slab.unused();
    }

    /// Returns to their slabs those of `blocks` that belong to this shard, up to the first that is
    /// not a block in use.
    ///
    /// # Safety
    /// As for `Batch::new`.
    #[inline(never)]
    pub(super) unsafe fn give(&mut self, bin: Bin, blocks: &mut [Address]) -> Given {
        let (shelf, shape) = (&mut self.held.shelves[bin.index()], &{ *bin.shape() });
        let (mut next, mut left, mut returned, mut fault) = (0, 0, 0, None);
        let mut emptying = 0;
        while let Some(&block) = blocks.get(next) {
            // SAFETY: the caller's promise.
            let slab = unsafe { Slab::containing(block) };
            if slab.shard() != Some(self.id) || fault.is_some() {
                blocks[left] = block;
                (next, left) = (next + 1, left + 1);
                continue;
            }
            let given = if slab.bin() == bin { slab.give(shape, &blocks[next..]) } else { 0 };
            if given == 0 {
                (next, fault) = (next + 1, Some((slab.fault(bin, block), block)));
                continue;
            }
            (next, returned) = (next + given, returned + given);
            shelf.unused += given;
            emptying += usize::from(slab.unused() + FEW >= shape.slots as usize);
            let was_listed = slab.unused() > given;
            if !was_listed
                || slab.unused() == shape.slots as usize
                || slab.0.descriptor().trimmed.get()
            {
                if was_listed {
                    shelf.unlist(slab);
                }
                shelf.place(slab, false, self.pages);
            }
        }
        self.pages.ledger.shards[self.id].bytes.subtract(shape.bytes(returned));
        Given { left, emptying, fault }
    }

    pub(super) fn depot(&mut self, bin: Bin) -> &mut Array<Address> {
        &mut self.held.shelves[bin.index()].depot
    }

    pub(super) fn welcomes(&mut self, bin: Bin, count: usize) -> Welcome {
        let has_bytes = self.held.depot_bytes + bin.shape().bytes(count) <= DEPOT_BYTES;
        let shelf = &mut self.held.shelves[bin.index()];
        if shelf.refusals == DEPOT_REFUSALS {
            Welcome::No
        } else if has_bytes && shelf.depot.len() + count <= DEPOT_BLOCKS {
            Welcome::Yes
        } else {
            shelf.refusals += 1;
            if shelf.refusals == DEPOT_REFUSALS { Welcome::Stuck } else { Welcome::No }
        }
    }

    /// The depot must have room.
    pub(super) fn deposit(&mut self, bin: Bin, blocks: &[Address]) {
        self.depot(bin).extend(blocks);
        self.held.depot_bytes += bin.shape().bytes(blocks.len());
    }

    /// The next of `bins` whose depot has blocks and no taker, or any blocks if `even_busy`.
    pub(super) fn next_idle_depot(
        &mut self,
        bins: &mut impl Iterator<Item = Bin>,
        even_busy: bool,
    ) -> Option<Bin> {
        let Shelves { depot_bytes, shelves } = &mut *self.held;
        bins.take_while(|_| *depot_bytes > Size::ZERO).find(|bin| {
            let shelf = &mut shelves[bin.index()];
            !shelf.depot.is_empty() && (!core::mem::take(&mut shelf.has_taker) || even_busy)
        })
    }

    /// Empties the depot of `bin`, and hands its blocks over.
    pub(super) fn take_depot(&mut self, bin: Bin) -> Array<Address> {
        let blocks = core::mem::replace(self.depot(bin), Array::new());
        self.held.depot_bytes -= bin.shape().bytes(blocks.len());
        blocks
    }

    #[inline]
    pub(super) fn can_lend(&self, bin: Bin) -> bool {
        let unused = self.held.shelves[bin.index()].unused;
        unused >= 2 * bin.shape().slots as usize && bin.shape().bytes(unused) >= LEND_FROM
    }

    /// The unused slots of a slab of `bin` that `is_old`, if its gaps have not been purged.
    pub(super) fn take_gaps(&mut self, bin: Bin, is_old: impl Fn(Moment) -> bool) -> Option<Gaps> {
        let shelf = &mut self.held.shelves[bin.index()];
        // The first may be in use. The others are in the order in which they came.
        let slab =
            shelf.rings[0].iter().take(2).find(|it| is_old(it.0.descriptor().used_at.get()))?;
        shelf.unlist(slab);
        shelf.unused -= slab.unused();
        shelf.away += slab.unused() as u32;
        Some(slab.take_gaps())
    }

    pub(super) fn put_back(&mut self, gaps: Gaps) {
        let (slab, shelf) = (gaps.slab, &mut self.held.shelves[gaps.slab.bin().index()]);
        let has_new_gaps = slab.unused() > 0;
        if has_new_gaps {
            shelf.unlist(slab);
        }
        shelf.unused += gaps.count;
        shelf.away = shelf.away.saturating_sub(gaps.count as u32);
        gaps.put_back();
        shelf.place(slab, !has_new_gaps, self.pages);
    }

    /// # Safety
    /// `address` lies in a slab, or once did.
    pub(super) unsafe fn has_unused(&self, address: Address) -> bool {
        // SAFETY: the caller's promise.
        let slab = unsafe { Slab::containing(address) };
        slab.shard() != Some(self.id) || slab.is_unused(address)
    }
}

#[cfg(test)]
mod tests;
