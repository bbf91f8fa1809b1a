//! What an owner does when a stack is empty or full: move a batch, and adapt the stack's depth.
//!
//! Stacks start with no depth. One that keeps missing grows to a batch. Only one that misses in
//! both directions grows further, because only then does depth save work. Time takes depth away.

use super::claim::{Owned, Status};
use super::seal::Column;
use super::stack::{Keep, depth_of};
use crate::config::bins::Bin;
use crate::os::address::{Address, Size};
use crate::os::memory::{KIB, MIB};
use crate::pages::{Host, purge::Effort};
use crate::slabs::block::{Batch, FreeBlock};
use crate::slabs::{Flushed, slab::Slab};

/// Depth cannot help a stack that overflows this often in a row, and would scramble the order in
/// which its blocks are reused.
const LONG_RUN: u32 = 4;
/// Scattered blocks each miss the processor's cache on their way to their slabs, so one call returns
/// only this many. The stack then has room for half as many, and so empties over several calls.
const PIECE: usize = 48;
/// The room that is left at the end of a long run, when each cached block may keep a slab alive.
const LAST_ROOM: usize = 3;
/// The calls that a thread that was slow makes before it gets a cache again.
const BURST: u32 = 128;
/// How many of the newest blocks `send_home` sends.
const HOMING_BATCH: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Miss {
    Empty,
    Full,
}

/// The order of a stack that holds about `bytes`.
fn order_for(bin: Bin, bytes: usize, least: u32, most: u32) -> u32 {
    bytes.ilog2().saturating_sub(bin.shape().size.ilog2()).clamp(least, most)
}

fn first_order(bin: Bin) -> u32 {
    order_for(bin, KIB, 1, 3)
}

fn max_order(bin: Bin) -> u32 {
    if bin.is_tiny() { order_for(bin, 256 * KIB, 1, 11) } else { order_for(bin, MIB, 4, 7) }
}

