//! The ledger: how many bytes are in each state.
//!
//! Every arena and shard has an account on cache lines of its own, which it writes under its lock
//! and anybody may read. So no call updates a process-wide total. Instead each account has *marks*,
//! set from the last sum, and only passing one makes a thread add the accounts up again.

use super::occupancy::Counts;
use super::segment::Units;
use super::stagger::Starts;
use crate::config::bins::UNIT;
use crate::os::address::Size;
use crate::os::clock::Stamp;
use core::marker::PhantomData;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub const ARENAS: usize = 64;
/// Up to this many threads have a shard each.
pub const THREAD_SHARDS: usize = 64;
/// The shard of the blocks that the heap profiler sampled. Its slabs are not published, so their
/// frees take the cold path, and no other free has to ask whether its block was sampled.
pub const SAMPLED: usize = THREAD_SHARDS;
pub const SHARDS: usize = SAMPLED + 1;

/// A figure with one writer at a time.
pub struct Tally<T = Size>(AtomicUsize, PhantomData<T>);

impl<T: Into<usize>> Tally<T> {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0), PhantomData)
    }

    #[inline]
    pub fn set(&self, value: T) {
        self.0.store(value.into(), Relaxed);
    }

    #[inline]
    pub fn add(&self, more: T) {
        self.0.store(self.0.load(Relaxed) + more.into(), Relaxed);
    }

    /// Stops at zero, which only the child of a `fork` can come to.
    #[inline]
    pub fn subtract(&self, less: T) {
        self.0.store(self.0.load(Relaxed).saturating_sub(less.into()), Relaxed);
    }
}

impl Tally<Size> {
    #[inline]
    pub fn get(&self) -> Size {
        Size(self.0.load(Relaxed))
    }
}

impl Tally<usize> {
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}

/// The two kinds of memory, which cannot reuse each other's pages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Runs,
    /// Huge blocks, each in a mapping of its own.
    Mappings,
}

impl Kind {
    pub const BOTH: [Self; 2] = [Self::Runs, Self::Mappings];
}

/// An arena's memory of one kind.
pub struct Stock {
    pub in_use: Tally,
    pub dirty: Tally,
    /// The part of `dirty` that has been offered to the kernel.
    pub lazy: Tally,
    /// All that was ever handed out without being in RAM.
    pub faulted: Tally,
    pub freed_at: Stamp,
}

impl Stock {
    /// Dirty bytes that the kernel cannot take.
    pub fn firm(&self) -> Size {
        self.dirty.get().beyond(self.lazy.get())
    }
}

/// Bytes in blocks that are live or cached.
#[repr(align(64))]
pub struct Issued {
    pub bytes: Tally,
    /// Beyond this, the sum may have reached a new peak.
    mark: Tally,
    /// The highest sum that passing the mark has found.
    peak: Tally,
}

pub struct Account {
    stocks: [Stock; 2],
    /// Free units that have been used, which another arena may borrow.
    pub recycled: Tally,
    /// When one of the arena's own threads last took a run, from any arena.
    pub taken_at: Stamp,
    /// The runs and huge blocks that it has handed out.
    pub takes: Tally<usize>,
    pub starts: Starts,
    /// Of segments, metadata included.
    pub mapped: Tally,
    pub segments: Tally<usize>,
    pub huge_blocks: Tally<usize>,
    /// The usable bytes of the huge blocks, which `big` includes.
    pub huge_bytes: Tally,
    pub big: Issued,
    /// When the runs' firm or faulted bytes pass these, the policy has to be asked again.
    pub firm_mark: Tally,
    pub faulted_mark: Tally,
}

impl Account {
    #[inline]
    pub fn stock(&self, kind: Kind) -> &Stock {
        &self.stocks[kind as usize]
    }

    /// Books a change in the state of some free units.
    #[inline]
    pub(super) fn recount(&self, before: Counts, after: Counts) {
        let change = |tally: &Tally, before: usize, after: usize| {
            tally.set((tally.get() + Units(after).size()).beyond(Units(before).size()));
        };
        change(&self.stock(Kind::Runs).dirty, before.dirty, after.dirty);
        change(&self.stock(Kind::Runs).lazy, before.lazy, after.lazy);
        change(&self.recycled, before.written, after.written);
    }

    pub(super) fn forget_free_memory(&self) {
        let stocks = self.stocks.iter().flat_map(|stock| [&stock.dirty, &stock.lazy]);
        stocks.chain([&self.recycled]).for_each(|tally| tally.set(Size::ZERO));
    }

    #[inline]
    pub(super) fn has_passed_a_mark(&self) -> bool {
        let runs = self.stock(Kind::Runs);
        runs.firm() > self.firm_mark.get() || runs.faulted.get() > self.faulted_mark.get()
    }
}

/// The sum of the stocks of one kind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub in_use: Size,
    pub dirty: Size,
    pub lazy: Size,
    pub faulted: Size,
}

