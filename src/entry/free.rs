//! `free`: the hot function and its cold helper.

use super::{arms::free_by_lane, block, heaps::free_indirect, routed::free_routed};
use crate::cache::Cache;
use crate::cache::stack::{Lane, Stack};
use crate::observe::counters::FreePath;
use crate::os::address::Address;
use crate::pages::WINDOW;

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
pub unsafe fn free_or(pointer: *mut u8, otherwise: impl FnOnce(Address, &Stack)) {
    let address = Address(pointer as usize);
    // SAFETY: the window gives the address's bin, and the block is checked before it is taken.
    unsafe {
        let Some(bin) = WINDOW.bin(address) else {
            return if !pointer.is_null() {
                free_cold(address)
            };
        };
        let stack = Cache::current().stack(bin);
        let Some(vacancy) = stack.hot_vacancy() else { return otherwise(address, stack) };
        if !block::is_live(address, Lane::FullHeader, &stack.ruler, || stack.header) {
            return free_cold(address);
        }
        vacancy.fill(address, || block::retire(address, Lane::FullHeader));
    }
}

/// The rest of the hot function: the OFF mode, mid blocks, private heaps, and the way to the other arms.
///
/// # Safety
/// As for `free`, and the window has `address` in the stack's bin.
#[inline(always)]
pub unsafe fn free_diverted(address: Address, stack: &Stack) {
    super::unlikely();
    // SAFETY: the caller's promise.
    unsafe {
        match stack.lane() {
            Lane::NoHeader => push_or_cold(address, stack, Lane::NoHeader),
            Lane::LiveByte => push_or_cold(address, stack, Lane::LiveByte),
            Lane::Indirect => free_indirect(address),
            _ => free_by_lane(address, stack),
        }
    }
}

/// Takes a block by its direct route if it passes the lane's check and there is room.
///
/// # Safety
/// As for `free_diverted`, and `lane` is the bin's.
#[inline(always)]
pub(super) unsafe fn push(address: Address, stack: &Stack, lane: Lane) -> bool {
    // SAFETY: the caller's promise; the block is checked before it is taken.
    unsafe {
        let vacancy = stack
            .vacancy()
            .filter(|_| block::is_live(address, lane, &stack.ruler, || stack.header));
        vacancy.map(|vacancy| vacancy.fill(address, || block::retire(address, lane))).is_some()
    }
}

/// # Safety
/// As for `push`.
#[inline(always)]
pub(super) unsafe fn push_or_cold(address: Address, stack: &Stack, lane: Lane) {
    // SAFETY: the caller's promise.
    unsafe {
        if !push(address, stack, lane) {
            free_cold(address);
        }
    }
}

/// HOTCOLD's cold helper: a full stack, a class whose direct route is off, or another tier.
#[cold]
#[inline(never)]
pub(super) unsafe extern "C" fn free_cold(address: Address) {
    // SAFETY: as for `free`.
    unsafe { free_routed(address, FreePath::Cold) }
}
