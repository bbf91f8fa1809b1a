//! Large and huge blocks, which come straight from the page heap.

use super::{general, heaps, tick};
use crate::cache::Cache;
use crate::config::bins::{MAX_REQUEST, MID_MAX, UNIT};
use crate::heaps::PrivateHeap;
use crate::observe::profile;
use crate::os::address::{Address, Size};
use crate::os::memory::page_size;
use crate::pages::big::{Big, Purpose};
use crate::upkeep::{ALLOCATOR, HEAP, thread};

#[inline(never)]
pub fn allocate(
    heap: Option<&PrivateHeap>,
    cache: &'static Cache,
    size: usize,
    align: usize,
    purpose: Purpose,
) -> Option<Address> {
    let take = || HEAP.pages.take_big(ALLOCATOR.shard(cache), Size(size), Size(align), purpose);
    let block = ALLOCATOR.growing(cache, Size(size), take)?;
    heap.map_or(Some(block), |heap| heaps::adopt(heap, cache, block)).map(Big::address)
}

/// # Safety
/// The block is live, and the caller gives it up.
#[inline(never)]
pub unsafe fn free(block: Big) {
    profile::forget(block.address().0);
    heaps::disown(block);
    // SAFETY: the caller's promise.
    ALLOCATOR.slowly(Cache::current(), block.len(), || unsafe { HEAP.pages.give_big(block) });
}

/// The block with its new size, if that needs no copy.
///
/// # Safety
/// The block is live, and the caller gives it up for the result.
pub unsafe fn resize(block: Big, size: usize, align: usize) -> Option<Address> {
    let (address, usable) = (block.address(), block.usable_size().0);
    if size <= usable && usable - size < UNIT.max(usable / 8) {
        return Some(address);
    }
    if !(MID_MAX / 2..MAX_REQUEST).contains(&size) {
        return None;
    }
    // Under the profiler a resize is a free and an allocation. The old address may become another
    // thread's as soon as the page heap has moved the block, so the sample goes first.
    let (cache, forgotten) = (thread::cache(), profile::forget(address.0));
    // SAFETY: the caller's promise. `mremap` keeps no alignment beyond a page.
    let resize = || unsafe { HEAP.pages.resize_big(block, Size(size), align <= page_size()) };
    let resize = || heaps::resize_within_limit(block, size, resize);
    let resized = match size.checked_sub(usable) {
        Some(more) => ALLOCATOR.growing(cache, Size(more), resize),
        None => ALLOCATOR.slowly(cache, Size(usable - size), resize),
    };
    let Some(resized) = resized else {
        forgotten.inspect(|&sample| profile::restore(address.0, sample));
        return None;
    };
    general::note(cache, resized.address(), size, tick::count(cache, None, size).0);
    Some(resized.address())
}
