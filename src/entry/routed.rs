//! The way to free any block under any settings: through the snapshot and the route table.

use super::{big, block::Block, general::class_of};
use crate::cache::Cache;
use crate::config::bins::Bin;
use crate::config::header::{self, RETIRED};
use crate::config::misuse::{self, Fault};
use crate::config::snapshot::{HeaderMode, Route, Snapshot, snapshot};
use crate::observe::counters::{FreePath, count_free};
use crate::observe::{guard, profile};
use crate::slabs::{self, SAMPLED, live::LiveByte, slab::Slab};

/// # Safety
/// As for `free`.
#[inline(always)]
pub unsafe fn free_routed(address: usize, path: FreePath) {
    let snapshot = snapshot();
    // SAFETY: `Block::at` has shown that the address is a live block of that kind.
    unsafe {
        match Block::at(address, snapshot) {
            Ok(Block::Tiny { bin, usable }) => {
                let class = class_of(snapshot, bin, usable);
                if snapshot.counts() {
                    count_free(class, if snapshot.hotcold { path } else { FreePath::Monolithic });
                }
                free_tiny(address, bin, snapshot.routes[class as usize], snapshot);
            }
            Ok(Block::Mid(bin)) => {
                LiveByte::of(address).set_freed();
                forget_sample(address, snapshot);
                release(address, bin, Route::Cached, snapshot);
            }
            Ok(Block::Big(len)) => big::free(address, len, snapshot),
            Ok(Block::Foreign(block)) => block.free(),
            Err(fault) => misuse::report(fault, address),
        }
    }
}

/// # Safety
/// `address` is a live block of `bin`, which the caller gives up.
#[inline(always)]
unsafe fn free_tiny(address: usize, bin: Bin, route: Route, snapshot: &Snapshot) {
    // SAFETY: the caller's promise.
    unsafe {
        if route == Route::Validated && slabs::is_unused(address) {
            return misuse::report(Fault::DoubleFree, address);
        }
        if snapshot.header == HeaderMode::Full {
            header::write(address, RETIRED);
        }
        forget_sample(address, snapshot);
        if snapshot.guard {
            quarantine(address, bin, route)
        } else {
            release(address, bin, route, snapshot)
        }
    }
}

/// # Safety
/// `address` is a block of the tiny `bin` that has just been freed.
#[cold]
unsafe fn quarantine(address: usize, bin: Bin, route: Route) {
    // SAFETY: the caller's promise holds for the blocks in the quarantine too.
    unsafe {
        guard::Slot::of(address, bin).poison();
        let Some((address, bin)) = guard::QUARANTINE.lock().exchange((address, bin)) else {
            return;
        };
        guard::Slot::of(address, bin).verify_poison();
        release(address, bin, route, snapshot());
    }
}

/// # Safety
/// `address` lies in a slab.
#[inline(always)]
unsafe fn forget_sample(address: usize, snapshot: &Snapshot) {
    // SAFETY: the caller's promise.
    if snapshot.samples() && unsafe { Slab::containing(address) }.shard() == SAMPLED {
        profile::forget(address);
    }
}

/// Puts a freed block in this thread's cache, or back in its slab if it may not be cached here.
///
/// # Safety
/// `address` is a block of `bin` that has just been freed.
#[inline(always)]
unsafe fn release(address: usize, bin: Bin, route: Route, snapshot: &Snapshot) {
    // A new thread's first block is another's, and the cache that it takes over would keep it.
    let (first_call, cache) = (!Cache::current().is_attached(), Cache::attach());
    // SAFETY: the caller's promise.
    unsafe {
        let shard = || Slab::containing(address).shard();
        if first_call
            || route == Route::Validated && shard() != cache.shard()
            || snapshot.samples() && shard() == SAMPLED
        {
            slabs::flush(None, bin, &mut [address]);
        } else {
            cache.give(bin, address);
        }
    }
}