pub struct Ledger {
    pub arenas: [Account; ARENAS],
    pub shards: [Issued; SHARDS],
    /// The slabs of private heaps, and how many of those accounts have been used.
    pub keepers: [Issued; THREAD_SHARDS],
    open_keepers: AtomicUsize,
    /// No arena or thread shard above this one has been used.
    highest: AtomicUsize,
    /// A copy of the accounts' highest peak, which a race may leave too low.
    last_peak: Tally,
}

impl Issued {
    const fn new() -> Self {
        Self { bytes: Tally::new(), mark: Tally::new(), peak: Tally::new() }
    }

    /// Returns whether that passes the mark.
    #[inline]
    pub(super) fn add(&self, more: Size) -> bool {
        self.bytes.add(more);
        self.bytes.get() > self.mark.get()
    }
}

impl Ledger {
    pub const fn new() -> Self {
        const fn stock() -> Stock {
            let [in_use, dirty, lazy, faulted] = [const { Tally::new() }; 4];
            Stock { in_use, dirty, lazy, faulted, freed_at: Stamp::new() }
        }
        const fn account() -> Account {
            Account {
                stocks: [stock(), stock()],
                recycled: Tally::new(),
                taken_at: Stamp::new(),
                takes: Tally::new(),
                starts: Starts::new(),
                mapped: Tally::new(),
                segments: Tally::new(),
                huge_blocks: Tally::new(),
                huge_bytes: Tally::new(),
                big: Issued::new(),
                firm_mark: Tally::new(),
                faulted_mark: Tally::new(),
            }
        }
        Self {
            arenas: [const { account() }; ARENAS],
            shards: [const { Issued::new() }; SHARDS],
            keepers: [const { Issued::new() }; THREAD_SHARDS],
            open_keepers: AtomicUsize::new(0),
            highest: AtomicUsize::new(0),
            last_peak: Tally::new(),
        }
    }

    /// Called before a thread first uses `shard`.
    pub fn open_shard(&self, shard: usize) {
        if shard >= self.thread_shards() {
            self.highest.fetch_max(shard, Relaxed);
        }
    }

    #[inline]
    pub fn open_keeper(&self, keeper: usize) {
        if keeper >= self.keepers() {
            self.open_keepers.fetch_max(keeper + 1, Relaxed);
        }
    }

    /// How many keepers are in use.
    #[inline]
    pub fn keepers(&self) -> usize {
        self.open_keepers.load(Relaxed)
    }

    /// How many thread shards are in use.
    #[inline]
    pub fn thread_shards(&self) -> usize {
        self.highest.load(Relaxed) + 1
    }

    /// Every shard that may hold something.
    pub fn open_shards(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        (0..self.thread_shards()).chain([SAMPLED])
    }

    /// The accounts of the first `count` arenas that may hold something.
    #[inline]
    pub fn open_arenas(&self, count: usize) -> &[Account] {
        &self.arenas[..count.min(self.thread_shards())]
    }

    pub fn totals(&self, arenas: usize) -> [Totals; 2] {
        Kind::BOTH.map(|kind| {
            let sum = |tally: fn(&Stock) -> &Tally| {
                self.open_arenas(arenas).iter().map(|it| tally(it.stock(kind)).get()).sum()
            };
            Totals {
                in_use: sum(|stock| &stock.in_use),
                dirty: sum(|stock| &stock.dirty),
                lazy: sum(|stock| &stock.lazy),
                faulted: sum(|stock| &stock.faulted),
            }
        })
    }

    fn all_issued(&self, arenas: usize) -> impl Iterator<Item = &Issued> + Clone {
        let big = self.open_arenas(arenas).iter().map(|account| &account.big);
        let shards = self.open_shards().map(|shard| &self.shards[shard]);
        shards.chain(&self.keepers[..self.keepers()]).chain(big)
    }

    pub fn issued(&self, arenas: usize) -> Size {
        self.all_issued(arenas).map(|issued| issued.bytes.get()).sum()
    }

    /// The peak, cheaply and roughly.
    pub fn last_peak(&self) -> Size {
        self.last_peak.get()
    }

    /// The most that has been issued.
    pub fn peak(&self, arenas: usize) -> Size {
        self.all_issued(arenas).map(|it| it.peak.get()).fold(self.issued(arenas), Size::max)
    }

    /// For an account that has passed its mark: notes the peak, and shares out what is left below it
    /// as new marks.
    #[cold]
    pub(super) fn note_peak(&self, account: &Issued, arenas: usize) {
        let (issued, peak, accounts) =
            (self.issued(arenas), self.peak(arenas), self.all_issued(arenas));
        account.peak.set(peak);
        if peak > self.last_peak() {
            self.last_peak.set(peak);
        }
        let share = Size(UNIT) + peak.beyond(issued) / accounts.clone().count();
        accounts.for_each(|account| account.mark.set(account.bytes.get() + share));
    }
}
