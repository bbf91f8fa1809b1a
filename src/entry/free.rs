//! `free`: the hot function, its cold helper, and the monolithic routine that they replace.

use super::{block, routed::free_routed};
use crate::cache::Cache;
use crate::cache::stack::{Lane, Stack};
use crate::config::bins::Bin;
use crate::config::header::{self, C7, RETIRED};
use crate::config::snapshot::snapshot;
use crate::observe::counters::{FreePath, count_free};
use crate::pages::WINDOW;
use crate::slabs::live::LiveByte;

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
