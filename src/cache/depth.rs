//! What a cache does when a stack is empty or full: move a batch, and adapt the stack's depth.
//!
//! Stacks start with no depth. One that keeps missing grows to a batch. Only one that misses in
//! both directions grows further, because only then does depth save work.

use super::{Cache, budget, registry, stack::depth_of};
use crate::config::bins::Bin;
use crate::config::snapshot::{Purge, snapshot};
use crate::os::memory::{KIB, MIB};
use crate::pages::PAGES;
use crate::slabs;
use core::cell::Cell;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A thread that has freed this much more than it allocated is *shedding*. Its cached blocks could
/// then each keep a whole slab alive, so it empties its stacks, again after each half as much.
const SHED_AFTER: u32 = 16 * MIB as u32;
/// The units that scattered blocks in the stacks of all shedding threads may pin between them.
const PINNED_UNITS: usize = 512;
/// After this many refusals by the budget, the bins that are no longer busy make room.
const MAX_REFUSALS: u8 = 255;
/// One miss in this many lets the page heap look at the clock.
const TICK_INTERVAL: u8 = 64;
/// Depth is earned. Each miss pays for this many more bytes of capacity, shared out among the
/// threads, so rare sizes and threads that soon sleep hold little: nobody can take their blocks.
const EARNED_PER_MISS: usize = 16 * KIB;
const EARNED_AT_START: u32 = 16 * KIB as u32;
/// Enough for the largest single step.
const MAX_EARNED: usize = 4 * MIB;
/// Depth cannot help a stack that overflows this often in a row, and would scramble the order in
/// which its blocks are reused.
const LONG_RUN: u32 = 4;
/// A finished thread's cache keeps its mid blocks only if its capacity is below this.
const PARKED_BYTES: usize = MIB;

/// Raised to make every thread empty its stacks at its next miss.
static FLUSH_REQUESTS: AtomicU32 = AtomicU32::new(0);

pub fn request_flush_everywhere() {
    FLUSH_REQUESTS.fetch_add(1, Relaxed);
}

#[derive(Clone, Copy, PartialEq)]
enum Miss {
    Empty,
    Full,
}

pub struct History {
    /// The bytes that the stacks hold when all are full.
    capacity: Cell<u32>,
    /// The units that they pin if every block is in a different slab.
    pins: Cell<u32>,
    /// Bytes flushed to slabs, less bytes refilled.
    surplus: Cell<u32>,
    flush_requests: Cell<u32>,
    shedding: Cell<bool>,
    refusals: Cell<u8>,
    misses: Cell<u8>,
    /// Bytes by which the capacity may still grow.
    earned: Cell<u32>,
}

impl History {
    pub const fn new() -> Self {
        Self {
            capacity: Cell::new(0),
            pins: Cell::new(0),
            surplus: Cell::new(0),
            flush_requests: Cell::new(0),
            shedding: Cell::new(false),
            refusals: Cell::new(0),
            misses: Cell::new(0),
            earned: Cell::new(EARNED_AT_START),
        }
    }

    pub fn capacity(&self) -> usize {
        self.capacity.get() as usize
    }

    fn repay(&self, bytes: usize) {
        self.surplus.update(|surplus| surplus.saturating_sub(bytes as u32));
        self.shedding.update(|shedding| shedding && self.surplus.get() > 0);
    }
}

/// The order of a stack that holds about `bytes`.
fn order_for(bin: Bin, bytes: usize, least: u32, most: u32) -> u32 {
    bytes.ilog2().saturating_sub(bin.shape().size.ilog2()).clamp(least, most)
}

fn first_order(bin: Bin) -> u32 {
    order_for(bin, KIB, 1, 3)
}

/// Enough blocks to make the shard's lock cheap.
fn batch_order(bin: Bin) -> u32 {
    order_for(bin, 32 * KIB, 1, 8).min(max_order(bin))
}

fn max_order(bin: Bin) -> u32 {
    match (snapshot().purge, bin.is_tiny()) {
        (Purge::Eager, _) => order_for(bin, 16 * KIB, 1, 6),
        (_, true) => order_for(bin, 256 * KIB, 1, 11),
        (_, false) => order_for(bin, MIB, 4, 7),
    }
}

impl Cache {
    /// Refills the empty stack of `bin`, and pops it.
    #[cold]
    pub(super) fn underflow(&self, bin: Bin) -> Option<usize> {
        let stack = self.stack(bin);
        let turned = self.attached && self.adapt(bin, Miss::Empty);
        if stack.depth() == 0 {
            if self.attached {
                self.history.repay(bin.shape().size as usize);
            }
            return slabs::take_one(self.shard(), bin);
        }
        // After a turn, half leaves room to go either way.
        let count = stack.depth().div_ceil(if turned { 2 } else { 1 }).min(1 << batch_order(bin));
        stack.edit(count, |out| slabs::refill(self.shard(), bin, out));
        self.history.repay(stack.len() * bin.shape().size as usize);
        stack.pop()
    }

