//! The cap on what all thread caches can hold together.

use crate::os::memory::{KIB, MIB};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Bytes are granted in steps of this size. A thread's first step is not counted, so that it can
/// cache something however many threads there are.
const STEP: usize = 64 * KIB;
const TOTAL: usize = 96 * MIB;

static GRANTED: AtomicUsize = AtomicUsize::new(0);

/// What a cache that can hold `capacity` bytes counts for.
fn charge(capacity: usize) -> usize {
    capacity.next_multiple_of(STEP).saturating_sub(STEP)
}

/// Asks to raise a cache's capacity. No cache gets more than half of what the others have left,
/// so late threads still get a share.
pub fn grow(from: usize, to: usize) -> bool {
    let more = charge(to) - charge(from);
    let grant =
        |granted: usize| (granted + more + 2 * charge(to) <= TOTAL).then_some(granted + more);
    more == 0 || GRANTED.fetch_update(Relaxed, Relaxed, grant).is_ok()
}

pub fn shrink(from: usize, to: usize) {
    if charge(from) > charge(to) {
        GRANTED.fetch_sub(charge(from) - charge(to), Relaxed);
    }
}

/// Starts again with only these capacities, in the child of a `fork`.
pub fn reset(capacities: impl Iterator<Item = usize>) {
    GRANTED.store(capacities.map(charge).sum(), Relaxed);
}
