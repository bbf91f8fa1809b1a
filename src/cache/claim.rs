//! A cache's books, and the claim that its owner's slow paths and its visitors take turns at.
//!
//! No allocation waits for a claim. An owner that finds a visitor there does without its cache for
//! one call, so a claim can be held across system calls.

use super::stack::Open;
use super::visit::Visit;
use super::{Cache, Caches, registry::Entry, seal::Column};
use crate::config::bins::Bin;
use crate::os::address::Size;
use crate::os::clock::{Moment, Stamp};
use crate::os::lock::{Guard, Lock};
use crate::pages::Host;
use crate::pages::purge::Effort;
use core::cell::Cell;
use core::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

/// What a visitor can tell without the claim.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    /// No stack has any depth.
    Bare,
    InUse,
    Sealed,
    /// Visitors have cut its stacks, and its budget has gone to others.
    Collected,
}

/// What the claim guards, besides the arrays of the stacks.
pub(super) struct State {
    /// The bytes that the stacks hold when all are full, and the budget's cover for them.
    pub capacity: Size,
    pub grant: Size,
    pub visit: Visit,
    /// The owner has to empty the stacks when it next comes.
    pub evicted: bool,
    /// The last batch that was flushed went to a depot.
    pub deposits: bool,
    /// So many more misses earn no depth.
    pub unearned: u32,
}

/// What the owner's ticks remember.
pub struct Pace {
    pub interval: Cell<i32>,
    pub ticked_at: Cell<Moment>,
    /// When the stacks began to decay last, and how many bins are still to.
    pub decayed_at: Cell<Moment>,
    pub decaying: Cell<usize>,
    /// How many more ticks come early, to look for other threads' blocks.
    pub homing: Cell<u32>,
    /// Since the thread got the cache.
    pub ticks: Cell<usize>,
}

/// What `realloc` remembers of the blocks that it has moved.
pub struct Moves {
    pub recent: [Cell<u8>; 256],
    pub unrewarded: Cell<usize>,
}

pub struct Books {
    pub(super) state: Lock<State>,
    status: AtomicU8,
    /// When the owner last took a slow path, or a visitor last finished.
    pub active_at: Stamp,
    /// The last pass that has visited.
    pub(super) visited: AtomicU32,
    pub shard: usize,
    pub(super) entry: Entry,
    // The owner's.
    pub pace: Pace,
    pub moves: Moves,
    /// Allocations from the last tick to the next that gets guard pages, or 0 until that is drawn.
    pub until_fenced: Cell<u32>,
}

const _: () = assert!(size_of::<Books>() <= 512);

impl Books {
    pub(super) fn new(shard: usize, now: Moment) -> Self {
        let (capacity, grant) = (Size::ZERO, Size::ZERO);
        let [ticked_at, decayed_at] = [now; 2].map(Cell::new);
        Self {
            state: Lock::new(State {
                capacity,
                grant,
                visit: Visit::None,
                evicted: false,
                deposits: false,
                unearned: 0,
            }),
            status: AtomicU8::new(Status::Bare as u8),
            active_at: Stamp::new(),
            visited: AtomicU32::new(0),
            shard,
            entry: Entry::default(),
            pace: Pace {
                interval: Cell::new(0),
                ticked_at,
                decayed_at,
                decaying: Cell::new(0),
                homing: Cell::new(0),
                ticks: Cell::new(0),
            },
            moves: Moves { recent: [const { Cell::new(0) }; _], unrewarded: Cell::new(0) },
            until_fenced: Cell::new(0),
        }
    }

    #[inline]
    pub(super) fn status(&self) -> Status {
        [Status::Bare, Status::InUse, Status::Sealed, Status::Collected]
            [self.status.load(Relaxed) as usize % 4]
    }

    pub(super) fn set_status(&self, status: Status) {
        self.status.store(status as u8, Relaxed);
    }

    /// Whether the owner has to undo something that a visitor did.
    #[inline]
    pub fn was_visited(&self) -> bool {
        matches!(self.status(), Status::Sealed | Status::Collected)
    }

    /// A visitor can vanish at any point and leave the stacks sound, but not the rest.
    fn recover(&self, state: &mut State) {
        (state.visit, state.evicted) = (Visit::None, true);
        self.set_status(Status::Collected);
    }
}

/// A claimed cache.
pub(super) struct Claim<'a, H> {
    pub cache: &'a Cache,
    pub books: &'a Books,
    pub state: Guard<'a, State>,
    pub caches: &'a Caches<H>,
}

impl<'a, H: Host> Claim<'a, H> {
    #[inline]
    pub fn try_new(cache: &'a Cache, caches: &'a Caches<H>) -> Option<Self> {
        let books = cache.books?;
        Some(Self { cache, books, state: books.state.try_lock(|it| books.recover(it))?, caches })
    }
}

/// A cache claimed by its owner, or by a thread that has taken it from one that is gone.
pub struct Owned<'a, H>(pub(super) Claim<'a, H>);

impl<'a, H: Host> Owned<'a, H> {
    #[inline]
    pub(super) fn new(claim: Claim<'a, H>) -> Self {
        let mut owned = Self(claim);
        if owned.0.books.was_visited() {
            owned.mend();
        }
        owned
    }

    /// For a cache that visitors can no longer find, so that the wait is short.
    pub(super) fn wait_for(cache: &'a Cache, books: &'a Books, caches: &'a Caches<H>) -> Self {
        drop(books.state.lock_or_recover(|it| books.recover(it)));
        Self::new(Claim::try_new(cache, caches).expect("nobody else has the cache"))
    }

    #[cold]
    fn mend(&mut self) {
        Bin::all().for_each(|bin| self.0.cache.stack(bin).reopen());
        self.0.state.visit = Visit::None;
        self.0.books.set_status(Status::InUse);
        if core::mem::take(&mut self.0.state.evicted) {
            self.empty(&Effort::UNLIMITED);
        }
    }

    #[inline]
    pub(super) fn stack(&self, bin: Bin) -> Open<'a> {
        Open(self.0.cache.stack(bin))
    }
}
