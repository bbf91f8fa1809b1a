//! What a thread does at its tick, and the settings that reach it there.

use crate::cache::Cache;
use crate::config::{bins::Bin, snapshot::snapshot, tuning};
use crate::upkeep::{ALLOCATOR, thread};

/// Counts an allocation from `bin` on the general path, and ticks if it is time.
#[inline]
pub(super) fn count(cache: &'static Cache, bin: Option<Bin>) {
    // SAFETY: the cache is this thread's, and not the blank one.
    if cache.is_attached() && (cache.countdown.get() < 0 || !unsafe { cache.count_down() }) {
        tick(cache, bin);
    }
}

#[inline(never)]
fn tick(cache: &'static Cache, bin: Option<Bin>) {
    cache.follow(snapshot(), thread::modes());
    ALLOCATOR.tick(cache, bin);
}

/// `M_PERTURB`. Other threads follow at their next tick.
pub fn set_perturb(byte: u8) {
    tuning::set_perturb(byte);
    Cache::current().follow(snapshot(), thread::modes());
}

/// `M_TRIM_THRESHOLD`.
pub fn set_trim_threshold(bytes: usize) {
    tuning::set_trim_threshold(bytes);
    ALLOCATOR.pages().unsettle_if(true);
}
