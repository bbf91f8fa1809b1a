//! The countdown to a thread's next tick.
//!
//! `malloc`'s hot path has one test for "is the tick due?" and "is this path switched off?": a
//! second load there measured 4% on tight loops. So there are two counters. The first is the hot
//! path's, and is far below zero where that path is off; the second then does the counting.

use core::cell::Cell;
use core::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// No number of calls brings a counter from here to zero, or round.
const SHUT: i64 = i64::MIN / 2;

/// Threads that have the blank cache all count its first counter down. They may lose each other's
/// steps, which changes nothing.
#[repr(C)]
pub struct Countdown {
    counters: [AtomicI64; 2],
    is_diverted: Cell<bool>,
}

/// Takes one from the counter that lies `OFFSET` bytes after `base`, and returns false if it is then
/// negative.
///
/// # Safety
/// There is a counter there.
#[inline(always)]
pub(super) unsafe fn step<const OFFSET: usize>(base: *const u8) -> bool {
    // SAFETY: the caller's promise. The instruction is a relaxed load and a relaxed store.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            core::arch::asm!("dec qword ptr [{} + {}]", "js {}",
                in(reg) base, const OFFSET, label { return false }, options(nostack));
            true
        }
        #[cfg(target_arch = "aarch64")]
        {
            let counter = &*base.add(OFFSET).cast::<AtomicI64>();
            let calls = counter.load(Relaxed) - 1;
            counter.store(calls, Relaxed);
            calls >= 0
        }
    }
}

impl Countdown {
    pub(super) const fn new() -> Self {
        Self { counters: [AtomicI64::new(SHUT), AtomicI64::new(0)], is_diverted: Cell::new(true) }
    }

    #[inline(always)]
    pub fn is_hot(&self) -> bool {
        !self.is_diverted.get()
    }

    pub(super) fn set_hot(&self, is_hot: bool) {
        let calls = self.get();
        self.counters[0].store(SHUT, Relaxed);
        self.is_diverted.set(!is_hot);
        self.set(calls);
    }

    #[inline(always)]
    fn counter(&self) -> &AtomicI64 {
        &self.counters[usize::from(self.is_diverted.get())]
    }

    /// Allocations until the tick, which is due when this is negative.
    #[inline(always)]
    pub fn get(&self) -> i32 {
        self.counter().load(Relaxed) as i32
    }

    #[inline(always)]
    pub fn set(&self, calls: i32) {
        self.counter().store(calls.into(), Relaxed);
    }

    #[inline(always)]
    pub fn update(&self, change: impl FnOnce(i32) -> i32) {
        self.set(change(self.get()));
    }

    /// Counts an allocation, and returns false if it has to wait for the tick.
    #[inline(always)]
    pub fn step(&self) -> bool {
        // SAFETY: it is a counter.
        unsafe { step::<0>(self.counter().as_ptr().cast()) }
    }

    /// Takes back the step of a hot path that served nothing: the next path counts the call.
    #[inline(always)]
    pub fn undo_hot_step(&self) {
        self.counters[0].store(self.counters[0].load(Relaxed) + 1, Relaxed);
    }
}
