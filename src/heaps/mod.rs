//! Private heaps: sets of slabs and big blocks that the program drops at once.
//!
//! A heap's slabs are in the care of a *keeper*, under whose lock anybody may work on them. The
//! thread that allocates from the heap has a *front* for it, which needs no lock.

mod big;
mod bindings;
pub mod front;
mod keeper;
mod record;
mod tidy;

#[cfg(test)]
mod tests;

use crate::cache::Cache;
use crate::config::bins::Bin;
use crate::config::misuse::{self, Fault};
use crate::meta::pool::{self, POOLS};
use crate::os::address::{Address, Size};
use crate::os::lock::Lock;
use crate::pages::ledger::THREAD_SHARDS;
use crate::pages::{Host, Pages};
use crate::slabs::{self, block::FreeBlock, slab::Slab};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use front::Front;
use keeper::{Holdings, Keeper};

pub use record::PrivateHeap;
pub use tidy::Sweep;

/// One keeper for each thread shard.
pub struct Keepers {
    /// Some slab may have gaps that have not been purged.
    is_untidy: AtomicBool,
    huge: big::HugeBlocks,
    keepers: [Lock<Holdings>; THREAD_SHARDS],
}

impl Keepers {
    pub const fn new() -> Self {
        Self {
            is_untidy: AtomicBool::new(false),
            huge: big::HugeBlocks::new(),
            keepers: [const { Lock::new(Holdings::new()) }; _],
        }
    }

    #[inline]
    fn note_untidy(&self) {
        if !self.is_untidy.load(Relaxed) {
            self.is_untidy.store(true, Relaxed);
        }
    }
}

/// The keepers, and the memory under them.
pub struct Heaps<'a, H> {
    pub keepers: &'a Keepers,
    pub shared: &'a slabs::Heap<H>,
}

/// A bin's slots in all heaps.
pub struct Census {
    pub issued: usize,
    pub cached: usize,
    pub unused: usize,
}

/// With no lock held, since a crash handler may allocate.
fn report(fault: Option<(Fault, Address)>) {
    fault.inspect(|&(fault, address)| misuse::report(fault, address.0));
}

