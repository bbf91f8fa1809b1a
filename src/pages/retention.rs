//! How much dirty memory may be kept.
//!
//! There is no background thread, so the bound applies at the moment of the free. A program that
//! soon faults returned memory in again earns credit, which raises the bound, and loses the
//! credit that it stops using.

use crate::config::snapshot::Purge;
use crate::os::memory::MIB;

const MAX_CREDIT: usize = 512 * MIB;
/// Cycles slower than this fault so rarely that keeping their memory gains little.
const PERIOD_SECONDS: u64 = 5;

pub struct Retention {
    credit: usize,
    /// Bytes returned lately, and not yet faulted in again.
    returned: usize,
    period_start: u64,
    /// The least and the most dirty bytes seen in this period.
    low: usize,
    high: usize,
}

/// What is kept with no credit: enough that ordinary ups and downs cost no system call.
pub fn allowance(purge: Purge) -> usize {
    match purge {
        Purge::Adaptive | Purge::After(_) => 32 * MIB,
        Purge::Eager => MIB,
        Purge::Never => usize::MAX / 4,
    }
}

impl Retention {
    pub const fn new() -> Self {
        Self { credit: 0, returned: 0, period_start: 0, low: 0, high: 0 }
    }

    pub fn bound(&self, purge: Purge, in_use: usize) -> usize {
        allowance(purge) + if purge == Purge::Eager { 0 } else { in_use / 8 + self.credit }
    }

    /// Whether the passing of time would change nothing.
    pub fn is_settled(&self) -> bool {
        self.credit == 0 && self.returned == 0
    }

    pub fn note_returned(&mut self, bytes: usize, now: impl FnOnce() -> u64) {
        if self.is_settled() && bytes > 0 {
            self.period_start = now();
        }
        self.returned = MAX_CREDIT.min(self.returned + bytes);
    }

    pub fn note_faulted(&mut self, bytes: usize) {
        let again = bytes.min(self.returned);
        self.returned -= again;
        self.credit = MAX_CREDIT.min(self.credit + again);
    }

    pub fn note_dirty(&mut self, bytes: usize) {
        self.low = self.low.min(bytes);
        self.high = self.high.max(bytes);
    }

    /// After each period, credit shrinks to what the program used of it, and halves for every
    /// further period in which it made no call.
    pub fn decay(&mut self, now: u64, dirty: usize) {
        let periods = now.saturating_sub(self.period_start) / PERIOD_SECONDS;
        if periods > 0 {
            let periods = periods.min(32);
            self.credit = self.credit.min(self.high - self.low) >> (periods - 1);
            self.returned = if periods > 1 || self.returned < MIB { 0 } else { self.returned / 2 };
            (self.period_start, self.low, self.high) = (now, dirty, dirty);
        }
    }
}
