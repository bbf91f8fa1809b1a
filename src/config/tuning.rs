//! The settings that can change while the process runs: `mallopt`'s two, and the heap profiler's
//! rate. They start as the snapshot has them.

use super::snapshot::{Snapshot, snapshot};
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
pub fn perturb(snapshot: &Snapshot) -> u8 {
    PERTURB.load(Relaxed).checked_sub(1).map_or(snapshot.perturb, |byte| byte as u8)
}

pub fn set_perturb(byte: u8) {
    PERTURB.store(u32::from(byte) + 1, Relaxed);
}

/// The heap profiler's rate, `STOPPED`, or 0 while the variables decide.
static SAMPLE_RATE: AtomicUsize = AtomicUsize::new(0);
const STOPPED: usize = usize::MAX;
/// Higher rates could overflow the profiler's counters.
const MOST_RATE: usize = 1 << 40;

/// The mean number of bytes between samples, or 0 if the heap profiler does not run.
#[inline]
pub fn sample_rate() -> usize {
    match SAMPLE_RATE.load(Relaxed) {
        0 if snapshot().samples() => snapshot().sample_bytes.min(MOST_RATE),
        STOPPED => 0,
        rate => rate,
    }
}

pub fn set_sample_rate(rate: usize) {
    SAMPLE_RATE.store(if rate == 0 { STOPPED } else { rate.min(MOST_RATE) }, Relaxed);
}

/// Whether the heap profiler has ever run, so that there may be sampled blocks.
#[inline]
pub fn has_sampled(snapshot: &Snapshot) -> bool {
    (SAMPLE_RATE.load(Relaxed) != 0) | snapshot.samples()
}
