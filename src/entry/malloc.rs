//! `malloc` and its relatives, as far as they finish in the thread's cache.

use super::general::{self, Request};
use crate::cache::{Cache, MallocArm};
use crate::config::bins::{Bin, MID_MAX, MIN_ALIGN, TINY_MAX};
use crate::config::header;
use crate::config::snapshot::snapshot;
use crate::observe::profile;
use crate::slabs::live::LiveByte;

/// A block of at least `size` bytes, or null with `errno` set.
#[inline(always)]
pub fn allocate(size: usize) -> *mut u8 {
    allocate_or(size, allocate_diverted)
}

/// The hot path of `allocate`, which leaves all else to `otherwise`.
#[inline(always)]
pub fn allocate_or(size: usize, otherwise: extern "C" fn(usize) -> *mut u8) -> *mut u8 {
    let cache = Cache::current();
    if size < cache.hot_limit {
        // SAFETY: the limit is at most one more than this.
        unsafe { core::hint::assert_unchecked(size <= TINY_MAX) };
        if let Some(block) = pop_with_header(cache, Bin::tiny(size)) {
            return block as *mut u8;
        }
    }
    core::hint::cold_path();
    otherwise(size)
}

// The functions that the hot paths lead to are `extern "C"` so that they cannot unwind, and a jump
// can reach them.

/// Mid blocks, the OFF mode, and the way to the other arms.
#[inline(never)]
#[unsafe(link_section = ".text.hot")]
extern "C" fn allocate_diverted(size: usize) -> *mut u8 {
    let cache = Cache::current();
    let block = match (cache.malloc_arm, size) {
        (MallocArm::Bare, ..=TINY_MAX) => cache.stack(Bin::tiny(size.saturating_sub(1))).pop(),
        (MallocArm::Unified, ..=TINY_MAX) => return allocate_unified(size, cache),
        (MallocArm::Sampled, ..=TINY_MAX) if profile::can_skip(&cache.sampler, size) => {
            pop_with_header(cache, Bin::tiny(size))
                .inspect(|_| profile::count(&cache.sampler, size))
        }
        (_, ..=TINY_MAX) | (MallocArm::General | MallocArm::Sampled, _) => None,
        (_, ..=MID_MAX) => pop_mid(cache, Bin::mid(size)),
        _ => None,
    };
    match block {
        Some(block) => block as *mut u8,
        None => allocate_cold(size),
    }
}

/// HOTFULL: the header is stored with no look at the mode or the guard.
#[inline(always)]
fn pop_with_header(cache: &Cache, bin: Bin) -> Option<usize> {
    let stack = cache.stack(bin);
    // SAFETY: the block is tiny and ours, and callers come here only in the FULL mode.
    stack.pop().inspect(|&block| unsafe { header::write(block, stack.header) })
}

#[inline(always)]
fn pop_mid(cache: &Cache, bin: Bin) -> Option<usize> {
    // SAFETY: the block is a mid one.
    cache.stack(bin).pop().inspect(|&block| unsafe { LiveByte::of(block) }.set_live())
}

/// The other arm of HOTFULL: mode and guard are decided on every call.
#[inline(never)]
extern "C" fn allocate_unified(size: usize, cache: &Cache) -> *mut u8 {
    let snapshot = snapshot();
    let bin = general::tiny_bin(snapshot, size);
    let Some(block) = cache.stack(bin).pop() else { return allocate_cold(size) };
    // SAFETY: the block is tiny and ours.
    unsafe { general::write_header(snapshot, block, bin, size) };
    block as *mut u8
}

#[cold]
#[inline(never)]
extern "C" fn allocate_cold(size: usize) -> *mut u8 {
    general::allocate(Request { size, align: MIN_ALIGN, zeroed: false })
}

/// Like `allocate`, at a multiple of `align`, which is a power of two.
#[inline(always)]
pub fn allocate_aligned(size: usize, align: usize) -> *mut u8 {
    if align <= MIN_ALIGN {
        return allocate(size);
    }
    let cache = Cache::current();
    let bare = cache.malloc_arm == MallocArm::Bare;
    let cached = || match Bin::aligned(size, usize::from(!bare), align)? {
        bin if !bin.is_tiny() => pop_mid(cache, bin),
        bin if bare => cache.stack(bin).pop(),
        bin => pop_with_header(cache, bin),
    };
    match (bare || cache.malloc_arm == MallocArm::Mid).then(cached).flatten() {
        Some(block) => block as *mut u8,
        None => general::allocate(Request { size, align, zeroed: false }),
    }
}

/// Like `allocate_aligned`, with every usable byte zero.
#[inline(always)]
pub fn allocate_zeroed(size: usize, align: usize) -> *mut u8 {
    let cache = Cache::current();
    let bare = cache.malloc_arm == MallocArm::Bare;
    if size <= TINY_MAX && align <= MIN_ALIGN && (bare || cache.malloc_arm == MallocArm::Mid) {
        let bin = Bin::tiny(size.saturating_sub(usize::from(bare)));
        if let Some(block) = if bare { cache.stack(bin).pop() } else { pop_with_header(cache, bin) }
        {
            // SAFETY: that is the block's usable size.
            return unsafe {
                libc::memset(block as _, 0, bin.shape().size as usize - usize::from(!bare))
            }
            .cast();
        }
    }
    general::allocate(Request { size, align, zeroed: true })
}
