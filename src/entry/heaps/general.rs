//! A private heap's life, and its part in the general paths.

use crate::cache::{BLANK, Cache};
use crate::config::bins::{Bin, MAX_REQUEST, UNIT};
use crate::config::snapshot::{Route, snapshot};
use crate::entry::block::Block;
use crate::entry::{big, free::free, general, guarded::padded, malloc, realloc};
use crate::heaps::{PrivateHeap, front::with_front};
use crate::meta::map::Map;
use crate::observe::guard::{self, blocks::Slot};
use crate::observe::profile;
use crate::os::address::{Address, Size};
use crate::os::c_library::set_errno;
use crate::pages::big::{Big, Purpose, usable_for};
use crate::pages::segment::EXTENT;
use crate::slabs::{block::FreeBlock, slab::Slab};
use crate::upkeep::ALLOCATOR;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

/// An empty heap, or none with `errno` set. It is itself an ordinary block.
#[inline]
pub fn create(limit: usize) -> Option<NonNull<PrivateHeap>> {
    let heap = NonNull::new(malloc::allocate(size_of::<PrivateHeap>()))?.cast();
    // SAFETY: the block is new, and big and aligned enough.
    unsafe { heap.write(PrivateHeap::new(limit)) };
    Some(heap)
}

/// The bytes in the heap's live blocks. Any thread may ask.
pub fn used(heap: &PrivateHeap) -> usize {
    ALLOCATOR.heaps().used(heap).0
}

/// Frees every block.
///
/// # Safety
/// The caller gives them all up, and no other thread is using the heap or one of them.
#[inline(never)]
pub unsafe fn reset(heap: &PrivateHeap) {
    let heaps = ALLOCATOR.heaps();
    // SAFETY: the caller's promise.
    unsafe {
        while let Some(block) = heaps.any_big(heap) {
            heaps.disown(heap, block);
            free(block.address().pointer());
        }
        if snapshot().guard {
            free_one_by_one(heap);
        }
    }
    // Another block may have such an address by now.
    // SAFETY: the addresses were in slabs.
    let is_ours = |&address: &Address| heap.owns(unsafe { Slab::containing(address) }.0);
    if let Some(samples) = heap.samples.take() {
        let blocks = samples.iter().map(|(address, ())| Address(address));
        blocks.filter(is_ours).for_each(|block| _ = profile::forget(block.0));
    }
    ALLOCATOR.slowly(Cache::current(), heap.issued(), || heaps.clear(heap));
}

/// So that the guard checks each block, and can say where it was freed.
///
/// # Safety
/// As for `reset`.
#[cold]
unsafe fn free_one_by_one(heap: &PrivateHeap) {
    while let Some((address, bin)) = ALLOCATOR.heaps().any_issued(heap) {
        // SAFETY: with the guard a heap has no front, so an issued block is a live one.
        unsafe {
            match Block::at(address, snapshot()) {
                Ok(_) => free(address.pointer()),
                Err(fault) => {
                    guard::report(fault, address);
                    release(FreeBlock::new(bin, address), Route::Validated);
                }
            }
        }
    }
}

/// # Safety
/// As for `reset`. The heap came from `create`, and is not used again. A second call is mostly
/// stopped, as a second `free` is.
#[inline]
pub unsafe fn destroy(heap: NonNull<PrivateHeap>) {
    // SAFETY: the caller's promise.
    unsafe {
        if realloc::usable_size(heap.as_ptr().cast()) != 0 {
            reset(heap.as_ref());
            free(heap.as_ptr().cast());
        }
    }
}

/// # Safety
/// As for `allocate`.
#[inline(never)]
pub(super) unsafe extern "C" fn allocate_general(
    heap: &PrivateHeap,
    size: usize,
    align: usize,
    purpose: Purpose,
) -> *mut u8 {
    let len = || match general::bin_for(snapshot(), size, align, purpose) {
        Some(bin) => bin.shape().bytes(1),
        None => usable_for(Size(padded(snapshot(), size, purpose)), Size(align)),
    };
    if size | align >= MAX_REQUEST || ALLOCATOR.heaps().charge(heap, len()).is_none() {
        set_errno(libc::ENOMEM);
        return core::ptr::null_mut();
    }
    general::serve(Some(heap), size, align, purpose)
}

