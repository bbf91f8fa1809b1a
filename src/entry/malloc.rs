//! `malloc` and its relatives, as far as they finish in the thread's cache.

use super::general::{self, allocate_general};
use crate::cache::{Arm, Cache};
use crate::config::bins::{Bin, MID_MAX, MIN_ALIGN, TINY_MAX};
use crate::config::header;
use crate::config::snapshot::try_snapshot;
use crate::observe::profile;
use crate::pages::heap::Purpose;
use crate::slabs::live::LiveByte;
use core::hint::assert_unchecked;

/// A block of at least `size` bytes, or null with `errno` set.
#[inline(always)]
pub fn allocate(size: usize) -> *mut u8 {
    match take_hot(size) {
        Some(block) => block,
        None => allocate_diverted(size),
    }
}

/// The hot path of `allocate`.
#[inline(always)]
pub fn take_hot(size: usize) -> Option<*mut u8> {
    let cache = Cache::current();
    if size >= cache.hot_limit {
        super::unlikely();
        return None;
    }
    // SAFETY: the limit is at most one more than this.
    unsafe { assert_unchecked(size <= TINY_MAX) };
    Some(pop_with_header(cache, Bin::tiny(size))? as *mut u8)
}

/// HOTFULL: the header is stored with no look at the mode or the guard.
#[inline(always)]
fn pop_with_header(cache: &Cache, bin: Bin) -> Option<usize> {
    let stack = cache.stack(bin);
    let block = stack.pop()?;
    // SAFETY: the block is tiny and ours, and callers come here only in the FULL mode.
    unsafe { header::write(block, stack.header) };
    Some(block)
}

#[inline(always)]
fn pop_mid(cache: &Cache, bin: Bin) -> Option<usize> {
    let block = cache.stack(bin).pop()?;
    // SAFETY: the block is a mid one.
    unsafe { LiveByte::of(block) }.set_live();
    Some(block)
}

/// The short paths beside the hot one: the OFF mode, and mid blocks.
#[inline(always)]
fn take_beside(size: usize) -> Option<*mut u8> {
    super::unlikely();
    let cache = Cache::current();
    // SAFETY: the limits are at most those of the tiers.
    let block = unsafe {
        if size < cache.bare_limit as usize {
            assert_unchecked(size <= TINY_MAX);
            cache.stack(Bin::bare(size)).pop()
        } else if size.wrapping_sub(TINY_MAX + 1) < cache.mid_span as usize {
            assert_unchecked(size > TINY_MAX && size <= MID_MAX);
            pop_mid(cache, Bin::mid(size))
        } else {
            None
        }
    };
    Some(block? as *mut u8)
}

/// A block straight from the thread's cache, or nothing.
#[inline(always)]
pub fn take_cached(size: usize) -> Option<*mut u8> {
    match take_hot(size) {
        None => take_beside(size),
        block => block,
    }
}

/// What follows the hot path of `allocate`.
#[inline(always)]
pub fn allocate_diverted(size: usize) -> *mut u8 {
    if let Some(block) = take_beside(size) {
        return block;
    }
    let cache = Cache::current();
    match cache.arm {
        Arm::General => allocate_cold(size),
        Arm::Unified => allocate_unified(size),
        Arm::Sampled => allocate_sampled(size, cache),
    }
}

// The functions that the hot paths lead to are `extern "C"` so that they cannot unwind, and a jump
// can reach them.

/// The other arm of HOTFULL: mode and guard are decided on every call.
#[inline(never)]
#[unsafe(link_section = ".text.hot.arms")]
pub extern "C" fn allocate_unified(size: usize) -> *mut u8 {
    let cache = Cache::current();
    let Some(snapshot) = try_snapshot().filter(|_| size <= TINY_MAX) else {
        return allocate_cold(size);
    };
    let bin = general::tiny_bin(snapshot, size);
    let Some(block) = cache.stack(bin).pop() else { return allocate_cold(size) };
    // SAFETY: the block is tiny and ours.
    unsafe { general::write_header(snapshot, block, bin, size) }
}

#[inline(never)]
extern "C" fn allocate_sampled(size: usize, cache: &Cache) -> *mut u8 {
    if size <= TINY_MAX
        && profile::can_skip(&cache.sampler, size)
        && let Some(block) = pop_with_header(cache, Bin::tiny(size))
    {
        profile::count(&cache.sampler, size);
        return block as *mut u8;
    }
    allocate_cold(size)
}

#[cold]
#[inline(never)]
extern "C" fn allocate_cold(size: usize) -> *mut u8 {
    allocate_general(size, MIN_ALIGN, Purpose::Any)
}

/// Like `allocate`, at a multiple of `align`, which is a power of two.
#[inline(always)]
pub fn allocate_aligned(size: usize, align: usize) -> *mut u8 {
    if align <= MIN_ALIGN { allocate(size) } else { allocate_over_aligned(size, align) }
}

/// The hot path of `allocate_over_aligned`.
#[inline(always)]
pub fn take_over_aligned(size: usize, align: usize) -> Option<*mut u8> {
    let cache = Cache::current();
    if align > MIN_ALIGN
        && cache.hot_limit != 0
        && let Some(bin) = Bin::aligned_tiny(size, align)
        && let Some(block) = pop_with_header(cache, bin)
    {
        return Some(block as *mut u8);
    }
    super::unlikely();
    None
}

#[inline(always)]
pub fn allocate_over_aligned(size: usize, align: usize) -> *mut u8 {
    if let Some(block) = take_over_aligned(size, align) {
        return block;
    }
    let cache = Cache::current();
    let bare =
        || Bin::aligned_tiny(size.saturating_sub(1), align).filter(|_| cache.bare_limit != 0);
    let block = if let Some(bin) = bare() {
        cache.stack(bin).pop()
    } else if Bin::aligned_tiny(size, align).is_none()
        && cache.mid_span != 0
        && let Some(bin) = Bin::aligned_mid(size, align)
    {
        pop_mid(cache, bin)
    } else {
        None
    };
    match block {
        Some(block) => block as *mut u8,
        None => allocate_general(size, align, Purpose::Any),
    }
}

/// Like `allocate_aligned`, with every usable byte zero.
#[inline(always)]
pub fn allocate_zeroed(size: usize, align: usize) -> *mut u8 {
    let cache = Cache::current();
    // SAFETY: callers pass a new block and its usable size.
    let clear =
        |block: usize, len: u32| unsafe { libc::memset(block as _, 0, len as usize) }.cast();
    if size <= TINY_MAX && align <= MIN_ALIGN {
        if cache.hot_limit != 0
            && let Some(block) = pop_with_header(cache, Bin::tiny(size))
        {
            return clear(block, Bin::tiny(size).shape().size - 1);
        }
        if cache.bare_limit != 0
            && let Some(block) = cache.stack(Bin::bare(size)).pop()
        {
            return clear(block, Bin::bare(size).shape().size);
        }
    }
    allocate_general(size, align, Purpose::Zeroed)
}
