//! `free`: the hot function, its cold helper, and the monolithic routine that they replace.

use super::block::{self, Block};
use super::general::class_of;
use crate::cache::Cache;
use crate::cache::stack::{Lane, Stack};
use crate::config::bins::Bin;
use crate::config::header::{self, C7, RETIRED};
use crate::config::misuse::{self, Fault};
use crate::config::snapshot::{HeaderMode, Route, Snapshot, snapshot};
use crate::observe::counters::{FreePath, count_free};
use crate::observe::{guard, profile};
use crate::pages::{PAGES, WINDOW, usage};
use crate::slabs::{self, SAMPLED, live::LiveByte, slab::Slab};

/// # Safety
/// `pointer` is null or a live block that the caller gives up. Most other values abort.
#[inline(always)]
pub unsafe fn free(pointer: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe { free_or(pointer, |address, stack| free_diverted(address, stack)) }
}

/// HOTCOLD's hot function. ULTRA and the direct route share its instructions: a class whose route
/// is off has a stack that looks full, and is left to `otherwise`.
///
/// # Safety
/// As for `free`.
#[inline(always)]
pub unsafe fn free_or(pointer: *mut u8, otherwise: impl FnOnce(usize, &Stack)) {
    let address = pointer as usize;
    // SAFETY: the window gives the address's bin, and the block is checked before it is taken.
    unsafe {
        let Some(bin) = WINDOW.bin(address) else {
            return if address != 0 {
                free_cold(address)
            };
        };
        let stack = Cache::current().stack(bin);
        let Some(vacancy) = stack.hot_vacancy() else { return otherwise(address, stack) };
        if !block::has_header(stack, address) {
            return free_cold(address);
        }
        vacancy.fill(address);
        // Last, or the compiler makes this path jump to the ending that the others have.
        header::write(address, RETIRED);
    }
}

/// The rest of the hot function: the OFF mode, mid blocks, and the way to the other arms.
///
/// # Safety
/// As for `free`, and the window has `address` in the stack's bin.
#[inline(always)]
pub unsafe fn free_diverted(address: usize, stack: &Stack) {
    super::unlikely();
    // SAFETY: the caller's promise.
    unsafe {
        match stack.lane {
            Lane::NoHeader => push_or_cold(address, stack, Lane::NoHeader),
            Lane::LiveByte => push_or_cold(address, stack, Lane::LiveByte),
            _ => free_by_lane(address, stack),
        }
    }
}

/// Out of line, or all the lanes would share one slow jump table.
#[inline(never)]
#[unsafe(link_section = ".text.hot.arms")]
unsafe extern "C" fn free_by_lane(address: usize, stack: &Stack) {
    // SAFETY: as for `free_diverted`.
    unsafe {
        match stack.lane {
            Lane::Monolithic => free_monolithic(address),
            Lane::LightHeader => push_or_cold(address, stack, Lane::LightHeader),
            Lane::Counted => free_counted(address, stack),
            _ => free_cold(address),
        }
    }
}

/// Takes a block by its direct route if it passes the lane's check and there is room.
///
/// # Safety
/// As for `free_diverted`, and `lane` is the bin's.
#[inline(always)]
unsafe fn push(address: usize, stack: &Stack, lane: Lane) -> bool {
    let Some(vacancy) = stack.vacancy() else { return false };
    // SAFETY: the caller's promise; the block is checked before it is taken.
    unsafe {
        if !block::passes(stack, lane, address) {
            return false;
        }
        match lane {
            Lane::FullHeader => header::write(address, RETIRED),
            Lane::LiveByte => LiveByte::of(address).set_freed(),
            _ => {}
        }
        vacancy.fill(address);
    }
    true
}

/// # Safety
/// As for `push`.
#[inline(always)]
unsafe fn push_or_cold(address: usize, stack: &Stack, lane: Lane) {
    // SAFETY: the caller's promise.
    unsafe {
        if !push(address, stack, lane) {
            free_cold(address);
        }
    }
}

/// The hot function under `HAKMEM_STATS`: the same decisions, counted.
#[cold]
#[inline(never)]
unsafe extern "C" fn free_counted(address: usize, stack: &Stack) {
    let bin = WINDOW.bin(address).unwrap_or(Bin::NONE);
    let (lane, class) = (Lane::of(bin, snapshot()), bin.shape().class);
    // SAFETY: as for `free_diverted`.
    unsafe {
        if lane == Lane::Monolithic {
            free_monolithic(address);
        } else if push(address, stack, lane) {
            count_free(class, if class == C7 { FreePath::Ultra } else { FreePath::Direct });
        } else {
            free_cold(address);
        }
    }
}

/// HOTCOLD's cold helper: a full stack, a class whose direct route is off, or another tier.
#[cold]
#[inline(never)]
unsafe extern "C" fn free_cold(address: usize) {
    // SAFETY: as for `free`.
    unsafe { free_routed(address, FreePath::Cold) }
}

/// The other arm of HOTCOLD: snapshot and route are consulted on every call.
///
/// # Safety
/// As for `free`, but `address` is not null.
#[inline(never)]
#[unsafe(link_section = ".text.hot.arms")]
pub unsafe extern "C" fn free_monolithic(address: usize) {
    // SAFETY: as for `free`.
    unsafe { free_routed(address, FreePath::Monolithic) }
}

/// # Safety
/// As for `free`.
#[inline(always)]
unsafe fn free_routed(address: usize, path: FreePath) {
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
            Ok(Block::Big(len)) => free_big(address, len, snapshot),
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
    let cache = Cache::attach();
    // SAFETY: the caller's promise.
    unsafe {
        let shard = || Slab::containing(address).shard();
        if route == Route::Validated && shard() != cache.shard()
            || snapshot.samples() && shard() == SAMPLED
        {
            slabs::flush(None, bin, &mut [address]);
        } else {
            cache.give(bin, address);
        }
    }
}

#[inline(never)]
fn free_big(address: usize, len: usize, snapshot: &Snapshot) {
    if snapshot.samples() {
        profile::forget(address);
    }
    usage::add(-(len as isize));
    PAGES.lock().give_big(address, len);
}
