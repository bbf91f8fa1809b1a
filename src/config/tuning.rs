//! The two settings that `mallopt` can change while the process runs. They start as the snapshot
//! has them.

use super::snapshot::snapshot;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

/// One more than the value, or 0 until it is set.
static TRIM_THRESHOLD: AtomicUsize = AtomicUsize::new(0);
static PERTURB: AtomicU32 = AtomicU32::new(0);

/// How many free bytes the program wants kept.
pub fn trim_threshold() -> Option<usize> {
    TRIM_THRESHOLD.load(Relaxed).checked_sub(1).or(snapshot().trim_threshold)
}

pub fn set_trim_threshold(bytes: usize) {
    TRIM_THRESHOLD.store(bytes.saturating_add(1), Relaxed);
}

/// What freed blocks are filled with, or 0. New blocks get its complement.
#[inline]
pub fn perturb() -> u8 {
    PERTURB.load(Relaxed).checked_sub(1).map_or(snapshot().perturb, |byte| byte as u8)
}

pub fn set_perturb(byte: u8) {
    PERTURB.store(u32::from(byte) + 1, Relaxed);
}
