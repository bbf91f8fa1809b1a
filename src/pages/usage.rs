//! The bytes issued: all blocks that are live or cached, and the peak of that sum.

use core::sync::atomic::{AtomicIsize, Ordering::Relaxed};

#[repr(align(64))]
struct Usage {
    /// Shards report late, so this can dip below zero.
    issued: AtomicIsize,
    peak: AtomicIsize,
}

static USAGE: Usage = Usage { issued: AtomicIsize::new(0), peak: AtomicIsize::new(0) };

pub fn add(bytes: isize) {
    let issued = USAGE.issued.fetch_add(bytes, Relaxed) + bytes;
    if issued > USAGE.peak.load(Relaxed) {
        USAGE.peak.fetch_max(issued, Relaxed);
    }
}

pub fn issued() -> usize {
    USAGE.issued.load(Relaxed).max(0) as usize
}

/// The peak, which is at least this exact reading from now on.
pub fn raise_peak(issued: usize) -> usize {
    issued.max(USAGE.peak.fetch_max(issued as isize, Relaxed) as usize)
}
