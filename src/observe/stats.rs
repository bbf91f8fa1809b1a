//! Statistics, added up on request from what the layers know anyway. No call pays for them.

use super::guard::{blocks, fenced};
use crate::cache::Cache;
use crate::config::bins::{BINS, Bin};
use crate::meta::{array::Array, pool};
use crate::pages::big::Big;
use crate::upkeep::{ALLOCATOR, HEAP};

/// The heap in bytes. A block counts with its whole slot, not the size asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
#[non_exhaustive]
pub struct Stats {
    /// Blocks that the program holds.
    pub live: usize,
    /// Free blocks in thread caches and depots.
    pub cached: usize,
    /// Free pages that have not gone back to the kernel.
    pub dirty: usize,
    /// An upper bound on what is in RAM, metadata included.
    pub resident: usize,
    /// Address space, metadata included.
    pub mapped: usize,
    /// The most that `live + cached` has been, to within 64 KiB for each thread (64 at most).
    pub peak: usize,
}

/// The slots of one bin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
#[non_exhaustive]
pub struct BinStats {
    /// Bytes in a slot.
    pub size: usize,
    /// The alignment of every block in the bin.
    pub alignment: usize,
    /// Slots that the program holds.
    pub live: usize,
    /// Slots in thread caches and depots.
    pub cached: usize,
    /// The other slots of the bin's slabs.
    pub unused: usize,
}

/// A thread that has a cache.
#[derive(Clone, Copy)]
pub struct ThreadStats {
    pub id: u32,
    /// Up to its last tick.
    pub allocations: u64,
    pub cached: usize,
}

/// As many of them as there is memory for.
pub fn threads() -> Array<ThreadStats> {
    let mut threads = Array::new();
    loop {
        let mut count = 0;
        ALLOCATOR.caches.for_each_thread(|clock, allocations, cached| {
            count += 1;
            // Growing may call the kernel, which is not for under the registry's locks.
            if threads.has_room(1) {
                threads.extend(&[ThreadStats { id: clock.thread_id(), allocations, cached }]);
            }
        });
        if count == threads.len() || threads.reserve(count).is_none() {
            return threads;
        }
        threads.truncate(0);
    }
}

/// One reading of the whole heap.
pub struct Reading {
    bins: [BinStats; BINS],
    pub totals: Stats,
    /// The number of huge blocks, and their bytes.
    pub huge: (usize, usize),
    /// The private heaps that have been used since they were made or reset, and their live bytes.
    pub heaps: (usize, usize),
    /// The part of the dirty bytes that the kernel may take when it needs them.
    pub lazy: usize,
}

impl Reading {
    pub fn take() -> Self {
        let mut bins = [BinStats::default(); BINS];
        ALLOCATOR.caches.rejoin(Cache::current());
        for shard in HEAP.pages.ledger.open_shards() {
            let shard = HEAP.shard(shard);
            for bin in Bin::all() {
                let (stats, census) = (&mut bins[bin.index()], shard.census(bin));
                stats.live += census.issued;
                stats.cached += census.in_depot;
                stats.unused += census.unused;
            }
        }
        let mut in_heaps = 0;
        let heaps = ALLOCATOR.heaps().census(|bin, census| {
            let stats = &mut bins[bin.index()];
            stats.live += census.issued;
            stats.cached += census.cached;
            stats.unused += census.unused;
            in_heaps += bin.shape().bytes(census.issued.saturating_sub(census.cached)).0;
        });
        ALLOCATOR.caches.census(|bin, count| bins[bin.index()].cached += count);
        blocks::held_in_slabs().for_each(|bin| bins[bin.index()].cached += 1);

        let (pages, pool) = (HEAP.pages.footprint(), pool::mapped());
        let (fenced, held) = (fenced::census(), blocks::held_big());
        let mut live = pages.big.0 + fenced.live;
        let (mut cached, mut huge) = (fenced.cached, (pages.huge.0, pages.huge.1.0));
        for block in held {
            let bytes = block.usable_size().0;
            (live, cached) = (live.saturating_sub(bytes), cached + bytes);
            if let Big::Huge(_) = block {
                huge = (huge.0.saturating_sub(1), huge.1.saturating_sub(bytes));
            }
        }
        for bin in Bin::all() {
            let (stats, shape) = (&mut bins[bin.index()], bin.shape());
            (stats.size, stats.alignment) = (shape.size as usize, shape.alignment());
            // Other threads may have moved blocks between the readings above.
            stats.live = stats.live.saturating_sub(stats.cached);
            live += stats.live * stats.size;
            cached += stats.cached * stats.size;
        }
        let resident = (pages.resident + pool).0 + fenced.live + fenced.cached;
        let mapped = (pages.mapped + pool).0 + fenced.mapped;
        let peak = HEAP.pages.peak().0.max(live + cached);
        Self {
            bins,
            huge,
            heaps: (heaps.0, in_heaps + heaps.1.0),
            lazy: pages.lazy.0,
            totals: Stats { live, cached, dirty: pages.dirty.0, resident, mapped, peak },
        }
    }

    pub fn bins(self) -> impl ExactSizeIterator<Item = BinStats> {
        Bin::all().map(move |bin| self.bins[bin.index()])
    }

    /// The bins that have a slab.
    pub fn bins_in_use(&self) -> impl Iterator<Item = &BinStats> + Clone {
        self.bins.iter().filter(|bin| bin.live + bin.cached + bin.unused > 0)
    }
}
