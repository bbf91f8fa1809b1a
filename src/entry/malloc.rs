//! `malloc` and its relatives, as far as they finish in the thread's cache.

use super::{arms, general::allocate_general};
use crate::cache::{Arm, Cache, stack::Stack};
use crate::config::bins::{Bin, MID_MAX, MIN_ALIGN, TINY_BY_SIZE, TINY_MAX};
use crate::config::{header, snapshot::HeaderMode};
use crate::observe::profile;
use crate::os::address::Address;
use crate::pages::big::Purpose;
use crate::slabs::live::LiveByte;
use core::{arch::asm, ptr};

/// A block of at least `size` bytes, or null with `errno` set.
#[inline(always)]
pub fn allocate(size: usize) -> *mut u8 {
    match take_hot(size) {
        Some(block) => block,
        None => allocate_diverted(size),
    }
}

/// The hot path of `allocate`. If it gives nothing, `take_beside` must follow.
#[inline(always)]
pub fn take_hot(size: usize) -> Option<*mut u8> {
    let cache = Cache::current();
    // Has both addresses ready before the test, which measures 4 to 9% faster.
    // SAFETY: does nothing.
    unsafe {
        asm!("/* {} {} */", in(reg) ptr::from_ref(cache) as usize, in(reg) TINY_BY_SIZE.as_ptr() as usize,
            options(nomem, nostack, preserves_flags))
    };
    if size > TINY_MAX {
        super::unlikely();
        return None;
    }
    // SAFETY: the cache is this thread's, and is hot only in the FULL mode.
    unsafe { with_header(cache.tiny_stack(size), |stack| cache.pop_hot(stack)) }
}

/// HOTFULL: the header is stored with no look at the mode or the guard.
///
/// # Safety
/// `pop` gives a block of the tiny `stack`, and only in the FULL mode.
#[inline(always)]
unsafe fn with_header(
    stack: &Stack,
    pop: impl FnOnce(&Stack) -> Option<Address>,
) -> Option<*mut u8> {
    let (header, block) = (stack.header, pop(stack)?);
    stack.prefetch();
    // SAFETY: the caller's promise.
    unsafe { header::write(block, header) };
    Some(block.pointer())
}

/// # Safety
/// Here and below, the cache is this thread's, and its settings allow this path for the bin.
#[inline(always)]
unsafe fn pop_with_header(cache: &Cache, stack: &Stack) -> Option<*mut u8> {
    // SAFETY: the caller's promise.
    unsafe { with_header(stack, |stack| cache.pop_counted(stack)) }
}

#[inline(always)]
unsafe fn pop_bare(cache: &Cache, bin: Bin) -> Option<*mut u8> {
    // SAFETY: the caller's promise.
    let block = unsafe { cache.pop_counted(cache.stack(bin)) }?;
    cache.stack(bin).prefetch();
    Some(block.pointer())
}

#[inline(always)]
unsafe fn pop_mid(cache: &Cache, bin: Bin) -> Option<*mut u8> {
    // SAFETY: the caller's promise; the block is a mid one.
    unsafe {
        let block = cache.pop_counted(cache.stack(bin))?;
        LiveByte::of(block).set_live();
        Some(block.pointer())
    }
}

/// The short paths beside the hot one: the OFF mode, and mid blocks.
#[inline(always)]
fn take_beside(size: usize) -> Option<*mut u8> {
    super::unlikely();
    let cache = Cache::current();
    // SAFETY: the limits allow each path.
    unsafe {
        if size > TINY_MAX {
            return pop_mid(cache, cache.mid_bin(size)?);
        }
        if let Some(bin) = cache.bare_bin(size) {
            return pop_bare(cache, bin);
        }
    }
    if cache.countdown.is_hot() {
        cache.countdown.undo_hot_step();
    }
    None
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
    // SAFETY: the arm says so.
    unsafe {
        match cache.arm.get() {
            Arm::General => allocate_cold(size),
            Arm::Unified => arms::allocate_unified(size),
            Arm::Metered => allocate_metered(size, cache),
        }
    }
}

