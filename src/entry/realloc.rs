//! `realloc` and `malloc_usable_size`.

use super::block::{self, Block};
use super::general::allocate_general;
use super::{big, free::free, malloc::allocate_aligned};
use crate::cache::{Cache, stack::Lane};
use crate::config::bins::{MID_MAX, TINY_MAX};
use crate::config::misuse::{self, Fault};
use crate::config::snapshot::snapshot;
use crate::os::glibc::set_errno;
use crate::pages::{WINDOW, heap::Purpose};

/// The usable size of a live block on a direct route.
#[inline(always)]
fn direct_usable_size(address: usize) -> Option<usize> {
    let bin = WINDOW.bin(address)?;
    let (stack, slot) = (Cache::current().stack(bin), bin.shape().size as usize);
    // SAFETY: the window has the address in that bin, and each check is its lane's.
    unsafe {
        match stack.lane {
            Lane::FullHeader => block::has_header(stack, address).then_some(slot - 1),
            Lane::LiveByte => block::passes(stack, Lane::LiveByte, address).then_some(slot),
            Lane::NoHeader => Some(slot),
            _ => None,
        }
    }
}

#[inline(always)]
fn live_block(address: usize) -> Option<Block> {
    let report = |fault| {
        misuse::report(if fault == Fault::DoubleFree { Fault::UseOfFreed } else { fault }, address)
    };
    Block::at(address, snapshot()).map_err(report).ok()
}

/// # Safety
/// `pointer` is a live block. Most other values abort.
#[inline]
pub unsafe fn usable_size(pointer: *mut u8) -> usize {
    #[inline(never)]
    extern "C" fn indirect(address: usize) -> usize {
        live_block(address).map_or(0, Block::usable_size)
    }
    direct_usable_size(pointer as usize).unwrap_or_else(|| indirect(pointer as usize))
}

/// A block stays where it is unless it is too small, or moving would save half of it.
#[inline(always)]
fn still_suits(usable: usize, size: usize) -> bool {
    size <= usable && usable <= 2 * size + 32
}

/// Resizes a block, which keeps its alignment of `align`. On failure it returns null with `errno`
/// set, and the block is unchanged.
///
/// # Safety
/// `pointer` is a live block. Most other values abort.
#[inline(always)]
pub unsafe fn reallocate(pointer: *mut u8, size: usize, align: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe {
        match direct_usable_size(pointer as usize) {
            Some(usable) if still_suits(usable, size) => pointer,
            Some(usable) => relocate_direct(pointer, size, align, usable),
            None => reallocate_indirect(pointer, size, align),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn reallocate_indirect(pointer: *mut u8, size: usize, align: usize) -> *mut u8 {
    let Some(block) = live_block(pointer as usize) else {
        set_errno(libc::EINVAL);
        return core::ptr::null_mut();
    };
    let usable = block.usable_size();
    let resized = match block {
        // The canary starts right after the size.
        Block::Tiny { .. } if snapshot().guard => (size == usable).then_some(pointer),
        Block::Tiny { .. } | Block::Mid(_) => still_suits(usable, size).then_some(pointer),
        Block::Big(len) => big::resize(pointer, len, size, align),
        Block::Foreign(_) => None,
    };
    let purpose = if size > usable { Purpose::Growing } else { Purpose::Any };
    // SAFETY: the block is live, with that usable size.
    resized.unwrap_or_else(|| unsafe {
        relocate(pointer, allocate_general(size, align, purpose), usable.min(size))
    })
}

/// A block that grows by a small step will grow again, so it gets room to: up to the end of its
/// class if it is tiny, and otherwise half as much again. One that doubles brings its own room.
#[inline(always)]
fn with_headroom(size: usize, usable: usize) -> usize {
    match size {
        _ if size < usable || size - usable > usable / 2 + 16 => size,
        ..64 => size,
        64..512 => (size + 1).next_power_of_two() - 1,
        512..=TINY_MAX => TINY_MAX,
        _ => size.max(MID_MAX.min(usable + usable / 2)),
    }
}

/// Moves `len` bytes to `new` and frees the old block, unless `new` is null.
///
/// # Safety
/// Both are live blocks of at least that size.
#[inline(always)]
unsafe fn relocate(old: *mut u8, new: *mut u8, len: usize) -> *mut u8 {
    if !new.is_null() {
        // SAFETY: the caller's promise.
        unsafe {
            old.copy_to_nonoverlapping(new, len);
            free(old);
        }
    }
    new
}

/// # Safety
/// `pointer` is a live block with that usable size.
#[inline(never)]
unsafe extern "C" fn relocate_direct(
    pointer: *mut u8,
    size: usize,
    align: usize,
    usable: usize,
) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe {
        relocate(pointer, allocate_aligned(with_headroom(size, usable), align), usable.min(size))
    }
}
