//! `realloc` and `malloc_usable_size`.

use super::block::{self, Block};
use super::general::allocate_general;
use super::{big, free::free, guarded, heaps, malloc::allocate_aligned};
use crate::cache::{Cache, stack::Lane};
use crate::config::bins::{MID_MAX, TINY_MAX};
use crate::config::misuse::Fault;
use crate::config::snapshot::snapshot;
use crate::observe::guard::{self, blocks::Slot};
use crate::os::address::Address;
use crate::os::c_library::set_errno;
use crate::os::{memory::KIB, process::scramble};
use crate::pages::{WINDOW, big::Purpose};

/// The usable size of a live block on a direct route.
#[inline(always)]
fn direct_usable_size(pointer: *mut u8) -> Option<usize> {
    let address = Address(pointer as usize);
    let bin = WINDOW.bin(address)?;
    let (stack, slot) = (Cache::current().stack(bin), bin.shape().size as usize);
    // SAFETY: the window has the address in that bin, and each check is its lane's.
    let is_live = |lane| unsafe { block::is_live(address, lane, &stack.ruler, || stack.header) };
    if stack.lane() == Lane::FullHeader {
        return is_live(Lane::FullHeader).then_some(slot - 1);
    }
    super::unlikely();
    match stack.lane() {
        Lane::LiveByte => is_live(Lane::LiveByte).then_some(slot),
        Lane::NoHeader => Some(slot),
        _ => None,
    }
}

#[inline(always)]
pub(super) fn live_block(pointer: *mut u8) -> Option<Block> {
    let report = |fault| {
        let fault = if fault == Fault::DoubleFree { Fault::UseOfFreed } else { fault };
        guard::report(fault, Address(pointer as usize))
    };
    Block::at(Address(pointer as usize), snapshot()).map_err(report).ok()
}

/// # Safety
/// `pointer` is a live block. Most other values abort.
#[inline]
pub unsafe fn usable_size(pointer: *mut u8) -> usize {
    #[inline(never)]
    extern "C" fn indirect(pointer: *mut u8) -> usize {
        live_block(pointer).map_or(0, Block::usable_size)
    }
    direct_usable_size(pointer).unwrap_or_else(|| indirect(pointer))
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
        match direct_usable_size(pointer) {
            Some(usable) if still_suits(usable, size) => pointer,
            Some(usable) => relocate_direct(pointer, size, align, usable),
            None => reallocate_indirect(pointer, size, align),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn reallocate_indirect(pointer: *mut u8, size: usize, align: usize) -> *mut u8 {
    let Some(block) = live_block(pointer) else {
        set_errno(libc::EINVAL);
        return core::ptr::null_mut();
    };
    let usable = block.usable_size();
    let resized = match block {
        Block::InSlab { bin, .. } if snapshot().guards(bin) => {
            // SAFETY: the block is live, and of that bin.
            let slot = unsafe { Slot::in_slab(Address(pointer as usize), bin) };
            guarded::resize(slot, usable, size).map(|()| pointer)
        }
        // SAFETY: the caller asks for that size.
        Block::Guarded(block) => unsafe { block.resize(size) }.map(|()| pointer),
        Block::InSlab { .. } => still_suits(usable, size).then_some(pointer),
        // SAFETY: the block is live, and the result replaces it.
        Block::Big(block) => unsafe { big::resize(block, size, align) }.map(Address::pointer),
        Block::Foreign(_) => None,
    };
    let purpose = if size > usable { Purpose::Growing } else { Purpose::Any };
    // SAFETY: the block is live, with that usable size, and this counts as allocating from its heap.
    resized.unwrap_or_else(|| unsafe {
        let new = match heaps::owner(block, Address(pointer as usize)) {
            Some((heap, len)) => heap.replacing(len, || heaps::allocate_aligned(heap, size, align)),
            None => allocate_general(size, align, purpose),
        };
        relocate(pointer, usable, new, size)
    })
}

/// Room to grow again: up to the end of the class for a tiny block, and otherwise half as much again.
#[inline(always)]
fn with_headroom(size: usize, usable: usize) -> usize {
    match size {
        ..512 => (size + 1).next_power_of_two() - 1,
        512..=TINY_MAX => TINY_MAX,
        _ => size.max(MID_MAX.min(usable + usable / 2)),
    }
}

/// A block for one that grows by a small step. It gets headroom if it has grown lately, or while
/// most such blocks do grow again. Strings that are lengthened once get none.
#[inline(always)]
fn allocate_growing(old: *mut u8, usable: usize, size: usize, align: usize) -> *mut u8 {
    /// Blocks of this many bytes in all may get headroom that they do not come back for.
    const PATIENCE: usize = 256 * KIB;
    let Some(moves) = Cache::current().books().map(|books| &books.moves) else {
        return allocate_aligned(size, align);
    };
    let record = |block: *mut u8| {
        let hash = scramble(block as usize);
        (&moves.recent[hash % moves.recent.len()], (hash >> 8) as u8 | 1)
    };
    let (entry, tag) = record(old);
    let has_grown = entry.get() == tag && entry.replace(0) == tag;
    moves.unrewarded.update(|it| {
        if has_grown { it.saturating_sub(size) } else { (it + size).min(2 * PATIENCE) }
    });
    let is_trusted = has_grown || moves.unrewarded.get() < PATIENCE;
    let new = allocate_aligned(if is_trusted { with_headroom(size, usable) } else { size }, align);
    let (entry, tag) = record(new);
    entry.set(tag);
    new
}

/// Moves a block to `new`. If that is null, a block that is big enough stays where it is.
///
/// # Safety
/// `old` is a live block with that usable size, and `new` is null or one of at least `size` bytes.
#[inline(always)]
unsafe fn relocate(old: *mut u8, usable: usize, new: *mut u8, size: usize) -> *mut u8 {
    if new.is_null() {
        return if size <= usable { old } else { new };
    }
    // SAFETY: the caller's promise.
    unsafe {
        old.copy_to_nonoverlapping(new, usable.min(size));
        free(old);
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
    // One that doubles brings its own room.
    let is_small_step = size.wrapping_sub(usable) <= usable / 2 + 16 && size >= 64;
    let new = match is_small_step {
        _ if size > MID_MAX && size / 2 <= usable => {
            allocate_general(size, align, Purpose::Growing)
        }
        true => allocate_growing(pointer, usable, size, align),
        false => allocate_aligned(size, align),
    };
    // SAFETY: the caller's promise.
    unsafe { relocate(pointer, usable, new, size) }
}