impl<H: Host> Owned<'_, H> {
    /// Enough blocks to make the shard's lock cheap. Threads that take turns on a core share its
    /// cache, so batches shrink while the other threads' stacks come to much more than that holds.
    fn batch_order(&self, bin: Bin) -> u32 {
        let caches = self.0.caches;
        let others = caches.granted().beyond(self.0.state.grant).0;
        let crowding =
            (others / MIB / caches.heap.pages.host.snapshot().cpus.max(1)).max(1).ilog2();
        order_for(bin, (32 * KIB) >> crowding.min(2), 1, 8)
    }

    /// Refills the stack of `bin` if it is empty, and pops it.
    pub(super) fn underflow(&mut self, bin: Bin) -> Option<FreeBlock> {
        let (stack, heap, shard) = (self.stack(bin), &self.0.caches.heap, self.0.books.shard);
        if stack.0.len() == 0 {
            stack.narrow(usize::MAX);
            // After a turn, half leaves room to go either way.
            let share = if self.adapt(bin, Miss::Empty) { 2 } else { 1 };
            match stack.0.depth().div_ceil(share).min(1 << self.batch_order(bin)) {
                0 => return heap.take_one(shard, bin),
                count => stack.refill(count, |out| heap.refill(shard, bin, out)),
            }
        }
        // SAFETY: the cache is ours, and has books.
        unsafe { self.0.cache.pop(bin) }
    }

    /// Makes room in the full stack of the block's bin, and pushes it.
    pub(super) fn overflow(&mut self, block: FreeBlock) {
        let (bin, stack) = (block.bin(), self.stack(block.bin()));
        let unused = stack.0.depth() == 0;
        if stack.0.len() == stack.0.depth() {
            self.adapt(bin, Miss::Full);
        }
        if stack.0.vacancy().is_none() {
            self.drain(bin);
        }
        // A thread that starts by freeing a block was handed it by another. Reusing it here would
        // put the two threads in one cache line.
        if let Err(block) = if unused { Err(block) } else { self.0.cache.push(block) } {
            self.0.caches.heap.give_one(block);
        }
    }

    /// Empties a stack that looks full, or after a turn half of it, or takes a step towards that.
    fn drain(&mut self, bin: Bin) {
        let stack = self.stack(bin);
        let (len, overflows) = (stack.0.len(), stack.0.overflows());
        let goal = if overflows <= 1 { stack.0.depth() / 2 } else { 0 };
        let is_step = len > goal + PIECE && !self.0.state.deposits && stack.is_scattered();
        let keep = if is_step { Keep::Oldest(len - PIECE) } else { Keep::Newest(goal) };
        let flushed = self.shed(bin, keep, true);
        if overflows >= LONG_RUN && !is_step && stack.0.order() > self.batch_order(bin) {
            self.set_order(bin, stack.0.order() - 1);
        }
        stack.narrow(match flushed {
            Flushed::Emptying if overflows >= LONG_RUN => LAST_ROOM,
            _ if is_step => PIECE / 2,
            _ => usize::MAX,
        });
    }

    fn shed(&mut self, bin: Bin, keep: Keep, to_depots: bool) -> Flushed {
        let (heap, home) = (&self.0.caches.heap, to_depots.then_some(self.0.books.shard));
        let mut flushed = Flushed::Returned;
        self.stack(bin).shed(keep, |blocks| {
            // SAFETY: a stack holds free blocks of its bin.
            flushed = heap.flush(home, unsafe { Batch::new(bin, blocks) });
            self.0.state.deposits = flushed == Flushed::Deposited;
        });
        flushed
    }

    /// Changes the depth for a miss, and returns whether the bin changed direction.
    fn adapt(&mut self, bin: Bin, miss: Miss) -> bool {
        let (stack, full) = (self.stack(bin), miss == Miss::Full);
        let (order, overflows) = (stack.0.order(), stack.0.overflows());
        stack.0.set_overflows(if full { overflows + 1 } else { 0 });
        let turned = full == (overflows == 0);
        let limit =
            if turned && overflows < LONG_RUN { max_order(bin) } else { self.batch_order(bin) };
        if self.0.state.unearned > 0 {
            self.0.state.unearned -= 1;
        } else if order < limit {
            let step = if order < 4 && bin.is_tiny() { 2 } else { 1 };
            self.set_order(bin, (order + step).clamp(first_order(bin), limit));
        }
        turned
    }

    /// Growth can be refused, by the budget or for want of memory.
    fn set_order(&mut self, bin: Bin, order: u32) {
        let (stack, caches) = (self.stack(bin), self.0.caches);
        self.shed(bin, Keep::Newest(depth_of(order)), false);
        let (state, pool) = (&mut *self.0.state, caches.pool(self.0.books.shard));
        let capacity = state.capacity + bin.shape().bytes(depth_of(order))
            - bin.shape().bytes(stack.0.depth());
        let is_covered = capacity <= state.grant.max(state.capacity)
            || caches.ask_budget(&mut state.grant, capacity);
        if is_covered && stack.set_order(order, pool).is_some() {
            state.capacity = capacity;
        }
        // With some slack, so that a cache that breathes does not keep going to the budget.
        if state.capacity * 2 < state.grant {
            caches.ask_budget(&mut state.grant, state.capacity);
        }
        self.0.books.set_status(if state.capacity == Size::ZERO {
            Status::Bare
        } else {
            Status::InUse
        });
    }

    /// Takes three quarters of a stack's depth. One that is in use has it back after two misses.
    pub fn decay(&mut self, bin: Bin) {
        if let order @ 1.. = self.stack(bin).0.order() {
            self.set_order(bin, order.saturating_sub(2));
        }
    }

    /// For a thread whose calls are far apart. A cache saves it nothing that it would notice, and
    /// keeps a slab of each bin from the other threads. A burst of calls earns one again.
    pub fn do_without(&mut self, effort: &Effort) {
        self.0.state.unearned = BURST;
        if self.0.books.status() != Status::Bare {
            self.empty(effort);
        }
    }

    /// Returns every block to its slab, and every stack to depth 0. `None` if the effort is spent
    /// first.
    pub fn empty(&mut self, effort: &Effort) -> Option<()> {
        for bin in Bin::all() {
            if self.stack(bin).0.depth() > 0 {
                self.set_order(bin, 0);
                effort.goes_on(&self.0.caches.heap.pages.host)?;
            }
        }
        Some(())
    }

    /// If the next block of `bin` belongs to a shard that another thread is using, sends it and its
    /// neighbours in the stack home: reused here, they would share cache lines with that thread's.
    pub fn send_home(&mut self, bin: Bin) -> bool {
        let stack = self.stack(bin).0;
        // SAFETY: a stack's blocks lie in slabs.
        let owner = stack
            .entries()
            .next()
            .and_then(|(_, it)| unsafe { Slab::containing(Address(it)) }.shard());
        let is_foreign =
            owner.is_some_and(|it| it != self.0.books.shard && self.0.caches.is_in_use(it));
        if is_foreign {
            self.shed(bin, Keep::Oldest(stack.len().saturating_sub(HOMING_BATCH)), true);
        }
        is_foreign
    }
}
