//! Slabs and depots, in shards, each under one lock. Blocks come and go in batches.

pub mod live;
pub mod shard;
pub mod slab;

use crate::config::bins::{BINS, Bin};
use crate::os::{lock::Lock, process::scramble, tls};
use crate::pages::PAGES;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use shard::Shard;
use slab::Slab;

/// Up to this many threads have a shard each.
pub const THREAD_SHARDS: usize = 64;
/// The shard of the blocks that the heap profiler sampled. Its slabs are not published, so their
/// frees take the cold path, and no other free has to ask whether its block was sampled.
pub const SAMPLED: usize = THREAD_SHARDS;

static SHARDS: [Lock<Shard>; THREAD_SHARDS + 1] =
    [const { Lock::new(Shard::new()) }; THREAD_SHARDS + 1];
/// No thread shard above this one has been used.
static HIGHEST: AtomicUsize = AtomicUsize::new(0);
/// For each bin, the shards that have slots to spare. A hint, checked under the shard's lock.
static LENDERS: [AtomicU64; BINS] = [const { AtomicU64::new(0) }; BINS];

/// Called before a thread first uses `shard`.
pub fn open_shard(shard: usize) {
    HIGHEST.fetch_max(shard, Relaxed);
}

/// A shard for a thread that has none of its own.
pub fn any_open_shard() -> usize {
    scramble(tls::address()) % (HIGHEST.load(Relaxed) + 1)
}

/// Every shard that may hold something.
pub fn shards() -> impl Iterator<Item = &'static Lock<Shard>> {
    (0..=HIGHEST.load(Relaxed)).chain([SAMPLED]).map(|index| &SHARDS[index])
}

/// Runs `work` under a shard's lock, and keeps its entry in `LENDERS` true.
#[inline]
fn with_shard<T>(index: usize, bin: Bin, work: impl FnOnce(&mut Shard) -> T) -> T {
    let mut shard = SHARDS[index].lock();
    let result = work(&mut shard);
    if shard.update_lending(bin) && index != SAMPLED {
        LENDERS[bin.index()].fetch_xor(1 << index, Relaxed);
    }
    result
}

/// Fills the start of `out` with blocks for a thread of shard `home`, and returns how many: none
/// only if there is no memory. The last is the one to use first.
#[inline(never)]
pub fn refill(home: usize, bin: Bin, out: &mut [usize]) -> usize {
    let lenders =
        || if home == SAMPLED { 0 } else { LENDERS[bin.index()].load(Relaxed) & !(1 << home) };
    let mut lender = 0;
    let taken = with_shard(home, bin, |shard| {
        let taken = shard.take(bin, out);
        lender = if taken == 0 { lenders() } else { 0 };
        if taken == 0 && lender == 0 { shard.take_new(home, bin, out, &PAGES) } else { taken }
    });
    if lender == 0 {
        return taken;
    }
    match with_shard(lender.trailing_zeros() as usize, bin, |shard| shard.take_from_slabs(bin, out))
    {
        0 => with_shard(home, bin, |shard| shard.take_new(home, bin, out, &PAGES)),
        borrowed => borrowed,
    }
}

/// One block, with no cache involved.
pub fn take_one(home: usize, bin: Bin) -> Option<usize> {
    let mut block = [0];
    (refill(home, bin, &mut block) == 1).then_some(block[0])
}

/// Takes back `blocks` from a thread of shard `home`. Another shard's go to its depot if they
/// can; with no `home`, none does. Returns how many went to slabs.
///
/// # Safety
/// Each address lies in a slab of `bin`, and the caller gives the blocks up.
#[inline(never)]
pub unsafe fn flush(home: Option<usize>, bin: Bin, mut blocks: &mut [usize]) -> usize {
    let mut to_slabs = 0;
    while let Some(&first) = blocks.first() {
        // SAFETY: the caller's promise.
        let owner = unsafe { Slab::containing(first) }.shard();
        let left = with_shard(owner, bin, |shard| {
            if home.is_some_and(|home| home != owner) && shard.deposit(bin, blocks) {
                return 0;
            }
            // SAFETY: the caller's promise.
            let left = unsafe { shard.give(owner, bin, blocks, &PAGES) };
            to_slabs += blocks.len() - left;
            left
        });
        blocks = &mut blocks[..left];
    }
    to_slabs
}

/// Whether the slab's bitmap has the block at `address` as free.
///
/// # Safety
/// `address` lies in a slab.
pub unsafe fn is_unused(address: usize) -> bool {
    // SAFETY: the caller's promise.
    let slab = unsafe { Slab::containing(address) };
    let _shard = SHARDS[slab.shard()].lock();
    slab.is_unused(address)
}

/// Moves the blocks in every depot to their slabs. Each stays shut until its shard next refills.
pub fn drain_depots() {
    for shard in shards() {
        loop {
            let Some((bin, mut blocks)) = shard.lock().shut_next_depot() else { break };
            // SAFETY: a depot holds free blocks of its bin.
            unsafe { flush(None, bin, &mut blocks) };
        }
    }
}

/// Returns the free pages inside slabs to the kernel, and how many bytes they were.
pub fn purge_slabs() -> usize {
    shards().map(|shard| shard.lock().purge(&PAGES)).sum()
}
