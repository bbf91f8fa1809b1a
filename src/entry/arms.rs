//! What only the A/B switches and their counters reach: the off arms of HOTFULL and HOTCOLD, and
//! the free path's other lanes.

use super::free::{free_cold, push, push_or_cold};
use super::{general, malloc::allocate_cold, routed::free_routed};
use crate::cache::stack::{Lane, Stack};
use crate::cache::{Arm, Cache};
use crate::config::bins::{Bin, TINY_MAX};
use crate::config::header::C7;
use crate::config::snapshot::{snapshot, try_snapshot};
use crate::observe::counters::{FreePath, count_free};
use crate::os::address::Address;
use crate::pages::WINDOW;

/// The other arm of HOTFULL: mode and guard are decided on every call.
///
/// # Safety
/// This is the arm of the thread's cache.
#[inline(never)]
#[unsafe(link_section = ".text.hot.arms")]
pub(super) unsafe extern "C" fn allocate_unified(size: usize) -> *mut u8 {
    let Some(snapshot) = try_snapshot().filter(|_| size <= TINY_MAX) else {
        return allocate_cold(size);
    };
    let bin = Bin::bare(size + general::overhead(snapshot));
    // SAFETY: the caller's promise; the block is tiny and ours.
    unsafe {
        let cache = Cache::current();
        let Some(block) = cache.pop_counted(cache.stack(bin)) else { return allocate_cold(size) };
        general::write_header(snapshot, block, bin, size)
    }
}

/// The other arm of HOTCOLD: snapshot and route are consulted on every call.
///
/// # Safety
/// As for `free`, but `address` is not null.
#[inline(never)]
#[unsafe(link_section = ".text.hot.arms")]
unsafe extern "C" fn free_monolithic(address: Address) {
    // SAFETY: as for `free`.
    unsafe { free_routed(address, FreePath::Monolithic) }
}

/// Out of line, or all the lanes would share one slow jump table.
///
/// # Safety
/// As for `free_diverted`.
#[inline(never)]
#[unsafe(link_section = ".text.hot.arms")]
pub(super) unsafe extern "C" fn free_by_lane(address: Address, stack: &Stack) {
    // SAFETY: the caller's promise.
    unsafe {
        match stack.lane() {
            Lane::Monolithic => free_monolithic(address),
            Lane::LightHeader => push_or_cold(address, stack, Lane::LightHeader),
            Lane::Counted => free_counted(address, stack),
            _ => free_cold(address),
        }
    }
}

/// The hot function under `HAKMEM_STATS`: the same decisions, counted.
#[cold]
#[inline(never)]
unsafe extern "C" fn free_counted(address: Address, stack: &Stack) {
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

/// `allocate` with no detour through the hot path, for pricing that detour.
#[inline(always)]
pub fn enter_unified(size: usize) -> *mut u8 {
    match Cache::current().arm.get() {
        // SAFETY: that is the arm.
        Arm::Unified => unsafe { allocate_unified(size) },
        _ => allocate_cold(size),
    }
}

/// The same for `free`.
///
/// # Safety
/// As for `free`, but `pointer` is not null.
#[inline(always)]
pub unsafe fn enter_monolithic(pointer: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe { free_monolithic(Address(pointer as usize)) }
}
