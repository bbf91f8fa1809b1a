//! Giving memory back on request, or because the kernel has refused more.

use crate::cache::{self, Cache, registry};
use crate::pages::PAGES;
use crate::slabs;

fn drain_caches() {
    cache::request_flush_everywhere();
    Cache::current().empty();
    registry::drop_parked();
    slabs::drain_depots();
}

/// Gives every free page back to the kernel, and returns how many bytes that was.
///
/// This empties the calling thread's cache. Other threads empty theirs at their next slow path.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: hakmem::Hakmem = hakmem::Hakmem;
///
/// drop(std::hint::black_box(vec![1u8; 4 << 20]));
/// assert!(hakmem::trim() >= 4 << 20);
/// assert_eq!(hakmem::stats().dirty, 0);
/// ```
#[cold]
pub fn trim() -> usize {
    drain_caches();
    let inside_slabs = slabs::purge_slabs();
    inside_slabs + PAGES.lock().trim()
}

/// Frees address space, so that a failed allocation is worth trying again.
#[cold]
pub(super) fn make_room() {
    drain_caches();
    PAGES.lock().unmap_free();
}
