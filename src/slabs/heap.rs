//! A heap: the shards, and the pages and ledger under them. Blocks come and go in batches.

use super::block::{Batch, FreeBlock};
use super::shard::{Shard, Shelves, Welcome};
use super::slab::{Gaps, NewSlab, Slab};
use crate::config::bins::{BINS, Bin};
use crate::config::misuse::{self, Fault};
use crate::meta::array::Array;
use crate::os::address::{Address, Size};
use crate::os::{lock::Lock, memory::page_size};
use crate::pages::ledger::{SAMPLED, SHARDS, THREAD_SHARDS};
use crate::pages::trust::{DOUBTFUL_FROM, Doubtful};
use crate::pages::{Host, Pages, purge::Effort, runs::Usage};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::time::Duration;

/// Which shards have slots of one bin to spare. A hint, checked under the shard's lock.
#[repr(align(64))]
struct Lenders([AtomicBool; THREAD_SHARDS]);

/// Where a batch went.
#[derive(Clone, Copy, PartialEq)]
pub enum Flushed {
    Deposited,
    Returned,
    /// Returned to many slabs that have only a few blocks left in use.
    Emptying,
}

#[repr(C)]
pub struct Heap<H> {
    lenders: [Lenders; BINS],
    pub pages: Pages<H>,
    pub(super) shards: [Lock<Shelves>; SHARDS],
}

impl<H: Host> Heap<H> {
    pub const fn new(host: H) -> Self {
        Self {
            lenders: [const { Lenders([const { AtomicBool::new(false) }; _]) }; _],
            pages: Pages::new(host),
            shards: [const { Lock::new(Shelves::new()) }; _],
        }
    }

