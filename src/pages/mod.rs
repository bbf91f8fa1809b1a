//! The page heap: runs of units inside segments, and huge blocks in mappings of their own.
//!
//! It is split into arenas, so that threads on different cores seldom meet. No lock is held across
//! a system call: what the call is about is taken out of its arena first, and put back afterwards.

mod arena;
pub mod big;
mod bits;
mod directory;
mod index;
pub mod ledger;
mod mappings;
mod occupancy;
pub mod policy;
pub mod purge;
pub mod runs;
pub mod segment;
mod spares;
mod stagger;
pub mod trust;
pub mod window;

#[cfg(test)]
pub mod fake;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod verify;

use crate::config::snapshot::{Snapshot, snapshot};
use crate::config::tuning;
use crate::os::address::Size;
use crate::os::clock::{Moment, Stamp};
use crate::os::lock::{Lock, Recover};
use crate::os::memory::{Kernel, Linux};
use arena::{Arena, Holdings};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use directory::Directory;
use ledger::{ARENAS, Account, Issued, Kind, Ledger, Totals};
use policy::{History, Rules};
use segment::{METADATA_UNITS, Segment, Units};
use window::Window;

pub use arena::Taken;

/// All that a heap needs from outside itself.
pub trait Host: Kernel {
    fn window(&self) -> &Window;
    fn snapshot(&self) -> &Snapshot;
    fn rules(&self) -> Rules;
}

/// Every `free` loads the window, and x86-64 stalls a load behind a store to the same offset in any
/// page. Big blocks start before this offset, so the window lies near the end of a page.
#[repr(C, align(4096))]
struct LateInPage([u8; 0xf40], Window);

static PLACED: LateInPage = LateInPage([0; _], Window::new());
pub const WINDOW: &Window = &PLACED.1;

impl Host for Linux {
    #[inline(always)]
    fn window(&self) -> &Window {
        WINDOW
    }

    #[inline(always)]
    fn snapshot(&self) -> &Snapshot {
        snapshot()
    }

    fn rules(&self) -> Rules {
        Rules::of(snapshot(), tuning::trim_threshold())
    }
}

impl Recover for History {
    /// Any values will do.
    fn recover(&mut self) {}
}

/// What every slow path reads, and few write.
#[repr(align(64))]
struct Signals {
    /// The time when a thread last looked.
    now: Stamp,
    /// An account has passed a mark, or a surplus is left.
    unsettled: AtomicBool,
}

#[repr(C)]
pub struct Pages<H> {
    pub host: H,
    signals: Signals,
    history: Lock<History>,
    /// Bytes in use, counted only under a hard limit.
    charged: AtomicUsize,
    benefit_taken: AtomicUsize,
    pub ledger: Ledger,
    arenas: [Lock<Holdings>; ARENAS],
    directory: Directory,
}

/// The page heap's part of the statistics.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// Usable bytes in large and huge blocks.
    pub big: Size,
    /// The number of huge blocks, and their usable bytes.
    pub huge: (usize, Size),
    pub dirty: Size,
    pub lazy: Size,
    pub resident: Size,
    pub mapped: Size,
}

impl<H: Host> Pages<H> {
    pub const fn new(host: H) -> Self {
        Self {
            host,
            signals: Signals { now: Stamp::new(), unsettled: AtomicBool::new(false) },
            history: Lock::new(History::new()),
            charged: AtomicUsize::new(0),
            benefit_taken: AtomicUsize::new(0),
            ledger: Ledger::new(),
            arenas: [const { Lock::new(Holdings::new()) }; ARENAS],
            directory: Directory::new(),
        }
    }

    /// About one for each core, and a power of two. More would only hold more half-used huge pages.
    #[inline]
    pub fn arena_count(&self) -> usize {
        self.host.snapshot().cpus.clamp(4, ARENAS).next_power_of_two()
    }

    #[inline]
    pub fn arena_of(&self, shard: usize) -> usize {
        shard & (self.arena_count() - 1)
    }

    #[inline]
    fn arena(&self, id: usize) -> Arena<'_> {
        Arena::lock(id, &self.arenas[id], &self.ledger.arenas[id])
    }

    #[inline]
    fn accounts(&self) -> &[Account] {
        self.ledger.open_arenas(self.arena_count())
    }

    /// The segments of every arena.
    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        (0..self.accounts().len()).flat_map(|id| self.arena(id).segments())
    }

    /// The time when a thread last looked at the clock, which every slow path does.
    #[inline]
    pub fn now(&self) -> Moment {
        self.signals.now.get()
    }

    #[inline]
    pub fn look_at_clock(&self) -> Moment {
        let now = self.host.now();
        self.signals.now.set(now);
        now
    }

    /// Whether `settle` has something to look at.
    #[inline]
    pub fn is_unsettled(&self) -> bool {
        self.signals.unsettled.load(Relaxed)
    }

    #[inline]
    pub fn unsettle_if(&self, condition: bool) {
        if condition && !self.is_unsettled() {
            self.signals.unsettled.store(true, Relaxed);
        }
    }

    /// Runs `take`, unless `len` more bytes in use would pass the hard limit.
    #[inline]
    pub fn charge<T>(&self, len: Size, take: impl FnOnce() -> Option<T>) -> Option<T> {
        let limit = self.host.snapshot().hard_limit;
        if limit != usize::MAX {
            let add = |charged: usize| Some(charged + len.0).filter(|&sum| sum <= limit);
            self.charged.fetch_update(Relaxed, Relaxed, add).ok()?;
        }
        take().or_else(|| {
            self.refund(len);
            None
        })
    }

    #[inline]
    pub fn refund(&self, len: Size) {
        if self.host.snapshot().hard_limit != usize::MAX {
            self.charged.fetch_sub(len.0, Relaxed);
        }
    }

    pub fn totals(&self) -> [Totals; 2] {
        self.ledger.totals(self.arena_count())
    }

    /// Books more bytes in blocks to a shard or an arena, whose lock is held.
    #[inline]
    pub fn issue(&self, account: &Issued, more: Size) {
        if account.add(more) {
            self.ledger.note_peak(account, self.arena_count());
        }
    }

    /// Bytes in blocks that are live or cached.
    pub fn issued(&self) -> Size {
        self.ledger.issued(self.arena_count())
    }

    /// The most that `issued` has been.
    pub fn peak(&self) -> Size {
        self.ledger.peak(self.arena_count())
    }

    pub fn footprint(&self) -> Footprint {
        let ([runs, mappings], accounts) = (self.totals(), self.accounts());
        let sum = |figure: fn(&Account) -> Size| accounts.iter().map(figure).sum::<Size>();
        let tables = self.host.window().table_size() + self.directory.mapped();
        let beside_runs = mappings.in_use + mappings.dirty + tables;
        // Units that would not purge are recycled without being dirty.
        let free_runs = sum(|it| it.recycled.get().max(it.stock(Kind::Runs).dirty.get()));
        let metadata = sum(|it| Units(METADATA_UNITS).size() * it.segments.get());
        Footprint {
            big: sum(|it| it.big.bytes.get()),
            huge: (
                accounts.iter().map(|it| it.huge_blocks.get()).sum(),
                sum(|it| it.huge_bytes.get()),
            ),
            dirty: runs.dirty + mappings.dirty,
            lazy: runs.lazy + mappings.lazy,
            resident: runs.in_use + free_runs + metadata + beside_runs,
            mapped: sum(|it| it.mapped.get()) + beside_runs,
        }
    }
}