    /// Makes room in the full stack of `bin`, and pushes `block`.
    ///
    /// # Safety
    /// `block` is a block of `bin` that has just been freed.
    #[cold]
    pub(super) unsafe fn overflow(&self, bin: Bin, block: usize) {
        let stack = self.stack(bin);
        let unused = stack.depth() == 0;
        let turned = self.attached && self.adapt(bin, Miss::Full);
        if stack.vacancy().is_none() {
            let keep = if turned { stack.depth() / 2 } else { 0 };
            // SAFETY: a stack holds free blocks of its bin.
            stack.shed(keep, |blocks| unsafe { self.flush(bin, blocks) });
        }
        // SAFETY: the caller's promise.
        unsafe {
            // A thread that starts by freeing a block was handed it by another. Reusing it here
            // would put the two threads in one cache line.
            match stack.vacancy().filter(|_| !unused) {
                Some(vacancy) => vacancy.fill(block),
                None => self.flush(bin, &mut [block]),
            }
        }
        if self.history.surplus.get() >= SHED_AFTER {
            self.empty();
            self.history.surplus.set(SHED_AFTER / 2);
            self.history.shedding.set(true);
            registry::drop_parked();
            slabs::drain_depots();
        }
    }

    /// # Safety
    /// `blocks` are free blocks of `bin`, which the caller gives up.
    unsafe fn flush(&self, bin: Bin, blocks: &mut [usize]) {
        let (count, size) = (blocks.len(), bin.shape().size as usize);
        // SAFETY: the caller's promise.
        let to_slabs = unsafe { slabs::flush(Some(self.shard()), bin, blocks) };
        if self.attached {
            self.history.surplus.update(|surplus| surplus + (to_slabs * size) as u32);
            // A depot takes blocks only while its shard allocates them again.
            self.history.repay((count - to_slabs) * size);
        }
    }

    /// Returns every block to its slab, and every stack to depth 0.
    pub fn empty(&self) {
        self.empty_where(|_| true);
    }

    fn empty_where(&self, chosen: impl Fn(Bin) -> bool) {
        Bin::all()
            .filter(|&bin| chosen(bin) && self.stack(bin).depth() > 0)
            .for_each(|bin| self.shrink(bin, 0));
    }

    /// Prepares a finished thread's cache to wait for the next. Returns false if it should not.
    pub(super) fn make_fit_to_park(&self) -> bool {
        if self.history.capacity() > PARKED_BYTES {
            self.empty_where(|bin| !bin.is_tiny());
        }
        !self.history.shedding.get()
    }

    /// Does the chores that come with a miss, and returns whether the bin changed direction.
    fn adapt(&self, bin: Bin, miss: Miss) -> bool {
        let history = &self.history;
        let requests = FLUSH_REQUESTS.load(Relaxed);
        if history.flush_requests.replace(requests) != requests {
            self.empty();
        }
        let earned = history.earned.get() as usize + EARNED_PER_MISS / registry::threads().max(1);
        history.earned.set(earned.min(MAX_EARNED) as u32);
        history.misses.update(|misses| misses.wrapping_add(1));
        if history.misses.get().is_multiple_of(TICK_INTERVAL) {
            PAGES.lock().tick();
        }
        let (stack, full) = (self.stack(bin), miss == Miss::Full);
        let (order, overflows) = (stack.order(), stack.overflows());
        stack.set_overflows(if full { overflows + 1 } else { 0 });
        let turned = full == (overflows == 0);
        let limit = if turned && overflows < LONG_RUN { max_order(bin) } else { batch_order(bin) };
        if order < limit {
            let step = if order < 4 && bin.is_tiny() { 2 } else { 1 };
            self.grow(bin, (order + step).clamp(first_order(bin), limit));
        } else if order > limit && full && overflows >= LONG_RUN {
            self.shrink(bin, order - 1);
        }
        turned
    }

    /// The cache's capacity and pins if the stack of `bin` had this order.
    fn totals_with(&self, bin: Bin, order: u32) -> (usize, usize) {
        let (history, shape, old) = (&self.history, bin.shape(), self.stack(bin).depth());
        let total = |now: u32, each: usize| now as usize + depth_of(order) * each - old * each;
        (
            total(history.capacity.get(), shape.size as usize),
            total(history.pins.get(), shape.units as usize),
        )
    }

    fn grow(&self, bin: Bin, order: u32) {
        let history = &self.history;
        let (capacity, pins) = self.totals_with(bin, order);
        let least = if bin.is_tiny() { 3 } else { 0 };
        let pins_too_much = order > least && pins * registry::threads() > PINNED_UNITS;
        let Some(earned) = history.earned.get().checked_sub((capacity - history.capacity()) as u32)
        else {
            return;
        };
        if history.shedding.get() && pins_too_much && self.stack(bin).is_scattered() {
            return;
        }
        if !budget::grow(history.capacity(), capacity) {
            history.refusals.update(|refusals| refusals + 1);
            if history.refusals.get() == MAX_REFUSALS {
                history.refusals.set(0);
                let others =
                    Bin::all().filter(|&other| other != bin && self.stack(other).order() > 0);
                others.for_each(|other| self.shrink(other, self.stack(other).order() - 1));
            }
        } else if self.set_order(bin, order).is_none() {
            budget::shrink(capacity, history.capacity());
        } else {
            history.earned.set(earned);
        }
    }

    fn shrink(&self, bin: Bin, order: u32) {
        let before = self.history.capacity();
        // SAFETY: a stack holds free blocks of its bin.
        self.stack(bin).shed(depth_of(order), |blocks| unsafe {
            slabs::flush(None, bin, blocks);
        });
        self.set_order(bin, order);
        budget::shrink(before, self.history.capacity());
    }

    fn set_order(&self, bin: Bin, order: u32) -> Option<()> {
        let (capacity, pins) = self.totals_with(bin, order);
        self.stack(bin).set_order(order)?;
        self.history.capacity.set(capacity as u32);
        self.history.pins.set(pins as u32);
        Some(())
    }
}