    #[inline]
    pub fn shard(&self, id: usize) -> Shard<'_, H> {
        Shard::lock(id, &self.shards[id], &self.pages)
    }

    /// Runs `work` under a shard's lock, and keeps its entry among the lenders true.
    #[inline]
    fn with_shard<T>(&self, id: usize, bin: Bin, work: impl FnOnce(&mut Shard<H>) -> T) -> T {
        let mut shard = self.shard(id);
        let result = work(&mut shard);
        let lends = shard.can_lend(bin);
        if let Some(hint) = self.lenders[bin.index()].0.get(id)
            && hint.load(Relaxed) != lends
        {
            hint.store(lends, Relaxed);
        }
        result
    }

    /// Fills the start of `out` with blocks for a thread of shard `home`, and returns how many: none
    /// only if there is no memory. The last is the one to use first.
    #[inline(never)]
    pub fn refill(&self, home: usize, bin: Bin, out: &mut [Address]) -> usize {
        match self.with_shard(home, bin, |shard| (shard.take(bin, out), shard.census(bin).issued)) {
            (0, issued) => self.refill_elsewhere(home, bin, out, issued > 0),
            (taken, _) => taken,
        }
    }

    /// Borrows another shard's surplus, or else makes a slab.
    #[inline(never)]
    fn refill_elsewhere(
        &self,
        home: usize,
        bin: Bin,
        out: &mut [Address],
        has_slabs: bool,
    ) -> usize {
        let hints = &self.lenders[bin.index()].0[..self.pages.ledger.thread_shards()];
        if let Some(lender) = hints.iter().position(|hint| home != SAMPLED && hint.load(Relaxed))
            && let borrowed @ 1.. = self.with_shard(lender, bin, |it| it.take_from_slabs(bin, out))
        {
            return borrowed;
        }
        let Some(slab) = self.new_slab(home, bin, has_slabs, home != SAMPLED) else { return 0 };
        self.with_shard(home, bin, |shard| {
            shard.add(slab);
            shard.take_from_slabs(bin, out)
        })
    }

    /// A slab for a shard or a private heap, which `has_slabs` of the bin or not.
    pub fn new_slab(
        &self,
        home: usize,
        bin: Bin,
        has_slabs: bool,
        published: bool,
    ) -> Option<NewSlab> {
        let usage = match bin.shape().bytes(1) {
            // A bin's first slab often stays almost empty. The profiler's come and go, and on small
            // pages they would make whatever reuses their runs fault.
            _ if !has_slabs && home != SAMPLED => Usage::Sparse,
            size if size < DOUBTFUL_FROM => Usage::Dense,
            size => Usage::Doubtful(Doubtful { size, zeroed: false }),
        };
        let taken = self.pages.take_slab(home, bin, usage, published)?;
        Some(NewSlab::new(taken, self.pages.host.snapshot()))
    }

    /// A free block in a fuller slab of the same shard, if `slab` is worth emptying. It has a live
    /// block of the caller's.
    pub fn take_denser(&self, slab: Slab) -> Option<FreeBlock> {
        let block = self.with_shard(slab.shard()?, slab.bin(), |shard| shard.take_denser(slab))?;
        // SAFETY: the shard has given us the block.
        Some(unsafe { FreeBlock::new(slab.bin(), block) })
    }

    /// One block, with no cache involved.
    pub fn take_one(&self, home: usize, bin: Bin) -> Option<FreeBlock> {
        let mut out = [Address(0)];
        // SAFETY: `refill` has given us the block.
        (self.refill(home, bin, &mut out) == 1).then(|| unsafe { FreeBlock::new(bin, out[0]) })
    }

    /// Returns one block to its slab.
    pub fn give_one(&self, block: FreeBlock) {
        self.flush(None, Batch { bin: block.bin(), blocks: &mut [block.into_address()] });
    }

    /// Takes back blocks from a thread of shard `home`. Another shard's go to its depot if they
    /// can; with no `home`, none does.
    #[inline(never)]
    pub fn flush(&self, home: Option<usize>, Batch { bin, mut blocks }: Batch) -> Flushed {
        let (count, mut emptying) = (blocks.len(), 0);
        while let Some(&first) = blocks.first() {
            // SAFETY: a batch's blocks lie in slabs.
            let Some(owner) = unsafe { Slab::containing(first) }.shard() else {
                misuse::report(Fault::DoubleFree, first.0);
                blocks = &mut blocks[1..];
                continue;
            };
            if home.is_some_and(|home| home != owner) && self.deposit(owner, bin, blocks) {
                return Flushed::Deposited;
            }
            // SAFETY: the batch is given up.
            let given = self.with_shard(owner, bin, |shard| unsafe { shard.give(bin, blocks) });
            // With no lock held, since a crash handler may allocate.
            given.fault.inspect(|&(fault, address)| misuse::report(fault, address.0));
            blocks = &mut blocks[..given.left];
            emptying += given.emptying;
        }
        if 4 * emptying > count { Flushed::Emptying } else { Flushed::Returned }
    }

    fn deposit(&self, owner: usize, bin: Bin, blocks: &[Address]) -> bool {
        let mut shard = self.shard(owner);
        let shard = match shard.welcomes(bin, blocks.len()) {
            Welcome::Yes if shard.depot(bin).has_room(blocks.len()) => Some(shard),
            Welcome::Yes => {
                drop(shard);
                Array::lock_with_room(|| self.shard(owner), |it| it.depot(bin), blocks.len())
            }
            Welcome::No => None,
            Welcome::Stuck => {
                drop(shard);
                // The taker may only be waiting for a core, and a new array would cost page faults.
                let mut array = self.drain_depot(owner, bin);
                let mut shard = self.shard(owner);
                if shard.depot(bin).is_empty() {
                    core::mem::swap(shard.depot(bin), &mut array);
                }
                drop(shard);
                None
            }
        };
        shard.map(|mut shard| shard.deposit(bin, blocks)).is_some()
    }

    /// Moves a depot's blocks to their slabs, and returns the empty array.
    fn drain_depot(&self, id: usize, bin: Bin) -> Array<Address> {
        let mut blocks = self.shard(id).take_depot(bin);
        // SAFETY: a depot holds free blocks of its bin.
        self.flush(None, unsafe { Batch::new(bin, &mut blocks) });
        blocks.truncate(0);
        blocks
    }

    /// Drains those of a shard's depots that it has stopped taking from, or all if `even_busy`.
    /// `None`, here and below, if the effort is spent first.
    pub fn drain_depots(&self, id: usize, even_busy: bool, effort: &Effort) -> Option<()> {
        let mut bins = Bin::all();
        for bin in core::iter::from_fn(|| self.shard(id).next_idle_depot(&mut bins, even_busy)) {
            self.drain_depot(id, bin);
            effort.goes_on(&self.pages.host)?;
        }
        Some(())
    }

    /// Purges the pages between the blocks in use, in a shard's slabs that have not been in full use
    /// for `age`, and adds their bytes to `purged`. Unless `age` is zero, it leaves a bin that is
    /// nearly full: that would split huge pages for little.
    pub fn purge_gaps(
        &self,
        id: usize,
        age: Duration,
        effort: &Effort,
        purged: &mut Size,
    ) -> Option<()> {
        let now = self.pages.now();
        let mut bins = Bin::all().filter(|&bin| self.may_purge(bin)).peekable();
        loop {
            let mut shard = self.shard(id);
            let mut gaps = loop {
                let Some(&bin) = bins.peek() else { return Some(()) };
                let census = shard.census(bin);
                let is_sparse = age.is_zero() || 8 * census.unused > census.issued;
                match shard.take_gaps(bin, |used_at| is_sparse && now.since(used_at) >= age) {
                    Some(gaps) => break gaps,
                    None => bins.next(),
                };
            };
            drop(shard);
            let slab = gaps.slab;
            *purged += self.purge(&mut gaps);
            self.with_shard(id, slab.bin(), |shard| shard.put_back(gaps));
            effort.goes_on(&self.pages.host)?;
        }
    }

    /// Whether the bin's gaps may be purged. The guard's poison must stay.
    pub fn may_purge(&self, bin: Bin) -> bool {
        !(self.pages.host.snapshot().guard && bin.is_tiny())
    }

    /// Purges the whole pages among the gaps, and returns their bytes. No lock is held.
    pub fn purge(&self, gaps: &mut Gaps) -> Size {
        let (first, mut purged) = (gaps.slab.0, Size::ZERO);
        gaps.for_each(|span| {
            span.align(Size(page_size()));
            if span.len() > Size::ZERO && self.pages.purge_in_run(first, span) {
                purged += span.len();
            }
        });
        purged
    }

    /// Whether the slab's bitmap has the block at `address` as free.
    ///
    /// # Safety
    /// `address` lies in a slab.
    pub unsafe fn is_unused(&self, address: Address) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            Slab::containing(address).shard().is_none_or(|id| self.shard(id).has_unused(address))
        }
    }
}
