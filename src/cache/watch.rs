//! Telling from a thread's CPU clock that it has been off the CPU, which is a full fence.

use crate::os::{clock::ThreadClock, memory::Kernel};
use core::time::Duration;

/// The thread's clock is compared over at least this long. Back to back, even a running thread's
/// readings can be equal.
pub const WATCH: Duration = Duration::from_micros(500);

/// A thread's CPU time, which is zero once it has ended, and the wall's on either side of it.
#[derive(Clone, Copy)]
pub struct Watch {
    clock: ThreadClock,
    cpu: Duration,
    before: Duration,
    after: Duration,
}

impl Watch {
    /// Nobody is watched. An `Option` would not be all zeros, and cost file space.
    pub const NONE: Self = Self {
        clock: ThreadClock(0),
        cpu: Duration::ZERO,
        before: Duration::ZERO,
        after: Duration::ZERO,
    };

    pub fn read(kernel: &impl Kernel, clock: ThreadClock) -> Option<Self> {
        let before = kernel.fine_time();
        let cpu = match kernel.cpu_time(clock) {
            Err(libc::EINVAL) => Duration::ZERO,
            reading => reading.ok()?,
        };
        Some(Self { clock, cpu, before, after: kernel.fine_time() })
    }

    /// The thread that is watched.
    pub fn clock(&self) -> Option<ThreadClock> {
        (!self.after.is_zero()).then_some(self.clock)
    }

    /// Whether the thread was off the CPU between this and a `later` reading of its clock. `None`
    /// if it is too soon to tell.
    pub fn has_paused(&self, later: &Self) -> Option<bool> {
        let watched = later.before.saturating_sub(self.after);
        (watched >= WATCH).then(|| later.cpu.saturating_sub(self.cpu) < watched / 2)
    }
}
