//! The way to free any block under any settings: through the snapshot and the route table.

use super::block::{self, Block};
use super::{big, general::class_of, general::perturb, guarded::quarantine, heaps};
use crate::cache::{Cache, stack::Lane};
use crate::config::bins::Bin;
use crate::config::misuse::Fault;
use crate::config::snapshot::{Route, Snapshot, snapshot};
use crate::config::tuning;
use crate::observe::counters::{FreePath, count_free};
use crate::observe::{guard, profile};
use crate::os::address::{Address, Size};
use crate::pages::{big::Big, ledger::SAMPLED};
use crate::slabs::{block::FreeBlock, slab::Slab};
use crate::upkeep::{ALLOCATOR, HEAP, thread};

/// # Safety
/// As for `free`.
#[inline(always)]
pub unsafe fn free_routed(address: Address, path: FreePath) {
    let snapshot = snapshot();
    // SAFETY: `Block::at` has shown that the address is a live block of that kind.
    unsafe {
        match Block::at(address, snapshot) {
            Ok(Block::InSlab { bin, usable }) if bin.is_tiny() => {
                let class = class_of(snapshot, bin, usable);
                if snapshot.counts() {
                    count_free(class, if snapshot.hotcold { path } else { FreePath::Monolithic });
                }
                free_in_slab(address, bin, usable, snapshot.routes[class as usize], snapshot);
            }
            Ok(Block::InSlab { bin, usable }) => {
                free_in_slab(address, bin, usable, Route::Cached, snapshot)
            }
            Ok(Block::Big(block)) => {
                // As in glibc, a block with a mapping of its own is not filled.
                if let Big::Large(_) = block {
                    perturb(snapshot, address, block.usable_size().0, |byte| byte);
                }
                big::free(block);
            }
            Ok(Block::Guarded(block)) => block.free(),
            Ok(Block::Foreign(block)) => block.free(),
            Err(fault) => guard::report(fault, address),
        }
    }
}

/// # Safety
/// `address` is a live block of `bin` with that usable size, which the caller gives up.
#[inline(always)]
unsafe fn free_in_slab(
    address: Address,
    bin: Bin,
    usable: usize,
    route: Route,
    snapshot: &Snapshot,
) {
    // SAFETY: the caller's promise.
    unsafe {
        // The guard's record has said more than the slab could.
        if route == Route::Validated && !snapshot.guard && ALLOCATOR.heaps().is_unused(address) {
            return guard::report(Fault::DoubleFree, address);
        }
        perturb(snapshot, address, usable, |byte| byte);
        block::retire(address, Lane::direct(bin, snapshot));
        if Slab::containing(address).keeper().is_some() {
            super::unlikely();
            return heaps::release(FreeBlock::new(bin, address), route);
        }
        if tuning::has_sampled(snapshot) && Slab::containing(address).shard() == Some(SAMPLED) {
            profile::forget(address.0);
        }
        if snapshot.guards(bin) {
            quarantine(address, bin, route)
        } else {
            release(FreeBlock::new(bin, address), route, snapshot)
        }
    }
}

/// Puts a freed block in this thread's cache, or back in its slab if it may not be cached here.
#[inline(always)]
pub fn release(block: FreeBlock, route: Route, snapshot: &Snapshot) {
    // A new thread's first block is another's, and the cache that it takes over would keep it.
    let (first_call, cache) = (!Cache::current().is_attached(), thread::cache());
    // SAFETY: a free block lies in a slab.
    let shard = || unsafe { Slab::containing(block.address()) }.shard();
    if first_call
        || route == Route::Validated && shard() != Some(ALLOCATOR.shard(cache))
        || tuning::has_sampled(snapshot) && shard() == Some(SAMPLED)
    {
        super::unlikely();
        send_to_slab(cache, block);
    } else {
        ALLOCATOR.give(cache, block);
    }
}

#[inline(never)]
fn send_to_slab(cache: &'static Cache, block: FreeBlock) {
    ALLOCATOR.slowly(cache, Size::ZERO, || HEAP.give_one(block));
}
