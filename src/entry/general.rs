//! The allocation path that can serve any request under any settings.

use super::{big, trim};
use crate::cache::Cache;
use crate::config::bins::{Bin, MAX_REQUEST, MID_MAX, MIN_ALIGN, TINY_MAX};
use crate::config::header;
use crate::config::snapshot::{HeaderMode, HeaderPath, Snapshot, snapshot};
use crate::observe::{counters, guard, profile};
use crate::os::glibc::set_errno;
use crate::pages::heap::Purpose;
use crate::slabs::{self, SAMPLED, live::LiveByte};

/// What a tiny slot holds besides the block.
#[inline(always)]
fn overhead(snapshot: &Snapshot) -> usize {
    snapshot.header_len() + if snapshot.guard { guard::OVERHEAD } else { 0 }
}

#[inline(always)]
pub fn tiny_bin(snapshot: &Snapshot, size: usize) -> Bin {
    Bin::bare(size + overhead(snapshot))
}

/// The class of a tiny block. The guard may need a slot of the next class for it.
#[inline(always)]
pub fn class_of(snapshot: &Snapshot, bin: Bin, size: usize) -> u8 {
    if snapshot.guard { header::class_of(size) } else { bin.shape().class }
}

/// Makes a tiny block ready for the program, as the mode and the guard require.
///
/// # Safety
/// `block` is a free block of `bin`, taken for a request of `size` bytes.
#[inline(always)]
pub unsafe fn write_header(snapshot: &Snapshot, block: usize, bin: Bin, size: usize) -> *mut u8 {
    let value = header::for_class(class_of(snapshot, bin, size));
    // SAFETY: the caller's promise.
    unsafe {
        match snapshot.header {
            HeaderMode::Off => {}
            HeaderMode::Light if header::read(block) == value => {}
            _ => header::write(block, value),
        }
        if snapshot.guard { arm_guard(block, bin, size) } else { block as *mut u8 }
    }
}

/// # Safety
/// As for `write_header`.
#[cold]
#[inline(never)]
unsafe extern "C" fn arm_guard(block: usize, bin: Bin, size: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe { guard::Slot::of(block, bin) }.arm(size);
    block as *mut u8
}

/// HOTFULL's cold helper, for LIGHT and the guard.
///
/// # Safety
/// As for `write_header`.
#[cold]
#[inline(never)]
unsafe fn write_header_slow(snapshot: &Snapshot, block: usize, bin: Bin, size: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe { write_header(snapshot, block, bin, size) }
}

/// A block at a multiple of `align`, which is a power of two, or null with `errno` set.
#[inline(never)]
pub extern "C" fn allocate_general(size: usize, align: usize, purpose: Purpose) -> *mut u8 {
    if size | align < MAX_REQUEST {
        let (cache, snapshot) = (Cache::attach(), snapshot());
        let weight = if snapshot.samples() { profile::weigh(cache, size) } else { None };
        for reclaimed in [false, true] {
            if let Some(block) = attempt(size, align, purpose, cache, snapshot, weight.is_some()) {
                weight.inspect(|&weight| profile::record(cache, block, size, weight));
                return block as *mut u8;
            }
            if !reclaimed {
                trim::make_room();
            }
        }
    }
    set_errno(libc::ENOMEM);
    core::ptr::null_mut()
}

/// The bin for a request, unless it needs a large or huge block.
#[inline(always)]
pub fn bin_for(snapshot: &Snapshot, size: usize, align: usize) -> Option<Bin> {
    match size {
        _ if align > MIN_ALIGN => {
            Bin::aligned_tiny((size + overhead(snapshot)).saturating_sub(1), align)
                .or_else(|| Bin::aligned_mid(size, align))
        }
        ..=TINY_MAX => Some(tiny_bin(snapshot, size)),
        _ => (size <= MID_MAX).then(|| Bin::mid(size)),
    }
}

#[inline(always)]
fn attempt(
    size: usize,
    align: usize,
    purpose: Purpose,
    cache: &Cache,
    snapshot: &Snapshot,
    sampled: bool,
) -> Option<usize> {
    let Some(bin) = bin_for(snapshot, size, align) else {
        return big::allocate(size, align, purpose);
    };
    let block = if sampled { slabs::take_one(SAMPLED, bin) } else { cache.take(bin) }?;
    let mut stale = bin.shape().size as usize;
    // SAFETY: the block is a free one of `bin`, and ours.
    unsafe {
        if bin.is_tiny() {
            let path = snapshot.header_path();
            match path {
                HeaderPath::Slow => write_header_slow(snapshot, block, bin, size),
                HeaderPath::Hot | HeaderPath::Unified => write_header(snapshot, block, bin, size),
            };
            if snapshot.counts() {
                counters::count_header(class_of(snapshot, bin, size), path);
            }
            stale = if snapshot.guard { size } else { stale - snapshot.header_len() };
        } else {
            let live = LiveByte::of(block);
            stale = if live.is_zeroed() { 0 } else { stale };
            live.set_live();
        }
        if purpose == Purpose::Zeroed {
            (block as *mut u8).write_bytes(0, stale);
        }
    }
    Some(block)
}