/// A free block of the heap, for the thread that allocates from it.
#[inline(always)]
pub fn take(heap: &PrivateHeap, cache: &'static Cache, bin: Bin) -> Option<FreeBlock> {
    // SAFETY: the cache is this thread's and not the blank one, and a front holds free blocks.
    let pop = || unsafe { with_front(heap, cache, |it| Some(FreeBlock::new(bin, it.pop(bin)?))) };
    cache.is_attached().then(pop).flatten().or_else(|| {
        let (user, shard) = (if snapshot().guard { &BLANK } else { cache }, ALLOCATOR.shard(cache));
        ALLOCATOR.slowly(cache, Size::ZERO, || ALLOCATOR.heaps().take(heap, user, shard, bin))
    })
}

/// Prepares for the profiler to record a new block of a slab. `None` without memory for that.
#[cold]
pub fn note_sample(heap: &PrivateHeap, block: Address) -> Option<()> {
    let mut samples = heap.samples.take().unwrap_or(Map::new());
    let is_noted = samples.insert(block.0, ());
    heap.samples.set(Some(samples));
    // SAFETY: the block is in a slab.
    let slab = unsafe { Slab::containing(block) };
    is_noted.map(|()| _ = slab.0.descriptor().samples.fetch_add(1, Relaxed))
}

/// Takes back a block of a keeper's slab that has just been freed. It does not go through the
/// guard's quarantine, where it could outlast its heap.
#[inline(never)]
pub fn release(block: FreeBlock, route: Route) {
    let (cache, bin, address) = (Cache::current(), block.bin(), block.address());
    // SAFETY: the block is a free one of `bin`, whose heap lasts until this returns.
    unsafe {
        let slab = Slab::containing(address);
        let samples = &slab.0.descriptor().samples;
        if samples.load(Relaxed) > 0 && profile::forget(address.0).is_some() {
            samples.fetch_sub(1, Relaxed);
        }
        if snapshot().guards(bin) {
            Slot::in_slab(address, bin).bury();
        }
        let user = Some(cache).filter(|it| it.is_attached() && route != Route::Validated);
        let push = |heap| with_front(heap, user?, |front| front.push(bin, address, || ()));
        if PrivateHeap::of(slab.0).and_then(push).is_none() {
            ALLOCATOR.slowly(cache, Size::ZERO, || ALLOCATOR.heaps().give(user, block));
        }
    }
}

/// Makes a new big block the heap's, or frees it if there is no memory for that.
pub fn adopt(heap: &PrivateHeap, cache: &Cache, block: Big) -> Option<Big> {
    let adopted = ALLOCATOR.heaps().adopt(heap, ALLOCATOR.shard(cache), block, None);
    adopted.map(|()| block).or_else(|| {
        // SAFETY: nobody else has the block.
        unsafe { big::free(block) };
        None
    })
}

/// Takes a live block out of its heap, if it is in one.
#[inline]
pub fn disown(block: Big) {
    // SAFETY: a live block's heap is live.
    if let Some(heap) = unsafe { ALLOCATOR.heaps().owner_of(block) } {
        ALLOCATOR.heaps().disown(heap, block);
    }
}

/// Runs `resize`, which makes a live block suit `size` bytes, unless its heap's limit forbids that.
#[inline]
pub fn resize_within_limit(
    block: Big,
    size: usize,
    resize: impl FnOnce() -> Option<Big>,
) -> Option<Big> {
    let heaps = ALLOCATOR.heaps();
    // SAFETY: a live block's heap is live.
    let Some(heap) = (unsafe { heaps.owner_of(block) }) else { return resize() };
    let step = if let Big::Large(_) = block { Size(UNIT) } else { EXTENT };
    heaps.charge(heap, Size(size).beyond(block.usable_size()).round_up(step))?;
    let (ticket, resized) = (heaps.disown(heap, block), resize());
    // It stays of its kind, so this needs no memory.
    heaps.adopt(heap, ALLOCATOR.shard(Cache::current()), resized.unwrap_or(block), ticket);
    resized
}

/// The heap of a live block, and the bytes that the block counts with there.
///
/// # Safety
/// The heap outlives the reference.
#[inline]
pub unsafe fn owner<'a>(block: Block, address: Address) -> Option<(&'a PrivateHeap, Size)> {
    // SAFETY: the caller's promise.
    unsafe {
        match block {
            Block::InSlab { bin, .. } => {
                Some((PrivateHeap::of(Slab::containing(address).0)?, bin.shape().bytes(1)))
            }
            _ => {
                let block = block.big()?;
                Some((ALLOCATOR.heaps().owner_of(block)?, block.usable_size()))
            }
        }
    }
}
