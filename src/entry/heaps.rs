//! The calls on a private heap, as far as they finish in the thread's front.

mod general;
pub mod owned;

use super::block;
use super::free::free_cold;
use crate::cache::{Cache, stack::Lane};
use crate::config::bins::{Bin, MIN_ALIGN, TINY_MAX};
use crate::config::header;
use crate::heaps::{PrivateHeap, front::Front, front::with_front};
use crate::os::address::Address;
use crate::pages::{big::Purpose, segment::Unit};
use crate::slabs::{live::LiveByte, slab::Slab};
use core::sync::atomic::Ordering::Relaxed;

pub use general::*;

/// A block of at least `size` bytes, or null with `errno` set.
///
/// # Safety
/// No other thread allocates from the heap or clears it meanwhile. The same goes for every
/// function that allocates from one.
#[inline(always)]
pub unsafe fn allocate(heap: &PrivateHeap, size: usize) -> *mut u8 {
    let cache = Cache::current();
    // SAFETY: a cache is hot only in the FULL mode.
    unsafe {
        if size <= TINY_MAX
            && cache.countdown.is_hot()
            && let Some(block) = pop(heap, cache, Bin::tiny(size), true)
        {
            return block.pointer();
        }
        super::unlikely();
        allocate_diverted(heap, size)
    }
}

/// The OFF mode and mid blocks, and the way to the general path.
#[inline(never)]
unsafe extern "C" fn allocate_diverted(heap: &PrivateHeap, size: usize) -> *mut u8 {
    let cache = Cache::current();
    // SAFETY: the limits allow each path.
    unsafe {
        let block = if let Some(bin) = cache.bare_bin(size) {
            pop(heap, cache, bin, false)
        } else if let Some(bin) = cache.mid_bin(size) {
            pop(heap, cache, bin, false).inspect(|&block| LiveByte::of(block).set_live())
        } else {
            None
        };
        block
            .map_or_else(|| allocate_general(heap, size, MIN_ALIGN, Purpose::Any), Address::pointer)
    }
}

/// Like `allocate`, at a multiple of `align`, which is a power of two.
///
/// # Safety
/// As for `allocate`.
#[inline(always)]
pub unsafe fn allocate_aligned(heap: &PrivateHeap, size: usize, align: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe {
        match align {
            ..=MIN_ALIGN => allocate(heap, size),
            _ => allocate_general(heap, size, align, Purpose::Any),
        }
    }
}

/// Like `allocate_aligned`, with every usable byte zero.
///
/// # Safety
/// As for `allocate`.
#[inline(always)]
pub unsafe fn allocate_zeroed(heap: &PrivateHeap, size: usize, align: usize) -> *mut u8 {
    let cache = Cache::current();
    // SAFETY: a cache is hot only in the FULL mode, and the block is new and that long.
    unsafe {
        if size <= TINY_MAX
            && cache.countdown.is_hot()
            && align <= MIN_ALIGN
            && let bin = Bin::tiny(size)
            && let Some(block) = pop(heap, cache, bin, true)
        {
            block.pointer().write_bytes(0, bin.shape().size as usize - 1);
            return block.pointer();
        }
        allocate_general(heap, size, align, Purpose::Zeroed)
    }
}

/// Gives nothing if the tick is due or the limit has to be looked at. Credit that is spent in vain
/// comes back then.
///
/// # Safety
/// The cache is this thread's, and not the blank one. `has_header` is true of the bin and the mode.
#[inline(always)]
unsafe fn pop(heap: &PrivateHeap, cache: &Cache, bin: Bin, has_header: bool) -> Option<Address> {
    let pop = |front: &Front| {
        let (size, value) = front.slot(bin);
        heap.spend(size)?;
        let block = front.pop(bin)?;
        if has_header {
            // SAFETY: the caller's promise, and the block is ours.
            unsafe { header::write(block, value) };
        }
        Some(block)
    };
    // SAFETY: the caller's promise.
    unsafe { cache.counted(|| with_front(heap, cache, pop)) }
}

/// `free`, for an address whose unit has to be asked what it is.
///
/// # Safety
/// As for `free`, and the address is in a marked unit.
#[inline(never)]
#[unsafe(link_section = ".text.hot.heaps")]
pub(super) unsafe extern "C" fn free_indirect(address: Address) {
    // SAFETY: the caller's promise, and a tiny slab is one unit.
    unsafe {
        let (cache, unit) = (Cache::current(), Unit::containing(address));
        let bin = unit.bin();
        if cache.stack(bin).lane() != Lane::FullHeader {
            super::unlikely();
            return free_by_lane(address, cache, bin);
        }
        push_or_cold(address, cache, Slab(unit), bin, Lane::FullHeader);
    }
}

#[inline(never)]
unsafe extern "C" fn free_by_lane(address: Address, cache: &Cache, bin: Bin) {
    // SAFETY: as for `free_indirect`, and only a bin of slabs has these lanes.
    unsafe {
        let push = |lane| push_or_cold(address, cache, Slab::containing(address), bin, lane);
        match cache.stack(bin).lane() {
            Lane::NoHeader => push(Lane::NoHeader),
            Lane::LiveByte => push(Lane::LiveByte),
            _ => free_cold(address),
        }
    }
}

/// # Safety
/// As for `free`. The address is in the slab, and this thread's cache has `lane` for its bin.
#[inline(always)]
unsafe fn push_or_cold(address: Address, cache: &Cache, slab: Slab, bin: Bin, lane: Lane) {
    let stack = cache.stack(bin);
    // SAFETY: the block is checked before it is taken, and a live block's heap is live.
    unsafe {
        let is_taken = slab.0.descriptor().samples.load(Relaxed) == 0
            && block::is_live(address, lane, &stack.ruler, || stack.header)
            && PrivateHeap::of(slab.0).is_some_and(|heap| {
                let retire = || block::retire(address, lane);
                with_front(heap, cache, |front| front.push(bin, address, retire)).is_some()
            });
        if !is_taken {
            free_cold(address);
        }
    }
}
