//! Large and huge blocks, which come straight from the page heap.

use crate::cache::Cache;
use crate::config::bins::{MAX_REQUEST, MID_MAX, UNIT};
use crate::config::snapshot::{Snapshot, snapshot};
use crate::observe::profile;
use crate::os::memory::{KIB, MIB};
use crate::pages::{PAGES, heap::Purpose, usage};
use core::ops::Range;

#[inline(never)]
pub fn allocate(size: usize, align: usize, purpose: Purpose) -> Option<usize> {
    let big = PAGES.lock().take_big(size, align, purpose)?;
    usage::add(big.len as isize);
    if purpose == Purpose::Zeroed {
        // SAFETY: the range is inside the new block.
        unsafe { clear(big.written) };
    }
    Some(big.start)
}

/// Zeroes `range`, which is whole units. If nearly all of a sample of its pages are still zero,
/// the last user hardly touched it and the next is probably the same code. Handing the pages back
/// then beats writing to each.
///
/// # Safety
/// The range is the caller's.
unsafe fn clear(range: Range<usize>) {
    const PROBES: usize = 16;
    const PAGE: usize = 4 * KIB;
    let is_written = |&probe: &usize| {
        let page = (range.start + range.len() / PROBES * probe + range.len() / 37) & !(PAGE - 1);
        // SAFETY: the page is inside the range.
        unsafe { &*(page as *const [u64; PAGE / 8]) }.iter().fold(0, |all, word| all | word) != 0
    };
    // SAFETY: the caller's promise.
    unsafe {
        let sparse =
            range.len() >= 4 * MIB && (0..PROBES).filter(is_written).nth(PROBES / 8).is_none();
        if !sparse || PAGES.lock().purge_in_use(range.clone()) == 0 {
            (range.start as *mut u8).write_bytes(0, range.len());
        }
    }
}

#[inline(never)]
pub fn free(address: usize, len: usize, snapshot: &Snapshot) {
    if snapshot.samples() {
        profile::forget(address);
    }
    usage::add(-(len as isize));
    PAGES.lock().give_big(address, len);
}

/// The block with its new size, if that needs no copy.
pub fn resize(pointer: *mut u8, len: usize, size: usize, align: usize) -> Option<*mut u8> {
    if size <= len && len - size < UNIT.max(len / 8) {
        return Some(pointer);
    }
    if !(MID_MAX / 2..MAX_REQUEST).contains(&size) {
        return None;
    }
    // Under the profiler a resize is a free and an allocation. The old address may become another
    // thread's as soon as the page heap has moved the block, so the sample goes first.
    let (cache, samples) = (Cache::attach(), snapshot().samples());
    let forgotten = samples.then(|| profile::forget(pointer as usize)).flatten();
    let Some((start, new_len)) = PAGES.lock().resize_big(pointer as usize, len, size, align) else {
        forgotten.inspect(|&sample| profile::restore(pointer as usize, sample));
        return None;
    };
    usage::add(new_len as isize - len as isize);
    if let Some(weight) = samples.then(|| profile::weigh(cache, size)).flatten() {
        profile::record(cache, start, size, weight);
    }
    Some(start as *mut u8)
}