impl<'a, H: Host> Heaps<'a, H> {
    #[inline]
    fn pages(&self) -> &'a Pages<H> {
        &self.shared.pages
    }

    #[inline]
    fn keeper(&self, id: usize) -> Keeper<'a, H> {
        Keeper::lock(id, self.keepers, self.pages())
    }

    /// The keeper of a heap that a thread of `shard` is about to allocate from. An empty heap goes
    /// to that thread's, so that workers do not meet at the keeper of whoever made their heaps.
    #[inline]
    fn enter(&self, heap: &PrivateHeap, shard: usize) -> Keeper<'a, H> {
        if !heap.is_blank.replace(false) {
            return self.keeper(heap.keeper());
        }
        self.pages().ledger.open_keeper(shard);
        heap.keeper.store(shard as u8, Relaxed);
        let mut keeper = self.keeper(shard);
        keeper.held.heaps += 1;
        keeper
    }

    /// The bytes in the heap's live blocks.
    pub fn used(&self, heap: &PrivateHeap) -> Size {
        let keeper = self.keeper(heap.keeper());
        let cached = |front: &Front| heap.bins().map(|bin| front.bytes(bin)).sum::<Size>();
        heap.issued.get().beyond(keeper.held.bindings.fronts_of(heap).map(cached).sum())
    }

    /// Books `len` bytes against the limit. Here and in `take`, the caller is the one thread that
    /// allocates from the heap.
    #[inline]
    pub fn charge(&self, heap: &PrivateHeap, len: Size) -> Option<()> {
        heap.spend(len).or_else(|| {
            heap.credit.set(heap.limit.get() - self.used(heap).0 as isize);
            heap.spend(len)
        })
    }

    /// A block for the thread of `shard` with this cache, unless there is no memory.
    #[inline]
    pub fn take(
        &self,
        heap: &PrivateHeap,
        cache: &Cache,
        shard: usize,
        bin: Bin,
    ) -> Option<FreeBlock> {
        let mut keeper = self.enter(heap, shard);
        let (front, fault) = keeper.front_for(heap, cache);
        let block = keeper.take(heap, front, bin);
        let (id, lacks_front) =
            (keeper.id, front.is_none() && keeper.held.bindings.can_grow(cache));
        drop(keeper);
        report(fault);
        if lacks_front {
            self.add_front(id);
        }
        let block = block.or_else(|| self.take_from_new_slab(heap, bin))?;
        // SAFETY: the keeper has given us the block.
        Some(unsafe { FreeBlock::new(bin, block) })
    }

    #[inline(never)]
    fn take_from_new_slab(&self, heap: &PrivateHeap, bin: Bin) -> Option<Address> {
        let slab = self.shared.new_slab(heap.keeper(), bin, heap.bins().contains(bin), false)?;
        self.pages().publish_indirectly(slab.0.0);
        let mut keeper = self.keeper(heap.keeper());
        keeper.add(heap, slab);
        keeper.take(heap, None, bin)
    }

    #[cold]
    fn add_front(&self, id: usize) {
        let pool = &POOLS[self.pages().arena_of(id)];
        let Some(chunk) = pool.take(size_of::<Front>()) else { return };
        // SAFETY: the chunk is big enough, and ours for good unless it goes back here.
        unsafe {
            if self.keeper(id).held.bindings.add(Front::in_place(chunk.cast())).is_none() {
                pool::give(chunk, size_of::<Front>());
            }
        }
    }

    /// Takes back a block of a keeper's slab: into the front that `cache`'s thread has for its heap,
    /// if any, and otherwise into the slab.
    #[inline(never)]
    pub fn give(&self, cache: Option<&Cache>, block: FreeBlock) {
        let (bin, block) = (block.bin(), block.into_address());
        // SAFETY: a free block lies in a slab.
        let slab = unsafe { Slab::containing(block) };
        report(match self.keeper_of(slab) {
            Some((mut keeper, heap)) => keeper.give(heap, cache, bin, block),
            None => Some((Fault::DoubleFree, block)),
        });
    }

    /// The slab's keeper and heap, unless it is in none. The heap lasts while the keeper is locked.
    fn keeper_of(&self, slab: Slab) -> Option<(Keeper<'a, H>, &'a PrivateHeap)> {
        let keeper = self.keeper(slab.keeper()?);
        // SAFETY: a slab leaves its heap under this lock, before the heap ends.
        let heap = unsafe { PrivateHeap::of(slab.0) }.filter(|_| slab.keeper() == Some(keeper.id));
        Some((keeper, heap?))
    }

    /// Returns a block to its slab, whether that is a shard's or a keeper's. So do the next two
    /// serve both.
    pub fn give_to_any_slab(&self, block: FreeBlock) {
        // SAFETY: a free block lies in a slab.
        match unsafe { Slab::containing(block.address()) }.keeper() {
            Some(_) => self.give(None, block),
            None => self.shared.give_one(block),
        }
    }

    /// Whether the block at `address` is free in its slab, or has been freed with its heap.
    ///
    /// # Safety
    /// `address` lies in a slab.
    pub unsafe fn is_unused(&self, address: Address) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            let slab = Slab::containing(address);
            match self.keeper_of(slab) {
                Some(_locked) => slab.is_unused(address),
                None => self.shared.is_unused(address),
            }
        }
    }

    /// A free block of the same shard or heap in a fuller slab, if `slab` is worth emptying.
    pub fn take_denser(&self, slab: Slab) -> Option<FreeBlock> {
        let Some((mut keeper, heap)) = self.keeper_of(slab) else {
            return self.shared.take_denser(slab);
        };
        let block = keeper.take_denser(heap, slab)?;
        // SAFETY: the keeper has given us the block.
        Some(unsafe { FreeBlock::new(slab.bin(), block) })
    }

    /// One of the blocks in the heap's slabs that are live or in a front.
    pub fn any_issued(&self, heap: &PrivateHeap) -> Option<(Address, Bin)> {
        let _locked = self.keeper(heap.keeper());
        let mut slabs = heap.rings().flat_map(|ring| ring.get().iter());
        let slab =
            slabs.find(|it| it.0.descriptor().away.get() == 0 && it.first_used().is_some())?;
        Some((slab.first_used()?, slab.bin()))
    }

    /// Frees all that is in the heap's slabs, after its big blocks have gone. No other thread uses
    /// the heap or its blocks.
    pub fn clear(&self, heap: &PrivateHeap) {
        if !heap.is_blank.replace(true) {
            while self.keeper(heap.keeper()).clear_some(heap).is_none() {}
        }
        heap.credit.set(heap.limit.get());
    }

    /// Calls `add` for each bin of each keeper. Returns how many heaps are in use, and the bytes in
    /// their big blocks.
    pub fn census(&self, mut add: impl FnMut(Bin, Census)) -> (usize, Size) {
        let count = |id| {
            let keeper = self.keeper(id);
            Bin::all().for_each(|bin| add(bin, keeper.census(bin)));
            (keeper.held.heaps, keeper.held.big_bytes)
        };
        (0..self.pages().ledger.keepers())
            .map(count)
            .fold((0, Size::ZERO), |sum, it| (sum.0 + it.0, sum.1 + it.1))
    }
}
