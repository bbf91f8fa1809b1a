//! The allocation path that can serve any request under any settings.

use super::guarded::{self, arm_guard, padded};
use super::{big, heaps, tick};
use crate::cache::Cache;
use crate::config::bins::{Bin, MAX_REQUEST};
use crate::config::snapshot::{HeaderMode, HeaderPath, Snapshot, snapshot};
use crate::config::{header, tuning};
use crate::heaps::PrivateHeap;
use crate::observe::{counters, guard, guard::fenced, profile};
use crate::os::address::{Address, Size};
use crate::os::c_library::set_errno;
use crate::pages::{big::Purpose, ledger::SAMPLED};
use crate::slabs::{block::FreeBlock, live::LiveByte};
use crate::upkeep::{ALLOCATOR, HEAP, thread};

/// What a tiny slot holds besides the block.
#[inline(always)]
pub fn overhead(snapshot: &Snapshot) -> usize {
    snapshot.header_len() + if snapshot.guard { guard::OVERHEAD } else { 0 }
}

/// The bin for a request, if it has one.
#[inline(always)]
pub fn bin_for(snapshot: &Snapshot, size: usize, align: usize, purpose: Purpose) -> Option<Bin> {
    match Bin::for_request(size, align, overhead(snapshot)) {
        Some(bin) if !bin.is_tiny() && snapshot.guards_all() => {
            Bin::for_request(padded(snapshot, size, purpose), align, overhead(snapshot))
        }
        bin => bin,
    }
}

/// The class of a tiny block. The guard may need a slot of the next class for it.
#[inline(always)]
pub fn class_of(snapshot: &Snapshot, bin: Bin, size: usize) -> u8 {
    if snapshot.guard { header::class_of(size) } else { bin.shape().class }
}

/// Makes a tiny block ready for the program, as the mode and the guard require. Only the guard
/// can fail, as `arm_guard` says.
///
/// # Safety
/// `block` is a free block of `bin`, taken for a request of `size` bytes.
#[inline(always)]
pub unsafe fn write_header(snapshot: &Snapshot, block: Address, bin: Bin, size: usize) -> *mut u8 {
    let value = header::for_class(class_of(snapshot, bin, size));
    // SAFETY: the caller's promise.
    unsafe {
        match snapshot.header {
            HeaderMode::Off => {}
            HeaderMode::Light if header::read(block) == value => {}
            _ => header::write(block, value),
        }
        if snapshot.guard { arm_guard(block, bin, size) } else { block.pointer() }
    }
}

/// HOTFULL's cold helper, for LIGHT and the guard.
///
/// # Safety
/// As for `write_header`.
#[cold]
#[inline(never)]
unsafe fn write_header_slow(snapshot: &Snapshot, block: Address, bin: Bin, size: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe { write_header(snapshot, block, bin, size) }
}

/// A block at a multiple of `align`, which is a power of two, or null with `errno` set.
#[inline(never)]
pub extern "C" fn allocate_general(size: usize, align: usize, purpose: Purpose) -> *mut u8 {
    serve(None, size, align, purpose)
}

/// The same, or from a private heap whose limit allows it.
#[inline(always)]
pub fn serve(heap: Option<&PrivateHeap>, size: usize, align: usize, purpose: Purpose) -> *mut u8 {
    if size | align < MAX_REQUEST {
        let (cache, snapshot) = (thread::cache(), snapshot());
        let bin = bin_for(snapshot, size, align, purpose);
        let (weight, is_fenced) = tick::count(cache, bin, size);
        let is_fenced = is_fenced && heap.is_none();
        for is_last in [false, true] {
            let fence = || fenced::allocate(size, align, purpose == Purpose::Zeroed);
            let block = match (is_fenced.then(fence).flatten(), bin) {
                (block @ Some(_), _) => block,
                (_, Some(bin)) => take(heap, cache, bin, weight.is_some())
                    .and_then(|it| issue(it, size, purpose, snapshot)),
                _ if snapshot.guards_all() => {
                    let block =
                        big::allocate(heap, cache, padded(snapshot, size, purpose), align, purpose);
                    // SAFETY: the block is new, and padded.
                    block.and_then(|block| unsafe { guarded::arm_big(block, size) })
                }
                _ => big::allocate(heap, cache, size, align, purpose),
            };
            if let Some(block) = block {
                if purpose != Purpose::Zeroed {
                    // SAFETY: the block is new, and at least that long.
                    unsafe { perturb(snapshot, block, size, |byte| !byte) };
                }
                let can_record = |heap| bin.is_none() || heaps::note_sample(heap, block).is_some();
                note(cache, block, size, weight.filter(|_| heap.is_none_or(can_record)));
                return block.pointer();
            }
            if is_last || !(guarded::make_room() | ALLOCATOR.make_room(cache, Size(size))) {
                break;
            }
        }
    }
    set_errno(libc::ENOMEM);
    core::ptr::null_mut()
}

/// Tells the meter and the profiler of a new block, to which `tick::count` gave `weight`.
#[inline(always)]
pub fn note(cache: &Cache, block: Address, size: usize, weight: Option<usize>) {
    if cache.is_attached() {
        cache.meter.add(size);
    }
    weight.inspect(|&weight| profile::record(block.0, size, weight));
}

/// Fills a block for `M_PERTURB`, if that is set.
///
/// # Safety
/// The caller owns `len` bytes at `block`.
#[inline(always)]
pub unsafe fn perturb(
    snapshot: &Snapshot,
    block: Address,
    len: usize,
    pattern: impl FnOnce(u8) -> u8,
) {
    if let byte @ 1.. = tuning::perturb(snapshot) {
        super::unlikely();
        // SAFETY: the caller's promise.
        unsafe { block.pointer().write_bytes(pattern(byte), len) };
    }
}

#[inline(always)]
fn take(
    heap: Option<&PrivateHeap>,
    cache: &'static Cache,
    bin: Bin,
    sampled: bool,
) -> Option<FreeBlock> {
    match heap {
        Some(heap) => heaps::take(heap, cache, bin),
        None if sampled => ALLOCATOR.slowly(cache, Size::ZERO, || HEAP.take_one(SAMPLED, bin)),
        None => ALLOCATOR.take(cache, bin),
    }
}

/// Makes a free block a live one of `size` bytes.
#[inline(always)]
pub fn issue(
    block: FreeBlock,
    size: usize,
    purpose: Purpose,
    snapshot: &Snapshot,
) -> Option<Address> {
    let (bin, block) = (block.bin(), block.into_address());
    let mut stale = bin.shape().size as usize;
    // SAFETY: the block is a free one of `bin`, and ours.
    unsafe {
        if bin.is_tiny() {
            let path = snapshot.header_path();
            let pointer = match path {
                HeaderPath::Slow => write_header_slow(snapshot, block, bin, size),
                HeaderPath::Hot | HeaderPath::Unified => write_header(snapshot, block, bin, size),
            };
            if snapshot.guard && pointer.is_null() {
                return None;
            }
            if snapshot.counts() {
                counters::count_header(class_of(snapshot, bin, size), path);
            }
            stale = if snapshot.guard { size } else { stale - snapshot.header_len() };
        } else {
            if snapshot.guards_all() {
                (!arm_guard(block, bin, size).is_null()).then_some(())?;
                stale = size;
            }
            stale = LiveByte::of(block).issue(stale);
        }
        if purpose == Purpose::Zeroed {
            block.pointer().write_bytes(0, stale);
        }
    }
    Some(block)
}
