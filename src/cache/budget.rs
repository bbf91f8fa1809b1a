//! The cap on what all thread caches can hold together.

use crate::os::address::Size;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Bytes are granted in steps of this size. A thread always gets its first, so that it can cache
/// something however many threads there are.
const STEP: Size = Size::kib(128);

#[repr(align(64))]
pub struct Budget(AtomicUsize);

impl Budget {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub fn granted(&self) -> Size {
        Size(self.0.load(Relaxed))
    }

    /// Changes a cache's `grant` to cover `capacity`. No cache gets more than half of what the
    /// others have left of `total`, so late threads still get a share.
    #[inline(never)]
    pub fn resize(&self, grant: &mut Size, capacity: Size, total: Size) -> bool {
        let (old, new) = (*grant, capacity.round_up(STEP));
        let change = |granted: usize| {
            let others = Size(granted).beyond(old);
            (new <= old.max(STEP) || others + new * 3 <= total).then_some((others + new).0)
        };
        let is_granted = new == old || self.0.fetch_update(Relaxed, Relaxed, change).is_ok();
        *grant = if is_granted { new } else { old };
        is_granted
    }

    /// In the child of a `fork`, each cache that is left asks again.
    pub fn reset(&self) {
        self.0.store(0, Relaxed);
    }
}
