//! `free`: the hot function and its cold helper.

use super::{arms::free_by_lane, block, heaps::free_indirect, routed::free_routed};
use crate::cache::Cache;
use crate::cache::stack::{Lane, Stack, Vacancy};
use crate::config::bins::{Bin, Ruler, TINY_MAX};
use crate::config::header;
use crate::observe::counters::FreePath;
use crate::os::address::Address;
use crate::pages::WINDOW;

/// HOTCOLD's hot function. ULTRA and the direct route share its instructions: a class whose route
/// is off has a stack that looks full.
///
/// # Safety
/// `pointer` is null or a live block that the caller gives up. Most other values abort.
#[inline(always)]
pub unsafe fn free(pointer: *mut u8) {
    let address = Address(pointer as usize);
    // SAFETY: the window gives the address's bin.
    unsafe {
        let Some(bin) = WINDOW.bin(address) else {
            return if !pointer.is_null() {
                free_cold(address)
            };
        };
        let stack = Cache::current().stack(bin);
        let Some(vacancy) = stack.hot_vacancy() else { return free_diverted(address, stack) };
        if !fill(vacancy, address, Lane::FullHeader, &stack.ruler, || stack.header) {
            free_cold(address);
        }
    }
}

/// The same for a caller who knows the size that it asked for. The window only confirms the bin,
/// which for a constant size is a constant. If this returns false, `free` must follow.
///
/// # Safety
/// As for `free`.
#[inline(always)]
pub unsafe fn free_by_size(pointer: *mut u8, size: usize) -> bool {
    let address = Address(pointer as usize);
    if size <= TINY_MAX
        && let bin = Bin::tiny(size)
        && WINDOW.bin(address) == Some(bin)
        && let Some(vacancy) = Cache::current().stack(bin).hot_vacancy()
    {
        let header = || header::for_class(bin.shape().class);
        // SAFETY: the window has the address in that bin.
        return unsafe { fill(vacancy, address, Lane::FullHeader, &bin.shape().ruler, header) };
    }
    false
}

/// Takes a block if it passes the lane's check.
///
/// # Safety
/// As for `free`, and the other arguments are those of the address's bin.
#[inline(always)]
unsafe fn fill(
    vacancy: Vacancy,
    address: Address,
    lane: Lane,
    ruler: &Ruler,
    header: impl FnOnce() -> u8,
) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let is_live = block::is_live(address, lane, ruler, header);
        is_live.then(|| vacancy.fill(address, || block::retire(address, lane))).is_some()
    }
}

/// The rest of the hot function: the OFF mode, mid blocks, private heaps, and the way to the other arms.
///
/// # Safety
/// As for `free`, and the window has `address` in the stack's bin.
#[inline(always)]
unsafe fn free_diverted(address: Address, stack: &Stack) {
    super::unlikely();
    // SAFETY: the caller's promise.
    unsafe {
        if stack.lane() == Lane::LiveByte {
            return push_or_cold(address, stack, Lane::LiveByte);
        }
        super::unlikely();
        match stack.lane() {
            Lane::NoHeader => push_or_cold(address, stack, Lane::NoHeader),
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
    // SAFETY: the caller's promise.
    stack
        .vacancy()
        .is_some_and(|it| unsafe { fill(it, address, lane, &stack.ruler, || stack.header) })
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