// The functions that the hot paths lead to are `extern "C"` so that they cannot unwind, and a jump
// can reach them.

#[inline(never)]
unsafe extern "C" fn allocate_metered(size: usize, cache: &Cache) -> *mut u8 {
    // SAFETY: this is the cache's arm, and its mode.
    let block = unsafe {
        match size {
            _ if !profile::can_skip(&cache.sampler, size) => None,
            ..=TINY_MAX => match cache.metered_mode.get() {
                Some(HeaderMode::Full) => pop_with_header(cache, cache.tiny_stack(size)),
                Some(HeaderMode::Off) => pop_bare(cache, Bin::bare(size)),
                _ => None,
            },
            _ if size <= MID_MAX => pop_mid(cache, Bin::mid(size)),
            _ => None,
        }
    };
    let Some(block) = block else { return allocate_cold(size) };
    profile::count(&cache.sampler, size);
    cache.meter.add(size);
    block
}

#[cold]
#[inline(never)]
pub(super) extern "C" fn allocate_cold(size: usize) -> *mut u8 {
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
        && cache.countdown.is_hot()
        && let Some(bin) = Bin::aligned_tiny(size, align)
        // SAFETY: the limit allows it.
        && let Some(block) = unsafe { pop_with_header(cache, cache.stack(bin)) }
    {
        return Some(block);
    }
    super::unlikely();
    None
}

#[inline(always)]
pub fn allocate_over_aligned(size: usize, align: usize) -> *mut u8 {
    let cache = Cache::current();
    let (hot, bare) = (cache.countdown.is_hot(), cache.bare_limit.get() != 0);
    // SAFETY: the limits allow each path.
    let block = unsafe {
        match Bin::for_request(size, align, usize::from(hot)) {
            Some(bin) if bin.is_tiny() && hot => pop_with_header(cache, cache.stack(bin)),
            Some(bin) if bin.is_tiny() && bare => pop_bare(cache, bin),
            Some(bin) if (hot || bare) && cache.mid_span.get() != 0 => pop_mid(cache, bin),
            _ => None,
        }
    };
    block.unwrap_or_else(|| allocate_general(size, align, Purpose::Any))
}

/// Like `allocate_aligned`, with every usable byte zero.
#[inline(always)]
pub fn allocate_zeroed(size: usize, align: usize) -> *mut u8 {
    let cache = Cache::current();
    // SAFETY: the limits allow each path, and `clear` gets a new block and its usable size.
    unsafe {
        let clear = |block: *mut u8, len: u32| libc::memset(block.cast(), 0, len as usize).cast();
        if size <= TINY_MAX && align <= MIN_ALIGN {
            if cache.countdown.is_hot()
                && let Some(block) = pop_with_header(cache, cache.tiny_stack(size))
            {
                return clear(block, Bin::tiny(size).shape().size - 1);
            }
            if cache.bare_limit.get() != 0
                && let Some(block) = pop_bare(cache, Bin::bare(size))
            {
                return clear(block, Bin::bare(size).shape().size);
            }
        }
    }
    allocate_zeroed_diverted(size, align)
}

/// The short path of a mid block, which may not have been touched since the kernel zeroed it.
#[inline(never)]
extern "C" fn allocate_zeroed_diverted(size: usize, align: usize) -> *mut u8 {
    let cache = Cache::current();
    // SAFETY: the limit allows the path, and the block is a new mid one.
    unsafe {
        if align <= MIN_ALIGN
            && let Some(bin) = cache.mid_bin(size)
            && let Some(block) = cache.pop_counted(cache.stack(bin))
        {
            let stale = LiveByte::of(block).issue(bin.shape().size as usize);
            return libc::memset(block.pointer().cast(), 0, stale).cast();
        }
    }
    allocate_general(size, align, Purpose::Zeroed)
}
