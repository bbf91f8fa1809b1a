//! All that depends on time or on the whole heap: the tick, the rounds, and `reclaim`.
//!
//! There is no thread of its own, so the program's calls do this work, a little at a time.

mod reclaim;
mod rounds;
pub mod thread;
mod tick;

#[cfg(test)]
mod tests;

use crate::cache::{Cache, Caches};
use crate::config::bins::Bin;
use crate::heaps::{Heaps, Keepers};
use crate::os::address::Size;
use crate::os::{memory::Linux, tls};
use crate::pages::{Host, Pages, big::LARGE_MAX, purge::Effort};
use crate::slabs::{Heap, block::FreeBlock};
use rounds::Rounds;

/// A heap with thread caches, and their upkeep.
#[repr(C)]
pub struct Allocator<H> {
    rounds: Rounds,
    pub caches: Caches<H>,
    keepers: Keepers,
}

/// The process's.
pub static ALLOCATOR: Allocator<Linux> = Allocator::new(Linux);
pub static HEAP: &Heap<Linux> = &ALLOCATOR.caches.heap;

impl<H: Host> Allocator<H> {
    pub const fn new(host: H) -> Self {
        Self { rounds: Rounds::new(), caches: Caches::new(host), keepers: Keepers::new() }
    }

    /// The private heaps.
    #[inline]
    pub fn heaps(&self) -> Heaps<'_, H> {
        Heaps { keepers: &self.keepers, shared: &self.caches.heap }
    }

    #[inline]
    pub fn pages(&self) -> &Pages<H> {
        &self.caches.heap.pages
    }

    /// The shard of the thread whose cache this is.
    #[inline]
    pub fn shard(&self, cache: &Cache) -> usize {
        self.caches.shard_of(cache, tls::address)
    }

    /// A free block of `bin`, unless there is no memory. Here and below, `cache` is the calling
    /// thread's.
    #[inline]
    pub fn take(&self, cache: &'static Cache, bin: Bin) -> Option<FreeBlock> {
        // SAFETY: the cache is not the blank one.
        let cached = cache.is_attached().then(|| unsafe { cache.pop(bin) }).flatten();
        cached.or_else(|| {
            self.slowly(cache, Size::ZERO, || {
                self.hasten_late_tick(cache);
                self.caches.underflow(cache, self.shard(cache), bin)
            })
        })
    }

    #[inline(always)]
    pub fn give(&self, cache: &'static Cache, block: FreeBlock) {
        if let Err(block) = cache.push(block) {
            self.overflow(cache, block);
        }
    }

    #[inline(never)]
    fn overflow(&self, cache: &'static Cache, block: FreeBlock) {
        self.slowly(cache, Size::ZERO, || self.caches.overflow(cache, block));
    }

    /// Runs `work`, which takes `size` bytes for a big block. What a huge one displaces has to go
    /// before the program fills it, or the peak would hold both.
    #[inline]
    pub fn growing<T>(&self, cache: &'static Cache, size: Size, work: impl FnOnce() -> T) -> T {
        self.slowly(cache, if size > LARGE_MAX { size } else { Size::ZERO }, work)
    }

    /// Runs `work`, which goes beyond the cache, and then does what that or the time has made due.
    /// The call gives back up to `owed` bytes of surplus however long that takes.
    #[inline]
    pub fn slowly<T>(&self, cache: &'static Cache, owed: Size, work: impl FnOnce() -> T) -> T {
        let now = self.pages().look_at_clock();
        cache.books().inspect(|books| books.active_at.set(now));
        let result = work();
        // Another thread may have begun to settle, but a call for a huge block sees it through.
        let is_unsettled = self.pages().is_unsettled() || owed > LARGE_MAX;
        if is_unsettled || self.rounds.is_due(now, self.caches.is_short()) {
            self.catch_up(cache, &mut Effort::brief(&self.pages().host, owed));
        }
        result
    }
}
