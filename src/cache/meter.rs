//! What a thread has allocated. Its calls are counted from the tick's countdown, so for nothing.

use super::Cache;
use core::cell::Cell;
use core::sync::atomic::{AtomicI64, Ordering::Relaxed};

pub struct Meter {
    /// Allocations up to the last tick.
    allocations: AtomicI64,
    /// What the countdown was set to then.
    wound: Cell<i32>,
    /// The bytes asked for, in the calls that pass by the hot paths.
    pub bytes: Cell<u64>,
    /// The thread has asked for `bytes`, so all its calls must.
    pub is_read: Cell<bool>,
}

/// The heap profiler's part of a thread.
pub struct Sampler {
    /// The rate that the rest was drawn for, or 0 while the thread does not sample.
    pub rate: Cell<usize>,
    /// Bytes to the next sample point.
    pub countdown: Cell<usize>,
    /// Allocations from the last tick to the next one that the profiler looks at.
    pub gap: Cell<u32>,
    pub random: Cell<u32>,
}

impl Meter {
    pub(super) const fn new() -> Self {
        Self {
            allocations: AtomicI64::new(0),
            wound: Cell::new(0),
            bytes: Cell::new(0),
            is_read: Cell::new(false),
        }
    }

    #[inline(always)]
    pub fn add(&self, size: usize) {
        self.bytes.update(|bytes| bytes.wrapping_add(size as u64));
    }

    /// Any thread may call this.
    pub fn allocations(&self) -> u64 {
        self.allocations.load(Relaxed).max(0) as u64
    }
}

impl Sampler {
    pub(super) const fn new() -> Self {
        Self {
            rate: Cell::new(0),
            countdown: Cell::new(0),
            gap: Cell::new(0),
            random: Cell::new(0),
        }
    }
}

// These are for the owner of a cache that is not the blank one.
impl Cache {
    fn since_tick(&self) -> i32 {
        self.meter.wound.get() - self.countdown.get()
    }

    /// Starts a tick. Returns the allocations since the one before.
    pub fn close_count(&self) -> u32 {
        let total = &self.meter.allocations;
        total.store(total.load(Relaxed) + i64::from(self.since_tick()), Relaxed);
        self.since_tick() as u32
    }

    /// Ends a tick, so that the next comes at the `latest` allocation from now, or sooner.
    pub fn open_count(&self, latest: u32) {
        self.countdown.update(|calls| i64::from(calls).min(i64::from(latest) - 1) as i32);
        self.meter.wound.set(self.countdown.get());
    }

    /// Makes the next allocation tick.
    pub fn hasten_tick(&self) {
        self.meter.wound.set(self.since_tick());
        self.countdown.set(0);
    }

    /// Leaves out what an earlier thread did with this cache.
    pub(super) fn reset_meter(&self) {
        self.meter.allocations.store((-self.since_tick()).into(), Relaxed);
        self.meter.is_read.set(false);
    }
}
